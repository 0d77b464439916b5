//! A client that sends whatever it is given. It calls the service in-process, so that time can be paused.

use http::{HeaderMap, HeaderName, Request};
use http_body_util::BodyExt;
use tower::ServiceExt;

use super::*;

#[derive(Clone)]
pub struct Caller {
    service: HttpService,
    pub version: ProtocolVersion,
    path: &'static str,
    /// These replace the usual headers, and `None` leaves one out.
    headers: Vec<(HeaderName, Option<String>)>,
    /// As an authentication layer in front of the service would give it.
    principal: Option<Principal>,
}

impl Caller {
    pub fn new(service: &HttpService, version: ProtocolVersion) -> Self {
        Self { service: service.clone(), version, path: "/mcp", headers: Vec::new(), principal: None }
    }

    /// Opens a session, if the version has them.
    pub async fn connect(self) -> Self {
        if self.version == MODERN {
            return self;
        }
        let caller = self.in_session_of(&self.request("initialize", hello(self.version)).await);
        let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        assert_eq!(caller.post(&initialized).await.status, 202);
        caller
    }

    pub fn in_session_of(&self, handshake: &Reply) -> Self {
        assert_eq!(handshake.result()["protocolVersion"], self.version.as_str());
        self.with_header("mcp-session-id", handshake.header("mcp-session-id"))
    }

    pub fn on(&self, service: &HttpService) -> Self {
        Self { service: service.clone(), ..self.clone() }
    }

    pub fn at(&self, path: &'static str) -> Self {
        Self { path, ..self.clone() }
    }

    pub fn with_principal(&self, principal: impl Into<Option<Principal>>) -> Self {
        Self { principal: principal.into(), ..self.clone() }
    }

    pub fn with_header<'a>(&self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        let mut caller = self.clone();
        caller.headers.push((name.parse().unwrap(), value.into().map(Into::into)));
        caller
    }

    pub async fn request(&self, method: &str, params: Value) -> Reply {
        self.post(&request(self.version, method, params)).await
    }

    pub async fn call(&self, name: &str, arguments: Value) -> Reply {
        self.request("tools/call", tool(name, arguments)).await
    }

    pub async fn subscribe(&self, uri: &str) -> Reply {
        self.request("resources/subscribe", json!({"uri": uri})).await
    }

    pub async fn unsubscribe(&self, uri: &str) -> Reply {
        self.request("resources/unsubscribe", json!({"uri": uri})).await
    }

    pub async fn post(&self, message: &Value) -> Reply {
        self.open(message).await.finish().await
    }

    /// In pieces and with no length, as a chunked body comes.
    pub async fn post_bytes(&self, bytes: impl AsRef<[u8]>) -> Reply {
        let pieces: Vec<_> = bytes.as_ref().chunks(100).map(Bytes::copy_from_slice).collect();
        let body = Body::from_stream(stream::iter(pieces).map(Ok::<_, Infallible>));
        self.send(Method::POST, body).await.finish().await
    }

    /// Posts a message, and leaves its response to be read.
    pub async fn open(&self, message: &Value) -> Stream {
        self.mirroring(message).send(Method::POST, message.to_string().into()).await
    }

    /// Adds the headers that a modern client derives from a message, unless the test has chosen its own.
    pub fn mirroring(&self, message: &Value) -> Self {
        let mut caller = self.clone();
        if self.version == MODERN {
            let name = ["name", "uri", "taskId"].into_iter().find_map(|member| message["params"][member].as_str());
            for (header, value) in [("mcp-method", message["method"].as_str()), ("mcp-name", name)] {
                caller.headers.insert(0, (HeaderName::from_static(header), value.map(Into::into)));
            }
        }
        caller
    }

    pub async fn send(&self, method: Method, body: Body) -> Stream {
        let head = Request::builder().method(method).uri(self.path).header("host", "localhost");
        let head = head.header("content-type", JSON).header("accept", format!("{JSON}, {EVENTS}"));
        let mut request = head.header("mcp-protocol-version", self.version.as_str()).body(body).unwrap();
        for (name, value) in &self.headers {
            match value {
                Some(value) => request.headers_mut().insert(name, value.parse().unwrap()),
                None => request.headers_mut().remove(name),
            };
        }
        if let Some(principal) = &self.principal {
            request.extensions_mut().insert(principal.clone());
        }
        let (head, body) = before_long(self.service.clone().oneshot(request)).await.unwrap().into_parts();
        Stream { status: head.status.as_u16(), headers: head.headers, body, unread: Vec::new() }
    }
}

/// A response that is still being read. To drop it is to disconnect.
pub struct Stream {
    pub status: u16,
    headers: HeaderMap,
    body: HttpBody,
    unread: Vec<u8>,
}

impl Stream {
    /// The next event's message, or the whole of a body that is JSON. Cancel-safe.
    async fn try_next(&mut self) -> Option<Value> {
        loop {
            while let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                let event: Vec<_> = self.unread.drain(..end + 2).collect();
                if let Some(data) = event.strip_prefix(b"data: ") {
                    return Some(serde_json::from_slice(data).unwrap());
                }
            }
            let Some(frame) = self.body.frame().await else {
                let rest = std::mem::take(&mut self.unread);
                return (!rest.is_empty()).then(|| serde_json::from_slice(&rest).unwrap());
            };
            self.unread.extend(frame.unwrap().into_data().unwrap());
        }
    }

    pub async fn next(&mut self) -> Value {
        before_long(self.try_next()).await.expect("the response has ended")
    }

    /// All that comes before the stream falls silent. It needs paused time.
    pub async fn drain(&mut self) -> Vec<Value> {
        let mut messages = Vec::new();
        while let Ok(Some(message)) = tokio::time::timeout(Duration::from_secs(1), self.try_next()).await {
            messages.push(message);
        }
        messages
    }

    pub async fn finish(mut self) -> Reply {
        let mut messages = Vec::new();
        while let Some(message) = before_long(self.try_next()).await {
            messages.push(message);
        }
        Reply { status: self.status, headers: self.headers, messages }
    }
}

/// A response that has ended.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub messages: Vec<Value>,
}

impl Reply {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn last(&self) -> &Value {
        self.messages.last().unwrap_or_else(|| panic!("there is no message in {self:?}"))
    }

    #[track_caller]
    pub fn result(&self) -> &Value {
        assert!(self.status == 200 && self.last()["result"].is_object(), "{self:?}");
        &self.last()["result"]
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        text_of(self.last())
    }

    #[track_caller]
    pub fn assert_done(&self) {
        assert_eq!(self.result(), &none());
    }

    #[track_caller]
    pub fn assert_refused(&self, status: u16, code: i64, parts: &[&str]) {
        assert_eq!(self.status, status, "{self:?}");
        assert_error(self.last(), code, parts);
    }
}
