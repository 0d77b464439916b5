//! The tools that retry, undo and wait.

use std::time::Duration;

use mrtr::{Args, Confirmed, Context, Elicit, Error, Resolve, Result, Retries, Reviewers, State, Tool, Undo};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    effects::Effects,
    tools::{Id, Note, Slow, approval},
};

#[derive(Deserialize, JsonSchema)]
struct Flaky {
    id: String,
    #[serde(default)]
    failures: u32,
}

async fn quote(Args(Id { id }): Args<Id>, State(effects): State<Effects>, ctx: Context) -> Result<String> {
    let rows = effects.rows(&id)?;
    ctx.confirm("approval", format!("Charge {rows}?")).await?;
    ctx.step("reserve", |_| async { effects.log(&id, "reserve") }).await?;
    let _: Note = ctx.elicit("note", "Add a note?").await?;
    ctx.step("charge", |_| async { effects.log(&id, &format!("charge {rows}")) }).await?;
    Ok(format!("charged {rows}"))
}

async fn pay(
    Args(args): Args<Flaky>,
    _: Resolve<Confirmed>,
    State(effects): State<Effects>,
    ctx: Context,
) -> Result<&'static str> {
    let (pause, mut tries) = (Duration::from_millis(50), 0);
    ctx.step_with_retries("pay", Retries::tries(4).backoff(pause, pause), |step| {
        tries += 1;
        let reply = if tries > args.failures { Ok(()) } else { Err(Error::outcome_unknown("The bank did not reply.")) };
        std::future::ready(effects.log(&args.id, &format!("pay {}", step.key())).and(reply))
    })
    .await?;
    Ok("paid")
}

async fn book(Args(Id { id }): Args<Id>, State(effects): State<Effects>, ctx: Context) -> Result<&'static str> {
    for (name, value) in [("room", 1), ("car", 2)] {
        ctx.step(name, |_| async { effects.log(&id, name).map(|()| value) }).await?;
    }
    ctx.confirm("approval", format!("Book {id}?")).await?;
    Ok("booked")
}

async fn cancel(undo: Undo<u32>, Args(Id { id }): Args<Id>, State(effects): State<Effects>) -> Result<()> {
    effects.log(&id, &format!("undo {} {}", undo.step(), undo.value()))
}

async fn deploy(
    Args(args): Args<Slow>,
    _: Resolve<Confirmed>,
    State(effects): State<Effects>,
    ctx: Context,
) -> Result<String> {
    let ci = ctx.event::<String>("ci").await?;
    ctx.step("build", |_| async { effects.log(&args.id, ci.token()) }).await?;
    ctx.sleep("soak", Duration::from_millis(args.delay_ms)).await?;
    let report = format!("deployed {}", ci.wait().await?);
    ctx.step("deploy", |_| async { effects.log(&args.id, &report) }).await?;
    Ok(report)
}

async fn release(Args(Id { id }): Args<Id>, State(effects): State<Effects>, ctx: Context) -> Result<&'static str> {
    let reviewers = Reviewers::group("sre").and(Reviewers::group("security"));
    ctx.ask("approval", Elicit::confirm(format!("Release {id}?")).reviewed_by(reviewers)).await?;
    effects.log(&id, "released").map(|()| "released")
}

pub fn tools() -> [Tool; 5] {
    [
        Tool::new("quote", quote),
        Tool::new("pay", pay).resolver("approval", approval),
        Tool::new("book", book).undo("room", cancel).undo("car", cancel),
        Tool::new("deploy", deploy).resolver("approval", approval).resumable(),
        Tool::new("release", release),
    ]
}
