//! Resolvers: functions that provide a value, a question, or either.

use std::sync::Arc;

use super::{AnyValue, Extractors, Function, Handler, Type};
use crate::{
    ask::{AnswerJson, Answerable, Decode, Elicit, Source},
    error::Result,
};

/// What one run of a resolver gives: a value, or a question.
pub type Produced = Source<AnyValue>;

/// How to read the answer to a resolver's question.
#[derive(Debug)]
pub struct Asks {
    pub decode: Decode<AnyValue>,
    pub check: fn() -> Result<(), String>,
}

/// What a resolver provides: any `Clone + Send + Sync` value, or an [`Elicit`] of one.
#[diagnostic::on_unimplemented(
    message = "a resolver cannot provide `{Self}`",
    note = "provide a `Clone + Send + Sync` value (an `Arc` makes one), \
            or an `Elicit` of one that derives `Deserialize` and `JsonSchema`"
)]
pub trait Resolution {
    /// The `T` of the `Resolve<T>` that this fills.
    type Value: 'static;

    #[doc(hidden)]
    fn asks() -> Option<Asks>;

    #[doc(hidden)]
    fn produce(self) -> Produced;
}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> Resolution for T {
    type Value = T;

    fn asks() -> Option<Asks> {
        None
    }

    fn produce(self) -> Produced {
        Source::Ready(Arc::new(self))
    }
}

fn decode<T: Answerable + Sync>(value: AnswerJson<'_>) -> Result<AnyValue, String> {
    Ok(Arc::new(T::decode(value)?))
}

#[diagnostic::do_not_recommend]
impl<T: Answerable + Clone + Sync> Resolution for Elicit<T> {
    type Value = T;

    fn asks() -> Option<Asks> {
        Some(Asks { decode: decode::<T>, check: T::check })
    }

    fn produce(self) -> Produced {
        match self.0 {
            Source::Ready(value) => Source::Ready(Arc::new(value)),
            Source::Ask(question) => Source::Ask(question),
        }
    }
}

/// What a resolver returns: a [`Result`] of a [`Resolution`].
#[diagnostic::on_unimplemented(
    message = "a resolver cannot return `{Self}`",
    label = "this function returns `{Self}`",
    note = "return `mrtr::Result<T>` for a value, or `mrtr::Result<Elicit<T>>` to ask"
)]
pub trait ResolverOutput: 'static {
    #[doc(hidden)]
    type Resolution: Resolution;

    #[doc(hidden)]
    fn produce(self) -> Result<Produced>;
}

impl<R: Resolution + 'static> ResolverOutput for Result<R> {
    type Resolution = R;

    fn produce(self) -> Result<Produced> {
        self.map(R::produce)
    }
}

pub struct Resolver {
    /// Also the name of its question.
    pub name: String,
    pub provides: Type,
    pub asks: Option<Asks>,
    pub function: Function<Produced>,
    /// The tools that a ready-made guard was told to confirm.
    pub named_tools: Vec<String>,
}

impl Resolver {
    pub fn new<P: Extractors, H: Handler<P, Output: ResolverOutput>>(name: String, resolver: H) -> Self {
        Self {
            name,
            provides: Type::of::<<<H::Output as ResolverOutput>::Resolution as Resolution>::Value>(),
            asks: <H::Output as ResolverOutput>::Resolution::asks(),
            named_tools: Vec::new(),
            function: Function::new(resolver, ResolverOutput::produce),
        }
    }
}
