//! Joins reviewers and operators to a server.

use std::sync::Arc;

use futures::future::BoxFuture;
use mrtr_store::Store;

use super::{Replica, Server};
use crate::{
    item::ItemKind,
    log::{
        Address,
        format::{Header, Method},
    },
    oversight::{ClosedReviews, Inbox, Operator, Premises},
    principal::Principal,
    runner::Environment,
    subject::Terms,
};

/// # Reviewers and operators
impl Server {
    /// The reviews that `visitor` may see and vote on, on any replica.
    ///
    /// `visitor` is who your own sign-in says is there, with their groups and tenant. It must be a person: an agent
    /// that can act as a reviewer can approve other people's calls.
    pub fn inbox(&self, visitor: &Principal) -> Inbox {
        Inbox { premises: self.0.clone(), visitor: visitor.clone() }
    }

    /// Lets `operator` see, revoke and settle calls: those of their tenant or, if they have none, of every tenant.
    ///
    /// Whether they are an operator is for you to check.
    pub fn operator(&self, operator: &Principal) -> Operator {
        Operator { premises: self.0.clone(), principal: operator.clone() }
    }
}

impl Premises for Replica {
    fn env(&self) -> &Environment {
        &self.env
    }

    fn store(&self) -> &dyn Store {
        &*self.store
    }

    fn closed_reviews(&self) -> &ClosedReviews {
        &self.closed_reviews
    }

    fn terms_of(&self, header: &Header) -> Option<Arc<Terms>> {
        let kinds: &[_] = match header.method {
            Method::CallTool => &[ItemKind::Tool],
            Method::GetPrompt => &[ItemKind::Prompt],
            Method::ReadResource => &[ItemKind::Resource, ItemKind::ResourceTemplate],
        };
        let catalog = self.catalog.read();
        kinds.iter().find_map(|kind| catalog.get(*kind, &header.name)).map(|endpoint| endpoint.terms.clone())
    }

    fn attend(self: Arc<Self>, task: Address) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            // If this replica cannot start, another replica's sweep will find the task.
            if self.ensure_started().await.is_ok() {
                Replica::attend(&self, task).await;
            }
        })
    }
}
