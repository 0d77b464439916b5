//! Joins a request to the server's upstream.

use std::sync::Arc;

use futures::FutureExt;
use rmcp::model::{ErrorCode, ErrorData};
use serde_json::json;

use super::{Offer, Replica};
use crate::{
    context::Context,
    error::{BuildError, Failure, Result},
    handler::{Function, Provisions},
    item::ItemKind,
    items::{Draft, Endpoint, Returned},
    json::RawJson,
    log::format::Method,
    principal::Principal,
    timing::Timing,
    upstream::{AnyUpstream, Lookup},
};

/// An upstream has any number of prompts and resources, and a client chooses the names that it asks for. So one item
/// stands for each kind, and no label in a metric is the client's.
const ANY: &str = "*";

pub struct Relay {
    upstream: Arc<dyn AnyUpstream>,
    prompts: Arc<Endpoint>,
    resources: Arc<Endpoint>,
}

impl Relay {
    pub fn new(upstream: Arc<dyn AnyUpstream>, provisions: &Provisions, timing: &Timing) -> Result<Self, BuildError> {
        let endpoint = |kind, method| {
            let upstream = upstream.clone();
            let handler = Function::of_params(move |params, ctx: Context| {
                let upstream = upstream.clone();
                async move { upstream.request(method, params, &ctx).await.map(Returned::Raw) }.boxed()
            });
            let draft = Draft { definition: Some(json!({}).into()), ..Draft::new(kind, ANY.into(), handler) };
            draft.compile(provisions, timing).map(Arc::new)
        };
        let (prompts, resources) =
            (endpoint(ItemKind::Prompt, "prompts/get")?, endpoint(ItemKind::Resource, "resources/read")?);
        Ok(Self { upstream, prompts, resources })
    }
}

impl Replica {
    /// What the upstream says of itself.
    pub fn upstreams_description(&self) -> Option<RawJson> {
        self.upstream.as_ref()?.upstream.hello()
    }

    /// Has the upstream send notifications for this caller. It is called after a stream has begun to listen, or a
    /// session has subscribed.
    pub async fn listen_upstream(&self, caller: Option<&Principal>, resources: &[String]) -> Result<(), ErrorData> {
        let Some(Relay { upstream, .. }) = &self.upstream else { return Ok(()) };
        Ok(self.exposing(async { upstream.listen(caller, resources).await }).await?)
    }
}

impl Offer<'_> {
    /// Looks an item up in the upstream. Returns `None` if the upstream lacks it, or if this server has its own item by
    /// that name.
    pub(super) async fn find_upstream(
        self,
        relay: &Relay,
        method: Method,
        name: &str,
        is_new_call: bool,
    ) -> Result<Option<Arc<Endpoint>>, Failure> {
        let replica = self.replica;
        if replica.catalog.read().has(method, name) {
            return Ok(None);
        }
        match method {
            Method::GetPrompt => return Ok(Some(relay.prompts.clone())),
            Method::ReadResource => return Ok(Some(relay.resources.clone())),
            Method::CallTool => {}
        }
        let lookup = Lookup { name, caller: self.request.principal.as_ref(), is_new_call };
        let build = |draft: Draft| {
            let tool = draft.compile(&replica.provisions, &replica.env.timing).map_err(|error| error.to_string())?;
            match &*tool.terms {
                terms if terms.is_unattended || tool.switched => {
                    Err(format!("the upstream's {} cannot be unattended, or have a switch", terms.item))
                }
                terms if terms.is_task() && !replica.has_tasks() => {
                    Err(format!("the upstream's {} is a task, and `Upstream::has_tasks` says that none is", terms.item))
                }
                _ => Ok(tool),
            }
        };
        let finding = async { Ok(relay.upstream.tool(lookup).await?.map(|tool| tool.build(build)).transpose()?) };
        Ok(replica.exposing(finding).await?.filter(|tool| tool.terms.item.name == name))
    }

    /// The upstream's result of a request that is no call.
    pub async fn relay(self, method: &str) -> Result<RawJson, ErrorData> {
        let Some(Relay { upstream, .. }) = &self.replica.upstream else {
            return Err(Failure::new("This server has no upstream.").code(ErrorCode::METHOD_NOT_FOUND).into());
        };
        self.replica.ensure_started().await?;
        let _place = self.replica.env.admission.round(self.request.principal.as_ref()).map_err(Failure::from)?;
        let (params, ctx) = (self.request.params.clone().unwrap_or_else(|| json!({}).into()), self.context());
        Ok(self.replica.exposing(async { upstream.request(method, params, &ctx).await }).await?)
    }
}
