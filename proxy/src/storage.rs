//! The proxy's own use of the store, beside the engine's.

use std::time::Duration;

use mrtr::store::StoreError;

/// As long as the engine tries a store for.
const PATIENCE: Duration = Duration::from_secs(4);

pub async fn in_time<T>(operation: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    tokio::time::timeout(PATIENCE, operation).await.map_err(|_| StoreError::uncertain("the store did not answer"))?
}
