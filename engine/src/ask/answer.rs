//! The types that a question can be answered with.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    form::Form,
    json::{self, RawJson},
};

/// What a question can give: any `Deserialize + JsonSchema` type, and the results of the
/// ready-made questions. It cannot be implemented elsewhere.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the answer to a question",
    note = "derive `serde::Deserialize` and `schemars::JsonSchema` for it"
)]
pub trait Answerable: Sized + Send + 'static {
    #[doc(hidden)]
    fn decode(value: AnswerJson<'_>) -> Result<Self, String>;

    /// Fails if no question could be answered with this type.
    #[doc(hidden)]
    fn check() -> Result<(), String> {
        Ok(())
    }
}

/// An accepted answer and, for a review, who approved. Only this crate can make one, so no other code can decode a
/// `Confirmed` from JSON.
#[derive(Debug)]
pub struct AnswerJson<'a>(pub(crate) &'a Value, pub(crate) &'a [String]);

/// Reads an accepted answer as a `T`, or says why it is none.
pub type Decode<T> = fn(AnswerJson<'_>) -> Result<T, String>;

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Answerable for T {
    fn decode(value: AnswerJson<'_>) -> Result<Self, String> {
        json::decode(value.0)
    }

    fn check() -> Result<(), String> {
        Form::can_fill::<T>()
    }
}

/// The value with which your web route completed a URL question; see [`Elicit::url`](crate::Elicit::url).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Completed<T = ()>(pub T);

impl<T: DeserializeOwned + Send + 'static> Answerable for Completed<T> {
    fn decode(value: AnswerJson<'_>) -> Result<Self, String> {
        // The value may be a secret, and serde's errors quote what they reject.
        let mismatch = |_| format!("the completion's value is not a `{}`", disqualified::ShortName::of::<T>());
        T::deserialize(value.0).map(Self).map_err(mismatch)
    }
}

/// A folder or file that the client offers to work in; see [`Elicit::roots`](crate::Elicit::roots).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Root {
    uri: String,
    name: Option<String>,
}

impl Root {
    /// Where it is. This is the client's input: check it before you open it.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// Its name for people.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

/// The client's roots. The default is none, which suits a fallback.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roots {
    roots: Vec<Root>,
}

impl Roots {
    /// Each root, in the client's order.
    pub fn as_slice(&self) -> &[Root] {
        &self.roots
    }
}

impl Answerable for Roots {
    fn decode(value: AnswerJson<'_>) -> Result<Self, String> {
        json::decode(value.0)
    }
}

impl Answerable for RawJson {
    fn decode(value: AnswerJson<'_>) -> Result<Self, String> {
        Ok(json::raw(value.0).into())
    }
}
