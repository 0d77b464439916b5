//! Naming the characters that cannot be seen, which come along when text is copied from a page or a chat.

use mrtr::is_invisible;

/// The first such character's number, and its name if it is a common one.
pub fn first_in(text: &str) -> Option<String> {
    let hidden = text.chars().find(|c| is_invisible(*c))?;
    let name = match hidden {
        '\u{8}' => "a backspace, as \\b is in double quotes",
        '\r' => "a carriage return",
        '\u{a0}' | '\u{202f}' => "a no-break space",
        '\u{ad}' => "a soft hyphen",
        '\u{200b}' => "a zero-width space",
        '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => "a mark of direction",
        '\u{feff}' => "a byte order mark",
        space if space.is_whitespace() => "an unusual space",
        _ => "a character that cannot be seen",
    };
    Some(format!("U+{:04X} ({name})", u32::from(hidden)))
}
