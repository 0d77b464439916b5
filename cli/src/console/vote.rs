//! `mrtr approve` and `mrtr reject`.

use serde_json::{Value, json};

use super::{
    address::{Kind, encode},
    api::Api,
    options::{Approve, Reject},
    reply::Document,
    reviews,
    shapes::Review,
};
use crate::{
    Stop,
    terminal::{self, text},
};

pub async fn approve(options: &Approve) -> Result<bool, Stop> {
    let (api, id) = Api::for_item(&options.console, Kind::Review, &options.id)?;
    let review: Review = api.get(&id).await?.fields;
    if !review.is_open() {
        return Err(closed(&review));
    }
    consent(options, &review)?;
    // A review whose terms change gets a new id, so this vote can count only for what was shown.
    let seen = (!options.yes).then(|| review.votes.iter().filter(|vote| vote.approved).count());
    let voted = cast(&api, &review.id, "approve", &json!({"reason": options.reason, "approvals_seen": seen})).await?;
    voted.print(options.console.json, |review| format!("Your approval is recorded. {}", after_approval(review)));
    Ok(true)
}

pub async fn reject(options: &Reject) -> Result<bool, Stop> {
    let (api, id) = Api::for_item(&options.console, Kind::Review, &options.id)?;
    let voted = cast(&api, &id, "reject", &json!({"reason": options.reason})).await?;
    voted.print(options.console.json, |review| {
        format!("Review {} is rejected. One rejection is final.", text::name(&review.id))
    });
    Ok(true)
}

async fn cast(api: &Api, id: &str, action: &str, body: &Value) -> Result<Document<Review>, Stop> {
    match api.post(&[id, action], body).await {
        // A refusal does not name the successor of a replaced review, so fetch the review, which does.
        Err(Stop::Failed(refusal)) => match api.get::<Review>(id).await {
            Ok(review) if !review.fields.is_open() => Err(closed(&review.fields)),
            _ => Err(Stop::Failed(refusal)),
        },
        outcome => outcome,
    }
}

fn closed(review: &Review) -> Stop {
    let next = review.replaced_by.as_ref().unwrap_or(&review.id);
    let which = if review.replaced_by.is_some() { "the new one" } else { "it" };
    Stop::Failed(format!(
        "this review is no longer open, so no vote was cast. It is {}.\nRead {which} with `mrtr reviews {}`.",
        review.standing(),
        encode(next)
    ))
}

/// Shows the review, and returns only if it is to be approved.
fn consent(options: &Approve, review: &Review) -> Result<(), Stop> {
    let mut sheet = reviews::sheet(review);
    let asks = !options.yes && terminal::is_interactive();
    if asks {
        // Long arguments can scroll the start away, so this says again whose call it is, and how much there is.
        let (height, user, tool) = (sheet.height(), text::name(&review.user), text::name(&review.tool));
        let server = review.server.as_ref().map(|server| format!(" on {}", text::name(server))).unwrap_or_default();
        sheet.heading(&format!("{} above: {user} asks to run {tool}{server}.", text::count(height, "line")));
        // Among several groups, an approval may count for none.
        let (is, at_least) = if review.groups.len() > 1 { ("may be", "at least ") } else { ("is", "") };
        sheet.item(&match review.approvals_needed() {
            0 | 1 => format!("Yours {is} the deciding vote: it can then run with exactly these arguments."),
            needed => format!("After yours, it needs {at_least}{}.", text::count(needed - 1, "more approval")),
        });
    }
    // The review goes where the question does, so that redirecting the output cannot hide it.
    let show = if asks || options.console.json { terminal::note } else { terminal::print };
    show(&format!("{}\n", sheet.text()));
    if options.yes {
        Ok(())
    } else if !asks {
        Err(Stop::Usage("there is no terminal to ask in, so nothing was approved; add --yes to approve".into()))
    } else if terminal::says_yes("Approve?") {
        Ok(())
    } else {
        Err(Stop::Usage("nothing was approved".into()))
    }
}

fn after_approval(review: &Review) -> String {
    match review.state.as_str() {
        "open" => format!(
            "It needs {} ({}).\nUntil it is decided, you can still reject it with `mrtr reject {}`.",
            text::count(review.approvals_needed(), "more approval"),
            review.tally(),
            encode(&review.id)
        ),
        "approved" => format!("The quorum is reached ({}), so the review is approved.", review.tally()),
        _ => format!("The review is now {}.", review.standing()),
    }
}
