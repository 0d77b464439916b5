use std::collections::HashMap;

use futures::{FutureExt, future::BoxFuture};

use crate::{context::Context, error::Result};

/// A request to suggest values for an argument; see [`Prompt::complete`](crate::Prompt::complete).
#[derive(Debug)]
pub struct Completion {
    pub(crate) typed: String,
    pub(crate) arguments: HashMap<String, String>,
}

impl Completion {
    /// What has been typed so far.
    pub fn typed(&self) -> &str {
        &self.typed
    }

    /// Another argument that is already filled in.
    pub fn argument(&self, name: &str) -> Option<&str> {
        self.arguments.get(name).map(String::as_str)
    }
}

pub type Completer = Box<dyn Fn(Completion, Context) -> BoxFuture<'static, Result<Vec<String>>> + Send + Sync>;

pub fn completer<F>(suggest: impl Fn(Completion, Context) -> F + Send + Sync + 'static) -> Completer
where
    F: Future<Output = Result<Vec<String>>> + Send + 'static,
{
    Box::new(move |completion, context| suggest(completion, context).boxed())
}
