//! Lists as tables, with one line for each item.

use std::io::Write;

use dialoguer::console::truncate_str;
use tabwriter::TabWriter;

/// Cells are cut to less than the width of a review's id, so that no caller can imitate a row inside one.
const WIDEST_CELL: usize = 48;

/// Each cell must be one safe line. The first is the id, which is never cut, so that it can be pasted.
pub fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut cells = headings.join("\t");
    for row in rows {
        cells.push('\n');
        cells += &row[0];
        for cell in &row[1..] {
            cells.push('\t');
            cells += &truncate_str(cell, WIDEST_CELL, "…");
        }
    }
    aligned(&cells)
}

/// Lines up the columns of text whose cells have tabs between them.
pub fn aligned(cells: &str) -> String {
    let mut aligned = TabWriter::new(Vec::new());
    aligned.write_all(cells.as_bytes()).expect("memory takes every write");
    String::from_utf8_lossy(&aligned.into_inner().expect("memory takes every write")).into()
}
