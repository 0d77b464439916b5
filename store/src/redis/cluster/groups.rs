//! Searches and limits over the groups of a cluster, each of which has its own part of a label.

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, timeout_at};

use crate::{
    Found, Search, StoreError, Write,
    record::group_of,
    redis::{
        layout::Space,
        operations,
        request::{Request, parse},
        topology::Topology,
    },
};

/// How much longer than the quickest shard the others get. A silent one must not hold up what the rest can do.
const GRACE: Duration = Duration::from_millis(500);

/// Asks all of the spaces at once, and gives their replies in order.
async fn ask_each<'a, T, F: Future<Output = Result<T, StoreError>>>(
    spaces: &'a [Space],
    ask: impl Fn(&'a Space) -> F,
) -> Vec<Result<T, StoreError>> {
    let silent = |_| Err(StoreError::refused("a shard of the Redis cluster has not answered"));
    let (mut replies, mut by): (Vec<_>, _) = (spaces.iter().map(silent).collect(), None);
    let mut asked = FuturesUnordered::new();
    for (index, reply) in spaces.iter().map(ask).enumerate() {
        asked.push(async move { (index, reply.await) });
    }
    loop {
        let next = match by {
            Some(by) => timeout_at(by, asked.next()).await.ok().flatten(),
            None => asked.next().await,
        };
        let Some((index, reply)) = next else { return replies };
        if reply.is_ok() {
            by = Some(Instant::now() + GRACE);
        }
        replies[index] = reply;
    }
}

pub async fn find(topology: &Topology, groups: &[Space], search: &Search) -> Result<Found, StoreError> {
    if let Some(group) = group_of(search.label()) {
        return operations::find(topology, &groups[group], search).await;
    }
    // Keys spread evenly, so four times a group's share nearly always fills the page.
    let share = &search.clone().at_most(search.to_fetch() * 4 / groups.len() + 2);
    Found::merge(search, ask_each(groups, |space| operations::find(topology, space, share)).await)
}

/// Lowers each limit by what the other groups hold, so that the key's own group can check the rest. A dead shard counts
/// as empty, since it must fail only its own calls.
pub async fn with_local_limits(topology: &Topology, groups: &[Space], key: &str, write: &Write) -> Write {
    let (mut local, own) = (write.clone(), group_of(key).unwrap_or_default());
    let spread = local.limits.iter_mut().filter(|limit| group_of(limit.label()).is_none());
    let lower = spread.map(async |limit| {
        let label = limit.label();
        // This counts what has expired too, and is far cheaper than a script.
        let at_most = async |space: &Space| {
            let command = Request::new(redis::cmd("ZCARD").arg(space.label_key(label)).take());
            Ok(parse::<u64>(topology.send(space.as_str(), command).await?)?)
        };
        let mut counts = ask_each(groups, at_most).await;
        if counts.iter().flatten().sum::<u64>() >= limit.fewer_than {
            let nothing = &Search::new(label).ranks(..0);
            let exactly = async |space| Ok(operations::find(topology, space, nothing).await?.total());
            counts = ask_each(groups, exactly).await;
        }
        counts[own] = Ok(0);
        limit.fewer_than = limit.fewer_than.saturating_sub(counts.iter().flatten().sum());
    });
    futures::future::join_all(lower).await;
    local
}
