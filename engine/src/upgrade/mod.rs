//! The upgrade from format 1. Nothing else depends on it: the server calls it at its start, and gives it to the driver
//! for calls that have no card.
//!
//! Any number of replicas can run it at once, and it can be killed at any point. Rosters, sheets, slots, pulses and
//! deadlines' keys are left to expire.
//!
//! | File | Job |
//! |---|---|
//! | This one | Finds what is in format 1 |
//! | `calls.rs` | Moves a call to its new key |
//! | `log.rs` | Rewrites its log, and makes its card |
//! | `marks.rs` | Labels it for its identical calls |

mod calls;
mod log;
mod marks;

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use mrtr_store::{Record, StoreError, Write};
use tokio::time::{sleep, timeout};

use self::calls::Moved;
use crate::{
    driver::{Environment, Trouble},
    json::{Digest, Hasher},
    log::{Address, digest_in, format, key},
    storage::{BRIEFLY, deadline, remove, retry},
};

const AT_ONCE: usize = 32;
/// A store that takes more pages than this to list is marked as upgraded, so that later starts do not wait for it.
const MANY_PAGES: usize = 100;
/// The pause before the upgrade comes back to a round that an old replica is running, or to a store that has failed.
const AGAIN_AFTER: Duration = Duration::from_secs(2);

/// Upgrades the store, and returns what is left to do in the background. A store that is down does not keep a server
/// from starting, since tools that never ask do not need it.
pub async fn at_start(env: &Arc<Environment>) -> impl Future<Output = ()> + use<> {
    let marker = timeout(BRIEFLY / 2, env.store.read(&marker_key(env), 0)).await;
    let waits = matches!(marker, Ok(Ok(record)) if record.entries().is_empty());
    let mut is_complete = waits && try_everything(env).await;
    let env = env.clone();
    async move {
        while !is_complete {
            is_complete = try_everything(&env).await;
            sleep(if is_complete { Duration::ZERO } else { AGAIN_AFTER }).await;
        }
    }
}

/// Upgrades a call that an old replica has made since the start, if there is one at this address.
pub async fn when_touched(env: &Arc<Environment>, address: Address) -> Result<bool, Trouble> {
    match calls::move_call(env, address, true).await? {
        Moved::Running => Err(StoreError::refused("a replica of an earlier release is running the call").into()),
        moved => Ok(moved == Moved::Yes),
    }
}

fn marker_key(env: &Environment) -> String {
    key("upgraded", &Hasher::new("upgraded").part(&env.name).finish())
}

/// Returns whether nothing is left.
async fn try_everything(env: &Arc<Environment>) -> bool {
    upgrade_everything(env).await.unwrap_or_else(|error| {
        // A store that cannot list has only the calls that are touched upgraded.
        if !error.is_unsupported() {
            tracing::debug!(%error, "the store cannot be upgraded yet");
        }
        error.is_unsupported()
    })
}

async fn upgrade_everything(env: &Arc<Environment>) -> Result<bool, StoreError> {
    // One call that cannot be read must not keep the others from being upgraded.
    let move_call = async |digest, waits| match calls::move_call(env, Address(digest), waits).await {
        Ok(moved) => Ok((moved == Moved::Running).then_some(digest)),
        Err(Trouble::Store(error)) if error.is_worth_retrying() || error.is_full() => Err(StoreError::refused(error)),
        Err(_) => {
            tracing::error!(call = %Address(digest), "a call cannot be read, and is not upgraded");
            Ok(None)
        }
    };
    let (running, pages) = for_each_key(env, "call:", |digest| move_call(digest, false)).await?;
    // Those that look as if they run are watched together, for a lease at most.
    let running = try_join_all(running.into_iter().map(|digest| move_call(digest, true)).collect::<Vec<_>>()).await?;
    for_each_key(env, "mark:", |digest| marks::label_calls(env, digest)).await?;
    for_each_key(env, "grant:", |digest| move_grant(env, digest)).await?;
    if pages > MANY_PAGES {
        let marking = Write::replace(None, [format::encode(0, &2_u32)], None);
        env.store.write(&marker_key(env), &marking).await.ok();
    }
    Ok(running.iter().all(Option::is_none))
}

/// Visits the digest of each key of a kind. Returns what the visits gave, and how many pages the listing had.
async fn for_each_key<F: Future<Output = Result<Option<Digest>, StoreError>>>(
    env: &Environment,
    kind: &str,
    visit: impl Fn(Digest) -> F,
) -> Result<(Vec<Digest>, usize), StoreError> {
    let (mut given, mut cursor, mut pages) = (Vec::new(), None::<String>, 1);
    loop {
        let page = retry(deadline(), || env.store.inner.list(kind, cursor.as_deref())).await?;
        let visits: Vec<_> =
            page.keys().iter().filter_map(|key| digest_in(key.strip_prefix(kind)?)).map(&visit).collect();
        let visited: Vec<_> = stream::iter(visits).buffer_unordered(AT_ONCE).try_collect().await?;
        given.extend(visited.into_iter().flatten());
        let Some(next) = page.next() else { return Ok((given, pages)) };
        (cursor, pages) = (Some(next.into()), pages + 1);
    }
}

async fn read(env: &Environment, key: &str) -> Result<Record, StoreError> {
    retry(deadline(), || env.store.read(key, 0)).await
}

/// `None` for a record that can never be read, as under a key of encryption that has been retired.
async fn read_if_readable(env: &Environment, key: &str) -> Result<Option<Record>, StoreError> {
    read(env, key).await.map(Some).or_else(|error| if error.is_worth_retrying() { Err(error) } else { Ok(None) })
}

async fn move_grant(env: &Environment, id: Digest) -> Result<Option<Digest>, StoreError> {
    let old_key = key("grant", &id);
    let Some(old) = read_if_readable(env, &old_key).await? else { return Ok(None) };
    let grant = old.entries().iter().find_map(|entry| env.grants.in_force(entry, env.store.epoch_of(old.now())));
    if let Some((grant, left)) = grant.zip(old.log_ttl()) {
        env.grants.put(&id, &grant, left, deadline()).await?;
        retry(deadline(), || remove(&*env.store.inner, &old_key)).await?;
    }
    Ok(None)
}
