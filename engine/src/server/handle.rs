use std::{any::Any, sync::Arc};

use serde::Serialize;

use super::{Replica, ServerBuilder};
use crate::{
    call::event::{self, EventError},
    context::Context,
    error::{BuildError, ServerError},
    fleet::pages::{UrlError, UrlQuestion},
    item::ItemKind,
    items::{Draft, Prompt, Resource, Tool},
    log::{EventToken, format::Change},
    oversight::detached,
    principal::Principal,
    storage::deadline,
    upstream::Listeners,
};

/// One replica of an MCP server. Clones are handles to the same one, and code outside any request
/// can keep one.
///
/// ```
/// # use mrtr::{Server, Tool};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> mrtr::Result<()> {
/// let server = Server::builder("clock", "1.0").tool(Tool::new("tick", || async { "tock" })).build()?;
/// server.add_tool(Tool::new("ping", || async { "pong" })).await?;
/// assert!(server.remove_tool("tick").await);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Server(pub(crate) Arc<Replica>);

/// # Life cycle
impl Server {
    /// Starts a server's description. Replicas of one server share its name, to which handles,
    /// sessions and switches are bound.
    pub fn builder(name: impl Into<String>, version: impl Into<String>) -> ServerBuilder {
        ServerBuilder::new(name.into(), version.into())
    }

    /// The name that it was built with.
    pub fn name(&self) -> &str {
        &self.0.env.name
    }

    /// Starts lifespans, upgrades what an earlier release stored, loads switches and joins the bus, unless that is
    /// done. The `serve` functions call it, and so does the first request; call it yourself before you mount the
    /// service, to fail early.
    pub async fn start(&self) -> Result<(), ServerError> {
        self.0.start().await
    }

    /// Checks that the server has started, is not shutting down, can reach its store, and has no audit sink that
    /// is failing.
    pub async fn ready(&self) -> Result<(), ServerError> {
        self.start().await?;
        if self.0.env.admission.closing().is_cancelled() {
            return Err(ServerError("the server is shutting down".into()));
        }
        let read = self.0.env.blocks.refresh(deadline()).await;
        read.map_err(|error| ServerError(format!("the store is unavailable: {error}")))?;
        match self.0.env.reporter.sinks_are_working().await {
            true => Ok(()),
            false => Err(ServerError("an audit sink is failing".into())),
        }
    }

    /// Refuses new rounds, closes listeners' streams, withdraws legacy questions, lets running
    /// rounds finish and record up to the [deadline](ServerBuilder::shutdown_deadline), and then
    /// stops lifespans. The `serve` functions call it; call it yourself if you mount the service.
    pub async fn shutdown(&self) {
        self.0.shutdown().await;
    }

    /// For mrtr's other crates. No promise.
    #[doc(hidden)]
    pub fn __replica(&self) -> &Arc<Replica> {
        &self.0
    }
}

/// # Live lists
///
/// Code cannot travel, so adding and removing change this replica alone. Each announces the change.
impl Server {
    /// Adds a tool, or a newer [revision](Tool::revision) of one, with the checks of [`ServerBuilder::build`].
    pub async fn add_tool(&self, tool: Tool) -> Result<(), BuildError> {
        self.add(tool.0, Change::Tools).await
    }

    /// Adds a prompt, with the checks of [`ServerBuilder::build`].
    pub async fn add_prompt(&self, prompt: Prompt) -> Result<(), BuildError> {
        self.add(prompt.0, Change::Prompts).await
    }

    /// Adds a resource or template, with the checks of [`ServerBuilder::build`].
    pub async fn add_resource(&self, resource: Resource) -> Result<(), BuildError> {
        self.add(resource.0, Change::Resources).await
    }

    async fn add(&self, draft: Draft, change: Change) -> Result<(), BuildError> {
        let endpoint = draft.compile(&self.0.provisions, &self.0.env.timing)?;
        let switched = endpoint.switched;
        self.0.catalog.write().insert(endpoint)?;
        if switched {
            self.0.switches.put_in_use();
            self.0.switches.refresh_briefly().await;
        }
        self.0.env.hub.announce(change, None).await;
        Ok(())
    }

    /// Removes a tool in all its revisions, and says whether it was there. A round that is running goes on.
    pub async fn remove_tool(&self, name: &str) -> bool {
        self.remove(&[ItemKind::Tool], name, Change::Tools).await
    }

    /// Removes a prompt, and says whether it was there.
    pub async fn remove_prompt(&self, name: &str) -> bool {
        self.remove(&[ItemKind::Prompt], name, Change::Prompts).await
    }

    /// Removes a resource by its URI or template, and says whether it was there.
    pub async fn remove_resource(&self, uri: &str) -> bool {
        self.remove(&[ItemKind::Resource, ItemKind::ResourceTemplate], uri, Change::Resources).await
    }

    async fn remove(&self, kinds: &[ItemKind], name: &str, change: Change) -> bool {
        let removed = kinds.iter().any(|kind| self.0.catalog.write().remove(*kind, name));
        if removed {
            self.0.env.hub.announce(change, None).await;
        }
        removed
    }

    /// Turns a tool that is registered as [`switched_off`](Tool::switched_off) on or off, for the
    /// whole fleet and for good. A tool that is off refuses waiting calls too.
    pub async fn switch_tool(&self, name: &str, on: bool) -> Result<(), ServerError> {
        if !self.0.catalog.read().get(ItemKind::Tool, name).is_some_and(|tool| tool.switched) {
            let name = crate::quote::quote_briefly(name);
            return Err(ServerError(format!(
                "no tool named {name} has a switch; register it with `Tool::switched_off`"
            )));
        }
        self.0.switches.set(name, on).await.map_err(|error| ServerError(format!("the switch may not be set: {error}")))
    }

    /// Tells every listener, on every replica, that the list of tools has changed.
    pub async fn notify_tools_changed(&self) {
        self.0.env.hub.announce(Change::Tools, None).await;
    }

    /// Tells every listener, on every replica, that the list of prompts has changed.
    pub async fn notify_prompts_changed(&self) {
        self.0.env.hub.announce(Change::Prompts, None).await;
    }

    /// Tells every listener, on every replica, that the list of resources has changed.
    pub async fn notify_resources_changed(&self) {
        self.0.env.hub.announce(Change::Resources, None).await;
    }

    /// Tells a resource's subscribers, on every replica, that it has changed.
    pub async fn notify_resource_updated(&self, uri: impl Into<String>) {
        self.0.env.hub.announce(Change::Resource(uri.into()), None).await;
    }
}

/// # The upstream
impl Server {
    /// This replica's listeners, to pass an [upstream's](crate::upstream) notifications on to. Unlike a clone of the
    /// server, it does not keep the server alive.
    pub fn listeners(&self) -> Listeners {
        Listeners(self.0.env.hub.clone(), None)
    }
}

/// # URL questions
impl Server {
    /// Finds an open URL question for your web route, on any replica.
    ///
    /// `visitor` is who your own sign-in says is at the browser. Its user and tenant must be the
    /// call's; its client is ignored, since a browser has none.
    pub async fn url_question(&self, id: &str, visitor: Option<&Principal>) -> Result<UrlQuestion, UrlError> {
        self.0.env.pages.find(id, visitor).await
    }
}

/// # Events
impl Server {
    /// Gives an [event](Context::event) its value, on any replica, whether or not the handler is waiting yet. The first
    /// value wins. It goes through even if this future is dropped.
    ///
    /// The token is the only right that is needed.
    pub async fn deliver_event(&self, token: &str, value: impl Serialize) -> Result<(), EventError> {
        let token = EventToken::parse(token).ok_or(EventError::Unknown)?;
        let value = serde_json::to_string(&value).map_err(|why| EventError::Invalid(format!("is not JSON ({why})")))?;
        detached(&self.0.env, event::deliver(self.0.clone(), token, value)).await?
    }
}

/// # The server's handle
impl Context {
    /// A handle to the server, to add or switch tools.
    pub fn server(&self) -> Server {
        let host: Arc<dyn Any + Send + Sync> = self.host.clone();
        Server(host.downcast().expect("a context's host is a replica"))
    }
}
