//! The tools on mrtr.

use std::net::SocketAddr;

use mrtr::{
    Args, Confirmed, Context, Elicit, Resolve, Result, Server, ServerBuilder, State, Tool, ToolCall,
    store::{self, Encrypted},
};
use tokio_util::sync::CancellationToken;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Records {
    id: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[expect(dead_code, reason = "only its size matters")]
struct File {
    id: String,
    text: String,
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

/// Shows all of the arguments, as a guard does.
async fn show_all(call: ToolCall) -> Result<Elicit<Confirmed>> {
    Ok(Elicit::confirm(call.question()))
}

async fn form(_: Args<File>, ctx: Context) -> Result<&'static str> {
    ctx.elicit::<String>("note", "Add a note?").await?;
    Ok("deleted 10")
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

/// Runs its steps, says so, and never ends.
async fn endless(
    Args(args): Args<Steps>,
    State(has_run_its_steps): State<CancellationToken>,
    ctx: Context,
) -> Result<()> {
    for step in 0..args.steps {
        ctx.step(format!("step {step}"), |_| async { Ok(step) }).await?;
    }
    has_run_its_steps.cancel();
    ctx.report_progress(1.0, None, Some("Copying row 00000001")).await;
    std::future::pending().await
}

pub fn builder(has_run_its_steps: CancellationToken) -> ServerBuilder {
    crate::steps::tools()
        .into_iter()
        .fold(Server::builder("bench", "1.0"), ServerBuilder::tool)
        .state(has_run_its_steps)
        .tool(Tool::new("delete_records", delete_records).resolver("approval", approval))
        .tool(Tool::new("read", |_: Args<Records>| async { "deleted 10" }).read_only(true))
        .tool(
            Tool::new("write", |_: Args<File>, _: Resolve<Confirmed>| async { "deleted 10" })
                .resolver("approval", show_all),
        )
        .tool(Tool::new("append", |_: Args<File>| async { "deleted 10" }))
        .tool(Tool::new("form", form))
        .tool(Tool::new("process_id", || async { std::process::id().to_string() }).read_only(true))
        .tool(Tool::new("long", long))
        .tool(Tool::new("endless", endless).task().resumable())
}

#[derive(clap::Args)]
pub struct Options {
    address: SocketAddr,
    /// `memory`, or a store's URL
    store: String,
    /// Encrypt the store
    #[arg(long)]
    encrypt: bool,
}

pub async fn serve(options: Options) -> Result<()> {
    let store = store::open(&options.store).await?;
    let builder = builder(CancellationToken::new());
    let builder = match options.encrypt {
        true => builder.store(Encrypted::new(store, "1".repeat(64).parse()?)),
        false => builder.store(store),
    };
    Ok(mrtr::serve_http(builder.build()?, options.address).await?)
}

pub async fn serve_stdio() -> Result<()> {
    Ok(mrtr::serve_stdio(builder(CancellationToken::new()).build()?).await?)
}
