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
        true => upstreams_page(offer, method, member).await.map(Some).or_else(|error| {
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
    if page.string("nextCursor").is_none() {
        items.extend(own);
    }
    if kind == ItemKind::Tool && offer.request.version.is_legacy() {
        items = items.into_iter().map(lower::tool).collect();
    }
    Ok(page.with(member, RawJson::from_iter(items)).to_json())
}

/// Some clients and servers take an empty cursor for the list's end, and others for a cursor like any other. So no
/// client is given one: what it leads to is added to the page, unless that is an error or the list's start again.
async fn upstreams_page(offer: Offer<'_>, method: &str, member: &str) -> Result<RawJson, ErrorData> {
    let (page, params) = (offer.relay(method).await?, RawJson::from(offer.request.params.clone()));
    let next_of = |page: &RawJson| page.members().string("nextCursor");
    if next_of(&page).as_deref() != Some("") {
        return Ok(page);
    }
    let (items_of, at) =
        (|page: &RawJson| RawJson::from(page.get(member)).items(), |cursor| params.with("cursor", cursor));
    let (mut items, first) = (items_of(&page), offer.relay_with(method, at(None)).await?);
    let following = offer.relay_with(method, at(Some(""))).await.ok();
    let following = following.filter(|following| ![&first, &page].map(items_of).contains(&items_of(following)));
    items.extend(following.iter().flat_map(items_of));
    let next = following.as_ref().and_then(next_of).filter(|cursor| !cursor.is_empty());
    Ok(page.members().with(member, RawJson::from_iter(items)).with("nextCursor", next.as_deref()).to_json())
}
