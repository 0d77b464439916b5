//! The subject of a call: its tool, prompt or resource, and its arguments.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
    time::Duration,
};

use serde_json::Value;

use crate::{
    ask::{DOUBT, with_arguments, with_headline},
    item::{Item, ItemKind},
    json::{self, Digest, Hasher, RawJson},
    log::{
        Handle,
        format::{Method, Summary},
    },
    quote::quote,
    secrets::{Places, SecretValues, Secrets, mask_at, mask_value},
};

/// What is added to a doubt about a call whose tool has undos.
pub const MAY_BE_UNDONE: &str = "Its earlier steps may have been undone since, and would not run again.";

/// The settings of a tool, prompt or resource, without its code.
#[derive(Debug)]
pub struct Terms {
    pub item: Item,
    pub revision: Option<String>,
    /// Whether its code takes the text of its parameters, and not only their values.
    pub is_raw: bool,
    pub resumable: bool,
    /// It is false for an item whose calls are never stored.
    pub notices_repeats: bool,
    pub keeps_result: bool,
    /// How long a question waits for its answer, and a reply is kept.
    pub ttl: Duration,
    pub tasking: Tasking,
    /// How long its calls are kept after each round, once they are tasks.
    pub task_ttl: Duration,
    /// Whether its tasks go on with no poll.
    pub is_unattended: bool,
    /// How long a review stays open, if its server has reviews.
    pub review_ttl: Option<Duration>,
    /// The names of its resolvers' and guards' questions, which its handler may not use.
    pub reserved_names: Vec<String>,
    pub secrets: Secrets,
    /// The steps that each of its undos is for.
    pub undos: Vec<StepNames>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StepNames {
    Exactly(String),
    StartingWith(String),
}

/// Whether a call becomes a task before its handler starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tasking {
    No,
    ForEveryClient,
    /// A client without the extension is refused.
    WithExtension,
}

impl Terms {
    pub fn is_task(&self) -> bool {
        self.tasking != Tasking::No
    }

    /// Whether each step must be in the store before the handler goes on.
    pub fn writes_as_it_goes(&self) -> bool {
        self.resumable || !self.undos.is_empty()
    }

    /// The position of a step's undo: the one that names it, or else the one with the longest start of its name.
    pub fn undo_of(&self, step: &str) -> Option<usize> {
        let closeness = |names: &StepNames| match names {
            StepNames::Exactly(name) => (name == step).then_some(usize::MAX),
            StepNames::StartingWith(start) => step.starts_with(start).then_some(start.len()),
        };
        self.undos.iter().enumerate().filter_map(|(at, names)| Some((closeness(names)?, at))).max().map(|(_, at)| at)
    }

    /// Default terms for a stored call, for code that does not have its item.
    pub fn of_stored(call: &Summary) -> Self {
        let kind = match call.method {
            Method::CallTool => ItemKind::Tool,
            Method::GetPrompt => ItemKind::Prompt,
            Method::ReadResource => ItemKind::Resource,
        };
        let ttl = Duration::from_millis(call.ttl_ms);
        Self::unset(kind, &call.name, ttl, ttl)
    }

    fn unset(kind: ItemKind, name: &str, ttl: Duration, task_ttl: Duration) -> Self {
        Self {
            item: Item { kind, name: name.into(), listing: serde_json::json!({"name": name}), is_proxied: false },
            revision: None,
            is_raw: false,
            resumable: false,
            notices_repeats: false,
            keeps_result: true,
            ttl,
            tasking: Tasking::No,
            task_ttl,
            is_unattended: false,
            review_ttl: None,
            reserved_names: Vec::new(),
            secrets: Secrets::default(),
            undos: Vec::new(),
        }
    }

    pub fn method(&self) -> Method {
        match self.item.kind {
            ItemKind::Tool => Method::CallTool,
            ItemKind::Prompt => Method::GetPrompt,
            ItemKind::Resource | ItemKind::ResourceTemplate => Method::ReadResource,
        }
    }
}

/// The words of a guard's question, which the arguments follow.
pub fn may_it_run(target: &str) -> String {
    format!("Run {}?", quote(target))
}

/// A raw item's parameters as the client wrote them, and their parts.
#[derive(Clone)]
pub struct Written {
    pub params: RawJson,
    pub arguments: Option<RawJson>,
    /// The parameters that MCP does not define. The item's code may pass them on, so they are bound and shown as its
    /// arguments are.
    pub extras: Option<RawJson>,
}

impl Written {
    pub fn new(params: RawJson, method: Method) -> Self {
        let (members, is_read) = (params.members(), method == Method::ReadResource);
        let arguments = members.get("arguments");
        let extras = members.retain(|key| match key {
            "_meta" | "requestState" | "inputResponses" | "task" => false,
            "name" | "arguments" => is_read,
            "uri" => !is_read,
            _ => true,
        });
        let extras = (!extras.is_empty()).then(|| extras.to_json());
        Self { params, arguments, extras }
    }
}

/// An item with one request's arguments.
#[derive(Clone)]
pub struct Subject {
    pub terms: Arc<Terms>,
    /// The name or URI as the request gave it.
    pub target: String,
    pub arguments: Value,
    /// Present if the item [is raw](Terms::is_raw).
    pub written: Option<Written>,
    /// All that the call is bound to, as a person is shown it.
    listing: OnceLock<String>,
}

impl Subject {
    pub fn new(terms: Arc<Terms>, target: String, arguments: Value, written: Option<Written>) -> Self {
        Self { terms, target, arguments, written, listing: OnceLock::new() }
    }

    /// A subject without arguments, for code that does not have them or does not need them.
    pub fn bare(terms: Arc<Terms>, target: String) -> Self {
        Self::new(terms, target, Value::Null, None)
    }

    /// The same item, with the arguments and the [extras](Written::extras) that a task has stored.
    pub fn with_stored(&self, arguments: &str, extras: Option<&str>) -> serde_json::Result<Self> {
        let written = || -> serde_json::Result<_> {
            let extras: RawJson = extras.unwrap_or("{}").parse()?;
            let named = extras.members().with("name", self.target.as_str());
            Ok(Written::new(named.with("arguments", arguments.parse::<RawJson>()?).to_json(), self.terms.method()))
        };
        let written = self.terms.is_raw.then(written).transpose()?;
        Ok(Self::new(self.terms.clone(), self.target.clone(), serde_json::from_str(arguments)?, written))
    }

    pub fn params(&self) -> Option<&RawJson> {
        self.written.as_ref().map(|written| &written.params)
    }

    pub fn extras(&self) -> Option<RawJson> {
        self.written.as_ref()?.extras.clone()
    }

    /// The message of a guard that asks whether the call may run.
    pub fn question(&self) -> String {
        may_it_run(&self.target) + self.listing()
    }

    /// The message with a [headline](with_headline), if it starts with the call's [question](Self::question).
    /// What a proxy's resolver has put before that goes behind the tool's name.
    pub fn headlined(&self, message: &str) -> Option<String> {
        // Most messages are an author's own, and for those the arguments need not be listed.
        let question = message.contains("Run \"").then(|| may_it_run(&self.target));
        let question = question.filter(|question| message.contains(question))?;
        let (arguments, extras) = self.shown();
        let listing = self.listing();
        let whole = format!("{question}{listing}");
        let (lead, rest) = match message.strip_prefix(&whole) {
            Some(rest) => ("", rest),
            None => message.split_once(&format!("\n{whole}")).filter(|_| self.terms.item.is_proxied)?,
        };
        let (lead, more) =
            lead.split_once('\n').map_or((lead, String::new()), |(first, more)| (first, format!("\n\n{more}")));
        let required = self.terms.item.listing["inputSchema"]["required"].as_array().into_iter().flatten();
        let (shown, required) = (
            Vec::from_iter([&arguments].into_iter().chain(&extras)),
            Vec::from_iter(required.filter_map(Value::as_str)),
        );
        Some(with_headline(format!("{question} {lead}").trim_end(), listing, &shown, &required) + &more + rest)
    }

    /// The message of the engine's own confirmation, for a call that is in doubt.
    pub fn doubt(&self) -> String {
        let undone = if self.terms.undos.is_empty() { "" } else { MAY_BE_UNDONE };
        let sentences = [&quote(&self.target), DOUBT, undone, "Go on with it anyway?"];
        sentences.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" ") + self.listing()
    }

    /// It starts with a line break, and its secrets are masked.
    fn listing(&self) -> &str {
        self.listing.get_or_init(|| {
            let (arguments, extras) = self.shown();
            with_arguments("", &arguments, extras.as_ref())
        })
    }

    fn shown(&self) -> (RawJson, Option<RawJson>) {
        let extras = self.extras_and_their_secrets().map(|(extras, places)| mask_at(places.as_ref(), extras));
        (mask_at(self.secret_places().as_ref(), self.arguments_json()), extras)
    }

    /// The arguments as JSON text, with their secrets masked.
    pub fn shown_arguments(&self) -> String {
        match self.secret_places() {
            Some(places) => mask_at(Some(&places), self.arguments_json()).text().into(),
            None => self.arguments_text(),
        }
    }

    /// The same as a value, for an audit record.
    pub fn masked_arguments(&self) -> Value {
        mask_value(self.secret_places(), self.arguments.clone())
    }

    /// What a task must store for a replica that lacks its tool to mask its arguments, if anything.
    pub fn secrets_note(&self) -> Option<String> {
        self.terms.secrets.note(&self.arguments)
    }

    /// An author's message, with the secrets that it [quotes](SecretValues::mask_message) masked.
    pub fn mask<'a>(&self, message: &'a str) -> Cow<'a, str> {
        self.secret_values().map_or(message.into(), |values| values.mask_message(message))
    }

    /// The message as it would be if the [question](Self::question) in it masked nothing. It is only for fingerprints,
    /// which must not change with what is secret.
    pub fn unmask_question(&self, message: &str) -> String {
        let unmasked = with_arguments(&may_it_run(&self.target), &self.arguments_json(), self.extras().as_ref());
        message.replace(&self.question(), &unmasked)
    }

    /// Masks the secrets in [text that nobody approves](SecretValues::scrub_text).
    pub fn scrub_text(&self, text: &mut String) {
        if let Some(values) = self.secret_values() {
            values.scrub_text(text);
        }
    }

    /// Facts or a form's values as an audit record holds them. Secrets are masked by name, and the call's by value too.
    pub fn scrub(&self, facts: Value) -> Value {
        let facts = mask_value(self.terms.secrets.by_name(&facts), facts);
        self.secret_values().into_iter().fold(facts, |facts, values| values.scrub(facts))
    }

    pub fn has_secrets(&self) -> bool {
        self.secret_places().is_some() || self.extras_and_their_secrets().is_some_and(|(_, places)| places.is_some())
    }

    fn secret_places(&self) -> Option<Places> {
        self.terms.secrets.in_arguments(&self.arguments)
    }

    fn extras_and_their_secrets(&self) -> Option<(RawJson, Option<Places>)> {
        let extras = self.extras()?;
        let places = self.terms.secrets.by_name(&extras.read().expect("extras are checked when they come"));
        Some((extras, places))
    }

    fn secret_values(&self) -> Option<SecretValues> {
        self.has_secrets().then(|| {
            let arguments = (self.arguments_json(), self.secret_places());
            SecretValues::new(&self.target, [arguments].into_iter().chain(self.extras_and_their_secrets()))
        })
    }

    fn arguments_json(&self) -> RawJson {
        self.written_arguments().cloned().unwrap_or_else(|| (&self.arguments).into())
    }

    fn written_arguments(&self) -> Option<&RawJson> {
        self.written.as_ref()?.arguments.as_ref()
    }

    /// The arguments as JSON text, which is how a task stores them.
    pub fn arguments_text(&self) -> String {
        self.written_arguments().map_or_else(|| json::text(&self.arguments), |written| written.text().into())
    }

    pub fn digest(&self, handle: &Handle) -> Digest {
        self.identify(Hasher::keyed("arguments", &handle.secret).part(&self.target))
    }

    /// Adds the arguments and any extras to a digest, and finishes it. A raw item's long numbers are added as text too,
    /// since two numbers that differ in their last digits can parse to one value.
    pub fn identify(&self, hasher: &mut Hasher) -> Digest {
        hasher.json(&self.arguments);
        if self.written.is_some() {
            json::hash_long_numbers(hasher, self.arguments_json().text());
        }
        if let Some(extras) = self.extras() {
            hasher.part("extras").json(&extras.read().expect("extras are checked when they come"));
            json::hash_long_numbers(hasher, extras.text());
        }
        hasher.finish()
    }
}

#[cfg(test)]
impl Terms {
    /// The terms of a tool `t` with no settings.
    pub fn plain() -> Self {
        Self::unset(ItemKind::Tool, "t", Duration::from_secs(600), Duration::from_secs(600))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored calls have digests of both kinds.
    #[test]
    fn extras_follow_the_arguments_in_a_digest_and_only_if_there_are_any() {
        let terms = Arc::new(Terms { is_raw: true, ..Terms::plain() });
        let digest = |extras| {
            let subject = Subject::bare(terms.clone(), "t".into()).with_stored("{}", Some(extras)).unwrap();
            subject.identify(&mut Hasher::new("test"))
        };
        let (mut wanted, none) = (Hasher::new("test"), serde_json::json!({}));
        assert_eq!(digest(r#"{"_meta":{"a":1},"task":{},"requestState":"s"}"#), wanted.json(&none).finish());
        assert_eq!(digest(r#"{"x":1}"#), wanted.part("extras").json(&serde_json::json!({"x": 1})).finish());
    }
}
