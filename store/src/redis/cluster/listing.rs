//! Listing a cluster's keys, one shard after another.
//!
//! A cursor names its shard by the lowest of its slots, which a failover does not change. A slot that
//! moves can take keys to a shard that has had its turn, so a pass that saw any move is followed by another.

use std::{collections::HashMap, fmt, str::FromStr};

use super::{Cluster, slots::Range};
use crate::{
    Keys, StoreError,
    redis::scan::{Position, Scan},
};

/// Replaces the layout's digest in the cursor of a pass that has seen slots move.
const UNSETTLED: u64 = 0;

struct Layout {
    /// The lowest range of each shard, in order.
    shards: Vec<Range>,
    /// A digest of which slots are together. It leaves out addresses, which can differ between replicas.
    digest: u64,
}

impl Layout {
    fn new(mut ranges: Vec<Range>) -> Self {
        ranges.sort_by_key(|range| range.first);
        // This is FNV-1a, since std's hasher may differ between the builds of two replicas.
        let (mut shards, mut lowest_slots, mut digest) = (Vec::new(), HashMap::new(), 0xcbf2_9ce4_8422_2325_u64);
        for range in ranges {
            let lowest = *lowest_slots.entry(range.primary.clone()).or_insert(range.first);
            for byte in [range.first, range.last, lowest].into_iter().flat_map(u16::to_le_bytes) {
                digest = (digest ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
            }
            if lowest == range.first {
                shards.push(range);
            }
        }
        Self { shards, digest }
    }

    fn start(&self) -> Cursor {
        Cursor { layout: self.digest, slot: 0, position: Position::default() }
    }
}

struct Cursor {
    /// The digest of the layout throughout this pass.
    layout: u64,
    slot: u16,
    position: Position,
}

pub async fn page(cluster: &Cluster, scan: &Scan<'_>, cursor: Option<&str>) -> Result<Keys, StoreError> {
    let cursor: Option<Cursor> = cursor.map(str::parse).transpose()?;
    let now = Layout::new(cluster.ranges().await?);
    let cursor = cursor.unwrap_or_else(|| now.start());
    let layout = if cursor.layout == now.digest { now.digest } else { UNSETTLED };

    let mut shards = now.shards.iter().filter(|shard| shard.first >= cursor.slot);
    let Some(shard) = shards.next() else { return Ok(Keys::new(Vec::new(), Some(now.start().to_string()))) };
    let request = scan.request(&scan.layout.in_slot(shard.quiet_slot()), &cursor.position);
    let (keys, position) = scan.read(cluster.node(&shard.primary)?.send(request).await?)?;
    let next = match (position, shards.next()) {
        (Some(position), _) => Some(Cursor { layout, slot: shard.first, position }),
        (None, Some(following)) => Some(Cursor { layout, slot: following.first, position: Position::default() }),
        (None, None) => {
            // A slot may have left the last shard just before it was scanned.
            let at_the_end = Layout::new(cluster.ranges().await?);
            (at_the_end.digest != layout).then(|| at_the_end.start())
        }
    };
    Ok(Keys::new(keys, next.map(|next| next.to_string())))
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{}-{}", self.layout, self.slot, self.position)
    }
}

impl FromStr for Cursor {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self, StoreError> {
        let mut parts = text.splitn(3, '-');
        let mut read = || {
            Some(Self {
                layout: u64::from_str_radix(parts.next()?, 16).ok()?,
                slot: parts.next()?.parse().ok()?,
                position: parts.next()?.parse().ok()?,
            })
        };
        read().ok_or_else(StoreError::bad_cursor)
    }
}
