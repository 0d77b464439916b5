//! A replica as an rmcp server.

// Logging and `resources/subscribe` are deprecated, and legacy clients still use them.
#![expect(deprecated)]

use std::{
    borrow::Cow,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use mrtr_engine::{
    __private::{Final, Method, Replica, Target},
    ItemKind,
};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::*,
    service::{RequestContext, SubscriptionContext},
};

#[cfg(feature = "http")]
use crate::http::Sessions;
use crate::{
    exchange::{Connection, Exchange, respond},
    subscriptions,
};

type Context = RequestContext<RoleServer>;

const VERSIONS: &[ProtocolVersion] = &[
    ProtocolVersion::V_2026_07_28,
    ProtocolVersion::V_2025_11_25,
    ProtocolVersion::V_2025_06_18,
    ProtocolVersion::V_2025_03_26,
    ProtocolVersion::V_2024_11_05,
];

pub struct Binding {
    replica: Arc<Replica>,
    connection: Option<Connection>,
    /// rmcp acknowledges a subscription before it calls `listen`; this spans the gap.
    changes_before_acknowledgement: AtomicU64,
}

impl Binding {
    pub fn new(replica: Arc<Replica>) -> Self {
        Self { replica, connection: None, changes_before_acknowledgement: AtomicU64::new(0) }
    }

    pub fn for_one_connection(replica: Arc<Replica>) -> Self {
        let connection = Connection { id: uuid::Uuid::new_v4().to_string().into(), log_level: Default::default() };
        Self { connection: Some(connection), ..Self::new(replica) }
    }

    fn exchange(&self, context: Context) -> Exchange<'_> {
        Exchange::new(&self.replica, self.connection.as_ref(), context)
    }

    async fn forward_changes(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let exchange = self.exchange(context.request_context().clone());
        let request = &exchange.request;
        let filter = subscriptions::filter(context.accepted(), |uri| exchange.offer().may_subscribe(uri));
        let listening =
            self.replica.hub.listeners.listen(request.principal.as_ref(), request.connection.clone(), filter)?;
        if self.replica.hub.listeners.announcements() != self.changes_before_acknowledgement.load(Ordering::SeqCst) {
            listening.assume_changes();
        }
        while let Some(Some(change)) = request.cancel.run_until_cancelled(listening.next()).await {
            if context.sink().send(subscriptions::notification(change)).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    async fn set_subscription(&self, uri: String, subscribed: bool, context: Context) -> Result<(), ErrorData> {
        let exchange = self.exchange(context);
        let subscribed = subscribed && exchange.offer().may_subscribe(&uri);
        match (&self.connection, &exchange.request.connection) {
            (Some(connection), _) => self.replica.hub.listeners.set_subscription(&connection.id, &uri, subscribed),
            #[cfg(feature = "http")]
            (None, Some(session)) => Sessions(&self.replica).set_subscription(session, uri, subscribed).await?,
            _ => return Err(needs_a_session()),
        }
        Ok(())
    }
}

fn needs_a_session() -> ErrorData {
    ErrorData::invalid_request("This method needs a session: send `initialize` first.", None)
}

macro_rules! list {
    ($method:ident, $kind:ident, $result:ident) => {
        async fn $method(&self, _: Option<PaginatedRequestParams>, context: Context) -> Result<$result, ErrorData> {
            let exchange = self.exchange(context);
            let mut result = $result::with_all_items(exchange.offer().list(ItemKind::$kind).await?);
            let (ttl_ms, scope) = exchange.offer().list_cache_hints();
            (result.ttl_ms, result.cache_scope) = (Some(ttl_ms), Some(scope));
            Ok(result)
        }
    };
}

impl ServerHandler for Binding {
    /// Everything is declared, since anything can be added while the server runs.
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_completions()
            .enable_logging()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_resources_subscribe()
            .enable_tools()
            .enable_tool_list_changed();
        let mut info = ServerConfig::new(capabilities.build());
        info.server_info = Implementation::new(&self.replica.env.name, &self.replica.version);
        info.instructions = self.replica.instructions.clone();
        info
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        Cow::Borrowed(VERSIONS)
    }

    async fn initialize(
        &self,
        params: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult, ErrorData> {
        let result = self.negotiate_initialize(&params)?;
        if let Some(connection) = &self.connection {
            let listening =
                self.replica.hub.listeners.listen(None, Some(connection.id.clone()), subscriptions::every_list())?;
            tokio::spawn(async move {
                while let Some(change) = listening.next().await {
                    if context.peer.send_notification(subscriptions::notification(change)).await.is_err() {
                        break;
                    }
                }
            });
        }
        Ok(result)
    }

    async fn discover(&self, context: Context) -> Result<DiscoverResult, ErrorData> {
        let mut result = DiscoverResult::from_server_info(VERSIONS.to_vec(), self.get_info());
        (result.ttl_ms, result.cache_scope) = self.exchange(context).offer().list_cache_hints();
        Ok(result)
    }

    list!(list_tools, Tool, ListToolsResult);
    list!(list_prompts, Prompt, ListPromptsResult);
    list!(list_resources, Resource, ListResourcesResult);
    list!(list_resource_templates, ResourceTemplate, ListResourceTemplatesResult);

    /// rmcp asks on every call, and only to check `Mcp-Param-*` headers.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.replica.tool_with_header_arguments(name)
    }

    async fn call_tool(&self, params: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        self.exchange(context)
            .call_tool(params.name.into(), params.arguments, params.request_state, params.input_responses)
            .await
    }

    async fn get_prompt(
        &self,
        params: GetPromptRequestParams,
        context: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        let target =
            Target { method: Method::GetPrompt, name: params.name, arguments: params.arguments.unwrap_or_default() };
        respond(self.exchange(context).call(target, params.request_state, params.input_responses).await, |reply| {
            match reply {
                Final::Prompt(result) => result.into(),
                _ => unreachable!("a prompt's result is a prompt's"),
            }
        })
    }

    async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
        context: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let target = Target { method: Method::ReadResource, name: params.uri, arguments: Default::default() };
        respond(self.exchange(context).call(target, params.request_state, params.input_responses).await, |reply| {
            match reply {
                Final::Resource(result) => result.into(),
                _ => unreachable!("a resource's result is a resource's"),
            }
        })
    }

    async fn complete(&self, params: CompleteRequestParams, context: Context) -> Result<CompleteResult, ErrorData> {
        Box::pin(self.exchange(context).offer().complete(params)).await
    }

    async fn set_level(&self, params: SetLevelRequestParams, context: Context) -> Result<(), ErrorData> {
        let level = serde_json::from_value(serde_json::json!(params.level)).expect("both follow RFC 5424");
        match (&self.connection, &self.exchange(context).request.connection) {
            (Some(connection), _) => *connection.log_level.lock() = Some(level),
            #[cfg(feature = "http")]
            (None, Some(session)) => Box::pin(Sessions(&self.replica).set_log_level(session, level)).await?,
            _ => return Err(needs_a_session()),
        }
        Ok(())
    }

    async fn subscribe(&self, params: SubscribeRequestParams, context: Context) -> Result<(), ErrorData> {
        Box::pin(self.set_subscription(params.uri, true, context)).await
    }

    async fn unsubscribe(&self, params: UnsubscribeRequestParams, context: Context) -> Result<(), ErrorData> {
        Box::pin(self.set_subscription(params.uri, false, context)).await
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        self.changes_before_acknowledgement.store(self.replica.hub.listeners.announcements(), Ordering::SeqCst);
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        // Boxed, since rmcp gives every request's task the size of the largest method's future.
        Box::pin(self.forward_changes(context)).await
    }
}
