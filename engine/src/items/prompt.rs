use super::{Completion, Draft, Returned, common_methods, completion::completer};
use crate::{
    content::Message,
    context::Context,
    error::Result,
    handler::{Extractors, Function, Handler},
    item::ItemKind,
};

/// A template of messages that a person can pick. It takes the same parameters as a tool, and can ask.
///
/// ```
/// # use mrtr::{Args, Prompt};
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Review { language: String }
///
/// let prompt = Prompt::new("review", |Args(review): Args<Review>| async move {
///     format!("Review this {} code.", review.language)
/// })
/// .complete("language", |completion, _ctx| async move {
///     let known = ["python", "rust"].into_iter();
///     Ok(known.filter(|name| name.starts_with(completion.typed())).map(String::from).collect())
/// });
/// ```
#[derive(Debug)]
#[must_use]
pub struct Prompt(pub(crate) Draft);

impl Prompt {
    /// A prompt whose arguments are the fields of its [`Args`](crate::Args), if it takes any.
    pub fn new<P, H>(name: impl Into<String>, handler: H) -> Self
    where
        H: Handler<P>,
        H::Output: IntoMessages,
        P: Extractors,
    {
        let handler = Function::new(handler, |output| output.into_messages().map(Returned::Prompt));
        Self(Draft::new(ItemKind::Prompt, name.into(), handler))
    }

    common_methods!();

    /// Suggests values for an argument as the person types. The first 100 are sent.
    pub fn complete<F>(
        mut self,
        argument: impl Into<String>,
        suggest: impl Fn(Completion, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Vec<String>>> + Send + 'static,
    {
        self.0.completers.push((argument.into(), completer(suggest)));
        self
    }
}

/// What a prompt can return: text from the user, a [`Message`] or a `Vec` of them, or a [`Result`]
/// of any of these.
#[diagnostic::on_unimplemented(
    message = "a prompt cannot return `{Self}`",
    label = "this function returns `{Self}`",
    note = "return a `String`, `Message` or `Vec<Message>`, or an `mrtr::Result` of one"
)]
pub trait IntoMessages: 'static {
    /// Makes the messages.
    fn into_messages(self) -> Result<Vec<Message>>;
}

impl IntoMessages for Vec<Message> {
    fn into_messages(self) -> Result<Vec<Message>> {
        Ok(self)
    }
}

impl IntoMessages for Message {
    fn into_messages(self) -> Result<Vec<Message>> {
        Ok(vec![self])
    }
}

impl IntoMessages for String {
    fn into_messages(self) -> Result<Vec<Message>> {
        Message::user(self).into_messages()
    }
}

impl IntoMessages for &'static str {
    fn into_messages(self) -> Result<Vec<Message>> {
        Message::user(self).into_messages()
    }
}

impl<T: IntoMessages> IntoMessages for Result<T> {
    fn into_messages(self) -> Result<Vec<Message>> {
        self?.into_messages()
    }
}
