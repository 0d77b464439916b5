//! The start of a guard's question. Some hosts show only three lines of one, each cut at the screen's width.

use super::arguments::inline;
use crate::json::RawJson;

const WIDTH: usize = 80;
/// The least that is worth showing of one argument.
const LEAST: usize = 24;
const GAP: &str = " … ";

/// Rewrites a message that has `question`, and then the `listing` of these arguments, so that its first three lines
/// hold them all. If they cannot, they hold the `required` and the short ones first, and say how much follows.
pub fn with_headline(question: &str, listing: &str, arguments: &[&RawJson], required: &[&str]) -> String {
    if listing.lines().skip(1).enumerate().all(|(at, line)| at < 2 && width(line) <= WIDTH) {
        return format!("{question}{listing}");
    }
    let mut all: Vec<_> = arguments.iter().flat_map(|object| inline(object)).collect();
    all.sort_by_cached_key(|(name, text)| (!required.contains(&name.as_str()), text.len(), name.clone()));
    let all: Vec<_> = all.into_iter().map(|(_, text)| text).collect();
    let whole = (all.iter().map(String::len).sum::<usize>() <= 12 * WIDTH).then(|| all.join(", "));
    let below = whole.as_deref().and_then(|whole| wrap(whole, 2)).map(|lines| format!("{question}\n{lines}"));
    match below.or_else(|| wrap(&format!("{question} {}", whole?), 3)) {
        // Nothing is repeated if each argument stands unbroken on a line, and has only one in the listing.
        Some(start) if all.iter().all(|text| start.contains(text)) && listing.lines().count() == all.len() + 1 => start,
        Some(start) => format!("{start}\n\nThe same, line by line:{listing}"),
        None => {
            let (characters, lines) = (listing.chars().count(), listing.lines().count() - 1);
            let lines = if lines == 1 { "1 line".into() } else { format!("{lines} lines") };
            format!(
                "{question} Shortened; {characters} characters follow, in {lines}.\n{}\n\nIn full:{listing}",
                excerpt(&all)
            )
        }
    }
}

/// Any character beyond ASCII may take two columns.
fn width(text: &str) -> usize {
    text.chars().map(columns).sum()
}

fn columns(character: char) -> usize {
    if character.is_ascii() { 1 } else { 2 }
}

/// The length in bytes of as many of these characters as fit.
fn fitting(characters: impl Iterator<Item = char>, mut room: usize) -> usize {
    characters
        .take_while(|next| room.checked_sub(columns(*next)).map(|left| room = left).is_some())
        .map(char::len_utf8)
        .sum()
}

/// The text in at most so many lines, which break after an argument or a space if that leaves enough room.
fn wrap(mut rest: &str, most: usize) -> Option<String> {
    let mut lines = Vec::new();
    for left in (0..most).rev() {
        let full = &rest[..fitting(rest.chars(), WIDTH)];
        if full == rest {
            lines.push(rest);
            return Some(lines.join("\n"));
        }
        let breaks = [full.rfind(", \"").map(|at| at + 2), full.rfind(' ').map(|at| at + 1)];
        // A quotation mark without its backslash would seem to end its text.
        let anywhere = full.strip_suffix('\\').unwrap_or(full).len();
        let at = breaks.into_iter().flatten().find(|at| width(&rest[*at..]) <= left * WIDTH).unwrap_or(anywhere);
        lines.push(&rest[..at]);
        rest = &rest[at..];
    }
    None
}

/// Two lines with the first arguments. Short ones stay whole, and the others share the rest of the room.
fn excerpt(all: &[String]) -> String {
    let need = |text: &String| width(&text[..fitting(text.chars(), 2 * WIDTH)]);
    let cost = |texts: &[String], share: usize| texts.iter().map(|text| need(text).min(share) + 2).sum::<usize>();
    let room = 2 * WIDTH - GAP.len();
    let shown = &all[..(1..=all.len().min(WIDTH)).take_while(|count| cost(&all[..*count], LEAST) <= room).count()];
    let share = (LEAST..=room).rev().find(|share| cost(shown, *share) <= room).unwrap_or(LEAST);
    let texts = shown.iter().map(|text| shortened(text, share)).chain((shown.len() < all.len()).then(|| "…".into()));
    let line = Vec::from_iter(texts).join(", ");
    wrap(&line, 2).unwrap_or(line)
}

/// A text's end is kept too, since that is where a statement has its conditions, and a path its file.
fn shortened(text: &str, room: usize) -> String {
    if fitting(text.chars(), room) == text.len() {
        return text.into();
    }
    let (room, end) = (room - width(GAP), (room - width(GAP)) * 2 / 5);
    let (start, end) = (fitting(text.chars(), room - end), text.len() - fitting(text.chars().rev(), end));
    [&text[..start], GAP, &text[end..]].concat()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::ask::with_arguments;

    fn asked(arguments: Value, required: &[&str]) -> String {
        let arguments = arguments.into();
        with_headline("Run \"write\"?", &with_arguments("", &arguments, None), &[&arguments], required)
    }

    #[test]
    fn arguments_that_fit_are_whole_in_the_first_three_lines() {
        assert_eq!(asked(json!({"b": 2, "a": 1}), &[]), "Run \"write\"?\n\"a\": 1\n\"b\": 2");
        assert_eq!(asked(json!({"b": 2, "a": 1, "c": 3}), &["c"]), "Run \"write\"?\n\"c\": 3, \"a\": 1, \"b\": 2");
        assert_eq!(
            asked(json!({"sql": "UPDATE t\nOR x"}), &[]),
            "Run \"write\"?\n\"sql\": \"UPDATE t\\nOR x\"\n\nThe same, line by line:\n\"sql\":\n│ UPDATE t\n│ OR x"
        );
    }

    #[test]
    fn of_longer_ones_the_short_arguments_and_both_ends_of_the_others_are_there() {
        let content = format!("first\n{}\nlast", "x".repeat(1000));
        let message = asked(json!({"content": content, "path": "/home/ada/notes/a.md"}), &[]);
        let seen: String = message.lines().take(3).collect();
        for words in ["Shortened; 1060 characters follow, in 5 lines.", "\"/home/ada/notes/a.md\"", "first", "last\""] {
            assert!(seen.contains(words), "{words} {seen}");
        }
    }

    #[test]
    fn whatever_the_arguments_the_first_lines_fit_and_either_hold_all_or_say_that_they_do_not() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (count, longest) = (random.usize(..12), 1 << random.usize(..9));
            let mut text = || {
                String::from_iter(
                    (0..random.usize(..longest)).filter_map(|_| random.choice(['a', 'b', ' ', '"', '\\', '\n', '界'])),
                )
            };
            let arguments = Value::from_iter((0..count).map(|at| (format!("k{at}"), text())));
            let message = asked(arguments.clone(), &[]);
            assert!(message.lines().take(3).all(|line| width(line) <= WIDTH + 2), "{message}");
            let (seen, arguments) = (message.lines().take(3).collect::<String>(), arguments.into());
            let is_listed = message.ends_with(&with_arguments("", &arguments, None));
            let is_seen = inline(&arguments).iter().all(|(_, text)| seen.contains(text));
            assert!(
                is_seen || (is_listed && (seen.contains("Shortened") || message.lines().count() <= 3)),
                "{message}"
            );
        }
    }
}
