//! `mrtr grants`, which is for operators.

use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    address::{Kind, encode},
    api::Api,
    listing::Listing,
    options::Grants,
    reply::Document,
    shapes::Grant,
    time,
};
use crate::{
    Stop,
    terminal::{table::table, text},
};

pub async fn run(Grants { user, revoke, console }: &Grants) -> Result<bool, Stop> {
    let api = Api::for_list(console, Kind::Grant)?;
    if let Some(id) = revoke {
        let revoked = api.post(&[id.trim(), "revoke"], &json!({})).await?;
        revoked.print(console.json, |IgnoredAny| "The grant is revoked, so its user is asked again.".into());
        return Ok(true);
    }
    let listing = Listing::gather(&api, &Vec::from_iter(user.as_deref().map(|user| ("user", user)))).await?;
    Ok(listing.print(console.json, "No approval is being remembered.", tabulate))
}

fn tabulate(grants: &[Document<Grant>]) -> String {
    let rows = grants.iter().map(|Document { fields: Grant { id, server, tool, key, user, expires_at }, .. }| {
        [
            encode(id),
            super::reviews::server(server),
            text::name(tool),
            text::name(user),
            time::until(expires_at.as_deref()),
            text::name(key),
        ]
    });
    table(["ID", "SERVER", "TOOL", "USER", "LEFT", "KEY"], rows) + "\nSee the uses of one with `mrtr calls --grant ID`."
}
