//! One replica's view of the fleet: its hooks, and its connection to the store.

use std::{
    future::pending,
    ptr,
    sync::{Arc, Weak, atomic::Ordering},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use mrtr::{
    __private::{CrashHook, Recorded, StepPoint, gives_up_a_lease},
    EventKind, Refusal,
    store::{
        Bus, Bytes, Found, Keys, Moment, Record, Search, Store, StoreError, Subscription, Write, WriteOutcome,
        async_trait,
    },
};
use tokio_util::sync::CancellationToken;

use super::{Crash, FleetState, Point, Replica};

pub struct Life {
    pub fleet: Weak<FleetState>,
    pub ended: CancellationToken,
}

impl Life {
    pub fn observe(&self, event: EventKind<'_>) {
        let Some(fleet) = self.fleet.upgrade() else { return };
        let mut trace = fleet.trace.lock();
        match event {
            EventKind::TakenOver => trace.has_taken_over = true,
            EventKind::Refused(Refusal::OtherRevision) => trace.has_refused_a_revision = true,
            EventKind::BecameTask if trace.steps_before_task.is_none() => {
                trace.steps_before_task = Some(trace.steps.clone())
            }
            EventKind::Finished { .. } if fleet.loses_next_result.swap(false, Ordering::SeqCst) => self.ended.cancel(),
            _ => {}
        }
    }

    /// `None` once another replica has taken its place.
    fn replica(&self, fleet: &FleetState) -> Option<Replica> {
        fleet.replicas.lock().iter().find(|replica| ptr::eq(&*replica.life, self)).cloned()
    }

    /// Kills this replica if a crash is planned at this point, and says whether it has.
    fn dies_at(&self, fleet: &FleetState, point: &Point) -> bool {
        let is_planned = fleet.planned_crash.lock().take_if(|planned| planned == point).is_some();
        if is_planned && let Some(replica) = self.replica(fleet) {
            replica.kill();
        }
        is_planned
    }

    /// Notes what some entries of a call's log record, and says whether the replica dies before it writes them.
    fn dies_before(&self, fleet: &FleetState, recorded: Recorded) -> bool {
        {
            let mut trace = fleet.trace.lock();
            trace.creations += usize::from(recorded.creates_call);
            trace.reviews.extend(recorded.reviews);
            trace.is_resumable |= recorded.is_resumable;
            trace.memos.extend(recorded.memos.iter().cloned());
            if let Some(questions) = recorded.questions {
                trace.questions = questions.into();
            }
        }
        let mut points = recorded.memos.into_iter().map(Point::Memo).chain(recorded.ends_call.then_some(Point::Result));
        points.any(|point| self.dies_at(fleet, &point))
    }

    /// A halted runner gives up its lease, which a process that is really killed never gets to do. Only that write is
    /// let through, with the read that it may need, and so no test waits out a lease.
    fn after_death(&self) -> Option<Arc<FleetState>> {
        self.fleet.upgrade().filter(|_| self.ended.is_cancelled())
    }

    async fn reach_to_read(&self) -> Result<Arc<FleetState>, StoreError> {
        self.reach()?.leases.given_up_by_the_dead().await;
        self.reach()
    }

    fn reach(&self) -> Result<Arc<FleetState>, StoreError> {
        let fleet = self
            .fleet
            .upgrade()
            .filter(|fleet| !self.ended.is_cancelled() && !fleet.store_is_down.load(Ordering::SeqCst));
        fleet.ok_or_else(|| StoreError::lasting("the test has cut this replica off from the store"))
    }
}

impl CrashHook for Life {
    fn at_step(&self, name: &str, point: StepPoint) -> bool {
        let Some(fleet) = self.fleet.upgrade() else { return false };
        let here = match point {
            StepPoint::BeforeEffect => Crash::BeforeEffect,
            StepPoint::BeforeRecord => Crash::BeforeRecord,
            StepPoint::AfterRecord => Crash::AfterRecord,
        };
        if here == Crash::BeforeEffect {
            fleet.trace.lock().steps.push(name.into());
        }
        self.dies_at(&fleet, &Point::Step(name.into(), here))
    }

    fn pause_before_retry(&self, pause: Duration) -> Duration {
        let Some(fleet) = self.fleet.upgrade() else { return pause };
        fleet.trace.lock().has_retried = true;
        if fleet.hurries_retries.load(Ordering::SeqCst) { Duration::ZERO } else { pause }
    }

    fn question_timeout(&self) -> BoxFuture<'static, ()> {
        let Some((replica, fleet)) = self.fleet.upgrade().and_then(|fleet| Some((self.replica(&fleet)?, fleet))) else {
            return pending().boxed();
        };
        let (hurried, mut skipped) = (fleet.questions_time_out.clone().notified_owned(), fleet.skipped.subscribe());
        let deadline = *skipped.borrow() + replica.server.__replica().longest_ttl();
        Box::pin(async move {
            tokio::select! {
                () = hurried => {}
                Ok(_) = skipped.wait_for(|skipped| *skipped >= deadline) => {}
            }
        })
    }

    fn loses_result(&self) -> bool {
        self.fleet.upgrade().is_some_and(|fleet| fleet.loses_next_result.load(Ordering::SeqCst))
    }

    fn waits_for_reviewers(&self) -> bool {
        self.fleet.upgrade().is_some_and(|fleet| fleet.waits_for_reviewers.load(Ordering::SeqCst))
    }
}

#[async_trait]
impl Store for Life {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        match self.after_death() {
            Some(fleet) => fleet.store.read(key, from).await,
            None => self.reach_to_read().await?.store.read(key, from).await,
        }
    }

    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        // As with a real store, other work goes on meanwhile. So a client has its task before that takes a step.
        tokio::task::yield_now().await;
        let gives_up = matches!(write.entries(), [only] if gives_up_a_lease(only));
        let fleet = self.after_death().filter(|_| gives_up).map_or_else(|| self.reach(), Ok)?;
        let Some(call) = write.card().and_then(|card| <dyn CrashHook>::read_card(key, card.value())) else {
            return fleet.store.write(key, write).await;
        };
        let recorded = <dyn CrashHook>::read_entries(key, write.entries());
        if recorded.starts_undo {
            fleet.undos.pass().await;
        }
        if self.dies_before(&fleet, recorded) {
            // The halt drops the runner here, as a real death would. After an error it would try the write again.
            drop(fleet);
            return pending().await;
        }
        let written = fleet.store.write(key, write).await;
        match &written {
            Ok((WriteOutcome::Written(_), _)) if call.is_leased => fleet.leases.take(key, &self.ended),
            Ok((WriteOutcome::Written(_), _)) => fleet.leases.end(key),
            Err(_) if gives_up => fleet.leases.end(key),
            _ => {}
        }
        written
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        self.reach_to_read().await?.store.find(search).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        self.reach()?.store.list(prefix, cursor).await
    }
}

#[async_trait]
impl Bus for Life {
    async fn publish(&self, channel: &str, message: Bytes) -> Result<(), StoreError> {
        self.reach()?.bus.publish(channel, message).await
    }

    async fn subscribe(&self, channel: &str) -> Result<Subscription, StoreError> {
        self.reach()?.bus.subscribe(channel).await
    }
}
