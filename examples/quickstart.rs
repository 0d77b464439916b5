//! A stdio server whose tool confirms first.

use mrtr::{Args, Confirmed, Elicit, Resolve, Result, Server, Tool, quote};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Table {
    /// The table to empty.
    table: String,
}

async fn approval(Args(args): Args<Table>) -> Result<Elicit<Confirmed>> {
    Ok(Elicit::confirm(format!("Delete every row from {}?", quote(&args.table))))
}

// Runs only after a yes, and at most once for that yes.
async fn delete_rows(Args(args): Args<Table>, _: Resolve<Confirmed>) -> String {
    format!("Would delete every row from {}", quote(&args.table))
}

#[tokio::main]
async fn main() -> Result<()> {
    let tool = Tool::new("delete_rows", delete_rows)
        .description("Deletes every row of a table")
        .destructive(true)
        .resolver("approval", approval);
    let server = Server::builder("quickstart", "1.0").tool(tool).build()?;
    Ok(mrtr::serve_stdio(server).await?)
}
