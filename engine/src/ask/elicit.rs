use std::{fmt, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{Completed, Question, QuestionKind, Roots, Sampled, Sampling};
use crate::{
    form::{Form, SINGLE_FIELD},
    json::RawJson,
    protocol::Capability,
    timing,
};

/// A question whose answer is a `T`, or a `T` that is known without asking.
///
/// A resolver returns one, and a handler passes one to [`Context::ask`](crate::Context::ask).
///
/// ```
/// # use mrtr::{Elicit, Result};
/// #[derive(Clone, serde::Deserialize, schemars::JsonSchema)]
/// struct Address {
///     /// Postal code
///     zip: String,
///     floor: Option<u8>,
/// }
///
/// # fn saved_address() -> Option<Address> { None }
/// async fn address() -> Result<Elicit<Address>> {
///     Ok(match saved_address() {
///         Some(address) => Elicit::ready(address),
///         None => Elicit::form("Where should it go?").prefill("zip", "10115"),
///     })
/// }
/// ```
// Never derive `Clone`: `Resolution` tells a question from a value by its absence.
#[must_use = "nothing is asked until this is returned from a resolver or passed to `Context::ask`"]
pub struct Elicit<T>(pub(crate) Source<T>);

#[derive(Debug)]
pub enum Source<T> {
    Ready(T),
    /// A mistake in making the question is reported when it is asked, with its name.
    Ask(Result<Box<Question>, String>),
}

impl<T> fmt::Debug for Elicit<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Elicit").finish_non_exhaustive()
    }
}

fn to_json(what: &str, value: impl Serialize) -> Result<Value, String> {
    serde_json::to_value(value).map_err(|error| format!("its {what} is not JSON: {error}"))
}

fn form_kind(form: Arc<Form>) -> QuestionKind {
    QuestionKind::Form { form, meanings: Vec::new() }
}

impl<T> Elicit<T> {
    pub(super) fn ask(message: impl Into<String>, kind: Result<QuestionKind, String>) -> Self {
        Self(Source::Ask(kind.map(|kind| Box::new(Question::new(message.into(), kind)))))
    }

    pub(super) fn edit(self, edit: impl FnOnce(&mut Question) -> Result<(), String>) -> Self {
        match self.0 {
            Source::Ask(Ok(mut question)) => Self(Source::Ask(edit(&mut question).map(|()| question))),
            _ => self,
        }
    }

    fn edit_form(self, edit: impl FnOnce(&Form) -> Result<Arc<Form>, String>) -> Self {
        self.edit(|question| match &mut question.kind {
            QuestionKind::Form { form, .. } => edit(form).map(|edited| *form = edited),
            QuestionKind::Confirmation(confirmation) if let Some(fields) = &confirmation.fields => {
                confirmation.fields = Some(edit(fields)?);
                Ok(confirmation.remake()?)
            }
            _ => Err("only a form's fields can be filled in or given options".into()),
        })
    }

    /// Asks nothing: the value is known.
    pub fn ready(value: T) -> Self {
        Self(Source::Ready(value))
    }

    /// Asks with the form of `T`. A flat struct gives a field for each of its own; a string, number,
    /// boolean or enum gives one field, named `value`.
    pub fn form(message: impl Into<String>) -> Self
    where
        T: JsonSchema + 'static,
    {
        Self::ask(message, Form::of::<T>().map(form_kind))
    }

    /// Asks for one number, of any of Rust's number types.
    pub fn number(message: impl Into<String>) -> Self
    where
        T: JsonSchema + std::ops::Mul + 'static,
    {
        Self::form(message)
    }

    /// Asks with a form written as JSON Schema, which is checked and lowered like a derived one.
    /// `T` can be a struct or a `serde_json::Value`.
    pub fn schema(message: impl Into<String>, schema: &Value) -> Self {
        Self::ask(message, Form::from_schema(schema).map(form_kind))
    }

    /// Asks for one of several ids, each shown by its title: rows just read from a database, say.
    pub fn titled_choice(message: impl Into<String>, options: impl IntoIterator<Item = (T, impl Into<String>)>) -> Self
    where
        T: Serialize,
    {
        let (ids, titles): (Vec<_>, _) = options.into_iter().map(|(id, title)| (id, title.into())).unzip();
        let kind = ids.iter().map(|id| to_json("option", id)).collect::<Result<Vec<_>, _>>().and_then(|ids| {
            let values: Vec<_> = ids.iter().map(|id| id.as_str().map_or_else(|| id.to_string(), Into::into)).collect();
            let form = Form::of::<String>()?.with_options(SINGLE_FIELD, values.clone(), Some(titles))?;
            Ok(QuestionKind::Form { form, meanings: values.into_iter().zip(ids).collect() })
        });
        Self::ask(message, kind)
    }

    /// Fills a field in beforehand, on the versions that have defaults. `None` leaves it empty.
    pub fn prefill(self, field: &str, value: impl Serialize) -> Self {
        self.edit_form(|form| form.with_default(field, &to_json("prefilled value", value)?))
    }

    /// Turns a text field into a choice among `(value, title)` pairs.
    pub fn options(
        self,
        field: &str,
        options: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let (values, titles) = options.into_iter().map(|(value, title)| (value.into(), title.into())).unzip();
        self.edit_form(|form| form.with_options(field, values, Some(titles)))
    }

    /// Makes an answer count for as long as `facts` are unchanged, whatever the wording: for a
    /// message that holds the time, or hides a list.
    ///
    /// Facts are compared as JSON, so sort a list that has no order of its own.
    pub fn pinned_to(self, facts: impl Serialize) -> Self {
        self.edit(|question| to_json("pin", facts).map(|facts| question.pin = Some(facts)))
    }

    /// How often the question may change under an answer, and be asked again, before the call ends
    /// with an error. The default is 3.
    pub fn max_changes(self, changes: u32) -> Self {
        self.edit(|question| {
            question.max_changes = changes;
            Ok(())
        })
    }

    /// Gives the question its own deadline, sooner or later than the tool's [time to live](crate::Tool::ttl). A
    /// [review](Self::reviewed_by) takes votes for this long.
    ///
    /// The outcome is then [`TimedOut`](crate::Outcome::TimedOut) in a task, and for a legacy client. Any other call
    /// has no request in which to go on, so it ends.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let question = mrtr::Elicit::confirm("Buy at this price?").within(Duration::from_secs(60));
    /// ```
    pub fn within(self, time: Duration) -> Self {
        self.edit(|question| timing::check("within", time).map(|()| question.within = Some(time)))
    }

    /// The answer for clients that cannot be asked. A refusal is still a refusal. A confirmation
    /// cannot have one, which is why `Confirmed` is not `Serialize`.
    pub fn fallback(self, value: T) -> Self
    where
        T: Serialize,
    {
        self.edit(|question| to_json("fallback", value).map(|value| question.fallback = Some(value)))
    }
}

impl Elicit<String> {
    /// Asks for one text.
    pub fn text(message: impl Into<String>) -> Self {
        Self::form(message)
    }

    /// Asks for one of several texts.
    pub fn choice(message: impl Into<String>, options: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let values = options.into_iter().map(Into::into).collect();
        Self::text(message).edit_form(|form| form.with_options(SINGLE_FIELD, values, None))
    }
}

impl<T> Elicit<Completed<T>> {
    /// Sends the person to a page, for credentials, OAuth or payment, and waits until your web
    /// route completes the question through [`Server::url_question`](crate::Server::url_question).
    ///
    /// `url` makes the address from the question's id, and must give the same one each time.
    pub fn url(message: impl Into<String>, url: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        Self::ask(message, Ok(QuestionKind::Url(Box::new(url))))
    }
}

impl Elicit<Sampled> {
    /// Asks the client's model.
    pub fn sample(request: Sampling) -> Self {
        Self::ask("", Ok(QuestionKind::Sampling(request.0)))
    }
}

impl Elicit<Roots> {
    /// Asks for the client's roots.
    pub fn roots() -> Self {
        Self::ask("", Ok(QuestionKind::Roots))
    }
}

impl Elicit<RawJson> {
    /// Asks a question that is written as in `inputRequests`, such as another server's: an elicitation, a request for
    /// sampling, or one for roots. It is sent as it is, but for what the client's version lacks.
    ///
    /// The answer is the client's whole result, which is not checked. A decline or a cancel is an
    /// [`Outcome`](crate::Outcome), as for any question.
    ///
    /// ```
    /// # use mrtr::{Context, Elicit, RawJson, Result};
    /// async fn first_root(ctx: Context) -> Result<String> {
    ///     let result = ctx.ask("roots", Elicit::from_json(&r#"{"method": "roots/list"}"#.parse()?)).await?;
    ///     Ok(RawJson::from(result.get("roots")).to_string())
    /// }
    /// ```
    pub fn from_json(request: &RawJson) -> Self {
        let request: Value = request.read().unwrap_or_default();
        let message = request["params"]["message"].as_str().unwrap_or_default().to_owned();
        let capability = Capability::for_request(&request)
            .filter(|_| request["params"].is_object() || request["params"].is_null())
            .ok_or_else(|| "it is no request for elicitation, sampling or roots".into());
        Self::ask(message, capability.map(|capability| QuestionKind::Raw(capability, request)))
    }
}
