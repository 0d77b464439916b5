//! Short ways to use a record that is only a log.

use std::time::Duration;

use mrtr_store::{Bytes, Epoch, Store, StoreError, Write, WriteOutcome, async_trait};

#[async_trait]
pub trait Logs: Store {
    async fn entries(&self, key: &str, from: u64) -> Result<Vec<Bytes>, StoreError> {
        Ok(self.read(key, from).await?.into_entries())
    }

    async fn entries_and_epoch(&self, key: &str) -> Result<(Vec<Bytes>, Option<Epoch>), StoreError> {
        self.read(key, 0).await.map(|record| (record.entries().into(), record.now().epoch()))
    }

    async fn time_left(&self, key: &str) -> Result<Option<Duration>, StoreError> {
        Ok(self.read(key, u64::MAX).await?.log_ttl())
    }

    /// Says whether it was written.
    async fn append(&self, key: &str, len: u64, entries: &[Bytes], ttl: Option<Duration>) -> Result<bool, StoreError> {
        Ok(self.write(key, &Write::append_at(len, entries, ttl)).await?.0.is_written())
    }

    async fn append_in(
        &self,
        epoch: Epoch,
        key: &str,
        len: u64,
        entries: &[Bytes],
    ) -> Result<WriteOutcome, StoreError> {
        Ok(self.write(key, &Write::append_at(len, entries, Some(Duration::from_secs(3600))).if_in(epoch)).await?.0)
    }

    async fn remove(&self, key: &str) -> Result<(), StoreError> {
        self.write(key, &Write::remove(None)).await.map(drop)
    }
}

impl<S: Store + ?Sized> Logs for S {}
