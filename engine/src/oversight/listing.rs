//! Walks the store's keys of one kind, a page at a time. Nothing is kept for this, so no call pays for it.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use mrtr_store::{Store, StoreError};

use super::{AT_ONCE, MOST_LOOKS, OperatorError, PAGE, Page};
use crate::storage::{deadline, retry};

/// Each of the store's pages counts as at least this many looks, so that a run of empty pages also reaches
/// `MOST_LOOKS`.
const LOOKS_PER_PAGE: usize = 10;

/// Builds one page from the keys that start with `prefix`. `look` is given the rest of each key.
pub async fn list<T, F: Future<Output = Result<Option<T>, StoreError>>>(
    store: &dyn Store,
    prefix: &str,
    cursor: Option<&str>,
    look: impl Fn(String) -> F,
) -> Result<Page<T>, OperatorError> {
    let (mut page, mut seen, mut looks) =
        (Page { items: Vec::new(), next: cursor.map(Into::into) }, BTreeSet::new(), 0);
    loop {
        let keys =
            retry(deadline(), || store.list(prefix, page.next.as_deref())).await.map_err(|error| match error {
                error if error.is_unsupported() => OperatorError::CannotList(error.to_string()),
                error if !error.is_worth_retrying() && looks == 0 && cursor.is_some() => {
                    OperatorError::Invalid("that is not a cursor of this list".into())
                }
                error => error.into(),
            })?;
        let names = keys.keys().iter().filter_map(|key| Some(key.strip_prefix(prefix)?.to_owned()));
        let looking: Vec<_> = names.filter(|name| seen.insert(name.clone())).map(|name| tolerant(look(name))).collect();
        looks += looking.len().max(LOOKS_PER_PAGE);
        let found: Vec<_> = stream::iter(looking).buffer_unordered(AT_ONCE).try_collect().await?;
        page.items.extend(found.into_iter().flatten());
        page.next = keys.next().map(Into::into);
        if page.next.is_none() || page.items.len() >= PAGE || looks >= MOST_LOOKS {
            return Ok(page);
        }
    }
}

/// Turns a lasting failure into `None`, so that one unreadable log does not hide the others in a list.
pub async fn tolerant<T>(look: impl Future<Output = Result<Option<T>, StoreError>>) -> Result<Option<T>, StoreError> {
    look.await.or_else(|error| {
        if error.is_worth_retrying() {
            return Err(error);
        }
        tracing::error!(%error, "something that cannot be read is left out of a list");
        Ok(None)
    })
}
