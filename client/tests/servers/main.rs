//! The client, against servers with the habits that real ones have.

mod handshakes;
mod headers;
mod lists;
mod processes;
mod questions;
mod replies;
mod sessions;
mod tasks;
mod timeouts;

use std::{pin::Pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::{Request, Response};
use mrtr_client::{Answer, Body, Capability, Client, Connector, Endpoint, Error, ProtocolVersion, RawJson, Round};
use parking_lot::Mutex;
use serde_json::{Value, json};
use test_servers::scripted::{Heard, Scripted, Step, notify, say, status};

const SECOND: Duration = Duration::from_secs(1);
const MODERN: ProtocolVersion = ProtocolVersion::V2026_07_28;
const LEGACY: ProtocolVersion = ProtocolVersion::V2025_11_25;

/// HTTP with no socket, so that a test can pause the clock.
struct InProcess(Scripted);

impl Endpoint for InProcess {
    fn send(
        &self,
        request: Request<Bytes>,
        _: Option<usize>,
    ) -> Pin<Box<dyn Future<Output = Result<Response<Body>, Error>> + Send>> {
        let (server, (head, body)) = (self.0.clone(), request.into_parts());
        Box::pin(async move {
            let response = server.respond(head.method, head.headers, body).await;
            Ok(response.map(|body| Body::new(body.into_data_stream().map_err(|_| Error::Closed))))
        })
    }
}

fn in_process(server: &Scripted) -> Connector {
    Connector::endpoint(InProcess(server.clone()))
}

async fn stdio(server: &Scripted) -> Connector {
    Connector::shell(server.command().await)
}

async fn http(server: &Scripted) -> Connector {
    Connector::http([server.url().await])
}

/// With no timeout, so that a client which would have waited for one never ends its test.
async fn both(server: &Scripted) -> [Connector; 2] {
    [stdio(server).await.timeout(None), http(server).await.timeout(None)]
}

async fn call(connector: &Connector) -> Result<Round, Error> {
    let client = connector.connect().await?;
    let round = client.call("t", json!({})).await;
    client.close().await;
    round
}

#[track_caller]
fn assert_done(round: Result<Round, Error>) {
    assert_eq!(round.unwrap().text().as_deref(), Some("done"));
}

#[track_caller]
fn assert_unusable<T: std::fmt::Debug>(outcome: Result<T, Error>, says: &str) {
    assert!(matches!(&outcome, Err(Error::Unusable(problem)) if problem.contains(says)), "{outcome:?} lacks {says}");
}

fn form(message: &str) -> Value {
    json!({
        "method": "elicitation/create",
        "params": {"message": message, "requestedSchema": {"type": "object", "properties": {}}},
    })
}

/// A legacy server's request.
fn ask(id: &str, mut request: Value) -> Step {
    (request["jsonrpc"], request["id"]) = ("2.0".into(), id.into());
    say(request)
}

/// A client that keeps its notifications, as text.
fn noting(client: &Client) -> (Client, Arc<Mutex<Vec<String>>>) {
    let notes = Arc::<Mutex<Vec<_>>>::default();
    let kept = notes.clone();
    (client.notifying(move |notification| kept.lock().push(notification.message().to_string())), notes)
}

#[tokio::test]
async fn every_future_can_go_to_another_thread() {
    let connector = in_process(&Scripted::modern());
    let using = async move {
        let client = connector.connect().await?;
        let round = client.call("t", json!({})).await?.cancel().await?;
        assert!(round.answer([]).await.is_err() && round.poll().await.is_err());
        if let Ok(mut listener) = client.listen(json!({})).await {
            listener.next().await;
        }
        client.close().await;
        client.list_tools().await
    };
    assert_eq!(tokio::spawn(using).await.unwrap().unwrap().usable().len(), 1);
}
