//! Takes what a call owes to the sinks and notifiers. The replica that has written it starts at once, and the wakers
//! see to whatever that leaves.

use std::{pin::pin, sync::Arc};

use tokio::time::timeout;

use super::{Actor, Driver, Trouble};
use crate::{
    log::format::{Entry, Note, Outbox, Outgoing, ReceiverId},
    machine::{CallRecord, DeliveryNews, Input, Setback, Then},
    report::Receiver,
    storage::{deadline, retry},
};

/// What a waiting delivery costs beside what it holds: a card and a tokio task.
const OVERHEAD: usize = 8 << 10;

/// Things from a log, each with its position there.
pub type Posted = Vec<(u64, Outgoing)>;

struct Delivery {
    driver: Driver,
    receiver: Arc<Receiver>,
    /// The outbox's time as this replica has set it, which is its lease.
    held: Option<u64>,
    /// What this replica has just written to the outbox. The log is read only if there is more.
    known: Option<Posted>,
}

impl Driver {
    /// Starts on the outboxes whose leases came with the write of `posted`.
    pub(super) fn deliver_posted(&self, posted: &Posted, leases: &[Outbox]) {
        for outbox in leases {
            let own = posted.iter().filter(|(_, outgoing)| outbox.receiver.takes(outgoing)).cloned().collect();
            self.start_delivery(outbox.receiver, Some(outbox.at_ms), Some(own));
        }
    }

    /// Starts on the outboxes that are due, unless this replica is at work on them or lacks their receivers.
    pub fn deliver_what_is_due(&self) {
        for outbox in self.summary().owed_outboxes().filter(|outbox| outbox.at_ms <= self.now_ms()) {
            if self.env.deliveries.find(&self.key, |receiver| (*receiver == outbox.receiver).then_some(())).is_none() {
                self.start_delivery(outbox.receiver, None, None);
            }
        }
    }

    /// If memory has no room for it, it is left in the store until it is next due.
    fn start_delivery(&self, to: ReceiverId, held: Option<u64>, known: Option<Posted>) {
        let Some(receiver) = self.env.reporter.receivers.iter().find(|receiver| receiver.id == to) else { return };
        let size = |(_, it): &(_, Outgoing)| if let Outgoing::Record(json) = it { json.len() } else { 1 << 10 };
        let bytes = OVERHEAD + known.iter().flatten().map(size).sum::<usize>();
        let Some(room) = receiver.room_for_stored.take(bytes) else { return };
        let card = CallRecord::of_card(self.call.address, self.summary().clone(), self.call.log_len, self.call.read_in);
        let driver = Self::of(self.env.clone(), self.key.clone(), card, self.version.clone(), Actor::Nobody);
        let delivery = Delivery { driver, receiver: receiver.clone(), held, known };
        let at_work = self.env.deliveries.register(self.key.to_string(), to);
        self.env.admission.spawn(async move {
            delivery.run().await.ok();
            drop((room, at_work));
        });
    }
}

impl Delivery {
    async fn run(mut self) -> Result<(), Trouble> {
        let (receiver, principal) = (self.receiver.clone(), self.driver.summary().owner.clone());
        // The lease is taken only once the turn has come, so that a long queue costs the store nothing.
        while let Some(turn) = receiver.turn(principal.as_ref()).await
            && let Some(outbox) = self.tell(DeliveryNews::Ready { held: self.held }).await?
        {
            let (taken, setback) = self.hand_over(outbox).await?;
            drop(turn);
            let Some(held) = self.held else { break };
            match (self.tell(DeliveryNews::Tried { held, taken, setback }).await?, setback) {
                (Some(_), None) => continue,
                (None, Some(_)) if self.driver.summary().owed_to(receiver.id).is_none() && !receiver.id.is_sink() => {
                    tracing::error!(call = self.driver.call.id().as_str(), "a notice is given up");
                }
                _ => {}
            }
            break;
        }
        Ok(())
    }

    /// Returns the outbox, if it is still owed and is this delivery's.
    async fn tell(&mut self, news: DeliveryNews) -> Result<Option<Outbox>, Trouble> {
        let then = Box::pin(self.driver.apply(Input::Delivery(self.receiver.id, news))).await?;
        let outbox = self.driver.summary().owed_to(self.receiver.id).filter(|_| matches!(then, Then::Done));
        self.held = outbox.map(|outbox| outbox.at_ms);
        Ok(outbox)
    }

    /// Gives the receiver one thing after another, and returns the position that it has come to.
    async fn hand_over(&mut self, outbox: Outbox) -> Result<(u64, Option<Setback>), Trouble> {
        let is_all = |known: &Posted| {
            known
                .first()
                .zip(known.last())
                .is_some_and(|((from, _), (last, _))| (*from, last + 1) == (outbox.from, outbox.until))
        };
        let contents = match self.known.take().filter(is_all) {
            Some(known) => known,
            None => self.read(outbox).await?,
        };
        let receiver = self.receiver.clone();
        let giving = async {
            for (position, outgoing) in &contents {
                if let Err(setback) = receiver.give(outgoing).await {
                    return (*position, Some(setback));
                }
            }
            (outbox.until, None)
        };
        let mut giving = pin!(giving);
        loop {
            if let Ok(tried) = timeout(self.driver.env.timing.lease / 3, &mut giving).await {
                return Ok(tried);
            }
            if self.held.is_some() {
                self.tell(DeliveryNews::Ready { held: self.held }).await.ok();
            }
        }
    }

    async fn read(&self, outbox: Outbox) -> Result<Posted, Trouble> {
        let Driver { env, key, .. } = &self.driver;
        let tail = retry(deadline(), || env.store.read(key, outbox.from)).await?;
        let mut contents = Vec::new();
        for (position, entry) in (outbox.from..outbox.until).zip(tail.entries()) {
            match Entry::decode(entry)?.1 {
                Some(Entry::Note(Note::Outgoing(it))) if outbox.receiver.takes(&it) => contents.push((position, it)),
                _ => {}
            }
        }
        Ok(contents)
    }
}
