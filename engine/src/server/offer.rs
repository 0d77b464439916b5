//! What of a server's catalog one request's caller sees.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use rmcp::model::{CompleteRequestParams, ErrorCode, ErrorData, Reference};
use serde_json::{Map, Value, json};

use super::{Replica, lack_of_scopes, lack_of_tasks};
use crate::{
    context::Context,
    error::Failure,
    item::ItemKind,
    items::{Completion, Endpoint},
    json::{RawJson, RawMembers, repeated_key},
    log::format::Method,
    quote::quote_briefly,
    request::Request,
    subject::{Subject, Tasking, Written},
    timing::milliseconds,
};

const MOST_COMPLETIONS: usize = 100;

pub(super) type Found = (Arc<Endpoint>, Arc<Subject>);

/// What a request calls.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Target {
    pub method: Method,
    /// The name of a tool or prompt, or a URI.
    pub name: String,
    pub arguments: Map<String, Value>,
}

#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Offer<'a> {
    pub replica: &'a Arc<Replica>,
    pub request: &'a Arc<Request>,
}

impl Offer<'_> {
    pub(super) fn context(self) -> Context {
        Context::new(self.replica.clone(), self.request.clone(), None)
    }

    /// Called without the catalog's lock, since it runs the user's code. A panic hides the item.
    pub(super) fn includes(self, endpoint: &Endpoint) -> bool {
        let item = &endpoint.terms.item;
        (!endpoint.switched || self.replica.switches.is_on(&item.name))
            && self
                .replica
                .visibility
                .iter()
                .all(|visible| catch_unwind(AssertUnwindSafe(|| visible(item, &self.context()))).unwrap_or(false))
    }

    /// What is unknown, hidden, switched off or beyond the caller's scopes is refused here: before a
    /// claim, and before a kept reply.
    ///
    /// `relayed` is the upstream's item, which is used if the catalog has none by that name. A call that has
    /// begun has a `revision`.
    pub(super) fn find(
        self,
        target: Target,
        relayed: Option<Arc<Endpoint>>,
        revision: Option<&Option<String>>,
    ) -> Result<Found, Failure> {
        let Target { method, name, arguments } = target;
        let is_relayed = relayed.is_some();
        let found = if is_relayed {
            relayed.zip(Some(arguments))
        } else {
            let catalog = self.replica.catalog.read();
            let found = match method {
                Method::CallTool => catalog.get(ItemKind::Tool, &name).zip(Some(arguments)),
                Method::GetPrompt => catalog.get(ItemKind::Prompt, &name).zip(Some(arguments)),
                // A template's variables are its arguments.
                Method::ReadResource => catalog.resource(&name),
            };
            found.map(|(endpoint, arguments)| (endpoint.clone(), arguments))
        };
        let Some((endpoint, arguments)) = found.filter(|(endpoint, _)| self.includes(endpoint)) else {
            let shown = name.chars().take(200).collect::<String>().escape_debug().to_string();
            return Err(match method {
                Method::CallTool => Failure::new(format!("Unknown tool: {shown}")).code(ErrorCode::INVALID_PARAMS),
                Method::GetPrompt => Failure::new(format!("Unknown prompt: {shown}")).code(ErrorCode::INVALID_PARAMS),
                Method::ReadResource => Failure::new(format!("Resource not found: {shown}"))
                    .code(ErrorCode::RESOURCE_NOT_FOUND)
                    .data(json!({"uri": name})),
            });
        };
        let endpoint = self.in_revision(endpoint, revision)?;
        if endpoint.terms.tasking == Tasking::WithExtension && !self.request.takes_tasks {
            return Err(lack_of_tasks(&format!("The tool `{name}`")));
        }
        let arguments = endpoint.arguments.normalize(arguments);
        if is_relayed {
            (self.request.check_mirrors)(self.request, &mirrored(&endpoint, &arguments))?;
        }
        let written = endpoint.terms.is_raw.then(|| self.written(&endpoint, &name, &arguments)).transpose()?;
        let subject = Subject::new(endpoint.terms.clone(), name, arguments, written);
        Ok((endpoint, Arc::new(subject)))
    }

    /// The item in a call's own revision if this replica has that, and otherwise as it is. The caller needs the scopes
    /// of both, so that one which the newest has added holds for the calls that were waiting.
    pub(super) fn in_revision(
        self,
        newest: Arc<Endpoint>,
        revision: Option<&Option<String>>,
    ) -> Result<Arc<Endpoint>, Failure> {
        let item = &newest.terms.item;
        let revision = revision.filter(|it| item.kind == ItemKind::Tool && **it != newest.terms.revision);
        let older = revision.and_then(|revision| self.replica.catalog.read().revision(&item.name, revision).cloned());
        if let Some(endpoint) = [&newest].into_iter().chain(&older).find(|endpoint| self.lacks_a_scope(endpoint)) {
            self.request.lacking_scopes.get_or_init(|| endpoint.scopes.clone());
            return Err(lack_of_scopes(&item.name, &endpoint.scopes));
        }
        Ok(older.unwrap_or(newest))
    }

    /// The request's parameters as text, for a raw item. Every round checks that no two parsers could read them
    /// differently, since a handle is bound only to the parsed values and not to their text.
    fn written(self, endpoint: &Endpoint, name: &str, arguments: &Value) -> Result<Written, Failure> {
        let split = |params| Written::new(params, endpoint.terms.method());
        // There is no text if another server has mounted these tools and parsed the request itself.
        let Some(params) = self.request.params.clone() else {
            return Ok(split(json!({"name": name, "arguments": arguments, "_meta": self.request.meta()}).into()));
        };
        let mut written = split(params);
        if let Some(text) = written.arguments.as_ref().and_then(RawJson::string) {
            written = split(written.params.with("arguments", text.parse::<RawJson>().ok()));
        }
        let invalid = |what: &str, why: String| {
            Failure::new(format!("Invalid {what} for {}: {why}.", endpoint.terms.item)).code(ErrorCode::INVALID_PARAMS)
        };
        if let Some(Err(error)) = written.extras.as_ref().map(RawJson::read::<Value>) {
            return Err(invalid("parameters", error.to_string()));
        }
        for (what, text) in [("arguments", &written.arguments), ("parameters", &written.extras)] {
            if let Some(key) = text.as_ref().and_then(|text| repeated_key(text.text())) {
                return Err(invalid(what, format!("they have {} twice", quote_briefly(key))));
            }
        }
        Ok(written)
    }

    /// Whether the caller may hear of changes to a URI: any but that of a resource hidden from it.
    pub fn may_subscribe(self, uri: &str) -> bool {
        let endpoint = self.replica.catalog.read().resource(uri).map(|(endpoint, _)| endpoint.clone());
        endpoint.is_none_or(|endpoint| self.includes(&endpoint))
    }

    /// The items of a kind that the caller sees.
    pub async fn list(self, kind: ItemKind) -> Result<Vec<RawJson>, ErrorData> {
        self.replica.ensure_started().await?;
        if kind == ItemKind::Tool {
            self.replica.switches.refresh_briefly().await;
        }
        let all: Vec<_> = self.replica.catalog.read().all(kind).cloned().collect();
        let shown = all.iter().filter(|endpoint| self.includes(endpoint)).map(|endpoint| endpoint.listing.clone());
        let built_in = if kind == ItemKind::Tool { self.replica.built_in_tool() } else { None };
        Ok(shown.chain(built_in).collect())
    }

    /// Behind authentication nothing is public, even if every principal would get the same.
    pub(super) fn is_same_for_all(self) -> bool {
        self.replica.visibility.is_empty() && self.request.principal.is_none()
    }

    /// Adds `ttlMs` and `cacheScope` to a list or a server's description. An upstream's own hints are kept, but the
    /// result is public only if it is the same for every caller.
    pub fn with_cache_hints(self, members: RawMembers<'_>) -> RawMembers<'_> {
        let ttl_ms = members.get("ttlMs").unwrap_or_else(|| milliseconds(self.replica.env.timing.list_cache).into());
        let is_public = self.is_same_for_all() && members.text("cacheScope") != Some(r#""private""#);
        members.with("ttlMs", ttl_ms).with("cacheScope", if is_public { "public" } else { "private" })
    }

    fn completed(self, reference: &Reference) -> Option<Arc<Endpoint>> {
        let catalog = self.replica.catalog.read();
        match reference {
            Reference::Prompt(prompt) => catalog.get(ItemKind::Prompt, &prompt.name).cloned(),
            Reference::Resource(resource) => catalog
                .get(ItemKind::ResourceTemplate, &resource.uri)
                .or(catalog.get(ItemKind::Resource, &resource.uri))
                .cloned(),
            _ => None,
        }
    }

    pub fn relays_resource(self, uri: &str) -> bool {
        self.replica.has_upstream() && self.replica.catalog.read().resource(uri).is_none()
    }

    /// Whether a completion is for the upstream to give.
    pub fn relays_completion(self, params: &CompleteRequestParams) -> bool {
        self.replica.has_upstream() && self.completed(&params.r#ref).is_none()
    }

    /// The `completion` member of the result.
    pub async fn complete(self, params: CompleteRequestParams) -> Result<Value, ErrorData> {
        self.replica.ensure_started().await?;
        let endpoint = self.completed(&params.r#ref);
        let unknown = || Failure::new("Unknown prompt or resource template").code(ErrorCode::INVALID_PARAMS);
        let endpoint = endpoint.filter(|endpoint| self.includes(endpoint)).ok_or_else(unknown)?;
        let Some((_, suggest)) = endpoint.completers.iter().find(|(name, _)| *name == params.argument.name) else {
            return Ok(json!({"values": []}));
        };
        let arguments = params.context.and_then(|context| context.arguments).unwrap_or_default();
        let suggesting =
            async { suggest(Completion { typed: params.argument.value, arguments }, self.context()).await };
        let values = self.replica.exposing(suggesting).await?;
        let sent = &values[..values.len().min(MOST_COMPLETIONS)];
        Ok(json!({"values": sent, "total": values.len(), "hasMore": sent.len() < values.len()}))
    }
}

pub(super) fn mirrored(tool: &Endpoint, arguments: &Value) -> Vec<(String, Value)> {
    let headers = tool.header_arguments.iter().map(|mirrored| {
        (mirrored.header.clone(), mirrored.path.iter().fold(arguments, |value, key| &value[key]).clone())
    });
    headers.collect()
}
