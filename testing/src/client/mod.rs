mod connection;

use std::{
    fmt,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use http::{HeaderMap, HeaderName, HeaderValue, Method};
use mrtr::{Capability, Principal, ProtocolVersion};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::connection::Connection;
use crate::{
    Answer, Fault, Round,
    wire::{Messages, Target, Watcher, Wire},
};

/// A scripted MCP client of one protocol version. Its requests go to each replica in turn.
///
/// It can answer forms, URLs, sampling and roots unless it is told otherwise. Each `with_` method
/// makes a new client, with a session and transcript of its own; a clone shares them.
///
/// ```
/// # use mrtr::{Context, ProtocolVersion, Server, Tool};
/// # use mrtr_testing::{Answer, Fleet};
/// # use serde_json::json;
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// # let reset = |ctx: Context| async move { ctx.confirm("ok", "Reset?").await.map(|_| "Reset") };
/// # let fleet = Fleet::new(2, move || Server::builder("ops", "1.0").tool(Tool::new("reset", reset)));
/// let client = fleet.client(ProtocolVersion::V2025_11_25);
/// assert_eq!(client.call("reset", json!({}), [Answer::yes()]).await.text(), "Reset");
///
/// let cannot_be_asked = client.with_capabilities([]);
/// assert!(!cannot_be_asked.call("reset", json!({}), []).await.is_success());
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Client {
    pub(crate) state: Arc<ClientState>,
    replica: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct Settings {
    target: Target,
    version: ProtocolVersion,
    capabilities: Value,
    has_tasks: bool,
    info: Value,
    meta: Value,
    pub principal: Option<Principal>,
    headers: HeaderMap,
    session: Option<String>,
    timeout: Option<Duration>,
    watcher: Option<Watcher>,
    /// Makes legacy questions time out now, where the server is in this process.
    pub hurry: Option<Arc<dyn Fn() + Send + Sync>>,
}

pub(crate) struct ClientState {
    pub settings: Settings,
    connection: OnceCell<Connection>,
    next_id: AtomicU64,
    transcript: Mutex<Vec<String>>,
    notifications: Mutex<Vec<Value>>,
    /// The last `tools/list`, for the arguments that must be mirrored into headers.
    tools: Mutex<Vec<Value>>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("version", &self.state.settings.version).finish_non_exhaustive()
    }
}

/// # Making one
impl Client {
    pub(crate) fn new(target: Target, version: ProtocolVersion, hurry: Option<Arc<dyn Fn() + Send + Sync>>) -> Self {
        let info = json!({"name": "mrtr", "version": env!("CARGO_PKG_VERSION")});
        let (principal, session, timeout, watcher) = (None, None, None, None);
        let (capabilities, meta, headers) = (json!({}), json!({}), HeaderMap::new());
        Self::of(Settings {
            target,
            version,
            capabilities,
            has_tasks: false,
            info,
            meta,
            principal,
            headers,
            session,
            timeout,
            watcher,
            hurry,
        })
        .with_capabilities([Capability::Form, Capability::Url, Capability::Sampling, Capability::Roots])
    }

    fn of(settings: Settings) -> Self {
        let (transcript, notifications, tools) = Default::default();
        let state = ClientState {
            settings,
            connection: OnceCell::new(),
            next_id: AtomicU64::new(1),
            transcript,
            notifications,
            tools,
        };
        Self { state: Arc::new(state), replica: None }
    }

    fn with(&self, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = self.state.settings.clone();
        change(&mut settings);
        Self { replica: self.replica, ..Self::of(settings) }
    }

    /// A client of any MCP server at these URLs, one for each replica.
    ///
    /// # Panics
    ///
    /// If there is no URL.
    #[cfg(feature = "remote")]
    pub fn http(urls: impl IntoIterator<Item = impl Into<String>>, version: ProtocolVersion) -> Self {
        let urls: Vec<_> = urls.into_iter().map(Into::into).collect();
        assert!(!urls.is_empty(), "a client needs a URL");
        Self::new(Target::Http(Arc::new(crate::wire::Urls { urls, client: reqwest::Client::new() })), version, None)
    }

    /// A client of any MCP server that this shell command starts. It has one request open at a time.
    #[cfg(feature = "remote")]
    pub fn stdio(command: impl Into<String>, version: ProtocolVersion) -> Self {
        Self::new(Target::Command(command.into()), version, None)
    }

    /// Speaks another version.
    pub fn with_version(&self, version: ProtocolVersion) -> Self {
        self.with(|settings| settings.version = version)
    }

    /// Declares exactly these capabilities.
    pub fn with_capabilities(&self, capabilities: impl IntoIterator<Item = Capability>) -> Self {
        let mut declared = json!({});
        for capability in capabilities {
            match capability {
                Capability::Form => declared["elicitation"]["form"] = json!({}),
                Capability::Url => declared["elicitation"]["url"] = json!({}),
                Capability::Sampling => declared["sampling"] = json!({}),
                Capability::Roots => declared["roots"] = json!({}),
                other => unimplemented!("this version of mrtr-testing cannot declare {other:?}"),
            }
        }
        self.with_raw_capabilities(declared)
    }

    /// Declares this JSON as its capabilities.
    pub fn with_raw_capabilities(&self, capabilities: Value) -> Self {
        self.with(|settings| settings.capabilities = capabilities)
    }

    /// Also declares the Tasks extension. Without it, a client follows a task through `wait_for_task`.
    pub fn with_tasks(&self) -> Self {
        self.with(|settings| settings.has_tasks = true)
    }

    /// Is this principal to a [`Fleet`](crate::Fleet), as if authentication had said so.
    pub fn with_principal(&self, principal: Principal) -> Self {
        self.with(|settings| settings.principal = Some(principal))
    }

    /// Gives this name and version as its own.
    pub fn with_name(&self, name: &str, version: &str) -> Self {
        self.with(|settings| settings.info = json!({"name": name, "version": version}))
    }

    /// Adds an entry, such as `progressToken`, to the `_meta` of each request.
    pub fn with_meta(&self, key: &str, value: impl Into<Value>) -> Self {
        self.with(|settings| settings.meta[key] = value.into())
    }

    /// Adds an HTTP header to each request.
    pub fn with_header(&self, name: HeaderName, value: HeaderValue) -> Self {
        self.with(|settings| _ = settings.headers.append(name, value))
    }

    /// Takes up a legacy HTTP session, with no handshake.
    pub fn with_session(&self, id: impl Into<String>) -> Self {
        self.with(|settings| settings.session = Some(id.into()))
    }

    /// Bounds each wait for the server. The default is no bound.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        self.with(|settings| settings.timeout = Some(timeout))
    }

    /// Shows each message to `watcher`, after `->`, `<-` or `stderr`. No promise.
    #[doc(hidden)]
    pub fn with_watcher(&self, watcher: impl Fn(&str, &Value) + Send + Sync + 'static) -> Self {
        self.with(|settings| settings.watcher = Some(Arc::new(watcher)))
    }

    /// The same client and session, sending to this replica alone. They count from 0.
    pub fn on(&self, replica: usize) -> Self {
        Self { state: self.state.clone(), replica: Some(replica) }
    }
}

/// # Requests
impl Client {
    /// Runs a whole call of a tool with these answers, in the order of its questions. Those of
    /// one round are in the order of their names.
    ///
    /// # Panics
    ///
    /// With the transcript, if a question is unexpected or an answer is left over.
    pub async fn call(
        &self,
        tool: &str,
        arguments: impl Serialize,
        answers: impl IntoIterator<Item = Answer>,
    ) -> Round {
        self.begin(tool, arguments).await.finish(answers).await
    }

    /// Calls a tool, as far as its first question or its end.
    pub async fn begin(&self, tool: &str, arguments: impl Serialize) -> Round {
        self.request("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    /// Sends any request, and follows it as far as its first question or its end.
    pub async fn request(&self, method: &str, params: Value) -> Round {
        Round::start(self, method, params).await
    }

    /// Looks at the task with this id once, as [`Round::poll`] does.
    pub async fn task(&self, id: &str) -> Round {
        Round::of_task(self, id).await
    }

    /// Every tool that the server lists, over all pages, or the reply that was no list.
    pub async fn list_tools(&self) -> Result<Vec<Value>, Round> {
        let (mut tools, mut cursors, mut params) = (Vec::new(), Vec::new(), json!({}));
        loop {
            let page = self.request("tools/list", params).await;
            let Some(listed) = page.result().and_then(|result| result["tools"].as_array()) else { return Err(page) };
            tools.extend_from_slice(listed);
            match page.result().and_then(|result| result["nextCursor"].as_str()) {
                Some(cursor) if !cursors.iter().any(|seen| seen == cursor) => {
                    params = json!({"cursor": cursor});
                    cursors.push(cursor.to_owned());
                }
                _ => break,
            }
        }
        self.state.tools.lock().clone_from(&tools);
        Ok(tools)
    }

    /// Shakes hands if the version is a legacy one, and returns the version that the server agreed
    /// to. The first request does this anyway.
    pub async fn connect(&self) -> Result<ProtocolVersion, Fault> {
        Ok(self.connection().await?.version)
    }

    /// Opens a stream of the changes that `filter` names, written as for `subscriptions/listen`. A
    /// legacy client subscribes to those resources, and hears of every list.
    pub async fn listen(&self, filter: Value) -> Result<Listener, Fault> {
        let connection = self.connection().await?;
        if !connection.version.is_legacy() {
            let messages =
                self.send(connection, &self.envelope("subscriptions/listen", json!({"notifications": filter}))).await?;
            let mut listener = Listener { client: self.clone(), messages };
            return listener.next().await.map(|_acknowledgement| listener).ok_or(Fault::Closed);
        }
        // First, so that the stream finds them in its session and need not wait for the bus.
        for uri in filter["resourceSubscriptions"].as_array().into_iter().flatten() {
            self.request("resources/subscribe", json!({"uri": uri})).await.fault().cloned().map_or(Ok(()), Err)?;
        }
        let messages = match &connection.wire {
            Wire::Http(http) => {
                http.send(Method::GET, self.replica_of(http), self.headers(connection.version), None).await?
            }
            #[cfg(feature = "remote")]
            Wire::Stdio(_) => Box::pin(futures::stream::pending()),
        };
        Ok(Listener { client: self.clone(), messages })
    }

    /// Ends the legacy session, or the server's process.
    pub async fn close(&self) {
        let Some(connection) = self.state.connection.get() else { return };
        match &connection.wire {
            Wire::Http(http) if http.session().is_some() => {
                let ending = http.send(Method::DELETE, self.replica_of(http), self.headers(connection.version), None);
                self.in_time(ending).await.ok();
            }
            Wire::Http(_) => {}
            #[cfg(feature = "remote")]
            Wire::Stdio(stdio) => stdio.close().await,
        }
    }

    /// The id of its legacy HTTP session, once it has one.
    pub fn session(&self) -> Option<String> {
        self.state.connection.get()?.wire.http()?.session()
    }

    /// The notifications that have come with its requests, such as progress.
    pub fn notifications(&self) -> Vec<Value> {
        self.state.notifications.lock().clone()
    }

    /// What it has said and heard, a line each. It holds no id or handle, so it suits a snapshot.
    pub fn transcript(&self) -> String {
        self.state.transcript.lock().iter().map(|line| format!("{line}\n")).collect()
    }
}

/// A stream of notifications; see [`Client::listen`].
pub struct Listener {
    client: Client,
    messages: Messages,
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").finish_non_exhaustive()
    }
}

impl Listener {
    /// The next notification, or `None` once the stream has ended.
    pub async fn next(&mut self) -> Option<Value> {
        let connection = self.client.connection().await.ok()?;
        let message = self.client.in_time(self.client.next_message(connection, &mut self.messages)).await;
        message.ok().filter(|message| message.get("method").is_some())
    }
}
