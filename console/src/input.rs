//! What a visitor sends: a query, a form or a JSON object, each as named texts.

use std::error::Error;

use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::{Map, Value};

use crate::problem::Problem;

/// The fields that choose among calls.
pub const CALL_FILTERS: [&str; 6] = ["state", "outcome", "tool", "user", "tenant", "grant"];

/// Far more than the longest reason, so that one that is too long still arrives and can be shown again.
pub const LARGEST_BODY: usize = 256 << 10;

/// The members of a JSON body that mean something here, beside the filters of calls.
const TEXTS: [&str; 2] = ["reason", "note"];
const FLAGS: [&str; 2] = ["undo", "remember"];
const NUMBERS: [&str; 1] = ["approvals_seen"];

pub async fn read(body: impl Body<Error: Into<Box<dyn Error + Send + Sync>>>) -> Result<Vec<u8>, Problem> {
    match Limited::new(body, LARGEST_BODY).collect().await {
        Ok(whole) => Ok(whole.to_bytes().into()),
        Err(error) if error.is::<LengthLimitError>() => Err(Problem::too_large(LARGEST_BODY)),
        Err(_) => Err(Problem::invalid("The request's body did not arrive whole.")),
    }
}

#[derive(Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    /// Values are trimmed, since an id or a name is often pasted with a space.
    pub fn from_query(query: &str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).map(|(name, value)| (name.into(), value.trim().into())).collect())
    }

    /// A browser sends each line break with a carriage return, which nobody typed and which a page would mark.
    pub fn from_form(body: &[u8]) -> Self {
        Self(form_urlencoded::parse(body).map(|(name, value)| (name.into(), value.replace("\r\n", "\n"))).collect())
    }

    pub fn from_json(body: &[u8]) -> Result<Self, Problem> {
        if body.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let object: Map<String, Value> = serde_json::from_slice(body)
            .map_err(|error| Problem::invalid(format!("The body is not a JSON object: {error}.")))?;
        let field = |(name, value): (String, Value)| match value {
            Value::Bool(_) if FLAGS.contains(&&*name) => Ok((name, value.to_string())),
            _ if FLAGS.contains(&&*name) => Err(not_a_flag(&name)),
            _ if NUMBERS.contains(&&*name) => Ok((name, value.to_string())),
            Value::String(text) => Ok((name, text)),
            _ if TEXTS.contains(&&*name) || CALL_FILTERS.contains(&&*name) => {
                Err(Problem::invalid(format!("`{name}` must be a string.")))
            }
            _ => Ok((name, String::new())),
        };
        object.into_iter().filter(|(_, value)| !value.is_null()).map(field).collect::<Result<_, _>>().map(Self)
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, text)| (name.as_str(), text.as_str()))
    }

    pub fn number(&self, name: &str) -> Result<Option<usize>, Problem> {
        let number = self.get(name).map(str::parse).transpose();
        number.map_err(|_| Problem::invalid(format!("`{name}` must be a whole number.")))
    }

    /// An empty field counts as absent, since a form sends all of its fields.
    pub fn get(&self, name: &str) -> Option<&str> {
        Some(self.text(name)).filter(|text| !text.is_empty())
    }

    pub fn text(&self, name: &str) -> &str {
        self.0.iter().find(|(found, _)| found == name).map_or("", |(_, text)| text)
    }

    pub fn flag(&self, name: &str) -> Result<bool, Problem> {
        self.get(name).map_or(Ok(false), |text| text.parse().map_err(|_| not_a_flag(name)))
    }
}

fn not_a_flag(name: &str) -> Problem {
    Problem::invalid(format!("`{name}` must be a boolean: true or false."))
}
