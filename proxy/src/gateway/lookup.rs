//! Finding a tool's definition. Only a new call, and a round that is about to start, need the upstream for that.

use std::{sync::Arc, time::Duration};

use mrtr::{
    Context,
    upstream::{Lookup, Purpose},
};
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::{
    Trouble,
    catalog::{Definition, Freshness},
    pool::Pool,
};
use crate::policy::{Policy, WAIT_FOR_TASK};

/// How long a lookup waits for a busy upstream's list, if it can do without. Many servers do one thing at a time.
const BUSY: Duration = Duration::from_secs(1);

pub type Found = Option<Arc<Definition>>;

pub async fn find(pool: &Arc<Pool>, policy: &Policy, lookup: Lookup<'_>) -> Result<Found, Trouble> {
    let (ctx, name) = (lookup.context(), lookup.name());
    match lookup.purpose() {
        Purpose::Answer | Purpose::Poll if let Some(known) = remembered(pool, ctx, name) => Ok(Some(known)),
        Purpose::Poll if name != WAIT_FOR_TASK => Ok(Some(stand_in(name))),
        Purpose::Poll if pool.last.lock().listing.is_some() => Ok(None),
        Purpose::Answer | Purpose::Poll => {
            let listed = timeout(BUSY, Box::pin(pool.list(&pool.of(ctx), Instant::now()))).await;
            let stands_in = lookup.purpose() == Purpose::Answer;
            Ok(listed
                .ok()
                .and_then(Result::ok)
                .map_or_else(|| stands_in.then(|| stand_in(name)), |it| it.get(name).cloned()))
        }
        Purpose::Run(_) => Box::pin(to_run(pool, policy, ctx, name)).await,
        // A legacy client's request goes on when its connection breaks, and would pile up behind a hung upstream.
        Purpose::NewCall => tokio::select! {
            biased;
            found = for_new_call(pool, policy, ctx, name) => found,
            () = ctx.cancelled() => Err(Trouble::Cancelled { was_sent: false }),
        },
    }
}

/// As this client's connection has last listed it, or else as any has.
pub fn remembered(pool: &Pool, ctx: &Context, name: &str) -> Found {
    let own = pool.of(ctx).catalog.latest().and_then(|(listing, _)| listing.get(name).cloned());
    own.or_else(|| pool.last.lock().listing.as_ref()?.get(name).cloned())
}

/// For a stored call of a tool that this replica has not seen. Any of its arguments could be a secret.
fn stand_in(name: &str) -> Arc<Definition> {
    let definition = json!({"name": name, "inputSchema": {"additionalProperties": {"writeOnly": true}}});
    Definition::of(name, definition.into()).into()
}

/// Nobody is asked to approve a call that could not be sent. A person is asked about the tool as it is now, if that can
/// be learnt in time.
async fn for_new_call(pool: &Arc<Pool>, policy: &Policy, ctx: &Context, name: &str) -> Result<Found, Trouble> {
    let (connection, live) = pool.connect(ctx).await?;
    let known = connection.catalog.latest().filter(|(_, freshness)| !matches!(freshness, Freshness::Outdated));
    let listing = match known
        .as_ref()
        .and_then(|(listing, freshness)| Some((listing, listing.get(name)?.subject(), freshness)))
    {
        None => Box::pin(pool.list(&connection, Instant::now())).await?,
        // A call that only its annotation lets through waits for a fresh list, however busy the upstream is.
        Some((known, tool, _)) if !known.is_fresh() && policy.may_pass_as_read_only(tool) => {
            Box::pin(pool.list(&connection, Instant::now())).await?
        }
        Some((known, tool, Freshness::Recent)) if !policy.may_ask(tool) => known.clone(),
        Some((known, ..)) => {
            let current = Box::pin(timeout(BUSY, pool.current_list(&connection, &live, Duration::ZERO))).await;
            current.unwrap_or_else(|_| Ok(known.clone()))?
        }
    };
    Ok(listing.get(name).cloned())
}

/// An approval is spent only on an upstream that has just been reached, and still has the tool as it was approved.
async fn to_run(pool: &Arc<Pool>, policy: &Policy, ctx: &Context, name: &str) -> Result<Found, Trouble> {
    let (connection, live) = pool.connect(ctx).await?;
    let recent = connection.catalog.latest().filter(|(_, freshness)| matches!(freshness, Freshness::Recent));
    match recent.and_then(|(listing, _)| listing.get(name).cloned()).filter(|tool| !policy.may_ask(tool.subject())) {
        Some(needs_no_approval) => Ok(Some(needs_no_approval)),
        None => Ok(pool.current_list(&connection, &live, Duration::ZERO).await?.get(name).cloned()),
    }
}
