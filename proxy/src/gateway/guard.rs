//! The policy as a guard, which the engine runs in every round of every tool's call.

use mrtr::{
    Capability, Confirmed, Context, Elicit, Item, Result, Reviewers, State, ToolCall, Verdict, escape_invisible, quote,
    verbatim,
};

use super::{Gateway, lookup};
use crate::policy::{AT_THIS_MACHINE, Action, Asking, Call, Decision, Kind, Policy, Subject, explain, member};

/// The name of the guard's question. Upstreams often have one of their own that is named `approval`.
pub const APPROVAL: &str = "proxy_approval";

/// The key of a remembered approval has a digest in place of a longer value.
const LONGEST_REMEMBERED: usize = 200;

const NAME_IS_LOST: &str = "The proxy's store was emptied, and another upstream's proxy has taken its name there. \
    Nothing can be approved until this proxy is started again.";

impl<'a> From<&'a Item> for Subject<'a> {
    fn from(tool: &'a Item) -> Self {
        Self { name: tool.name(), is_marked_read_only: tool.is_read_only() }
    }
}

pub async fn guard(call: ToolCall, ctx: Context, State(gateway): State<Gateway>) -> Result<Verdict> {
    let (policy, name) = (gateway.policy(), call.tool().name());
    // Once the upstream has the call, what a resolver or a test of a path would find may be that call's own work.
    if ctx.has_started_a_step() && policy.looks_at_the_world(call.tool().into()) {
        return Ok(Verdict::allow());
    }
    let judged =
        Call { tool: call.tool().into(), arguments: call.arguments(), params: call.params(), caller: ctx.principal() };
    let decision = policy.decide(&judged).await;
    if let Err(why) = &decision.action {
        tracing::warn!("{}the resolver of {} {}", gateway.label(), decision.branch.name(), call.scrub(why.clone()));
    }
    let may_ask = decision.kind().asks() || decision.action.is_err();
    let obstacle = may_ask.then(|| lookup::remembered(&gateway.pool, &ctx, name)?.obstacle(call.arguments())).flatten();
    let allow = || if policy.trusts_annotations { Verdict::allow() } else { Verdict::allow().distrusting_read_only() };
    let verdict = match (&decision.action, obstacle) {
        _ if policy.only_observes => allow().would(decision.kind().word()),
        (_, Some(obstacle)) => Verdict::deny(obstacle),
        (Err(_), _) => Verdict::deny(format!(
            "The proxy could not check this call of {}, so it was not run. The proxy's log says why.",
            quote(name)
        )),
        (Ok(action), _) => match action.kind {
            Kind::Allow => allow(),
            Kind::Deny => Verdict::deny(denial(name, action, &decision)),
            _ if !Box::pin(gateway.has_its_name()).await => {
                tracing::error!("{NAME_IS_LOST} Give each a `name` of its own.");
                Verdict::deny(NAME_IS_LOST)
            }
            Kind::Confirm => confirm(&policy, &call, &ctx, action, &decision),
            Kind::Review => {
                let each = action.groups.iter().map(|group| Reviewers::group(group).quorum(action.quorum_of_each));
                Verdict::ask(
                    question(&call, &decision).reviewed_by(each.reduce(Reviewers::and).expect("a review has a group")),
                )
            }
        },
    };
    Ok(verdict.rule(decision.branch.name()))
}

/// All that a resolver has said is in the message, and so pins the answer.
fn question(call: &ToolCall, Decision { finding, .. }: &Decision<'_>) -> Elicit<Confirmed> {
    let message = finding.message.as_deref().map(str::trim).filter(|message| !message.is_empty());
    let message = message.map(|message| escape_invisible(&message.replace("\r\n", "\n")) + "\n");
    let preview = finding.preview.as_deref().filter(|preview| !preview.is_empty());
    let preview = preview.map(|preview| format!("\n\nPreview:{}", verbatim(preview).trim_end_matches('\n')));
    Elicit::confirm(message.unwrap_or_default() + &call.question() + &preview.unwrap_or_default())
}

fn confirm(policy: &Policy, call: &ToolCall, ctx: &Context, action: &Action, decision: &Decision<'_>) -> Verdict {
    let offer = action.remember.and_then(|time| Some((key_to_remember(call, action, decision)?, time)));
    let question =
        offer.into_iter().fold(question(call, decision), |question, (key, time)| question.offer_to_remember(key, time));
    let is_outside = action.is_in_console || !ctx.client_supports(Capability::Form);
    let at_this_machine = || Reviewers::group(AT_THIS_MACHINE).answering_for_caller();
    match policy.asking {
        Asking::Browser => Verdict::ask(question.reviewed_by(at_this_machine())),
        Asking::ClientOrBrowser if is_outside => Verdict::ask(question.reviewed_by(at_this_machine())),
        Asking::ClientOrConsole if is_outside => {
            match policy.people.as_ref().zip(ctx.principal()).is_some_and(|(people, caller)| people.lets_in(caller)) {
                true => Verdict::ask(question.reviewed_by(Reviewers::the_caller())),
                false => Verdict::deny(no_way_to_ask(call.tool().name(), action.is_in_console)),
            }
        }
        _ => Verdict::ask(question),
    }
}

/// It names the conditions, so that a grant under one rule does not answer for another. There is none if an argument
/// that it is for is absent, ambiguous or secret.
fn key_to_remember(call: &ToolCall, action: &Action, decision: &Decision<'_>) -> Option<String> {
    let mut key = format!("{}{}", call.tool().name(), explain::when(decision.branch.conditions()));
    for (nth, name) in action.remember_by.iter().enumerate() {
        member(call.arguments(), name).filter(|_| !call.has_secret_in(name))?;
        let (value, joint) = (call.params()?.get("arguments")?.get(name)?, if nth == 0 { "with" } else { "and" });
        key += &match value.text().len() <= LONGEST_REMEMBERED / action.remember_by.len() {
            true => format!(" {joint} {name} {value}"),
            false => format!(" {joint} this {name} ({})", &blake3::hash(value.text().as_bytes()).to_hex()[..32]),
        };
    }
    Some(key)
}

fn denial(tool: &str, action: &Action, Decision { branch, .. }: &Decision<'_>) -> String {
    let which =
        if branch.conditions().is_empty() && branch.resolver().is_none() { "" } else { " with these arguments" };
    let reason = action.reason.as_deref().unwrap_or("Trying again will not help.");
    format!("The proxy's rules deny {}{which}, so it was not run. {reason}", quote(tool))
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
