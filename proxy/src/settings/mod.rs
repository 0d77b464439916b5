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

use std::{ffi::OsString, path::PathBuf, time::Duration};

use http::{HeaderName, HeaderValue};
use mrtr::Webhook;

use self::source::Source;
pub use self::{
    address::{Listen, PublicUrl},
    credentials::{header_flag, token},
    program::Program,
    reporting::Audit,
    source::Place,
    storage::Storage,
    upstream::{Callers, Upstream},
    variables::{secret_flag, url_flag},
};
use crate::{
    Error,
    policy::{Asking, Policy},
    sign_in::People,
};

/// The settings that come from the command line, and not from the file.
#[derive(Default)]
pub struct Flags {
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
    pub upstream: Upstream,
    pub policy: Policy,
    /// Present if callers or reviewers are authenticated.
    pub people: Option<People>,
    pub webhooks: Vec<Webhook>,
}

impl Settings {
    pub fn load(flags: Flags) -> Result<Self, Error> {
        let source = flags.config.as_deref().map(Source::read).transpose()?.unwrap_or_default();
        let (mut file, secrets) = source.parse()?;
        let people = people::read(&source, &file)?;
        let public_url = file.public_url.as_ref().map(|url| PublicUrl::read(&source, url)).transpose()?;
        let listen = Listen::read(&source, &file, public_url.clone(), people.is_some())?;
        let asking = match (&file.listen, flags.in_browser) {
            (Some(listen), true) => {
                return Err(source.mistake(listen, "--in-browser is for stdio, so remove one of the two"));
            }
            (Some(_), false) if let Some(people) = &people => Asking::ClientOrConsole(people.clone().into()),
            (Some(_), false) => Asking::Client,
            (None, true) => Asking::Browser,
            (None, false) => Asking::ClientOrBrowser,
        };
        let trusts_annotations = file.upstream.as_ref().and_then(|upstream| upstream.get_ref().trust_annotations);
        let rules = rules::read(&source, &file, people.as_ref())?;
        let policy = Policy { rules, trusts_annotations: trusts_annotations.unwrap_or(true), asking };
        let console = listen.as_ref().filter(|listen| !listen.address.ip().is_unspecified());
        let console = public_url.as_ref().or(console.map(|listen| &listen.public_url));
        Ok(Self {
            name: source.optional(file.name.as_ref())?,
            storage: Storage::read(&source, &file)?,
            audit: Audit::read(&source, &file)?,
            wait: file.wait.take().map(|time| time.0),
            question_ttl: file.question_ttl.take().map(|time| time.0),
            review_ttl: file.review_ttl.take().map(|time| time.0),
            operators: source.optional(file.operators.as_ref())?,
            webhooks: reporting::webhooks(&source, &file, console, &policy)?,
            upstream: Upstream::read(
                &source,
                file.upstream,
                flags,
                &secrets,
                Callers::of(listen.is_some(), people.is_some()),
            )?,
            policy,
            listen,
            people,
        })
    }
}
