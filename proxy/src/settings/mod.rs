//! From the command's flags and the file to checked settings. Nothing is opened or started here.

mod address;
mod credentials;
mod invisible;
mod jwt;
mod pattern;
mod people;
mod program;
mod reporting;
mod rules;
mod shape;
mod source;
mod storage;
mod upstream;
mod variables;

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf, sync::Arc, time::Duration};

use blake3::Hash;
use http::{HeaderName, HeaderValue};
use mrtr::Webhook;
use toml::Spanned;

use self::source::Source;
pub use self::{
    address::{Listen, PublicUrl},
    credentials::{header_flag, token},
    program::Program,
    reporting::Audit,
    shape::Texts,
    source::Place,
    storage::Storage,
    upstream::{Callers, Upstream},
    variables::{secret_flag, url_flag},
};
use crate::{
    Error,
    policy::{Asking, Policy, Rule, trial::Trial},
    sign_in::People,
};

/// The settings that come from the command line, and not from the file.
#[derive(Clone, Default)]
pub struct Flags {
    pub upstream: Option<String>,
    pub config: Option<PathBuf>,
    pub command: Vec<OsString>,
    pub url: Option<String>,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub in_browser: bool,
}

pub struct Settings {
    pub name: Option<String>,
    /// Without it, the proxy serves stdio.
    pub listen: Option<Listen>,
    pub storage: Storage,
    pub audit: Option<Audit>,
    pub wait: Option<Duration>,
    pub question_ttl: Option<Duration>,
    pub review_ttl: Option<Duration>,
    pub operators: Option<String>,
    /// Those that this process serves, of which there is at least one.
    pub upstreams: Vec<(Upstream, Arc<Policy>)>,
    /// The names of the file's other upstreams, which other processes serve.
    pub elsewhere: Vec<String>,
    /// Those of all the upstreams.
    pub rules: Vec<Rule>,
    pub trials: Vec<Trial>,
    pub only_observes: bool,
    /// Present if callers or reviewers are authenticated.
    pub people: Option<Arc<People>>,
    pub webhooks: Vec<Webhook>,
    pub warnings: Vec<String>,
    /// A digest of each setting that takes a restart.
    pub lasting: BTreeMap<String, Hash>,
}

impl Settings {
    pub fn load(flags: Flags) -> Result<Self, Error> {
        let source = flags.config.as_deref().map(Source::read).transpose()?.unwrap_or_default();
        // A warning may name the cause of a mistake.
        let warn = |_: &Error| source.warnings.take().iter().for_each(|warning| tracing::warn!("{warning}"));
        Self::read(&source, flags).inspect_err(warn)
    }

    fn read(source: &Source, flags: Flags) -> Result<Self, Error> {
        let (mut file, mut secrets, lasting) = source.parse(flags.upstream.as_deref())?;
        flags.headers.iter().for_each(|(_, value)| secrets.add_header(value));
        let people = people::read(source, &file)?.map(Arc::new);
        let public_url = file.public_url.as_ref().map(|url| PublicUrl::read(source, url)).transpose()?;
        let listen = Listen::read(source, &file, public_url.clone(), people.is_some())?;
        let asking = match (&file.listen, flags.in_browser) {
            (Some(listen), true) => {
                return Err(source.mistake(listen, "--in-browser is for stdio, so remove one of the two"));
            }
            (Some(_), false) if people.is_some() => Asking::ClientOrConsole,
            (Some(_), false) => Asking::Client,
            (None, true) => Asking::Browser,
            (None, false) => Asking::ClientOrBrowser,
        };
        let observing = file.mode.as_ref().filter(|mode| *mode.get_ref() == shape::Mode::Observe);
        if let (Some(mode), None) = (observing, &file.audit) {
            return Err(source.mistake(mode, "it needs `audit`, the file in which to record what would have been done"));
        }
        let (only_observes, rules) = (observing.is_some(), rules::read(source, &file, people.as_deref(), &secrets)?);
        let (name, trials) = (source.optional(file.name.as_ref())?, rules::trials(source, &file, people.as_deref())?);
        let console = listen.as_ref().filter(|listen| !listen.address.ip().is_unspecified());
        let console = public_url.as_ref().or(console.map(|listen| &listen.public_url));
        let webhooks = reporting::webhooks(source, &file, console, &rules)?;
        let elsewhere = file
            .upstreams
            .keys()
            .filter(|name| flags.upstream.as_ref().is_some_and(|only| only != *name))
            .cloned()
            .collect();
        let (mut upstreams, callers) = (Vec::new(), Callers::of(listen.is_some(), people.is_some()));
        for (own, section) in sections(source, &mut file, &flags)? {
            let is_for_it = |rule: &&Rule| {
                rule.upstreams.is_empty() || own.as_ref().is_some_and(|own| rule.upstreams.contains(own))
            };
            let policy = Policy {
                upstream: own.clone().or(name.clone()),
                rules: rules.iter().filter(is_for_it).cloned().collect(),
                trusts_annotations: section
                    .as_ref()
                    .and_then(|section| section.get_ref().trust_annotations)
                    .unwrap_or(true),
                asking,
                people: people.clone(),
                only_observes,
            };
            upstreams.push((Upstream::read(source, own, section, flags.clone(), &secrets, callers)?, policy.into()));
        }
        Ok(Self {
            storage: Storage::read(source, &file)?,
            audit: Audit::read(source, &file)?,
            wait: file.wait.take().map(|time| time.0),
            question_ttl: file.question_ttl.take().map(|time| time.0),
            review_ttl: file.review_ttl.take().map(|time| time.0),
            operators: source.optional(file.operators.as_ref())?,
            warnings: source.warnings.take(),
            name,
            upstreams,
            elsewhere,
            rules,
            trials,
            only_observes,
            listen,
            people,
            webhooks,
            lasting,
        })
    }

    pub fn policy_of(&self, upstream: &Option<String>) -> Option<&Arc<Policy>> {
        self.upstreams.iter().find(|(own, _)| own.name == *upstream).map(|(_, policy)| policy)
    }
}

type Section = (Option<String>, Option<Spanned<shape::Upstream>>);

/// The name and the table of each upstream that is to be served.
fn sections(source: &Source, file: &mut shape::File, flags: &Flags) -> Result<Vec<Section>, Error> {
    let all = Vec::from_iter(file.upstreams.keys().cloned()).join(", ");
    let is_fit = |name: &str| {
        (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    let has_flags = !flags.command.is_empty() || flags.url.is_some() || !flags.headers.is_empty();
    match (file.upstreams.values().next(), &flags.upstream) {
        (None, None) => return Ok(vec![(None, file.upstream.take())]),
        (None, Some(_)) => return Err(Error::new("--upstream names one of [upstreams.NAME], and the file has none")),
        (Some(first), _) if file.upstream.is_some() || has_flags => {
            return Err(
                source.mistake(first, "these do not go with [upstream], a command after `--`, --url or --header")
            );
        }
        (_, Some(only)) if !file.upstreams.contains_key(only) => {
            return Err(Error::new(format!("--upstream names none of the file's upstreams, which are: {all}")));
        }
        _ => {}
    }
    if let Some((_, table)) = file.upstreams.iter().find(|(name, _)| !is_fit(name)) {
        return Err(source.mistake(table, "its name is part of a URL, so write up to 64 of a-z, A-Z, 0-9, _ and -"));
    }
    let served = std::mem::take(&mut file.upstreams)
        .into_iter()
        .filter(|(name, _)| flags.upstream.as_ref().is_none_or(|only| only == name));
    Ok(served.map(|(name, table)| (Some(name), Some(table))).collect())
}
