//! The rule that has decided a round's call, and the records of a call that needs no approval or is not stored.

use std::sync::Arc;

use super::Round;
use crate::{
    audit::{Details, RecordKind},
    ending::Cause,
    item::ItemKind,
    json::shortened,
    log::format::{Account, CallOutcome, LONGEST_NAME},
    report::CallReporter,
};

/// What a round's guards have said for the audit.
#[derive(Default)]
pub struct Ruling {
    rule: Option<Arc<str>>,
    /// Whether that rule has asked or denied, so that no other takes its place.
    is_strict: bool,
    distrusts_read_only: bool,
    would: Option<&'static str>,
}

impl Round {
    pub fn note_rule(&self, rule: &str, allows: bool) {
        let ruling = &mut self.state.lock().ruling;
        if !ruling.is_strict {
            (ruling.rule, ruling.is_strict) = (Some(shortened(rule, LONGEST_NAME).into()), !allows);
        }
    }

    pub fn distrust_read_only(&self) {
        self.state.lock().ruling.distrusts_read_only = true;
    }

    pub fn note_what_would_be_done(&self, action: &'static str) {
        self.state.lock().ruling.would = Some(action);
    }

    pub(in crate::runner) fn rule(&self) -> Option<Arc<str>> {
        self.state.lock().ruling.rule.clone()
    }

    pub(super) fn with_rule<T>(&self, report: impl FnOnce(CallReporter<'_>) -> T) -> T {
        report(CallReporter { rule: self.rule().as_deref(), ..self.reporter() })
    }

    /// Whether the call is recorded even if it needs no approval, and is not stored.
    pub fn is_always_audited(&self) -> bool {
        self.job.env.reporter.audits_every_call && self.job.subject.terms.item.kind == ItemKind::Tool
    }

    /// Records that the handler is about to run, unless an earlier record says so. It never returns if a sink fails.
    pub async fn record_allowance(&self) {
        if self.replay(|replay| replay.memory().is_on_record()) {
            return;
        }
        let (job, reporter) = (&self.job, self.reporter());
        let details = Details { would: self.state.lock().ruling.would.map(Into::into), ..Details::default() };
        let record = self.with_rule(|reporter| reporter.record(RecordKind::Allowed, "", details));
        let only_reads = job.subject.terms.item.is_read_only() && !self.state.lock().ruling.distrusts_read_only;
        // A sink that falls behind slows those calls down too, so that none of their records is dropped.
        if only_reads && job.env.reporter.has_room_for(job.subject.arguments_text().len()) {
            reporter.audit(record);
        } else if !reporter.audit_now(record).await {
            self.end(Cause::AuditFailed(None));
            return std::future::pending().await;
        }
        self.replay(|replay| replay.acknowledge_allowance());
    }

    /// Tells observers and the audit of an ending that no log has. `is_stored` says that a log should have had it.
    pub(in crate::runner) fn report_unlogged_end(&self, outcome: CallOutcome, account: &Account, is_stored: bool) {
        self.reporter().observe_ending(outcome);
        if !self.job.env.reporter.is_audited() {
            return;
        }
        let has_arguments = account.denial.is_some() || self.replay(|replay| replay.memory().is_on_record());
        self.with_rule(|reporter| {
            account.denial.iter().for_each(|reason| reporter.audit(reporter.denial(self.attempt, reason)));
            if is_stored || self.is_always_audited() {
                let reporter = if is_stored || has_arguments { reporter.without_arguments() } else { reporter };
                reporter.audit(reporter.ending(self.attempt, outcome, account.digest));
            }
        });
    }
}
