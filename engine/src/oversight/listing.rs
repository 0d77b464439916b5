//! Pages through the records under some labels, newest first.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use mrtr_store::{Cursor, Found, Hit, Search, StoreError};

use super::{Count, Page};
use crate::{
    driver::{Actor, Driver, Environment},
    storage::{deadline, retry},
};

/// A page ends once it has this many items, or once this many records have been looked at for it.
const PAGE: usize = 50;
const MOST_LOOKS: usize = 20_000;
/// It also ends at this many bytes of logs: those of its items, and all that have been read for it. It has at least one
/// record, however large.
const PAGE_BYTES: u64 = 8 << 20;
const MOST_READ_BYTES: u64 = 256 << 20;
/// How many of each label's records a count looks at.
const MOST_COUNTED: usize = 1000;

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

/// The size of the log of the call that a search has found.
pub fn log_bytes(env: &Arc<Environment>, hit: &Hit) -> u64 {
    let logged = Driver::of_hit(env, hit, Actor::Nobody).filter(|driver| driver.call.log_len > 0);
    logged.map_or(0, |driver| driver.summary().state.log_bytes)
}

/// Builds one page. `others` are records that belong in the list at these places, although they lack its labels.
/// `bytes` says how much a look at a record reads.
pub async fn list<T, F: Future<Output = Result<Vec<T>, StoreError>>>(
    env: &Environment,
    labels: &[Arc<str>],
    others: &[(Cursor, &Hit)],
    mut cursor: Option<Cursor>,
    bytes: impl Fn(&Hit) -> u64,
    look: impl Fn(&Hit) -> F,
) -> Result<Page<T>, StoreError> {
    // Calls move from the open ones to the unknown and the ended, so those are searched in that order. Otherwise:
    //
    //   the ended calls are searched  →  a call ends  →  the open ones are searched, and it is in neither
    let at_once = if labels.contains(&env.labels.ended) || labels.contains(&env.labels.unknown) { 1 } else { 16 };
    let (mut items, mut looks, mut lacks_a_shard) = (Vec::new(), 0, false);
    let (mut bytes_kept, mut bytes_read, mut is_full) = (0, 0, false);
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
        while !hits.is_empty() && !is_full {
            let (mut newest, mut room) = (Vec::new(), PAGE_BYTES.saturating_sub(bytes_kept));
            while let Some(size) = hits.last().map(|(_, hit)| bytes(hit))
                && items.len() + newest.len() < PAGE
                && (size <= room || (items.is_empty() && newest.is_empty()))
                && let Some((place, hit)) = hits.pop()
            {
                (cursor, looks, room) = (Some(place), looks + 1, room.saturating_sub(size));
                newest.push((size, hit));
            }
            let looking: Vec<_> = newest.iter().map(|(_, hit)| look(hit)).collect();
            for ((size, _), found) in newest.iter().zip(try_join_all(looking).await?) {
                (bytes_read, bytes_kept) = (bytes_read + size, bytes_kept + if found.is_empty() { 0 } else { *size });
                items.extend(found);
            }
            is_full = newest.is_empty() || items.len() >= PAGE || bytes_read >= MOST_READ_BYTES;
        }
        if hits.is_empty() {
            (cursor, looks) = (end, looks + 1);
        }
        if cursor.is_none() || is_full || looks >= MOST_LOOKS {
            let next = cursor.map(|place| format!("{}.{}", place.rank(), BASE64.encode(place.key())));
            return Ok(Page { items, next, is_partial: lacks_a_shard });
        }
    }
}

/// Adds up what `number` makes of each record under these labels.
pub async fn count(
    env: &Environment,
    labels: &[Arc<str>],
    number: impl Fn(&Hit) -> usize,
) -> Result<Count, StoreError> {
    let search = |label: &Arc<str>| find(env, Search::new(label.clone()).descending().at_most(MOST_COUNTED));
    let searches: Vec<_> = labels.iter().map(search).collect();
    let pages: Vec<_> = stream::iter(searches).buffered(16).try_collect().await?;
    let hits: HashMap<_, _> = pages.iter().flat_map(Found::hits).map(|hit| (hit.key(), hit)).collect();
    let is_exact = pages.iter().all(|page| page.next().is_none() && !is_partial(page));
    Ok(Count { number: hits.into_values().map(number).sum(), is_exact })
}
