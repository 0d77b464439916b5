//! Calls that outlive their requests, for clients with the Tasks extension and without.

mod cancelling;
mod costs;
mod faults;
mod limits;
mod lives;
mod policy;
mod questions;
mod repeats;
mod shutdown;
mod waiting;

use std::time::Duration;

use futures::FutureExt;
use tokio::time::sleep;

use crate::support::*;

const WAIT: Duration = Duration::from_secs(25);
const HOUR: Duration = Duration::from_secs(60 * 60);

/// Stops halfway until the world's gate is opened, or it is cancelled.
async fn export(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> Result<&'static str> {
    world.log("begin");
    ctx.report_progress(1.0, Some(2.0), Some("copying")).await;
    tokio::select! {
        biased;
        () = world.pass_gate() => world.act("done").await.map(|()| "exported"),
        () = ctx.cancelled() => world.act("stopped").await.and(Err(Error::new("Half of it was copied."))),
    }
}

/// Its step `copy` lasts until the gate is opened.
async fn migrate(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> Result<String> {
    ctx.step("lock", |step| world.act(format!("lock {}", step.key()))).await?;
    ctx.step("copy", |step| async {
        world.log(format!("copy {}", step.key()));
        world.pass_gate().await;
        Ok(())
    })
    .await?;
    let size: u8 = ctx.elicit("size", "How large?").await?;
    ctx.step("switch", |step| world.act(format!("switch {}", step.key()))).await?;
    Ok(format!("migrated {size}"))
}

async fn survey(ctx: Context) -> Result<String> {
    let (left, right): (String, String) = tokio::try_join!(ctx.elicit("left", "Left?"), ctx.elicit("right", "Right?"))?;
    Ok(format!("{left} {right}"))
}

async fn connect(ctx: Context) -> Result<String> {
    ctx.elicit_url("connect", "Connect", |id| format!("https://example.com/{id}")).await
}

async fn quick(State(world): State<World>) -> &'static str {
    world.log("quick");
    "quick"
}

fn tasks(server: ServerBuilder) -> ServerBuilder {
    server
        .tool(Tool::new("export", export).task())
        .tool(Tool::new("migrate", migrate).task().resumable())
        .tool(Tool::new("migrate_once", migrate).task())
        .tool(Tool::new("survey", survey).task())
        .tool(Tool::new("quick", quick).task())
}

/// The client with the extension.
fn polling(fleet: &Fleet<'_>) -> Client {
    fleet.client(MODERN).with_tasks()
}

fn every_client(fleet: &Fleet<'_>) -> Vec<Client> {
    [polling(fleet)].into_iter().chain(ASKABLE.map(|version| fleet.client(version))).collect()
}

fn ada() -> Principal {
    Principal::new("ada")
}

/// Approves a call on replica 0, which runs it, and waits until it is at the gate.
async fn start(backend: &Backend, client: &Client, tool: &str) -> Round {
    backend.world.take_effects();
    let task = client.on(0).begin(tool, none()).await.answer([Answer::yes()]).await;
    until(async || backend.world.steps().iter().any(|step| step == "begin" || step == "copy")).await;
    assert!(task.is_waiting() && task.task_id().is_some(), "{task:?}");
    task
}

fn steps_so_far(backend: &Backend, count: usize) -> impl Future<Output = ()> {
    until(move || std::future::ready(backend.world.effects().len() >= count))
}

async fn raw(client: &Client, verb: &str, task: &Round, mut params: Value) -> Round {
    params["taskId"] = task.task_id().unwrap().into();
    client.request(&format!("tasks/{verb}"), params).await
}

/// The result of `tasks/get`, as it came.
async fn shown(client: &Client, task: &Round) -> Value {
    let reply = raw(client, "get", task, none()).await;
    reply.result().unwrap_or_else(|| panic!("{reply:?}")).clone()
}

async fn keys(client: &Client, task: &Round) -> Vec<String> {
    shown(client, task).await["inputRequests"].as_object().into_iter().flat_map(|open| open.keys().cloned()).collect()
}

async fn update(client: &Client, task: &Round, key: &str, value: impl Serialize) -> Round {
    raw(client, "update", task, json!({"inputResponses": {key: {"action": "accept", "content": {"value": value}}}}))
        .await
}
