//! How what a call owes a sink or a notifier is delivered: in order, and each try under a lease. The card decides it.

use crate::{
    log::format::{Outbox, ReceiverId, Summary},
    machine::{Abilities, Decision, DeliveryNews, Edit, Setback, Then},
};

/// The pauses after failures, in seconds. The last is repeated.
const PAUSES: [u64; 6] = [1, 4, 15, 60, 240, 900];

/// A notice is given up after about a day. A record is tried for as long as its log is kept.
const MOST_FAILURES_OF_A_NOTICE: u32 = 100;

/// How many milliseconds to wait after a setback that follows so many failures. Its jitter adds up to a quarter, so
/// that what has failed together does not come back together.
pub fn pause_after(setback: Setback, failures: u32) -> u64 {
    let pause = setback.pause_ms.unwrap_or(PAUSES[(failures as usize).min(PAUSES.len() - 1)] * 1000);
    pause + (pause as f64 * setback.jitter / 4.0) as u64
}

pub(super) fn deliver(
    call: &Summary,
    now_ms: u64,
    to: ReceiverId,
    news: DeliveryNews,
    with: Abilities<'_>,
) -> Decision {
    let Some(outbox) = call.owed_to(to) else { return Then::Declined.into() };
    let (done, leased) = (Decision::from(Then::Done), Outbox { at_ms: now_ms + with.lease_ms, ..outbox });
    let changed = match news {
        DeliveryNews::Ready { held } if held == Some(outbox.at_ms) && outbox.at_ms > now_ms + with.lease_ms * 3 / 4 => {
            return done;
        }
        DeliveryNews::Ready { held } if held == Some(outbox.at_ms) || outbox.at_ms <= now_ms => leased,
        DeliveryNews::Tried { held, taken, setback } if held == outbox.at_ms => {
            let failures = if taken > outbox.from { 0 } else { outbox.failures };
            match setback {
                None => Outbox { from: taken, failures, ..leased },
                Some(_) if !to.is_sink() && failures >= MOST_FAILURES_OF_A_NOTICE => {
                    Outbox { from: outbox.until, failures: 0, ..outbox }
                }
                Some(setback) => Outbox {
                    from: taken,
                    at_ms: now_ms + pause_after(setback, failures),
                    failures: failures.saturating_add(setback.pause_ms.is_none().into()),
                    ..outbox
                },
            }
        }
        _ => return Then::Declined.into(),
    };
    done.edit(Edit::Outbox(changed))
}
