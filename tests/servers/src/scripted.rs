//! An MCP server that says whatever a test tells it to, on stdio or HTTP.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    http::{HeaderMap, Method, Response, StatusCode},
    routing::any,
};
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::{mpsc, watch},
};

#[derive(Clone)]
pub enum Step {
    /// A line on stdio, and an event on HTTP.
    Say(Vec<u8>),
    /// Bytes with nothing around them.
    Write(String),
    Pause(Duration),
    /// Goes on once a message that the function holds for has been heard.
    Await(fn(&Heard) -> bool),
    Hang,
    /// Closes the output.
    Die,
    /// As the first step on HTTP, takes the place of the event stream's status and headers.
    Head(u16, Vec<(&'static str, String)>),
}

pub fn say(text: impl ToString) -> Step {
    Step::Say(text.to_string().into())
}

pub fn notify(method: &str, params: Value) -> Step {
    say(json!({"jsonrpc": "2.0", "method": method, "params": params}))
}

/// A whole HTTP response.
pub fn status(code: u16, headers: &[(&'static str, &str)], body: impl ToString) -> Vec<Step> {
    let headers = headers.iter().map(|(name, value)| (*name, value.to_string())).collect();
    vec![Step::Head(code, headers), Step::Write(body.to_string())]
}

/// One message from a client, or one HTTP request with none.
#[derive(Clone, Debug)]
pub struct Heard {
    /// The JSON-RPC method, `response`, `GET` or `DELETE`.
    pub method: String,
    pub text: String,
    pub message: Value,
    pub headers: HeaderMap,
    /// How many with this method came before it.
    pub earlier: usize,
}

impl Heard {
    pub fn id(&self) -> &Value {
        &self.message["id"]
    }

    pub fn params(&self) -> &Value {
        &self.message["params"]
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn result(&self, result: Value) -> Step {
        say(json!({"jsonrpc": "2.0", "id": self.id(), "result": result}))
    }

    pub fn text(&self, text: &str) -> Step {
        self.result(json!({"content": [{"type": "text", "text": text}]}))
    }

    pub fn error(&self, code: i64, data: Value) -> Step {
        say(json!({"jsonrpc": "2.0", "id": self.id(), "error": {"code": code, "message": "Refused", "data": data}}))
    }

    pub fn progress(&self, progress: u32) -> Step {
        notify(
            "notifications/progress",
            json!({"progressToken": self.params()["_meta"]["progressToken"], "progress": progress}),
        )
    }
}

type Script = Arc<dyn Fn(&Heard) -> Vec<Step> + Send + Sync>;

/// Unless it is told otherwise, it is named `shelf`, and has the tool `t`, which says `done`.
#[derive(Clone)]
pub struct Scripted {
    is_modern: bool,
    scripts: Vec<(&'static str, Script)>,
    heard: watch::Sender<Vec<Heard>>,
}

impl Scripted {
    pub fn modern() -> Self {
        Self { is_modern: true, scripts: Vec::new(), heard: watch::Sender::default() }
    }

    pub fn legacy() -> Self {
        Self { is_modern: false, ..Self::modern() }
    }

    pub fn on(mut self, method: &'static str, script: impl Fn(&Heard) -> Vec<Step> + Send + Sync + 'static) -> Self {
        self.scripts.push((method, Arc::new(script)));
        self
    }

    pub fn listing(self, tools: Value) -> Self {
        self.on("tools/list", move |heard| vec![heard.result(json!({"tools": tools}))])
    }

    pub fn heard(&self, method: &str) -> Vec<Heard> {
        self.heard.borrow().iter().filter(|heard| heard.method == method).cloned().collect()
    }

    pub async fn hears(&self, method: &str) -> Heard {
        self.heard.subscribe().wait_for(|heard| heard.iter().any(|heard| heard.method == method)).await.unwrap();
        self.heard(method).remove(0)
    }

    fn hear(&self, verb: &Method, headers: HeaderMap, text: String) -> Vec<Step> {
        let message: Value = serde_json::from_str(&text).unwrap_or_default();
        let unnamed = if verb == Method::POST { "response" } else { verb.as_str() };
        let method = message["method"].as_str().unwrap_or(unnamed).to_owned();
        let heard = Heard { earlier: self.heard(&method).len(), method, text, message, headers };
        self.heard.send_modify(|all| all.push(heard.clone()));
        self.play_for(&heard)
    }

    /// What it would say to this message.
    pub fn play_for(&self, heard: &Heard) -> Vec<Step> {
        match self.scripts.iter().rfind(|(method, _)| *method == heard.method) {
            Some((_, script)) => script(heard),
            None => self.usual(heard),
        }
    }

    pub fn usual(&self, heard: &Heard) -> Vec<Step> {
        let info = json!({"name": "shelf", "version": "1"});
        match heard.method.as_str() {
            "server/discover" if self.is_modern => {
                vec![heard.result(
                    json!({"supportedVersions": ["2026-07-28"], "_meta": {"io.modelcontextprotocol/serverInfo": info}}),
                )]
            }
            "initialize" if !self.is_modern => {
                let headers = vec![
                    ("content-type", "text/event-stream".into()),
                    ("mcp-session-id", format!("s{}", heard.earlier)),
                ];
                vec![
                    Step::Head(200, headers),
                    heard.result(json!({"protocolVersion": heard.params()["protocolVersion"], "serverInfo": info})),
                ]
            }
            "tools/list" => vec![heard.result(json!({"tools": [{"name": "t", "inputSchema": {"type": "object"}}]}))],
            "tools/call" => vec![heard.text("done")],
            "GET" => status(405, &[], ""),
            _ if heard.id().is_null() || heard.method == "response" => status(202, &[], ""),
            _ => vec![heard.error(-32601, Value::Null)],
        }
    }

    /// The steps' bytes, each when its time has come. `None` is a death.
    fn play(&self, steps: Vec<Step>, frame: [&'static str; 2]) -> impl Stream<Item = Option<Vec<u8>>> + use<> {
        let heard = self.heard.clone();
        stream::iter(steps).then(move |step| {
            let mut heard = heard.subscribe();
            async move {
                match step {
                    Step::Say(text) => return Some([frame[0].as_bytes(), &text, frame[1].as_bytes()].concat()),
                    Step::Write(text) => return Some(text.into()),
                    Step::Die => return None,
                    Step::Pause(time) => tokio::time::sleep(time).await,
                    Step::Await(holds) => _ = heard.wait_for(|heard| heard.iter().any(holds)).await.is_ok(),
                    Step::Hang => std::future::pending().await,
                    Step::Head(..) => {}
                }
                Some(Vec::new())
            }
        })
    }

    /// Answers one HTTP request, with no socket.
    pub async fn respond(self, verb: Method, headers: HeaderMap, body: Bytes) -> Response<Body> {
        let mut steps = self.hear(&verb, headers, String::from_utf8(body.into()).unwrap());
        // The head is held back for as long as the steps before it take.
        let head = steps.iter().position(|step| matches!(step, Step::Head(..)));
        let before: Vec<_> = steps.drain(..head.unwrap_or(0)).collect();
        self.play(before, ["", ""]).count().await;
        let mut response = Response::builder().status(StatusCode::OK).header("content-type", "text/event-stream");
        if let Some(Step::Head(code, headers)) = steps.first() {
            response = headers
                .iter()
                .fold(Response::builder().status(*code), |response, (name, value)| response.header(*name, value));
        }
        let chunks =
            self.play(steps, ["data: ", "\n\n"]).scan((), |(), chunk| async { chunk.map(Ok::<_, Infallible>) });
        response.body(Body::from_stream(chunks)).unwrap()
    }

    /// Serves HTTP on loopback.
    pub async fn url(&self) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let server = self.clone();
        let routes =
            Router::new().fallback(any(move |verb, headers, body| server.clone().respond(verb, headers, body)));
        tokio::spawn(axum::serve(listener, routes).into_future());
        url
    }

    /// A shell command whose standard streams lead here.
    pub async fn command(&self) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let server = self.clone();
        tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(server.clone().converse(connection));
            }
        });
        format!(r#"exec bash -c "exec 3<>/dev/tcp/127.0.0.1/{port}; cat <&3 & exec cat >&3""#)
    }

    async fn converse(self, connection: TcpStream) {
        connection.set_nodelay(true).unwrap();
        let (input, mut output) = connection.into_split();
        let (chunks, mut unwritten) = mpsc::unbounded_channel::<Option<Vec<u8>>>();
        tokio::spawn(async move {
            while let Some(Some(chunk)) = unwritten.recv().await {
                _ = output.write_all(&chunk).await;
            }
        });
        let mut lines = BufReader::new(input).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let (steps, chunks) = (self.hear(&Method::POST, HeaderMap::new(), line), chunks.clone());
            tokio::spawn(
                self.play(steps, ["", "\n"]).for_each(move |chunk| std::future::ready(_ = chunks.send(chunk))),
            );
        }
    }
}
