//! Resolvers: functions that provide a value, a question, or either.

use std::sync::Arc;

use super::{AnyValue, Extractors, Function, Handler, Type};
use crate::{
    ask::{AnswerJson, Answerable, Elicit, Question, Source},
    error::Result,
};

type Decode = fn(AnswerJson<'_>) -> Result<AnyValue, String>;

#[derive(Debug)]
pub enum Produced {
    Value(AnyValue),
    Question(Result<Box<Question>, String>, Decode),
}

/// How to read a resolver's answer when the resolver itself is not run again.
#[derive(Debug)]
pub struct Asks {
    pub decode: Decode,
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
        Produced::Value(Arc::new(self))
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
            Source::Ready(value) => Produced::Value(Arc::new(value)),
            Source::Ask(question) => Produced::Question(question, decode::<T>),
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
}

impl Resolver {
    pub fn new<P: Extractors, H: Handler<P, Output: ResolverOutput>>(name: String, resolver: H) -> Self {
        Self {
            name,
            provides: Type::of::<<<H::Output as ResolverOutput>::Resolution as Resolution>::Value>(),
            asks: <H::Output as ResolverOutput>::Resolution::asks(),
            function: Function::new(resolver, ResolverOutput::produce),
        }
    }
}
