//! What happens to a call: the rules, and what holds where none matches.

mod condition;
pub mod explain;
mod kind;
mod path;
mod resolver;
pub mod trial;

use std::{borrow::Cow, sync::Arc, time::Duration};

use mrtr::{Principal, RawJson, quote};
use serde_json::Value;
use wildmatch::WildMatch;

use self::resolver::{Case, Finding};
pub use self::{
    condition::{Condition, Test, fold_case, member},
    kind::Kind,
    resolver::Resolver,
};
use crate::sign_in::People;

/// The name of the caller's user on stdio.
pub const HOST: &str = "host";

/// The group that has only the person at this machine. The model is told its name, and so can say where to look.
pub const AT_THIS_MACHINE: &str = "browser on this machine";

/// The tool through which an mrtr server's tasks are followed. It starts nothing, so only a rule that names it in full
/// applies to it.
pub const WAIT_FOR_TASK: &str = "wait_for_task";

static ALLOW: Action = Action::plain(Kind::Allow, None);
static CONFIRM: Action = Action::plain(Kind::Confirm, Some(Duration::from_secs(60 * 60)));

/// The rules of one upstream.
pub struct Policy {
    /// What resolvers are told is its name.
    pub upstream: Option<String>,
    pub rules: Vec<Rule>,
    pub trusts_annotations: bool,
    pub asking: Asking,
    pub people: Option<Arc<People>>,
    /// Whether every call is let through, whatever is decided.
    pub only_observes: bool,
}

/// Where a confirmation is put.
#[derive(Clone, Copy, PartialEq)]
pub enum Asking {
    Client,
    /// In the client, or in the console if the client cannot be asked and its caller can sign in.
    ClientOrConsole,
    /// In the client, or in the browser if the client cannot be asked.
    ClientOrBrowser,
    Browser,
}

#[derive(Clone)]
pub struct Rule {
    /// The place of the rule's `tools` key in the file, for a warning.
    pub place: String,
    pub line: usize,
    /// What the audit calls it: its `name`, or else its line.
    pub name: String,
    /// Empty if it is for all.
    pub upstreams: Vec<String>,
    pub tools: Vec<WildMatch>,
    pub conditions: Vec<Condition>,
    /// A rule that only makes a task or names secrets has none, and decides nothing.
    pub action: Option<Action>,
    pub resolver: Option<Resolver>,
    pub is_task: bool,
    /// The names of the arguments to mask.
    pub secrets: Vec<String>,
}

/// What happens to a call. It has the details of every kind, since a resolver can choose any.
#[derive(Clone)]
pub struct Action {
    pub kind: Kind,
    pub remember: Option<Duration>,
    /// The arguments whose values a remembered approval is for.
    pub remember_by: Vec<String>,
    pub is_in_console: bool,
    pub groups: Vec<String>,
    pub quorum_of_each: u32,
    pub reason: Option<String>,
}

/// A call, as it is judged.
pub struct Call<'a> {
    pub tool: Subject<'a>,
    pub arguments: &'a Value,
    /// The request's parameters as they were written, if there is a request.
    pub params: Option<&'a RawJson>,
    pub caller: Option<&'a Principal>,
}

pub struct Decision<'a> {
    pub branch: Branch<'a>,
    /// An error says how the branch's resolver has failed.
    pub action: Result<Cow<'a, Action>, String>,
    pub finding: Finding,
}

impl Action {
    const fn plain(kind: Kind, remember: Option<Duration>) -> Self {
        Self {
            kind,
            remember,
            remember_by: Vec::new(),
            is_in_console: false,
            groups: Vec::new(),
            quorum_of_each: 1,
            reason: None,
        }
    }
}

impl Decision<'_> {
    pub fn kind(&self) -> Kind {
        self.action.as_ref().map_or(Kind::Deny, |action| action.kind)
    }
}

/// What the rules need to know of a tool.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub name: &'a str,
    pub is_marked_read_only: bool,
}

/// An action, and the rule that it comes from, if any does.
#[derive(Clone, Copy)]
pub struct Branch<'a> {
    pub action: &'a Action,
    pub rule: Option<&'a Rule>,
}

impl Rule {
    fn names(&self, tool: &str) -> bool {
        self.tools.iter().any(|pattern| pattern.matches(tool) && (tool != WAIT_FOR_TASK || pattern.pattern() == tool))
    }
}

impl Branch<'_> {
    pub fn conditions(&self) -> &[Condition] {
        self.rule.map_or(&[], |rule| &rule.conditions)
    }

    pub fn resolver(&self) -> Option<&Resolver> {
        self.rule?.resolver.as_ref()
    }

    /// What the audit calls it.
    pub fn name(&self) -> &str {
        self.rule.map_or("default", |rule| &rule.name)
    }

    pub fn may_ask(&self) -> bool {
        self.action.kind.asks() || self.resolver().is_some()
    }

    /// `None` if no condition fails, and one cannot be judged.
    fn matches(&self, arguments: &Value) -> Option<bool> {
        let each: Vec<_> = self.conditions().iter().map(|condition| condition.holds(arguments)).collect();
        if each.contains(&Some(false)) { Some(false) } else { each.into_iter().try_fold(true, |_, holds| holds) }
    }
}

impl Policy {
    /// What can happen to a tool's calls, in the order in which it is tried. The last has no condition.
    pub fn branches<'a>(&'a self, tool: Subject<'_>) -> Vec<Branch<'a>> {
        let passes = (tool.is_marked_read_only && self.trusts_annotations) || tool.name == WAIT_FOR_TASK;
        let mut branches = Vec::new();
        for rule in self.rules.iter().filter(|rule| rule.names(tool.name)) {
            branches.extend(rule.action.as_ref().map(|action| Branch { action, rule: Some(rule) }));
            if rule.action.is_some() && rule.conditions.is_empty() {
                return branches;
            }
        }
        branches.push(Branch { action: if passes { &ALLOW } else { &CONFIRM }, rule: None });
        branches
    }

    /// A condition that cannot be judged counts against the caller: it fails where the call would be allowed, and holds
    /// anywhere else.
    pub async fn decide<'a>(&'a self, call: &Call<'_>) -> Decision<'a> {
        for branch in self.branches(call.tool) {
            let matches = branch.matches(call.arguments);
            let decision = match branch.resolver() {
                _ if matches == Some(false) => continue,
                Some(resolver) => Box::pin(self.resolve(branch, resolver, call)).await,
                None => Decision { branch, action: Ok(Cow::Borrowed(branch.action)), finding: Finding::default() },
            };
            if matches.is_some() || decision.kind() != Kind::Allow {
                return decision;
            }
        }
        unreachable!("the last branch has no condition")
    }

    async fn resolve<'a>(&self, branch: Branch<'a>, resolver: &Resolver, call: &Call<'_>) -> Decision<'a> {
        let arguments = call
            .params
            .and_then(|params| params.get("arguments"))
            .filter(RawJson::is_object)
            .unwrap_or_else(|| call.arguments.clone().into());
        match resolver
            .run(Case { upstream: self.upstream.as_deref(), tool: call.tool.name, arguments, caller: call.caller })
            .await
        {
            Ok(finding) => {
                let action = finding.over(branch.action).and_then(|action| self.if_decidable(action, call.caller));
                Decision { branch, action: action.map(Cow::Owned), finding }
            }
            Err(why) => Decision { branch, action: Err(why), finding: Finding::default() },
        }
    }

    /// A rule's own reviews are checked when the settings are read, and a resolver's can be only now.
    fn if_decidable(&self, mut action: Action, caller: Option<&Principal>) -> Result<Action, String> {
        let Action { kind: Kind::Review, groups, quorum_of_each, .. } = &mut action else { return Ok(action) };
        match &self.people {
            Some(people) if caller.and_then(|caller| people.shortfall(caller, groups, *quorum_of_each)).is_none() => {}
            None if self.asking != Asking::Client && (groups.len(), *quorum_of_each) == (1, 1) => {
                *groups = vec![AT_THIS_MACHINE.into()]
            }
            _ => {
                let groups = Vec::from_iter(groups.iter().map(quote)).join(" and ");
                return Err(format!("asked for a review by {quorum_of_each} of {groups}, and too few could vote"));
            }
        }
        Ok(action)
    }

    /// Whether any call of the tool needs an approval.
    pub fn may_ask(&self, tool: Subject<'_>) -> bool {
        !self.only_observes && self.branches(tool).iter().any(Branch::may_ask)
    }

    /// The same for one call, without running a resolver.
    pub fn may_ask_about(&self, tool: Subject<'_>, arguments: &Value) -> bool {
        let can_decide = |branch: &Branch<'_>| branch.matches(arguments).unwrap_or(branch.may_ask());
        !self.only_observes && self.branches(tool).into_iter().find(can_decide).as_ref().is_some_and(Branch::may_ask)
    }

    /// Whether the same call could be judged differently at another time.
    pub fn looks_at_the_world(&self, tool: Subject<'_>) -> bool {
        let looks =
            |branch: &Branch<'_>| branch.resolver().is_some() || branch.conditions().iter().any(Condition::has_path);
        self.branches(tool).iter().any(looks)
    }

    /// Whether any call of the tool is allowed only because the upstream marks it read-only.
    pub fn may_pass_as_read_only(&self, tool: Subject<'_>) -> bool {
        let passes = |last: &Branch<'_>| last.rule.is_none() && last.action.kind == Kind::Allow;
        !self.only_observes && tool.name != WAIT_FOR_TASK && self.branches(tool).last().is_some_and(passes)
    }

    pub fn makes_task(&self, tool: &str) -> bool {
        self.rules.iter().any(|rule| rule.is_task && rule.names(tool))
    }

    /// The arguments that any rule for the tool names as secret, whichever rule decides its calls.
    pub fn secrets_of(&self, tool: &str) -> impl Iterator<Item = &String> {
        self.rules.iter().filter(move |rule| rule.names(tool)).flat_map(|rule| &rule.secrets)
    }

    /// Whether any call can become a task, as a reviewed one does.
    pub fn has_tasks(&self) -> bool {
        let has_reviewers = match self.asking {
            Asking::Client | Asking::ClientOrConsole => self.people.as_ref().is_some_and(|people| people.has_console()),
            Asking::ClientOrBrowser | Asking::Browser => true,
        };
        has_reviewers || self.rules.iter().any(|rule| rule.is_task)
    }
}
