use std::{ffi::OsString, fmt, path::PathBuf};

use futures::future::join_all;
use http::{HeaderName, HeaderValue};

use crate::{
    Error, Explanation,
    gateway::{Gateway, Party},
    serve,
    settings::{Flags, Settings},
};

/// A proxy that has not started. It needs one upstream: a command, a URL, or the one in its settings.
#[derive(Default)]
#[must_use]
pub struct Proxy(Flags);

// A command, a URL or a header can hold a secret.
impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("config", &self.0.config).finish_non_exhaustive()
    }
}

impl Proxy {
    /// One with no settings. It serves stdio, and confirms every tool that is not marked read-only.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes its settings from this TOML file.
    pub fn config(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.config = Some(path.into());
        self
    }

    /// Starts the upstream with this program and these arguments, and no shell.
    pub fn command(mut self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.0.command = words.into_iter().map(Into::into).collect();
        self
    }

    /// Reaches the upstream at this URL.
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.0.url = Some(url.into());
        self
    }

    /// Adds a header to each request to that [URL](Self::url).
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.0.headers.push((name, value));
        self
    }

    /// Serves only the one of its settings' `[upstreams]` that has this name.
    pub fn upstream(mut self, name: impl Into<String>) -> Self {
        self.0.upstream = Some(name.into());
        self
    }

    /// Puts every confirmation to the person at this machine, in a browser: for hosts that decline questions unseen.
    pub fn in_browser(mut self) -> Self {
        self.0.in_browser = true;
        self
    }

    /// Says what would happen to each tool, and tries the settings' tests. It calls no tool, and opens no store.
    pub async fn explain(self) -> Result<Explanation, Error> {
        let settings = Settings::load(self.0)?;
        let gateways = Gateway::all(&settings);
        let survey = async |gateway: &Gateway| {
            let surveyed = gateway.survey(Party::able()).await;
            gateway.close().await;
            surveyed.err().map(|trouble| gateway.label() + &trouble.for_operator())
        };
        let troubles = join_all(gateways.iter().map(survey)).await;
        let mut explanation = Explanation::of(&settings, &gateways).await;
        explanation.troubles = troubles.into_iter().flatten().collect();
        Ok(explanation)
    }

    /// Serves until a signal comes or, on stdio, the input closes. Then it lets running calls finish, and ends its
    /// children. SIGHUP has it read its rules and people again.
    ///
    /// With `listen` in its settings, it installs the process's recorder for `metrics`.
    pub async fn serve(self) -> Result<(), Error> {
        serve::run(self.0).await
    }
}
