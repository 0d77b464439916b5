//! Moves a call to a key that can have a card. On a cluster that key is on another shard, so no write covers both.
//!
//! | Step | So that |
//! |---|---|
//! | Seal the old log | No old replica adds to it |
//! | Copy it, with no card | Nothing is lost. A record with no card is not served |
//! | Cut the old log down to its seal | It is never copied again, even if the store loses the copy after that has run |
//! | Write the card | The copy is served |
//! | Remove the old key | No later upgrade looks at it |

use std::time::Duration;

use mrtr_store::{Epoch, Record, StoreError, Write};
use tokio::time::{Instant, sleep};

use super::{log::OldLog, read};
use crate::{
    driver::{Environment, Trouble},
    json::Hasher,
    log::{
        self, Address,
        format::{self, Attempt, CallEvent},
    },
    machine::CREATED_WITHIN_MS,
    storage::{deadline, remove, retry},
    timing::{milliseconds, system_time},
};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// How many steps one call may take, conflicts included.
const MOST_STEPS: usize = 50;

#[derive(PartialEq)]
pub enum Moved {
    Yes,
    /// There is no such call, or it is another server's.
    Nothing,
    /// An old replica may be running a round of it.
    Running,
}

/// If it `waits`, a round that looks as if it runs is watched until it shows life or has been silent for a lease.
pub async fn move_call(env: &Environment, address: Address, waits: bool) -> Result<Moved, Trouble> {
    let (old_key, new_key) = (log::key("call", &address.0), address.key());
    let write = async |key: &str, write: Write| retry(deadline(), || env.store.write(key, &write)).await;
    for _ in 0..MOST_STEPS {
        // These are from before the old log is read. Otherwise:
        //
        //   this replica reads the sealed log  →  another moves the call, which runs and is lost or expires
        //                                      →  this one copies it again, and the same answer runs it again
        let (epoch, by_ms) = (env.store.likely_epoch(&new_key), env.store.now_ms(&new_key) + CREATED_WITHIN_MS);
        let (old, copy) = (read(env, &old_key).await?, read(env, &new_key).await?);
        let is_only_a_seal = matches!(old.entries(), [entry] if is_seal(entry));
        if copy.card().is_none() && !old.entries().is_empty() && !is_only_a_seal {
            let mut log = OldLog::read(address, old.entries())?;
            let old_epoch = env.store.epoch_of(old.now());
            let seal = [format::encode(0, &CallEvent::Format1Sealed(old_epoch))];
            if log.server() != env.name {
                return Ok(Moved::Nothing);
            } else if !log.is_sealed() {
                match is_silent(env, &old_key, &old, &log, waits).await? {
                    Some(false) => return Ok(Moved::Running),
                    Some(true) => {
                        let sealing = Write::append(old.version(), seal, old.log_ttl());
                        _ = write(&old_key, sealing.if_in(old_epoch.map(Epoch::new))).await?;
                    }
                    None => {}
                }
                continue;
            }
            for (review, name) in log.deadlines() {
                let key =
                    log::key("deadline", &Hasher::keyed("deadline", &address.0).part(name.to_le_bytes()).finish());
                let left = read(env, &key).await?.log_ttl();
                log.set_deadline(review, env.store.now_ms(&new_key), left.map(milliseconds));
            }
            let copying = Write::replace(Some(copy.version()), log.in_format_2(old_epoch, epoch), old.log_ttl());
            if write(&new_key, copying.if_in(epoch.map(Epoch::new)).if_not_after(system_time(by_ms)))
                .await?
                .is_written()
            {
                _ = write(&old_key, Write::replace(Some(old.version()), seal, old.log_ttl())).await?;
            }
        } else if copy.card().is_none() && !copy.entries().is_empty() {
            _ = write(&new_key, super::log::with_card(env, address, &copy)?).await?;
        } else {
            if !old.entries().is_empty() {
                retry(deadline(), || remove(&*env.store.inner, &old_key)).await?;
            }
            return Ok(if copy.card().is_some() { Moved::Yes } else { Moved::Nothing });
        }
    }
    Err(StoreError::refused("a call keeps changing while it is upgraded").into())
}

fn is_seal(entry: &[u8]) -> bool {
    matches!(format::decode(entry), Ok((_, Some(CallEvent::Format1Sealed(_)))))
}

/// Whether no old replica is running a round of the call. `None` if that round has closed meanwhile.
async fn is_silent(
    env: &Environment,
    key: &str,
    old: &Record,
    log: &OldLog,
    waits: bool,
) -> Result<Option<bool>, Trouble> {
    let Some((writer, lease)) = log.running() else { return Ok(Some(true)) };
    // A task's runner renews its pulse, and any other appends heartbeats. A failover can lose a live runner's pulse.
    let needs_a_lease = !log.is_task() || log.is_in_doubt(env.store.epoch_of(old.now()));
    let (began, mut last_pulse) = (Instant::now(), Instant::now());
    loop {
        let asked = Instant::now();
        if log.is_task() && has_pulse(env, log.id(), writer).await? {
            last_pulse = Instant::now();
        } else if !needs_a_lease || asked.saturating_duration_since(last_pulse) >= lease {
            return Ok(Some(true));
        }
        // A dead runner's last pulse lasts for a lease.
        if !waits || last_pulse.duration_since(began) > lease + LOOK_EVERY * 5 {
            return Ok(Some(false));
        }
        sleep(LOOK_EVERY.max(lease / 20)).await;
        let now = read(env, key).await?;
        if now.entries().len() != old.entries().len() {
            let is_alive = !now.entries().is_empty()
                && !now.entries().iter().any(|entry| is_seal(entry))
                && OldLog::read(log.address(), now.entries())?.running().is_some();
            return Ok(is_alive.then_some(false));
        }
    }
}

async fn has_pulse(env: &Environment, call: [u8; 16], writer: Attempt) -> Result<bool, StoreError> {
    // The spare key shows life while the main one is started afresh.
    for which in ["main", "spare", "main"] {
        let key = log::key("pulse", &Hasher::keyed("pulse", &call).part(writer.to_le_bytes()).part(which).finish());
        if !read(env, &key).await?.entries().is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}
