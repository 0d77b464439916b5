//! What happens to a call: the rules, and what holds where none matches.

mod condition;
pub mod explain;

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use wildmatch::WildMatch;

pub use self::condition::{Condition, Test, fold_case};

use crate::sign_in::People;

/// The name of the caller's user on stdio.
pub const HOST: &str = "host";

/// The group that has only the person at this machine. The model is told its name, and so can say where to look.
pub const AT_THIS_MACHINE: &str = "browser on this machine";

/// The tool through which an mrtr server's tasks are followed. It starts nothing, so only a rule that names it in full
/// applies to it.
pub const WAIT_FOR_TASK: &str = "wait_for_task";

static ALLOW: Action = Action::Allow;
static CONFIRM: Action = Action::Confirm { remember: Some(Duration::from_secs(60 * 60)), is_in_console: false };

#[derive(Clone)]
pub struct Policy {
    pub rules: Vec<Rule>,
    pub trusts_annotations: bool,
    pub asking: Asking,
}

/// Where a confirmation is put.
#[derive(Clone)]
pub enum Asking {
    Client,
    /// In the client, or in the console if the client cannot be asked and its caller is one of these who can sign in.
    ClientOrConsole(Arc<People>),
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
    pub tools: Vec<WildMatch>,
    pub conditions: Vec<Condition>,
    /// A rule that only makes a task or names secrets has none, and decides nothing.
    pub action: Option<Action>,
    pub is_task: bool,
    /// The names of the arguments to mask.
    pub secrets: Vec<String>,
}

/// What happens to a call. The variants are ordered from the laxest to the strictest.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Allow,
    Confirm { remember: Option<Duration>, is_in_console: bool },
    Review { groups: Vec<String>, quorum_of_each: u32 },
    Deny { reason: Option<String> },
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

    /// A condition that cannot be judged counts against the caller: it fails in a rule that allows, and holds in any
    /// other.
    fn matches(&self, arguments: &Value) -> bool {
        self.conditions().iter().all(|condition| condition.holds(arguments).unwrap_or(*self.action != Action::Allow))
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

    pub fn decide<'a>(&'a self, tool: Subject<'_>, arguments: &Value) -> Branch<'a> {
        let matching = self.branches(tool).into_iter().find(|branch| branch.matches(arguments));
        matching.expect("the last branch has no condition")
    }

    /// Whether any call of the tool needs an approval.
    pub fn may_ask(&self, tool: Subject<'_>) -> bool {
        self.branches(tool).iter().any(|branch| matches!(branch.action, Action::Confirm { .. } | Action::Review { .. }))
    }

    /// Whether any call of the tool is allowed only because the upstream marks it read-only.
    pub fn may_pass_as_read_only(&self, tool: Subject<'_>) -> bool {
        let passes = |last: &Branch<'_>| last.rule.is_none() && *last.action == Action::Allow;
        tool.name != WAIT_FOR_TASK && self.branches(tool).last().is_some_and(passes)
    }

    pub fn makes_task(&self, tool: &str) -> bool {
        self.rules.iter().any(|rule| rule.is_task && rule.names(tool))
    }

    /// The arguments that any rule for the tool names as secret, whichever rule decides its calls.
    pub fn secrets_of(&self, tool: &str) -> impl Iterator<Item = &String> {
        self.rules.iter().filter(move |rule| rule.names(tool)).flat_map(|rule| &rule.secrets)
    }

    pub fn has_tasks(&self) -> bool {
        self.rules.iter().any(|rule| rule.is_task)
    }

    /// The groups that the rules name.
    pub fn reviewers(&self) -> impl Iterator<Item = &str> {
        let groups = self.rules.iter().flat_map(|rule| match &rule.action {
            Some(Action::Review { groups, .. }) => groups.as_slice(),
            _ => &[],
        });
        groups.map(String::as_str)
    }

    pub fn has_reviews(&self) -> bool {
        let confirms_in_reviews = match &self.asking {
            Asking::Client => false,
            Asking::ClientOrConsole(people) => people.has_console(),
            Asking::ClientOrBrowser | Asking::Browser => true,
        };
        confirms_in_reviews || self.reviewers().next().is_some()
    }
}
