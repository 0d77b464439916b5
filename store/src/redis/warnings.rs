//! Warnings about a Redis whose settings weaken "at most once", or cannot be seen.

use std::{
    collections::{BTreeSet, HashMap},
    sync::atomic::{AtomicBool, Ordering},
};

use futures::future::join_all;

use super::{
    layout::Space,
    request::{Request, parse},
    topology::Topology,
};

/// What a shard says of itself at the start.
pub struct Report {
    pub space: Space,
    pub epoch_is_hidden: bool,
    pub info: String,
    pub may_read_config: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Concern {
    NoEpoch,
    Unreadable,
    NoAppendOnlyFile,
    Eviction(String),
}

/// What one store has warned of.
#[derive(Default)]
pub struct Warnings {
    of_settings: AtomicBool,
    of_no_epoch: AtomicBool,
}

impl Warnings {
    /// Says each thing once. A shard that did not answer has no report.
    pub async fn check(&self, topology: &Topology, reports: &[Option<Report>]) {
        if self.of_settings.swap(true, Ordering::Relaxed) {
            return;
        }
        let found = join_all(reports.iter().flatten().map(|report| concerns(topology, report))).await;
        let unreadable = reports.iter().any(Option::is_none).then_some(Concern::Unreadable);
        let found: BTreeSet<_> = found.into_iter().flatten().chain(unreadable).collect();
        let loss = match found.contains(&Concern::NoEpoch) {
            true => "a resent approval can then run a second time",
            false => "each call that was waiting is then confirmed a second time",
        };
        for concern in found {
            match concern {
                Concern::NoEpoch => self.no_epoch(),
                Concern::Unreadable => tracing::warn!(
                    "cannot read Redis's settings, so check `appendonly yes` and `maxmemory-policy noeviction` \
                     yourself. Reading them takes `+info|persistence +info|memory` in the ACL, and an answer from \
                     every primary"
                ),
                Concern::NoAppendOnlyFile => tracing::warn!(
                    "Redis has no append-only file, so a restart goes back to its last snapshot: later calls and \
                     claims are lost, and {loss}. Set `appendonly yes`"
                ),
                Concern::Eviction(policy) => tracing::warn!(
                    policy,
                    "Redis may evict live calls when it is full. Set `maxmemory-policy noeviction`"
                ),
            }
        }
    }

    /// An ACL can change at any time, so operations report this too.
    pub fn no_epoch(&self) {
        if !self.of_no_epoch.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "cannot read Redis's epoch, so a failover or a restart that loses a claim goes unnoticed, and a \
                 resent approval can run a second time. Allow `+info|replication` in the ACL"
            );
        }
    }
}

async fn concerns(topology: &Topology, report: &Report) -> Vec<Concern> {
    let Report { space, epoch_is_hidden, info, may_read_config } = report;
    let field = |name: &str| info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    // `CONFIG GET` also shows passwords, so no documented ACL has it, and it is tried only where it is allowed.
    let setting = async |name: &str| {
        let command = may_read_config.then(|| redis::cmd("CONFIG").arg("GET").arg(name).take())?;
        let reply = topology.send(space.as_str(), Request::new(command)).await.ok()?;
        parse::<HashMap<String, String>>(reply).ok()?.remove(name)
    };

    let has_append_only_file = match field("aof_enabled") {
        Some(enabled) => Some(enabled == "1"),
        None => setting("appendonly").await.map(|enabled| enabled == "yes"),
    };
    let policy = match field("maxmemory_policy") {
        Some(policy) => Some(policy.to_owned()),
        None => setting("maxmemory-policy").await,
    };

    let mut concerns = Vec::new();
    if *epoch_is_hidden {
        concerns.push(Concern::NoEpoch);
    }
    if has_append_only_file.is_none() || policy.is_none() {
        concerns.push(Concern::Unreadable);
    }
    // Someone who has turned snapshots off as well has chosen to keep nothing.
    if has_append_only_file == Some(false) && setting("save").await.is_none_or(|rules| !rules.is_empty()) {
        concerns.push(Concern::NoAppendOnlyFile);
    }
    concerns.extend(policy.filter(|policy| policy != "noeviction").map(Concern::Eviction));
    concerns
}
