use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use mrtr::audit::{Record, Sink};
use parking_lot::Mutex;

use super::{Result, Value, json, until};

/// An audit sink that keeps each record as JSON, and can be made to fail.
#[derive(Clone, Default)]
pub struct Trail {
    records: Arc<Mutex<Vec<Value>>>,
    failures: Arc<AtomicUsize>,
}

impl Sink for Trail {
    async fn record(&self, record: Record) -> Result<()> {
        if self.failures.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
            return Err("the disk is full".into());
        }
        self.records.lock().push(json!(record));
        Ok(())
    }
}

impl Trail {
    pub fn fail_next(&self, times: usize) {
        self.failures.store(times, SeqCst);
    }

    pub fn all(&self) -> Vec<Value> {
        self.records.lock().clone()
    }

    pub fn of(&self, kind: &str) -> Vec<Value> {
        self.all().into_iter().filter(|record| record["kind"] == kind).collect()
    }

    /// Waits for this many records of a kind, of which there must then be no more.
    pub async fn awaited<const N: usize>(&self, kind: &str) -> [Value; N] {
        until(async || self.of(kind).len() >= N).await;
        self.of(kind).try_into().unwrap()
    }
}
