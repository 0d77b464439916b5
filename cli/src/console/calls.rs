//! `mrtr calls`, `mrtr revoke` and `mrtr settle`, which are for operators.

use serde::Deserialize;
use serde_json::json;

use super::{
    address::{Kind, encode},
    api::Api,
    listing::Listing,
    options::{Calls, Revoke, Settle},
    reply::Document,
    reviews,
    shapes::Call,
    sheet::Sheet,
    time,
};
use crate::{
    Stop,
    terminal::{self, table::table, text},
};

pub async fn run(options: &Calls) -> Result<bool, Stop> {
    let Some(id) = &options.id else { return list(options).await };
    let (api, id) = Api::for_item(&options.console, Kind::Call, id)?;
    api.get(&id).await?.print(options.console.json, |call| sheet(call).text());
    Ok(true)
}

#[derive(Deserialize)]
struct Revoked {
    revoked: usize,
}

pub async fn revoke(options: &Revoke) -> Result<bool, Stop> {
    let (console, mut body) = (&options.console, json!({"reason": options.reason}));
    match &options.id {
        Some(id) => {
            let (api, id) = Api::for_item(console, Kind::Call, id)?;
            api.post(&[&id, "revoke"], &body).await?.print(console.json, aftermath);
        }
        None => {
            options.filter.fields().into_iter().for_each(|(name, value)| body[name] = value.into());
            let done = Api::for_list(console, Kind::Call)?.post(&["revoke"], &body).await?;
            done.print(console.json, |Revoked { revoked }| {
                format!("{} revoked. One that was running is only asked to stop.", text::count(*revoked, "call"))
            });
        }
    }
    Ok(true)
}

pub async fn settle(options: &Settle) -> Result<bool, Stop> {
    let (api, id) = Api::for_item(&options.console, Kind::Call, &options.id)?;

    let settled = api.post(&[&id, "settle"], &json!({"note": options.note, "undo": options.undo})).await?;
    settled.print(options.console.json, if options.undo { aftermath_with_undos } else { aftermath });
    Ok(true)
}

async fn list(options: &Calls) -> Result<bool, Stop> {
    let mut filters = options.filter.fields();
    filters.extend(options.outcome.as_deref().map(|outcome| ("outcome", outcome)));
    let listing = Listing::<Call>::gather(&Api::for_list(&options.console, Kind::Call)?, &filters).await?;
    let if_empty = if filters.is_empty() { "There are no stored calls." } else { "No stored call matches." };
    let is_whole = listing.print(options.console.json, if_empty, tabulate);
    if let Some(awaiting @ 1..) = listing.awaiting.filter(|_| options.outcome.is_none() && !options.console.json) {
        terminal::note(&format!(
            "Awaiting an operator: {}. Add --outcome unknown to list only those.",
            text::count(awaiting, "call")
        ));
    }
    Ok(is_whole)
}

fn aftermath(call: &Call) -> String {
    let (id, tool) = (encode(&call.id), text::name(&call.tool));
    match call.outcome.as_deref() {
        Some(outcome @ ("revoked" | "settled")) => format!("Call {id} of {tool} is {outcome}."),
        Some(outcome) => {
            format!("Call {id} of {tool} was asked to stop, and has ended. Its outcome is: {}.", text::name(outcome))
        }
        None => format!(
            "Call {id} of {tool} is running, so it was only asked to stop, and may still succeed.\n\
             See how it ends with `mrtr calls {id}`."
        ),
    }
}

fn aftermath_with_undos(call: &Call) -> String {
    format!("{}\nIts undos will now run. See how they end with `mrtr calls {}`.", aftermath(call), encode(&call.id))
}

fn tabulate(calls: &[Document<Call>]) -> String {
    let rows = calls.iter().map(|Document { fields: call, .. }| {
        [
            text::name(&call.id),
            call.standing(),
            time::exact(call.created_at.as_deref()),
            super::reviews::server(&call.server),
            text::name(&call.tool),
            call.user.as_deref().map_or_else(|| "-".into(), text::name),
            call.arguments.as_ref().map_or_else(|| "-".into(), |it| text::count_gaps(&text::escape_hidden(it.get()))),
        ]
    });
    table(["ID", "STATE", "BEGAN", "SERVER", "TOOL", "USER", "ARGUMENTS"], rows)
}

fn sheet(call: &Call) -> Sheet {
    let mut sheet = Sheet::new();
    sheet.fact("Call", &format!("{}{}", text::name(&call.id), if call.task { " (a task)" } else { "" }));
    sheet.fact("State", &call.standing());
    let caller = call.user.as_deref().map(|user| text::caller(user, call.client.as_deref(), call.tenant.as_deref()));
    sheet.fact("Caller", caller.as_deref().unwrap_or("not signed in"));
    sheet.fact("Server", &super::reviews::server(&call.server));
    sheet.fact("Tool", &text::name(&call.tool));
    sheet.fact("Began", &time::exact(call.created_at.as_deref()));
    call.rule.iter().for_each(|rule| sheet.fact("Rule", &text::line(rule)));
    call.waiting_for.iter().for_each(|awaited| sheet.fact("Awaits", &text::line(awaited)));
    if let Some(failure) = &call.failure {
        sheet.heading("It ended with:");
        sheet.quotation(failure);
    }
    if call.state == "interrupted" || call.outcome.as_deref() == Some("unknown") {
        sheet.heading("Some or all of its effects may have happened, whichever steps are shown.");
    }
    if call.can_be_undone {
        sheet.heading("It has steps that `mrtr settle --undo` can undo.");
    }
    if call.in_doubt {
        sheet.heading("The store may have lost some of its history, so it may have run further.");
    }
    if let Some(progress) = &call.progress {
        sheet.heading("Progress:");
        sheet.quotation(progress);
    }
    match &call.arguments {
        Some(arguments) => sheet.arguments(arguments),
        None => sheet.heading("Arguments: not stored"),
    }
    add_sections(&mut sheet, call);
    sheet
}

fn add_sections(sheet: &mut Sheet, call: &Call) {
    let (waits, questions): (Vec<_>, _) = call.questions.iter().partition(|it| matches!(&*it.kind, "sleep" | "event"));
    for (heading, awaited) in [("Open questions:", questions), ("Waiting for:", waits)] {
        add_section(sheet, heading, &awaited, |sheet, question| {
            sheet.item(&format!("{} ({})", text::name(&question.name), text::name(&question.kind)));
            sheet.quotation(question.message.as_deref().unwrap_or_default());
        });
    }
    add_section(sheet, "Steps:", &call.steps, |sheet, step| {
        sheet.item(&format!("{} ({})", text::name(&step.name), text::name(&step.state)));
    });
    for review in &call.reviews {
        sheet.heading(&format!("Review {}:", text::name(&review.id)));
        sheet.item(&format!("{}, with {}", text::name(&review.state), review.tally()));
        sheet.quotation(&review.question);
        sheet.quotation(review.note.as_deref().unwrap_or_default());
        reviews::add_votes(sheet, review);
    }
    add_section(sheet, "History:", &call.history, |sheet, happening| {
        sheet.item(&format!("{:20}  {}", time::exact(happening.at.as_deref()), text::line(&happening.headline)));
        sheet.quotation(happening.words.as_deref().unwrap_or_default());
    });
}

fn add_section<T>(sheet: &mut Sheet, heading: &str, items: &[T], add: impl Fn(&mut Sheet, &T)) {
    if !items.is_empty() {
        sheet.heading(heading);
    }
    for item in items {
        add(sheet, item);
    }
}
