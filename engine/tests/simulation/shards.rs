//! The store: one shard or two, each with its own primaries, epochs and clock.

use std::time::Duration;

use fastrand::Rng;

use crate::primaries::{Point, Primaries};

pub const MOST_SHARDS: usize = 2;

/// A point in the history of some of the shards.
pub type Moment = [Option<Point>; MOST_SHARDS];

pub struct Shards {
    pub all: Vec<Primaries>,
    pub has_clock_jumped: bool,
}

impl Shards {
    pub fn new(count: usize) -> Self {
        Self { all: (0..count).map(|shard| Primaries::new(shard as u128 * 1000)).collect(), has_clock_jumped: false }
    }

    /// The shard of a key's or a label's group. `None` if it has no group.
    pub fn of(&self, name: &str) -> Option<usize> {
        let (group, _) = name.split_once(':').filter(|(group, _)| group.len() == 1)?;
        Some(usize::from_str_radix(group, 16).ok()? % self.all.len())
    }

    fn any(&mut self, random: &mut Rng) -> &mut Primaries {
        let shard = random.usize(..self.all.len());
        &mut self.all[shard]
    }

    pub fn have_failed_over(&self) -> bool {
        self.all.iter().any(Primaries::have_failed_over)
    }

    pub fn fail_over(&mut self, random: &mut Rng) {
        self.any(random).fail_over(random);
    }

    pub fn latest(&self) -> Moment {
        std::array::from_fn(|shard| self.all.get(shard).map(Primaries::latest))
    }

    pub fn fail_over_to(&mut self, moment: Moment, random: &mut Rng) {
        for (shard, point) in self.all.iter_mut().zip(moment) {
            point.into_iter().for_each(|point| shard.fail_over_to(point, random));
        }
    }

    /// A number that changes with every failover, if every replica's next operations go to the latest primaries.
    pub fn agreed_epoch(&self) -> Option<usize> {
        self.all.iter().map(Primaries::agreed).sum()
    }

    pub fn end_split(&mut self) {
        self.all.iter_mut().for_each(Primaries::end_split);
    }

    /// Sets one shard's clock forward or back, by less than a lease or by more than a review lasts.
    pub fn jump(&mut self, random: &mut Rng) {
        let by = Duration::from_millis(random.choice([800, 5000, 20_000]).unwrap());
        self.any(random).jump(by, random.bool());
        self.has_clock_jumped = true;
    }
}
