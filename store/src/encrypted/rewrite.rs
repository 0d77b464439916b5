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
    ///
    /// | Record | Needs the old key until |
    /// |---|---|
    /// | A call that has ended | `history_ttl` has passed, which is 7 days by default, and so have its time to live and the day for which a repeat is warned |
    /// | A call whose outcome is unknown, or whose audit records are undelivered | 30 days have passed, or it is settled or they are delivered, and then as above |
    /// | A call that waits or runs | It has ended, and then as above |
    /// | A remembered approval | It expires or is revoked |
    /// | A legacy session | It is closed, or has gone unused for `session_ttl`. One in steady use fails when the key is dropped, and its client must start another |
    /// | The logs of tool switches and blocks, and `upgraded:` | You rewrite them, since they never expire. A store may have none |
    ///
    /// A call that cannot be read is in no list and is never woken, though it counts towards its caller's limits until
    /// it expires. So rewrite calls and remembered approvals too, whose keys start with `0:` to `f:`. Leave out the
    /// proxy's own keys, which are never encrypted.
    ///
    /// ```no_run
    /// use mrtr_store::{AnyStore, Encrypted, EncryptionKey, Store, StoreError};
    ///
    /// async fn rewrite(store: AnyStore, new: EncryptionKey, old: EncryptionKey) -> Result<(), StoreError> {
    ///     let store = Encrypted::new(store, new).also_read_with([old]);
    ///     let groups = (0..16_u8).map(|group| format!("{group:x}:"));
    ///     for prefix in groups.chain(["switches:", "blocks:", "upgraded:"].map(String::from)) {
    ///         let mut page = store.list(&prefix, None).await?;
    ///         loop {
    ///             for key in page.keys() {
    ///                 store.rewrite_log(key).await?;
    ///             }
    ///             let Some(cursor) = page.next() else { break };
    ///             page = store.list(&prefix, Some(cursor)).await?;
    ///         }
    ///     }
    ///     Ok(())
    /// }
    /// ```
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
