//! `[upstream]`, or the flags that stand for it.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use blake3::Hash;
use mrtr_client::Connector;
use serde_json::{Value, json};
use toml::Spanned;

use super::{
    Flags, credentials, shape,
    source::Source,
    variables::{self, Secrets},
};
use crate::Error;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Upstream {
    pub connector: Connector,
    /// Of all in the settings that decides what a call acts on. The same command or URL can reach staging with one
    /// variable or token, and production with another.
    pub digest: Hash,
    pub is_child: bool,
    /// Whether all principals use one connection.
    pub is_shared: bool,
    pub max_connections: usize,
    pub idle: Duration,
    /// How long a request may go with neither a reply nor progress.
    pub timeout: Duration,
}

impl Upstream {
    pub(super) fn read(
        source: &Source,
        section: Option<Spanned<shape::Upstream>>,
        flags: Flags,
        secrets: &Secrets,
    ) -> Result<Self, Error> {
        let (place, mut section) = match section {
            Some(section) => (Some(source.place(&section)), section.into_inner()),
            None => (None, shape::Upstream::default()),
        };
        let given = [section.command.is_some(), section.url.is_some(), !flags.command.is_empty(), flags.url.is_some()];
        let wrong = match given.iter().filter(|given| **given).count() {
            0 => Some("there is no upstream: give a command after `--`, --url, or `command` or `url` under [upstream]"),
            1 => None,
            _ => Some("there is more than one upstream: give one command or one URL, in the file or beside it"),
        };
        if let Some(message) = wrong {
            return Err(place.map_or_else(|| Error::new(message), |place| place.mistake(message)));
        }
        let is_child = section.command.is_some() || !flags.command.is_empty();
        let (connector, digest) = match is_child {
            true => child(source, &mut section, flags, secrets)?,
            false => endpoint(source, &section, flags)?,
        };
        Ok(Self {
            connector,
            digest,
            is_child,
            is_shared: section.shared,
            max_connections: section
                .max_connections
                .map_or(if is_child { 32 } else { 1000 }, |most| most.get() as usize),
            idle: section.idle.map_or(30 * MINUTE, |time| time.0),
            timeout: section.timeout.map_or(10 * MINUTE, |time| time.0),
        })
    }
}

fn child(
    source: &Source,
    section: &mut shape::Upstream,
    flags: Flags,
    secrets: &Secrets,
) -> Result<(Connector, Hash), Error> {
    if let Some(headers) = &section.headers {
        return Err(source.mistake(headers, "headers go with a `url`; give a command its `env`"));
    } else if !flags.headers.is_empty() {
        return Err(Error::new("--header goes with a URL"));
    }
    let (words, folder): (Vec<OsString>, Option<PathBuf>) = match &section.command {
        None => (flags.command, None),
        Some(command) => match &command.get_ref().0[..] {
            [line] if line.trim().contains(' ') && !source.folder().join(line).exists() => {
                return Err(source
                    .mistake(command, "no shell reads it, so write each word apart: [\"python3\", \"server.py\"]"));
            }
            words if words.first().is_none_or(|program| program.trim().is_empty()) => {
                return Err(source.mistake(command, "it is empty"));
            }
            words => (words.iter().map(Into::into).collect(), Some(source.folder())),
        },
    };
    let withheld: Vec<_> = env::vars_os().filter(|(name, value)| secrets.include(name, value)).collect();
    let added: BTreeMap<_, _> = section.env.take().map(Spanned::into_inner).unwrap_or_default();
    // The folder counts unless no argument could be found from it, so that a replica's file can be anywhere.
    let is_anywhere = |word: &OsString| Path::new(word).is_absolute();
    let is_switch = |word: &OsString| word.to_str().is_some_and(|word| word.starts_with('-') && !word.contains('='));
    let needs_folder = (!is_anywhere(&words[0]) && Path::new(&words[0]).components().count() > 1)
        || !words[1..].iter().all(|word| is_anywhere(word) || is_switch(word));
    let start = needs_folder.then(|| folder.as_deref().unwrap_or(".".as_ref()).canonicalize().unwrap_or_default());
    let texts: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    let digest =
        digest_of(json!({"command": texts, "env": added, "folder": start.as_deref().map(Path::to_string_lossy)}));
    let connector = Connector::process(move || {
        let mut command = Command::new(&words[0]);
        withheld.iter().for_each(|(name, _)| _ = command.env_remove(name));
        folder.iter().for_each(|folder| _ = command.current_dir(folder));
        command.args(&words[1..]).envs(&added);
        command
    });
    Ok((connector, digest))
}

fn endpoint(source: &Source, section: &shape::Upstream, flags: Flags) -> Result<(Connector, Hash), Error> {
    if let Some(env) = &section.env {
        return Err(source.mistake(env, "`env` goes with a `command`; give a URL its `headers`"));
    }
    let url = match (&section.url, flags.url) {
        (Some(url), _) => mrtr_web::parse(url.get_ref()).map_err(|fault| source.mistake(url, format!("it {fault}")))?,
        (None, url) => variables::url_flag(&url.unwrap_or_default()).map_err(Error::new)?,
    };
    let mut headers = flags.headers;
    for (name, value) in section.headers.iter().flat_map(Spanned::get_ref) {
        headers.push(credentials::header(name, value.get_ref()).map_err(|why| source.mistake(value, why))?);
    }
    let mut texts: Vec<_> =
        headers.iter().map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes()))).collect();
    texts.sort();
    let (digest, connector) =
        (digest_of(json!({"headers": texts, "url": url.as_str()})), Connector::http([url.as_str()]));
    Ok((headers.into_iter().fold(connector, |connector, (name, value)| connector.header(name, value)), digest))
}

/// A store keeps this digest, so its input is part of the format.
fn digest_of(upstream: Value) -> Hash {
    blake3::hash(upstream.to_string().as_bytes())
}
