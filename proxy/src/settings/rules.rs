//! `[[rule]]` and `[[test]]`.

use std::{sync::Arc, time::Duration};

use mrtr::{Principal, quote};
use serde_json::Value;
use tokio::sync::Semaphore;
use toml::Spanned;
use wildmatch::WildMatch;

use super::{
    Program, invisible,
    pattern::{self, Pattern},
    people::check_reviewers,
    shape::{self, File},
    source::Source,
    variables::{self, Secrets},
};
use crate::{
    Error,
    policy::{Action, Condition, HOST, Kind, Resolver, Rule, Test, trial::Trial},
    sign_in::People,
};

const RESOLVER_TIME: Duration = Duration::from_secs(10);
const RESOLVERS_AT_ONCE: usize = 8;

const NO_CONSOLE: &str = "nobody could sign in to the console. Give each caller's [[user]] a `console_token`, or [jwt] \
    a `console_audience`";

pub fn read(source: &Source, file: &File, people: Option<&People>, secrets: &Secrets) -> Result<Vec<Rule>, Error> {
    let turns = Arc::new(Semaphore::new(file.max_resolvers.map_or(RESOLVERS_AT_ONCE, |most| most.get().into())));
    let read = |written: &Spanned<shape::Rule>| {
        let shape::Rule { upstreams, reviewers, ask_in, .. } = written.get_ref();
        let resolver = resolver_of(source, written.get_ref(), secrets, &turns)?;
        let rule = Rule { upstreams: upstreams_of(source, file, upstreams)?, resolver, ..rule_of(source, written)? };
        if let Some((action, reviewers)) = rule.action.as_ref().zip(reviewers.as_ref()) {
            check_reviewers(source, file, people, reviewers, action.quorum_of_each)?;
        }
        let lacks_console = file.listen.is_some() && !people.is_some_and(People::has_console);
        match ask_in {
            Some(ask_in) if *ask_in.get_ref() == shape::AskIn::Console && lacks_console => {
                Err(source.mistake(ask_in, NO_CONSOLE))
            }
            _ => Ok(rule),
        }
    };
    file.rule.iter().map(read).collect()
}

pub fn trials(source: &Source, file: &File, people: Option<&People>) -> Result<Vec<Trial>, Error> {
    let read = |shape::Trial { upstreams, tool, arguments, user, groups, expect }: &shape::Trial| {
        let usual = if file.listen.is_none() { Some(HOST) } else { people.map(|_| "test") };
        let caller = source.optional(user.as_ref())?.or(usual.map(Into::into)).map(|name| {
            let known = people.and_then(|people| people.agents.owners().find(|agent| agent.user() == name));
            let caller = known.cloned().unwrap_or_else(|| Principal::new(name));
            groups.iter().fold(caller, |caller, groups| caller.with_groups(groups.0.clone()))
        });
        Ok(Trial {
            place: source.place(expect),
            upstreams: upstreams_of(source, file, upstreams)?,
            tool: source.filled(tool)?,
            arguments: arguments.clone().into(),
            caller,
            expected: *expect.get_ref(),
        })
    };
    file.test.iter().map(read).collect()
}

fn upstreams_of(source: &Source, file: &File, written: &Option<Spanned<shape::Texts>>) -> Result<Vec<String>, Error> {
    let Some(written) = written else { return Ok(Vec::new()) };
    let names = source.names(written)?;
    match names.iter().find(|name| !file.upstreams.contains_key(*name)) {
        Some(unknown) => Err(source.mistake(written, format!("no [upstreams.NAME] has the name {}", quote(unknown)))),
        None => Ok(names),
    }
}

fn resolver_of(
    source: &Source,
    written: &shape::Rule,
    secrets: &Secrets,
    turns: &Arc<Semaphore>,
) -> Result<Option<Resolver>, Error> {
    let shape::Rule { resolver, resolver_env, resolver_timeout, .. } = written;
    let Some(resolver) = resolver else {
        let stray = resolver_env
            .as_ref()
            .map(|key| source.place(key))
            .or(resolver_timeout.as_ref().map(|key| source.place(key)));
        return stray.map_or(Ok(None), |place| Err(place.mistake("this goes with `resolver`")));
    };
    let mut program = Program::read(source, resolver, secrets, None)?;
    program.added = resolver_env.clone().map(Spanned::into_inner).unwrap_or_default();
    if program.find().is_none() {
        source.warn(resolver, "there is no such program, or it cannot be run, so this rule's calls will be refused");
    }
    let time = resolver_timeout.as_ref().map_or(RESOLVER_TIME, |time| time.get_ref().0);
    Ok(Some(Resolver { program, time, turns: turns.clone() }))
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
            upstreams: Vec::new(),
            resolver: None,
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
    let shape::Rule { action, resolver, reviewers, quorum, remember, remember_by, ask_in, reason, .. } =
        written.get_ref();
    let kind = action.as_ref().map(|action| *action.get_ref()).or(resolver.as_ref().map(|_| Kind::Confirm));
    // A key that is silently unused could leave someone believing that a tool is reviewed.
    let belongings = [
        (reviewers.as_ref().map(|key| source.place(key)), Kind::Review),
        (quorum.as_ref().map(|key| source.place(key)), Kind::Review),
        (remember.as_ref().map(|key| source.place(key)), Kind::Confirm),
        (ask_in.as_ref().map(|key| source.place(key)), Kind::Confirm),
        (reason.as_ref().map(|key| source.place(key)), Kind::Deny),
    ];
    if let Some((Some(place), owner)) =
        belongings.iter().find(|(place, owner)| place.is_some() && kind != Some(*owner) && resolver.is_none())
    {
        return Err(place.mistake(format!("this goes with action = \"{}\", or with a `resolver`", owner.word())));
    }
    let names = |written: &Option<_>| written.as_ref().map_or(Ok(Vec::new()), |names| source.names(names));
    match (kind, action, remember_by) {
        (_, _, Some(by)) if remember.is_none() => {
            Err(source.mistake(by, "this goes with `remember`, a time such as \"1h\""))
        }
        (Some(Kind::Review), Some(action), _) if reviewers.is_none() && resolver.is_none() => {
            Err(source.mistake(action, "a review needs `reviewers`, the name of a group"))
        }
        (None, ..) if is_optional => Ok(None),
        (None, ..) => Err(source.mistake(written, "it needs an `action`: allow, confirm, review or deny")),
        (Some(kind), ..) => Ok(Some(Action {
            kind,
            remember: remember.as_ref().map(|time| time.get_ref().0),
            remember_by: names(remember_by)?,
            is_in_console: ask_in.as_ref().is_some_and(|place| *place.get_ref() == shape::AskIn::Console),
            groups: names(reviewers)?,
            quorum_of_each: quorum.as_ref().map_or(1, |quorum| quorum.get_ref().get()),
            reason: source.optional(reason.as_ref())?,
        })),
    }
}

fn tests_of(source: &Source, written: &Spanned<shape::Test>) -> Result<Vec<Test>, Error> {
    let shape::Test { above, below, equals, one_of, matches, under, not } = written.get_ref();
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
            source.warn(values, format!("it has {hidden}, which must be matched too"));
        }
        tests.push(Test::OneOf(values.get_ref().clone()));
    }
    if let Some(written) = matches {
        let pattern = pattern::read(written.get_ref(), variables::of_environment);
        let Pattern { regex, shown, warnings } = pattern.map_err(|why| source.mistake(written, why))?;
        warnings.iter().for_each(|warning| source.warn(written, warning));
        tests.push(Test::Matches { regex, shown });
    }
    if let Some(written) = under {
        let folder = source.filled(written)?;
        if folder.starts_with(['~', '$', '%']) || folder.contains('*') {
            return Err(
                source.mistake(written, "write a folder's plain path, with no pattern, and with ${HOME} for your home")
            );
        }
        let folder = source.folder().join(folder);
        if !folder.is_dir() {
            source.warn(written, "there is no such folder on this machine");
        }
        tests.push(Test::Under(folder));
    }
    tests.extend(not.as_ref().map(|not| tests_of(source, not).map(Test::Not)).transpose()?);
    let is_of_numbers = above.is_some() || below.is_some();
    match (above.as_ref().and_then(|above| above.as_f64()), below.as_ref().and_then(|below| below.as_f64())) {
        _ if tests.is_empty() => {
            Err(source.mistake(written, "it needs `above`, `below`, `equals`, `one_of`, `matches`, `under` or `not`"))
        }
        _ if is_of_numbers && (matches.is_some() || under.is_some()) => {
            Err(source.mistake(written, "no argument is both a number and a text"))
        }
        (Some(above), Some(below)) if above >= below => {
            Err(source.mistake(written, "no number is both; write two rules for either"))
        }
        _ => Ok(tests),
    }
}
