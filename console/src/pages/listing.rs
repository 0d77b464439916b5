//! One page of a list, with the links to others.

use mrtr_engine::oversight::Page;

use crate::visit::Visit;

pub struct Listing<T> {
    page: Page<T>,
    /// The link back to the start, on later pages.
    pub first: Option<String>,
    pub next: Option<String>,
}

impl<T> Listing<T> {
    pub fn new(visit: &Visit<'_>, name: &str, page: Page<T>) -> Self {
        let link = |cursor: Option<&str>| visit.links().page(name, &visit.fields, cursor);
        Self { first: visit.cursor().map(|_| link(None)), next: page.next().map(|next| link(Some(next))), page }
    }

    pub fn items(&self) -> &[T] {
        self.page.items()
    }

    pub fn is_partial(&self) -> bool {
        self.page.is_partial()
    }

    /// Whether this is all of the list. Only then does an empty page mean an empty list.
    pub fn is_whole(&self) -> bool {
        self.first.is_none() && self.next.is_none() && !self.is_partial()
    }
}
