//! Approvals that users asked to have remembered.

use askama::Template;
use mrtr_engine::oversight::Grant;

use super::{Frame, Refused, Served, listing::Listing};
use crate::{html::Text, visit::Visit};

#[derive(Template)]
#[template(path = "grants.html")]
struct GrantsPage<'a> {
    visit: &'a Visit<'a>,
    listing: Listing<Grant>,
    refused: Option<&'a Refused<'a>>,
}

pub async fn list(frame: &Frame<'_>, visit: &Visit<'_>, refused: Option<&Refused<'_>>) -> Served {
    let page = visit.operator()?.grants(visit.fields.get("user"), visit.cursor()).await?;
    let listing = Listing::new(visit, "grants", page);
    Ok(frame.page(Refused::status(refused), "Grants", GrantsPage { visit, listing, refused }))
}
