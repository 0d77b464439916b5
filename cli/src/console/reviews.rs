//! `mrtr reviews`: reviews as a table, or one in full.

use super::{
    address::Kind, api::Api, listing::Listing, options::Reviews, reply::Document, shapes::Review, sheet::Sheet, time,
};
use crate::{
    Stop,
    terminal::{table::table, text},
};

pub async fn run(options: &Reviews) -> Result<bool, Stop> {
    let console = &options.console;
    let Some(id) = &options.id else {
        let state = options.decided.then_some("decided").or(options.own.then_some("own"));
        let filters = [("state", state), ("search", options.search.as_deref())];
        let filters: Vec<_> = filters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let listing = Listing::gather(&Api::for_list(console, Kind::Review)?, &filters).await?;
        if !filters.is_empty() {
            return Ok(listing.print(
                console.json,
                "No review matches.",
                if state.is_some() { tabulate_results } else { tabulate },
            ));
        }
        let groups = match listing.groups.as_deref() {
            None => String::new(),
            Some([]) => " Reviews are put to groups, and you are in none.".into(),
            Some(groups) => {
                format!(" Your groups: {}", Vec::from_iter(groups.iter().map(|it| text::name(it))).join(", "))
            }
        };
        return Ok(listing.print(console.json, &format!("There are no open reviews for you.{groups}"), tabulate));
    };
    let (api, id) = Api::for_item(console, Kind::Review, id)?;
    api.get(&id).await?.print(console.json, |review| sheet(review).text());
    Ok(true)
}

fn tabulate(reviews: &[Document<Review>]) -> String {
    let rows = reviews.iter().map(|Document { fields: review, .. }| {
        [
            text::name(&review.id),
            server(&review.server),
            text::name(&review.tool),
            text::name(&review.user),
            review.brief_tally(),
            time::until(review.expires_at.as_deref()),
            gist(review),
        ]
    });
    table(["ID", "SERVER", "TOOL", "USER", "VOTES", "LEFT", "MESSAGE"], rows)
}

fn tabulate_results(reviews: &[Document<Review>]) -> String {
    let rows = reviews.iter().map(|Document { fields: review, .. }| {
        [
            text::name(&review.id),
            server(&review.server),
            text::name(&review.tool),
            text::name(&review.user),
            text::name(&review.state),
            review.result(),
            gist(review),
        ]
    });
    table(["ID", "SERVER", "TOOL", "USER", "STATE", "CALL", "MESSAGE"], rows)
}

pub fn server(name: &Option<String>) -> String {
    name.as_deref().map_or_else(|| "-".into(), text::name)
}

/// A guard's message starts with the tool, which has a column of its own.
fn gist(review: &Review) -> String {
    let rest = review.message.strip_prefix(&(mrtr::may_it_run(&review.tool) + "\n"));
    text::line(rest.unwrap_or(&review.message))
}

pub fn sheet(review: &Review) -> Sheet {
    let mut sheet = Sheet::new();
    sheet.fact("Review", &text::name(&review.id));
    sheet.fact("State", &review.standing());
    sheet.fact("Caller", &text::caller(&review.user, review.client.as_deref(), review.tenant.as_deref()));
    sheet.fact("Server", &server(&review.server));
    sheet.fact("Tool", &text::name(&review.tool));
    sheet.fact("Call", &format!("{} ({})", text::name(&review.call), review.result()));
    if let Some(awaited) = review.waiting_for.as_ref().filter(|_| !review.is_open()) {
        sheet.fact("Awaits", &text::line(awaited));
    }
    sheet.fact("Opened", &time::exact(review.opened_at.as_deref()));
    if review.is_open() {
        let expiry = review.expires_at.as_deref();
        sheet.fact("Expires", &format!("{} ({} left)", time::exact(expiry), time::until(expiry)));
    }
    sheet.heading("Message:");
    sheet.quotation(&review.question);
    sheet.arguments(&review.arguments);
    // The note can say that the tool may already have run, so long arguments must not scroll it away.
    if let Some(note) = &review.note {
        sheet.heading("mrtr adds:");
        sheet.quotation(note);
    }
    sheet.heading(&format!("Votes: {}", review.tally()));
    add_votes(&mut sheet, review);
    sheet
}

pub fn add_votes(sheet: &mut Sheet, review: &Review) {
    for vote in &review.votes {
        let verdict = if vote.approved { "approved" } else { "rejected" };
        sheet.item(&format!("{}  {verdict} by {}", time::exact(vote.at.as_deref()), text::name(&vote.user)));
        sheet.quotation(vote.reason.as_deref().unwrap_or_default());
    }
}
