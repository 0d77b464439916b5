//! Logs as format 1 stored them, which every later version must resume. Never rewrite the fixture:
//! add another for a new format.

use mrtr::store::{Append, Bytes, Store};

use crate::support::*;

const FIXTURE: &str = include_str!("../fixtures/format-1.json");

async fn connect(ctx: Context) -> Result<String> {
    ctx.elicit_url("connect", "Connect?", |id| format!("https://example.com/{id}")).await
}

async fn wizard(ctx: Context) -> Result<String> {
    let plan: u32 = ctx.memo("plan", || async { Ok(fastrand::u32(..)) }).await?;
    let (name, size): (String, u8) = (ctx.elicit("name", "Name?").await?, ctx.elicit("size", "Size?").await?);
    Ok(format!("{plan} {name} {size}"))
}

fn server(world: &World) -> ServerBuilder {
    let beta = Tool::new("beta", || async { "beta" }).switched_off();
    world.server().tool(Tool::new("connect", connect)).tool(Tool::new("wizard", wizard)).tool(beta)
}

fn ada() -> Principal {
    Principal::new("ada").with_client("desktop").with_tenant("acme")
}

/// What a later version might write: see docs/format.md.
fn skippable() -> Bytes {
    let mut entry = [
        &[1][..],
        &7_u64.to_le_bytes(),
        &1_u32.to_le_bytes(),
        &3_u64.to_le_bytes(),
        b"new",
        &1_u64.to_le_bytes(),
        &[9],
    ]
    .concat();
    entry.extend(crc32fast::hash(&entry).to_le_bytes());
    entry.into()
}

async fn resume(with_skippable: bool) {
    let (fixture, store, world): (Value, _, _) =
        (serde_json::from_str(FIXTURE).unwrap(), MemoryStore::new(), World::default());
    for (key, log) in fixture["logs"].as_object().unwrap() {
        let mut entries = Vec::new();
        for hex in log.as_array().unwrap().iter().map(|entry| entry.as_str().unwrap()) {
            entries.extend(with_skippable.then(skippable));
            entries
                .push((0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect());
        }
        entries.extend(with_skippable.then(skippable));
        assert_eq!(store.append(key, 0, &entries, None).await.unwrap(), Append::Written);
    }
    let fleet = Fleet::with_store(1, store, || server(&world));
    let client = fleet.client(MODERN).with_principal(ada());
    let send = async |call: &str, tool: &str, question: &str, content: Value| {
        let responses = json!({question: {"action": "accept", "content": content}});
        client
            .request(
                "tools/call",
                json!({"name": tool, "arguments": table(), "requestState": fixture[call], "inputResponses": responses}),
            )
            .await
    };
    let approve = async |call, tool| send(call, tool, "approval", json!({"confirm": "yes"})).await;

    assert_eq!(approve("finished", "delete").await.text(), "deleted 10");
    assert_has(approve("interrupted", "pay_once").await.failure(), &["unknown"]);
    assert_eq!(world.effects(), NOTHING);
    assert_eq!(approve("waiting", "delete").await.text(), "deleted 10");
    assert_eq!(approve("interrupted_resumable", "pay").await.text(), "paid");
    let effects = world.effects();
    assert!(effects.len() == 3 && effects[0] == "delete t" && effects[1] == fixture["interrupted_step"], "{effects:?}");
    assert_eq!(send("wizard", "wizard", "size", json!({"value": 3})).await.text(), fixture["wizard_result"]);
    assert_eq!(send("url", "connect", "connect", Value::Null).await.text(), "key");
    assert_eq!(client.call("beta", none(), []).await.text(), "beta");

    let legacy = fleet.client(LEGACY).with_principal(ada()).with_session(fixture["session"].as_str().unwrap());
    assert_eq!(legacy.call("delete", table(), [Answer::yes()]).await.text(), "deleted 10");
    let mut listener = legacy.listen(none()).await.unwrap();
    fleet.server(0).notify_resource_updated("x://1").await;
    assert_eq!(listener.next().await.unwrap()["params"]["uri"], "x://1");
}

#[tokio::test(start_paused = true)]
async fn stored_calls_sessions_and_switches_resume() {
    resume(false).await;
}

#[tokio::test(start_paused = true)]
async fn they_resume_with_unknown_skippable_events_mixed_in() {
    resume(true).await;
}

#[tokio::test]
async fn a_runner_writes_past_a_skippable_event_that_lands_in_its_round() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let asked = fleet.client(MODERN).begin("slow", none()).await;
    let runner = in_background(&asked, Answer::yes());
    backend.world.has_logged("begin").await;
    backend.store.rewrite(&backend.store.key("call"), |entries| entries.push(skippable())).await;
    backend.world.open_gate();
    assert_eq!([runner.await.unwrap().text(), asked.answer([Answer::yes()]).await.text()], ["done"; 2]);
}
