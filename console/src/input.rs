//! What a visitor sends: a query, a form or a JSON object, each as named texts.

use std::error::Error;

use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::{Map, Value};

use crate::problem::Problem;

/// Far more than the longest reason, so that one that is too long still arrives and can be shown again.
pub const LARGEST_BODY: usize = 256 << 10;

/// The members of a JSON body that mean something here.
const TEXTS: [&str; 2] = ["reason", "note"];
const FLAGS: [&str; 1] = ["undo"];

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
        let mut fields = Self::default();
        if body.trim_ascii().is_empty() {
            return Ok(fields);
        }
        let mut object: Map<String, Value> = serde_json::from_slice(body)
            .map_err(|error| Problem::invalid(format!("The body is not a JSON object: {error}.")))?;
        for name in TEXTS.into_iter().chain(FLAGS) {
            let is_flag = FLAGS.contains(&name);
            match object.remove(name) {
                None | Some(Value::Null) => {}
                Some(Value::Bool(flag)) if is_flag => fields.0.push((name.into(), flag.to_string())),
                Some(_) if is_flag => return Err(not_a_flag(name)),
                Some(Value::String(text)) => fields.0.push((name.into(), text)),
                Some(_) => return Err(Problem::invalid(format!("`{name}` must be a string."))),
            }
        }
        Ok(fields)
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
