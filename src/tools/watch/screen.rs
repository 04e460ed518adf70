//! The pages of `--watch` on a terminal, and the part of one that is in sight.

use super::history::History;
use super::keys::{Key, Page};
use super::line::{self, Line, Tone};
use super::processes::UserNames;
use super::{events, gpus, processes};
use crate::support::problem::Problem;
use crate::tools::dump::table as details;
use crate::tools::tables::{partitions, summary};
use crate::tools::text::grid;
use crate::tools::view::View;
use crate::tools::workloads::{self, NodeFiles};
use std::path::Path;

pub struct Sources<'a> {
    pub pin_dir: &'a Path,
    pub view: &'a Result<View, Problem>,
    pub node: &'a NodeFiles,
    pub history: &'a History,
}

#[derive(Default)]
pub struct Screen {
    page: Page,
    /// The first line in sight, and how many fit.
    top: usize,
    room: usize,
    users: UserNames,
}

impl Screen {
    pub fn press(&mut self, key: Key) {
        match key {
            Key::Show(page) => (self.page, self.top) = (page, 0),
            Key::Turn(by) => (self.page, self.top) = (self.page.turned(by), 0),
            Key::ScrollLines(by) => self.top = self.top.saturating_add_signed(by),
            Key::ScrollScreens(by) => self.press(Key::ScrollLines(by * self.room.saturating_sub(1).max(1) as isize)),
            Key::Quit => {}
        }
    }

    pub fn draw(&mut self, sources: &Sources<'_>, (columns, rows): (usize, usize)) -> Vec<Line> {
        let warning = |sentence: String| line::sentence(Tone::Warning, &sentence, columns);
        let (mut lines, body): (Vec<Line>, _) = match sources.view {
            Ok(view) => {
                let caveats = view.caveats().into_iter().flat_map(warning);
                ([(Tone::Plain, summary(view))].into_iter().chain(caveats).collect(), self.body(view, sources, columns))
            }
            Err(problem) => (warning(format!("No data: {problem}")).collect(), Vec::new()),
        };
        self.room = rows.saturating_sub(lines.len() + 1);
        self.top = self.top.min(body.len().saturating_sub(self.room));
        lines.extend(self.in_sight(&body));
        lines.resize(rows.saturating_sub(1), (Tone::Plain, String::new()));
        lines.push((Tone::Keys, self.keys(body.len(), columns)));
        lines.into_iter().map(|(tone, text)| (tone, grid::fit(&text, columns))).collect()
    }

    fn body(&mut self, view: &View, sources: &Sources<'_>, columns: usize) -> Vec<Line> {
        let Sources { pin_dir, node, history, .. } = *sources;
        let mut processes = || processes::table(view, node, &mut self.users, columns);
        let gpus = |with_remedies| [gpus::table(view, history, columns), gpus::troubles(view, with_remedies, columns)];
        let partitions = || line::table(partitions::lines(view, columns));
        let lines = match self.page {
            Page::Overview => line::sections([gpus(false).concat(), processes(), partitions()]),
            Page::Gpus => {
                let [profiling, links, identities] = [details::profiling, details::links, details::identities]
                    .map(|table| line::table(table(view).folded(columns)));
                line::sections([gpus(true).concat(), partitions(), profiling, links, identities])
            }
            Page::Processes => processes(),
            Page::Workloads => line::table(workloads::table::lines(&workloads::list(view, node), columns)),
            Page::Events => events::table(pin_dir, view, node),
        };
        if lines.is_empty() { vec![(Tone::Plain, "None.".into())] } else { lines }
    }

    /// A table's heading stays on top while its rows scroll away.
    fn in_sight(&self, body: &[Line]) -> Vec<Line> {
        let mut lines: Vec<Line> = body.iter().skip(self.top).take(self.room).cloned().collect();
        let heading = body.iter().take(self.top + 1).rfind(|(tone, text)| *tone == Tone::Heading || text.is_empty());
        if let Some((first, heading)) = lines.first_mut().zip(heading.filter(|(tone, _)| *tone == Tone::Heading)) {
            *first = heading.clone();
        }
        lines
    }

    fn keys(&self, line_count: usize, columns: usize) -> String {
        let page = |&(page, name): &(Page, &str)| {
            if page == self.page { name.to_uppercase() } else { format!("[{}]{}", &name[..1], &name[1..]) }
        };
        let pages = Page::ALL.iter().map(page).collect::<Vec<_>>().join(" ");
        let place = match line_count {
            count if count <= self.room => String::new(),
            count => format!("↑↓ {}-{} of {count}", self.top + 1, self.top + self.room),
        };
        let keys = format!("{pages} [q]uit ");
        format!("{keys}{place:>0$}", columns.saturating_sub(keys.len()))
    }
}
