//! A rule's `matches`: its variables, and the signs that it does not mean what its author meant.

use std::sync::LazyLock;

use mrtr::quote;
use regex::Regex;
use regex_syntax::hir::{Hir, HirKind, Look};

use super::{
    invisible,
    variables::{self, Part},
};

pub struct Pattern {
    pub regex: Regex,
    /// As written, with each variable's own text in its place.
    pub shown: String,
    /// A pattern that never matches opens a rule that denies, and nothing else would tell.
    pub warnings: Vec<String>,
}

pub fn read(written: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Pattern, String> {
    let parts = variables::split(written, variable).and_then(variables::none_empty)?;
    let (mut source, mut warnings) = (String::new(), Vec::new());
    for (index, part) in parts.iter().enumerate() {
        match part {
            Part::Text(text) => {
                source.push_str(text);
                warnings.extend(habit_in(text));
            }
            Part::Variable { name, value, .. } => {
                let next = if let Some(Part::Text(text)) = parts.get(index + 1) { *text } else { "" };
                if (source.len() - source.trim_end_matches('\\').len()) % 2 == 1 {
                    return Err(format!("the backslash before ${{{name}}} would change its text; write \\\\ for one"));
                } else if looks_like_a_pattern(value) && parts.len() == 1 {
                    return Err(format!("{name} stands for its own text, so write its pattern here in its place"));
                }
                source.push_str(&literal(value, next));
                warnings.extend(misfit(name, value, next));
            }
        }
    }
    let why = |error: regex::Error| error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
    let regex = Regex::new(&source).map_err(|error| format!("it is no regular expression: {}", why(error)))?;
    let shown: String = parts.iter().map(Part::text).collect();
    warnings.extend(invisible::first_in(&shown).map(|hidden| format!("it has {hidden}, which must be matched too")));
    warnings.extend(regex_syntax::parse(&source).ok().as_ref().and_then(flaw));
    Ok(Pattern { regex, shown, warnings })
}

/// A pattern for exactly this text, all of which a `?` or the like at the start of `next` applies to.
fn literal(text: &str, next: &str) -> String {
    // Under the flag `x`, bare whitespace is left out.
    let spell = |c: char| if c.is_whitespace() { format!("\\x{{{:x}}}", u32::from(c)) } else { c.into() };
    let escaped: String = regex::escape(text).chars().map(spell).collect();
    if next.starts_with(['?', '*', '+', '{']) { format!("(?:{escaped})") } else { escaped }
}

fn looks_like_a_pattern(text: &str) -> bool {
    text.starts_with('^') || text.ends_with('$') || text.contains('|') || text.contains(".*")
}

/// How a variable's text does not fit what follows it.
fn misfit(name: &str, value: &str, next: &str) -> Option<String> {
    let is_before_a_folder =
        matches!(next.as_bytes(), [b'\\', a, b, ..] if a.is_ascii_alphabetic() && b.is_ascii_alphabetic());
    Some(if looks_like_a_pattern(value) {
        format!("{name} looks like a pattern, and stands only for its own text")
    } else if value.ends_with('/') && next.starts_with('/') {
        format!("{name} ends with a slash, so only a path with two slashes there matches")
    } else if value.contains('\\') && next.starts_with('/') {
        format!("{name} has backslashes, and the / after it matches none; write [/\\\\] for either")
    } else if is_before_a_folder {
        format!("{} after {name} is an escape; write \\\\ for a backslash", &next[..2])
    } else {
        return None;
    })
}

/// Text that is valid in a pattern, and that people write as they would in a shell, a path or SQL.
fn habit_in(text: &str) -> Option<String> {
    const HABITS: [(&str, &str); 4] = [
        (r"\b[A-Za-z]:\\\w\w", "a backslash begins an escape, so write each one in a path as \\\\"),
        (r"^\^?~/", "~ is only that character; write ${HOME} for the home folder"),
        (r"%[A-Za-z_]{2,}%", "% is only that character; write ${NAME} for a variable, or .* for any text"),
        (r"\w \([\w ]+\)([^?*+{]|$)", "parentheses only group; write \\( and \\) to match them"),
    ];
    static SIGNS: LazyLock<[Regex; 4]> =
        LazyLock::new(|| HABITS.map(|(sign, _)| Regex::new(sign).expect("the pattern is valid")));
    let (found, (_, advice)) = SIGNS.iter().zip(HABITS).find_map(|(sign, habit)| Some((sign.find(text)?, habit)))?;
    Some(format!("at {}, {advice}", quote(found.as_str())))
}

/// An anchor that no text can satisfy, or a `*` that was meant as in a shell.
fn flaw(pattern: &Hir) -> Option<String> {
    let takes_text = |part: &Hir| part.properties().minimum_len().is_some_and(|least| least > 0);
    let own = match pattern.kind() {
        HirKind::Concat(parts) => parts.iter().enumerate().find_map(|(index, part)| {
            let anchors = part.properties();
            if anchors.look_set_suffix().contains(Look::End) && parts[index + 1..].iter().any(takes_text) {
                Some("nothing can match after $, which is the end; write ${NAME} for a variable, or \\$".into())
            } else if anchors.look_set_prefix().contains(Look::Start) && parts[..index].iter().any(takes_text) {
                Some("nothing can match before ^, which is the start; write no slashes around a pattern".into())
            } else {
                None
            }
        }),
        HirKind::Repetition(repetition) if repetition.min == 0 && repetition.max.is_none() => {
            match repetition.sub.kind() {
                HirKind::Literal(text)
                    if let [byte] = *text.0
                        && (byte.is_ascii_alphabetic() || b"/\\_-".contains(&byte)) =>
                {
                    Some(format!("* only repeats the {} before it; write .* for any text", char::from(byte)))
                }
                _ => None,
            }
        }
        _ => None,
    };
    own.or_else(|| pattern.kind().subs().iter().find_map(flaw))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(written: &str, value: &str) -> Result<Pattern, String> {
        read(written, |name| (name == "V").then(|| value.into()))
    }

    #[test]
    fn a_variable_matches_its_own_text_and_no_other() {
        for value in ["/home/Ada (work)", r"C:\temp\dan", "/a+b", "/a.b", "[", "a|b", "#é *"] {
            for written in ["^${V}/private/", "(?x) ^ ${V} /private/", "^${V}+/private/"] {
                let regex = with(written, value).unwrap().regex;
                assert!(regex.is_match(&format!("{value}/private/key")), "{written} {value}");
                assert!(!regex.is_match("/aXb/private/") && !regex.is_match("a"), "{written} {value}");
            }
        }
        assert!(with("^${V}?$", "ab").unwrap().regex.is_match(""));
        assert!(!with("^${OTHER:-a.b}$", "").unwrap().regex.is_match("aXb"));
        assert_eq!(with("^${V}/", "/a.b").unwrap().shown, "^/a.b/");
    }

    #[test]
    fn a_variable_that_would_change_the_rule_in_silence_is_a_mistake() {
        for (written, value, wanted) in
            [("^${V}", "", "V is empty"), (r"^C:\\a\${V}", "dan", "backslash"), ("${V}", "^(drop|alter)", "own text")]
        {
            assert!(with(written, value).err().unwrap().contains(wanted), "{written}");
        }
        assert!(with("^${V:-}/", "").is_ok() && with(r"^C:\\${V}", "dan").is_ok());
    }

    #[test]
    fn what_cannot_mean_what_people_mean_is_warned_of() {
        for (written, value, wanted) in [
            ("^$HOME/private/", "", "nothing can match after $"),
            ("^(/etc|$HOME)/", "", "nothing can match after $"),
            ("/^drop/i", "", "nothing can match before ^"),
            (r"^C:\temp\dan", "", "a backslash begins an escape"),
            ("^~/private", "", "${HOME}"),
            ("^%USERPROFILE%", "", "${NAME}"),
            ("^/home/Ada (work)/", "", "parentheses"),
            ("^/notes/*.md$", "", "* only repeats the /"),
            ("^prod_*$", "", "* only repeats the _"),
            ("\u{8}drop\u{8}", "", "U+0008"),
            ("^${V}/a", "/home/ada\r", "U+000D"),
            ("^${V}/private/", "/home/ada/", "two slashes"),
            ("^${V}/private/", r"C:\temp\dan", "has backslashes"),
            (r"^${V}\secrets", r"C:\temp\dan", r"\s after V"),
            ("^(${V})$", "a|b", "looks like a pattern"),
        ] {
            let warnings = with(written, value).unwrap().warnings;
            assert!(matches!(&warnings[..], [one] if one.contains(wanted)), "{written}: {warnings:?}");
        }
    }

    #[test]
    fn an_ordinary_pattern_is_not() {
        for written in [
            r"^${V}/notes/drafts/[\w-]+\.md$",
            r"(?i)\bdrop\s+(table|view)\b",
            r"^select \* from \w+( where id = \d+)?;? *$",
            r"(^|/)\.env($|\.)",
            r"(?m)^a$\n^b$",
            r"^C:\\Users\\.*",
            r"^id:\d+$|^name:\s\w+$",
            r"/\*.*\*/",
            r"^${V}\s*$",
        ] {
            assert_eq!(with(written, "/home/Ada (work)").unwrap().warnings, [""; 0], "{written}");
        }
    }
}
