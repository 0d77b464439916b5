//! The tool on mrtr.

use std::net::SocketAddr;

use mrtr::{Args, Confirmed, Context, Elicit, RedisStore, Resolve, Result, Server, Tool};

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

pub async fn serve(address: SocketAddr, store: &str) -> Result<()> {
    let mut builder = Server::builder("bench", "1.0")
        .tool(Tool::new("delete_records", delete_records).resolver("approval", approval))
        .tool(Tool::new("long", long));
    if store != "memory" {
        builder = builder.store(RedisStore::connect(store).await?);
    }
    Ok(mrtr::serve_http(builder.build()?, address).await?)
}
