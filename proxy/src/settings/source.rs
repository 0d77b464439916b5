//! The file's text, and the place in it of each mistake. No error quotes a line, which may hold a token.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fmt::{self, Display},
    ops::Range,
    path::{Path, PathBuf},
};

use blake3::Hash;
use serde::Deserialize;
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer, ValueDeserializer},
};

use super::{
    invisible,
    shape::{File, RELOADED_KEYS, TOP_KEYS, Text, Texts},
    variables::{self, Secrets},
};
use crate::Error;

/// The settings file's path and text. Both are empty if there is no file.
#[derive(Default)]
pub struct Source {
    path: PathBuf,
    text: String,
    pub warnings: RefCell<Vec<String>>,
}

/// A file, a line and a key.
#[derive(Clone, Default)]
pub struct Place {
    text: String,
    /// What is on the line and may not be noticed, as a clause for the end of a mistake.
    oddity: String,
}

impl Place {
    pub fn mistake(&self, message: impl Display) -> Error {
        Error::new(format!("{self}: {message}{}", self.oddity))
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let bytes =
            std::fs::read(path).map_err(|error| Error::new(format!("{} cannot be read: {error}", path.display())))?;
        // A byte order mark, as Windows writes one, selects UTF-8 or UTF-16.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let source = Self { path: path.into(), text: text.replace("\r\n", "\n"), ..Self::default() };
        match source.text.find(['\u{fffd}', '\0']).filter(|at| is_malformed || source.text[*at..].starts_with('\0')) {
            Some(at) => Err(source.place_of(at..at).mistake("this is not UTF-8; save the file in that encoding")),
            None => Ok(source),
        }
    }

    /// The file's folder. Relative paths in the file start from it, since a host may start its servers in any folder.
    pub fn folder(&self) -> PathBuf {
        let path = std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone());
        path.parent().map(Into::into).unwrap_or_default()
    }

    /// Also gives a digest of each setting that takes a restart. If `only` names an upstream, the variables of the
    /// others need not be set.
    pub fn parse(&self, only: Option<&str>) -> Result<(File, Secrets, BTreeMap<String, Hash>), Error> {
        let mut table = DeTable::parse(&self.text).map_err(|error| self.explain(&error))?;
        let secrets =
            variables::fill_in(table.get_mut(), only).map_err(|(span, why)| self.place_of(span).mistake(why))?;
        let lasting = table.get_ref().iter().filter(|(key, _)| !RELOADED_KEYS.contains(&&**key.get_ref()));
        let digest = |value: &Spanned<DeValue<'_>>| {
            blake3::hash(format!("{:?}", toml::Value::deserialize(ValueDeserializer::from(value.clone()))).as_bytes())
        };
        let lasting = lasting.map(|(key, value)| (key.get_ref().to_string(), digest(value))).collect();
        Ok((File::deserialize(Deserializer::from(table)).map_err(|error| self.explain(&error))?, secrets, lasting))
    }

    pub fn warn<T>(&self, value: &Spanned<T>, message: impl Display) {
        self.warnings.borrow_mut().push(format!("{}: {message}", self.place(value)));
    }

    pub fn place<T>(&self, value: &Spanned<T>) -> Place {
        self.place_of(value.span())
    }

    pub fn mistake<T>(&self, value: &Spanned<T>, message: impl Display) -> Error {
        self.place(value).mistake(message)
    }

    /// A setting's text, trimmed. An empty one is a mistake.
    pub fn filled(&self, text: &Text) -> Result<String, Error> {
        match text.get_ref().trim() {
            "" => Err(self.mistake(text, "it is empty")),
            filled => Ok(filled.into()),
        }
    }

    /// A setting's one or more names, each [filled](Self::filled) and unlike the others.
    pub fn names(&self, list: &Spanned<Texts>) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        for name in &list.get_ref().0 {
            let name = self.filled(&Spanned::new(list.span(), name.clone()))?;
            if names.contains(&name) {
                return Err(self.mistake(list, "it has the same name twice"));
            }
            names.push(name);
        }
        if names.is_empty() { Err(self.mistake(list, "it is empty")) } else { Ok(names) }
    }

    pub fn optional(&self, text: Option<&Text>) -> Result<Option<String>, Error> {
        text.map(|text| self.filled(text)).transpose()
    }

    pub fn line(&self, offset: usize) -> usize {
        self.text[..offset].matches('\n').count() + 1
    }

    fn place_of(&self, span: Range<usize>) -> Place {
        let place = format!("{}, line {}", self.path.display(), self.line(span.start));
        let text = match self.key_at(span.start) {
            Some(key) => format!("{place}, `{}`", key.escape_debug()),
            None => place,
        };
        let line = self.line_at(span.start);
        let curly =
            || line.contains(['“', '”', '‘', '’']).then(|| "curly quotes, where TOML takes straight ones".into());
        let oddity = invisible::first_in(line).or_else(curly).map(|oddity| format!(". The line has {oddity}"));
        Place { text, oddity: oddity.unwrap_or_default() }
    }

    fn line_at(&self, offset: usize) -> &str {
        self.text.lines().nth(self.line(offset) - 1).unwrap_or_default()
    }

    /// The key at this offset. If the file is not valid TOML, it is guessed from the start of the line.
    fn key_at(&self, offset: usize) -> Option<String> {
        let written = || {
            let key = self.line_at(offset).split_once('=')?.0.trim();
            key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)).then(|| key.into())
        };
        match DeTable::parse(&self.text) {
            Ok(table) => key_in(table.get_ref(), offset),
            Err(_) => written(),
        }
    }

    fn explain(&self, error: &toml::de::Error) -> Error {
        let span = error.span().unwrap_or_default();
        let (key, line) = (self.key_at(span.start).unwrap_or_default(), self.line_at(span.start).trim_start());
        let is_about = |name: &str| self.text.get(span.clone()) == Some(name);
        let advice = match key.rsplit_once('.') {
            Some((_, last)) if is_about(last) && TOP_KEYS.contains(&last) => {
                "; write this one above the first [section]"
            }
            None if matches!(&*key, "rule" | "user" | "test") && line.starts_with(&format!("[{key}]")) => {
                "; write [[…]], in two brackets"
            }
            _ if line.contains('\\') && DeTable::parse(&self.text).is_err() => {
                "; write a text with backslashes in 'single quotes'"
            }
            _ => "",
        };
        self.place_of(span).mistake(format!("{}{advice}", error.message().trim()))
    }
}

/// The longest dotted key whose name or value is at this offset.
fn key_in(table: &DeTable<'_>, offset: usize) -> Option<String> {
    fn within(value: &Spanned<DeValue<'_>>, offset: usize) -> Option<String> {
        let inner = match value.get_ref() {
            DeValue::Table(table) => key_in(table, offset).map(|key| format!(".{key}")),
            DeValue::Array(items) => items.iter().find_map(|item| within(item, offset)),
            _ => None,
        };
        inner.or_else(|| value.span().contains(&offset).then(String::new))
    }

    table.iter().find_map(|(key, value)| {
        let rest = within(value, offset).or_else(|| key.span().contains(&offset).then(String::new))?;
        Some(format!("{}{rest}", key.get_ref()))
    })
}
