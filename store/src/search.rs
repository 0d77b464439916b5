//! Finding the records that have a label.

use std::{
    ops::{Bound, Range, RangeBounds},
    sync::Arc,
    time::SystemTime,
};

use crate::{Bytes, Label, Moment, StoreError, Version};

/// Which of a label's records to [find](crate::Store::find). They are in the order of their ranks, and then of their
/// keys' bytes.
///
/// ```
/// # use mrtr_store::{Search, Store, StoreError};
/// # async fn example(store: &dyn Store) -> Result<(), StoreError> {
/// let newest = Search::new("inbox:finance").descending().at_most(50);
/// let first = store.find(&newest).await?;
/// if let Some(cursor) = first.next() {
///     let second = store.find(&newest.after(cursor)).await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Search {
    label: Arc<str>,
    ranks: Range<u64>,
    is_descending: bool,
    after: Option<Cursor>,
    page_len: usize,
}

impl Search {
    /// The first 100 records that have this label, from the lowest rank up.
    pub fn new(label: impl Into<Arc<str>>) -> Self {
        Self { label: label.into(), ranks: 0..Label::MAX_RANK + 1, is_descending: false, after: None, page_len: 100 }
    }

    /// Leaves out the records whose ranks are outside this range.
    pub fn ranks(self, ranks: impl RangeBounds<u64>) -> Self {
        let start = match ranks.start_bound() {
            Bound::Included(rank) => *rank,
            Bound::Excluded(rank) => rank.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match ranks.end_bound() {
            Bound::Included(rank) => rank.saturating_add(1),
            Bound::Excluded(rank) => *rank,
            Bound::Unbounded => u64::MAX,
        };
        Self { ranks: start.min(Label::MAX_RANK + 1)..end.min(Label::MAX_RANK + 1), ..self }
    }

    /// Goes from the highest rank down.
    pub fn descending(self) -> Self {
        Self { is_descending: true, ..self }
    }

    /// Goes on after this place, whether or not a record is still there.
    pub fn after(self, cursor: &Cursor) -> Self {
        Self { after: Some(cursor.clone()), ..self }
    }

    /// Sets how many records a page holds at most, from 1 to 1,000.
    pub fn at_most(self, records: usize) -> Self {
        Self { page_len: records.clamp(1, 1000), ..self }
    }
}

/// What a backend needs of a search.
impl Search {
    /// The label's name.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The places that are wanted, which takes in the ranks and the cursor. It never ends before it starts.
    pub fn range(&self) -> Range<Cursor> {
        let [mut start, mut end] = [self.ranks.start, self.ranks.end].map(|rank| Cursor { rank, key: "".into() });
        match &self.after {
            Some(last) if self.is_descending => end = end.min(last.clone()),
            // No key lies between another and that one with a NUL added.
            Some(last) => start = start.max(Cursor::new(last.rank, format!("{}\0", last.key))),
            None => {}
        }
        start.clone()..end.max(start)
    }

    /// Whether the page starts at the range's end.
    pub fn is_descending(&self) -> bool {
        self.is_descending
    }

    /// How many records to fetch: a page, and one more that shows whether another page follows.
    pub fn to_fetch(&self) -> usize {
        self.page_len + 1
    }
}

/// A place among a label's records. It works on any replica, and can be taken apart and made again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    rank: u64,
    key: Arc<str>,
}

impl Cursor {
    /// The place of the record with this rank and key. A rank above [`Label::MAX_RANK`] counts as that.
    pub fn new(rank: u64, key: impl Into<Arc<str>>) -> Self {
        Self { rank: rank.min(Label::MAX_RANK), key: key.into() }
    }

    /// The rank.
    pub fn rank(&self) -> u64 {
        self.rank
    }

    /// The key.
    pub fn key(&self) -> &str {
        &self.key
    }
}

/// A record that was found.
#[derive(Debug)]
pub struct Hit {
    place: Cursor,
    pub(crate) card: Result<Bytes, StoreError>,
    version: Version,
    written_at: SystemTime,
    now: Moment,
}

impl Hit {
    /// `card` is the card's value.
    pub fn new(place: Cursor, card: Bytes, version: Version, written_at: SystemTime, now: Moment) -> Self {
        Self { place, card: Ok(card), version, written_at, now }
    }

    /// The record's key.
    pub fn key(&self) -> &str {
        self.place.key()
    }

    /// Its rank under the label.
    pub fn rank(&self) -> u64 {
        self.place.rank
    }

    /// Its card's value, or why that cannot be read.
    pub fn card(&self) -> Result<&Bytes, &StoreError> {
        self.card.as_ref()
    }

    /// Its version.
    pub fn version(&self) -> &Version {
        &self.version
    }

    /// The store's time at its last write.
    pub fn written_at(&self) -> SystemTime {
        self.written_at
    }

    /// The store's time and this key's epoch when it was found.
    pub fn now(&self) -> Moment {
        self.now
    }
}

/// One page of a [`Search`].
#[derive(Debug)]
pub struct Found {
    pub(crate) hits: Vec<Hit>,
    next: Option<Cursor>,
    total: u64,
    shards: Vec<Result<Moment, StoreError>>,
}

impl Found {
    /// Makes a page of the first [`to_fetch`](Search::to_fetch) records in the search's range and order, or of all if
    /// there are fewer.
    pub fn new(search: &Search, mut hits: Vec<Hit>, total: u64, now: Moment) -> Self {
        let next = (hits.len() > search.page_len).then(|| hits[search.page_len - 1].place.clone());
        hits.truncate(search.page_len);
        Self { hits, next, total, shards: vec![Ok(now)] }
    }

    /// Joins the pages of a store's shards, which may be shorter than the search's. It fails only if all of them did.
    #[doc(hidden)]
    pub fn merge(search: &Search, pages: Vec<Result<Self, StoreError>>) -> Result<Self, StoreError> {
        let order = |one: &Cursor, other: &Cursor| if search.is_descending { other.cmp(one) } else { one.cmp(other) };
        let mut all = Self { hits: Vec::new(), next: None, total: 0, shards: Vec::new() };
        for page in pages {
            match page {
                Ok(Self { hits, next, total, shards }) => {
                    all.hits.extend(hits);
                    all.next = all.next.into_iter().chain(next).min_by(order);
                    all.total += total;
                    all.shards.extend(shards);
                }
                Err(error) => all.shards.push(Err(error)),
            }
        }
        if all.shards.iter().all(Result::is_err) {
            all.shards.pop().transpose()?;
        }
        // A shard that has more may have some that belong before the others' later records.
        all.hits.retain(|hit| all.next.as_ref().is_none_or(|end| order(&hit.place, end).is_le()));
        all.hits.sort_by(|one, other| order(&one.place, &other.place));
        if all.hits.len() > search.page_len {
            all.hits.truncate(search.page_len);
            all.next = all.hits.last().map(|hit| hit.place.clone());
        }
        Ok(all)
    }

    /// The records, in the search's order. A page can be short though more follow.
    pub fn hits(&self) -> &[Hit] {
        &self.hits
    }

    /// Where the next page starts, unless this is the last.
    pub fn next(&self) -> Option<&Cursor> {
        self.next.as_ref()
    }

    /// How many records have the label, at any rank.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// For each shard that was asked, always in the same order: its time and epoch, or why its records are missing from
    /// this page and the total. Most stores are one shard.
    pub fn shards(&self) -> &[Result<Moment, StoreError>] {
        &self.shards
    }
}
