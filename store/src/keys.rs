//! A page of a listing.

/// How many keys the stores of this crate aim to put in a page.
pub(crate) const PAGE: usize = 100;

/// One page of [`Store::list`](crate::Store::list).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Keys {
    keys: Vec<String>,
    next: Option<String>,
}

impl Keys {
    /// A page of `keys`, with the cursor of the next page unless it is the last.
    pub fn new(keys: Vec<String>, next: Option<String>) -> Self {
        Self { keys, next }
    }

    /// The keys, in no particular order. There may be none even though more pages follow.
    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// The cursor to go on with, or `None` if the listing is complete.
    pub fn next(&self) -> Option<&str> {
        self.next.as_deref()
    }
}
