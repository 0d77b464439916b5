//! What a tool demands of an HTTP request, which the transport checks before it starts a response.

use std::sync::Arc;

use serde_json::Value;

use super::{Offer, Target, offer::mirrored};
use crate::{item::ItemKind, items::Endpoint, log::format::Method};

#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Demands {
    /// Every scope that the tool needs, if the caller lacks any of them. Otherwise this is empty.
    pub scopes: Vec<String>,
    /// Each header that mirrors an argument, with the argument's value or `null`.
    pub headers: Vec<(String, Value)>,
}

impl Offer<'_> {
    /// A tool that is hidden from the caller demands nothing, or its refusal would give it away.
    pub fn demands(self, target: &Target) -> Demands {
        let is_demanding = |tool: &&Arc<Endpoint>| {
            target.method == Method::CallTool && (self.lacks_a_scope(tool) || !tool.header_arguments.is_empty())
        };
        let tool = self.replica.catalog.read().get(ItemKind::Tool, &target.name).filter(is_demanding).cloned();
        let Some(tool) = tool.filter(|tool| self.includes(tool)) else { return Demands::default() };
        if self.lacks_a_scope(&tool) {
            return Demands { scopes: tool.scopes.clone(), headers: Vec::new() };
        }
        // The headers are compared with the arguments that will really run. An object that was sent as text has members
        // only after it is normalised.
        let arguments = tool.arguments.normalize(target.arguments.clone());
        Demands { scopes: Vec::new(), headers: mirrored(&tool, &arguments) }
    }

    pub(super) fn lacks_a_scope(self, endpoint: &Endpoint) -> bool {
        let is_granted = |scope: &String| self.request.principal.as_ref().is_some_and(|who| who.has_scope(scope));
        !endpoint.scopes.iter().all(is_granted)
    }
}
