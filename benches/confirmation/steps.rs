//! What retries, undos, sleeps and events cost: their tools, and functions that each print a Markdown table.

use std::time::Duration;

use mrtr::{Args, Context, Error, Result, Retries, Tool, Undo};

use crate::contestant::{Contestant, TURNS, median};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Work {
    id: String,
    kind: String,
    count: usize,
}

async fn work(Args(Work { id, kind, count }): Args<Work>, ctx: Context) -> Result<String> {
    for nth in 0..count {
        let name = format!("step {nth}");
        match kind.as_str() {
            "retried" => {
                let mut tries = [Err(Error::retryable("Busy.")), Ok(())].into_iter();
                let retries = Retries::tries(2).backoff(Duration::ZERO, Duration::ZERO);
                ctx.step_with_retries(name, retries, |_| std::future::ready(tries.next().unwrap())).await?
            }
            "sleep" => ctx.sleep(name, Duration::from_secs(3600)).await?,
            "event" => {
                let (event, server) = (ctx.event::<()>(format!("event {nth}")).await?, ctx.server());
                ctx.step(name, |_| async { Ok(server.deliver_event(event.token(), ()).await?) }).await?;
                event.wait().await?
            }
            _ => ctx.step(name, |_| async { Ok(()) }).await?,
        }
    }
    if kind == "undone" { Err(Error::new("Declined.")) } else { Ok(format!("did {id}")) }
}

pub fn tools() -> [Tool; 2] {
    let steps = Tool::new("steps", work).resumable().undo_each("step", |_: Undo| async { Ok(()) });
    [steps, Tool::new("waits", work).resumable().task()]
}

pub async fn costs() -> Result<()> {
    const COUNTS: [usize; 2] = [10, 100];
    println!("\n| Each is | Store | CPU for each of {} | For each of {} |\n|---|---|---|---|", COUNTS[0], COUNTS[1]);
    for (what, tool, kind, expected) in [
        ("A step with an undo", "steps", "plain", "did"),
        ("A step that is tried twice", "steps", "retried", "did"),
        ("A step that is then undone", "steps", "undone", "Steps that were undone"),
        ("An event, and a step that delivers it", "waits", "event", "did"),
    ] {
        for (store, on_redis) in [("Memory", false), ("Redis", true)] {
            let mut costs = Vec::new();
            for count in COUNTS {
                let mut contestant = Contestant { per_turn: 1600 / count, ..Contestant::mrtr(store, on_redis)? };
                let more = format!(r#""kind":"{kind}","count":{count}"#);
                for _ in 0..TURNS {
                    contestant.turn(async |load, calls| load.work(calls, tool, &more, expected).await).await?;
                }
                costs.push(median(&contestant.cpu) / count as f64);
            }
            println!("| {what} | {store} | {:.0} µs | {:.0} µs |", costs[0], costs[1]);
        }
    }
    Ok(())
}

pub async fn sleeping() -> Result<()> {
    const IDLE: Duration = Duration::from_secs(10);
    println!("\n| Sleeping tasks | CPU to start one | Bytes each on the replica | Its CPU in an idle second |");
    println!("|---|---|---|---|");
    for sleeping in [2000, 20_000] {
        let Contestant { server, load, redis: _redis, .. } = Contestant::mrtr("Redis", true)?;
        let sleep = async |count| load.leave_sleeping(count, "waits", r#""kind":"sleep","count":1"#).await;
        sleep(2000).await?;
        let before = (server.memory()?, server.cpu()?);
        sleep(sleeping).await?;
        let (bytes, cpu) = ((server.memory()? - before.0) / sleeping as f64, server.cpu()?);
        tokio::time::sleep(IDLE).await;
        let (to_start, idle) = ((cpu - before.1) / sleeping as f64, (server.cpu()? - cpu) / IDLE.as_secs_f64());
        println!("| {sleeping} | {to_start:.0} µs | {bytes:.0} | {idle:.0} µs |");
    }
    Ok(())
}
