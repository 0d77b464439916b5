//! Joins reviewers, operators and the waker to a server.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use rmcp::model::RequestId;
use tokio_util::sync::CancellationToken;

use super::{Offer, Replica, Server};
use crate::{
    call::waker::Toolbox,
    driver::Environment,
    item::ItemKind,
    json::RawJson,
    log::{format::Summary, state::Log},
    oversight::{Inbox, Operator},
    principal::Principal,
    protocol::Declared,
    request::{Introduction, Link, Request},
    runner::Code,
};

/// # Reviewers and operators
impl Server {
    /// The reviews that `visitor` may see and vote on, on any replica.
    ///
    /// `visitor` is who your own sign-in says is there, with their groups and tenant. It must be a person: an agent
    /// that can act as a reviewer can approve other people's calls.
    pub fn inbox(&self, visitor: &Principal) -> Inbox {
        Inbox { server: self.0.clone(), visitor: visitor.clone() }
    }

    /// Lets `operator` see, revoke and settle calls: those of their tenant or, if they have none, of every tenant.
    ///
    /// Whether they are an operator is for you to check.
    pub fn operator(&self, operator: &Principal) -> Operator {
        Operator { server: self.0.clone(), principal: operator.clone() }
    }
}

struct Nobody;

impl Link for Nobody {
    fn notify(&self, _: &str, _: RawJson) -> BoxFuture<'_, ()> {
        async {}.boxed()
    }
}

impl Toolbox for Replica {
    fn env(&self) -> &Arc<Environment> {
        &self.env
    }

    fn can_run_unattended(&self, task: &Summary) -> bool {
        task.is_unattended()
            && self.catalog.read().get(ItemKind::Tool, &task.name).is_some_and(|tool| {
                (tool.terms.is_unattended || task.task().is_some_and(|task| task.has_waited))
                    && tool.terms.revision == task.revision
                    && (!tool.switched || self.switches.is_on(&task.name))
            })
    }

    fn start(self: Arc<Self>) -> BoxFuture<'static, bool> {
        async move { self.ensure_started().await.is_ok() }.boxed()
    }

    /// The request is rebuilt from what the task's last client left. The round's questions are then made for that
    /// client, and wait for it.
    fn code_without_client(self: Arc<Self>, task: &Log) -> Option<Code> {
        let caller = task.caller.as_ref()?;
        let introduction = Introduction::Inline(Declared::of(&caller.capabilities));
        let (id, version) = (RequestId::Number(0), caller.version.parse().ok()?);
        let mut request = Request::new(id, version, introduction, CancellationToken::new(), Nobody);
        request.principal = task.header.principal.as_ref().map(|owner| {
            owner.to_principal().with_scopes(caller.scopes.iter().cloned()).with_groups(caller.groups.iter().cloned())
        });
        Offer { replica: &self, request: &request.into() }.code_of_task(&task.header.name, None).ok()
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

    /// Has every open review, and every approval that is still unused, miss its deadline.
    pub async fn expire_reviews(&self) -> Result<(), mrtr_store::StoreError> {
        crate::oversight::expire_reviews(&self.env).await
    }
}
