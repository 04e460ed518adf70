//! The screen's table of processes, with who runs each and how.

use super::line::{self, Line};
use crate::host::procfs;
use crate::support::text;
use crate::tools::tables::processes::{Row, rows};
use crate::tools::text::grid::{self, Table};
use crate::tools::text::units::known;
use crate::tools::view::View;
use crate::tools::workloads::NodeFiles;
use nix::unistd::{Uid, User};
use std::collections::HashMap;

/// With less, the command gets the room of the workload.
const COLUMNS_FOR_ALL: usize = 110;

/// Each is looked up once, because that can take a trip to a directory server.
#[derive(Default)]
pub struct UserNames(HashMap<u32, String>);

impl UserNames {
    fn of(&mut self, uid: u32) -> String {
        let look_up = || User::from_uid(Uid::from_raw(uid)).ok().flatten().map_or(uid.to_string(), |user| user.name);
        grid::fit(&text::printable(self.0.entry(uid).or_insert_with(look_up).as_bytes()), 12)
    }
}

pub fn table(view: &View, node: &NodeFiles, users: &mut UserNames, columns: usize) -> Vec<Line> {
    let cells = |row: Row<'_>| {
        let pid = row.live_pid();
        vec![
            row.pid.to_string(),
            known(pid.and_then(procfs::owner).map(|uid| users.of(uid))),
            row.place(),
            row.memory(),
            row.load(),
            row.activity(),
            grid::elide(&row.workload(node), (columns / 4).max(12)),
            known(pid.and_then(procfs::command_line).map(|words| command(&words))),
        ]
    };
    let titles = [">PID", "USER", ">GPU", ">MEMORY", ">SM", "NOW", "WORKLOAD", "COMMAND"];
    let mut table = Table::new(&titles, rows(view).into_iter().map(cells));
    if columns < COLUMNS_FOR_ALL {
        table.remove("WORKLOAD");
    }
    line::table(table.lines())
}

/// Without the program's directory, which would push its arguments off the screen.
fn command(words: &[u8]) -> String {
    let words: Vec<String> = words.split(|&byte| byte == 0).map(text::printable).collect();
    let Some((program, arguments)) = words.split_first() else { return String::new() };
    let name = program.rsplit_once('/').filter(|_| !program.contains(' ')).map_or(program.as_str(), |(_, name)| name);
    format!("{name} {}", arguments.join(" ")).trim_end().into()
}
