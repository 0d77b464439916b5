//! `${NAME}` in the file's texts, and which of the environment's values are the proxy's own secrets.

use std::{env, ffi::OsStr, ops::Range, sync::LazyLock};

use http::HeaderValue;
use mrtr_web::Url;
use regex::Regex;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

/// The settings that hold credentials, by their dotted keys.
const SECRET_KEYS: &[&str] =
    &["store", "keys", "audit_key", "user.token", "user.console_token", "webhook.url", "webhook.secret"];

/// Variables that an upstream's settings may use, and that every other program needs too.
const COMMON: &[&str] =
    &["APPDATA", "HOME", "LANG", "LOCALAPPDATA", "PATH", "PWD", "TEMP", "TMP", "TMPDIR", "TZ", "USER", "USERPROFILE"];

/// A secret this long is not in another value by chance.
const UNMISTAKABLE: usize = 16;

/// The values of the settings in `SECRET_KEYS`, and of the variables that they use.
#[derive(Default)]
pub struct Secrets {
    values: Vec<String>,
    /// Whether the store is Postgres, which reads `PGPASSWORD` and the like by itself.
    has_postgres: bool,
    /// The dotted key of each of an upstream's settings that uses a variable, and that variable's name.
    of_upstreams: Vec<(String, String)>,
    /// The values of `--header`.
    of_flags: Vec<String>,
}

impl Secrets {
    pub fn add_header(&mut self, value: &HeaderValue) {
        let token = value.to_str().ok().and_then(|value| value.split_whitespace().next_back());
        self.of_flags.extend(token.map(Into::into));
    }

    /// Whether a program must not inherit this variable. It goes by the value, so a copy under another name is found
    /// too. `table` is that of the upstream whose program it is, which gets what its own settings use.
    pub fn include(&self, name: &OsStr, value: &OsStr, table: Option<&str>) -> bool {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let is_in_it =
            |secret: &String| value.trim() == secret || (secret.len() >= UNMISTAKABLE && value.contains(secret));
        let is_own =
            |key: &str| table.is_some_and(|table| key.strip_prefix(table).is_some_and(|rest| rest.starts_with('.')));
        let users = || self.of_upstreams.iter().filter(|(_, used)| *used == name && !COMMON.contains(&&*name));
        let is_anothers = users().next().is_some() && !users().any(|(key, _)| is_own(key));
        (self.has_postgres && name.starts_with("PG"))
            || is_anothers
            || self.values.iter().chain(self.of_flags.iter().filter(|_| table.is_none())).any(is_in_it)
    }
}

type Mistake = (Range<usize>, String);

pub fn fill_in(table: &mut DeTable<'_>, only: Option<&str>) -> Result<Secrets, Mistake> {
    let mut secrets = Secrets::default();
    table.iter_mut().try_for_each(|(key, value)| visit(key.get_ref(), value, only, &mut secrets))?;
    secrets.values.retain(|secret| !secret.is_empty());
    Ok(secrets)
}

fn visit(
    key: &str,
    value: &mut Spanned<DeValue<'_>>,
    only: Option<&str>,
    secrets: &mut Secrets,
) -> Result<(), Mistake> {
    let span = value.span();
    match value.get_mut() {
        DeValue::Table(table) => table
            .iter_mut()
            .try_for_each(|(inner, value)| visit(&format!("{key}.{}", inner.get_ref()), value, only, secrets)),
        DeValue::Array(items) => items.iter_mut().try_for_each(|item| visit(key, item, only, secrets)),
        // A pattern fills in its own, since each must stand for its own text.
        DeValue::String(_) if key.starts_with("rule.when.") && key.ends_with(".matches") => Ok(()),
        DeValue::String(text) => {
            // A host gives each of its servers only its own variables.
            let is_elsewhere = only
                .zip(key.strip_prefix("upstreams."))
                .is_some_and(|(only, rest)| rest.split('.').next() != Some(only));
            let parts = split(text, |name| of_environment(name).or(is_elsewhere.then(String::new)))
                .and_then(|parts| if key.starts_with("rule.when.") { none_empty(parts) } else { Ok(parts) })
                .map_err(|why| (span, why))?;
            for part in parts.iter().filter(|_| key.starts_with("upstream")) {
                if let Part::Variable { name, .. } = part {
                    secrets.of_upstreams.push((key.into(), (*name).into()));
                }
            }
            let filled: String = parts.iter().map(Part::text).collect();
            let kind = filled.trim().to_lowercase();
            // A file's path is no secret, and a child needs its `HOME`.
            let is_local = key == "store" && (kind.starts_with("sqlite:") || kind.starts_with("memory"));
            if SECRET_KEYS.contains(&key) && !is_local {
                let used = parts.iter().filter(|part| matches!(part, Part::Variable { .. })).map(Part::text);
                secrets.values.extend(used.chain([&*filled]).map(|secret| secret.trim().to_owned()));
                secrets.has_postgres |= key == "store" && kind.starts_with("postgres");
            }
            *text = filled.into();
            Ok(())
        }
        _ => Ok(()),
    }
}

/// In a rule's test, `${FOLDER}/` with an empty variable would stand for every path.
pub fn none_empty(parts: Vec<Part<'_>>) -> Result<Vec<Part<'_>>, String> {
    match parts.iter().find(|part| matches!(part, Part::Variable { value, has_default: false, .. } if value.is_empty()))
    {
        Some(Part::Variable { name, .. }) => {
            Err(format!("{name} is empty; write ${{{name}:-}} if the rule still holds then"))
        }
        _ => Ok(parts),
    }
}

pub enum Part<'a> {
    Text(&'a str),
    Variable { name: &'a str, value: String, has_default: bool },
}

impl Part<'_> {
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Variable { value, .. } => value,
        }
    }
}

pub fn of_environment(name: &str) -> Option<String> {
    env::var(name).ok()
}

/// The text with the environment's variables filled in.
pub fn fill(text: &str) -> Result<String, String> {
    Ok(split(text, of_environment)?.iter().map(Part::text).collect())
}

/// Reads a flag that is a secret, with its variables filled in.
pub fn secret_flag(flag: &str, text: &str) -> Result<String, String> {
    fill(text).map_err(|why| format!("{flag}: {why}"))
}

/// Reads a `--url`, with its variables filled in. The error does not quote it.
pub fn url_flag(text: &str) -> Result<Url, String> {
    let text = fill(text).map_err(|why| format!("--url: {why}"))?;
    mrtr_web::parse(&text).map_err(|fault| format!("--url {fault}"))
}

/// The text's variables with their values, and the text between them, none of which is empty.
pub fn split(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Vec<Part<'_>>, String> {
    const PATTERN: &str = r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\})?";
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(PATTERN).expect("the pattern is valid"));
    let (mut parts, mut done) = (Vec::new(), 0);
    for found in REFERENCE.captures_iter(text) {
        parts.push(Part::Text(&text[done..found.get_match().start()]));
        done = found.get_match().end();
        let Some(name) = found.get(1).map(|name| name.as_str()) else {
            if &found[0] != "$${" {
                return Err("`${` must begin ${NAME} or ${NAME:-default}; write `$${` for those two characters".into());
            }
            parts.push(Part::Text("${"));
            continue;
        };
        let value = match (variable(name), found.get(2)) {
            (Some(value), default) if !value.is_empty() || default.is_none() => value,
            (_, Some(default)) => default.as_str().into(),
            _ => return Err(format!("the environment has no variable {name}")),
        };
        parts.push(Part::Variable { name, value, has_default: found.get(2).is_some() });
    }
    parts.push(Part::Text(&text[done..]));
    parts.retain(|part| !matches!(part, Part::Text("")));
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<String, String> {
        let variable = |name: &str| {
            [("A", "${B}"), ("EMPTY", "")].iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into())
        };
        split(text, variable).map(|parts| parts.iter().map(Part::text).collect())
    }

    #[test]
    fn a_variable_is_filled_in_once_and_other_dollars_stay() {
        assert_eq!(expanded("x${A}y${EMPTY} ^a$ $A $${A}").unwrap(), "x${B}y ^a$ $A ${A}");
        assert_eq!(expanded("${B:-one} ${EMPTY:-two} ${A:-three} ${B:-}").unwrap(), "one two ${B} ");
    }

    #[test]
    fn a_variable_that_is_missing_or_misspelt_is_a_mistake() {
        assert_eq!(expanded("${B}").unwrap_err(), "the environment has no variable B");
        for text in ["${A", "${ A }", "${}", "${env:A}"] {
            assert!(expanded(text).unwrap_err().contains("${NAME}"), "{text}");
        }
    }
}
