//! Plain async functions as tools, prompts, resources, resolvers and guards.

mod arguments;
mod extract;
mod guard;
mod plan;
mod resolve;
mod resolver;

use std::{
    any::{Any, TypeId},
    sync::Arc,
};

use disqualified::ShortName;
use futures::{FutureExt, future::BoxFuture};

pub use self::{
    arguments::{Arguments, ArgumentsType, Reading, schema_for},
    extract::{Args, Extract, Need, Resolve, Scope, State, ToolCall},
    guard::{Verdict, confirm_destructive, confirm_tools},
    plan::{Plan, Provisions},
    resolver::{Produced, Resolution, Resolver, ResolverOutput},
};
use crate::{ask::Outcome, context::Context, error::Result, json::RawJson};

pub type AnyValue = Arc<dyn Any + Send + Sync>;
pub type Resolved = Outcome<AnyValue>;

#[derive(Clone, Copy, Debug)]
pub struct Type {
    pub id: TypeId,
    /// As an author writes it. A full path would name private modules, such as those of `Confirmed` and `Arc`.
    pub name: ShortName<'static>,
}

impl Type {
    pub fn of<T: 'static>() -> Self {
        Self { id: TypeId::of::<T>(), name: ShortName::of::<T>() }
    }
}

/// An async function or closure of up to 12 parameters `P`, whose future is `Send`.
#[diagnostic::on_unimplemented(
    message = "this is not an async function that mrtr can call",
    label = "not a handler",
    note = "write an `async fn`, or a closure that returns an `async move` block, with at most 12 parameters",
    note = "take parameters by value, and hold nothing that is not `Send` across an `.await`"
)]
pub trait Handler<P>: Send + Sync + 'static {
    /// What the function returns.
    type Output;

    #[doc(hidden)]
    fn call(&self, parameters: P, _: Sealed) -> impl Future<Output = Self::Output> + Send + 'static;

    #[doc(hidden)]
    fn named_tools(&self, _: Sealed) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Debug)]
pub struct Sealed;

/// A function or closure whose parameters are the members of the tuple `P`.
#[diagnostic::on_unimplemented(
    message = "this is not an async function that mrtr can call",
    label = "not a handler",
    note = "write an `async fn`, or a closure that returns an `async move` block, with at most 12 parameters"
)]
pub trait Callable<P> {
    type Returned;

    fn call_with(&self, parameters: P) -> Self::Returned;
}

/// Any future. The bound has a name so that the compiler can say how to meet it.
#[diagnostic::on_unimplemented(
    message = "this is not an async function: it returns `{Self}`",
    label = "not a handler",
    note = "write an `async fn`, or a closure that returns an `async move` block"
)]
pub trait HandlerFuture: Future {}

#[diagnostic::do_not_recommend]
impl<F: Future> HandlerFuture for F {}

// The compiler says which bound has failed only if a single impl could apply. So the impls for each number of
// parameters are those of `Callable`, and the future's bounds are here, where it points at a value that is not `Send`.
impl<F, P> Handler<P> for F
where
    F: Callable<P> + Send + Sync + 'static,
    F::Returned: HandlerFuture + Send + 'static,
{
    type Output = <F::Returned as Future>::Output;

    #[allow(refining_impl_trait)]
    fn call(&self, parameters: P, _: Sealed) -> F::Returned {
        self.call_with(parameters)
    }
}

/// A handler's parameters: a tuple whose members are all [`Extract`].
pub trait Extractors: Sized + 'static {
    #[doc(hidden)]
    fn needs() -> Vec<Need>;

    #[doc(hidden)]
    fn extract(scope: &Scope<'_>) -> Result<Self>;
}

macro_rules! arities {
    () => { arities!(@one); };
    ($first:ident $($rest:ident)*) => { arities!(@one $first $($rest)*); arities!($($rest)*); };
    (@one $($parameter:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<Function, Returned, $($parameter),*> Callable<($($parameter,)*)> for Function
        where
            Function: Fn($($parameter),*) -> Returned,
        {
            type Returned = Returned;

            #[allow(non_snake_case)]
            fn call_with(&self, ($($parameter,)*): ($($parameter,)*)) -> Returned {
                self($($parameter),*)
            }
        }

        impl<$($parameter: Extract),*> Extractors for ($($parameter,)*) {
            fn needs() -> Vec<Need> {
                vec![$($parameter::need()),*]
            }

            fn extract(_scope: &Scope<'_>) -> Result<Self> {
                Ok(($($parameter::extract(_scope)?,)*))
            }
        }
    };
}

arities!(A B C D E F G H I J K L);

type Start<O> = dyn Fn(&Scope<'_>) -> Result<BoxFuture<'static, Result<O>>> + Send + Sync;

/// A handler without its types.
pub struct Function<O> {
    pub needs: Vec<Need>,
    start: Box<Start<O>>,
}

impl<O: 'static> Function<O> {
    pub fn new<P: Extractors, H: Handler<P>>(handler: H, convert: fn(H::Output) -> Result<O>) -> Self {
        let start = move |scope: &Scope<'_>| Ok(handler.call(P::extract(scope)?, Sealed).map(convert).boxed());
        Self { needs: P::needs(), start: Box::new(start) }
    }

    /// A function that takes the request's parameters as text, for a raw item.
    pub fn of_params(
        handler: impl Fn(RawJson, Context) -> BoxFuture<'static, Result<O>> + Send + Sync + 'static,
    ) -> Self {
        let start = move |scope: &Scope<'_>| Ok(handler(scope.subject.params().cloned().into(), scope.context.clone()));
        Self { needs: vec![Need::Context], start: Box::new(start) }
    }

    /// The same function, with an edit to what it returns.
    pub fn map(self, edit: impl Fn(O) -> O + Send + Sync + 'static) -> Self {
        let (inner, edit) = (self.start, Arc::new(edit));
        let start = move |scope: &Scope<'_>| {
            let edit = edit.clone();
            Ok(inner(scope)?.map(move |returned| returned.map(&*edit)).boxed())
        };
        Self { needs: self.needs, start: Box::new(start) }
    }

    /// The same function, with what it returns converted in its context.
    pub fn then<T: 'static>(self, convert: fn(O, &Context) -> Result<T>) -> Function<T> {
        let inner = self.start;
        let start = move |scope: &Scope<'_>| {
            let context = scope.context.clone();
            Ok(inner(scope)?.map(move |returned| convert(returned?, &context)).boxed())
        };
        Function { needs: self.needs, start: Box::new(start) }
    }

    pub fn call(&self, scope: &Scope<'_>) -> Result<BoxFuture<'static, Result<O>>> {
        (self.start)(scope)
    }
}
