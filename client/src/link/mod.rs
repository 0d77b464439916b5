//! Carrying messages to one server, over either transport.

mod exchange;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::StreamExt;
use http::{HeaderMap, HeaderValue};
use serde_json::{Value, json};
use tokio_util::task::TaskTracker;

pub use self::exchange::{Exchange, Heard};
use crate::{
    Connector, Error, ProtocolVersion, RawJson, RawMembers,
    connector::Target,
    http::{Destination, Http},
    router::{Interest, Router},
    stdio::Child,
};

const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const CLIENT: &str = "io.modelcontextprotocol/clientInfo";

/// How long a cancellation, or the end of a session, may take.
const PARTING: Duration = Duration::from_secs(2);

/// The most messages that `tell_later` has on their way at once. Further ones are dropped, so that a server which sends
/// requests faster than it takes their responses cannot pile up tasks.
const MOST_ERRANDS: usize = 256;

/// One process, or one endpoint.
struct Link {
    settings: Arc<Connector>,
    wire: Wire,
    router: Arc<Router>,
    next_id: AtomicU64,
    /// Messages that are on their way, and that nobody waits for.
    errands: TaskTracker,
}

enum Wire {
    Http(Http),
    Stdio(Child),
}

/// A link, with the version, session and replica that a message goes to.
#[derive(Clone)]
pub struct Channel {
    link: Arc<Link>,
    pub version: ProtocolVersion,
    /// The id of the legacy HTTP session, which the response to `initialize` fills in.
    pub session: Arc<OnceLock<HeaderValue>>,
    pub replica: Option<usize>,
}

impl Channel {
    /// Starts the child, if the server is one.
    pub fn open(settings: &Arc<Connector>, version: ProtocolVersion) -> Result<Self, Error> {
        let router = Arc::new(Router::new(settings.callers));
        let wire = match &settings.target {
            Target::Http(endpoint) => Wire::Http(Http::new(endpoint(), settings.clone())),
            Target::Process(command) => Wire::Stdio(Child::start(command(), settings.clone(), router.clone())?),
        };
        let link =
            Link { settings: settings.clone(), wire, router, next_id: AtomicU64::new(1), errands: TaskTracker::new() };
        let session = Arc::new(settings.session.clone().map_or_else(OnceLock::new, OnceLock::from));
        Ok(Self { link: Arc::new(link), version, session, replica: settings.replica })
    }

    /// The same link, for a new session.
    pub fn afresh(&self, version: ProtocolVersion) -> Self {
        Self { version, session: Arc::default(), ..self.clone() }
    }

    pub fn on(&self, replica: Option<usize>) -> Self {
        Self { replica, ..self.clone() }
    }

    pub fn settings(&self) -> &Arc<Connector> {
        &self.link.settings
    }

    pub fn router(&self) -> &Arc<Router> {
        &self.link.router
    }

    pub fn destination(&self) -> Destination {
        Destination { version: self.version, session: self.session.clone(), replica: self.replica }
    }

    pub fn http(&self) -> Option<&Http> {
        if let Wire::Http(http) = &self.link.wire { Some(http) } else { None }
    }

    /// Sends a request. On HTTP it leaves when the exchange is first read.
    pub async fn request(&self, method: &str, params: RawJson, headers: HeaderMap) -> Result<Exchange, Error> {
        let id = if method == "initialize" { 0 } else { self.link.next_id.fetch_add(1, Ordering::Relaxed) };
        let (params, progress_token) = self.with_meta(id, method, params);
        let interest = match method {
            "subscriptions/listen" => Interest::Subscription(id),
            _ => Interest::Reply {
                id,
                progress_token,
                may_ask: !changes_nothing(method),
                is_call: matches!(method, "tools/call" | "prompts/get" | "resources/read"),
            },
        };
        let registration = self.router().register(interest)?;
        let members = [("jsonrpc", "2.0".into()), ("id", id.into()), ("method", method.into()), ("params", params)];
        let message = RawJson::object(members.into_iter().filter(|(_, value)| !value.is_null()));
        let (own_stream, status) = match &self.link.wire {
            Wire::Http(http) => {
                let status = Arc::default();
                (
                    Some(http.request(self.destination(), method, message, headers, Arc::clone(&status)).boxed()),
                    Some(status),
                )
            }
            Wire::Stdio(child) => self.in_time(child.write(&message)).await.map(|()| (None, None))?,
        };
        Ok(Exchange::new(self.clone(), id, method, registration, own_stream, status))
    }

    /// Adds the client's own entries to the request's `_meta`. Returns the new parameters, and the request's progress
    /// token.
    fn with_meta(&self, id: u64, method: &str, params: RawJson) -> (RawJson, Option<Value>) {
        let settings = self.settings();
        let members = params.members();
        let given = RawJson::from(members.get("_meta"));
        let (mut meta, mut is_changed) = (given.members(), false);
        if !self.version.is_legacy() {
            if meta.string(VERSION).as_deref() != Some(self.version.as_str()) {
                (meta, is_changed) = (meta.with(VERSION, self.version.as_str()), true);
            }
            // Entries that the caller has given are kept, since a proxy speaks for a different client in each request.
            let unless_given = |meta: &RawMembers<'_>, key| meta.text(key).is_none() || !settings.assists;
            if unless_given(&meta, CAPABILITIES) {
                (meta, is_changed) = (meta.with(CAPABILITIES, settings.declared(self.version)), true);
            }
            if unless_given(&meta, CLIENT) {
                (meta, is_changed) = (meta.with(CLIENT, settings.info.clone()), true);
            }
        }
        let mut progress_token = meta.get("progressToken").and_then(|token| token.read().ok());
        // A server reports progress only if it is asked to, and progress is what extends the timeout.
        if settings.assists && progress_token.is_none() && is_a_call(method) {
            (meta, is_changed, progress_token) = (meta.with("progressToken", id), true, Some(id.into()));
        }
        for (key, value) in settings.meta.iter().filter(|_| method != "initialize") {
            progress_token = if key == "progressToken" { Some(value.clone()) } else { progress_token };
            (meta, is_changed) = (meta.with(key, value.clone()), true);
        }
        (if is_changed { members.with("_meta", meta.to_json()).to_json() } else { params.clone() }, progress_token)
    }

    /// Sends a notification or a response.
    pub async fn tell(&self, message: RawJson) -> Result<(), Error> {
        self.router().note_telling();
        match &self.link.wire {
            Wire::Http(http) => self.in_time(http.tell(&self.destination(), message)).await,
            Wire::Stdio(child) => self.in_time(child.write(&message)).await,
        }
    }

    /// As `tell`, but neither waits nor reports a failure.
    pub fn tell_later(&self, message: RawJson) {
        self.router().note_telling();
        match (&self.link.wire, tokio::runtime::Handle::try_current()) {
            (Wire::Stdio(child), _) => child.try_write(&message),
            (Wire::Http(_), Ok(runtime)) if self.link.errands.len() < MOST_ERRANDS => {
                let channel = self.clone();
                self.link.errands.spawn_on(async move { channel.tell(message).await }, &runtime);
            }
            (Wire::Http(_), _) => tracing::debug!("a message to the server was dropped"),
        }
    }

    pub async fn in_time<T>(&self, waiting: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        match self.settings().timeout {
            Some(timeout) => tokio::time::timeout(timeout, waiting).await.unwrap_or(Err(Error::TimedOut)),
            None => waiting.await,
        }
    }

    /// Ends the session or the child, after what is on its way.
    pub async fn close(&self) {
        match &self.link.wire {
            Wire::Stdio(child) => child.end().await,
            Wire::Http(http) => {
                self.link.errands.close();
                _ = tokio::time::timeout(PARTING, self.link.errands.wait()).await;
                match self.settings().assists {
                    true => _ = tokio::time::timeout(PARTING, http.end_session(&self.destination())).await,
                    false => _ = self.in_time(http.end_session(&self.destination())).await,
                }
            }
        }
    }
}

/// Whether a request runs the server's own code, and so may ask, take long, and have an effect.
fn is_a_call(method: &str) -> bool {
    matches!(method, "tools/call" | "prompts/get" | "resources/read")
}

/// Whether a request does no harm if the server gets it twice.
pub fn changes_nothing(method: &str) -> bool {
    matches!(
        method,
        "initialize"
            | "server/discover"
            | "ping"
            | "tools/list"
            | "prompts/list"
            | "resources/list"
            | "resources/templates/list"
            | "resources/subscribe"
            | "resources/unsubscribe"
            | "completion/complete"
            | "logging/setLevel"
    )
}

pub fn notification(method: &str, params: Option<Value>) -> RawJson {
    RawJson::from(json!({"jsonrpc": "2.0", "method": method})).with("params", params)
}
