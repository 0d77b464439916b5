//! From settings to a running server.

mod browser;
mod http;
mod stdio;

use mrtr::{Limits, Server, ServerBuilder, store::AnyStore, upstream::Upstream};

use crate::{
    Error,
    gateway::{Gateway, Party},
    name::{self, Name},
    policy::explain,
    settings::{Audit, Settings},
};

const MIB: usize = 1 << 20;

pub async fn run(settings: Settings) -> Result<(), Error> {
    let (gateway, store) = (Gateway::new(&settings), settings.storage.open().await?);
    let served = match &settings.listen {
        Some(listen) => http::serve(&settings, listen, &gateway, &store).await,
        None => stdio::serve(&settings, &gateway, &store).await,
    };
    gateway.close().await;
    served
}

/// The upstream is started last, once nothing in the settings can fail.
async fn prepare(
    settings: &Settings,
    gateway: &Gateway,
    store: &AnyStore,
    party: Party,
) -> Result<ServerBuilder, Error> {
    let audit = settings.audit.as_ref().map(Audit::open).transpose()?;
    survey(settings, gateway, party).await?;
    let (text, name) = name(settings, gateway, store).await?;
    let server = settings.storage.install(store, Server::builder(text, env!("CARGO_PKG_VERSION")));
    let mut server = gateway.install(server, name).limits(limits());
    server = audit.into_iter().fold(server, |server, file| server.audit(file).audit_every_call());
    server = settings.webhooks.iter().cloned().fold(server, ServerBuilder::notify);
    server = settings.wait.into_iter().fold(server, ServerBuilder::task_wait);
    server = settings.question_ttl.into_iter().fold(server, ServerBuilder::ttl);
    server = settings.review_ttl.into_iter().fold(server, ServerBuilder::review_ttl);
    Ok(if settings.policy.has_reviews() { server.reviews() } else { server })
}

fn build(server: ServerBuilder, gateway: &Gateway) -> Result<Server, Error> {
    let server = server.build().map_err(Error::new)?;
    gateway.start(server.listeners());
    Ok(server)
}

async fn survey(settings: &Settings, gateway: &Gateway, party: Party) -> Result<(), Error> {
    match gateway.survey(party).await {
        Ok(tools) => {
            explain::summary(&settings.policy, &tools).iter().for_each(|line| tracing::info!("{line}"));
            explain::warnings(&settings.policy, &tools).iter().for_each(|line| tracing::warn!("{line}"));
            Ok(())
        }
        // A fleet's replicas and its upstream start in any order, and `/ready` tells how that stands.
        Err(trouble) if settings.listen.is_some() && !settings.upstream.is_child && trouble.is_passing() => {
            tracing::warn!("{}; it is tried again for each request", trouble.for_operator());
            Ok(())
        }
        Err(trouble) => Err(Error::new(trouble.for_operator())),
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
    let name = Name::take(store.clone(), &settings.upstream.digest).await;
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
