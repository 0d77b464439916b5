//! Reviewers, operators, and the tools that need them.

use mrtr::oversight::{Call, CallFilter, Inbox, Operator, Review};

use super::*;

pub fn finance(quorum: u32) -> Reviewers {
    Reviewers::group("finance").quorum(quorum)
}

async fn two_of_finance(State(world): State<World>) -> Result<Elicit<Confirmed>> {
    Ok(Elicit::confirm(format!("Pay {}?", world.rows())).reviewed_by(finance(2)))
}

async fn payout(Resolve(approved): Resolve<Confirmed>, State(world): State<World>) -> String {
    world.log(format!("paid {}", world.rows()));
    let mut approvers = approved.approvers().to_vec();
    approvers.sort();
    format!("paid by {}", approvers.join(" "))
}

/// Confirms, runs a step, has one of finance review it, and runs another.
pub async fn refund(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> Result<&'static str> {
    ctx.step("hold", |_| world.act("hold")).await?;
    ctx.ask("manager", Elicit::confirm("Refund?").reviewed_by(finance(1))).await?;
    ctx.step("refund", |_| world.act("refund")).await?;
    Ok("refunded")
}

pub fn payout_tool(name: &str) -> Tool {
    Tool::new(name, payout).resolver("approval", two_of_finance)
}

pub fn reviews(server: ServerBuilder) -> ServerBuilder {
    server.reviews().tool(payout_tool("payout")).tool(Tool::new("refund", refund))
}

/// She is in finance herself.
pub fn ada_on(fleet: &Fleet<'_>, version: ProtocolVersion) -> Client {
    fleet.client(version).with_principal(Principal::new("ada").with_client("desktop").with_groups(["finance"]))
}

/// Calls a tool whose first question is a review.
pub async fn at_review(client: &Client, tool: &str) -> Round {
    let round = client.begin(tool, table()).await.follow().await;
    round.review();
    round
}

pub fn inbox_of(fleet: &Fleet<'_>, replica: usize, user: &str) -> Inbox {
    fleet.server(replica).inbox(&Principal::new(user).with_groups(["finance"]))
}

/// Every page of an inbox.
pub async fn open_reviews(inbox: &Inbox) -> Vec<Review> {
    let (mut reviews, mut cursor) = (Vec::new(), None);
    loop {
        let page = inbox.list(cursor.as_deref()).await.unwrap();
        reviews.extend_from_slice(page.items());
        let Some(next) = page.next() else { return reviews };
        cursor = Some(next.to_owned());
    }
}

pub fn on_call(fleet: &Fleet<'_>, replica: usize) -> Operator {
    fleet.server(replica).operator(&Principal::new("ops"))
}

/// Every page of a list.
pub async fn listed(operator: &Operator, filter: CallFilter) -> Vec<Call> {
    let (mut calls, mut cursor) = (Vec::new(), None);
    loop {
        let page = operator.calls(&filter, cursor.as_deref()).await.unwrap();
        calls.extend_from_slice(page.items());
        let Some(next) = page.next() else { return calls };
        cursor = Some(next.to_owned());
    }
}

pub async fn only_call(operator: &Operator) -> Call {
    let [call] = listed(operator, CallFilter::default()).await.try_into().unwrap();
    call
}

pub fn both() -> Answer {
    Answer::approved_by(["bea", "cal"])
}
