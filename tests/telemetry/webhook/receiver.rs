//! A webhook's other end, on loopback, which answers each request as its test says.

use aws_lc_rs::hmac;
use axum::{
    Router,
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, Method, Uri};
use serde_json::Value;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};

use crate::support::eventually;

/// Stands for the part of a URL that is Slack's secret.
pub const PATH: &str = "/services/hush-hush";

pub struct Receiver {
    pub url: String,
    posts: mpsc::UnboundedReceiver<Post>,
}

/// A request, which hangs until it is answered.
pub struct Post {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: String,
    reply: Option<oneshot::Sender<Response>>,
}

impl Receiver {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}{PATH}", listener.local_addr().unwrap());
        let (sender, posts) = mpsc::unbounded_channel();
        let take = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
            assert_eq!(method, Method::POST);
            let (reply, response) = oneshot::channel();
            sender.send(Post { uri, headers, body, reply: Some(reply) }).ok();
            response.await.map_err(|_| http::StatusCode::GONE)
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(take)).into_future());
        Self { url, posts }
    }

    pub async fn next(&mut self) -> Post {
        eventually(self.posts.recv()).await.unwrap()
    }
}

impl Post {
    pub fn answer(&mut self, response: impl IntoResponse) {
        self.reply.take().unwrap().send(response.into_response()).expect("the sender still waits");
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// Verifies it as the specification tells a receiver to.
    pub fn is_signed_with(&self, key: &[u8]) -> bool {
        let key = hmac::Key::new(hmac::HMAC_SHA256, key);
        let signed = [self.header("webhook-id"), self.header("webhook-timestamp"), &self.body].join(".");
        let mut signatures = self.header("webhook-signature").split(' ').filter_map(|each| each.strip_prefix("v1,"));
        signatures.any(|signature| hmac::verify(&key, signed.as_bytes(), &STANDARD.decode(signature).unwrap()).is_ok())
    }
}
