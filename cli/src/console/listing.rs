//! A list, gathered from all of its pages.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::json;

use super::{api::Api, reply::Document, shapes::Item};
use crate::{
    Stop,
    terminal::{self, json},
};

/// Enough for half a million items. A console that gives more is taken to have no last page.
const MOST_PAGES: usize = 10_000;

#[derive(Deserialize)]
#[serde(bound = "T: Item")]
struct Page<T> {
    #[serde(alias = "reviews", alias = "calls", alias = "grants", alias = "blocks")]
    items: Vec<Document<T>>,
    next: Option<String>,
    groups: Option<Vec<String>>,
    awaiting: Option<usize>,
    #[serde(default)]
    partial: bool,
}

pub struct Listing<T> {
    name: &'static str,
    pub items: Vec<Document<T>>,
    /// The visitor's groups, in a list of reviews.
    pub groups: Option<Vec<String>>,
    /// How many calls await an operator, in a list of calls.
    pub awaiting: Option<usize>,
    /// Why the last page was not reached.
    shortfall: Option<String>,
}

impl<T: Item> Listing<T> {
    pub async fn gather(api: &Api, filters: &[(&str, &str)]) -> Result<Self, Stop> {
        let (name, mut items) = (api.kind.list(), Vec::new());
        let (mut ids, mut cursors, mut cursor) = (HashSet::new(), HashSet::new(), None::<String>);
        let mut groups;
        let (mut awaiting, mut is_partial) = (None, false);
        let shortfall = loop {
            let mut query = filters.to_vec();
            query.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
            let page: Page<T> = api.page(&query).await?;
            (groups, awaiting, is_partial) = (page.groups, awaiting.or(page.awaiting), is_partial || page.partial);
            // A console that repeats a page must not have its items printed twice.
            items.extend(page.items.into_iter().filter(|item| ids.insert(item.fields.id().to_owned())));
            let Some(next) = page.next else { break is_partial.then(|| "part of the store did not answer".into()) };
            if !cursors.insert(next.clone()) {
                break Some("the console gave the same cursor twice".into());
            } else if cursors.len() == MOST_PAGES {
                break Some(format!("it had not ended after {MOST_PAGES} pages, which is the limit"));
            }
            cursor = Some(next);
        };
        Ok(Self {
            name,
            items,
            groups,
            awaiting,
            shortfall: shortfall.map(|why| format!("the list may be incomplete: {why}")),
        })
    }

    /// Prints what was found even if that may not be all, and returns whether it is.
    pub fn print(&self, as_json: bool, if_empty: &str, table: impl Fn(&[Document<T>]) -> String) -> bool {
        if as_json {
            let items: Vec<_> = self.items.iter().map(|item| item.raw.get()).collect();
            let error = self.shortfall.as_ref().map(|why| format!(r#","error":{}"#, json!({"message": why})));
            json::print(&format!(r#"{{"{}":[{}]{}}}"#, self.name, items.join(","), error.unwrap_or_default()));
        } else if !self.items.is_empty() {
            terminal::print(&table(&self.items));
        } else if self.shortfall.is_none() {
            terminal::print(if_empty);
        }
        if let Some(why) = &self.shortfall {
            terminal::note(&format!("error: {why}"));
        }
        self.shortfall.is_none()
    }
}
