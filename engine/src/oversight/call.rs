//! A call as operators see it.

use std::time::SystemTime;

use serde_json::Value;

use super::{CallOutcome, CallState, named};
use crate::{
    driver::Driver,
    log::format::{Happened, Owner, Stage, Summary},
    principal::Principal,
};

named!(CallOutcome {
    Unknown: "unknown",
    Succeeded: "succeeded",
    Failed: "failed",
    Refused: "refused",
    Denied: "denied",
    Cancelled: "cancelled",
    Revoked: "revoked",
    Abandoned: "abandoned",
    Settled: "settled",
    Joined: "joined",
});

/// A stored call, as it stood when it was read. It holds no handle and no task's id.
#[derive(Clone, Debug)]
pub struct Call {
    id: String,
    server: String,
    tool: String,
    caller: Option<Principal>,
    arguments: Value,
    state: CallState,
    outcome: Option<CallOutcome>,
    created_at: SystemTime,
    is_task: bool,
    is_in_doubt: bool,
    is_revoked: bool,
    rule: Option<String>,
    waiting_for: Option<String>,
    failure: Option<String>,
}

fn awaited_by(call: &Summary) -> String {
    match call.task() {
        Some(task) if task.is_ready && call.is_unattended() => "a replica that has its tool, to start it".into(),
        Some(task) if task.is_ready => "its caller's agent, which starts it when it next checks on the call".into(),
        Some(task) if task.open_reviews().next().is_some() => "the votes on an open review".into(),
        Some(task) if let Some(waits) = &task.waits_for => waits.clone(),
        _ => "its caller to answer a question".into(),
    }
}

fn failure_of(call: &Summary) -> Option<String> {
    call.history.0.iter().find_map(|(_, happened)| match happened {
        Happened::Denied { reason: words } | Happened::Failed { error: words } => Some(words.clone()),
        _ => None,
    })
}

impl Call {
    pub(super) fn of(driver: &Driver) -> Self {
        let (call, summary) = (&driver.call, driver.summary());
        let stage =
            if driver.runs_here() { summary.state.stage } else { summary.stage_at(driver.now_ms(), call.read_in) };
        let (state, outcome) = match stage {
            Stage::Waiting => (CallState::Waiting, summary.awaits_an_operator().then_some(CallOutcome::Unknown)),
            Stage::Running => (CallState::Running, None),
            Stage::Interrupted => (CallState::Interrupted, Some(CallOutcome::Unknown)),
            Stage::Done(outcome) => (CallState::Done, Some(outcome)),
        };
        Self {
            id: call.address.to_string(),
            server: driver.env.name.clone(),
            tool: summary.name.clone(),
            caller: summary.owner.as_ref().map(Owner::to_principal),
            arguments: serde_json::from_str(&summary.arguments).unwrap_or_default(),
            state,
            outcome,
            created_at: SystemTime::UNIX_EPOCH + std::time::Duration::from_micros(summary.created_us),
            is_task: summary.task().is_some(),
            is_in_doubt: call.is_in_doubt() || summary.task().is_some_and(|task| task.is_at_doubt),
            is_revoked: summary.state.is_revoked,
            rule: summary.rule.clone(),
            waiting_for: (state == CallState::Waiting).then(|| awaited_by(summary)),
            failure: failure_of(summary),
        }
    }

    /// The call's id, as traces, events, audit records and errors give it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The name of its server.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The name of its tool, prompt or resource.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The principal who made the call, without scopes or groups.
    pub fn caller(&self) -> Option<&Principal> {
        self.caller.as_ref()
    }

    /// Its arguments, with secrets masked. Beyond about 1,500 bytes, the long ones are texts that have been cut. They
    /// are `null` for a call that was stored in format 1, unless it is a task.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// How it stands.
    pub fn state(&self) -> CallState {
        self.state
    }

    /// How it ended, if it is done. It is `Unknown` for every call that awaits an operator, done or not.
    pub fn outcome(&self) -> Option<CallOutcome> {
        self.outcome
    }

    /// When the call was first stored, by the store's clock.
    pub fn created_at(&self) -> SystemTime {
        self.created_at
    }

    /// Whether it has become a task.
    pub fn is_task(&self) -> bool {
        self.is_task
    }

    /// Whether the store may have lost part of it, so that more may have run than it shows.
    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt
    }

    /// Whether an operator has revoked it. If it was running, it may have succeeded all the same.
    pub fn is_revoked(&self) -> bool {
        self.is_revoked
    }

    /// The [rule](crate::Verdict::rule) by which a guard has decided it.
    pub fn rule(&self) -> Option<&str> {
        self.rule.as_deref()
    }

    /// If it is waiting, words for people that complete "It waits for".
    pub fn waiting_for(&self) -> Option<&str> {
        self.waiting_for.as_deref()
    }

    /// The start of the error or the denial that it ended with, with secrets masked.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }
}
