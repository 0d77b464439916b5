//! Guards: server-wide resolvers that allow, deny or confirm any tool's call.

use std::sync::Arc;

use super::{Extractors, Function, Handler, Produced, Resolver, Sealed, ToolCall, Type, resolver::Asks};
use crate::{
    ask::{Confirmed, Elicit, Source},
    context::Context,
    error::{Error, Result},
};

/// What a [guard](crate::ServerBuilder::guard) decides.
///
/// ```
/// # use mrtr::{Elicit, Result, Server, ToolCall, Verdict};
/// async fn production(call: ToolCall) -> Result<Verdict> {
///     Ok(match call.arguments()["database"].as_str() {
///         Some("billing") => Verdict::deny("The billing database is off limits."),
///         Some("production") => Verdict::ask(Elicit::confirm("Really, on production?")),
///         _ => Verdict::allow(),
///     })
/// }
/// let server = Server::builder("ops", "1.0").guard("production", production);
/// ```
#[derive(Debug)]
#[must_use]
pub struct Verdict {
    produced: Result<Produced>,
    rule: Option<String>,
    distrusts_read_only: bool,
    would: Option<&'static str>,
}

impl Verdict {
    fn of(produced: Result<Produced>) -> Self {
        Self { produced, rule: None, distrusts_read_only: false, would: None }
    }

    /// Lets the call go on.
    pub fn allow() -> Self {
        Self::of(Ok(Source::Ready(Arc::new(()))))
    }

    /// Ends the call with a tool error that has this message.
    pub fn deny(message: impl Into<String>) -> Self {
        Self::of(Err(Error::new(message)))
    }

    /// Lets the call go on if this is approved. The question has the guard's name. Its facts pin the answer,
    /// and go with any fields to the [audit](crate::audit).
    pub fn ask<F, T>(confirmation: Elicit<Confirmed<F, T>>) -> Self {
        Self::of(Ok(match confirmation.0 {
            Source::Ready(_) => return Self::allow(),
            Source::Ask(Ok(question)) if question.confirmation().is_none() => {
                Source::Ask(Err("a guard can ask only for a confirmation".into()))
            }
            Source::Ask(question) => Source::Ask(question),
        }))
    }

    /// Names the rule that has decided this, for the call's [audit](crate::audit) records. Among several guards' rules,
    /// they have the first that asks or denies, or else the last.
    pub fn rule(self, name: impl Into<String>) -> Self {
        Self { rule: Some(name.into()), ..self }
    }

    /// Has the call wait for [its record](crate::ServerBuilder::audit_every_call) even if its tool is marked read-only,
    /// as when that mark is another server's word.
    #[doc(hidden)]
    pub fn distrusting_read_only(self) -> Self {
        Self { distrusts_read_only: true, ..self }
    }

    /// Says in the call's `allowed` record what a policy that only observes would have done. For `mrtr proxy`, and no
    /// promise.
    #[doc(hidden)]
    pub fn would(self, action: &'static str) -> Self {
        Self { would: Some(action), ..self }
    }

    fn take_effect(self, context: &Context) -> Result<Produced> {
        let round = context.round()?;
        if let Some(rule) = &self.rule {
            round.note_rule(rule, matches!(self.produced, Ok(Source::Ready(_))));
        }
        if self.distrusts_read_only {
            round.distrust_read_only();
        }
        self.would.into_iter().for_each(|action| round.note_what_would_be_done(action));
        self.produced
    }
}

impl Resolver {
    pub fn guard<P: Extractors>(name: String, guard: impl Handler<P, Output = Result<Verdict>>) -> Self {
        Self {
            name,
            // The type is not `Confirmed`, so that a guard's approval never stands in for a tool's own.
            provides: Type::of::<Verdict>(),
            asks: Some(Asks { decode: |_| Ok(Arc::new(())), check: || Ok(()) }),
            named_tools: guard.named_tools(Sealed),
            function: Function::new(guard, |verdict| verdict).then(Verdict::take_effect),
        }
    }
}

/// A guard that confirms every tool that [may be destructive](crate::Item::is_destructive), which by the
/// specification includes those with no annotation.
///
/// Its message is the call's [`question`](ToolCall::question), which shows the whole of every argument but a secret.
///
/// ```
/// let server = mrtr::Server::builder("ops", "1.0").guard("operator", mrtr::confirm_destructive());
/// ```
pub fn confirm_destructive() -> impl Handler<(ToolCall,), Output = Result<Verdict>> {
    Confirming::Destructive
}

/// A guard that confirms the tools with these names. When the server starts, it warns of any name
/// that is no tool's.
pub fn confirm_tools<N: IntoIterator<Item: Into<String>>>(
    names: N,
) -> impl Handler<(ToolCall,), Output = Result<Verdict>> {
    Confirming::Named(names.into_iter().map(Into::into).collect())
}

enum Confirming {
    Destructive,
    Named(Vec<String>),
}

#[diagnostic::do_not_recommend]
impl Handler<(ToolCall,)> for Confirming {
    type Output = Result<Verdict>;

    fn call(&self, (call,): (ToolCall,), _: Sealed) -> impl Future<Output = Self::Output> + Send + 'static {
        let applies = match self {
            Self::Destructive => call.tool().is_destructive(),
            Self::Named(names) => names.iter().any(|name| name == call.tool().name()),
        };
        std::future::ready(Ok(if applies { Verdict::ask(Elicit::confirm(call.question())) } else { Verdict::allow() }))
    }

    fn named_tools(&self, _: Sealed) -> Vec<String> {
        if let Self::Named(names) = self { names.clone() } else { Vec::new() }
    }
}
