//! What a server offers now.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Map, Value};

use super::task::WAIT_FOR_TASK;
use crate::{error::BuildError, item::ItemKind, items::Endpoint, log::format::Method};

/// The items, by kind and then sorted by name, so that every replica lists them in the same order.
pub struct Catalog {
    items: [BTreeMap<String, Arc<Endpoint>>; 4],
    /// Tools that a later revision has replaced, and that only go on with their own calls.
    older_tools: BTreeMap<String, Vec<Arc<Endpoint>>>,
    /// Whether calls can become tasks even if no tool here is one: through a review, or through an upstream's tool.
    has_other_tasks: bool,
    pub has_had_raw_items: bool,
}

impl Catalog {
    pub fn new(has_other_tasks: bool) -> Self {
        Self { items: Default::default(), older_tools: BTreeMap::new(), has_other_tasks, has_had_raw_items: false }
    }

    pub fn insert(&mut self, endpoint: Endpoint) -> Result<(), BuildError> {
        let item = &endpoint.terms.item;
        if let Some(earlier) = self.get(item.kind, &item.name) {
            let revision = &endpoint.terms.revision;
            if item.kind != ItemKind::Tool || self.revision(&item.name, revision).is_some() {
                return Err(BuildError(format!("{item} is registered twice")));
            }
            if is_older(revision, &earlier.terms.revision) {
                return Err(BuildError(format!(
                    "{item} has its revisions out of order: new calls get the last, so register the oldest first"
                )));
            }
        }
        let has_namesake = item.kind == ItemKind::Tool && item.name == WAIT_FOR_TASK;
        let is_task = endpoint.terms.is_task();
        if (has_namesake && (is_task || self.has_tasks()))
            || (is_task && self.get(ItemKind::Tool, WAIT_FOR_TASK).is_some())
        {
            return Err(BuildError(format!(
                "a server with tasks or reviews has a built-in tool `{WAIT_FOR_TASK}`; rename yours"
            )));
        }
        self.has_had_raw_items |= endpoint.terms.is_raw;
        if let Some(earlier) = self.items[item.kind as usize].insert(item.name.clone(), Arc::new(endpoint)) {
            self.older_tools.entry(earlier.terms.item.name.clone()).or_default().push(earlier);
        }
        Ok(())
    }

    pub fn remove(&mut self, kind: ItemKind, name: &str) -> bool {
        self.older_tools.retain(|tool, _| kind != ItemKind::Tool || tool != name);
        self.items[kind as usize].remove(name).is_some()
    }

    pub fn get(&self, kind: ItemKind, name: &str) -> Option<&Arc<Endpoint>> {
        self.items[kind as usize].get(name)
    }

    /// A tool in one revision, which may be its newest.
    pub fn revision(&self, tool: &str, revision: &Option<String>) -> Option<&Arc<Endpoint>> {
        let mut all =
            self.get(ItemKind::Tool, tool).into_iter().chain(self.older_tools.get(tool).into_iter().flatten());
        all.find(|tool| tool.terms.revision == *revision)
    }

    pub fn has_older_revisions(&self, tool: &str) -> bool {
        self.older_tools.contains_key(tool)
    }

    pub fn tools_in_every_revision(&self) -> impl Iterator<Item = &Arc<Endpoint>> {
        self.all(ItemKind::Tool).chain(self.older_tools.values().flatten())
    }

    /// Whether the catalog has the item that a request names, whoever may see it.
    pub fn has(&self, method: Method, name: &str) -> bool {
        match method {
            Method::CallTool => self.get(ItemKind::Tool, name).is_some(),
            Method::GetPrompt => self.get(ItemKind::Prompt, name).is_some(),
            Method::ReadResource => self.resource(name).is_some(),
        }
    }

    pub fn all(&self, kind: ItemKind) -> impl Iterator<Item = &Arc<Endpoint>> {
        self.items[kind as usize].values()
    }

    pub fn has_tasks(&self) -> bool {
        self.has_other_tasks || self.tools_in_every_revision().any(|tool| tool.terms.is_task())
    }

    pub fn has_switches(&self) -> bool {
        self.tools_in_every_revision().any(|tool| tool.switched)
    }

    /// The resource at a URI, with its template's variables.
    pub fn resource(&self, uri: &str) -> Option<(&Arc<Endpoint>, Map<String, Value>)> {
        if let Some(resource) = self.get(ItemKind::Resource, uri) {
            return Some((resource, Map::new()));
        }
        let matching = self.all(ItemKind::ResourceTemplate).filter_map(|endpoint| {
            let template = endpoint.template.as_ref()?;
            Some((template.fixed_len, endpoint, template.matches(uri)?))
        });
        matching.max_by_key(|(fixed_len, ..)| *fixed_len).map(|(_, endpoint, variables)| (endpoint, variables))
    }
}

/// Whether a revision is plainly older than another: it is none, or both are numbers and it is the lower.
fn is_older(revision: &Option<String>, other: &Option<String>) -> bool {
    let number = |revision: &Option<String>| revision.as_ref()?.trim_start_matches('v').parse::<u64>().ok();
    revision.is_none() || number(revision).zip(number(other)).is_some_and(|(revision, other)| revision < other)
}
