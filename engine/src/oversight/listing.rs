//! Pages through the records under some labels, newest first.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use mrtr_store::{Cursor, Found, Hit, Search, StoreError};

use super::Page;
use crate::{
    driver::Environment,
    storage::{deadline, retry},
};

/// A page ends once it has this many items, or once this many records have been looked at for it.
const PAGE: usize = 50;
const MOST_LOOKS: usize = 20_000;

/// Reads a cursor that a page has given.
pub fn cursor_in(text: &str) -> Option<Cursor> {
    let (rank, key) = text.trim().split_once('.')?;
    Some(Cursor::new(rank.parse().ok()?, String::from_utf8(BASE64.decode(key).ok()?).ok()?))
}

/// A shard that fails is given a second try.
pub async fn find(env: &Environment, search: Search) -> Result<Found, StoreError> {
    let (by, search) = (deadline(), || env.store.find(&search));
    let found = retry(by, search).await?;
    Ok(if is_partial(&found) { retry(by, search).await.unwrap_or(found) } else { found })
}

fn is_partial(found: &Found) -> bool {
    let errors = found.shards().iter().filter_map(|shard| shard.as_ref().err());
    errors.inspect(|error| tracing::warn!(%error, "a shard does not answer a search")).count() > 0
}

/// Builds one page. `others` are records that belong in the list at these places, although they lack its labels.
pub async fn list<T, F: Future<Output = Result<Vec<T>, StoreError>>>(
    env: &Environment,
    labels: &[Arc<str>],
    others: &[(Cursor, &Hit)],
    mut cursor: Option<Cursor>,
    look: impl Fn(&Hit) -> F,
) -> Result<Page<T>, StoreError> {
    // Calls move from the open ones to the unknown and the ended, so those are searched in that order. Otherwise:
    //
    //   the ended calls are searched  →  a call ends  →  the open ones are searched, and it is in neither
    let at_once = if labels.contains(&env.labels.ended) || labels.contains(&env.labels.unknown) { 1 } else { 16 };
    let (mut items, mut looks, mut lacks_a_shard) = (Vec::new(), 0, false);
    loop {
        // Most pages need no more records than they show.
        let size = if looks == 0 { PAGE } else { 1000 };
        let search =
            |label: &Arc<str>| cursor.iter().fold(Search::new(label.clone()).descending().at_most(size), Search::after);
        let searches: Vec<_> = labels.iter().map(|label| find(env, search(label))).collect();
        let pages: Vec<_> = stream::iter(searches).buffered(at_once).try_collect().await?;
        lacks_a_shard |= pages.iter().any(is_partial);
        // Beyond this place, some label may have records that have not been found yet.
        let end = pages.iter().filter_map(Found::next).max().cloned();
        let found = pages.iter().flat_map(Found::hits).map(|hit| (Cursor::new(hit.rank(), hit.key()), hit));
        let mut hits: Vec<_> = found.chain(others.iter().cloned()).collect();
        hits.retain(|(place, _)| {
            cursor.as_ref().is_none_or(|it| place < it) && end.as_ref().is_none_or(|it| place >= it)
        });
        hits.sort_by(|(left, _), (right, _)| left.cmp(right));
        hits.dedup_by(|(left, _), (right, _)| left == right);
        while !hits.is_empty() && items.len() < PAGE {
            let newest = hits.split_off(hits.len().saturating_sub(PAGE - items.len()));
            (cursor, looks) = (Some(newest[0].0.clone()), looks + newest.len());
            let looking: Vec<_> = newest.into_iter().rev().map(|(_, hit)| look(hit)).collect();
            items.extend(try_join_all(looking).await?.into_iter().flatten());
        }
        if hits.is_empty() {
            (cursor, looks) = (end, looks + 1);
        }
        if cursor.is_none() || items.len() >= PAGE || looks >= MOST_LOOKS {
            let next = cursor.map(|place| format!("{}.{}", place.rank(), BASE64.encode(place.key())));
            return Ok(Page { items, next, is_partial: lacks_a_shard });
        }
    }
}
