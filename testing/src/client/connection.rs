//! A client's connection: the handshake, and messages in and out.

use std::{sync::atomic::Ordering, time::Duration};

use futures::StreamExt;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use mrtr::ProtocolVersion;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{Client, Settings};
use crate::{
    Fault,
    wire::{Http, Messages, Target, Wire, header_value},
};

/// How long a remote legacy server gets to open its stream for unprompted messages.
const STREAM_OPENS_WITHIN: Duration = Duration::from_secs(1);

const TASKS: &str = "io.modelcontextprotocol/tasks";

pub(crate) struct Connection {
    pub wire: Wire,
    pub version: ProtocolVersion,
    /// What comes apart from any request's own stream: on stdio, everything.
    aside: tokio::sync::Mutex<mpsc::Receiver<Result<Value, Fault>>>,
    _listening: Option<AbortOnDropHandle<()>>,
}

impl Client {
    pub(crate) fn note(&self, line: String) {
        self.state.transcript.lock().push(line);
    }

    fn watch(&self, direction: &str, message: &Value) {
        if let Some(watcher) = &self.state.settings.watcher {
            watcher(direction, message);
        }
    }

    pub(crate) fn replica_of(&self, http: &Http) -> usize {
        self.replica.unwrap_or_else(|| http.next_replica())
    }

    pub(crate) async fn in_time<T>(&self, waiting: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        match self.state.settings.timeout {
            Some(timeout) => tokio::time::timeout(timeout, waiting).await.unwrap_or(Err(Fault::TimedOut)),
            None => waiting.await,
        }
    }

    pub(crate) async fn connection(&self) -> Result<&Connection, Fault> {
        self.state.connection.get_or_try_init(|| self.in_time(Box::pin(self.open()))).await
    }

    async fn open(&self) -> Result<Connection, Fault> {
        let settings = &self.state.settings;
        let (sender, aside) = mpsc::channel(64);
        let wire = match &settings.target {
            Target::Http(replicas) => {
                Wire::Http(Http::new(replicas.clone(), settings.principal.clone(), settings.session.as_deref()))
            }
            #[cfg(feature = "remote")]
            Target::Command(command) => {
                Wire::Stdio(Box::new(crate::wire::Stdio::start(command, sender.clone(), settings.watcher.clone())?))
            }
        };
        let mut connection = Connection { wire, version: settings.version, aside: aside.into(), _listening: None };
        if !settings.version.is_legacy() || settings.session.is_some() {
            return Ok(connection);
        }
        let params = json!({
            "protocolVersion": settings.version.as_str(),
            "capabilities": self.capabilities(),
            "clientInfo": settings.info,
        });
        let request = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
        let mut messages = self.send(&connection, &request).await?;
        let response = self.receive(&connection, &mut messages, &request["id"]).await?;
        let agreed = response["result"]["protocolVersion"].as_str().and_then(|version| version.parse().ok());
        connection.version = agreed.ok_or_else(|| {
            Fault::Handshake(response.get("error").unwrap_or(&response["result"]["protocolVersion"]).to_string())
        })?;
        self.tell(&connection, json!({"method": "notifications/initialized"})).await?;
        // Other SDKs may ask on the session's stream, and not on the request's.
        if let Some(http) = connection.wire.http()
            && http.replicas.server(0).is_none()
            && let opening = http.send(Method::GET, self.replica.unwrap_or(0), self.headers(connection.version), None)
            && let Ok(Ok(mut messages)) = tokio::time::timeout(STREAM_OPENS_WITHIN, opening).await
        {
            connection._listening = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                while let Some(message @ Ok(_)) = messages.next().await {
                    sender.send(message).await.ok();
                }
            })));
        }
        Ok(connection)
    }

    /// 2025-06-18 has no modes, and nothing before it has elicitation.
    fn capabilities(&self) -> Value {
        let Settings { capabilities, has_tasks, version, .. } = &self.state.settings;
        let mut capabilities = capabilities.clone();
        if *version < ProtocolVersion::V2025_11_25 && capabilities["elicitation"].get("form").is_some() {
            capabilities["elicitation"] = json!({});
        }
        if *has_tasks {
            capabilities["extensions"][TASKS] = json!({});
        }
        capabilities
    }

    /// Whether a server may give it a task.
    pub(crate) fn takes_tasks(&self) -> bool {
        !self.state.settings.version.is_legacy() && self.capabilities()["extensions"][TASKS].is_object()
    }

    pub(super) fn headers(&self, version: ProtocolVersion) -> HeaderMap {
        let mut headers = self.state.settings.headers.clone();
        headers.insert("mcp-protocol-version", HeaderValue::from_static(version.as_str()));
        headers
    }

    pub(crate) fn envelope(&self, method: &str, mut params: Value) -> Value {
        let settings = &self.state.settings;
        if !settings.version.is_legacy() {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = settings.version.as_str().into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = self.capabilities();
            params["_meta"]["io.modelcontextprotocol/clientInfo"] = settings.info.clone();
        }
        for (key, value) in settings.meta.as_object().into_iter().flatten() {
            params["_meta"][key] = value.clone();
        }
        let id = self.state.next_id.fetch_add(1, Ordering::Relaxed);
        json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
    }

    /// The headers in which 2026-07-28 repeats parts of the body, for routers.
    fn mirror(&self, message: &Value, headers: &mut HeaderMap) {
        let params = &message["params"];
        let mut mirror = |header: &str, value: &Value| {
            if let (Ok(header), false) = (HeaderName::try_from(header), value.is_null()) {
                headers.insert(header, header_value(&value.as_str().map_or_else(|| value.to_string(), Into::into)));
            }
        };
        mirror("mcp-method", &message["method"]);
        mirror("mcp-name", params.get("name").or(params.get("taskId")).unwrap_or(&params["uri"]));
        let tools = self.state.tools.lock();
        let tool = tools.iter().find(|tool| message["method"] == "tools/call" && tool["name"] == params["name"]);
        for (name, property) in
            tool.and_then(|tool| tool["inputSchema"]["properties"].as_object()).into_iter().flatten()
        {
            if let Some(header) = property["x-mcp-header"].as_str() {
                mirror(&format!("mcp-param-{header}"), &params["arguments"][name]);
            }
        }
    }

    pub(crate) async fn send(&self, connection: &Connection, message: &Value) -> Result<Messages, Fault> {
        self.watch("->", message);
        match &connection.wire {
            Wire::Http(http) => {
                let mut headers = self.headers(connection.version);
                if message["method"] == "initialize" {
                    headers.remove("mcp-protocol-version");
                } else if !connection.version.is_legacy() {
                    self.mirror(message, &mut headers);
                }
                http.send(Method::POST, self.replica_of(http), headers, Some(message)).await
            }
            #[cfg(feature = "remote")]
            Wire::Stdio(stdio) => stdio.send(message).await.map(|()| futures::stream::pending().boxed()),
        }
    }

    /// Sends a notification or a response.
    pub(crate) async fn tell(&self, connection: &Connection, mut message: Value) -> Result<(), Fault> {
        message["jsonrpc"] = "2.0".into();
        self.send(connection, &message).await.map(drop)
    }

    pub(super) async fn next_message(&self, connection: &Connection, messages: &mut Messages) -> Result<Value, Fault> {
        let message = tokio::select! {
            biased;
            message = messages.next() => message.unwrap_or(Err(Fault::Closed)),
            Some(message) = async { connection.aside.lock().await.recv().await } => message,
        }?;
        self.watch("<-", &message);
        Ok(message)
    }

    /// The next question from the server, or its response to the request `id`.
    pub(crate) async fn receive(
        &self,
        connection: &Connection,
        messages: &mut Messages,
        id: &Value,
    ) -> Result<Value, Fault> {
        loop {
            let message = self.next_message(connection, messages).await?;
            match (message["method"].as_str(), &message["id"]) {
                (None, answered) if answered == id || (answered.is_null() && message.get("error").is_some()) => {
                    return Ok(message);
                }
                (None, _) => {}
                (Some(_), Value::Null) => self.state.notifications.lock().push(message),
                (Some("ping"), ping) => self.tell(connection, json!({"id": ping, "result": {}})).await?,
                (Some(_), _) => return Ok(message),
            }
        }
    }
}
