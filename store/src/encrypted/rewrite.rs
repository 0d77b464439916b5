//! Moving a long-lived log to the key that writes now.

use std::time::Duration;

use super::Encrypted;
use crate::{Append, Bytes, Store, StoreError};

impl<S: Store> Encrypted<S> {
    /// Stores a log afresh, as this store writes now, so that an old key can be retired. The log keeps the
    /// [time that it has left](Store::time_left). Returns how many entries it holds, which is 0 if there is no such log.
    ///
    /// A store cannot replace an entry, so the log is absent for a moment, and an append that races
    /// with this can be lost. Run it from one place while nothing writes to that log, and never on
    /// a call's log. If it fails or is dropped, run it again: a copy is kept under `KEY:rewriting`
    /// until the log is whole.
    pub async fn rewrite_log(&self, key: &str) -> Result<usize, StoreError> {
        let spare = format!("{key}:rewriting");
        // The time is read first, so that a log which expires meanwhile is not taken for one that never does.
        let ttl = self.time_left(key).await?.or(self.time_left(&spare).await?);
        let (mut entries, copy) = (self.read(key, 0).await?, self.read(&spare, 0).await?);
        let disturbed = || {
            StoreError::lasting(format!(
                "the log {key:?} was written to while it was being rewritten; what it held before is in the log \
                 {spare:?}, which must be removed before another try"
            ))
        };
        if entries.is_empty() {
            // Either there is no such log, or an earlier run stopped after removing it.
            entries = copy;
        } else {
            let uncopied = entries.strip_prefix(&copy[..]).ok_or_else(disturbed)?;
            self.append_at(&spare, copy.len(), uncopied, ttl).await?.ok_or_else(disturbed)?;
            self.remove(key).await?;
        }
        self.append_at(key, 0, &entries, ttl).await?.ok_or_else(disturbed)?;
        self.remove(&spare).await?;
        Ok(entries.len())
    }

    /// Gives `None` if the log has another length.
    async fn append_at(
        &self,
        key: &str,
        len: usize,
        entries: &[Bytes],
        ttl: Option<Duration>,
    ) -> Result<Option<()>, StoreError> {
        Ok((self.append(key, len as u64, entries, ttl).await? == Append::Written).then_some(()))
    }
}
