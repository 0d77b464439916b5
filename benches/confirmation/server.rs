//! The tools on mrtr.

use std::{net::SocketAddr, time::Duration};

use mrtr::{Args, Confirmed, Context, Elicit, RedisStore, Resolve, Result, Server, ServerBuilder, State, Tool};
use tokio_util::sync::CancellationToken;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Records {
    id: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Length {
    questions: u32,
}

async fn approval(Args(records): Args<Records>) -> Result<Elicit<Confirmed>> {
    Ok(Elicit::confirm(format!("Delete 10 rows from {}?", records.id)))
}

async fn delete_records(_: Args<Records>, _: Resolve<Confirmed>) -> &'static str {
    "deleted 10"
}

/// Ten steps before each question.
async fn long(Args(length): Args<Length>, ctx: Context) -> Result<&'static str> {
    for question in 0..length.questions {
        for step in 0..10 {
            ctx.step(format!("step {question}.{step}"), |_| async { Ok(step) }).await?;
        }
        ctx.confirm(format!("question {question}"), "Go on?").await?;
    }
    Ok("deleted 10")
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Steps {
    steps: u32,
}

/// Runs its steps, says so, and then reports progress for ever.
async fn endless(
    Args(args): Args<Steps>,
    State(has_run_its_steps): State<CancellationToken>,
    ctx: Context,
) -> Result<()> {
    for step in 0..args.steps {
        ctx.step(format!("step {step}"), |_| async { Ok(step) }).await?;
    }
    has_run_its_steps.cancel();
    for row in 0_u32.. {
        ctx.report_progress(row.into(), None, Some(&format!("Copying row {row:08}"))).await;
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}

pub fn builder(has_run_its_steps: CancellationToken) -> ServerBuilder {
    Server::builder("bench", "1.0")
        .state(has_run_its_steps)
        .tool(Tool::new("delete_records", delete_records).resolver("approval", approval))
        .tool(Tool::new("read", |_: Args<Records>| async { "deleted 10" }).read_only(true))
        .tool(Tool::new("long", long))
        .tool(Tool::new("endless", endless).task().resumable())
}

pub async fn serve(address: SocketAddr, store: &str) -> Result<()> {
    let mut builder = builder(CancellationToken::new());
    if store != "memory" {
        builder = builder.store(RedisStore::connect(store).await?);
    }
    Ok(mrtr::serve_http(builder.build()?, address).await?)
}

pub async fn serve_stdio() -> Result<()> {
    Ok(mrtr::serve_stdio(builder(CancellationToken::new()).build()?).await?)
}
