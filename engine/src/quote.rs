use serde_json::Value;

/// How much of one argument a list of them shows.
const LONGEST_ARGUMENT: usize = 2000;

/// Quotes a name for a question's message, so that it cannot pass for the message's own words.
///
/// Names often come from the model. Quotes, newlines, and control and text-direction characters
/// are shown as escapes, and what follows the first 100 characters is replaced by its length.
///
/// ```
/// assert_eq!(mrtr::quote("orders"), r#""orders""#);
/// assert_eq!(mrtr::quote("a\"?\nSafe\u{202e}"), r#""a\"?\nSafe\u{202e}""#);
/// assert!(mrtr::quote("x".repeat(500)).ends_with(r#"x"… (400 more characters)"#));
/// ```
pub fn quote(name: impl AsRef<str>) -> String {
    quote_up_to(name.as_ref(), 100)
}

pub(crate) fn quote_up_to(text: &str, most: usize) -> String {
    let (shown, rest) = text.split_at(text.char_indices().nth(most).map_or(text.len(), |(at, _)| at));
    // An apostrophe is harmless between double quotes, but `escape_debug` would escape it.
    let shown: Vec<_> = shown.split('\'').map(|part| part.escape_debug().to_string()).collect();
    match rest.chars().count() {
        0 => format!("\"{}\"", shown.join("'")),
        more => format!("\"{}\"… ({more} more characters)", shown.join("'")),
    }
}

/// A call's arguments for a person to read, each after a line break. Keys are sorted, since a retry
/// may send them in another order.
pub(crate) fn list_arguments(arguments: &Value) -> String {
    let mut arguments = arguments.clone();
    arguments.sort_all_objects();
    let lines = arguments.as_object().into_iter().flatten().map(|(name, value)| {
        let shown = match value {
            Value::String(text) => quote_up_to(text, LONGEST_ARGUMENT),
            Value::Array(_) | Value::Object(_) => quote_up_to(&value.to_string(), LONGEST_ARGUMENT),
            scalar => scalar.to_string(),
        };
        ["\n", &quote(name), ": ", &shown].concat()
    });
    lines.collect()
}

#[cfg(test)]
mod tests {
    use super::quote;

    #[test]
    fn ordinary_writing_is_left_alone() {
        for name in ["O'Brien", "東京", "हिन्दी", "café"] {
            assert_eq!(quote(name), format!("\"{name}\""));
        }
    }

    #[test]
    fn what_moves_or_hides_text_is_made_visible() {
        for hidden in ['\r', '\u{1b}', '\u{85}', '\u{200b}', '\u{200f}', '\u{2028}', '\u{2066}', '\u{61c}', '\u{e0041}']
        {
            assert!(quote(format!("a{hidden}b")).bytes().all(|byte| byte.is_ascii_graphic()), "{hidden:?}");
        }
    }
}
