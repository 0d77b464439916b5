//! Finding out a server's era, and agreeing on a version with it.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use futures::future::{Either, OptionFuture, select};
use serde_json::json;
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Connector, Error, ProtocolVersion, RawJson,
    error::start_of,
    http::keep_session_stream,
    link::{Channel, notification},
    message::{Reply, UNSUPPORTED_VERSION},
    mirror::Mirrors,
};

/// How long `server/discover` goes unanswered before something else is tried beside it.
const PROBE: Duration = Duration::from_secs(3);
/// How much longer a child that says nothing at all is taken to be starting.
const SLOW_START: Duration = Duration::from_secs(12);
/// How long the reply to `server/discover` may lag behind that to a later request, and the pause before it is sent
/// again.
const LAG: Duration = Duration::from_millis(300);
/// How long to wait for the session's stream to open. A server that asks on that stream may drop a question while it is
/// not open.
const STREAM_OPENS_WITHIN: Duration = Duration::from_secs(1);

/// What a client and a server have agreed on.
pub struct Session {
    pub channel: Channel,
    /// The result of `server/discover` or `initialize`, if either was sent.
    pub hello: Option<RawJson>,
    pub stream: Option<AbortOnDropHandle<()>>,
}

enum Discovery {
    Modern(RawJson),
    /// The server knows `server/discover`, and has only these versions.
    Offers(Vec<String>),
    Legacy,
    /// It has failed in a way that a server of either era can.
    Unclear,
}

pub async fn connect(settings: Arc<Connector>) -> Result<Session, Error> {
    let mut channel = Channel::open(&settings, settings.version.unwrap_or(ProtocolVersion::MODERN))?;
    let session = match settings.version {
        _ if settings.session.is_some() => Ok(without_handshake(&channel, None)),
        Some(version) if version.is_legacy() => initialize(channel.clone()).await,
        Some(_) if !settings.assists => Ok(without_handshake(&channel, None)),
        None if let Some(version) = settings.preferred => begin_with_initialize(&mut channel, version).await,
        _ => negotiate(&mut channel).await,
    };
    let Err(error) = session else { return session };
    let is_old = match (channel.http(), &error) {
        (Some(http), Error::Http(_) | Error::Closed | Error::Unusable(_)) => {
            timeout(PROBE, http.has_old_transport(&channel.afresh(ProtocolVersion::V2024_11_05).destination())).await
                == Ok(true)
        }
        _ => false,
    };
    channel.close().await;
    Err(if is_old { Error::OldTransport } else { error })
}

/// A server that refuses or ignores `initialize` may have only the modern era.
async fn begin_with_initialize(channel: &mut Channel, version: ProtocolVersion) -> Result<Session, Error> {
    let is_modern_and_silent = async {
        sleep(PROBE + SLOW_START).await;
        if let Ok(Discovery::Modern(hello)) = discover(channel.clone()).await { hello } else { pending().await }
    };
    let session = tokio::select! {
        biased;
        session = initialize(channel.afresh(version)) => session,
        hello = is_modern_and_silent => Ok(without_handshake(channel, Some(hello))),
    };
    match session {
        Err(Error::Handshake(_) | Error::Version(_)) => negotiate(channel).await,
        Err(Error::Http(refusal)) if !refusal.may_pass() && refusal.status != 401 => negotiate(channel).await,
        session => session,
    }
}

fn without_handshake(channel: &Channel, hello: Option<RawJson>) -> Session {
    channel.router().set_modern(!channel.version.is_legacy());
    Session { channel: channel.clone(), hello, stream: None }
}

/// Finds the server's era, and agrees on a version. If it restarts a child, it puts the new one in `channel`, so that
/// the caller can close that after a failure.
async fn negotiate(channel: &mut Channel) -> Result<Session, Error> {
    let (settings, is_child) = (channel.settings().clone(), channel.http().is_none());
    let mut discovering = pin!(discover(channel.clone()));
    let patience = settings.timeout.map_or(PROBE, |timeout| PROBE.min(timeout / 2));
    let mut discovery = timeout(patience, &mut discovering).await.ok();
    if discovery.is_none() && is_child {
        let waking =
            timeout(settings.timeout.map_or(SLOW_START, |timeout| SLOW_START.min(timeout / 4)), wakes(channel.clone()));
        discovery = match select(&mut discovering, pin!(waking)).await {
            Either::Left((discovery, _)) => Some(discovery),
            Either::Right(_) => timeout(LAG, &mut discovering).await.ok(),
        };
    }
    let discovery = match discovery {
        Some(discovery) => discovery?,
        None => match race(discovering, initialize(channel.afresh(ProtocolVersion::NEWEST_LEGACY))).await? {
            Winner::Initialize(session) => return only_if_unpinned(session).await,
            // The child has taken `initialize` too, which may have tied it to that era.
            Winner::Discover(Discovery::Modern(_), true) if is_child => discover(restart(channel).await?).await?,
            Winner::Discover(discovery, _) => discovery,
        },
    };
    let version = match discovery {
        Discovery::Modern(hello) => return Ok(without_handshake(channel, Some(hello))),
        Discovery::Offers(offered) => {
            let shared = offered.iter().filter_map(|version| version.parse::<ProtocolVersion>().ok());
            let usable = shared.filter(|version| version.is_legacy() && settings.version.is_none()).max();
            usable.ok_or(Error::Version(offered))?
        }
        Discovery::Legacy => ProtocolVersion::NEWEST_LEGACY,
        // If `initialize` gets further, the trouble may have passed.
        Discovery::Unclear => {
            let session = initialize(channel.afresh(ProtocolVersion::NEWEST_LEGACY)).await;
            let Ok(Discovery::Modern(hello)) = discover(channel.clone()).await else {
                return only_if_unpinned(session?).await;
            };
            OptionFuture::from(session.as_ref().ok().map(|session| session.channel.close())).await;
            return Ok(without_handshake(channel, Some(hello)));
        }
    };
    let session = match initialize(channel.afresh(version)).await {
        // Some legacy servers die of a first message that is not `initialize`, or refuse everything after it.
        Err(Error::Exited(_) | Error::Handshake(_)) if is_child => {
            initialize(restart(channel).await?.afresh(version)).await
        }
        first_try => first_try,
    };
    only_if_unpinned(session?).await
}

/// Returns once a child has replied to a request that both eras have, and that ties it to neither.
async fn wakes(channel: Channel) {
    if let Ok(exchange) = channel.request("tools/list", json!({}).into(), Default::default()).await {
        exchange.without_cancellation().reply().await.ok();
    }
}

enum Winner {
    /// With whether the server may have taken `initialize` too.
    Discover(Discovery, bool),
    Initialize(Session),
}

/// Waits for `server/discover` and `initialize` together. A server that has been silent either ignores methods that it
/// does not know or is still starting, and its first useful answer tells which.
async fn race(
    discovering: impl Future<Output = Result<Discovery, Error>>,
    initializing: impl Future<Output = Result<Session, Error>>,
) -> Result<Winner, Error> {
    let (discovery, session) = match select(pin!(discovering), pin!(initializing)).await {
        Either::Left((Ok(modern @ Discovery::Modern(_)), initializing)) => {
            return Ok(Winner::Discover(modern, !matches!(timeout(LAG, initializing).await, Ok(Err(_)))));
        }
        Either::Left((discovery, initializing)) => (discovery?, initializing.await),
        Either::Right((Ok(session), discovering)) => match timeout(LAG, discovering).await {
            Ok(Ok(modern @ Discovery::Modern(_))) => return Ok(Winner::Discover(modern, true)),
            _ => return Ok(Winner::Initialize(session)),
        },
        Either::Right((Err(refusal), discovering)) => match timeout(PROBE, discovering).await {
            Ok(discovery) => (discovery?, Err(refusal)),
            Err(_) => return Err(refusal),
        },
    };
    match (discovery, session) {
        (_, Ok(session)) => Ok(Winner::Initialize(session)),
        (Discovery::Legacy, Err(refusal)) if !matches!(refusal, Error::Exited(_) | Error::Handshake(_)) => Err(refusal),
        (discovery, Err(_)) => Ok(Winner::Discover(discovery, false)),
    }
}

/// Closes a legacy session and fails, if the connector asks for 2026-07-28.
async fn only_if_unpinned(session: Session) -> Result<Session, Error> {
    if session.channel.settings().version.is_none() {
        return Ok(session);
    }
    session.channel.close().await;
    Err(Error::Version(Vec::new()))
}

async fn restart(channel: &mut Channel) -> Result<Channel, Error> {
    channel.close().await;
    *channel = Channel::open(channel.settings(), ProtocolVersion::MODERN)?;
    Ok(channel.clone())
}

/// Sends `server/discover`. Most refusals are taken to mean a legacy server, and only those that `initialize` would
/// meet too are returned as errors.
async fn discover(channel: Channel) -> Result<Discovery, Error> {
    let is_modern = |offered: &[String]| offered.iter().any(|version| version == ProtocolVersion::MODERN.as_str());
    let (mut may_try_again, is_http) = (true, channel.http().is_some());
    loop {
        let (method, params) = ("server/discover", RawJson::from(json!({})));
        let headers = Mirrors::default().headers(method, &params);
        let reply = match channel.request(method, params, headers).await {
            Ok(exchange) => exchange.reply().await,
            Err(error) => Err(error),
        };
        return Ok(match reply {
            Ok(Reply::Result(hello)) => {
                match hello.get("supportedVersions").and_then(|offered| offered.read::<Vec<_>>().ok()) {
                    Some(offered) if is_modern(&offered) => Discovery::Modern(hello),
                    Some(offered) if !offered.is_empty() => Discovery::Offers(offered),
                    _ => Discovery::Legacy,
                }
            }
            Ok(refusal) => match offered_in(&refusal) {
                // In a rolling upgrade, the next replica may have what this one refuses.
                Some(offered) if is_modern(&offered) && std::mem::take(&mut may_try_again) => continue,
                Some(offered) => Discovery::Offers(offered),
                None => Discovery::Legacy,
            },
            Err(Error::Http(refusal)) if refusal.status == 401 => return Err(Error::Http(refusal)),
            Err(error @ (Error::Unreachable(_) | Error::Invalid(_))) => return Err(error),
            Err(error) if is_http && may_pass(&error) && std::mem::take(&mut may_try_again) => {
                sleep(LAG).await;
                continue;
            }
            Err(error) if is_http && may_pass(&error) => Discovery::Unclear,
            Err(_) => Discovery::Legacy,
        });
    }
}

fn may_pass(error: &Error) -> bool {
    matches!(error, Error::Http(refusal) if refusal.may_pass()) || *error == Error::Closed
}

/// The versions that an error -32022 lists.
fn offered_in(reply: &Reply) -> Option<Vec<String>> {
    let (Reply::Error(error), Some(UNSUPPORTED_VERSION)) = (reply, reply.error_code()) else { return None };
    error.get("data")?.get("supported")?.read().ok().filter(|offered: &Vec<_>| !offered.is_empty())
}

pub async fn initialize(mut channel: Channel) -> Result<Session, Error> {
    let (settings, asked) = (channel.settings().clone(), channel.version);
    let params = json!({
        "protocolVersion": asked.as_str(),
        "capabilities": settings.declared(asked),
        "clientInfo": settings.info,
    });
    let hello = match channel.request("initialize", params.into(), Default::default()).await?.reply().await? {
        refusal if let Some(offered) = offered_in(&refusal) => return Err(Error::Version(offered)),
        Reply::Error(error) => return Err(Error::Handshake(start_of(error.text()))),
        Reply::Result(hello) => hello,
    };
    let chosen = RawJson::from(hello.get("protocolVersion"));
    let unknown = || Error::Handshake(format!("the server chose the version {}", start_of(chosen.text())));
    channel.version = chosen.string().and_then(|version| version.parse().ok()).ok_or_else(unknown)?;
    channel.router().set_modern(!channel.version.is_legacy());
    channel.tell(notification("notifications/initialized", None)).await?;

    let mut stream = None;
    if let Some(http) = channel.http().filter(|_| settings.opens_session_stream && channel.version.is_legacy()) {
        let (tried, has_tried) = oneshot::channel();
        // The stream is pinned to one replica, so that it does not disturb the order in which requests go to each.
        let pinned = channel.on(channel.replica.or(Some(0)));
        let (to, router) = (pinned.destination(), pinned.router().clone());
        let keeping = keep_session_stream(http.clone(), to, router, move |response| pinned.tell_later(response), tried);
        stream = Some(AbortOnDropHandle::new(tokio::spawn(keeping)));
        _ = timeout(STREAM_OPENS_WITHIN, has_tried).await;
    }
    Ok(Session { channel, hello: Some(hello), stream })
}
