//! The shop's server. A small refund is confirmed in the chat, and a large one by two managers.

use std::{fmt, sync::Arc};

use mrtr::{Args, Confirmed, Elicit, Resolve, Result, Reviewers, Server, ServerBuilder, State, Tool, quote};
use parking_lot::Mutex;

pub const MANAGERS: &str = "managers";
const LARGE_CENTS: u64 = 50_000;

/// The refunds that have been paid.
pub type Ledger = Arc<Mutex<Vec<Refund>>>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Refund {
    /// The order's number.
    order: String,
    /// The amount, in US cents.
    cents: u64,
    /// Why the customer should get it.
    reason: String,
}

impl fmt::Display for Refund {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${}.{:02} for order {}", self.cents / 100, self.cents % 100, quote(&self.order))
    }
}

async fn approval(Args(refund): Args<Refund>) -> Result<Elicit<Confirmed>> {
    let question = Elicit::confirm(format!("Refund {refund}?"));
    Ok(if refund.cents < LARGE_CENTS { question } else { question.reviewed_by(Reviewers::group(MANAGERS).quorum(2)) })
}

// Runs only once the refund is approved, with the arguments that the managers saw, and at most once.
async fn refund(Args(refund): Args<Refund>, Resolve(approval): Resolve<Confirmed>, ledger: State<Ledger>) -> String {
    println!("The shop pays {refund}. Its books say: {}", refund.reason.escape_debug());
    let report = format!("Refunded {refund}, approved by {}.", approval.approvers().join(" and "));
    ledger.0.lock().push(refund);
    report
}

pub fn server(ledger: Ledger) -> ServerBuilder {
    let tool = Tool::new("refund", refund).description("Refunds an order").resolver("approval", approval);
    Server::builder("shop", "1.0").reviews().state(ledger).tool(tool)
}
