//! HTTP requests that need not be valid, sent to a service with no socket between. Time must be paused.

use std::{convert::Infallible, fmt, time::Duration};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tower::{BoxError, Service, ServiceExt};

const ID: u64 = 7;
pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

/// A stream that says nothing for this long has nothing more to say. Keep-alives are further apart.
const QUIET: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Draft {
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?} {}", self.method, self.headers, self.body[..self.body.len().min(2000)].escape_ascii())
    }
}

/// With no `params` if they are null.
pub fn request(method: &str, params: Value) -> Value {
    match params {
        Value::Null => json!({"jsonrpc": "2.0", "id": ID, "method": method}),
        params => json!({"jsonrpc": "2.0", "id": ID, "method": method, "params": params}),
    }
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

impl Draft {
    /// With only the headers that every version asks for.
    pub fn post(message: Value) -> Self {
        Self { method: Method::POST, headers: HeaderMap::new(), body: message.to_string().into() }
            .header("host", "localhost")
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
    }

    pub fn handshake(version: &str) -> Self {
        let client = json!({"name": "client", "version": "1"});
        let hello = json!({"protocolVersion": version, "capabilities": {"elicitation": {}}, "clientInfo": client});
        Self::post(request("initialize", hello))
    }

    /// A request of 2026-07-28, with its `_meta` and the headers that mirror it.
    pub fn modern(method: &str, mut params: Value) -> Self {
        params["_meta"] = json!({VERSION: "2026-07-28", CAPABILITIES: {"elicitation": {}}});
        let name = params["name"].as_str().or(params["uri"].as_str()).map(String::from);
        let draft = Self::post(request(method, params));
        let draft = draft.header("mcp-protocol-version", "2026-07-28").header("mcp-method", method);
        name.into_iter().fold(draft, |draft, name| draft.header("mcp-name", name))
    }

    pub fn header(self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        self.without(name).another(name, value)
    }

    pub fn another(mut self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        self.headers.append(name, HeaderValue::from_bytes(value.as_ref()).unwrap());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// The same headers on another method, with no body.
    pub fn by(self, method: Method) -> Self {
        Self { method, ..self }.body("").without("content-type")
    }

    /// Sets the body's member at this path.
    pub fn set(self, path: &[&str], value: Value) -> Self {
        self.edit(path, |member| *member = value)
    }

    pub fn unset(self, path: &[&str]) -> Self {
        let (last, parent) = path.split_last().unwrap();
        self.edit(parent, |parent| drop(parent.as_object_mut().unwrap().remove(*last).unwrap()))
    }

    fn edit(self, path: &[&str], change: impl FnOnce(&mut Value)) -> Self {
        let mut message: Value = serde_json::from_slice(&self.body).unwrap();
        change(path.iter().fold(&mut message, |member, key| &mut member[key]));
        self.body(message.to_string())
    }

    /// For a body that no `Value` is written as.
    pub fn replace(self, old: &str, new: impl AsRef<[u8]>) -> Self {
        let (before, after) = str::from_utf8(&self.body).unwrap().split_once(old).unwrap();
        let body = [before.as_bytes(), new.as_ref(), after.as_bytes()].concat();
        self.body(body)
    }

    /// With a session's headers, wherever this has none of that name.
    pub fn within(mut self, session: &HeaderMap) -> Self {
        for (name, value) in session {
            self.headers.entry(name).or_insert_with(|| value.clone());
        }
        self
    }
}

pub struct Endpoint(Box<dyn Fn(Request<Body>) -> BoxFuture<'static, Response<Body>>>);

impl Endpoint {
    pub fn new<S, B>(service: S) -> Self
    where
        S: Service<Request<Body>, Response = Response<B>, Error = Infallible, Future: Send> + Clone + Send + 'static,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self(Box::new(move |request| service.clone().oneshot(request).map(|Ok(got)| got.map(Body::new)).boxed()))
    }

    pub async fn send(&self, draft: &Draft) -> Reply {
        let mut request = Request::builder().method(&draft.method).uri("/mcp").body(draft.body.clone().into()).unwrap();
        *request.headers_mut() = draft.headers.clone();
        let responding = tokio::time::timeout(Duration::from_secs(120), self.0(request));
        let (head, body) = responding.await.unwrap_or_else(|_| panic!("no response to {draft:?}")).into_parts();
        let mut reply = Reply { status: head.status, headers: head.headers, text: String::new(), rest: Some(body) };
        reply.read_on().await;
        reply
    }

    /// Shakes hands, and gives the headers of the session's requests, which include those of `caller`.
    pub async fn open_session(&self, version: &'static str, caller: &HeaderMap) -> HeaderMap {
        let handshake = self.send(&Draft::handshake(version).within(caller)).await;
        let mut session = caller.clone();
        session.insert("mcp-session-id", handshake.headers["mcp-session-id"].clone());
        session.insert("mcp-protocol-version", HeaderValue::from_static(version));
        let initialized = Draft::post(notification("notifications/initialized", json!({})));
        assert_eq!(self.send(&initialized.within(&session)).await.status, 202);
        session
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub text: String,
    rest: Option<Body>,
}

impl Reply {
    /// Reads until the body ends or falls quiet.
    pub async fn read_on(&mut self) {
        while let Some(rest) = &mut self.rest {
            match tokio::time::timeout(QUIET, rest.frame()).await {
                Ok(Some(frame)) => self.text += str::from_utf8(frame.unwrap().data_ref().unwrap()).unwrap(),
                Ok(None) => self.rest = None,
                Err(_) => return,
            }
        }
    }

    pub fn is_open(&self) -> bool {
        self.rest.is_some()
    }

    /// The JSON-RPC messages so far, whether they came as JSON, as events or in a batch.
    pub fn messages(&self) -> Vec<Value> {
        let texts = match self.headers.get("content-type").map(|kind| kind.to_str().unwrap()) {
            Some("application/json") => vec![&*self.text],
            Some("text/event-stream") => self.text.lines().filter_map(|line| line.strip_prefix("data:")).collect(),
            _ => Vec::new(),
        };
        let frames = texts.into_iter().filter(|text| !text.trim().is_empty());
        let messages = frames.flat_map(|text| match serde_json::from_str(text).unwrap() {
            Value::Array(batch) => batch,
            message => vec![message],
        });
        messages.collect()
    }
}
