//! Fixtures of the Tasks extension.

use std::time::Duration;

use mrtr::{Args, Context, Elicit, Error, Resolve, Result, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::sleep;

use super::asking::fields;

#[derive(Clone, Deserialize, JsonSchema)]
struct Name {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Computation {
    #[serde(default)]
    seconds: f64,
    #[serde(default)]
    label: String,
}

#[derive(Deserialize, JsonSchema)]
struct File {
    #[serde(default)]
    filename: String,
}

async fn slow_compute(Args(args): Args<Computation>, ctx: Context) -> Result<String> {
    let time = Duration::try_from_secs_f64(args.seconds).map_err(|_| Error::new("`seconds` is out of range."))?;
    tokio::select! {
        () = sleep(time) => Ok(format!("Computed {}", args.label)),
        () = ctx.cancelled() => Err(Error::new("The computation stopped.")),
    }
}

async fn failing_job() -> Result<()> {
    sleep(Duration::from_secs(1)).await;
    Err(Error::new("The job failed, as it always does."))
}

async fn protocol_error_job() -> Result<()> {
    panic!("the fixture's panic");
}

async fn confirm_delete(Args(File { filename }): Args<File>, ctx: Context) -> Result<String> {
    let answer = ctx.ask("confirm", fields(&format!("Delete {filename}?"), "boolean", &["confirm"])).await?;
    Ok(format!("{} {filename}", if answer["confirm"] == true { "Deleted" } else { "Kept" }))
}

async fn multi_input(ctx: Context) -> Result<String> {
    let (name, confirm) = tokio::try_join!(
        ctx.ask("name", fields("What is your name?", "string", &["name"])),
        ctx.ask("confirm", fields("Go on?", "boolean", &["confirm"])),
    )?;
    Ok(format!("Got {name} and {confirm}"))
}

fn hello(Name { name }: Name) -> String {
    format!("Hello, {name}!")
}

/// Each scenario expects a task of its own, though some call with the same arguments.
pub fn tools() -> Vec<Tool> {
    let tasks = [
        Tool::new("slow_compute", slow_compute).task(),
        Tool::new("failing_job", failing_job).task_needing_extension(),
        Tool::new("protocol_error_job", protocol_error_job).task(),
        Tool::new("confirm_delete", confirm_delete).task(),
        Tool::new("multi_input", multi_input).task(),
        Tool::new("test_tool_with_task", |Resolve(name): Resolve<Name>| async { hello(name) })
            .resolver("user_name", || async { Ok(Elicit::<Name>::form("What is your name?")) })
            .task_needing_extension(),
    ];
    let greet = Tool::new("greet", |Args(name): Args<Name>| async { hello(name) });
    tasks.into_iter().map(|tool| tool.notice_repeats(false)).chain([greet]).collect()
}
