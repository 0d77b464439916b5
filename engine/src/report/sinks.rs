//! The audit records that no log holds: those that a call waits for, and those of calls that are not stored.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::future::{join_all, try_join_all};
use tokio::time::sleep;
use uuid::Uuid;

use super::{Receiver, Reporter};
use crate::{
    admission::Admission,
    audit::{Details, Record, RecordKind},
    json::Digest,
    log::{
        self,
        format::{Outgoing, Owner},
    },
    machine::pause_after,
};

/// What a waiting delivery costs beside its text.
const OVERHEAD: usize = 2 << 10;
const MOST_PAUSES: u32 = 6;

/// A shutdown cuts the pause short, for one last try.
async fn keep_trying(sink: &Receiver, record: &Outgoing, principal: Option<&Owner>, admission: &Admission) -> bool {
    for failures in 0.. {
        let is_last = failures == MOST_PAUSES || admission.closing().is_cancelled();
        let Some(turn) = sink.turn(principal).await else { break };
        let Err(setback) = sink.give(record).await else { return true };
        if is_last {
            break;
        }
        drop(turn);
        let pause = Duration::from_millis(pause_after(setback, failures));
        admission.closing().run_until_cancelled(sleep(pause)).await;
    }
    false
}

impl Reporter {
    fn sinks(&self) -> impl Iterator<Item = &Arc<Receiver>> {
        self.receivers.iter().filter(|receiver| receiver.id.is_sink())
    }

    pub fn is_audited(&self) -> bool {
        self.sinks().next().is_some()
    }

    /// A record of this server's that is of no call, and names nobody yet.
    pub fn record(&self, id: Digest, kind: RecordKind, details: Details) -> Record {
        let (id, server) = (Uuid::from_bytes(id).simple().to_string(), self.server.clone());
        let (call, tool, user, client, tenant) = Default::default();
        Record { id, time: SystemTime::now(), kind, server, call, tool, user, client, tenant, details }
    }

    /// Tries each sink once, and says whether all have taken the record.
    pub async fn deliver(&self, record: Record) -> bool {
        let tries = std::iter::repeat_n(record, self.sinks().count()).zip(self.sinks());
        let tries: Vec<_> = tries.map(|(record, sink)| sink.give_now(record)).collect();
        try_join_all(tries).await.is_ok()
    }

    /// Whether a record of this size can wait in memory, and leave room for those that have no choice.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.sinks().all(|sink| sink.room_for_others.is_half_free_after(bytes))
    }

    /// Returns at once. `lost` is called for each sink that never takes the record.
    pub fn send(&self, record: Record, lost: impl Fn() + Clone + Send + 'static) {
        let Record { kind, client, tenant, .. } = &record;
        let principal = record.user.clone().map(|user| Owner { user, client: client.clone(), tenant: tenant.clone() });
        let (kind, call, text) = (*kind, record.call.clone(), record.into_text());
        let (size, parcel) = (text.len() + OVERHEAD, Arc::new((Outgoing::Record(text), principal)));
        let lose = move |why: &str| {
            tracing::error!(call, ?kind, "an audit record is lost, since {why}");
            lost();
        };
        for sink in self.sinks() {
            let Some(room) = sink.room_for_others.take(size) else {
                lose("too many others are waiting");
                continue;
            };
            let (sink, parcel, admission, lose) = (sink.clone(), parcel.clone(), self.admission.clone(), lose.clone());
            self.admission.spawn(async move {
                if !keep_trying(&sink, &parcel.0, parcel.1.as_ref(), &admission).await {
                    lose("every try has failed");
                }
                drop(room);
            });
        }
    }

    /// Whether every sink takes records. One whose last try has failed is given a probe, since a replica that is not
    /// ready gets no calls. The record that failed would not do: a caller may have made one that the sink cannot take.
    pub async fn sinks_are_working(&self) -> bool {
        let probe = || self.record(log::random(), RecordKind::Probe, Details::default());
        let probes: Vec<_> = self.sinks().filter(|sink| sink.is_failing()).map(|sink| sink.give_now(probe())).collect();
        join_all(probes).await.iter().all(Result::is_ok)
    }
}
