//! mrtr tools inside a server that is written with version 3 of rmcp.

use mrtr_engine::Server;
use rmcp::handler::server::tool::{ToolCallContext, ToolRoute, ToolRouter};

use crate::exchange::Exchange;

/// The server's tools as they are now, to merge with your own: `Self::tool_router() +
/// mrtr::rmcp_3::tool_router(&server)`.
///
/// Calls get every guarantee, guard, switch and visibility predicate. Lists, sessions and shutdown
/// stay your server's: it lists hidden and switched-off tools too, and should call
/// [`Server::shutdown`] before it exits.
///
/// A legacy client is asked through your server's own session, so on a fleet it needs sticky
/// routing by `Mcp-Session-Id`. Do not use rmcp's `SessionStore` for that: request ids restart on
/// each replica, so that one question's answer can reach another.
pub fn tool_router<S: Send + Sync + 'static>(server: &Server) -> ToolRouter<S> {
    server.__replica().tools().into_iter().fold(ToolRouter::new(), |router, tool| {
        let replica = server.__replica().clone();
        router.with_route(ToolRoute::new_dyn(tool, move |call: ToolCallContext<'_, S>| {
            let replica = replica.clone();
            Box::pin(async move {
                let exchange = Exchange::new(&replica, None, call.request_context);
                exchange.call_tool(call.name.into(), call.arguments, call.request_state, call.input_responses).await
            })
        }))
    })
}
