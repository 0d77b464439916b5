//! From settings to a running server.

mod browser;
mod http;
mod reload;
mod stdio;

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use mrtr::{
    Context, Limits, RawJson, Server, ServerBuilder,
    store::AnyStore,
    upstream::{Lookup, SharedTool, Upstream},
};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use self::reload::Current;
use crate::{
    Error, Explanation,
    gateway::{Gateway, Party},
    name::{self, Name},
    settings::{Audit, Flags, Settings},
};

const MIB: usize = 1 << 20;

/// Among several upstreams, one that is slower than this to start does not hold up the others.
const SLOW_START: Duration = Duration::from_secs(5);

struct Site {
    /// As they were at the start.
    settings: Arc<Settings>,
    current: Current,
    gateways: Vec<Gateway>,
    store: AnyStore,
}

pub async fn run(flags: Flags) -> Result<(), Error> {
    let (hangups, settings) = (reload::hangups()?, Arc::new(Settings::load(flags.clone())?));
    let (gateways, current) = (Gateway::all(&settings), Current::new(settings.clone()));
    if let (None, [first, _, ..]) = (&settings.listen, &gateways[..]) {
        let name = first.settings().name.as_deref().unwrap_or_default();
        return Err(Error::new(format!(
            "stdio serves one upstream, so name it, as in --upstream {name}, or add `listen`"
        )));
    }
    let _reloading = AbortOnDropHandle::new(tokio::spawn(current.clone().reload_at(hangups, flags, gateways.clone())));
    let site = Site { store: settings.storage.open().await?, settings, current, gateways };
    let served = match &site.settings.listen {
        Some(listen) => http::serve(&site, listen).await,
        None => stdio::serve(&site).await,
    };
    join_all(site.gateways.iter().map(Gateway::close)).await;
    served
}

impl Site {
    /// A server for each gateway, and then one for each upstream that is served elsewhere. The upstreams are started
    /// last, once nothing else in the settings can fail.
    async fn servers(
        &self,
        party: Party,
        finish: impl Fn(ServerBuilder) -> ServerBuilder,
    ) -> Result<Vec<Server>, Error> {
        let Self { settings, gateways, store, .. } = self;
        let audit = settings.audit.as_ref().map(Audit::open).transpose()?;
        self.survey(party).await?;
        let explanation = Explanation::of(settings, gateways).await;
        explanation.check(false)?;
        explanation.announce();
        let begin = |name: String| {
            let mut server = settings
                .storage
                .install(store, Server::builder(name, env!("CARGO_PKG_VERSION")))
                .limits(limits())
                .reviews();
            server = audit.iter().fold(server, |server, file| server.audit(file.clone()).audit_every_call());
            server = settings.webhooks.iter().cloned().fold(server, ServerBuilder::notify);
            server = settings.wait.into_iter().fold(server, ServerBuilder::task_wait);
            server = settings.question_ttl.into_iter().fold(server, ServerBuilder::ttl);
            finish(settings.review_ttl.into_iter().fold(server, ServerBuilder::review_ttl))
        };
        // A blocked user must not get in through an upstream that is added later.
        let prefix = settings.name.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
        let begin_named = |name: &str| begin(format!("{prefix}{name}")).blocks_of(format!("{prefix}*"));
        let mut servers = Vec::new();
        for gateway in gateways {
            let server = match &gateway.settings().name {
                Some(name) => gateway.install(begin_named(name), None),
                None => name(settings, gateway, store).await.map(|(text, name)| gateway.install(begin(text), name))?,
            };
            let server = server.build().map_err(Error::new)?;
            gateway.start(server.listeners());
            servers.push(server);
        }
        for name in &settings.elsewhere {
            let server = begin_named(name).upstream(Elsewhere).build().map_err(Error::new)?;
            server.start().await.map_err(Error::new)?;
            servers.push(server);
        }
        Ok(servers)
    }

    async fn survey(&self, party: Party) -> Result<(), Error> {
        let (is_http, has_several) = (self.settings.listen.is_some(), self.gateways.len() > 1);
        let survey = move |gateway: Gateway, party| async move {
            let Err(trouble) = gateway.survey(party).await else { return Ok(()) };
            let words = gateway.label() + &trouble.for_operator();
            // A fleet's replicas and its upstream start in any order, and `/ready` tells how that stands.
            if !has_several && (!is_http || gateway.settings().is_child || !trouble.is_passing()) {
                return Err(Error::new(words));
            }
            tracing::warn!("{words}; it is tried again for each request");
            Ok(())
        };
        if let [only] = &self.gateways[..] {
            return survey(only.clone(), party).await;
        }
        let surveys = self.gateways.iter().map(|gateway| tokio::spawn(survey(gateway.clone(), party.clone())));
        _ = timeout(SLOW_START, join_all(surveys)).await;
        Ok(())
    }
}

/// An upstream that another process serves. Its calls are shown and voted on here, and run there.
struct Elsewhere;

impl Upstream for Elsewhere {
    async fn tool(&self, _: Lookup<'_>) -> mrtr::Result<Option<SharedTool>> {
        Err(mrtr::Error::new("Another process serves this upstream."))
    }

    async fn request(&self, _: &str, _: RawJson, _: &Context) -> mrtr::Result<RawJson> {
        Err(mrtr::Error::new("Another process serves this upstream."))
    }

    fn is_proxy(&self) -> bool {
        true
    }
}

/// The server's name, to which calls and approvals are bound, and what keeps it from other upstreams if they could
/// share the store.
async fn name(settings: &Settings, gateway: &Gateway, store: &AnyStore) -> Result<(String, Option<Name>), Error> {
    if let Some(given) = &settings.name {
        return Ok((given.clone(), None));
    }
    // The console shows the name. Some upstreams take a new one at each start, so theirs is used only with a store that
    // ends with the process.
    if settings.storage.is_memory() {
        let info = gateway.hello().and_then(|hello| {
            hello.get("serverInfo").or_else(|| hello.get("_meta")?.get("io.modelcontextprotocol/serverInfo"))
        });
        return Ok((info.and_then(|info| info.members().string("name")).unwrap_or_else(|| name::USUAL.into()), None));
    }
    let name = Name::take(store.clone(), &gateway.settings().digest).await;
    let name = name.map_err(|error| settings.storage.place.mistake(error))?;
    if name.text() != name::USUAL {
        tracing::info!(
            "this store was first used with another upstream, so this one's approvals are kept apart, as {}. If it is \
             the same server with changed settings, write name = \"{}\" to keep its calls",
            name.text(),
            name::USUAL
        );
    }
    Ok((name.text(), Some(name)))
}

/// A question holds all of its call's arguments, and escapes can make it several times as long. Each of an upstream's
/// questions is a round, and a server may sample in a loop.
fn limits() -> Limits {
    Limits::default()
        .request_bytes(8 * MIB)
        .task_arguments_bytes(8 * MIB)
        .value_bytes(32 * MIB)
        .log_bytes(128 * MIB)
        .rounds(1000)
}
