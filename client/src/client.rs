use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use http::HeaderMap;
use mrtr_engine::__private::TASKS;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{
    Connector, Error, Exit, Notification, ProtocolVersion, RawJson,
    handshake::{self, Session},
    link::{Channel, Exchange, Heard, changes_nothing},
    message::Reply,
    mirror::Mirrors,
    renewal::Refusal,
};

const HEADER_MISMATCH: i64 = -32020;

type Handler = Arc<dyn Fn(Notification) + Send + Sync>;

/// A connection to one server. Clones share it, and any number of requests can be open on it at once.
///
/// A request whose future is dropped is cancelled. A child is ended once the last clone has been dropped, with its
/// rounds and listeners; [`close`](Self::close) does that at once, and waits for it.
#[derive(Clone)]
pub struct Client {
    pub(crate) shared: Arc<Shared>,
    replica: Option<usize>,
    handler: Option<Handler>,
    cancel: Option<Arc<Cancelling>>,
}

/// Cancels the requests of a [cancellable](Client::cancellable) client.
#[derive(Clone, Debug)]
pub struct Canceller(Arc<Cancelling>);

#[derive(Debug, Default)]
struct Cancelling {
    token: CancellationToken,
    has_sent: AtomicBool,
}

impl Canceller {
    /// Cancels the client's open requests.
    pub fn cancel(&self) {
        self.0.token.cancel();
    }

    /// False while every request is still waiting for a child that does not read its input.
    #[doc(hidden)]
    pub fn has_sent(&self) -> bool {
        self.0.has_sent.load(Relaxed)
    }
}

pub(crate) struct Shared {
    pub session: Mutex<Arc<Session>>,
    /// Held while a new session is begun, so that requests which all find theirs lost begin only one.
    pub renewing: tokio::sync::Mutex<()>,
    mirrors: Mirrors,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("version", &self.version()).finish_non_exhaustive()
    }
}

impl Connector {
    /// Reaches the server, and agrees on a version.
    ///
    /// It sends `server/discover`, and falls back to `initialize` if that is refused or ignored. A child that dies of
    /// the first is started a second time.
    pub async fn connect(&self) -> Result<Client, Error> {
        let session = Box::pin(handshake::connect(Arc::new(self.clone()))).await?;
        let shared = Shared {
            session: Mutex::new(Arc::new(session)),
            renewing: Default::default(),
            mirrors: Mirrors::default(),
        };
        Ok(Client { shared: Arc::new(shared), replica: self.replica, handler: None, cancel: None })
    }
}

/// # The connection
impl Client {
    /// The version that was agreed on.
    pub fn version(&self) -> ProtocolVersion {
        self.session().channel.version
    }

    /// The result of `server/discover` or `initialize`, with the server's capabilities and instructions.
    pub fn hello(&self) -> Option<RawJson> {
        self.session().hello.clone()
    }

    /// The server's name, version and so on, as it gives them. Nothing vouches for them.
    pub fn server_info(&self) -> Option<RawJson> {
        let hello = self.hello()?;
        hello
            .get("_meta")
            .and_then(|meta| meta.get("io.modelcontextprotocol/serverInfo"))
            .or_else(|| hello.get("serverInfo"))
    }

    /// The id of its legacy HTTP session.
    pub fn session_id(&self) -> Option<String> {
        self.session().channel.session.get()?.to_str().ok().map(Into::into)
    }

    /// How the child ended, once it has. No other is started for this client.
    pub fn exit(&self) -> Option<Exit> {
        self.session().channel.router().exit()
    }

    /// The same connection, sending to this replica alone, or to each in turn for `None`. They count from 0.
    #[must_use]
    pub fn on(&self, replica: impl Into<Option<usize>>) -> Self {
        Self { replica: replica.into(), ..self.clone() }
    }

    /// The same connection, giving the progress and log messages of its requests to `handler`, which must not block.
    #[must_use]
    pub fn notifying(&self, handler: impl Fn(Notification) + Send + Sync + 'static) -> Self {
        Self { handler: Some(Arc::new(handler)), ..self.clone() }
    }

    /// The same connection, with a way to cancel its requests and still hear a reply, as from a server that was past
    /// stopping. A server that does stop sends none, so drop the request when you have waited enough.
    ///
    /// On 2026-07-28's HTTP a cancellation closes the stream, and the request ends at once with [`Error::Closed`].
    pub fn cancellable(&self) -> (Self, Canceller) {
        let cancel = Arc::<Cancelling>::default();
        (Self { cancel: Some(cancel.clone()), ..self.clone() }, Canceller(cancel))
    }

    /// Ends the legacy session, or the child. A child's input is closed; after 2 seconds its process group gets
    /// SIGTERM, and a second later SIGKILL.
    pub async fn close(&self) {
        let session = self.session();
        session.stream.iter().for_each(|stream| stream.abort());
        self.channel().close().await;
        session.channel.router().end_listeners();
    }
}

impl Client {
    pub(crate) fn session(&self) -> Arc<Session> {
        self.shared.session.lock().clone()
    }

    pub(crate) fn channel(&self) -> Channel {
        self.session().channel.on(self.replica)
    }

    /// Whether the server may give it a task.
    pub(crate) fn takes_tasks(&self) -> bool {
        let channel = self.channel();
        !channel.version.is_legacy() && channel.settings().declared(channel.version)["extensions"][TASKS].is_object()
    }

    pub(crate) fn assists(&self) -> bool {
        self.channel().settings().assists
    }

    /// The tools' header arguments, if requests are mirrored into headers, as they are on 2026-07-28's HTTP.
    pub(crate) fn mirrors(&self) -> Option<&Mirrors> {
        let channel = self.channel();
        (channel.http().is_some() && !channel.version.is_legacy()).then_some(&self.shared.mirrors)
    }

    pub(crate) async fn wait(&self, exchange: &mut Exchange) -> Result<Heard, Error> {
        exchange.wait(self.handler.as_deref().unwrap_or(&drop), self.cancel.as_ref().map(|cancel| &cancel.token)).await
    }

    pub(crate) async fn open(&self, channel: &Channel, method: &str, params: &RawJson) -> Result<Exchange, Error> {
        let headers = self.mirrors().map_or_else(HeaderMap::new, |mirrors| mirrors.headers(method, params));
        channel.request(method, params.clone(), headers).await
    }

    /// Sends a request, and waits for its reply or its first question. If the legacy session has ended it begins
    /// another, and sends the request again only if that can do no harm.
    pub(crate) async fn send(&self, method: &str, params: &RawJson) -> Result<(Heard, Exchange), Error> {
        let mut may_repeat = changes_nothing(method);
        loop {
            let channel = self.channel();
            let mut exchange = self.open(&channel, method, params).await?;
            self.cancel.iter().for_each(|cancel| cancel.has_sent.store(true, Relaxed));
            let heard = self.wait(&mut exchange).await;
            let refusal = Refusal::of(&heard).filter(|_| channel.session.get().is_some() && self.assists());
            if let Some(refusal) = refusal
                && Box::pin(self.recover(&channel, refusal)).await
            {
                if std::mem::take(&mut may_repeat) {
                    continue;
                } else if exchange.was_turned_away() {
                    return Err(Error::SessionEnded);
                }
            }
            return heard.inspect(|heard| self.take_note(method, heard)).map(|heard| (heard, exchange));
        }
    }

    /// Sends a request that should not lead to a question, and refuses any question that comes.
    pub(crate) async fn fetch(&self, method: &str, params: impl Into<RawJson>) -> Result<Reply, Error> {
        match self.send(method, &params.into()).await? {
            (Heard::Reply(reply), _) => Ok(reply),
            (Heard::Question(question), exchange) => {
                exchange.refuse(&question);
                exchange.reply().await
            }
        }
    }

    fn take_note(&self, method: &str, heard: &Heard) {
        match (self.mirrors(), heard) {
            (Some(mirrors), Heard::Reply(Reply::Result(page))) if method == "tools/list" => mirrors.learn(page),
            // The tool has changed. The call is not sent again, but the next one lists the tools first.
            (Some(mirrors), Heard::Reply(reply)) if reply.error_code() == Some(HEADER_MISMATCH) && self.assists() => {
                mirrors.forget()
            }
            _ => {}
        }
    }
}

impl Client {
    /// Returns whether the refusal was for a lost session, and another has begun since.
    async fn recover(&self, refused: &Channel, refusal: Refusal) -> bool {
        let is_certain = refusal == Refusal::Status(404);
        if !is_certain && !refusal.meets_a_ping(refused).await {
            return false;
        }
        let _renewing = self.shared.renewing.lock().await;
        if !Arc::ptr_eq(&self.channel().session, &refused.session) {
            return true;
        }
        let Ok(session) = handshake::initialize(refused.afresh(refused.version)).await else { return false };
        if !is_certain && refusal.meets_a_ping(&session.channel).await {
            session.channel.close().await;
            return false;
        }
        self.move_to(session);
        true
    }

    /// Begins a new legacy session, for an [unassisted](crate::Connector::unassisted) client whose own has ended.
    #[doc(hidden)]
    pub async fn renew_session(&self) -> Result<(), Error> {
        let ended = self.channel();
        handshake::initialize(ended.afresh(ended.version)).await.map(|session| self.move_to(session))
    }

    /// The listeners' subscriptions end with the old session.
    fn move_to(&self, session: Session) {
        let ended = std::mem::replace(&mut *self.shared.session.lock(), Arc::new(session));
        ended.channel.router().end_listeners();
    }
}
