//! What a server offers now, and what of that a caller sees.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use rmcp::model::{CacheScope, CompleteRequestParams, CompleteResult, ErrorCode, ErrorData, Reference};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::Replica;
use crate::{
    call::CallId,
    context::Context,
    error::{BuildError, Error, Failure},
    item::ItemKind,
    items::{Completion, Endpoint},
    log::format::Method,
    request::Request,
};

const MOST_COMPLETIONS: usize = 100;

/// By kind, and by name, which gives lists one order on every replica.
#[derive(Default)]
pub struct Catalog([BTreeMap<String, Arc<Endpoint>>; 4]);

impl Catalog {
    pub fn insert(&mut self, endpoint: Endpoint) -> Result<(), BuildError> {
        let item = &endpoint.item;
        if self.get(item.kind, &item.name).is_some() {
            return Err(BuildError(format!("{item} is registered twice")));
        }
        self.0[item.kind as usize].insert(item.name.clone(), Arc::new(endpoint));
        Ok(())
    }

    pub fn remove(&mut self, kind: ItemKind, name: &str) -> bool {
        self.0[kind as usize].remove(name).is_some()
    }

    pub fn get(&self, kind: ItemKind, name: &str) -> Option<&Arc<Endpoint>> {
        self.0[kind as usize].get(name)
    }

    fn all(&self, kind: ItemKind) -> impl Iterator<Item = &Arc<Endpoint>> {
        self.0[kind as usize].values()
    }

    /// The resource at a URI, with its template's variables.
    fn resource(&self, uri: &str) -> Option<(&Arc<Endpoint>, Map<String, Value>)> {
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

fn listed<T: DeserializeOwned>(endpoint: &Endpoint) -> T {
    T::deserialize(&endpoint.item.listing).expect("an item's listing is made to the specification")
}

impl Replica {
    /// Called without the catalog's lock, since it runs the user's code. A panic hides the item.
    fn offers(self: &Arc<Self>, endpoint: &Endpoint, request: &Arc<Request>) -> bool {
        (!endpoint.switched || self.switches.is_on(&endpoint.item.name))
            && self.visibility.iter().all(|visible| {
                let visible = || visible(&endpoint.item, &Context::outside_a_round(self, request));
                std::panic::catch_unwind(AssertUnwindSafe(visible)).unwrap_or(false)
            })
    }

    /// A template's variables replace `arguments`.
    pub(crate) fn find(
        self: &Arc<Self>,
        request: &Arc<Request>,
        method: Method,
        name: &str,
        arguments: &mut Map<String, Value>,
    ) -> Option<Arc<Endpoint>> {
        let catalog = self.catalog.read();
        let endpoint = match method {
            Method::CallTool => catalog.get(ItemKind::Tool, name)?.clone(),
            Method::GetPrompt => catalog.get(ItemKind::Prompt, name)?.clone(),
            Method::ReadResource => {
                let (endpoint, variables) = catalog.resource(name)?;
                *arguments = variables;
                endpoint.clone()
            }
        };
        drop(catalog);
        self.offers(&endpoint, request).then_some(endpoint)
    }

    /// Whether the caller may hear of changes to a URI: any but that of a resource hidden from it.
    pub fn may_subscribe(self: &Arc<Self>, request: &Arc<Request>, uri: &str) -> bool {
        let endpoint = self.catalog.read().resource(uri).map(|(endpoint, _)| endpoint.clone());
        endpoint.is_none_or(|endpoint| self.offers(&endpoint, request))
    }

    pub(crate) fn has_switches(&self) -> bool {
        self.catalog.read().all(ItemKind::Tool).any(|tool| tool.switched)
    }

    /// The items of a kind that the caller sees, as the wire type `T`.
    pub async fn list<T: DeserializeOwned>(
        self: &Arc<Self>,
        kind: ItemKind,
        request: &Arc<Request>,
    ) -> Result<Vec<T>, ErrorData> {
        self.ensure_started().await?;
        if kind == ItemKind::Tool && self.has_switches() {
            self.refresh_switches_briefly().await;
        }
        let all: Vec<_> = self.catalog.read().all(kind).cloned().collect();
        Ok(all.iter().filter(|endpoint| self.offers(endpoint, request)).map(|endpoint| listed(endpoint)).collect())
    }

    /// Every tool, whoever may see it.
    pub fn tools(&self) -> Vec<rmcp::model::Tool> {
        self.catalog.read().all(ItemKind::Tool).map(|tool| listed(tool)).collect()
    }

    pub fn tool_with_header_arguments(&self, name: &str) -> Option<rmcp::model::Tool> {
        self.catalog.read().get(ItemKind::Tool, name).filter(|tool| tool.has_header_arguments).map(|tool| listed(tool))
    }

    /// Behind authentication nothing is public, even if every principal would get the same.
    pub(crate) fn is_same_for_all(&self, request: &Request) -> bool {
        self.visibility.is_empty() && request.principal.is_none()
    }

    pub fn list_cache_hints(&self, request: &Request) -> (u64, CacheScope) {
        let scope = if self.is_same_for_all(request) { CacheScope::Public } else { CacheScope::Private };
        (crate::timing::milliseconds(self.timing.list_cache), scope)
    }

    pub async fn complete(
        self: &Arc<Self>,
        request: &Arc<Request>,
        params: CompleteRequestParams,
    ) -> Result<CompleteResult, ErrorData> {
        self.ensure_started().await?;
        let endpoint = {
            let catalog = self.catalog.read();
            match &params.r#ref {
                Reference::Prompt(prompt) => catalog.get(ItemKind::Prompt, &prompt.name).cloned(),
                Reference::Resource(resource) => catalog
                    .get(ItemKind::ResourceTemplate, &resource.uri)
                    .or(catalog.get(ItemKind::Resource, &resource.uri))
                    .cloned(),
                _ => None,
            }
        };
        let unknown = || Failure::new("Unknown prompt or resource template").code(ErrorCode::INVALID_PARAMS);
        let endpoint = endpoint.filter(|endpoint| self.offers(endpoint, request)).ok_or_else(unknown)?;
        let Some((_, suggest)) = endpoint.completers.iter().find(|(name, _)| *name == params.argument.name) else {
            return Ok(CompleteResult::default());
        };
        let arguments = params.context.and_then(|context| context.arguments).unwrap_or_default();
        let suggesting = async {
            suggest(Completion { typed: params.argument.value, arguments }, Context::outside_a_round(self, request))
                .await
        };
        let values =
            AssertUnwindSafe(suggesting).catch_unwind().await.unwrap_or_else(|panic| Err(Error::from_panic(&*panic)));
        let values = values.map_err(|error| self.expose(&CallId::fresh(), error))?;
        let sent = &values[..values.len().min(MOST_COMPLETIONS)];
        let completion = json!({"values": sent, "total": values.len(), "hasMore": sent.len() < values.len()});
        Ok(serde_json::from_value(json!({"completion": completion}))
            .expect("a completion is made to the specification"))
    }
}
