//! The policy as a guard, which the engine runs in every round of every tool's call.

use std::sync::Arc;

use mrtr::{Capability, Context, Elicit, Item, Result, Reviewers, State, ToolCall, Verdict, quote};

use super::{lookup, pool::Pool};
use crate::{
    name::Name,
    policy::{AT_THIS_MACHINE, Action, Asking, Policy, Subject, explain},
};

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
    State(pool): State<Arc<Pool>>,
    State(stored_as): State<Arc<Option<Name>>>,
) -> Result<Verdict> {
    let (name, branch) = (call.tool().name(), policy.decide(call.tool().into(), call.arguments()));
    let (asks, rule) = (
        matches!(branch.action, Action::Confirm { .. } | Action::Review { .. }),
        branch.rule.map_or("default", |rule| &rule.name),
    );
    if asks
        && let Some(obstacle) = lookup::remembered(&pool, &ctx, name).and_then(|tool| tool.obstacle(call.arguments()))
    {
        return Ok(Verdict::deny(obstacle).rule(rule));
    }
    if let (true, Some(stored_as)) = (asks, &*stored_as)
        && !Box::pin(stored_as.holds()).await
    {
        const LOST: &str = "The proxy's store was emptied, and another upstream's proxy has taken its name there. \
            Nothing can be approved until this proxy is started again.";
        tracing::error!("{LOST} Give each a `name` of its own.");
        return Ok(Verdict::deny(LOST));
    }
    let question = || Elicit::confirm(call.question());

    let verdict = match branch.action {
        Action::Allow if policy.trusts_annotations => Verdict::allow(),
        Action::Allow => Verdict::allow().distrusting_read_only(),
        Action::Confirm { remember, is_in_console } => {
            // The key names the conditions, so that a grant under one rule does not answer for another.
            let key = || format!("{name}{}", explain::when(branch.conditions()));
            let question = remember.iter().fold(question(), |question, time| question.offer_to_remember(key(), *time));
            let is_outside = *is_in_console || !ctx.client_supports(Capability::Form);
            let at_this_machine = || Reviewers::group(AT_THIS_MACHINE).answering_for_caller();
            match &policy.asking {
                Asking::Browser => Verdict::ask(question.reviewed_by(at_this_machine())),
                Asking::ClientOrBrowser if is_outside => Verdict::ask(question.reviewed_by(at_this_machine())),
                Asking::ClientOrConsole(people) if is_outside => {
                    match ctx.principal().is_some_and(|caller| people.lets_in(caller)) {
                        true => Verdict::ask(question.reviewed_by(Reviewers::the_caller())),
                        false => Verdict::deny(no_way_to_ask(name, *is_in_console)),
                    }
                }
                _ => Verdict::ask(question),
            }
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
    Ok(verdict.rule(rule))
}

fn no_way_to_ask(tool: &str, is_in_console: bool) -> String {
    let (why, other_way) = match is_in_console {
        true => ("The rules want that in the proxy's console, and this user", ""),
        false => (
            "This client cannot be asked, which leaves the proxy's console, and this user",
            ", or to use a client that supports elicitation",
        ),
    };
    format!(
        "{} needs the user's confirmation, so it was not run. {why} has no way to sign in there. Trying \
         again will not help; tell the user to ask for a `console_token`{other_way}.",
        quote(tool)
    )
}
