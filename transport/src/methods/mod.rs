//! Each of the protocol's methods, for both eras and both transports.

pub mod lower;
mod results;
mod tasks;

use std::convert::identity;

use bytes::Bytes;
use mrtr_engine::{
    __private::{Failure, Final, Offer, Reply, Resume, TASKS, Target},
    ItemKind, LogLevel, ProtocolVersion, RawJson,
};
use rmcp::model::{CompleteRequestParams, ErrorData};
use serde_json::{Value, json};

use self::results::Results;
use crate::{
    admit::Handshake,
    bridge::{self, Askable},
    message::write,
    operation::Operation,
    rejection::Rejection,
    subscriptions::{self, Wanted},
};

/// A request's client, as its transport reaches it.
pub trait Peer: Askable {
    /// The versions that have this transport.
    const VERSIONS: &[ProtocolVersion];

    /// Sends a message ahead of the response, and waits while the client is not reading.
    fn send(&self, message: Bytes) -> impl Future<Output = ()> + Send;

    fn open_session(&self, handshake: Handshake) -> impl Future<Output = Result<(), Rejection>> + Send;

    fn set_log_level(&self, level: LogLevel) -> impl Future<Output = Result<(), Rejection>> + Send;

    fn set_subscription(&self, uri: String, subscribed: bool) -> impl Future<Output = Result<(), Rejection>> + Send;
}

pub fn needs_a_session() -> Rejection {
    Rejection::invalid_request("This method needs a session: send `initialize` first.")
}

/// The response to a request. Dropping this drops none of the user's code.
pub async fn serve(offer: Offer<'_>, peer: &impl Peer, operation: Operation) -> Result<Bytes, Rejection> {
    match operation {
        Operation::Call(target, resume) => call(offer, peer, target, resume).await,
        // Boxed, so that a call's future is not as large as all of these.
        other => Box::pin(serve_other(offer, peer, other)).await,
    }
}

/// One round for a modern client, and the whole call for a legacy one.
pub async fn reply(offer: Offer<'_>, client: &impl Askable, target: Target, resume: Option<Resume>) -> Reply {
    let version = offer.request.version;
    if version.is_legacy() {
        let method = target.method;
        let mut reply = Box::pin(bridge::call(offer, client, target)).await;
        if let Final::Result(result) = &mut reply {
            result.json = lower::result(&result.json, method, version, false);
        }
        return reply.into();
    }
    Box::pin(offer.call(target, resume)).await
}

async fn call(offer: Offer<'_>, peer: &impl Peer, target: Target, resume: Option<Resume>) -> Result<Bytes, Rejection> {
    let results = Results::of(offer);
    match reply(offer, peer, target, resume).await {
        Reply::InputRequired { handle, requests } => Ok(results.input_required(&handle, &requests)),
        Reply::Task(task) => Ok(tasks::created(results, *task)),
        Reply::Final(Final::Error(error)) => Err(lower::error(error, offer.request.version)),
        Reply::Final(Final::Result(result)) => Ok(results.complete(result.json)),
    }
}

async fn serve_other<P: Peer>(offer: Offer<'_>, peer: &P, operation: Operation) -> Result<Bytes, Rejection> {
    let (results, replica) = (Results::of(offer), offer.replica);
    let done = |()| results.complete(json!({}));
    match operation {
        Operation::Call(..) => unreachable!("calls are served apart"),
        Operation::Task(id, verb) => tasks::serve(offer, &id, verb).await,
        Operation::List(kind) => Ok(results.cacheable(list(offer, kind).await?.members())),
        Operation::Complete(params) => Ok(results.complete(json!({"completion": complete(offer, *params).await?}))),
        Operation::Discover => {
            let mut result = description(offer);
            result["supportedVersions"] = P::VERSIONS.iter().map(|version| version.as_str()).collect();
            if replica.has_tasks() {
                result["capabilities"]["extensions"] = json!({TASKS: {}});
            }
            // Only the modern era has this method, whichever version its request names.
            Ok(results.as_modern().cacheable(RawJson::from(result).members()))
        }
        Operation::Listen(wanted) => listen(offer, peer, wanted).await,
        Operation::Initialize(handshake) => {
            let mut result = description(offer);
            result["protocolVersion"] = handshake.version.as_str().into();
            result["serverInfo"] = json!({"name": replica.env.name, "version": replica.version});
            peer.open_session(handshake).await.map(|()| results.complete(result))
        }
        Operation::Ping => Ok(done(())),
        Operation::SetLogLevel(level) => peer.set_log_level(level).await.map(done),
        Operation::Subscribe { uri, subscribed } => {
            // A hidden resource gets the same reply as any other, and is never announced.
            let subscribed = subscribed && offer.may_subscribe(&uri);
            peer.set_subscription(uri, subscribed).await.map(done)
        }
    }
}

/// Every capability is declared, since anything can be added while the server runs.
fn description(offer: Offer<'_>) -> Value {
    let mut description = json!({"capabilities": {
        "completions": {},
        "logging": {},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "tools": {"listChanged": true},
    }});
    if let Some(instructions) = &offer.replica.instructions {
        description["instructions"] = instructions.as_str().into();
    }
    description
}

async fn list(offer: Offer<'_>, kind: ItemKind) -> Result<RawJson, ErrorData> {
    let key = match kind {
        ItemKind::Tool => "tools",
        ItemKind::Prompt => "prompts",
        ItemKind::Resource => "resources",
        _ => "resourceTemplates",
    };
    let lower = if kind == ItemKind::Tool && offer.request.version.is_legacy() { lower::tool } else { identity };
    Ok(RawJson::object([(key, offer.list(kind).await?.into_iter().map(lower).collect::<RawJson>())]))
}

/// In a task of its own, since a client's going never drops the user's code.
async fn complete(offer: Offer<'_>, params: CompleteRequestParams) -> Result<Value, ErrorData> {
    let (replica, request) = (offer.replica.clone(), offer.request.clone());
    let completing = tokio::spawn(async move { Offer { replica: &replica, request: &request }.complete(params).await });
    completing.await.unwrap_or_else(|_| Err(Failure::new("The server is stopping.").into()))
}

/// Forwards changes until the client cancels, or the server closes its streams.
async fn listen(offer: Offer<'_>, peer: &impl Peer, wanted: Wanted) -> Result<Bytes, Rejection> {
    let (request, listeners) = (offer.request, &offer.replica.hub.listeners);
    let filter = wanted.filter(|uri| offer.may_subscribe(uri));
    let listening = listeners
        .listen(request.principal.as_ref(), request.connection.clone(), filter)
        .map_err(Rejection::unavailable)?;
    let meta = json!({"io.modelcontextprotocol/subscriptionId": request.id});
    // All that was wanted is acknowledged. To leave out a hidden resource would show that it exists.
    let acknowledged = json!({"_meta": meta, "notifications": wanted});
    let acknowledgement = write::notification("notifications/subscriptions/acknowledged", acknowledged);
    drop(wanted);
    let forwarding = async {
        peer.send(acknowledgement).await;
        while let Some(change) = listening.next().await {
            peer.send(subscriptions::notification(change, Some(&meta))).await;
        }
    };
    request.cancel.run_until_cancelled(forwarding).await;
    Ok(Results::of(offer).complete(json!({"_meta": meta})))
}
