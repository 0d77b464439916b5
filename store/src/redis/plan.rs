//! A write's arguments for `records.lua`.
//!
//! Lua is slow, and hashes every byte that it touches. So what a write changes in the index is worked out here, from
//! the labels that its version remembers. The script checks that the record still has those, and otherwise gives the
//! header to plan from.

use bytes::BufMut;
use redis::Cmd;
use uuid::Uuid;

use super::{
    header::{put_long, put_names, put_short},
    layout::Place,
};
use crate::{Label, Version, Write, numbers};

pub struct Plan<'a> {
    pub key: &'a str,
    pub place: &'a Place,
    pub write: &'a Write,
    /// The header that it leaves.
    pub body: Vec<u8>,
    /// The version whose labels it takes the record to have.
    pub basis: Version,
}

fn is_among(labels: &[Label], name: &str) -> bool {
    labels.iter().any(|label| label.name() == name)
}

/// Adds a number's digits as a short text, which is empty for `None`.
fn put_number(bytes: &mut Vec<u8>, number: Option<u64>) {
    let mut digits = itoa::Buffer::new();
    put_short(bytes, number.map_or("", |number| digits.format(number)));
}

impl Plan<'_> {
    pub fn add_to(&self, command: &mut Cmd) {
        let (old, new) = (self.filing(self.basis.labels()), self.filing(self.write.labels()));
        command.arg(self.terms()).arg(&self.place.log).arg(&self.place.header).arg(self.key).arg(&self.body);
        command.arg(self.changes()).arg(&new).arg(if old == new { &[][..] } else { &old });
        self.write.entries().iter().for_each(|entry| _ = command.arg(&entry[..]));
    }

    /// The conditions, the position and the expiries. They are one argument, since each costs several allocations.
    fn terms(&self) -> Vec<u8> {
        let mut digits = [0; 32];
        let (write, old_labels, mut terms) = (self.write, self.basis.labels(), Vec::with_capacity(192));
        let epoch = write.epoch().map(|epoch| Uuid::from_u128(epoch.get()).simple());
        put_short(&mut terms, epoch.map_or("", |epoch| epoch.encode_lower(&mut digits)));
        terms.put_f64_le(write.expected_len().map_or(-1.0, |len| len as f64));
        for nonce in [write.expected_nonce(), (!old_labels.is_empty()).then(|| self.basis.nonce())] {
            put_short(&mut terms, nonce.map(u64::to_le_bytes).as_ref().map_or(&[][..], |nonce| nonce));
        }
        terms.put_f64_le(write.deadline().map_or(f64::INFINITY, |deadline| numbers::unix_ms(deadline) as f64));
        put_long(&mut terms, |limits| {
            for limit in write.limits() {
                put_short(limits, limit.label());
                // The script's count takes in this record.
                limits.put_f64_le(limit.fewer_than() as f64 + f64::from(is_among(old_labels, limit.label())));
            }
        });
        terms.put_f64_le(write.position() as f64);
        // Redis refuses a time to live of 0.
        for ttl in [write.log_ttl(), write.record_ttl()] {
            put_number(&mut terms, ttl.map(|ttl| numbers::ttl_ms(ttl).max(1) as u64));
        }
        terms
    }

    /// Each label that changes, with its new rank, or with none if it is dropped.
    fn changes(&self) -> Vec<u8> {
        let (old, new, mut changes) = (self.basis.labels(), self.write.labels(), Vec::with_capacity(256));
        let set = new.iter().filter(|label| !old.contains(label)).map(|label| (label, Some(label.rank)));
        let dropped = old.iter().filter(|label| !is_among(new, label.name())).map(|label| (label, None));
        for (label, rank) in set.chain(dropped) {
            put_short(&mut changes, label.name());
            put_number(&mut changes, rank);
        }
        changes
    }

    /// The record's member in the set of expiries while it has these labels. With no labels it has none.
    fn filing(&self, labels: &[Label]) -> Vec<u8> {
        let mut member = Vec::with_capacity(if labels.is_empty() { 0 } else { 32 + labels.len() * 32 });
        if !labels.is_empty() {
            put_short(&mut member, self.key);
            put_names(&mut member, labels);
        }
        member
    }
}
