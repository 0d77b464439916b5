//! A page of a list: the upstream's, if there is one, and the server's own items after its last.

use std::collections::HashSet;

use mrtr_engine::{__private::serving::Offer, ItemKind, RawJson};
use rmcp::model::{ErrorCode, ErrorData};

use crate::lower;

pub async fn page(offer: Offer<'_>, kind: ItemKind) -> Result<RawJson, ErrorData> {
    let (method, member, key) = match kind {
        ItemKind::Tool => ("tools/list", "tools", "name"),
        ItemKind::Prompt => ("prompts/list", "prompts", "name"),
        ItemKind::Resource => ("resources/list", "resources", "uri"),
        _ => ("resources/templates/list", "resourceTemplates", "uriTemplate"),
    };
    let own = offer.list(kind).await?;
    let page = match offer.replica.has_upstream() {
        true => offer.relay(method).await.map(Some).or_else(|error| {
            if error.code == ErrorCode::METHOD_NOT_FOUND && !own.is_empty() { Ok(None) } else { Err(error) }
        })?,
        false => None,
    };
    let page = RawJson::from(page);
    let page = page.members();
    let mut items = page.get(member).map(|items| items.items()).unwrap_or_default();
    if !items.is_empty() && !own.is_empty() {
        let taken: HashSet<_> = own.iter().map(|item| item.members().string(key)).collect();
        items.retain(|item| !taken.contains(&item.members().string(key)));
    }
    if page.string("nextCursor").is_none_or(|cursor| cursor.is_empty()) {
        items.extend(own);
    }
    if kind == ItemKind::Tool && offer.request.version.is_legacy() {
        items = items.into_iter().map(lower::tool).collect();
    }
    Ok(page.with(member, RawJson::from_iter(items)).to_json())
}
