//! What is measured of tasks. Each function prints a Markdown table.

use mrtr::{ProtocolVersion, RedisStore, Result};
use mrtr_testing::Fleet;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{
    contestant::{Contestant, TURNS, median},
    process::{Process, setting},
    server,
};

/// A running task with so many recorded steps: the replica in this process that runs it, and its id.
async fn running_task(redis: String, steps: u32) -> Result<(Fleet<'static>, String)> {
    let has_run_its_steps = CancellationToken::new();
    let signal = has_run_its_steps.clone();
    let fleet = Fleet::with_store(1, RedisStore::connect(redis).await?, move || server::builder(signal.clone()));
    let task = fleet.client(ProtocolVersion::V2026_07_28).with_tasks().begin("endless", json!({"steps": steps})).await;
    let id = task.task_id().ok_or_else(|| format!("no task: {task:?}"))?.into();
    has_run_its_steps.cancelled().await;
    Ok((fleet, id))
}

pub async fn polls() -> Result<()> {
    let (mut all, mut runners) = (Vec::new(), Vec::new());
    for steps in [0, 10_000] {
        let contestant = Contestant::mrtr("Redis", true)?;
        let redis = contestant.redis.as_ref().ok_or("it is on Redis")?.redis_url();
        let (runner, task) = running_task(redis, steps).await?;
        runners.push(runner);
        contestant.load.poll(contestant.per_turn, &task).await?;
        all.push((contestant, task, steps));
    }
    for _ in 0..TURNS {
        for (contestant, task, _) in &mut all {
            contestant.turn(async |load, count| load.poll(count, task).await).await?;
        }
    }
    println!("\n| Recorded steps | CPU per poll | Against the first | Redis's own CPU |\n|---|---|---|---|");
    for (each, _, steps) in &all {
        println!("| {steps} | {:.0} µs | {:.2}× | {} |", median(&each.cpu), each.times(&all[0].0), each.database_cpu());
    }
    Ok(())
}

pub async fn waiting() -> Result<()> {
    const PRINCIPALS: usize = 50;
    const WARM_UP: usize = 5000;
    const WAITING: usize = 20_000;
    let (testbed, tokens) =
        (setting("MRTR_TESTBED")?, (0..PRINCIPALS).map(|nth| format!("--token=user{nth}=secret{nth}")));
    let tokens: Vec<_> = tokens.collect();
    let Contestant { server, redis, load, .. } = Contestant::new("Redis", true, |store| {
        let flags = ["--listen", "ADDRESS", "--store", store].into_iter().chain(tokens.iter().map(String::as_str));
        Process::start(&testbed, &flags.collect::<Vec<_>>())
    })?;
    let redis = redis.ok_or("it is on Redis")?;
    let call = |nth: usize| (format!(r#"{{"id":"bench{nth:06}"}}"#), format!("secret{}", nth % PRINCIPALS));
    load.leave_tasks_waiting(WARM_UP, call).await?;
    let before = (server.memory()?, redis.redis_memory()?);
    load.leave_tasks_waiting(WAITING, |nth| call(WARM_UP + nth)).await?;
    let (on_replica, in_redis) =
        ((server.memory()? - before.0) / WAITING as f64, (redis.redis_memory()? - before.1) / WAITING as f64);
    println!(
        "\n| Waiting tasks | Bytes each on the replica | Bytes each in Redis, beside its arguments |\n|---|---|---|"
    );
    println!("| {WAITING} | {on_replica:.0} | {:.0} |", in_redis - call(0).0.len() as f64);
    Ok(())
}
