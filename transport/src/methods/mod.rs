//! Each of the protocol's methods, for both eras and both transports.

mod description;
mod list;
mod results;
mod tasks;

use std::slice;

use bytes::Bytes;
use mrtr_engine::{
    __private::serving::{Failure, Final, Offer, Reply, Resume, Target},
    LogLevel, ProtocolVersion,
};
use rmcp::model::{CompleteRequestParams, ErrorCode, ErrorData};
use serde_json::{Value, json};

use self::results::Results;
use crate::{
    bridge::{self, Askable},
    lower,
    message::write,
    operation::Operation,
    rejection::Rejection,
    subscriptions::{self, SUBSCRIPTION_ID, Wanted},
    terms::Handshake,
};

/// A request's client, as its transport reaches it.
pub trait Peer: Askable {
    /// The protocol versions that define this transport.
    const VERSIONS: &[ProtocolVersion];

    /// Sends a message ahead of the response, and waits while the client is not reading.
    fn send(&self, message: Bytes) -> impl Future<Output = ()> + Send;

    fn open_session(&self, handshake: Handshake) -> impl Future<Output = Result<(), Rejection>> + Send;

    fn set_log_level(&self, level: LogLevel) -> impl Future<Output = Result<(), Rejection>> + Send;

    /// Returns whether that changed anything.
    fn set_subscription(&self, uri: String, subscribed: bool) -> impl Future<Output = Result<bool, Rejection>> + Send;
}

pub fn needs_a_session() -> Rejection {
    Rejection::invalid_request("This method needs a session: send `initialize` first.")
}

/// Serves a request, and returns its response. The user's code runs in tasks of its own, so dropping this future does
/// not drop it.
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
            result.json = lower::result(&result.json, method, version, offer.replica.takes_raw_params());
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
    let refusal = |error| lower::error(error, offer.request.version);
    let relay = async |method: &str| offer.relay(method).await.map(|result| results.complete(result)).map_err(refusal);
    let done = |()| results.complete(json!({}));
    match operation {
        Operation::Call(..) => unreachable!("calls are served apart"),
        Operation::Task(id, verb) => tasks::serve(offer, &id, verb).await,
        Operation::List(kind) => Ok(results.cacheable(list::page(offer, kind).await.map_err(refusal)?.members())),
        Operation::Complete(params) if offer.relays_completion(&params) => relay("completion/complete").await,
        Operation::Complete(params) => Ok(results.complete(json!({"completion": complete(offer, *params).await?}))),
        Operation::Relay(method) => relay(&method).await,
        // Only the modern era has this method, whichever version its request names.
        Operation::Discover => {
            Ok(results.as_modern().cacheable(description::discovery(offer, P::VERSIONS).await.members()))
        }
        Operation::Listen(wanted) => listen(offer, peer, wanted).await,
        Operation::Initialize(handshake) => {
            peer.open_session(handshake.clone()).await?;
            Ok(results.complete(description::handshake(offer, handshake).await))
        }
        Operation::Ping => Ok(done(())),
        Operation::SetLogLevel(level) => {
            peer.set_log_level(level).await?;
            // The level is in force on this server even if the upstream refuses it.
            if replica.has_upstream() {
                offer.relay("logging/setLevel").await.ok();
            }
            Ok(done(()))
        }
        Operation::Subscribe { uri, subscribed } => {
            // A hidden resource gets the same reply as any other, and is never announced.
            let subscribed = subscribed && offer.may_subscribe(&uri);
            let is_new = peer.set_subscription(uri.clone(), subscribed).await?;
            if subscribed && let Err(error) = listen_upstream(offer, slice::from_ref(&uri)).await {
                if is_new {
                    peer.set_subscription(uri, false).await?;
                }
                return Err(refusal(error));
            }
            Ok(done(()))
        }
    }
}

/// Subscribes at the upstream to those of `uris` that are not this server's own. A failure counts only if there are
/// any.
async fn listen_upstream(offer: Offer<'_>, uris: &[String]) -> Result<(), ErrorData> {
    let relayed: Vec<_> = uris.iter().filter(|uri| offer.relays_resource(uri)).cloned().collect();
    match offer.listen_upstream(&relayed).await {
        Err(error) if !relayed.is_empty() => Err(error),
        _ => Ok(()),
    }
}

/// Runs the user's completion in a task of its own, so that it is not dropped when the client disconnects.
async fn complete(offer: Offer<'_>, params: CompleteRequestParams) -> Result<Value, ErrorData> {
    let (replica, request) = (offer.replica.clone(), offer.request.clone());
    let completing = tokio::spawn(async move { Offer { replica: &replica, request: &request }.complete(params).await });
    completing.await.unwrap_or_else(|_| Err(Failure::new("The server is stopping.").into()))
}

/// Forwards changes until the client cancels, or the server closes its streams.
async fn listen(offer: Offer<'_>, peer: &impl Peer, mut wanted: Wanted) -> Result<Bytes, Rejection> {
    let Offer { request, replica } = offer;
    let filter = wanted.filter(|uri| offer.may_subscribe(uri));
    let listening = replica
        .listen(request.principal.as_ref(), request.connection.clone(), filter)
        .map_err(Rejection::unavailable)?;
    offer.introduce(&listening);
    match listen_upstream(offer, wanted.uris()).await {
        Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => {
            wanted.keep_resources(|uri| !offer.relays_resource(uri))
        }
        listening => listening.map_err(|error| lower::error(error, request.version))?,
    }
    if let Some(description) = offer.upstreams_description().await {
        wanted.keep_lists_of(&description.get("capabilities").into());
    }
    let meta = json!({SUBSCRIPTION_ID: request.id});
    // A hidden resource is acknowledged too, since to leave it out would show that it exists.
    let acknowledged = json!({"_meta": meta, "notifications": wanted});
    let acknowledgement = write::notification("notifications/subscriptions/acknowledged", acknowledged);
    drop(wanted);
    let forwarding = async {
        peer.send(acknowledgement).await;
        while let Some(message) = subscriptions::next_notification(&listening, Some(&request.id)).await {
            peer.send(message).await;
        }
    };
    request.cancel.run_until_cancelled(forwarding).await;
    Ok(Results::of(offer).complete(json!({"_meta": meta})))
}
