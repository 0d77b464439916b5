//! Confirmations that other people decide.

mod changes;
mod deadlines;
mod decided;
mod doubts;
mod groups;
mod inbox;
mod lives;
mod matrix;
mod mistakes;
mod notices;
mod repeats;
mod unattended;
mod votes;

use std::time::Duration;

use mrtr::oversight::{ReviewError, ReviewState};
use tokio::time::{advance, sleep};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(60 * 60);

/// With the extension and without, on every version, and with no capability at all.
fn every_client(fleet: &Fleet<'_>) -> Vec<Client> {
    let by_version = ProtocolVersion::ALL.iter().map(|version| ada_on(fleet, *version));
    by_version.chain([ada_on(fleet, MODERN).with_tasks().with_capabilities([])]).collect()
}

async fn state_of(fleet: &Fleet<'_>, id: &str) -> ReviewState {
    inbox_of(fleet, 0, "bea").review(id).await.unwrap().state()
}

/// Approves with no poll after it.
async fn approve(fleet: &Fleet<'_>, id: &str) {
    inbox_of(fleet, 0, "bea").approve(id).await.unwrap();
    assert_eq!(inbox_of(fleet, 1, "cal").approve(id).await.unwrap().state(), ReviewState::Approved);
}
