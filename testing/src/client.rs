//! A scripted client: its settings, its connection and its transcript. Its requests are in the module `requests`.

use std::{fmt, sync::Arc, time::Duration};

use http::{Extensions, HeaderName, HeaderValue};
use mrtr::{Capability, Principal, ProtocolVersion};
use mrtr_client::{Connector, RawJson, Traffic};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{Fault, replicas::Balancer};

/// A test may want a larger result than a client would take.
const LONGEST_MESSAGE: usize = 256 << 20;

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
    state: Arc<ClientState>,
    replica: Option<usize>,
}

#[derive(Clone)]
enum Target {
    Fleet(Balancer),
    #[cfg(feature = "remote")]
    Remote(Box<Connector>),
}

type Change = Arc<dyn Fn(Connector) -> Connector + Send + Sync>;

#[derive(Clone)]
struct Settings {
    target: Target,
    version: ProtocolVersion,
    /// What the `with_` methods have asked of the connector, in their order.
    changes: Vec<Change>,
    principal: Option<Principal>,
    scopes: Vec<String>,
    groups: Vec<String>,
    extensions: Extensions,
    timeout: Option<Duration>,
}

struct ClientState {
    settings: Settings,
    connection: OnceCell<mrtr_client::Client>,
    transcript: Mutex<Vec<String>>,
    notifications: Arc<Mutex<Vec<Value>>>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("version", &self.state.settings.version).finish_non_exhaustive()
    }
}

impl Settings {
    fn fleet(&self) -> Option<&Balancer> {
        match &self.target {
            Target::Fleet(fleet) => Some(fleet),
            #[cfg(feature = "remote")]
            Target::Remote(_) => None,
        }
    }

    fn principal(&self) -> Option<Principal> {
        let has_rights = !self.scopes.is_empty() || !self.groups.is_empty();
        let principal = self.principal.clone().or_else(|| has_rights.then(|| Principal::new("tester")))?;
        Some(principal.with_scopes(&self.scopes).with_groups(&self.groups))
    }

    fn connector(&self) -> Connector {
        let connector = match &self.target {
            Target::Fleet(fleet) => Connector::endpoint(fleet.clone()).without_session_stream(),
            #[cfg(feature = "remote")]
            Target::Remote(connector) => Connector::clone(connector),
        };
        let connector =
            connector.unassisted().version(self.version).timeout(self.timeout).message_bytes(LONGEST_MESSAGE);
        self.changes.iter().fold(connector, |connector, change| change(connector))
    }
}

/// # Making one
impl Client {
    pub(crate) fn of_fleet(fleet: Balancer, version: ProtocolVersion) -> Self {
        Self::new(Target::Fleet(fleet), version)
    }

    fn new(target: Target, version: ProtocolVersion) -> Self {
        let (changes, principal, scopes, groups, extensions, timeout) = Default::default();
        Self::of(Settings { target, version, changes, principal, scopes, groups, extensions, timeout })
            .with_capabilities([Capability::Form, Capability::Url, Capability::Sampling, Capability::Roots])
    }

    fn of(mut settings: Settings) -> Self {
        if let Some(fleet) = settings.fleet() {
            let mut extensions = settings.extensions.clone();
            settings.principal().into_iter().for_each(|principal| _ = extensions.insert(principal));
            settings.target = Target::Fleet(fleet.with_extensions(extensions));
        }
        let (connection, transcript, notifications) = Default::default();
        Self { state: Arc::new(ClientState { settings, connection, transcript, notifications }), replica: None }
    }

    fn with(&self, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = self.state.settings.clone();
        change(&mut settings);
        Self { replica: self.replica, ..Self::of(settings) }
    }

    fn connecting(&self, change: impl FnOnce(Connector) -> Connector + Clone + Send + Sync + 'static) -> Self {
        self.with(|settings| settings.changes.push(Arc::new(move |connector| change.clone()(connector))))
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
        Self::new(Target::Remote(Box::new(Connector::http(urls))), version)
    }

    /// A client of any MCP server that this shell command starts.
    #[cfg(feature = "remote")]
    pub fn stdio(command: impl Into<String>, version: ProtocolVersion) -> Self {
        Self::new(Target::Remote(Box::new(Connector::shell(command))), version)
    }

    /// Speaks another version.
    pub fn with_version(&self, version: ProtocolVersion) -> Self {
        self.with(|settings| settings.version = version)
    }

    /// Declares exactly these capabilities.
    pub fn with_capabilities(&self, capabilities: impl IntoIterator<Item = Capability>) -> Self {
        let capabilities = Vec::from_iter(capabilities);
        self.connecting(|connector| connector.capabilities(capabilities))
    }

    /// Declares this JSON as its capabilities.
    pub fn with_raw_capabilities(&self, capabilities: Value) -> Self {
        self.connecting(|connector| connector.raw_capabilities(capabilities))
    }

    /// Also declares the Tasks extension. Without it, a client follows a task through `wait_for_task`.
    pub fn with_tasks(&self) -> Self {
        self.connecting(Connector::tasks)
    }

    /// Calls a [`Fleet`](crate::Fleet) as this principal, as if authentication had named it.
    pub fn with_principal(&self, principal: Principal) -> Self {
        self.with(|settings| settings.principal = Some(principal))
    }

    /// Also has these scopes. With no [principal](Self::with_principal) of its own, it is the user `tester`.
    pub fn with_scopes(&self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|settings| settings.scopes.extend(scopes.into_iter().map(Into::into)))
    }

    /// Is also in these groups. With no [principal](Self::with_principal) of its own, it is the user `tester`.
    pub fn with_groups(&self, groups: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|settings| settings.groups.extend(groups.into_iter().map(Into::into)))
    }

    /// Puts this value in the extensions of each request to a [`Fleet`](crate::Fleet), as a layer of yours would. A
    /// tool finds it in `ctx.extensions()`.
    pub fn with_request_extension(&self, value: impl Clone + Send + Sync + 'static) -> Self {
        self.with(|settings| _ = settings.extensions.insert(value))
    }

    pub(crate) fn with_request_extensions(&self, extensions: &Extensions) -> Self {
        self.with(|settings| settings.extensions.extend(extensions.clone()))
    }

    /// Gives this name and version as its own.
    pub fn with_name(&self, name: &str, version: &str) -> Self {
        let (name, version) = (name.to_owned(), version.to_owned());
        self.connecting(move |connector| connector.name(&name, &version))
    }

    /// Adds an entry, such as `progressToken`, to the `_meta` of each request.
    pub fn with_meta(&self, key: &str, value: impl Into<Value>) -> Self {
        let (key, value) = (key.to_owned(), value.into());
        self.connecting(move |connector| connector.meta(&key, value))
    }

    /// Adds an HTTP header to each request.
    pub fn with_header(&self, name: HeaderName, value: HeaderValue) -> Self {
        self.connecting(|connector| connector.header(name, value))
    }

    /// Takes up a legacy HTTP session, with no handshake.
    pub fn with_session(&self, id: impl Into<String>) -> Self {
        let id = id.into();
        self.connecting(move |connector| connector.session_id(&id))
    }

    /// Bounds each wait for a reply or for progress. The default is no bound.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        self.with(|settings| settings.timeout = Some(timeout))
    }

    /// Shows each message to `watcher`, after `->`, `<-` or `stderr`. No promise.
    #[doc(hidden)]
    pub fn with_watcher(&self, watcher: impl Fn(&str, &Value) + Send + Sync + 'static) -> Self {
        let watcher = Arc::new(watcher);
        let observer = move |traffic: Traffic<'_>| match traffic {
            Traffic::Sent(message) => watcher("->", &serde_json::from_str(message).unwrap_or_default()),
            Traffic::Received(message) => watcher("<-", &serde_json::from_str(message).unwrap_or_default()),
            Traffic::Stderr(line) => watcher("stderr", &line.into()),
            _ => {}
        };
        self.connecting(|connector| connector.observe(observer))
    }

    /// The same client and session, sending to this replica alone. They count from 0.
    pub fn on(&self, replica: usize) -> Self {
        Self { state: self.state.clone(), replica: Some(replica) }
    }
}

/// # The connection
impl Client {
    /// Shakes hands if the version is a legacy one, and returns the version that the server agreed
    /// to. The first request does this anyway.
    pub async fn connect(&self) -> Result<ProtocolVersion, Fault> {
        Ok(self.connection().await?.version())
    }

    /// Ends the legacy session, or the server's process.
    pub async fn close(&self) {
        if let Some(connection) = self.state.connection.get() {
            connection.on(self.replica).close().await;
        }
    }

    /// The id of its legacy HTTP session, once it has one.
    pub fn session(&self) -> Option<String> {
        self.state.connection.get()?.session_id()
    }

    /// The notifications that have come with its requests, such as progress.
    pub fn notifications(&self) -> Vec<Value> {
        self.state.notifications.lock().clone()
    }

    /// What it has said and heard, a line each. It holds no id or handle, so it suits a snapshot.
    pub fn transcript(&self) -> String {
        self.state.transcript.lock().iter().map(|line| format!("{line}\n")).collect()
    }

    pub(crate) async fn connection(&self) -> Result<mrtr_client::Client, Fault> {
        let connecting = async || {
            let connection = self.state.settings.connector().on(self.replica).connect().await?;
            let heard = self.state.notifications.clone();
            Ok(connection.notifying(move |notification| heard.lock().push(value(notification.message()))))
        };
        Ok(self.state.connection.get_or_try_init(connecting).await.map_err(Fault::of)?.on(self.replica))
    }

    /// A fault has no room for the last words of a server that has died, so they go in the transcript.
    pub(crate) fn fault(&self, error: mrtr_client::Error) -> Fault {
        if let mrtr_client::Error::Exited(exit) = &error {
            exit.last_words().lines().for_each(|line| self.note(format!("<- last words: {line:?}")));
        }
        Fault::of(error)
    }

    pub(crate) fn note(&self, line: String) {
        self.state.transcript.lock().push(line);
    }

    pub(crate) fn principal(&self) -> Option<Principal> {
        self.state.settings.principal()
    }

    pub(crate) fn timeout(&self) -> Option<Duration> {
        self.state.settings.timeout
    }

    pub(crate) fn fleet(&self) -> Option<&Balancer> {
        self.state.settings.fleet()
    }

    /// The replica whose turn it is, if the server is in this process.
    pub(crate) fn server(&self) -> Option<mrtr::Server> {
        Some(self.fleet()?.server(self.replica))
    }
}

pub(crate) fn value(json: &RawJson) -> Value {
    json.read().unwrap_or_default()
}
