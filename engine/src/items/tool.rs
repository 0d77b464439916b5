use std::time::Duration;

use serde_json::Value;

use super::{Draft, IntoToolOutput, Returned, common_methods};
use crate::{
    handler::{Extractors, Function, Handler},
    item::ItemKind,
    json::RawJson,
    subject::Tasking,
};

/// An async function that a model can call, with its metadata and its own resolvers.
///
/// ```
/// # use mrtr::{Confirmed, Elicit, Resolve, Result, Tool};
/// async fn approval() -> Result<Elicit<Confirmed>> {
///     Ok(Elicit::confirm("Empty the cache?"))
/// }
///
/// async fn empty_cache(_: Resolve<Confirmed>) -> &'static str {
///     "Emptied"
/// }
///
/// let tool = Tool::new("empty_cache", empty_cache)
///     .description("Empties the cache")
///     .destructive(true)
///     .resolver("approval", approval);
/// ```
#[derive(Debug)]
#[must_use]
pub struct Tool(pub(crate) Draft);

impl Tool {
    /// A tool whose input schema is that of its [`Args`](crate::Args), if it takes any.
    pub fn new<P, H>(name: impl Into<String>, handler: H) -> Self
    where
        H: Handler<P>,
        H::Output: IntoToolOutput,
        P: Extractors,
    {
        let tool = Self(Draft::new(ItemKind::Tool, name.into(), erase(handler)));
        match H::Output::output_schema() {
            Some(schema) => tool.output_schema(schema),
            None => tool,
        }
    }

    /// A tool from its entry in a list, such as another server's, which is listed as it is written.
    ///
    /// Its arguments are neither cleaned nor checked against its schema, and nor are its results. Take them with
    /// [`ToolCall::params`](crate::ToolCall::params). Arguments that have a key twice are refused, since a guard and
    /// the other server might each read a different one.
    ///
    /// ```
    /// # use mrtr::{RawJson, Tool, ToolCall, ToolOutput};
    /// # async fn send_on(params: &RawJson) -> RawJson { params.clone() }
    /// let definition = r#"{"name": "drop", "inputSchema": {"type": "object"}, "x-team": "data"}"#.parse()?;
    /// let tool = Tool::from_json(definition, |call: ToolCall| async move {
    ///     ToolOutput::from_json(send_on(call.params().unwrap()).await)
    /// });
    /// # mrtr::Server::builder("ops", "1.0").tool(tool).build()?;
    /// # Ok::<(), mrtr::Error>(())
    /// ```
    pub fn from_json<P, H>(definition: RawJson, handler: H) -> Self
    where
        H: Handler<P>,
        H::Output: IntoToolOutput,
        P: Extractors,
    {
        let name = definition.members().string("name").unwrap_or_default();
        let mut draft = Draft::new(ItemKind::Tool, name, erase(handler));
        // The members are parsed one by one, so that the annotations survive a member that is nested too deeply to
        // parse.
        for (key, member) in definition.members().iter() {
            draft.item.listing[key] = member.read().unwrap_or_default();
        }
        draft.input_schema = Some(draft.item.listing["inputSchema"].clone());
        Self(Draft { definition: Some(definition), ..draft })
    }

    common_methods!();

    /// Sets an input schema that is known only at run time. Arguments are checked against it; take
    /// them as `Args<serde_json::Value>`. It is listed as it is, with `"type": "object"`.
    pub fn input_schema(mut self, schema: Value) -> Self {
        self.0.input_schema = Some(schema.clone());
        Self(self.0.list("inputSchema", schema))
    }

    /// Sets an output schema that is known only at run time. A successful result whose
    /// [structured content](crate::ToolOutput::structured) is missing or does not fit becomes a tool error.
    pub fn output_schema(self, schema: Value) -> Self {
        Self(self.0.list("outputSchema", schema))
    }

    /// Adds a scope that its caller needs. With several, the caller needs them all.
    ///
    /// A caller whose [`Principal`](crate::Principal) lacks it is refused in every round, over HTTP
    /// with a 403 that names it. So is a caller with no principal, as on stdio. The tool stays listed.
    ///
    /// `build()` fails on a name that OAuth does not allow, such as one with a space.
    pub fn scope(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        if !self.0.scopes.contains(&name) {
            self.0.scopes.push(name);
        }
        self
    }

    fn hint(self, hint: &str, value: bool) -> Self {
        Self(self.0.list_under("annotations", hint.into(), value))
    }

    /// Annotates whether it changes nothing.
    pub fn read_only(self, read_only: bool) -> Self {
        self.hint("readOnlyHint", read_only)
    }

    /// Annotates whether it may destroy something, and does not only add.
    pub fn destructive(self, destructive: bool) -> Self {
        self.hint("destructiveHint", destructive)
    }

    /// Annotates whether a second call with the same arguments has no further effect.
    pub fn idempotent(self, idempotent: bool) -> Self {
        self.hint("idempotentHint", idempotent)
    }

    /// Annotates whether it reaches beyond the server's own data.
    pub fn open_world(self, open_world: bool) -> Self {
        self.hint("openWorldHint", open_world)
    }

    /// Lets another replica take over an interrupted round: finished steps are skipped, and the
    /// interrupted one runs again with the same [key](crate::Step::key).
    ///
    /// Every effect must then be in a step, and safe to repeat under its key. A call is stored at its
    /// first step, so that a [repeat](Self::notice_repeats) can finish it even if it asks nothing.
    pub fn resumable(mut self) -> Self {
        self.0.resumable = true;
        self
    }

    /// Makes its calls outlive their requests, for work that takes minutes or hours.
    ///
    /// Guards and resolvers ask their questions as usual, and the call is stored as a task before its
    /// handler starts. A client with the Tasks extension polls it. Any other gets the result if it comes
    /// within the [wait](crate::ServerBuilder::task_wait), and is otherwise told to call the built-in tool
    /// `wait_for_task`.
    ///
    /// ```
    /// # use mrtr::{Context, Result, Tool};
    /// async fn reindex(ctx: Context) -> Result<&'static str> {
    ///     ctx.report_progress(0.0, None, Some("Reading the catalogue")).await;
    ///     Ok("Reindexed")
    /// }
    ///
    /// let tool = Tool::new("reindex", reindex).task();
    /// ```
    pub fn task(mut self) -> Self {
        if self.0.tasking == Tasking::No {
            self.0.tasking = Tasking::ForEveryClient;
        }
        self
    }

    /// Makes it a [task](Self::task) for clients with the Tasks extension alone. Any other gets the error
    /// -32021, and nothing runs.
    pub fn task_needing_extension(mut self) -> Self {
        self.0.tasking = Tasking::WithExtension;
        self
    }

    /// Makes it a [task](Self::task) that needs no poll, for a client that may be gone by the time that
    /// [reviewers](crate::Elicit::reviewed_by) decide.
    ///
    /// The replica that takes the deciding vote runs it, with the principal and scopes of its last request, no
    /// headers and no client. If a replica dies, another starts it, or takes it over if it is
    /// [resumable](Self::resumable), within a lease and a second. A question still waits for its client.
    pub fn unattended(mut self) -> Self {
        self.0.is_unattended = true;
        self.task()
    }

    /// Sets whether a call looks for an earlier one with the same principal and arguments, which may have
    /// run and whose client never got a result. Models call again when a connection breaks.
    ///
    /// If that call is a [task](Self::task), the new one joins it. If it is interrupted and
    /// [resumable](Self::resumable), the new one finishes it. Otherwise the new call's first question says
    /// that the tool may already have run.
    ///
    /// It is on unless the [server](crate::ServerBuilder::notice_repeats) turns it off.
    pub fn notice_repeats(mut self, notices: bool) -> Self {
        self.0.notices_repeats = Some(notices);
        self
    }

    /// Sets how long its questions wait for their answers, and its replies are kept, in place of the
    /// server's times to live for [calls](crate::ServerBuilder::ttl) and for
    /// [tasks](crate::ServerBuilder::task_ttl). A question can have [its own deadline](crate::Elicit::within).
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.0.ttl = Some(ttl);
        self
    }

    /// Keeps its result, such as a password, out of the store. The first request gets it, and a
    /// duplicate is told that the tool ran. An error's text is still stored. So are the values of steps
    /// and memos, if a question follows them or the tool is resumable or has undos.
    ///
    /// A [task's](Self::task) result goes to one request that is waiting on the replica that runs it, or to nobody.
    pub fn secret_result(mut self) -> Self {
        self.0.keeps_result = false;
        self
    }

    /// Masks the argument with this name in questions, audit records and the console. The handler gets its value, and
    /// an approval is bound to that. The name matches at any depth, whatever its case and separators.
    ///
    /// An argument is secret without this if its schema has `writeOnly` or the format `password`, or if its name leaves
    /// no doubt, as `password` and `api_key` do. A message of your own has it masked only where it
    /// [quotes](crate::quote) the whole of a value that has 8 or more characters and is in no other argument.
    ///
    /// ```
    /// # let unlock = || async {};
    /// let tool = mrtr::Tool::new("unlock", unlock).secret_argument("pin");
    /// ```
    pub fn secret_argument(mut self, name: impl Into<String>) -> Self {
        self.0.secret_names.push(name.into());
        self
    }

    /// Registers it as off, until [`Server::switch_tool`](crate::Server::switch_tool) turns it on
    /// for the whole fleet.
    pub fn switched_off(mut self) -> Self {
        self.0.switched = true;
        self
    }
}

fn erase<P: Extractors, H: Handler<P, Output: IntoToolOutput>>(handler: H) -> Function<Returned> {
    Function::new(handler, |output| Ok(output.into_tool_output()?.into()))
}
