//! The upstream, as the engine reaches it.
//!
//! | File | Job |
//! |---|---|
//! | `pool.rs` | Which connection is a caller's, how many there are, and when one ends |
//! | `connection.rs` | Starting one, and again after a pause |
//! | `catalog.rs` | The tools that it has listed |
//! | `changes.rs` | What it says apart from any request |
//! | `call.rs` | A call's rounds, and its questions |
//! | `exchange.rs` | One request, with its progress, its timeout and its cancellation |
//! | `translate.rs` | What differs between the client's era and the upstream's |
//! | `trouble.rs` | Why there is no reply, in words for the model and for the operator |

mod call;
mod catalog;
mod changes;
mod connection;
mod exchange;
mod pool;
mod translate;
mod trouble;

use std::{sync::Arc, time::Duration};

use mrtr::{
    Context, Error, Principal, RawJson, Result, ServerBuilder, State, Tool, ToolCall, ToolOutput,
    upstream::{Listeners, Lookup, SharedTool, Upstream},
};
use tokio::time::{Instant, timeout};

pub use self::trouble::Trouble;
use self::{
    call::Call,
    catalog::{Definition, Freshness, Listing},
    connection::Connection,
    exchange::Patience,
    pool::Pool,
};
use crate::{
    name::Name,
    policy::{APPROVAL, Action, Policy, explain::Listed, guard},
    settings::Settings,
};

/// How long a lookup waits for a busy upstream's list, if it has an earlier one to go by. Many servers do one thing at
/// a time, and a poll or a resend must not wait for the very call that it asks about.
const BUSY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Gateway {
    pool: Arc<Pool>,
    policy: Arc<Policy>,
}

impl Gateway {
    pub fn new(settings: &Settings) -> Self {
        let has_principals = settings.listen.is_some() && settings.people.is_some();
        Self { pool: Pool::new(settings.upstream.clone(), has_principals), policy: settings.policy.clone().into() }
    }

    /// Reaches the upstream before any caller does.
    pub async fn survey(&self) -> Result<Vec<Listed>, Trouble> {
        let listing = self.pool.list(&self.pool.first(), Instant::now()).await?;
        Ok(listing.definitions().map(Definition::describe).collect())
    }

    /// Whether the upstream has been reached, and the last try to start it has not failed.
    pub async fn check(&self) -> Result<(), Trouble> {
        self.pool.check().await
    }

    pub fn install(&self, server: ServerBuilder, name: Option<Name>) -> ServerBuilder {
        server
            .state(self.clone())
            .state(Arc::new(name))
            .state(self.policy.clone())
            .guard(APPROVAL, guard)
            .upstream(self.clone())
    }

    /// For once the server is built.
    pub fn start(&self, listeners: Listeners) {
        self.pool.start(listeners);
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }

    /// The list to find a tool in. A person is asked about the tool as it is now, if that can be learnt in time.
    async fn listing_for(&self, connection: &Arc<Connection>, lookup: Lookup<'_>) -> Result<Arc<Listing>, Trouble> {
        // Nobody is asked to approve a call that could not be sent. A start also outdates the list.
        if lookup.is_new_call() {
            self.pool.live(connection).await?;
        }
        let refresh = || self.pool.list(connection, Instant::now());
        let Some((known, freshness)) = connection.catalog.latest() else { return refresh().await };
        let Some(tool) = known.get(lookup.name()) else { return refresh().await };
        let may_ask = || self.policy.may_ask(tool.subject());
        match (lookup.is_new_call(), freshness) {
            (true, Freshness::Outdated) => refresh().await,
            // A call that only its annotation lets through waits for a fresh list, however busy the upstream is.
            (true, _) if !known.is_fresh() && self.policy.may_pass_as_read_only(tool.subject()) => refresh().await,
            (true, Freshness::Recent) if !may_ask() => Ok(known),
            (true, _) => timeout(BUSY, refresh()).await.unwrap_or(Ok(known)),
            (false, Freshness::Recent) => Ok(known),
            (false, _) if connection.catalog.is_being_read() => Ok(known),
            (false, _) => Ok(timeout(BUSY, refresh()).await.ok().and_then(Result::ok).unwrap_or(known)),
        }
    }

    fn tool_of(&self, definition: &Definition) -> Tool {
        let revision: Arc<str> = definition.revision.as_str().into();
        let handler = move |call: ToolCall, ctx: Context, State(gateway): State<Self>| {
            let revision = revision.clone();
            async move { gateway.call_tool(&call, &revision, &ctx).await.map(ToolOutput::from_json) }
        };
        let is_task = self.policy.makes_task(&definition.name);
        let tool = Tool::from_json(definition.json.clone(), handler)
            .revision(&definition.revision)
            .notice_repeats(is_task || self.policy.may_ask(definition.subject()));
        let tool = self.policy.secrets_of(&definition.name).fold(tool, Tool::secret_argument);
        if is_task { tool.task() } else { tool }
    }

    async fn call_tool(&self, call: &ToolCall, revision: &str, ctx: &Context) -> Result<RawJson> {
        let (name, params) = (call.tool().name(), call.params().expect("the tool is from JSON"));
        let is_approved = *self.policy.decide(call.tool().into(), call.arguments()).action != Action::Allow;
        let patience =
            Patience { is_timed: !self.policy.makes_task(name), outlasts_cancellation: is_approved || ctx.is_task() };
        let approved = is_approved.then_some((name, revision));
        Call { pool: &self.pool, ctx, method: "tools/call", approved, patience }.relay(params).await
    }
}

impl Upstream for Gateway {
    async fn tool(&self, lookup: Lookup<'_>) -> Result<Option<SharedTool>> {
        let listing = self.listing_for(&self.pool.of(lookup.caller()), lookup).await;
        let listing =
            listing.map_err(|trouble| Error::new(format!("{} This request ran nothing.", trouble.for_model())))?;
        Ok(listing.get(lookup.name()).map(|found| found.tool.get_or_init(|| self.tool_of(found).into()).clone()))
    }

    async fn request(&self, method: &str, params: RawJson, ctx: &Context) -> Result<RawJson> {
        let call = Call { pool: &self.pool, ctx, method, approved: None, patience: Patience::USUAL };
        match method {
            "prompts/get" | "resources/read" => call.relay(&params).await,
            "logging/setLevel" => {
                let level = RawJson::from(params.get("level")).read()?;
                self.pool.live(&self.pool.of(ctx.principal())).await?.lower_log_level(level).await;
                Ok(params)
            }
            _ => {
                // What the client is about to see is what its next call must find.
                if method == "tools/list" {
                    self.pool.of(ctx.principal()).catalog.outdate();
                }
                call.relay_once(&params).await
            }
        }
    }

    fn hello(&self) -> Option<RawJson> {
        self.pool.hello()
    }

    fn has_tasks(&self) -> bool {
        self.policy.has_tasks()
    }

    async fn listen(&self, caller: Option<&Principal>, resources: &[String]) -> Result<()> {
        let subscribing = async { self.pool.live(&self.pool.of(caller)).await?.changes.subscribe(resources).await };
        subscribing.await.map_err(|trouble| match trouble {
            Trouble::Client(mrtr_client::Error::Refused(error)) => Error::from_json(&error),
            other => other.into(),
        })
    }
}
