//! `[[rule]]`.

use serde_json::Value;
use toml::Spanned;
use wildmatch::WildMatch;

use super::{
    invisible,
    pattern::{self, Pattern},
    people::check_reviewers,
    shape::{self, File},
    source::Source,
    variables,
};
use crate::{
    Error,
    policy::{Action, Condition, Rule, Test},
    sign_in::People,
};

pub fn read(source: &Source, file: &File, people: Option<&People>) -> Result<Vec<Rule>, Error> {
    let read = |written: &Spanned<shape::Rule>| {
        let rule = rule_of(source, written)?;
        if let (Some(Action::Review { quorum_of_each, .. }), Some(reviewers)) =
            (&rule.action, &written.get_ref().reviewers)
        {
            check_reviewers(source, file, people, reviewers, *quorum_of_each)?;
        }
        if let (Some(Action::Confirm { is_in_console: true, .. }), Some(ask_in)) =
            (&rule.action, &written.get_ref().ask_in)
            && file.listen.is_some()
            && !people.is_some_and(People::has_console)
        {
            return Err(source.mistake(ask_in, "nobody could sign in to the console. Give each caller's [[user]] a `console_token`, or [jwt] a `console_audience`"));
        }
        Ok(rule)
    };
    file.rule.iter().map(read).collect()
}

fn rule_of(source: &Source, written: &Spanned<shape::Rule>) -> Result<Rule, Error> {
    let shape::Rule { name, tools, when, task, secrets, .. } = written.get_ref();
    let line = source.line(written.span().start);
    let patterns: Vec<_> = tools.get_ref().0.iter().map(|pattern| pattern.trim()).collect();
    if patterns.is_empty() || patterns.contains(&"") {
        return Err(source.mistake(tools, "name a tool, or write \"*\" for all"));
    }
    let mut conditions = Vec::new();
    for (argument, tests) in when.iter().flat_map(Spanned::get_ref) {
        conditions.push(Condition::new(argument, tests_of(source, tests)?));
    }
    let task = task.as_ref().filter(|task| *task.get_ref());
    let secret_names = secret_names_of(source, written)?;
    match (when, task) {
        (Some(when), _) if conditions.is_empty() => Err(source.mistake(when, "it is empty")),
        (Some(_), Some(task)) => {
            Err(source.mistake(task, "a tool is a task whatever its arguments, so give this a rule with no `when`"))
        }
        _ => Ok(Rule {
            place: source.place(tools).to_string(),
            line,
            name: source.optional(name.as_ref())?.unwrap_or_else(|| format!("line {line}")),
            tools: patterns.into_iter().map(WildMatch::new).collect(),
            conditions,
            action: action_of(source, written, task.is_some() || secrets.is_some())?,
            is_task: task.is_some(),
            secrets: secret_names,
        }),
    }
}

fn secret_names_of(source: &Source, written: &Spanned<shape::Rule>) -> Result<Vec<String>, Error> {
    let shape::Rule { secrets: Some(secrets), when, .. } = written.get_ref() else { return Ok(Vec::new()) };
    let names: Vec<String> = secrets.get_ref().0.iter().map(|name| name.trim().into()).collect();
    if names.is_empty() || names.iter().any(String::is_empty) {
        Err(source.mistake(secrets, "name an argument"))
    } else if names.iter().any(|name| name.starts_with('/') || name.contains(['*', '?'])) {
        Err(source.mistake(secrets, "write a plain name, with no pointer or pattern; it matches at any depth"))
    } else if when.is_some() {
        Err(source.mistake(secrets, "an argument is secret in every call, so give this a rule with no `when`"))
    } else {
        Ok(names)
    }
}

fn action_of(source: &Source, written: &Spanned<shape::Rule>, is_optional: bool) -> Result<Option<Action>, Error> {
    let shape::Rule { action, reviewers, quorum, remember, ask_in, reason, .. } = written.get_ref();
    let kind = action.as_ref().map(|action| *action.get_ref());
    // A key that is silently unused could leave someone believing that a tool is reviewed.
    let belongings = [
        (reviewers.as_ref().map(|key| source.place(key)), shape::Action::Review, "review"),
        (quorum.as_ref().map(|key| source.place(key)), shape::Action::Review, "review"),
        (remember.as_ref().map(|key| source.place(key)), shape::Action::Confirm, "confirm"),
        (ask_in.as_ref().map(|key| source.place(key)), shape::Action::Confirm, "confirm"),
        (reason.as_ref().map(|key| source.place(key)), shape::Action::Deny, "deny"),
    ];
    if let Some((Some(place), _, word)) =
        belongings.iter().find(|(place, owner, _)| place.is_some() && kind != Some(*owner))
    {
        return Err(place.mistake(format!("this goes with action = \"{word}\"")));
    }
    let Some(action) = action else {
        return if is_optional {
            Ok(None)
        } else {
            Err(source.mistake(written, "it needs an `action`: allow, confirm, review or deny"))
        };
    };
    Ok(Some(match action.get_ref() {
        shape::Action::Allow => Action::Allow,
        shape::Action::Confirm => Action::Confirm {
            remember: remember.as_ref().map(|time| time.get_ref().0),
            is_in_console: ask_in.as_ref().is_some_and(|place| *place.get_ref() == shape::AskIn::Console),
        },
        shape::Action::Deny => Action::Deny { reason: source.optional(reason.as_ref())? },
        shape::Action::Review => Action::Review {
            groups: match reviewers {
                Some(reviewers) => source.names(reviewers)?,
                None => return Err(source.mistake(action, "a review needs `reviewers`, the name of a group")),
            },
            quorum_of_each: quorum.as_ref().map_or(1, |quorum| quorum.get_ref().get()),
        },
    }))
}

fn tests_of(source: &Source, written: &Spanned<shape::Test>) -> Result<Vec<Test>, Error> {
    let shape::Test { above, below, equals, one_of, matches } = written.get_ref();
    let mut tests: Vec<_> = above.clone().map(Test::Above).into_iter().chain(below.clone().map(Test::Below)).collect();
    let equals = equals.as_ref().map(|value| Spanned::new(value.span(), vec![value.get_ref().clone()]));
    for values in equals.iter().chain(one_of) {
        let is_scalar = |value: &Value| value.is_string() || value.is_number() || value.is_boolean();
        if values.get_ref().is_empty() || !values.get_ref().iter().all(is_scalar) {
            return Err(
                source.mistake(values, "`equals` takes a text, a number, true or false, and `one_of` a list of those")
            );
        }
        if let Some(hidden) = values.get_ref().iter().filter_map(Value::as_str).find_map(invisible::first_in) {
            tracing::warn!("{}: it has {hidden}, which must be matched too", source.place(values));
        }
        tests.push(Test::OneOf(values.get_ref().clone()));
    }
    if let Some(written) = matches {
        let pattern = pattern::read(written.get_ref(), variables::of_environment);
        let Pattern { regex, shown, warnings } = pattern.map_err(|why| source.mistake(written, why))?;
        warnings.iter().for_each(|warning| tracing::warn!("{}: {warning}", source.place(written)));
        tests.push(Test::Matches { regex, shown });
    }
    let is_of_numbers = above.is_some() || below.is_some();
    match (above.as_ref().and_then(|above| above.as_f64()), below.as_ref().and_then(|below| below.as_f64())) {
        _ if tests.is_empty() => {
            Err(source.mistake(written, "it needs `above`, `below`, `equals`, `one_of` or `matches`"))
        }
        _ if is_of_numbers && matches.is_some() => {
            Err(source.mistake(written, "no argument is both a number and a text"))
        }
        (Some(above), Some(below)) if above >= below => {
            Err(source.mistake(written, "no number is both; write two rules for either"))
        }
        _ => Ok(tests),
    }
}
