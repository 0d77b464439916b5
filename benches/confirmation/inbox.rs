//! How long a reviewer's inbox takes to open, by the number of reviews in it. The replica is in this process.

use std::{sync::Arc, time::Instant};

use futures::{StreamExt, stream};
use mrtr::{
    Confirmed, Elicit, Principal, ProtocolVersion, RedisStore, Resolve, Result, Reviewers, Server, ServerBuilder, Tool,
    oversight::Inbox,
};
use mrtr_testing::Fleet;
use serde_json::json;

use crate::{
    contestant::{TURNS, median},
    process::Process,
};

const PER_TURN: usize = 50;
const PAGE: usize = 50;

fn server() -> ServerBuilder {
    let approval = || async { Ok(Elicit::confirm("Pay?").reviewed_by(Reviewers::group("finance"))) };
    let pay = Tool::new("pay", async |_: Resolve<Confirmed>| "paid").resolver("approval", approval);
    Server::builder("bench", "1.0").reviews().tool(pay)
}

/// Each is the call of another user.
async fn open_reviews(fleet: &Fleet<'_>, count: usize) {
    let open = async |nth| {
        let client = fleet.client(ProtocolVersion::V2026_07_28).with_tasks();
        let task = client.with_principal(Principal::new(format!("user{nth}"))).begin("pay", json!({})).await;
        assert!(task.task_id().is_some(), "no task: {task:?}");
    };
    stream::iter(0..count).for_each_concurrent(16, open).await;
}

/// Returns the microseconds that one opening takes.
async fn turn(inbox: &Inbox) -> Result<f64> {
    let since = Instant::now();
    for _ in 0..PER_TURN {
        assert_eq!(inbox.list(None).await?.items().len(), PAGE);
    }
    Ok(since.elapsed().as_secs_f64() * 1e6 / PER_TURN as f64)
}

pub async fn opening() -> Result<()> {
    let mut all = Vec::new();
    for waiting in [100, 100_000] {
        let redis = Process::redis()?;
        let fleet = Fleet::with_store(1, Arc::new(RedisStore::connect(redis.redis_url()).await?), server);
        open_reviews(&fleet, waiting).await;
        let inbox = fleet.server(0).inbox(&Principal::new("bea").with_groups(["finance"]));
        turn(&inbox).await?;
        all.push((waiting, inbox, Vec::new(), (fleet, redis)));
    }
    for _ in 0..TURNS {
        for (_, inbox, times, _) in &mut all {
            times.push(turn(inbox).await?);
        }
    }
    println!("\n| Open reviews | Time to the first page | Against the first |\n|---|---|---|");
    for (waiting, _, times, _) in &all {
        let ratios: Vec<_> = times.iter().zip(&all[0].2).map(|(own, first)| own / first).collect();
        println!("| {waiting} | {:.2} ms | {:.2}× |", median(times) / 1000.0, median(&ratios));
    }
    Ok(())
}
