//! The parts of deciding a question that need I/O, and so cannot be in the replay: looking up a grant, and dealing with
//! an answer's receipt.

use tokio::time::Instant;

use super::Round;
use crate::{
    ask::{Confirmation, Outcome, QuestionKind, Remembering, Source},
    audit::{Details, RecordKind},
    ending::Cause,
    fleet::grants::Scope,
    item::ItemKind,
    log::{ReviewId, format::Happened, printable},
    replay::{Asking, Basis, Receipt, Standing},
    storage::BRIEFLY,
};

impl Round {
    /// The question's outcome, or `None` if it is open.
    pub async fn decide<T>(&self, asking: &Asking<'_, T>, mut source: Source<T>) -> Result<Option<Outcome<T>>, Cause> {
        if let Source::Ask(Ok(question)) = &mut source
            && let QuestionKind::Confirmation(confirmation @ Confirmation { offer: Some(_), .. }) = &mut question.kind
        {
            Box::pin(self.as_worker(asking.name, self.find_grant(asking.name, &question.message, confirmation))).await;
        }
        match self.replay(|replay| replay.ask(asking, source))? {
            Standing::Open => Ok(None),
            Standing::Decided(outcome) => Ok(Some(outcome)),
            Standing::Counting(value, receipt) => {
                Box::pin(self.as_worker(asking.name, self.deal_with(*receipt))).await?;
                // The call may have come to its end meanwhile.
                self.replay(|replay| replay.obstacle(asking.name)).map_or(Ok(Some(Outcome::Accepted(value))), Err)
            }
        }
    }

    /// Runs `work` as a worker, so that the round waits for it. Otherwise the round could suspend at another question
    /// first, and this one would need a round of its own.
    async fn as_worker<T>(&self, name: &str, work: impl Future<Output = T>) -> T {
        self.start_resolver(name.into()).attend(work).await.expect("the work asks no question")
    }

    fn scope<'a>(&'a self, question: &'a str, offer: &'a Remembering) -> Option<Scope<'a>> {
        let tool = Some(&*self.job.subject.terms).filter(|terms| terms.item.kind == ItemKind::Tool)?;
        Some(Scope { principal: self.job.principal.as_ref()?, tool, question, offer })
    }

    /// Notes in the confirmation any grant that covers it, once the call is stored. If the store fails, none is noted
    /// and the person is asked.
    async fn find_grant(&self, question: &str, message: &str, confirmation: &mut Confirmation) {
        let grants = &self.job.env.grants;
        let scope = confirmation.offer.as_ref().and_then(|offer| self.scope(question, offer));
        let Some(id) = scope.map(|scope| grants.id_of(&scope)) else { return confirmation.withdraw_offer() };
        let used = || {
            let is_first_use = !self.replay(|replay| replay.memory().has_used_grant_for(question));
            let text = self.job.subject.mask(message).into();
            is_first_use.then(|| Happened::Remembered { question: question.into(), text, grant: id })
        };
        if !self.only_screens
            && !self.replay(|replay| replay.is_warned())
            && matches!(grants.find(&id, Instant::now() + BRIEFLY).await, Ok(Some(_)))
            && self.save_call(used()).await
        {
            confirmation.grant = Some(printable(&id));
        }
    }

    /// Audits the approvals that let a call in doubt go on. This must come before any of the call's code runs.
    pub(super) async fn record_leave_to_go_on(&self) -> Result<(), Cause> {
        for receipt in self.replay(|replay| replay.receipts_for_going_on()) {
            self.deal_with(receipt).await?;
        }
        Ok(())
    }

    pub(super) async fn deal_with(&self, receipt: Receipt) -> Result<(), Cause> {
        let env = &self.job.env;
        let new_grant = receipt.taken_offer.as_ref().and_then(|offer| self.scope(&receipt.question, offer));
        if env.reporter.is_audited() {
            let (kind, details) = self.describe(&receipt, new_grant.as_ref());
            let record = self.with_rule(|reporter| reporter.record(kind, receipt.distinction, details));
            if !self.reporter().audit_now(record).await {
                return Err(Cause::AuditFailed(Some(receipt.question)));
            }
        }
        // If the grant cannot be stored, the yes still counts, and the person is asked again next time.
        if let Some(scope) = new_grant
            && let Err(error) = env.grants.give(&scope, Instant::now() + BRIEFLY).await
        {
            tracing::warn!(call = self.id.as_str(), %error, "an approval could not be remembered");
        }
        self.replay(|replay| replay.acknowledge(receipt));
        Ok(())
    }

    fn describe(&self, receipt: &Receipt, new_grant: Option<&Scope<'_>>) -> (RecordKind, Details) {
        let mut details = Details {
            question: Some(receipt.question.clone()),
            message: Some(receipt.message.clone()).filter(|message| !message.is_empty()),
            facts: Some(receipt.facts.clone()).filter(|facts| !facts.is_null()),
            fields: receipt.fields.clone(),
            by: self.reporter().by_caller(),
            grant: new_grant.map(|scope| printable(&self.job.env.grants.id_of(scope))),
            outcome: Some("confirmed".into()),
            ..Details::default()
        };
        match &receipt.basis {
            Basis::Answer => return (RecordKind::Answered, Details { outcome: None, ..details }),
            Basis::Confirmation => {}
            Basis::Doubt => details.message = Some(self.job.subject.doubt()),
            Basis::Grant(id) => (details.grant, details.outcome) = (Some(id.clone()), Some("remembered".into())),
            Basis::Review { number, approvers } => {
                details.review = Some(ReviewId { address: self.address, number: *number }.to_string());
                (details.by, details.outcome) = (approvers.clone(), Some("reviewed".into()));
            }
        }
        (RecordKind::Approved, details)
    }
}
