//! An existing rmcp server that adopts mrtr for one tool.
//!
//! ```sh
//! mrtr call --stdio 'cargo run -q --features rmcp-3 --example adopt_rmcp' drop_table table=orders
//! ```
//!
//! On a fleet, give the mrtr server a Redis store, and modern clients need nothing more. Legacy
//! clients are asked through your server's own sessions, so they need sticky routing by
//! `Mcp-Session-Id`; rmcp's `SessionStore` is no substitute, since its request ids restart on each
//! replica. Serve with `mrtr::HttpService` to be rid of that need.

use mrtr::{Args, Context, Result, Server, Tool, quote};
use rmcp::{ServerHandler, ServiceExt, handler::server::tool::ToolRouter, tool, tool_handler, tool_router};

struct Admin {
    tools: ToolRouter<Self>,
}

#[tool_router]
impl Admin {
    /// Lists the tables.
    #[tool]
    fn list_tables(&self) -> String {
        "orders, customers".into()
    }
}

#[tool_handler(router = self.tools)]
impl ServerHandler for Admin {}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Table {
    table: String,
}

async fn drop_table(Args(Table { table }): Args<Table>, ctx: Context) -> Result<String> {
    let question = mrtr::Elicit::confirm(format!("Drop {}?", quote(&table))).require_text(&table);
    ctx.ask("approval", question).await?;
    Ok(format!("Would drop {}, in call {}", quote(&table), ctx.call_id().unwrap_or_default()))
}

#[tokio::main]
async fn main() -> Result<()> {
    let mrtr = Server::builder("admin", "1.0").tool(Tool::new("drop_table", drop_table)).build()?;
    let admin = Admin { tools: Admin::tool_router() + mrtr::rmcp_3::tool_router(&mrtr) };

    admin.serve(rmcp::transport::stdio()).await?.waiting().await?;
    mrtr.shutdown().await;
    Ok(())
}
