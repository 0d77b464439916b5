//! Moving a long-lived record to the key that writes now.

use super::Encrypted;
use crate::{Store, StoreError, Write};

/// Each try that fails has lost a race with another writer.
const TRIES: usize = 20;

impl<S: Store> Encrypted<S> {
    /// Stores a record's log and card afresh, as this store writes now, so that an old key can be retired. They keep
    /// their labels and the time that they have left. Returns how many entries the log holds.
    ///
    /// It is one write at the version that was read, so it is safe on any record while replicas serve.
    pub async fn rewrite_log(&self, key: &str) -> Result<usize, StoreError> {
        for _ in 0..TRIES {
            let record = self.read(key, 0).await?;
            let (len, epoch) = (record.entries.len(), record.now.epoch());
            let write = Write::replace(Some(&record.version), record.entries, record.log_ttl);
            if self.write(key, &write.with_card(record.card).if_in(epoch)).await?.0.is_written() {
                return Ok(len);
            }
        }
        Err(StoreError::refused(format!("{key:?} keeps being written to, and is as it was; rewrite it again")))
    }
}
