//! What someone on call can see and do.

mod blocks;
mod finding;
mod history;
mod listing;
mod revoking;
mod settling;

use std::time::Duration;

use mrtr::oversight::{Call, CallFilter, CallOutcome, CallState, Operator, OperatorError};
use tokio::time::sleep;

use crate::support::*;

/// Runs until it is told to stop, or the world's gate is opened.
async fn copy(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> Result<&'static str> {
    ctx.step("lock", |_| world.act("lock")).await?;
    world.log("begin");
    ctx.report_progress(1.0, Some(2.0), None).await;
    tokio::select! {
        () = world.pass_gate() => ctx.step("finish", |_| world.act("finish")).await.map(|()| "copied"),
        () = ctx.cancelled() => Err(Error::new("Half of it was copied.")),
    }
}

const COPIES: [&str; 4] = ["copy", "copy_resumably", "copy_as_task", "copy_as_resumable_task"];

fn copies(server: ServerBuilder) -> ServerBuilder {
    reviews(server)
        .tool(Tool::new(COPIES[0], copy))
        .tool(Tool::new(COPIES[1], copy).resumable())
        .tool(Tool::new(COPIES[2], copy).task())
        .tool(Tool::new(COPIES[3], copy).task().resumable())
}

/// Approves a call on replica 0, and returns its question and its request once it is running.
async fn start(backend: &Backend, fleet: &Fleet<'_>, tool: &str) -> (Round, tokio::task::JoinHandle<Round>) {
    backend.world.take_effects();
    let asked = ada_on(fleet, MODERN).on(0).begin(tool, table()).await;
    let running = in_background(&asked, Answer::yes());
    backend.world.has_logged("begin").await;
    (asked, running)
}

async fn in_state(operator: &Operator, state: CallState) -> Vec<Call> {
    listed(operator, CallFilter::default().state(state)).await
}

async fn only_one(operator: &Operator, state: CallState) -> Call {
    let [call] = in_state(operator, state).await.try_into().unwrap();
    call
}
