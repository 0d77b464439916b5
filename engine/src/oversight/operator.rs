use std::{cmp::Reverse, fmt, sync::Arc};

use mrtr_store::StoreError;
use serde_json::Value;

use super::{
    Call, CallDetails, CallFilter, CallState, Grant, OpenQuestion, OperatorError, Page, Premises, QuestionKind,
    StepState, StepSummary,
    history::history,
    intervene::Deed,
    listing::list,
    review::Docket,
    stored::{Stored, detached},
};
use crate::{
    audit::{Details, RecordKind},
    fleet::grants::Grants,
    item::{Item, ItemKind},
    limits::clean_reason,
    log::{
        Address, digest_in,
        format::{Open, OpenKind},
        state::Closed,
    },
    principal::Principal,
    replay::StepResult,
    report::Witness,
    storage::deadline,
};

/// What someone on call can see and do; see [`Server::operator`](crate::Server::operator). Nothing here runs a call.
///
/// ```
/// # use mrtr::{Principal, Server};
/// use mrtr::oversight::{CallFilter, CallState, OperatorError};
///
/// async fn freeze(server: &Server, on_call: &Principal) -> Result<(), OperatorError> {
///     let (operator, filter) = (server.operator(on_call), CallFilter::default().state(CallState::Waiting));
///     let mut cursor = None;
///     loop {
///         let page = operator.calls(&filter, cursor.as_deref()).await?;
///         for call in page.items() {
///             operator.revoke(call.id(), "Change freeze").await?;
///         }
///         let Some(next) = page.next() else { return Ok(()) };
///         cursor = Some(next.to_owned());
///     }
/// }
/// ```
#[derive(Clone)]
pub struct Operator {
    pub(crate) premises: Arc<dyn Premises>,
    pub(crate) principal: Principal,
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").field("principal", &self.principal).finish_non_exhaustive()
    }
}

/// # Calls
impl Operator {
    fn sees(&self, owner: Option<&Principal>) -> bool {
        self.principal.tenant().is_none_or(|own| owner.and_then(Principal::tenant) == Some(own))
    }

    pub(super) async fn read(&self, address: Address) -> Result<Option<Stored>, StoreError> {
        Ok(Stored::read(&*self.premises, address).await?.filter(|stored| self.sees(stored.caller.as_ref())))
    }

    /// Lists stored calls. Each page is newest first, and the pages are in no order.
    ///
    /// A call is stored once it has asked, or is a task. A legacy client's call is in its own process alone, and
    /// is not listed, unless it is a task or its tool [notices repeats](crate::Tool::notice_repeats).
    pub async fn calls(&self, filter: &CallFilter, cursor: Option<&str>) -> Result<Page<Call>, OperatorError> {
        let look = |name: String| async move {
            match digest_in(&name) {
                Some(digest) => self.call_if(filter, Address(digest)).await,
                None => Ok(None),
            }
        };
        let mut page = list(self.premises.store(), Address::PREFIX, cursor, look).await?;
        page.items.sort_by_key(|call| Reverse(call.created_at()));
        Ok(page)
    }

    async fn call_if(&self, filter: &CallFilter, address: Address) -> Result<Option<Call>, StoreError> {
        let Some(stored) = self.read(address).await? else { return Ok(None) };
        let is_wanted = filter.tool.as_ref().is_none_or(|tool| *tool == stored.log.header.name)
            && filter.user.as_deref().is_none_or(|user| stored.caller.as_ref().is_some_and(|it| it.user == user))
            // Telling a running round from an interrupted one costs more reads, so it is skipped if the filter wants
            // neither.
            && !(stored.log.writer().is_some() && matches!(filter.state, Some(CallState::Waiting | CallState::Done)));
        if !is_wanted {
            return Ok(None);
        }
        let state = stored.standing(&*self.premises).await?.state;
        Ok(filter.state.is_none_or(|wanted| wanted == state).then(|| Call::of(&stored, state)))
    }

    /// One call, with its questions, steps and history. This works on a store that cannot list.
    pub async fn call(&self, id: &str) -> Result<CallDetails, OperatorError> {
        let address = Address::parse(id).ok_or(OperatorError::Unknown)?;
        let stored = self.read(address).await?.ok_or(OperatorError::Unknown)?;
        let (standing, lapsed) = (stored.standing(&*self.premises).await?, stored.lapsed(&*self.premises).await?);
        let arguments = stored.arguments();
        let reviews = Docket::of(&stored, &lapsed).filter(|docket| !docket.reviews.all().is_empty()).map(|docket| {
            let arguments = Arc::new(arguments.clone().unwrap_or_default());
            docket.reviews.all().iter().map(|review| docket.show(review, arguments.clone())).collect()
        });
        Ok(CallDetails {
            call: Call::of(&stored, standing.state),
            progress: standing.beat.and_then(|beat| beat.progress).map(|progress| progress.to_string()),
            questions: questions(&stored),
            steps: stored.memory.steps().into_iter().map(step).collect(),
            reviews: reviews.unwrap_or_default(),
            history: history(&stored),
            arguments,
        })
    }

    /// Ends a call that is waiting or interrupted, and asks a running one to stop, through
    /// [`Context::cancelled`](crate::Context::cancelled). No round follows, and the client is told the reason.
    ///
    /// A running handler is never dropped. If it succeeds anyway, that is the call's result.
    pub async fn revoke(&self, id: &str, reason: &str) -> Result<Call, OperatorError> {
        self.intervene_with(id, Deed::Revoke, "reason", reason).await
    }

    /// Ends an interrupted call with a note of what really happened, which its client is told.
    pub async fn settle(&self, id: &str, note: &str) -> Result<Call, OperatorError> {
        self.intervene_with(id, Deed::Settle, "note", note).await
    }

    async fn intervene_with(&self, id: &str, deed: Deed, what: &str, text: &str) -> Result<Call, OperatorError> {
        let text = clean_reason(text).and_then(|text| if text.is_empty() { Err("is empty".into()) } else { Ok(text) });
        let text = text.map_err(|fault| OperatorError::Invalid(format!("the {what} {fault}")))?;
        let (operator, address) = (self.clone(), Address::parse(id).ok_or(OperatorError::Unknown)?);
        detached(&*self.premises, async move { operator.intervene(address, deed, text).await }).await?
    }
}

/// # Grants
impl Operator {
    /// Lists the remembered approvals that are in force: everyone's, or one user's.
    pub async fn grants(&self, user: Option<&str>, cursor: Option<&str>) -> Result<Page<Grant>, OperatorError> {
        let look = |id: String| async move {
            Ok(self.grant(&id).await?.filter(|grant| user.is_none_or(|user| grant.principal().user == user)))
        };
        let mut page = list(self.premises.store(), Grants::PREFIX, cursor, look).await?;
        page.items.sort_by_key(|grant| Reverse(grant.given_at()));
        Ok(page)
    }

    async fn grant(&self, id: &str) -> Result<Option<Grant>, StoreError> {
        let Some(id) = digest_in(id) else { return Ok(None) };
        let grant = self.premises.env().grants.find(&id, deadline()).await?.map(|stored| Grant::of(&id, stored));
        Ok(grant.filter(|grant| self.sees(Some(grant.principal()))))
    }

    /// Revokes a grant, so that the person is asked again from now on.
    pub async fn revoke_grant(&self, id: &str) -> Result<(), OperatorError> {
        let (operator, grant) = (self.clone(), self.grant(id.trim()).await?.ok_or(OperatorError::Unknown)?);
        detached(&*self.premises, async move { operator.remove(&grant).await }).await?
    }

    async fn remove(&self, grant: &Grant) -> Result<(), OperatorError> {
        let env = self.premises.env();
        env.grants.revoke(&digest_in(grant.id()).expect("it was found by that id")).await?;
        let item = &Item { kind: ItemKind::Tool, name: grant.tool().into(), listing: Value::Null };
        let (caller, visitor) = (Some(grant.principal()), Some(&self.principal));
        let witness = Witness { reporter: &env.reporter, call: None, item, caller, visitor, arguments: None };
        witness.audit(RecordKind::Revoked, format!("{} {:?}", grant.id(), grant.given_at()), || Details {
            question: Some(grant.question().into()),
            by: vec![self.principal.user.clone()],
            grant: Some(grant.id().into()),
            ..Details::default()
        });
        Ok(())
    }
}

fn step((name, result): (&String, Option<&StepResult>)) -> StepSummary {
    let state = match result {
        None => StepState::Started,
        Some(Ok(_)) => StepState::Succeeded,
        Some(Err(_)) => StepState::Failed,
    };
    StepSummary { name: name.clone(), state }
}

fn questions(Stored { log, memory, .. }: &Stored) -> Vec<OpenQuestion> {
    let requests: Value = match log.last_reply() {
        Closed::Suspended { requests, .. } => serde_json::from_str(requests).unwrap_or_default(),
        _ => Value::Null,
    };
    let describe = |Open { name, kind, .. }: &Open| {
        let sent = || requests[name]["params"]["message"].as_str().or(memory.shown(name)).map(Into::into);
        let (kind, message) = match kind {
            OpenKind::Form => (QuestionKind::Form, sent()),
            OpenKind::Confirmation => (QuestionKind::Confirmation, sent()),
            OpenKind::Url { .. } => (QuestionKind::Url, sent()),
            OpenKind::Request => (QuestionKind::Request, None),
            OpenKind::Doubt => (QuestionKind::Doubt, None),
            OpenKind::Review(terms) => (QuestionKind::Review, Some(terms.message())),
        };
        OpenQuestion { name: name.clone(), kind, message }
    };
    let is_awaited = |question: &&Open| {
        log.task.as_ref().is_none_or(|task| {
            task.reviews.undecided().any(|review| review.question == question.name)
                || !task.unanswered(std::slice::from_ref(question)).is_empty()
        })
    };
    log.open().iter().filter(is_awaited).map(describe).collect()
}
