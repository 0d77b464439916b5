//! The parameters that a handler can take.

use std::{any::TypeId, fmt, sync::Arc};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{ArgumentsType, Resolved, Type};
use crate::{ask::Outcome, context::Context, error::Result, item::Item, json::RawJson, subject::Subject};

/// A parameter of a handler or resolver: [`Args`], [`State`], [`Resolve`], [`Outcome`], [`Context`]
/// or [`ToolCall`], or in an undo [`Undo`](crate::Undo). It cannot be implemented elsewhere; write a resolver to
/// provide your own type.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a parameter of a handler or resolver",
    label = "this function takes `{Self}`",
    note = "take `Args<T>` for the client's arguments, `State<T>` for the server's state, \
            `Resolve<T>` or `Outcome<T>` for a resolver's value, or `Context`"
)]
pub trait Extract: Sized + 'static {
    #[doc(hidden)]
    fn need() -> Need;

    #[doc(hidden)]
    fn extract(scope: &Scope<'_>) -> Result<Self>;
}

#[derive(Debug)]
pub enum Need {
    Arguments(ArgumentsType),
    State(Type),
    Resolved { value: Type, required: bool },
    Context,
    ToolCall,
    Undo,
}

/// What a function's parameters are taken from.
pub struct Scope<'a> {
    pub(crate) context: &'a Context,
    pub(crate) subject: &'a Arc<Subject>,
    /// For each type that the function takes from a resolver, that resolver's place in `resolved`.
    pub(crate) inputs: &'a [(TypeId, usize)],
    pub(crate) resolved: &'a [Option<Resolved>],
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

/// The client's arguments. Only this parameter reaches the input schema, and arguments that do not
/// fit it are refused before anyone is asked.
///
/// A tool takes a number, boolean, list or object that was sent as text, and `null` for an absent
/// field, unless the server has [strict arguments](crate::ServerBuilder::strict_arguments).
///
/// For a prompt they are its arguments, and for a resource template its variables. Those arrive as
/// text, and are parsed where `T` has a number or a boolean.
///
/// ```
/// # use mrtr::Args;
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Search {
///     /// What to look for.
///     query: String,
///     limit: Option<u32>,
/// }
///
/// async fn search(Args(search): Args<Search>) -> String {
///     format!("{} results for {}", search.limit.unwrap_or(10), search.query)
/// }
/// # mrtr::Tool::new("search", search);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Args<T>(pub T);

impl<T: DeserializeOwned + JsonSchema + 'static> Extract for Args<T> {
    fn need() -> Need {
        Need::Arguments(ArgumentsType::of::<T>())
    }

    fn extract(scope: &Scope<'_>) -> Result<Self> {
        Ok(Self(T::deserialize(&scope.subject.arguments)?))
    }
}

/// A clone of the server's [state](crate::ServerBuilder::state) or
/// [lifespan state](crate::ServerBuilder::lifespan) of type `T`.
///
/// ```
/// # use mrtr::{Server, State, Tool};
/// #[derive(Clone)]
/// struct Region(&'static str);
///
/// async fn region(State(region): State<Region>) -> &'static str {
///     region.0
/// }
///
/// let server = Server::builder("ops", "1.0").state(Region("eu-west")).tool(Tool::new("region", region));
/// # server.build().unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
pub struct State<T>(pub T);

impl<T: Clone + Send + Sync + 'static> Extract for State<T> {
    fn need() -> Need {
        Need::State(Type::of::<T>())
    }

    fn extract(scope: &Scope<'_>) -> Result<Self> {
        Ok(Self(scope.context.state::<T>().ok_or("a state that the plan checked is missing")?.clone()))
    }
}

/// The value of the resolver that is registered for `T`. If that asks, and the answer is not
/// accepted, the call ends and the handler does not run; [`Outcome<T>`] runs it in every case.
///
/// To resolve something that cannot be cloned, put it behind an `Arc`.
///
/// ```
/// # use mrtr::{Context, Error, Resolve, Result, Server, Tool};
/// #[derive(Clone)]
/// struct User(String);
///
/// async fn current_user(ctx: Context) -> Result<User> {
///     let principal = ctx.principal().ok_or_else(|| Error::new("Sign in first."))?;
///     Ok(User(principal.user().into()))
/// }
///
/// async fn whoami(Resolve(User(name)): Resolve<User>) -> String {
///     name
/// }
///
/// Server::builder("shop", "1.0").resolver("user", current_user).tool(Tool::new("whoami", whoami)).build()?;
/// # Ok::<(), mrtr::BuildError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Resolve<T>(pub T);

impl<T: Clone + Send + Sync + 'static> Extract for Resolve<T> {
    fn need() -> Need {
        Need::Resolved { value: Type::of::<T>(), required: true }
    }

    fn extract(scope: &Scope<'_>) -> Result<Self> {
        Ok(Self(Outcome::extract(scope)?.accepted().ok_or("a required question was refused, and the call went on")?))
    }
}

impl<T: Clone + Send + Sync + 'static> Extract for Outcome<T> {
    fn need() -> Need {
        Need::Resolved { value: Type::of::<T>(), required: false }
    }

    fn extract(scope: &Scope<'_>) -> Result<Self> {
        let input = scope.inputs.iter().find(|(value, _)| *value == TypeId::of::<T>());
        let outcome =
            input.and_then(|(_, node)| scope.resolved[*node].clone()).ok_or("a planned resolver has not run")?;
        Ok(outcome.map(|value| value.downcast_ref::<T>().expect("a resolver is filed under its value's type").clone()))
    }
}

impl Extract for Context {
    fn need() -> Need {
        Need::Context
    }

    fn extract(scope: &Scope<'_>) -> Result<Self> {
        Ok(scope.context.clone())
    }
}

/// The tool that is being called and its arguments as JSON: what a [guard](crate::ServerBuilder::guard)
/// decides on.
#[derive(Clone)]
pub struct ToolCall(Arc<Subject>);

impl ToolCall {
    /// The tool's name, annotations and `_meta`.
    pub fn tool(&self) -> &Item {
        &self.0.terms.item
    }

    /// The client's arguments, a JSON object, cleaned as the handler will get them.
    pub fn arguments(&self) -> &Value {
        &self.0.arguments
    }

    /// The parameters of the request as the client wrote them, for a tool [from JSON](crate::Tool::from_json). Their
    /// `arguments` are the text of the value above, with every digit of a long number.
    ///
    /// Any parameter that MCP does not define is bound to the call, as the arguments are. A task stores those with the
    /// name and the arguments, and its rounds have the `_meta` of their own request.
    pub fn params(&self) -> Option<&RawJson> {
        self.0.params()
    }

    /// A message for a confirmation: `Run "TOOL"?`, and then the whole of every argument, and of any other
    /// [parameter](Self::params) that is bound. No text in them can pass for the message's own, or hide.
    /// [Secrets](crate::Tool::secret_argument) are masked.
    pub fn question(&self) -> String {
        self.0.question()
    }

    /// Whether any part of this argument is masked. For `mrtr proxy`, and no promise.
    #[doc(hidden)]
    pub fn has_secret_in(&self, argument: &str) -> bool {
        self.0.has_secrets() && self.0.masked_arguments().get(argument) != self.arguments().get(argument)
    }

    /// Masks the call's secrets in a text for a log. For `mrtr proxy`, and no promise.
    #[doc(hidden)]
    pub fn scrub(&self, mut text: String) -> String {
        self.0.scrub_text(&mut text);
        text
    }
}

impl fmt::Debug for ToolCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolCall").field("tool", &self.tool().name()).finish_non_exhaustive()
    }
}

impl Extract for ToolCall {
    fn need() -> Need {
        Need::ToolCall
    }

    fn extract(scope: &Scope<'_>) -> Result<Self> {
        Ok(Self(scope.subject.clone()))
    }
}
