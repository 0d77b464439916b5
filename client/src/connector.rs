//! Where a server is, and how to speak to it.

use std::{fmt, process::Command, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue};
use mrtr_engine::__private::TASKS;
use serde_json::{Map, Value, json};

use crate::{Callers, Capability, Endpoint, ProtocolVersion, message::Incoming, mirror::header_value};

/// Something that has passed between the client and the server; see [`Connector::observe`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Traffic<'a> {
    /// A message to the server.
    Sent(&'a str),
    /// A message from the server.
    Received(&'a str),
    /// A line or an event that is no JSON-RPC message.
    Noise(&'a str),
    /// A line on a child's standard error.
    Stderr(&'a str),
}

type Observer = Arc<dyn Fn(Traffic<'_>) + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Target {
    /// Gives the endpoint of each connection.
    Http(Arc<dyn Fn() -> Arc<dyn Endpoint> + Send + Sync>),
    Process(Arc<dyn Fn() -> Command + Send + Sync>),
}

/// The command that has the system's shell run a line.
#[doc(hidden)]
pub fn shell_command(line: &str) -> Command {
    let mut command = Command::new(if cfg!(windows) { "cmd" } else { "sh" });
    // cmd has its own rules for quotes. With /S it takes off the outer pair, and leaves the rest as it was written.
    #[cfg(windows)]
    std::os::windows::process::CommandExt::raw_arg(&mut command, format!("/D /S /C \"{line}\""));
    #[cfg(not(windows))]
    command.args(["-c", line]);
    command
}

/// Gives the value of `Authorization`. It is given the last one if the server has refused that.
pub(crate) type Tokens =
    Arc<dyn Fn(Option<HeaderValue>) -> BoxFuture<'static, Result<HeaderValue, String>> + Send + Sync>;

/// The settings from which [`connect`](Self::connect) makes clients. Each has a session or a process of its own.
#[derive(Clone)]
#[must_use]
pub struct Connector {
    pub(crate) target: Target,
    pub(crate) replica: Option<usize>,
    pub(crate) version: Option<ProtocolVersion>,
    /// The legacy version to try before any other.
    pub(crate) preferred: Option<ProtocolVersion>,
    pub(crate) tokens: Option<Tokens>,
    pub(crate) callers: Option<Callers>,
    capabilities: Value,
    has_tasks: bool,
    pub(crate) info: Value,
    pub(crate) meta: Map<String, Value>,
    pub(crate) headers: HeaderMap,
    pub(crate) session: Option<HeaderValue>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) longest_wait: Duration,
    pub(crate) message_bytes: usize,
    pub(crate) opens_session_stream: bool,
    pub(crate) assists: bool,
    observer: Option<Observer>,
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector").field("version", &self.version).finish_non_exhaustive()
    }
}

/// # The server
impl Connector {
    /// A server at these URLs, one for each replica. Requests go to each in turn. Each client sends back the cookies
    /// that it is given.
    #[cfg(feature = "http")]
    pub fn http(urls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let urls = crate::endpoint::Urls::new(urls.into_iter().map(Into::into).collect());
        Self::new(Target::Http(Arc::new(move || Arc::new(urls.for_connection()))))
    }

    /// A server behind an HTTP client of your own.
    pub fn endpoint(endpoint: impl Endpoint) -> Self {
        let endpoint = Arc::new(endpoint);
        Self::new(Target::Http(Arc::new(move || endpoint.clone())))
    }

    /// A server on the standard streams of a child, which `command` describes each time that one is started.
    ///
    /// On Unix the child has a process group of its own, which ends when the client does or this process dies. That
    /// needs `/bin/sh`. Elsewhere only the child itself is ended.
    pub fn process(command: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        Self::new(Target::Process(Arc::new(command)))
    }

    /// As [`process`](Self::process), for a command line of the system's shell.
    pub fn shell(line: impl Into<String>) -> Self {
        let line = line.into();
        Self::process(move || shell_command(&line))
    }

    /// Shakes hands with this replica, and has the client [stay on it](crate::Client::on). They count from 0.
    pub fn on(self, replica: impl Into<Option<usize>>) -> Self {
        Self { replica: replica.into(), ..self }
    }

    fn new(target: Target) -> Self {
        Self {
            target,
            replica: None,
            version: None,
            preferred: None,
            tokens: None,
            callers: None,
            capabilities: json!({}),
            has_tasks: false,
            info: json!({"name": "mrtr", "version": env!("CARGO_PKG_VERSION")}),
            meta: Map::new(),
            headers: HeaderMap::new(),
            session: None,
            timeout: Some(Duration::from_secs(60)),
            longest_wait: Duration::from_secs(60 * 60),
            message_bytes: 64 << 20,
            opens_session_stream: true,
            assists: true,
            observer: None,
        }
    }
}

/// # What the client says
impl Connector {
    /// Asks for this version, and not for the newest that the server has. A legacy server may answer with another.
    pub fn version(self, version: ProtocolVersion) -> Self {
        Self { version: Some(version), ..self }
    }

    /// Asks for this legacy version first, and sends `server/discover` only if the server refuses `initialize`.
    #[doc(hidden)]
    pub fn preferring(self, version: ProtocolVersion) -> Self {
        Self { preferred: Some(version).filter(|version| version.is_legacy()), ..self }
    }

    /// Takes `Authorization` from `tokens`. After a 401, it gives that the refused value, and sends the request again
    /// if it gets another.
    #[doc(hidden)]
    pub fn tokens(
        self,
        tokens: impl Fn(Option<HeaderValue>) -> BoxFuture<'static, Result<HeaderValue, String>> + Send + Sync + 'static,
    ) -> Self {
        Self { tokens: Some(Arc::new(tokens)), ..self }
    }

    /// Declares that it can answer these kinds of question. The default is none.
    pub fn capabilities(self, capabilities: impl IntoIterator<Item = Capability>) -> Self {
        self.raw_capabilities(Capability::declare(&Vec::from_iter(capabilities)))
    }

    /// Declares this JSON as its capabilities.
    pub fn raw_capabilities(self, capabilities: Value) -> Self {
        Self { capabilities, ..self }
    }

    /// Also declares the Tasks extension of 2026-07-28. Without it, an mrtr server's tasks are followed through
    /// `wait_for_task`.
    pub fn tasks(self) -> Self {
        Self { has_tasks: true, ..self }
    }

    /// Gives this name and version as its own.
    pub fn name(self, name: &str, version: &str) -> Self {
        Self { info: json!({"name": name, "version": version}), ..self }
    }

    /// Sets an entry in the `_meta` of each request.
    pub fn meta(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.meta.insert(key.into(), value.into());
        self
    }

    /// Adds an HTTP header to each request.
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.append(name, value);
        self
    }

    /// Takes up this legacy HTTP session, with no handshake. Give its [`version`](Self::version) too.
    pub fn session_id(self, id: &str) -> Self {
        Self { session: Some(header_value(id)), ..self }
    }

    /// The capabilities to declare on this version. Before 2025-11-25, elicitation has no modes.
    pub(crate) fn declared(&self, version: ProtocolVersion) -> Value {
        let mut capabilities = self.capabilities.clone();
        if version < ProtocolVersion::V2025_11_25 && capabilities["elicitation"].get("form").is_some() {
            capabilities["elicitation"] = json!({});
        }
        // Raw capabilities can have any shape, and are sent as they are if the extension has no place in them.
        let has_place = [&capabilities, &capabilities["extensions"]].iter().all(|it| it.is_object() || it.is_null());
        if self.has_tasks && has_place && !(version.is_legacy() && self.assists) {
            capabilities["extensions"][TASKS] = json!({});
        }
        capabilities
    }
}

/// # How it behaves
impl Connector {
    /// Gives up on a request after this long with neither a reply nor progress. The default is 60 seconds. With `None`
    /// it waits for ever.
    pub fn timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self { timeout: timeout.into(), ..self }
    }

    /// Lets progress extend a wait to no more than this. The default is an hour.
    pub fn longest_wait(self, longest_wait: Duration) -> Self {
        Self { longest_wait, ..self }
    }

    /// Refuses a message, or a list of tools, of more bytes than this. The default is 64 MiB.
    pub fn message_bytes(self, bytes: usize) -> Self {
        Self { message_bytes: bytes, ..self }
    }

    /// Keeps no GET stream open beside a legacy HTTP session, unless it [listens](crate::Client::listen). That saves a
    /// connection where the server asks only on a request's own stream, as mrtr does and other SDKs may not.
    #[doc(hidden)]
    pub fn without_session_stream(self) -> Self {
        Self { opens_session_stream: false, ..self }
    }

    /// For a proxy: gives a legacy server's question only to a call of the right caller.
    #[doc(hidden)]
    pub fn relaying_for(self, callers: Callers) -> Self {
        Self { callers: Some(callers), ..self }
    }

    /// For a program that examines servers: adds nothing to what it is told to send, and hides nothing that comes back.
    ///
    /// It then takes a [`version`](Self::version) of 2026-07-28 on trust, adds no progress token, lists no tools for
    /// their headers, begins no new session, does not cancel a request that is dropped, and shows a task's question
    /// for as long as the server does.
    pub fn unassisted(self) -> Self {
        Self { assists: false, ..self }
    }

    /// Shows all traffic to `observer`, which must not block.
    pub fn observe(self, observer: impl Fn(Traffic<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Finds the messages in a text from the server, and shows the text to the observer.
    pub(crate) fn messages_in(&self, text: &[u8]) -> Vec<Incoming> {
        let messages = Incoming::all_in(text);
        match messages.iter().any(Incoming::is_json_rpc) {
            true => self.show(|text| Traffic::Received(text), text),
            false => self.show(|text| Traffic::Noise(text), text),
        }
        messages
    }

    pub(crate) fn show(&self, traffic: fn(&str) -> Traffic<'_>, text: &[u8]) {
        if let Some(observer) = &self.observer {
            observer(traffic(&str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Into::into)));
        }
    }
}
