//! `mrtr blocks`, `mrtr block` and `mrtr unblock`, which are for operators.

use serde_json::json;

use super::{
    address::{Kind, encode},
    api::Api,
    listing::Listing,
    options::{self, Console, Unblock},
    reply::Document,
    shapes::Block,
    time,
};
use crate::{
    Stop,
    terminal::{table::table, text},
};

pub async fn list(console: &Console) -> Result<bool, Stop> {
    let tabulate = |blocks: &[Document<Block>]| {
        let rows = blocks.iter().map(|Document { fields: block, .. }| {
            let since = time::exact(block.created_at.as_deref());
            [text::name(&block.id), block.target(), since, text::name(&block.by), text::line(&block.reason)]
        });
        table(["ID", "BLOCKED", "SINCE", "BY", "REASON"], rows)
    };
    let listing = Listing::gather(&Api::for_list(console, Kind::Block)?, &[]).await?;
    Ok(listing.print(console.json, "Nothing is blocked.", tabulate))
}

pub async fn block(options::Block { user, tool, tenant, reason, console }: &options::Block) -> Result<bool, Stop> {
    let body = json!({"user": user, "tool": tool, "tenant": tenant, "reason": reason});
    Api::for_list(console, Kind::Block)?.post(&[], &body).await?.print(console.json, |block: &Block| {
        format!(
            "The {} is blocked. Lift that with `mrtr unblock {}`.\n\
             Waiting calls are denied when they would go on, and `mrtr revoke` ends them now.",
            block.target(),
            encode(&block.id)
        )
    });
    Ok(true)
}

pub async fn lift(Unblock { id, console }: &Unblock) -> Result<bool, Stop> {
    let (api, id) = Api::for_item(console, Kind::Block, id)?;
    let lifted = api.post(&[&id, "lift"], &json!({})).await?;
    lifted.print(console.json, |block: &Block| format!("The block of the {} is lifted.", block.target()));
    Ok(true)
}
