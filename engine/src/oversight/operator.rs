use std::{fmt, future::ready, sync::Arc, time::UNIX_EPOCH};

use mrtr_store::{Cursor, Found, Hit, Search, StoreError};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    Call, CallDetails, CallFilter, CallOutcome, CallState, Count, Grant, OperatorError, Page, Servers, catch_up,
    detached, details, listing,
};
use crate::{
    audit::{Details, Record, RecordKind},
    driver::{Actor, Driver, Environment, Trouble},
    item::{Item, ItemKind},
    json::Hasher,
    limits::clean_reason,
    log::{Address, ReviewId, TaskId, digest_in, format::Stage},
    machine::{Input, Then},
    principal::Principal,
    report::CallReporter,
    storage::{BRIEFLY, deadline},
    timing::milliseconds,
};

/// What someone on call can see and do; see [`Server::operator`](crate::Server::operator). Nothing here runs a handler.
///
/// ```
/// # use mrtr::{Principal, Server};
/// use mrtr::oversight::{CallFilter, CallState, OperatorError};
///
/// async fn freeze(server: &Server, on_call: &Principal) -> Result<(), OperatorError> {
///     let waiting = CallFilter::default().state(CallState::Waiting);
///     let revoked = server.operator(on_call).revoke_all(&waiting, "Change freeze").await?;
///     eprintln!("{revoked} calls are revoked");
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Operator {
    pub(crate) servers: Servers,
    pub(crate) principal: Principal,
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").field("principal", &self.principal).finish_non_exhaustive()
    }
}

/// # Calls
impl Operator {
    pub(super) fn sees(&self, tenant: Option<&str>) -> bool {
        self.principal.tenant().is_none_or(|own| tenant == Some(own))
    }

    fn sees_call(&self, driver: &Driver) -> bool {
        self.sees(driver.summary().tenant())
    }

    async fn load(&self, id: &str) -> Result<Driver, OperatorError> {
        // A task's id without its prefix looks like a call's.
        let of_review = ReviewId::parse(id).map(|id| id.address);
        for address in [Address::parse(id), TaskId::parse(id).map(TaskId::address), of_review].into_iter().flatten() {
            if let Some(driver) = self.servers.load(address, &self.principal).await?.filter(|it| self.sees_call(it)) {
                return Ok(driver);
            }
        }
        Err(OperatorError::Unknown)
    }

    /// Lists stored calls, newest first.
    ///
    /// A call is stored once it has asked, used a grant, become a task, taken an event's token, started a step of a
    /// tool that is resumable or has undos, or ended with an unknown outcome. It is listed for
    /// [some time](crate::ServerBuilder::history_ttl) after it has ended.
    ///
    /// A page ends at 50 matches, or after about 20,000 calls that the filter has passed over, so it can be short or
    /// empty before the last.
    pub async fn calls(&self, filter: &CallFilter, cursor: Option<&str>) -> Result<Page<Call>, OperatorError> {
        let (servers, env) = (&self.servers, self.servers.env());
        let is_unknown = filter.outcome == Some(CallOutcome::Unknown) || filter.state == Some(CallState::Interrupted);
        let labels = servers.labels(|labels| {
            let wanted = match (filter.state, filter.outcome) {
                _ if is_unknown => vec![&labels.unknown],
                (_, Some(_)) => vec![&labels.ended],
                (Some(CallState::Done), _) => vec![&labels.unknown, &labels.ended],
                (Some(_), _) => vec![&labels.open, &labels.unknown],
                (None, None) => vec![&labels.open, &labels.unknown, &labels.ended],
            };
            Vec::from_iter(wanted.into_iter().cloned())
        });
        let look = |hit: &Hit| {
            let is_wanted = |driver: &Driver| self.sees_call(driver) && filter.matches_card(driver.summary());
            let call = servers.of_hit(hit, Actor::Nobody).filter(is_wanted).map(|driver| Call::of(&driver));
            ready(Ok(Vec::from_iter(call.filter(|call| filter.matches(call)))))
        };
        // A call whose lease is over is under its old label until the waker comes to it.
        let mut due = Vec::new();
        for label in servers.labels(|labels| is_unknown.then(|| labels.due.clone())) {
            due.push(
                listing::find(env, Search::new(label).ranks(..=env.store.now_ms("")).descending().at_most(1000))
                    .await?,
            );
        }
        let just_interrupted = due.iter().flat_map(Found::hits).filter_map(|hit| {
            let driver =
                Driver::of_hit(env, hit, Actor::Nobody).filter(|it| it.summary().state.stage == Stage::Running)?;
            Some((Cursor::new(driver.summary().created_us, hit.key()), hit))
        });
        let others: Vec<_> = just_interrupted.collect();
        Ok(listing::list(env, &labels, &others, read_cursor(cursor)?, |_| 0, look).await?)
    }

    /// Counts the calls that await an operator. It gives up after a second.
    pub async fn awaiting(&self) -> Result<Count, OperatorError> {
        let env = self.servers.env();
        let number = |hit: &Hit| Driver::of_hit(env, hit, Actor::Nobody).is_some_and(|it| self.sees_call(&it)).into();
        let unknown = self.servers.labels(|labels| [labels.unknown.clone()]);
        let counting = timeout(BRIEFLY, listing::count(env, &unknown, number));
        Ok(counting.await.map_err(|_| StoreError::refused("the store did not answer in time"))??)
    }

    /// One call, with its questions, steps and history. Here and below, the id of its task or of one of its reviews
    /// does as well as its own.
    pub async fn call(&self, id: &str) -> Result<CallDetails, OperatorError> {
        Ok(details::of(&catch_up(self.load(id).await?).await?))
    }

    /// Ends a call that is waiting or interrupted, and asks a running one to stop, through
    /// [`Context::cancelled`](crate::Context::cancelled). No round follows, and the client is told the reason.
    ///
    /// A running handler is never dropped. If it succeeds anyway, that is the call's result.
    pub async fn revoke(&self, id: &str, reason: &str) -> Result<Call, OperatorError> {
        self.intervene(id, clean("reason", reason)?, |by, reason| Input::Revoke { by, reason }).await
    }

    /// [Revokes](Self::revoke) every call of a filter that is waiting or running, and returns how many those were. It
    /// leaves those that await an operator, and those that begin meanwhile, which a [block](Self::block) stops.
    ///
    /// After an error some may have been revoked, and it can be called again.
    pub async fn revoke_all(&self, filter: &CallFilter, reason: &str) -> Result<usize, OperatorError> {
        let (operator, filter, reason) = (self.clone(), filter.clone(), clean("reason", reason)?);
        detached(self.servers.env(), async move { operator.revoke_each(&filter, &reason).await }).await?
    }

    async fn revoke_each(&self, filter: &CallFilter, reason: &str) -> Result<usize, OperatorError> {
        let env = self.servers.env();
        let revoke = |hit: &Hit| {
            let is_wanted = |driver: &Driver| {
                let call = Call::of(driver);
                let is_live = call.outcome().is_none() && !call.is_revoked();
                is_live && self.sees_call(driver) && filter.matches_card(driver.summary()) && filter.matches(&call)
            };
            let driver = self.servers.of_hit(hit, Actor::Visitor(self.principal.clone())).filter(is_wanted);
            async move {
                let Some(mut driver) = driver else { return Ok(Vec::new()) };
                match driver.apply(Input::Revoke { by: &self.principal.user, reason }).await {
                    Ok(Then::Done) => Ok(vec![()]),
                    Ok(_) | Err(Trouble::Gone | Trouble::Unreadable(_)) => Ok(Vec::new()),
                    Err(trouble) => Err(trouble.into()),
                }
            }
        };
        let (open, bytes) =
            (&self.servers.labels(|labels| [labels.open.clone()]), |hit: &Hit| listing::log_bytes(env, hit));
        let (mut revoked, mut cursor) = (0, None);
        loop {
            let page = listing::list(env, open, &[], cursor, bytes, revoke).await?;
            if page.is_partial() {
                return Err(StoreError::uncertain("a shard does not answer").into());
            }
            revoked += page.items().len();
            let Some(next) = page.next() else { return Ok(revoked) };
            cursor = listing::cursor_in(next);
        }
    }

    /// Records what really happened to a call whose outcome is unknown, and ends it if it is interrupted. A client that
    /// resends its answer is told the note, and so is the person who is asked about an identical call.
    pub async fn settle(&self, id: &str, note: &str) -> Result<Call, OperatorError> {
        self.intervene(id, clean("note", note)?, |by, note| Input::Settle { by, note, undoes: false }).await
    }

    /// [Settles](Self::settle) a call, and has its successful steps [undone](crate::Tool::undo), if it
    /// [can be](CallDetails::can_be_undone). A step whose outcome is unknown has no value to be undone with, so that
    /// one is yours to see to. If an undo keeps failing, the call's outcome is unknown again.
    pub async fn settle_and_undo(&self, id: &str, note: &str) -> Result<Call, OperatorError> {
        self.intervene(id, clean("note", note)?, |by, note| Input::Settle { by, note, undoes: true }).await
    }

    async fn intervene(
        &self,
        id: &str,
        text: String,
        act: for<'a> fn(&'a str, &'a str) -> Input<'a>,
    ) -> Result<Call, OperatorError> {
        let (mut driver, by) = (self.load(id).await?, self.principal.user.clone());
        let acting = async move {
            match driver.apply(act(&by, &text)).await.map_err(StoreError::from)? {
                Then::Done => Ok(Call::of(&driver)),
                _ if driver.summary().awaits_an_operator() && matches!(act(&by, &text), Input::Settle { .. }) => {
                    Err(OperatorError::Invalid("this call has no step to undo, so settle it without that".into()))
                }
                _ => Err(OperatorError::WrongState(Call::of(&driver).state())),
            }
        };
        detached(self.servers.env(), acting).await?
    }
}

pub(super) fn clean(what: &str, text: &str) -> Result<String, OperatorError> {
    let text = clean_reason(text).and_then(|text| if text.is_empty() { Err("is empty".into()) } else { Ok(text) });
    text.map_err(|fault| OperatorError::Invalid(format!("the {what} {fault}")))
}

fn read_cursor(cursor: Option<&str>) -> Result<Option<Cursor>, OperatorError> {
    let invalid = || OperatorError::Invalid("that is not a cursor of this list".into());
    cursor.map(|text| listing::cursor_in(text).ok_or_else(invalid)).transpose()
}

/// # Grants
impl Operator {
    /// Lists the remembered approvals that are in force, newest first: everyone's, or one user's.
    pub async fn grants(&self, user: Option<&str>, cursor: Option<&str>) -> Result<Page<Grant>, OperatorError> {
        let (env, labels) = (self.servers.env(), self.servers.labels(|labels| [labels.grants.clone()]));
        let look = |hit: &Hit| {
            let stored = self
                .servers
                .envs()
                .find_map(|env| env.grants.in_force(hit.card().ok()?, env.store.epoch_of(hit.now())));
            let grant = stored.zip(Address::in_key(hit.key())).map(|(stored, Address(id))| Grant::of(&id, stored));
            let is_wanted = |who: &Principal| self.sees(who.tenant()) && user.is_none_or(|user| who.user == user);
            ready(Ok(Vec::from_iter(grant.filter(|grant| is_wanted(grant.principal())))))
        };
        Ok(listing::list(env, &labels, &[], read_cursor(cursor)?, |_| 0, look).await?)
    }

    async fn grant(&self, id: &str) -> Result<Option<(Grant, Arc<Environment>)>, StoreError> {
        let Some(id) = digest_in(id) else { return Ok(None) };
        for env in self.servers.envs() {
            if let Some(grant) = env.grants.find(&id, deadline()).await?.map(|stored| Grant::of(&id, stored)) {
                return Ok(self.sees(grant.principal().tenant()).then(|| (grant, env.clone())));
            }
        }
        Ok(None)
    }

    /// Revokes a grant, so that the person is asked again from now on.
    pub async fn revoke_grant(&self, id: &str) -> Result<(), OperatorError> {
        let (operator, (grant, env)) = (self.clone(), self.grant(id.trim()).await?.ok_or(OperatorError::Unknown)?);
        detached(self.servers.env(), async move { operator.remove(&env, &grant).await }).await?
    }

    async fn remove(&self, env: &Environment, grant: &Grant) -> Result<(), OperatorError> {
        env.grants.revoke(&digest_in(grant.id()).expect("it was found by that id")).await?;
        let details =
            Details { question: Some(grant.question().into()), grant: Some(grant.id().into()), ..Details::default() };
        let given_ms = milliseconds(grant.given_at().duration_since(UNIX_EPOCH).unwrap_or_default());
        let record = self.record(RecordKind::Revoked, &format!("{} {given_ms}", grant.id()), grant.tool(), details);
        let Principal { user, client, tenant, .. } = grant.principal().clone();
        self.audit(Record { server: env.name.clone(), user: Some(user), client, tenant, ..record });
        Ok(())
    }

    /// The record of an act that is on no call.
    pub(super) fn record(&self, kind: RecordKind, distinction: &str, tool: &str, details: Details) -> Record {
        let (id, by) =
            (Hasher::new("act").json(&json!([kind, distinction])).finish(), vec![self.principal.user.clone()]);
        Record { tool: tool.into(), ..self.servers.env().reporter.record(id, kind, Details { by, ..details }) }
    }

    pub(super) fn audit(&self, record: Record) {
        let item = &Item { kind: ItemKind::Tool, name: record.tool.clone(), listing: Value::Null, is_proxied: false };
        let (reporter, caller) = (&self.servers.env().reporter, Some(&self.principal));
        CallReporter { reporter, call: None, item, caller, visitor: None, arguments: None, rule: None }.audit(record);
    }
}
