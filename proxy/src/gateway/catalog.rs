//! The tools that one connection has listed.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use mrtr::{RawJson, upstream::SharedTool};
use mrtr_client::{Client, Error};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::translate::METHOD_NOT_FOUND;
use crate::policy::{Subject, explain::Listed};

/// Not every server announces its changes.
const RECENT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Catalog {
    latest: Mutex<Option<Arc<Listing>>>,
    /// When the upstream last gave reason to think that its list has changed.
    outdated_at: Mutex<Option<Instant>>,
    /// Held while the list is read, so that requests which all want it share a reading.
    reading: tokio::sync::Mutex<()>,
}

pub struct Listing {
    asked_at: Instant,
    /// By the upstream's hint, if it gives one, and for no longer than a list counts as recent.
    fresh_for: Duration,
    definitions: Vec<Arc<Definition>>,
    places: HashMap<String, usize>,
}

pub struct Definition {
    pub name: String,
    pub json: RawJson,
    /// A digest of all of it, to which approvals, grants and repeats are bound.
    pub revision: String,
    is_marked_read_only: bool,
    /// Made at its first call.
    pub tool: OnceLock<SharedTool>,
}

#[derive(Clone, Copy)]
pub enum Freshness {
    Recent,
    Old,
    Outdated,
}

impl Catalog {
    pub fn latest(&self) -> Option<(Arc<Listing>, Freshness)> {
        let listing = self.latest.lock().clone()?;
        let freshness = match *self.outdated_at.lock() {
            Some(outdated_at) if outdated_at > listing.asked_at => Freshness::Outdated,
            _ if listing.asked_at.elapsed() > RECENT => Freshness::Old,
            _ => Freshness::Recent,
        };
        Some((listing, freshness))
    }

    pub fn outdate(&self) {
        *self.outdated_at.lock() = Some(Instant::now());
    }

    pub fn forget(&self) {
        self.latest.lock().take();
    }

    pub fn is_being_read(&self) -> bool {
        self.reading.try_lock().is_err()
    }

    pub async fn read(&self, client: &Client, since: Instant) -> Result<Arc<Listing>, Error> {
        let _reading = self.reading.lock().await;
        let earlier = self.latest.lock().clone();
        if let Some(listing) = earlier.as_ref().filter(|listing| listing.asked_at >= since) {
            return Ok(listing.clone());
        }
        let asked_at = Instant::now();
        let tools = match client.list_tools().await {
            Err(Error::Refused(error)) if error.members().text("code") == Some(METHOD_NOT_FOUND) => Default::default(),
            tools => tools?,
        };
        let define = |tool: &mrtr_client::Tool| {
            let known = earlier.as_ref().and_then(|earlier| earlier.get(tool.name()));
            known
                .filter(|known| known.json == *tool.definition())
                .cloned()
                .unwrap_or_else(|| Definition::of(tool).into())
        };
        let definitions: Vec<_> = tools.usable().iter().filter(|tool| !tool.name().is_empty()).map(define).collect();
        let places = definitions.iter().enumerate().map(|(place, tool)| (tool.name.clone(), place)).collect();
        let fresh_for = tools.fresh_for().map_or(RECENT, |hint| hint.min(RECENT));
        Ok(self.latest.lock().insert(Listing { asked_at, fresh_for, definitions, places }.into()).clone())
    }
}

impl Listing {
    pub fn is_fresh(&self) -> bool {
        self.asked_at.elapsed() < self.fresh_for
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Definition>> {
        self.places.get(name).map(|place| &self.definitions[*place])
    }

    /// In the upstream's order.
    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.definitions.iter().map(|definition| &**definition)
    }
}

impl Definition {
    fn of(tool: &mrtr_client::Tool) -> Self {
        let json = tool.definition().clone();
        // Two processes of one server can write the same object in two orders.
        let sorted = json.read().map(|mut value: Value| {
            value.sort_all_objects();
            value.to_string()
        });
        let digest = blake3::hash(sorted.as_deref().unwrap_or(json.text()).as_bytes());
        let hint = json.get("annotations").and_then(|annotations| annotations.read::<Value>().ok());
        Self {
            name: tool.name().into(),
            revision: digest.to_hex()[..32].into(),
            is_marked_read_only: hint.is_some_and(|annotations| annotations["readOnlyHint"] == true),
            tool: OnceLock::new(),
            json,
        }
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject { name: &self.name, is_marked_read_only: self.is_marked_read_only }
    }

    pub fn describe(&self) -> Listed {
        let properties = self.json.get("inputSchema").and_then(|schema| schema.get("properties"));
        let arguments = properties.map(|properties| properties.members().iter().map(|(name, _)| name).collect());
        Listed { name: self.name.clone(), is_marked_read_only: self.is_marked_read_only, arguments }
    }
}
