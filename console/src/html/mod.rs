//! The only markup that is not written in a template. Each type here escapes what it is given.

mod arguments;
mod brief;
mod changes;
mod text;
mod time;

pub use self::{arguments::Arguments, brief::Brief, text::Text, time::Moment};

/// As in `1 item` and `3 items`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
