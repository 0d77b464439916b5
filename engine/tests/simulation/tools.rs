//! Three tools. Each effect returns a number that no other has, and passes it on, so that two
//! runners that disagree show in what they do and say.

use std::{sync::Weak, time::Duration};

use mrtr::{Confirmed, Context, Elicit, Resolve, Result, Server, ServerBuilder, State, Tool};

use crate::World;

pub const TOOLS: [&str; 3] = ["plain", "steps", "resumable"];

#[derive(Debug)]
pub struct Effect {
    pub call: String,
    pub name: &'static str,
    pub key: String,
    /// The number of the effect before it.
    pub input: usize,
}

async fn act(world: &Weak<World>, ctx: &Context, name: &'static str, key: &str, input: usize) -> Result<usize> {
    let world = world.upgrade().unwrap();
    let number = {
        let mut effects = world.effects.lock();
        effects.push(Effect { call: ctx.call_id().unwrap().into(), name, key: key.into(), input });
        effects.len()
    };
    let ms = world.roll(|random| random.choice([0, 30, 700, 4000]).unwrap());
    tokio::time::sleep(Duration::from_millis(ms)).await;
    Ok(number)
}

async fn plain(_: Resolve<Confirmed>, State(world): State<Weak<World>>, ctx: Context) -> Result<String> {
    Ok(act(&world, &ctx, "a", "", 0).await?.to_string())
}

async fn steps(_: Resolve<Confirmed>, State(world): State<Weak<World>>, ctx: Context) -> Result<String> {
    let a = ctx.step("a", |step| act(&world, &ctx, "a", step.key(), 0)).await?;
    let b = ctx.step("b", |step| act(&world, &ctx, "b", step.key(), a)).await?;
    ctx.confirm("second", format!("After {b}?")).await?;
    Ok(ctx.step("c", |step| act(&world, &ctx, "c", step.key(), b)).await?.to_string())
}

/// The question is the call's id, by which the clients know which effects are theirs.
async fn first(ctx: Context) -> Result<Elicit<Confirmed>> {
    Ok(Elicit::confirm(ctx.call_id().unwrap()))
}

pub fn server(world: Weak<World>) -> ServerBuilder {
    Server::builder("simulated", "1")
        .state(world)
        .resolver("first", first)
        .tool(Tool::new("plain", plain))
        .tool(Tool::new("steps", steps))
        .tool(Tool::new("resumable", steps).resumable())
}
