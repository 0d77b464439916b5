//! `[upstream]`, or the flags that stand for it.

use std::{collections::BTreeMap, env, ffi::OsString, path::PathBuf, process::Command, time::Duration};

use http::{HeaderName, HeaderValue};
use mrtr_client::Connector;
use toml::Spanned;

use super::{Flags, shape, source::Source, variables::Secrets};
use crate::Error;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Upstream {
    pub connector: Connector,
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
        let connector = match is_child {
            true => child(source, &mut section, flags, secrets)?,
            false => endpoint(source, &section, flags)?,
        };
        Ok(Self {
            connector,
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

fn child(source: &Source, section: &mut shape::Upstream, flags: Flags, secrets: &Secrets) -> Result<Connector, Error> {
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
    Ok(Connector::process(move || {
        let mut command = Command::new(&words[0]);
        withheld.iter().for_each(|(name, _)| _ = command.env_remove(name));
        folder.iter().for_each(|folder| _ = command.current_dir(folder));
        command.args(&words[1..]).envs(&added);
        command
    }))
}

fn endpoint(source: &Source, section: &shape::Upstream, flags: Flags) -> Result<Connector, Error> {
    if let Some(env) = &section.env {
        return Err(source.mistake(env, "`env` goes with a `command`; give a URL its `headers`"));
    }
    let url = match (&section.url, flags.url) {
        (Some(url), _) => mrtr_web::parse(url.get_ref()).map_err(|fault| source.mistake(url, format!("it {fault}")))?,
        (None, url) => {
            mrtr_web::parse(&url.unwrap_or_default()).map_err(|fault| Error::new(format!("--url {fault}")))?
        }
    };
    let mut headers = flags.headers;
    for (name, value) in section.headers.iter().flat_map(Spanned::get_ref) {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.get_ref().trim()).ok());
        headers.push(header.ok_or_else(|| source.mistake(value, "it has a character that a header cannot have"))?);
    }
    Ok(headers.into_iter().fold(Connector::http([url.to_string()]), |connector, (name, mut value)| {
        value.set_sensitive(true);
        connector.header(name, value)
    }))
}
