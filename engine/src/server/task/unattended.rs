//! Polls an unattended task in its client's place: after a deciding vote, and in a sweep for those whose replica died.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use rmcp::model::RequestId;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    fleet::tasks::{Need, Sweep},
    item::ItemKind,
    json::RawJson,
    log::{Address, state::CallState},
    protocol::Declared,
    request::{Introduction, Link, Request},
    server::{Offer, Replica},
    storage::Unseen,
};

/// Sweeps are a lease apart, within these bounds.
const BETWEEN_SWEEPS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(10));

/// How many tasks a sweep looks at at once.
const AT_ONCE: usize = 16;

struct Nobody;

impl Link for Nobody {
    fn notify(&self, _: &str, _: RawJson) -> BoxFuture<'_, ()> {
        async {}.boxed()
    }
}

/// Rebuilds a request from the credentials and capabilities that the task's last client left. The round's questions are
/// then made for that client, and wait for it.
fn last_request(log: &CallState) -> Option<Request> {
    let caller = log.caller.as_ref()?;
    let introduction = Introduction::Inline(Declared::of(&caller.capabilities));
    let (id, version) = (RequestId::Number(0), caller.version.parse().ok()?);
    let mut request = Request::new(id, version, introduction, CancellationToken::new(), Nobody);
    request.principal = log.header.principal.as_ref().map(|owner| {
        owner.to_principal().with_scopes(caller.scopes.iter().cloned()).with_groups(caller.groups.iter().cloned())
    });
    Some(request)
}

impl Replica {
    pub(in crate::server) async fn attend(self: &Arc<Self>, address: Address) -> Need {
        let sight = match self.sights.look(address).await {
            Ok(sight) if !sight.log.is_done() => sight,
            Ok(_) | Err(Unseen::Vanished | Unseen::Unreadable(_)) => return Need::Nothing,
            Err(Unseen::StoreFailed(_)) => return Need::Watching,
        };
        let Some(request) = last_request(&sight.log).map(Arc::new) else { return Need::Nothing };
        // A tool that is switched off or hidden now may not be so for ever.
        match (Offer { replica: self, request: &request }).poll(None, address, sight, None) {
            Ok(mut poll) if poll.subject().terms.is_unattended => poll.attend().await,
            Ok(_) => Need::Nothing,
            Err(_) => Need::Watching,
        }
    }

    /// Sweeps for as long as the replica runs. It reads nothing while the replica has no unattended tool.
    pub(in crate::server) fn sweep(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        let (replica, pause) = (Arc::downgrade(self), self.env.timing.lease.clamp(BETWEEN_SWEEPS.0, BETWEEN_SWEEPS.1));
        async move {
            let mut sweep = Sweep::default();
            while let Some(replica) = replica.upgrade().filter(|it| !it.env.admission.closing().is_cancelled()) {
                replica.sweep_once(&mut sweep).await;
                drop(replica);
                sleep(pause).await;
            }
        }
    }

    async fn sweep_once(self: &Arc<Self>, sweep: &mut Sweep) {
        let tools: Vec<_> = {
            let catalog = self.catalog.read();
            catalog.all(ItemKind::Tool).filter(|tool| tool.terms.is_unattended).map(|tool| tool.terms.clone()).collect()
        };
        for tool in tools {
            // What cannot be read now is read in a later sweep.
            sweep.read(&self.env.reviews.rosters, tool.item.name()).await.ok();
        }
        let look = |address| async move { (address, Instant::now(), self.attend(address).await) };
        let mut looks = stream::iter(sweep.due()).map(look).buffer_unordered(AT_ONCE);
        while let Some((address, looked_at, need)) = looks.next().await {
            sweep.note(address, looked_at, need);
        }
    }
}
