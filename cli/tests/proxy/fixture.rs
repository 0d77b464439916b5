//! The proxy's calls as a released version stored them. They depend on the digest of a tool's definition, on the names
//! of the proxy's question and step, and on that step's value.

#[path = "../../../tests/suite/fixtures/snapshot.rs"]
mod snapshot;

use mrtr::SqliteStore;

use super::{
    questions::{asking, form},
    *,
};

const FIXTURE: &str = include_str!("../../../tests/fixtures/format-1-proxy.json");

/// Long numbers have a part of their own in the digest of the arguments.
const ARGUMENTS: &str = r#"{"to":100000000000000000000002,"from":100000000000000000000001}"#;

struct Stage {
    upstream: Scripted,
    store: SqliteStore,
    client: Client,
    _proxy: Proxy,
}

async fn stage(folder: &TempDir) -> Stage {
    let file = folder.path().join("calls.db");
    let upstream = shelf(MODERN).on("tools/call", asking(vec![json!({"colour": form("Which?")})]));
    let settings = format!("name = 'shelf'\nstore = 'sqlite://{}'\n{}", file.display(), at_url(&upstream).await);
    let proxy = Proxy::start(&settings).await;
    let (store, client) = (SqliteStore::open(file).await.unwrap(), proxy.client(MODERN).await);
    Stage { upstream, store, client, _proxy: proxy }
}

async fn record(Stage { store, client, .. }: &Stage) -> Value {
    let handle = |round: Round| round.handle().unwrap().read::<Value>().unwrap();
    let begin = async || client.call("write", json(ARGUMENTS)).await.unwrap();
    let at_ours = handle(begin().await);
    let at_the_upstreams = handle(answer(&begin().await, "yes").await);
    snapshot::take(store, json!({"at_our_question": at_ours, "at_the_upstreams_question": at_the_upstreams})).await
}

async fn resume(Stage { upstream, client, .. }: &Stage, fixture: Value) {
    let accept = async |call: &str, question: &str, content: Value| {
        let responses = json!({question: {"action": "accept", "content": content}});
        let params = json!({"name": "write", "requestState": fixture[call], "inputResponses": responses});
        client.request("tools/call", RawJson::from(params).with("arguments", json(ARGUMENTS))).await.unwrap()
    };

    let told = success(&accept("at_the_upstreams_question", "colour", json!({"colour": "r"})).await);
    assert_eq!(told, r#"{"colour":{"action":"accept","content":{"colour":"r"}}}"#);
    let [heard] = &upstream.heard("tools/call")[..] else { panic!("the upstream's first round was sent again") };
    assert_eq!(heard.params()["requestState"], "SECRET1");
    assert_eq!(message(&accept("at_our_question", "proxy_approval", json!({"confirm": "yes"})).await), "Which?");
}

#[tokio::test]
async fn the_stored_calls_resume() {
    let (folder, fixture) = (tempfile::tempdir().unwrap(), serde_json::from_str(FIXTURE).unwrap());
    let stage = stage(&folder).await;
    snapshot::restore(&stage.store, &fixture, None).await;
    resume(&stage, fixture).await;
}

#[tokio::test]
async fn so_does_a_new_recording() {
    let folder = tempfile::tempdir().unwrap();
    let fixture = record(&stage(&folder).await).await;
    resume(&stage(&folder).await, fixture).await;
}

#[tokio::test]
async fn a_copy_of_the_store_asks_before_it_goes_on() {
    let [folder, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let fixture = record(&stage(&folder).await).await;
    let Stage { upstream, store, client, .. } = &stage(&other).await;
    snapshot::restore(store, &fixture, None).await;

    let responses = json!({"proxy_approval": {"action": "accept", "content": {"confirm": "yes"}}});
    let params = json!({"name": "write", "requestState": fixture["at_our_question"], "inputResponses": responses});
    let round = client.request("tools/call", RawJson::from(params).with("arguments", json(ARGUMENTS))).await.unwrap();
    assert!(message(&round).contains("may already have run"), "{round:?}");
    assert!(upstream.heard("tools/call").is_empty());
}
