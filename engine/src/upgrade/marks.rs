//! In format 1, identical calls found each other through a log of their own: a mark.

use std::time::Duration;

use bincode::{Decode, Encode};
use mrtr_store::{Card, StoreError, Write};

use super::{read, read_if_readable};
use crate::{
    driver::Environment,
    json::Digest,
    log::{
        self, Address,
        format::{self, Identity, Summary},
    },
    machine::{CallRecord, Labels},
    storage::{deadline, retry},
};

/// How long a call is pointed to beyond its own expiry, which covers its warning and a few more rounds.
const POINTED_TO_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[derive(Encode, Decode)]
enum MarkEvent {
    Entered { call: [u8; 16], sealed_secret: [u8; 16], answered_unix_ms: u64 },
    Left { call: [u8; 16] },
}

/// Gives each call that is in this mark, and has been moved, the mark's digest as its identity.
pub async fn label_calls(env: &Environment, digest: Digest) -> Result<Option<Digest>, StoreError> {
    let Some(mark) = read_if_readable(env, &log::key("mark", &digest)).await? else { return Ok(None) };
    let mut calls = std::collections::BTreeMap::new();
    for event in mark.entries().iter().filter_map(|entry| format::decode(entry).ok()?.1) {
        match event {
            MarkEvent::Entered { call, sealed_secret, .. } => calls.insert(call, sealed_secret),
            MarkEvent::Left { call } => calls.remove(&call),
        };
    }
    for (call, sealed_secret) in calls {
        while !try_to_label(env, Address(call), Identity { digest, sealed_secret: Some(sealed_secret) }).await? {}
    }
    Ok(None)
}

/// False if the call has changed meanwhile.
async fn try_to_label(env: &Environment, address: Address, identity: Identity) -> Result<bool, StoreError> {
    let (key, write) =
        (address.key(), async |key: &str, write: Write| retry(deadline(), || env.store.write(key, &write)).await);
    let record = read(env, &key).await?;
    let summary = record.card().and_then(|card| Summary::decode(card.value()).ok());
    let Some(mut summary) = summary.filter(|it| it.identity.is_none() && env.labels.is_own(it)) else {
        return Ok(true);
    };
    summary.identity = Some(identity);
    let now_ms = env.store.now_ms(&key);
    // Only the keys of one group can have these labels, and the call's secret was not drawn to be in it. So a record of
    // that group, whose key ends with the call's address, has them in its place.
    let (group, own_group) = (log::group_of(&identity.digest), log::group_of(&address.0));
    if group != own_group {
        let ttl = Some(Duration::from_millis(summary.expires_ms.saturating_sub(now_ms)) + POINTED_TO_FOR);
        let kinds = [false].into_iter().chain(summary.task().map(|_| true));
        let card = kinds.fold(Card::new(vec![2], ttl), |card, it| {
            card.label(Labels::identical(&identity.digest, it), summary.created_us)
        });
        let pointer = format!("{group:x}:moved:{}", log::printable(&address.0));
        _ = write(&pointer, Write::replace(None, [], ttl).with_card(card)).await?;
    }
    let call = CallRecord::of_card(address, summary, record.version().log_len(), env.store.epoch_of(record.now()));
    Ok(write(&key, env.write_of(&call, record.version(), Vec::new(), now_ms)).await?.is_written())
}
