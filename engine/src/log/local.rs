use std::time::Duration;

use bytes::Bytes;
use mrtr_store::{Append, Store, StoreError, async_trait};
use parking_lot::Mutex;

/// The log of one legacy call, which lives and dies with the stream that holds it. It never
/// expires, so that a question's timeout can still be recorded and reported.
#[derive(Debug, Default)]
pub struct LocalLog(Mutex<Vec<Bytes>>);

#[async_trait]
impl Store for LocalLog {
    async fn read(&self, _: &str, from: u64) -> Result<Vec<Bytes>, StoreError> {
        Ok(self.0.lock().iter().skip(from as usize).cloned().collect())
    }

    async fn append(&self, _: &str, len: u64, entries: &[Bytes], _: Option<Duration>) -> Result<Append, StoreError> {
        let mut log = self.0.lock();
        if log.len() as u64 != len {
            return Ok(Append::Conflict);
        }
        log.extend_from_slice(entries);
        Ok(Append::Written)
    }

    async fn remove(&self, _: &str) -> Result<(), StoreError> {
        self.0.lock().clear();
        Ok(())
    }
}
