//! Joins reviewers, operators and the waker to a server.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use rmcp::model::RequestId;
use tokio_util::sync::CancellationToken;

use super::{Offer, Replica, Server};
use crate::{
    call::waker::Toolbox,
    context::Context,
    driver::Environment,
    item::ItemKind,
    items::Endpoint,
    json::RawJson,
    log::{
        format::{Owner, Summary},
        state::Log,
    },
    oversight::{Inbox, Operator, Servers},
    principal::Principal,
    protocol::ProtocolVersion,
    request::{Hello, Introduction, Link, Request},
    runner::{Code, undo::UndoProgram},
    subject::Subject,
};

/// # Reviewers and operators
impl Server {
    /// The reviews that `visitor` may see and vote on, on any replica.
    ///
    /// `visitor` is who your own sign-in says is there, with their groups and tenant. It must be a person: an agent
    /// that can act as a reviewer can approve other people's calls.
    pub fn inbox(&self, visitor: &Principal) -> Inbox {
        self.inbox_with(&[], visitor)
    }

    /// Lets `operator` see, revoke and settle calls: those of their tenant or, if they have none, of every tenant.
    ///
    /// Whether they are an operator is for you to check.
    pub fn operator(&self, operator: &Principal) -> Operator {
        self.operator_with(&[], operator)
    }

    /// One inbox for this server and for others on its store. For `mrtr proxy`, and no promise.
    #[doc(hidden)]
    pub fn inbox_with(&self, others: &[Self], visitor: &Principal) -> Inbox {
        Inbox { servers: self.with(others), visitor: visitor.clone() }
    }

    /// The same for an operator. They must all have the same [blocks](crate::ServerBuilder::blocks_of).
    #[doc(hidden)]
    pub fn operator_with(&self, others: &[Self], operator: &Principal) -> Operator {
        Operator { servers: self.with(others), principal: operator.clone() }
    }

    fn with(&self, others: &[Self]) -> Servers {
        Servers([self].into_iter().chain(others).map(|server| server.0.clone() as Arc<dyn Toolbox>).collect())
    }
}

struct Nobody;

impl Link for Nobody {
    fn notify(&self, _: &str, _: RawJson) -> BoxFuture<'_, ()> {
        async {}.boxed()
    }
}

fn request_of_nobody(version: ProtocolVersion, capabilities: &str) -> Request {
    let introduction = Introduction::Handshake(Hello::new("{}", capabilities).into());
    Request::new(RequestId::Number(0), version, introduction, CancellationToken::new(), Nobody)
}

impl Toolbox for Replica {
    fn env(&self) -> &Arc<Environment> {
        &self.env
    }

    fn has_code(&self, call: &Summary) -> bool {
        let is_unattended = |tool: &Endpoint| {
            (tool.terms.is_unattended || call.task().is_some_and(|task| task.has_waited))
                && (!tool.switched || self.switches.is_on(&call.name))
        };
        let tool = || self.catalog.read().revision(&call.name, &call.revision).cloned();
        match call.is_done() {
            true => call.owes_undos() && tool().is_some_and(|tool| !tool.undos.is_empty()),
            false => call.is_unattended() && tool().map_or(self.env.is_proxy, |tool| is_unattended(&tool)),
        }
    }

    fn has_only_other_revisions(&self, call: &Summary) -> bool {
        let catalog = self.catalog.read();
        catalog.get(ItemKind::Tool, &call.name).is_some() && catalog.revision(&call.name, &call.revision).is_none()
    }

    fn start(self: Arc<Self>) -> BoxFuture<'static, bool> {
        async move { self.ensure_started().await.is_ok() }.boxed()
    }

    /// The request is rebuilt from what the task's last client left. The round's questions are then made for that
    /// client, and wait for it.
    fn code_without_client(self: Arc<Self>, task: &Log) -> BoxFuture<'_, Option<Code>> {
        async move {
            let (caller, header) = (task.caller.as_ref()?, &task.header);
            let mut request = request_of_nobody(caller.version.parse().ok()?, &caller.capabilities);
            request.principal = header.principal.as_ref().map(|owner| {
                owner
                    .to_principal()
                    .with_scopes(caller.scopes.iter().cloned())
                    .with_groups(caller.groups.iter().cloned())
            });
            Offer { replica: &self, request: &request.into() }.code_of_task(&header.name, &header.revision).await.ok()
        }
        .boxed()
    }

    fn undos(self: Arc<Self>, call: &Log) -> Option<UndoProgram> {
        let tool = self.catalog.read().revision(&call.header.name, &call.header.revision)?.clone();
        let subject = Subject::bare(tool.terms.clone(), call.header.name.clone());
        let subject = Arc::new(subject.with_stored(call.arguments.as_ref()?, call.extras.as_deref()).ok()?);
        let mut request = request_of_nobody(ProtocolVersion::V2026_07_28, "{}");
        request.principal = call.header.principal.as_ref().map(Owner::to_principal);
        let context = Context::new(self, request.into(), None);
        Some(Arc::new(move |undoing| {
            let (tool, subject, context) = (tool.clone(), subject.clone(), context.clone());
            async move { tool.undo(undoing, context, &subject).await }.boxed()
        }))
    }
}

/// # For the test kit
#[cfg(feature = "crash-hook")]
impl Replica {
    pub fn set_crash_hook(&self, hook: Arc<dyn crate::crash::CrashHook>) {
        self.env.crash_hook.set(hook);
    }

    pub fn trusts_store(&self) -> bool {
        self.trusts_store
    }

    /// The token of a stored call's event.
    pub async fn event_token(&self, call: &str, name: &str) -> Option<String> {
        use crate::{
            driver::{Actor, Driver, Part},
            log::{Address, EventToken, event_id},
            storage::deadline,
        };

        let address = Address::parse(call)?;
        let driver = Driver::load(&self.env, address, Part::Whole, Actor::Nobody, deadline()).await.ok()?;
        Some(EventToken::new(address, event_id(name), &driver.call.log.as_ref()?.header.seed).to_string())
    }

    /// Has every open review, and every approval that is still unused, miss its deadline.
    pub async fn expire_reviews(&self) -> Result<(), mrtr_store::StoreError> {
        crate::oversight::expire_reviews(&self.env).await
    }
}
