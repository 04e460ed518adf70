//! Lays out columns of text.

use unicode_width::UnicodeWidthChar;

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

pub fn width(text: &str) -> usize {
    text.chars().map(cells).sum()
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

fn cells(character: char) -> usize {
    character.width().unwrap_or(0)
}

#[test]
fn wide_characters_take_two_columns() {
    let rows = [["学习", "1"], ["a", "100"]].map(|row| row.map(String::from).to_vec());
    assert_eq!(lay_out(&["N", ">V"], rows), ["N       V", "学习    1", "a     100"]);
    assert_eq!(clip("a学习", 4), "a学");
}
