//! Users and tools that an operator has stopped, on every replica.

use std::{sync::Arc, time::SystemTime};

use super::{Operator, OperatorError, detached, operator::clean};
use crate::{
    audit::{Details, Record, RecordKind},
    fleet::blocks::InForce,
    log::{
        self, Address,
        format::{BlockEvent, Blocked, StoredBlock},
    },
    quote::quote_briefly,
    storage::{Update, deadline},
    timing::system_time,
};

/// Every round looks through them all, and one tenant's must leave room for another's.
const MOST_OF_A_TENANT: usize = 1000;

/// Whom or what to [block](Operator::block).
#[derive(Clone, Debug)]
#[must_use]
pub struct BlockTarget {
    blocked: Blocked,
    tenant: Option<String>,
}

impl BlockTarget {
    /// Every call by this user, through any client.
    pub fn user(name: impl Into<String>) -> Self {
        Self { blocked: Blocked::User(name.into()), tenant: None }
    }

    /// Every call of this tool.
    pub fn tool(name: impl Into<String>) -> Self {
        Self { blocked: Blocked::Tool(name.into()), tenant: None }
    }

    /// Only in this tenant. Otherwise it is the operator's own or, if they have none, every tenant.
    pub fn in_tenant(self, tenant: impl Into<String>) -> Self {
        Self { tenant: Some(tenant.into()), ..self }
    }
}

/// A block that is in force.
#[derive(Clone, Debug)]
pub struct Block {
    id: String,
    stored: Arc<StoredBlock>,
}

impl Block {
    fn of(stored: Arc<StoredBlock>) -> Self {
        Self { id: Address(stored.id).to_string(), stored }
    }

    /// Its id in audit records, which can stand in a URL as it is.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The user, if it blocks one.
    pub fn user(&self) -> Option<&str> {
        if let Blocked::User(user) = &self.stored.target { Some(user) } else { None }
    }

    /// The tool, if it blocks one.
    pub fn tool(&self) -> Option<&str> {
        if let Blocked::Tool(tool) = &self.stored.target { Some(tool) } else { None }
    }

    /// The tenant, if it holds in only one.
    pub fn tenant(&self) -> Option<&str> {
        self.stored.tenant.as_deref()
    }

    /// What the model is told.
    pub fn reason(&self) -> &str {
        &self.stored.reason
    }

    /// The operator who set it.
    pub fn by(&self) -> &str {
        &self.stored.by
    }

    /// When it was set, by the store's clock.
    pub fn created_at(&self) -> SystemTime {
        system_time(self.stored.unix_ms)
    }
}

/// # Blocks
impl Operator {
    /// Lists the blocks in force, newest first.
    pub async fn blocks(&self) -> Result<Vec<Block>, OperatorError> {
        let blocks = &self.servers.env().blocks;
        blocks.refresh(deadline()).await?;
        Ok(blocks
            .cached()
            .0
            .iter()
            .rev()
            .filter(|it| self.sees(it.tenant.as_deref()))
            .cloned()
            .map(Block::of)
            .collect())
    }

    /// Denies a user's or a tool's calls, on every replica within a second, until the block is [lifted](Self::lift).
    /// The model is told the reason. A waiting call is denied when it would go on, and a running round is left to
    /// finish: [`revoke_all`](Self::revoke_all) ends those now.
    ///
    /// If the same target is blocked already, that block is returned as it is.
    pub async fn block(&self, target: BlockTarget, reason: &str) -> Result<Block, OperatorError> {
        let tenant = target.tenant.as_deref().map(|tenant| clean("tenant", tenant)).transpose()?;
        let tenant = tenant.or(self.principal.tenant.clone());
        if !self.sees(tenant.as_deref()) {
            return Err(OperatorError::Invalid("you can block only in your own tenant".into()));
        }
        let target = match &target.blocked {
            Blocked::User(user) => Blocked::User(clean("user", user)?),
            Blocked::Tool(tool) => Blocked::Tool(clean("tool", tool)?),
        };
        let (env, by, reason) = (self.servers.env(), self.principal.user.clone(), clean("reason", reason)?);
        let new = StoredBlock { id: log::random(), target, tenant, by, reason, unix_ms: env.store.now_ms("") };
        let operator = self.clone();
        detached(env, async move { operator.set(new).await }).await?
    }

    async fn set(&self, new: StoredBlock) -> Result<Block, OperatorError> {
        let decide = |now: &InForce| {
            let of_tenant = || now.0.iter().filter(|block| block.tenant == new.tenant);
            match of_tenant().find(|block| block.target == new.target) {
                None if of_tenant().count() < MOST_OF_A_TENANT => Ok(BlockEvent::Set(new.clone())),
                same => Err(same.cloned()),
            }
        };
        match self.servers.env().blocks.update(decide).await? {
            Update::Appended => Ok(self.follow_up(RecordKind::Blocked, new.into()).await),
            Update::Declined(Some(same)) => Ok(Block::of(same)),
            Update::Declined(None) => {
                let place = new.tenant.map(|tenant| format!(" in {}", quote_briefly(tenant))).unwrap_or_default();
                Err(OperatorError::Invalid(format!("there are {MOST_OF_A_TENANT} blocks{place}, which is the limit")))
            }
        }
    }

    /// Lifts a block, and returns what it was. The calls that it has denied stay ended.
    pub async fn lift(&self, id: &str) -> Result<Block, OperatorError> {
        let (operator, id) = (self.clone(), Address::parse(id).ok_or(OperatorError::Unknown)?.0);
        let lifting = async move {
            let mut lifted = None;
            let decide = |now: &InForce| {
                lifted = now.0.iter().find(|block| block.id == id && operator.sees(block.tenant.as_deref())).cloned();
                lifted.as_ref().map(|_| BlockEvent::Lifted(id)).ok_or(())
            };
            operator.servers.env().blocks.update(decide).await?;
            Ok(operator.follow_up(RecordKind::Unblocked, lifted.ok_or(OperatorError::Unknown)?).await)
        };
        detached(self.servers.env(), lifting).await?
    }

    async fn follow_up(&self, kind: RecordKind, stored: Arc<StoredBlock>) -> Block {
        let block = Block::of(stored);
        let details =
            Details { block: Some(block.id.clone()), reason: Some(block.reason().into()), ..Details::default() };
        let record = self.record(kind, &block.id, block.tool().unwrap_or_default(), details);
        self.audit(Record { user: block.user().map(Into::into), tenant: block.stored.tenant.clone(), ..record });
        futures::future::join_all(self.servers.envs().map(|env| env.blocks.refresh(deadline()))).await;
        block
    }
}
