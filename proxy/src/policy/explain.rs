//! The policy in words, for the tools that an upstream has.

use mrtr::quote;

use super::{Action, Asking, Branch, Condition, Policy, Rule, Subject};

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

fn action(policy: &Policy, action: &Action) -> String {
    match action {
        Action::Allow => "allow".into(),
        Action::Confirm { .. } if matches!(policy.asking, Asking::Browser) => "confirm in the browser".into(),
        Action::Confirm { is_in_console: true, .. } => "confirm in the console".into(),
        Action::Confirm { .. } => "confirm".into(),
        Action::Review { groups, quorum_of_each } => {
            let groups: Vec<_> = groups.iter().map(|group| format!("{quorum_of_each} of {group}")).collect();
            format!("review by {}", groups.join(" and "))
        }
        Action::Deny { .. } => "deny".into(),
    }
}

fn course(policy: &Policy, tool: &Listed, reason: impl Fn(&Branch<'_>) -> String) -> String {
    let describe = |branch: &Branch<'_>| {
        format!("{}{}{}", action(policy, branch.action), when(branch.conditions()), reason(branch))
    };
    let branches: Vec<_> = policy.branches(tool.subject()).iter().map(describe).collect();
    let as_task = if policy.makes_task(&tool.name) { ", as a task" } else { "" };
    let secrets: Vec<_> = policy.secrets_of(&tool.name).map(quote).collect();
    let masking = if secrets.is_empty() { String::new() } else { format!(", masking {}", secrets.join(" and ")) };
    format!("{}{as_task}{masking}", branches.join(", otherwise "))
}

/// A line for each tool, with the reason for each action.
pub fn table(policy: &Policy, tools: &[Listed]) -> String {
    let width = tools.iter().map(|tool| tool.shown().chars().count()).max().unwrap_or_default();
    let line = |tool: &Listed| {
        let reason = |branch: &Branch<'_>| match (branch.rule, branch.action, tool.is_marked_read_only) {
            (Some(rule), ..) => format!(" (line {})", rule.line),
            (None, Action::Allow, true) => " (marked read-only)".into(),
            (None, Action::Allow, false) => " (it only follows a task)".into(),
            (None, _, true) => " (its annotations are not trusted)".into(),
            (None, _, false) => " (not marked read-only)".into(),
        };
        format!("{:width$}  {}", tool.shown(), course(policy, tool, reason))
    };
    if tools.is_empty() {
        "The upstream has no tools.".into()
    } else {
        tools.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

/// A line for each distinct treatment, with the tools that get it.
pub fn summary(policy: &Policy, tools: &[Listed]) -> Vec<String> {
    let mut groups = Vec::<(String, Vec<String>)>::new();
    for tool in tools {
        let course = course(policy, tool, |_| String::new());
        match groups.iter_mut().find(|(other, _)| *other == course) {
            Some((_, names)) => names.push(tool.shown()),
            None => groups.push((course, vec![tool.shown()])),
        }
    }
    groups.into_iter().map(|(course, names)| format!("{course}: {}", names.join(", "))).collect()
}

/// Warnings about rules that may not do what their author meant. None is an error, since an upstream's tools can
/// change.
pub fn warnings(policy: &Policy, tools: &[Listed]) -> Vec<String> {
    let of_rule = |rule: &Rule| {
        let is_matched = |pattern: &&wildmatch::WildMatch| tools.iter().any(|tool| pattern.matches(&tool.name));
        let unmatched = rule.tools.iter().filter(|pattern| !is_matched(pattern));
        let unmatched =
            unmatched.map(|pattern| format!("{} matches no tool of the upstream's", quote(pattern.to_string())));
        let named: Vec<_> = tools.iter().filter(|tool| rule.names(&tool.name)).collect();
        let all =
            unmatched.chain(misplacement(policy, rule, &named)).chain(named.iter().filter_map(|tool| lack(rule, tool)));
        all.map(|warning| format!("{}: {warning}", rule.place)).collect::<Vec<_>>()
    };
    policy.rules.iter().flat_map(of_rule).collect()
}

fn lack(rule: &Rule, tool: &Listed) -> Option<String> {
    let known = tool.arguments.as_ref()?;
    let lacking =
        rule.conditions.iter().map(Condition::argument).find(|name| known.iter().all(|known| known != name))?;
    Some(format!("{} has no argument {}, so `when` cannot judge its calls", tool.shown(), quote(lacking)))
}

fn misplacement(policy: &Policy, rule: &Rule, tools: &[&Listed]) -> Option<String> {
    let is_it = |branch: &Branch<'_>| branch.rule.is_some_and(|other| other.line == rule.line);
    let from_it = |tool: &&Listed| {
        Vec::from_iter(policy.branches(tool.subject()).into_iter().skip_while(|branch| !is_it(branch)))
    };
    let courses: Vec<_> = tools.iter().map(from_it).collect();
    if rule.action.is_some() && !tools.is_empty() && courses.iter().all(Vec::is_empty) {
        return Some("this rule never decides, since earlier rules match all its tools".into());
    }
    let is_stricter = |later: &&Branch<'_>| {
        matches!(
            (&rule.action, later.action),
            (Some(Action::Confirm { .. }), Action::Review { .. } | Action::Deny { .. })
                | (Some(Action::Review { .. }), Action::Deny { .. })
        )
    };
    let stricter = courses.iter().flatten().find(is_stricter)?.rule?;
    Some(format!(
        "an argument that `when` cannot judge matches this rule, and so never reaches the stricter one at line {}",
        stricter.line
    ))
}
