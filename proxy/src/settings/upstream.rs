//! `[upstream]`, one of `[upstreams]`, or the flags that stand for it.

use std::{ffi::OsString, path::Path, time::Duration};

use blake3::Hash;
use http::{HeaderName, header::AUTHORIZATION};
use mrtr_client::{Connector, ProtocolVersion};
use serde_json::{Value, json};
use toml::Spanned;

use super::{
    Flags, Program, credentials, shape,
    source::Source,
    variables::{self, Secrets},
};
use crate::Error;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Upstream {
    /// That of its table in `[upstreams]`.
    pub name: Option<String>,
    pub connector: Connector,
    /// Of all in the settings that decides what a call acts on. The same command or URL can reach staging with one
    /// variable or token, and production with another.
    pub digest: Hash,
    pub is_child: bool,
    pub callers: Callers,
    /// The only version to ask for.
    pub protocol: Option<ProtocolVersion>,
    pub token_command: Option<Program>,
    /// The headers that name the caller.
    pub user_header: Option<HeaderName>,
    pub tenant_header: Option<HeaderName>,
    pub max_connections: usize,
    pub idle: Duration,
    /// How long a request may go with neither a reply nor progress.
    pub timeout: Duration,
}

/// Who uses a connection.
#[derive(Clone, Copy, PartialEq)]
pub enum Callers {
    /// The one host on stdio.
    Host,
    /// Each principal has their own.
    Apart,
    /// Principals share them.
    Together,
    /// Callers share them, and cannot be told apart.
    Anonymous,
}

impl Callers {
    /// Whether all the calls on a connection are one caller's.
    pub fn are_one(self) -> bool {
        matches!(self, Self::Host | Self::Apart)
    }

    pub(super) fn of(is_http: bool, has_people: bool) -> Self {
        match (is_http, has_people) {
            (false, _) => Self::Host,
            (true, true) => Self::Apart,
            (true, false) => Self::Anonymous,
        }
    }
}

impl Upstream {
    /// What each line about it in the log starts with.
    pub fn label(&self) -> String {
        self.name.as_ref().map(|name| format!("[{name}] ")).unwrap_or_default()
    }

    /// Where it is served over HTTP.
    pub fn path(&self) -> String {
        self.name.as_ref().map_or("/mcp".into(), |name| format!("/mcp/{name}"))
    }

    pub(super) fn read(
        source: &Source,
        name: Option<String>,
        section: Option<Spanned<shape::Upstream>>,
        flags: Flags,
        secrets: &Secrets,
        callers: Callers,
    ) -> Result<Self, Error> {
        let table = name.as_ref().map_or("upstream".into(), |name| format!("upstreams.{name}"));
        let (place, mut section) = match section {
            Some(section) => (Some(source.place(&section)), section.into_inner()),
            None => (None, shape::Upstream::default()),
        };
        let given = [section.command.is_some(), section.url.is_some(), !flags.command.is_empty(), flags.url.is_some()];
        let wrong = match given.iter().filter(|given| **given).count() {
            0 if name.is_some() => Some("it needs a `command` or a `url`"),
            0 => Some("there is no upstream: give a command after `--`, --url, or `command` or `url` under [upstream]"),
            1 => None,
            _ => Some("there is more than one upstream: give one command or one URL, in the file or beside it"),
        };
        if let Some(message) = wrong {
            return Err(place.map_or_else(|| Error::new(message), |place| place.mistake(message)));
        }
        let is_child = section.command.is_some() || !flags.command.is_empty();
        let (connector, digest) = match is_child {
            true => child(source, &mut section, flags, secrets, &table)?,
            false => endpoint(source, &section, flags)?,
        };
        let callers = if section.shared && callers == Callers::Apart { Callers::Together } else { callers };
        let naming = |written: &Option<shape::Text>| {
            written.as_ref().map(|name| caller_header(source, name, &section, callers)).transpose()
        };
        let protocol = section
            .protocol
            .as_ref()
            .map(|text| text.get_ref().trim().parse().map_err(|why| source.mistake(text, format!("{why}"))));
        Ok(Self {
            name,
            connector,
            digest,
            is_child,
            callers,
            protocol: protocol.transpose()?,
            token_command: section
                .token_command
                .as_ref()
                .map(|written| Program::read(source, written, secrets, Some(&table)))
                .transpose()?,
            user_header: naming(&section.user_header)?,
            tenant_header: naming(&section.tenant_header)?,
            max_connections: section
                .max_connections
                .map_or(if is_child { 32 } else { 1000 }, |most| most.get() as usize),
            idle: section.idle.map_or(30 * MINUTE, |time| time.0),
            timeout: section.timeout.map_or(10 * MINUTE, |time| time.0),
        })
    }
}

fn caller_header(
    source: &Source,
    written: &shape::Text,
    section: &shape::Upstream,
    callers: Callers,
) -> Result<HeaderName, Error> {
    let mistake = |why: &str| source.mistake(written, why);
    let (name, _) = credentials::header(written.get_ref(), "x").map_err(|why| mistake(&why))?;
    let is_it = |other: &str| other.trim().eq_ignore_ascii_case(name.as_str());
    let is_given = section.headers.iter().flat_map(Spanned::get_ref).any(|(other, _)| is_it(other));
    let is_of_both = [&section.user_header, &section.tenant_header]
        .iter()
        .all(|it| it.as_ref().is_some_and(|it| is_it(it.get_ref())));
    match callers {
        _ if is_given || is_of_both || name == AUTHORIZATION || name.as_str().starts_with("mcp-") => {
            Err(mistake("that header has another use"))
        }
        Callers::Apart => Ok(name),
        Callers::Together => Err(mistake("a shared connection has no one caller, so remove `shared`")),
        Callers::Host | Callers::Anonymous => {
            Err(mistake("callers have names only with `listen`, and [[user]] or [jwt]"))
        }
    }
}

fn child(
    source: &Source,
    section: &mut shape::Upstream,
    flags: Flags,
    secrets: &Secrets,
    table: &str,
) -> Result<(Connector, Hash), Error> {
    if let Some(headers) = &section.headers {
        return Err(source.mistake(headers, "headers go with a `url`; give a command its `env`"));
    } else if let Some(header) = section.user_header.as_ref().or(section.tenant_header.as_ref()) {
        return Err(source.mistake(header, "a header goes with a `url`"));
    } else if let Some(command) = &section.token_command {
        return Err(source.mistake(command, "a token goes with a `url`; give a command its `env`"));
    } else if !flags.headers.is_empty() {
        return Err(Error::new("--header goes with a URL"));
    }
    let mut program = match &section.command {
        None => Program::of(flags.command, secrets, Some(table)),
        Some(command) => Program::read(source, command, secrets, Some(table))?,
    };
    program.added = section.env.take().map(Spanned::into_inner).unwrap_or_default();
    let Program { words, folder, added, .. } = &program;
    // The folder counts unless no argument could be found from it, so that a replica's file can be anywhere.
    let is_anywhere = |word: &OsString| Path::new(word).is_absolute();
    let is_switch = |word: &OsString| word.to_str().is_some_and(|word| word.starts_with('-') && !word.contains('='));
    let needs_folder = (!is_anywhere(&words[0]) && Path::new(&words[0]).components().count() > 1)
        || !words[1..].iter().all(|word| is_anywhere(word) || is_switch(word));
    let start = needs_folder.then(|| folder.as_deref().unwrap_or(".".as_ref()).canonicalize().unwrap_or_default());
    let texts: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    let digest =
        digest_of(json!({"command": texts, "env": added, "folder": start.as_deref().map(Path::to_string_lossy)}));
    Ok((Connector::process(move || program.command()), digest))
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
    if let Some(command) =
        section.token_command.as_ref().filter(|_| headers.iter().any(|(name, _)| name == AUTHORIZATION))
    {
        return Err(source.mistake(command, "an `Authorization` header is given too, so remove one of the two"));
    }
    let mut texts: Vec<_> =
        headers.iter().map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes()))).collect();
    texts.sort();
    let mut identity = json!({"headers": texts, "url": url.as_str()});
    if let Some(command) = &section.token_command {
        identity["token_command"] = json!(command.get_ref().0);
    }
    let (digest, connector) = (digest_of(identity), Connector::http([url.as_str()]));
    Ok((headers.into_iter().fold(connector, |connector, (name, value)| connector.header(name, value)), digest))
}

/// A store keeps this digest, so its input is part of the format.
fn digest_of(upstream: Value) -> Hash {
    blake3::hash(upstream.to_string().as_bytes())
}
