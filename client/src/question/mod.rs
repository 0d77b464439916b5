mod form;

use serde_json::Value;

pub use self::form::FormFault;
use crate::{Error, RawJson, error::start_of};

/// A question as a client receives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    name: Option<String>,
    /// The key under which its answer is sent.
    key: Option<String>,
    request: RawJson,
    parsed: Value,
}

impl Question {
    pub(crate) fn new(key: Option<String>, request: RawJson) -> Result<Self, Error> {
        match request.read::<Value>() {
            Ok(parsed) if parsed["method"].is_string() => Ok(Self { name: key.clone(), key, request, parsed }),
            _ => Err(Error::Unusable(format!("it has a question that cannot be read: {}", start_of(request.text())))),
        }
    }

    /// A result's `inputRequests`, in the order of their names.
    pub(crate) fn all_in(requests: Option<RawJson>, is_in_task: bool) -> Result<Vec<Self>, Error> {
        let Some(requests) = requests else { return Ok(Vec::new()) };
        if !requests.is_object() {
            return Err(Error::Unusable("its `inputRequests` is not an object".into()));
        }
        let mut questions = Vec::new();
        for (key, request) in requests.members().iter() {
            let name = Some(if is_in_task { without_round(&key) } else { &key }.to_owned());
            questions.push(Self { name, ..Self::new(Some(key), request)? });
        }
        questions.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(questions)
    }

    pub(crate) fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }
}

fn without_round(key: &str) -> &str {
    let is_round = |round: &str| {
        round.starts_with(|c: char| c.is_ascii_digit()) && round.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
    };
    key.rsplit_once('#').filter(|(_, round)| is_round(round)).map_or(key, |(name, _)| name)
}

impl Question {
    /// Its key in `inputRequests`, without the round that mrtr adds in a task. On legacy versions the name
    /// does not reach the client.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// `elicitation/create`, `sampling/createMessage` or `roots/list`.
    pub fn method(&self) -> &str {
        self.parsed["method"].as_str().unwrap_or_default()
    }

    /// The request's parameters.
    pub fn params(&self) -> &Value {
        &self.parsed["params"]
    }

    /// The whole request, as the server wrote it.
    pub fn request(&self) -> &RawJson {
        &self.request
    }

    /// What the person reads. Sampling and roots have none.
    pub fn message(&self) -> &str {
        self.params()["message"].as_str().unwrap_or_default()
    }

    /// The form's schema.
    pub fn schema(&self) -> Option<&Value> {
        self.params().get("requestedSchema")
    }

    /// The address of a URL question.
    pub fn url(&self) -> Option<&str> {
        self.params()["url"].as_str()
    }

    /// The id with which an mrtr server's web route completes a URL question.
    pub fn url_id(&self) -> Option<&str> {
        self.params()["elicitationId"].as_str()
    }

    /// The form's fields, with their schemas.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Value)> {
        let fields = self.params()["requestedSchema"]["properties"].as_object();
        fields.into_iter().flatten().map(|(name, schema)| (name.as_str(), schema))
    }

    /// The values and titles of a field's options, in any of the five enum shapes.
    pub fn options(&self, field: &str) -> Vec<(&str, &str)> {
        let field = &self.params()["requestedSchema"]["properties"][field];
        let one = field.get("items").unwrap_or(field);
        let titled = one["oneOf"].as_array().or(one["anyOf"].as_array()).into_iter().flatten();
        let titled = titled.map(|option| (&option["const"], &option["title"]));
        let plain = one["enum"]
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(index, value)| (value, &one["enumNames"][index]));
        titled
            .chain(plain)
            .filter_map(|(value, title)| Some((value.as_str()?, title.as_str().or(value.as_str())?)))
            .collect()
    }

    /// Whether it is mrtr's ready-made confirmation.
    pub fn is_confirmation(&self) -> bool {
        matches!(self.options("confirm")[..], [("no", _), ("yes", _)] | [("no", _), ("yes", _), ("remember", _)])
    }
}
