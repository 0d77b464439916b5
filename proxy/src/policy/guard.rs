//! The policy as a guard, which the engine runs in every round of every tool's call.

use std::sync::Arc;

use mrtr::{Capability, Context, Elicit, Item, Result, Reviewers, State, ToolCall, Verdict, quote};

use super::{AT_THIS_MACHINE, Action, Asking, Policy, Subject, explain};
use crate::name::Name;

/// The name of the guard's question. Upstreams often have one of their own that is named `approval`.
pub const APPROVAL: &str = "proxy_approval";

impl<'a> From<&'a Item> for Subject<'a> {
    fn from(tool: &'a Item) -> Self {
        Self { name: tool.name(), is_marked_read_only: tool.is_read_only() }
    }
}

pub async fn guard(
    call: ToolCall,
    ctx: Context,
    State(policy): State<Arc<Policy>>,
    State(stored_as): State<Arc<Option<Name>>>,
) -> Result<Verdict> {
    let (name, branch) = (call.tool().name(), policy.decide(call.tool().into(), call.arguments()));
    if let (Action::Confirm { .. } | Action::Review { .. }, Some(stored_as)) = (branch.action, &*stored_as)
        && !Box::pin(stored_as.holds()).await
    {
        const LOST: &str = "The proxy's store was emptied, and another upstream's proxy has taken its name there. \
            Nothing can be approved until this proxy is started again.";
        tracing::error!("{LOST} Give each a `name` of its own.");
        return Ok(Verdict::deny(LOST));
    }
    let question = || Elicit::confirm(call.question());
    let is_for_browser = match policy.asking {
        Asking::Client => false,
        Asking::ClientOrBrowser => !ctx.client_supports(Capability::Form),
        Asking::Browser => true,
    };
    let verdict = match branch.action {
        Action::Allow if policy.trusts_annotations => Verdict::allow(),
        Action::Allow => Verdict::allow().distrusting_read_only(),
        Action::Confirm { remember } => {
            // The key names the conditions, so that a grant under one rule does not answer for another.
            let key = || format!("{name}{}", explain::when(branch.conditions()));
            let question = remember.iter().fold(question(), |question, time| question.offer_to_remember(key(), *time));
            let in_browser = Reviewers::group(AT_THIS_MACHINE).answering_for_caller();
            Verdict::ask(if is_for_browser { question.reviewed_by(in_browser) } else { question })
        }
        Action::Review { groups, quorum_of_each } => {
            let each = groups.iter().map(|group| Reviewers::group(group).quorum(*quorum_of_each));
            Verdict::ask(question().reviewed_by(each.reduce(Reviewers::and).expect("a rule's review has a group")))
        }
        Action::Deny { reason } => {
            let which = if branch.conditions().is_empty() { "" } else { " with these arguments" };
            let reason = reason.as_deref().unwrap_or("Trying again will not help.");
            Verdict::deny(format!("The proxy's rules deny {}{which}, so it was not run. {reason}", quote(name)))
        }
    };
    Ok(verdict.rule(branch.rule.map_or("default", |rule| &rule.name)))
}
