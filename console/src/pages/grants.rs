//! Approvals that users asked to have remembered.

use askama::Template;
use http::StatusCode;
use mrtr_engine::oversight::Grant;

use super::{Frame, Served, listing::Listing};
use crate::{html::Text, response::see_other, visit::Visit};

#[derive(Template)]
#[template(path = "grants.html")]
struct GrantsPage<'a> {
    visit: &'a Visit<'a>,
    listing: Listing<Grant>,
}

pub async fn list(frame: &Frame<'_>, visit: &Visit<'_>) -> Served {
    let page = visit.operator()?.grants(visit.fields.get("user"), visit.cursor()).await?;
    let listing = Listing::new(visit, "grants", page);
    Ok(frame.page(StatusCode::OK, "Grants", GrantsPage { visit, listing }))
}

pub async fn revoke(visit: &Visit<'_>, id: &str) -> Served {
    visit.operator()?.revoke_grant(id).await?;
    Ok(see_other(visit.links().page("grants", &visit.fields, None)))
}
