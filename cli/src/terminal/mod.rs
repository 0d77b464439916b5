//! Everything that is printed goes through here, so that a server's text stays text.

pub mod backlog;
pub mod json;
pub mod table;
pub mod text;

use std::io::{IsTerminal, Write};

use serde_json::Value;

/// Whether a character moves the cursor, starts an escape sequence, or reorders or hides text.
fn is_unsafe(c: char) -> bool {
    let is_mark = matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}');
    let steers = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    is_mark || steers || (c.is_control() && c != '\n' && c != '\t')
}

/// Escapes each unsafe character as JSON would, so that a JSON document keeps its meaning. A Windows line end becomes a
/// plain one.
pub fn safe(text: &str) -> String {
    text.replace("\r\n", "\n")
        .chars()
        .map(|c| if is_unsafe(c) { format!("\\u{:04x}", c as u32) } else { c.into() })
        .collect()
}

pub fn safe_line(text: &str) -> String {
    safe(text).replace('\n', "\\n").replace('\t', "\\t")
}

// A closed pipe, as after `| head`, is no error of ours.
pub fn print(text: &str) {
    writeln!(std::io::stdout(), "{}", safe(text)).ok();
}

pub fn print_json(document: &Value) {
    print(&format!("{document:#}"));
}

pub fn note(text: &str) {
    writeln!(std::io::stderr(), "{}", safe(text)).ok();
}

pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Reads a whole line. Dialoguer's `Confirm` goes by the last `y` or `n` typed, and takes "no way" for a yes.
pub fn says_yes(question: &str) -> bool {
    let mut answer = String::new();
    let asking =
        || write!(std::io::stderr(), "{question} [y/N] ").and_then(|()| std::io::stdin().read_line(&mut answer));
    tokio::task::block_in_place(asking).is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}
