//! The policy in words, for the tools that an upstream has.

use mrtr::quote;
use serde_json::{Value, json};

use super::{Asking, Branch, Condition, Kind, Policy, Rule, Subject};

/// An upstream's rules, and its tools unless it is down.
pub struct Stage<'a> {
    pub name: Option<&'a String>,
    pub policy: &'a Policy,
    pub tools: Option<&'a [Listed]>,
}

/// A tool as the upstream lists it.
pub struct Listed {
    pub name: String,
    pub is_marked_read_only: bool,
    /// The names of its arguments, if its schema has them.
    pub arguments: Option<Vec<String>>,
}

impl Listed {
    fn subject(&self) -> Subject<'_> {
        Subject { name: &self.name, is_marked_read_only: self.is_marked_read_only }
    }

    /// The name, quoted unless it is plain, since it can hold anything and must not pass for a line of its own.
    fn shown(&self) -> String {
        let is_plain = self.name.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
        if is_plain { self.name.clone() } else { quote(&self.name) }
    }
}

/// The conditions as a clause that starts with a space, or nothing if there are none. The key of a remembered approval
/// includes this text.
pub fn when(conditions: &[Condition]) -> String {
    let conditions: Vec<_> = conditions.iter().map(ToString::to_string).collect();
    if conditions.is_empty() { String::new() } else { format!(" when {}", conditions.join(" and ")) }
}

fn treatment(policy: &Policy, branch: &Branch<'_>) -> String {
    let action = branch.action;
    let own = match action.kind {
        Kind::Confirm if policy.asking == Asking::Browser => "confirm in the browser".into(),
        Kind::Confirm if action.is_in_console => "confirm in the console".into(),
        Kind::Review => {
            let groups = action.groups.iter().map(|group| format!("{} of {group}", action.quorum_of_each));
            format!("review by {}", Vec::from_iter(groups).join(" and "))
        }
        kind => kind.word().to_owned(),
    };
    let resolver = branch.resolver().map(|resolver| format!(", or as {} says,", resolver.program.title()));
    format!("{own}{}{}", resolver.unwrap_or_default(), when(branch.conditions())).trim_end_matches(',').into()
}

/// What holds for all of a tool's calls, as clauses that start with a comma.
fn besides(policy: &Policy, tool: &Listed) -> String {
    let as_task = if policy.makes_task(&tool.name) { ", as a task" } else { "" };
    let secrets: Vec<_> = policy.secrets_of(&tool.name).map(quote).collect();
    let masking = if secrets.is_empty() { String::new() } else { format!(", masking {}", secrets.join(" and ")) };
    format!("{as_task}{masking}")
}

/// A line for each rule of each tool, in the order in which they are tried, and with its reason.
pub fn table(policy: &Policy, tools: &[Listed]) -> String {
    let width = tools.iter().map(|tool| tool.shown().chars().count()).max().unwrap_or_default();
    let mut lines = Vec::new();
    for tool in tools {
        for (nth, branch) in policy.branches(tool.subject()).iter().enumerate() {
            let reason = match (branch.rule, branch.action.kind, tool.is_marked_read_only) {
                (Some(rule), ..) => &format!("line {}", rule.line),
                (None, Kind::Allow, true) => "marked read-only",
                (None, Kind::Allow, false) => "it only follows a task",
                (None, _, true) => "its annotations are not trusted",
                (None, _, false) => "not marked read-only",
            };
            let (name, otherwise) = (tool.shown(), if nth == 0 { "" } else { "otherwise " });
            lines.push(format!(
                "{name:width$}  {otherwise}{} ({reason}){}",
                treatment(policy, branch),
                besides(policy, tool)
            ));
        }
    }
    if tools.is_empty() { "The upstream has no tools.".into() } else { lines.join("\n") }
}

/// The same for programs, which depend on these names.
pub fn to_json(policy: &Policy, tools: &[Listed]) -> Value {
    let rule = |branch: &Branch<'_>| {
        let is_reviewed = !branch.action.groups.is_empty();
        json!({
            "rule": branch.name(),
            "line": branch.rule.map(|rule| rule.line),
            "when": Vec::from_iter(branch.conditions().iter().map(ToString::to_string)),
            "action": branch.action.kind.word(),
            "reviewers": branch.action.groups,
            "quorum": is_reviewed.then_some(branch.action.quorum_of_each),
            "resolver": branch.resolver().map(|resolver| resolver.program.title()),
        })
    };
    let tool = |tool: &Listed| {
        json!({
            "name": tool.name,
            "read_only": tool.is_marked_read_only,
            "task": policy.makes_task(&tool.name),
            "secrets": Vec::from_iter(policy.secrets_of(&tool.name)),
            "rules": Vec::from_iter(policy.branches(tool.subject()).iter().map(rule)),
        })
    };
    tools.iter().map(tool).collect()
}

/// A line for each distinct treatment, with the tools that get it.
pub fn summary(policy: &Policy, tools: &[Listed]) -> Vec<String> {
    let mut groups = Vec::<(String, Vec<String>)>::new();
    for tool in tools {
        let each = Vec::from_iter(policy.branches(tool.subject()).iter().map(|branch| treatment(policy, branch)));
        let course = each.join(", otherwise ") + &besides(policy, tool);
        match groups.iter_mut().find(|(other, _)| *other == course) {
            Some((_, names)) => names.push(tool.shown()),
            None => groups.push((course, vec![tool.shown()])),
        }
    }
    groups.into_iter().map(|(course, names)| format!("{course}: {}", names.join(", "))).collect()
}

/// Warnings about rules that may not do what their author meant. None is an error, since an upstream's tools can
/// change. `has_all` says that the stages are all of the file's upstreams.
pub fn warnings(rules: &[Rule], stages: &[Stage<'_>], has_all: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    for rule in rules {
        let own = Vec::from_iter(
            stages.iter().filter(|stage| stage.policy.rules.iter().any(|other| other.line == rule.line)),
        );
        let Some(lists) = own.iter().map(|stage| stage.tools).collect::<Option<Vec<_>>>() else { continue };
        let is_matched =
            |pattern: &&wildmatch::WildMatch| lists.iter().copied().flatten().any(|tool| pattern.matches(&tool.name));
        // A rule may be for an upstream that is served elsewhere.
        let unmatched = rule.tools.iter().filter(|pattern| has_all && !is_matched(pattern));
        let mut found = Vec::from_iter(
            unmatched.map(|pattern| format!("{} matches no tool of the upstream's", quote(pattern.to_string()))),
        );
        let mut courses = Vec::new();
        for (stage, tools) in own.iter().zip(&lists) {
            for tool in tools.iter().filter(|tool| rule.names(&tool.name)) {
                let is_another = |branch: &Branch<'_>| branch.rule.is_none_or(|other| other.line != rule.line);
                courses.push(Vec::from_iter(stage.policy.branches(tool.subject()).into_iter().skip_while(is_another)));
                found.extend(lack(rule, tool).filter(|warning| !found.contains(warning)));
            }
        }
        found.extend(misplacement(rule, &courses).filter(|_| has_all));
        warnings.extend(found.iter().map(|warning| format!("{}: {warning}", rule.place)));
    }
    warnings
}

fn lack(rule: &Rule, tool: &Listed) -> Option<String> {
    let known = tool.arguments.as_ref()?;
    let tested = rule.conditions.iter().map(|condition| (condition.argument(), "`when` cannot judge its calls"));
    let remembered =
        rule.action.iter().flat_map(|action| &action.remember_by).map(|name| (&**name, "nothing is remembered"));
    let (lacking, so) = tested.chain(remembered).find(|(name, _)| known.iter().all(|known| known != name))?;
    Some(format!("{} has no argument {}, so {so}", tool.shown(), quote(lacking)))
}

/// `courses` has, for each tool that the rule names, the branches from its own on.
fn misplacement(rule: &Rule, courses: &[Vec<Branch<'_>>]) -> Option<String> {
    if rule.action.is_some() && !courses.is_empty() && courses.iter().all(Vec::is_empty) {
        return Some("this rule never decides, since earlier rules match all its tools".into());
    }
    let own = rule.action.as_ref()?.kind;
    let is_stricter = |later: &&Branch<'_>| own.asks() && later.action.kind > own;
    let stricter = courses.iter().flatten().find(is_stricter)?.rule?;
    Some(format!(
        "an argument that `when` cannot judge matches this rule, and so never reaches the stricter one at line {}",
        stricter.line
    ))
}
