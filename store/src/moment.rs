//! The store's clock and its epoch.

use std::time::SystemTime;

/// The store's time, and a key's epoch, at the instant of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    time: SystemTime,
    epoch: Option<Epoch>,
}

impl Moment {
    /// A store that gives no epoch is trusted to lose nothing.
    pub fn new(time: SystemTime, epoch: Option<Epoch>) -> Self {
        Self { time, epoch }
    }

    /// The time by the clock that all replicas share, to a millisecond or better. It can jump.
    pub fn time(self) -> SystemTime {
        self.time
    }

    /// The epoch, if the store has one.
    pub fn epoch(self) -> Option<Epoch> {
        self.epoch
    }
}

/// A value that changes whenever a store may have lost writes that it had acknowledged, as in a
/// failover, and that never comes back. Only equality means anything.
///
/// A change that lost nothing is safe, and costs a second confirmation for each call that was
/// waiting. The shards of one store can each have their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Epoch(u128);

impl Epoch {
    /// The epoch that a backend knows by this number.
    pub const fn new(number: u128) -> Self {
        Self(number)
    }

    /// The number that it was made from.
    pub const fn get(self) -> u128 {
        self.0
    }
}
