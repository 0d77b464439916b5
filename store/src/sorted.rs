//! Listing for stores that keep their keys in the order of their bytes, where those with one prefix
//! stand together. The cursor is the first key of the next page.

use crate::{Keys, StoreError, keys::PAGE};

/// How many rows to read: a page, and the key that starts the next. Expired rows count, so that a
/// backlog of them cannot make a page slow.
pub const ROWS: i64 = PAGE as i64 + 1;

pub struct Row {
    pub key: String,
    pub is_live: bool,
}

/// The least key that the page can hold.
pub fn start<'a>(prefix: &'a str, cursor: Option<&'a str>) -> Result<&'a str, StoreError> {
    Some(cursor.unwrap_or(prefix)).filter(|start| start.starts_with(prefix)).ok_or_else(StoreError::bad_cursor)
}

/// Makes a page of the first [`ROWS`] rows from its [`start`] on.
pub fn page(prefix: &str, rows: Vec<Row>) -> Keys {
    let mut rows = rows.into_iter().filter(|row| row.key.starts_with(prefix));
    let keys = rows.by_ref().take(PAGE).filter(|row| row.is_live).map(|row| row.key).collect();
    Keys::new(keys, rows.next().map(|row| row.key))
}
