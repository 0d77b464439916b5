//! From settings to a running server.

mod browser;
mod http;
mod stdio;

use mrtr::{Limits, Server, ServerBuilder, audit::JsonLines, upstream::Upstream};

use crate::{Error, gateway::Gateway, policy::explain, settings::Settings};

/// The server's name, unless another is known. Calls are bound to the name, so replicas must share it.
const USUAL_NAME: &str = "mrtr-proxy";

const MIB: usize = 1 << 20;

pub async fn run(settings: Settings) -> Result<(), Error> {
    let gateway = Gateway::new(&settings);
    let served = match &settings.listen {
        Some(listen) => http::serve(&settings, listen, &gateway).await,
        None => stdio::serve(&settings, &gateway).await,
    };
    gateway.close().await;
    served
}

/// The upstream is started last, once nothing in the settings can fail.
async fn prepare(settings: &Settings, gateway: &Gateway) -> Result<ServerBuilder, Error> {
    let with_store = settings.storage.open().await?;
    let open_audit =
        |(path, place): &(_, crate::settings::Place)| JsonLines::open(path).map_err(|error| place.mistake(error));
    let audit = settings.audit.as_ref().map(open_audit).transpose()?;
    survey(settings, gateway).await?;
    let mut server = gateway.install(with_store(named(settings, gateway))).limits(limits());
    server = audit.into_iter().fold(server, ServerBuilder::audit);
    server = settings.webhook.iter().cloned().fold(server, ServerBuilder::notify);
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

async fn survey(settings: &Settings, gateway: &Gateway) -> Result<(), Error> {
    match gateway.survey().await {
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

/// Names the server: as the settings say, or else after its upstream, since the console shows the name. Some upstreams
/// take a new name at each start, so theirs is used only with a store that ends with the process.
fn named(settings: &Settings, gateway: &Gateway) -> ServerBuilder {
    let hello = gateway.hello().filter(|_| settings.storage.is_memory());
    let info = hello.and_then(|hello| {
        hello.get("serverInfo").or_else(|| hello.get("_meta")?.get("io.modelcontextprotocol/serverInfo"))
    });
    let name = settings.name.clone().or_else(|| info?.members().string("name"));
    Server::builder(name.unwrap_or_else(|| USUAL_NAME.into()), env!("CARGO_PKG_VERSION"))
}

/// A question holds all of its call's arguments, and escapes can make it several times as long.
fn limits() -> Limits {
    Limits::default().request_bytes(8 * MIB).task_arguments_bytes(8 * MIB).value_bytes(32 * MIB).log_bytes(128 * MIB)
}
