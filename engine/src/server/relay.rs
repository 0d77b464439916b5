//! Joins a request to the server's upstream.

use std::sync::Arc;

use futures::FutureExt;
use rmcp::model::{ErrorCode, ErrorData};
use serde_json::json;

use super::Offer;
use crate::{
    context::Context,
    error::{BuildError, Failure, Result},
    fleet::listener::Listening,
    handler::{Function, Provisions},
    item::ItemKind,
    items::{Draft, Endpoint, Returned},
    json::RawJson,
    log::format::Method,
    runner::{Renew, Renewed},
    subject::Subject,
    timing::Timing,
    upstream::{AnyUpstream, Lookup, Purpose},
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
            let (is_proxy, upstream) = (upstream.is_proxy(), upstream.clone());
            let handler = Function::of_params(move |params, ctx: Context| {
                let upstream = upstream.clone();
                async move { upstream.request(method, params, &ctx).await.map(Returned::Raw) }.boxed()
            });
            let mut draft = Draft { definition: Some(json!({}).into()), ..Draft::new(kind, ANY.into(), handler) };
            draft.item.is_proxied = is_proxy;
            draft.compile(provisions, timing).map(Arc::new)
        };
        let (prompts, resources) =
            (endpoint(ItemKind::Prompt, "prompts/get")?, endpoint(ItemKind::Resource, "resources/read")?);
        Ok(Self { upstream, prompts, resources })
    }

    pub fn console(&self) -> Option<String> {
        self.upstream.console()
    }

    /// That can change, when a proxy reloads its rules.
    pub fn is_a_proxy_with_tasks(&self) -> bool {
        self.upstream.is_proxy() && self.upstream.has_tasks()
    }

    pub fn is_proxy(&self) -> bool {
        self.upstream.is_proxy()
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
        purpose: Purpose<'_>,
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
        let lookup = Lookup { name, context: &self.context(), purpose };
        let build = |mut draft: Draft| {
            // Nobody could tell when a proxy's caller has gone for good, and an approval must not wait for them.
            (draft.item.is_proxied, draft.is_unattended) = (relay.is_proxy(), draft.is_unattended || relay.is_proxy());
            let tool = draft.compile(&replica.provisions, &replica.env.timing).map_err(|error| error.to_string())?;
            match &*tool.terms {
                terms if (terms.is_unattended && !relay.is_proxy()) || tool.switched => {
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

    /// Has the upstream send notifications for this caller. It is called after a stream has begun to listen, or a
    /// session has subscribed.
    pub async fn listen_upstream(self, resources: &[String]) -> Result<(), ErrorData> {
        let Some(Relay { upstream, .. }) = &self.replica.upstream else { return Ok(()) };
        Ok(self.replica.exposing(async { upstream.listen(&self.context(), resources).await }).await?)
    }

    /// Has a stream hear only what a proxy's connection for this kind of client says.
    pub fn introduce(self, listening: &Listening) {
        if self.replica.env.is_proxy {
            listening.set_client(self.request.version, self.context().relayable_capabilities());
        }
    }

    /// What the upstream says of itself to this client, if there is one.
    pub async fn upstreams_description(self) -> Option<RawJson> {
        let upstream = &self.replica.upstream.as_ref()?.upstream;
        self.replica.exposing(async { Ok(upstream.hello(&self.context()).await) }).await.ok()?
    }

    /// How provisional code gets the tool as the upstream has it now.
    pub(super) fn renewal(self, subject: &Arc<Subject>) -> Renew {
        let (replica, request, subject) = (self.replica.clone(), self.request.clone(), subject.clone());
        Arc::new(move |revision| {
            let (replica, request, mut subject) = (replica.clone(), request.clone(), subject.clone());
            async move {
                let (offer, relay) = (Offer { replica: &replica, request: &request }, replica.upstream.as_ref());
                let (relay, purpose) =
                    (relay.expect("only an upstream's tool is provisional"), Purpose::Run(revision.as_deref()));
                let tool = match offer.find_upstream(relay, Method::CallTool, &subject.target, purpose).await {
                    Ok(Some(tool)) if tool.terms.revision == revision => tool,
                    Ok(_) => return Renewed::Changed,
                    Err(_) => return Renewed::Unreachable,
                };
                if !Arc::ptr_eq(&subject.terms, &tool.terms) {
                    Arc::make_mut(&mut subject).terms = tool.terms.clone();
                }
                Renewed::Ready(offer.code_with(tool, subject, true, None))
            }
            .boxed()
        })
    }

    /// The upstream's result of a request that is no call.
    pub async fn relay(self, method: &str) -> Result<RawJson, ErrorData> {
        self.relay_with(method, self.request.params.clone().unwrap_or_else(|| json!({}).into())).await
    }

    pub async fn relay_with(self, method: &str, params: RawJson) -> Result<RawJson, ErrorData> {
        let Some(Relay { upstream, .. }) = &self.replica.upstream else {
            return Err(Failure::new("This server has no upstream.").code(ErrorCode::METHOD_NOT_FOUND).into());
        };
        self.replica.ensure_started().await?;
        let _place = self.replica.env.admission.round(self.request.principal.as_ref()).map_err(Failure::from)?;
        let ctx = self.context();
        Ok(self.replica.exposing(async { upstream.request(method, params, &ctx).await }).await?)
    }
}
