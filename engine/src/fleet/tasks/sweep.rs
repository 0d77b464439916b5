//! Which unattended tasks a replica looks at, and when, so that none waits for a poll after its replica has died.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use mrtr_store::StoreError;
use tokio::time::Instant;

use crate::{
    fleet::roster::Rosters,
    log::{Address, format::Epoch},
    storage::{PATIENCE, deadline},
};

/// A task enters the roster before the write that makes it due, so an early look may find nothing to do. A task is
/// therefore watched for at least this long, which is longer than that write can take.
const SETTLES_WITHIN: Duration = PATIENCE.saturating_mul(3);

/// What a look at a task has found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// A round is running, or is due and could not be started.
    Watching,
    /// It waits for reviewers, and for about this long at most.
    Deadline(Duration),
    /// It has ended, or waits for its client.
    Nothing,
}

#[derive(Default)]
pub struct Sweep {
    /// For each tool's roster: the id of the newest sheet that has been read, and that sheet's length and epoch at the
    /// time.
    read_to: HashMap<String, (u64, usize, Option<Epoch>)>,
    watched: HashMap<Address, Watched>,
    entries_read: u64,
}

struct Watched {
    /// Its place among the entries that have been read.
    place: u64,
    listed_at: Instant,
    next_look: Instant,
}

impl Sweep {
    /// Takes in what has been added to a tool's roster.
    pub async fn read(&mut self, rosters: &Rosters, tool: &str) -> Result<(), StoreError> {
        let mut sheets = rosters.unattended(tool).sheets(deadline()).await?;
        let (known, mut newest) = (self.read_to.get(tool).copied(), None);
        while let Some(sheet) = sheets.next(deadline()).await? {
            newest.get_or_insert((sheet.id, sheet.entries.len(), sheets.epoch));
            // A failover can shorten a sheet, which then grows with other entries.
            let seen = known.filter(|(id, _, epoch)| (*id, *epoch) == (sheet.id, sheets.epoch)).map(|(_, len, _)| len);
            let now = Instant::now();
            for entry in sheet.entries.iter().skip(seen.unwrap_or(0)) {
                self.entries_read += 1;
                self.watched.insert(
                    Address(entry.address),
                    Watched { place: self.entries_read, listed_at: now, next_look: now },
                );
            }
            if seen.is_some() {
                break;
            }
        }
        self.read_to.extend(newest.map(|newest| (tool.into(), newest)));
        Ok(())
    }

    /// The tasks that are due for a look, in the order in which their entries were read.
    pub fn due(&self) -> Vec<Address> {
        let now = Instant::now();
        let due = self.watched.iter().filter(|(_, watched)| watched.next_look <= now);
        due.map(|(address, watched)| (watched.place, *address)).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    /// Records what a look at a task has found. `looked_at` is when the look began.
    pub fn note(&mut self, address: Address, looked_at: Instant, need: Need) {
        let Some(watched) = self.watched.get_mut(&address) else { return };
        match need {
            _ if looked_at < watched.listed_at + SETTLES_WITHIN => {}
            Need::Watching => {}
            Need::Deadline(time) => watched.next_look = looked_at + time,
            Need::Nothing => drop(self.watched.remove(&address)),
        }
    }
}
