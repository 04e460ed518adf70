//! Lays out columns of text.

use crate::support::text::cells;
pub use crate::support::text::{width, wrap};

/// A title that starts with `>` makes its column align right.
pub fn lay_out(titles: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let heading = titles.iter().map(|title| title.trim_start_matches('>').to_owned()).collect();
    let rows: Vec<Vec<String>> = std::iter::once(heading).chain(rows).collect();
    let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| width(cell)).max();
    let widths: Vec<usize> = (0..titles.len()).map(|column| widest(column).unwrap_or(0)).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(titles).zip(&widths).map(|((cell, title), column_width)| {
            let padding = " ".repeat(column_width - width(cell));
            if title.starts_with('>') { padding + cell } else { format!("{cell}{padding}") }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// Cells that are yet to be fitted to a width. A table with no rows has no heading either.
pub struct Table<'a> {
    titles: Vec<&'a str>,
    rows: Vec<Vec<String>>,
}

impl<'a> Table<'a> {
    pub fn new(titles: &[&'a str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self { titles: titles.to_vec(), rows: rows.into_iter().collect() }
    }

    pub fn remove(&mut self, title: &str) {
        if let Some(column) = self.titles.iter().position(|known| known.trim_start_matches('>') == title) {
            self.titles.remove(column);
            for row in &mut self.rows {
                row.remove(column);
            }
        }
    }

    pub fn lines(&self) -> Vec<String> {
        self.lines_of(&(0..self.titles.len()).collect::<Vec<_>>())
    }

    pub fn width(&self) -> usize {
        widest(&self.lines())
    }

    /// As many tables as it takes, one below the other. Each repeats the first column.
    pub fn folded(&self, columns: usize) -> Vec<String> {
        let (mut lines, mut chosen) = (Vec::new(), vec![0]);
        for column in 1..self.titles.len() {
            if chosen.len() > 1 && widest(&self.lines_of(&[&chosen[..], &[column]].concat())) > columns {
                lines.extend(self.lines_of(&chosen));
                lines.push(String::new());
                chosen.truncate(1);
            }
            chosen.push(column);
        }
        lines.extend(self.lines_of(&chosen));
        lines
    }

    /// Gives up the `expendable` columns, in that order, before it shortens the last one.
    pub fn squeezed(mut self, columns: usize, expendable: &[&str]) -> Vec<String> {
        for title in expendable {
            if self.width() > columns {
                self.remove(title);
            }
        }
        let excess = self.width().saturating_sub(columns);
        let longest = self.rows.iter().filter_map(|row| row.last()).map(|cell| width(cell)).max().unwrap_or(0);
        for cell in self.rows.iter_mut().filter_map(|row| row.last_mut()) {
            *cell = elide(cell, longest.saturating_sub(excess).max(12));
        }
        self.lines()
    }

    /// If the rows are too wide, each first cell gets a line to itself, above the rest.
    pub fn stacked(&self, columns: usize) -> Vec<String> {
        let lines = self.lines();
        if widest(&lines) <= columns {
            return lines;
        }
        let firsts = self.lines_of(&[0]).into_iter();
        let rests = self.lines_of(&(1..self.titles.len()).collect::<Vec<_>>());
        if widest(&rests) > columns {
            return self.folded(columns);
        }
        let indent = " ".repeat(columns.saturating_sub(widest(&rests)).min(4));
        firsts.zip(rests).flat_map(|(first, rest)| [first, format!("{indent}{rest}")]).collect()
    }

    fn lines_of(&self, chosen: &[usize]) -> Vec<String> {
        if self.rows.is_empty() {
            return Vec::new();
        }
        let titles: Vec<&str> = chosen.iter().map(|&column| self.titles[column]).collect();
        lay_out(&titles, self.rows.iter().map(|row| chosen.iter().map(|&column| row[column].clone()).collect()))
    }
}

fn widest(lines: &[String]) -> usize {
    lines.iter().map(|line| width(line)).max().unwrap_or(0)
}

/// Cuts out of the middle, because the names of replicas differ at their ends.
pub fn elide(text: &str, columns: usize) -> String {
    if width(text) <= columns {
        return text.into();
    }
    let start = clip(text, columns / 3);
    let end = clip(&text.chars().rev().collect::<String>(), columns - width(&start) - 1);
    format!("{start}…{}", end.chars().rev().collect::<String>())
}

/// With a blank line between those that are not empty.
pub fn paragraphs(sections: &[Vec<String>]) -> String {
    let sections = sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n") + "\n");
    sections.collect::<Vec<_>>().join("\n")
}

/// A number that is cut short must not pass for a smaller one.
pub fn fit(line: &str, columns: usize) -> String {
    if width(line) <= columns { line.into() } else { clip(line, columns.saturating_sub(1)) + "…" }
}

/// The start of the text that fits into this many columns.
pub fn clip(text: &str, columns: usize) -> String {
    let mut used = 0;
    let fits = |character: &char| {
        used += cells(*character);
        used <= columns
    };
    text.chars().take_while(fits).collect()
}

#[test]
fn wide_characters_take_two_columns() {
    let rows = [["学习", "1"], ["a", "100"]].map(|row| row.map(String::from).to_vec());
    assert_eq!(lay_out(&["N", ">V"], rows), ["N       V", "学习    1", "a     100"]);
    assert_eq!(clip("a学习", 4), "a学");
}

#[test]
fn a_table_that_is_too_wide_is_folded_squeezed_or_stacked() {
    let table =
        || Table::new(&["K", ">ONE", "NAME"], [["k", "1", "team/trainer-0123456789"].map(String::from).to_vec()]);
    assert_eq!(table().folded(30), ["K  ONE", "k    1", "", "K  NAME", "k  team/trainer-0123456789"]);
    assert_eq!(table().squeezed(30, &["ONE"]), ["K  NAME", "k  team/trainer-0123456789"]);
    assert_eq!(table().squeezed(18, &["ONE"])[1], "k  team/…123456789");
    assert_eq!(table().stacked(30), ["K", "  ONE  NAME", "k", "    1  team/trainer-0123456789"]);
    assert_eq!(table().stacked(31), table().lines());
    assert_eq!(wrap("one two three", 7), ["one two", "  three"]);
}
