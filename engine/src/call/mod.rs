//! One request's part in a call: its first round, or the round that its handle names.

mod answers;
mod close;
mod reply;
mod resume;

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc};

use futures::FutureExt;
use mrtr_store::Store;
use rmcp::model::{ErrorCode, ErrorData};
use serde_json::Value;
use tracing::Instrument;

pub use self::{
    answers::Response,
    reply::{Output, Reply},
};
use crate::{
    content::ResourceContent,
    error::{Error, Failure, Repr, Result},
    items::{Endpoint, Returned},
    log::{
        self,
        format::{self, Method},
    },
    observe::{Event, EventKind, Refusal},
    request::Request,
    round::{End, Round},
    server::Replica,
};

/// How deep resources may read resources.
const DEEPEST_READ: u8 = 8;

/// What a request calls.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Target {
    pub method: Method,
    /// The name of a tool or prompt, or a URI.
    pub name: String,
    pub arguments: serde_json::Map<String, Value>,
}

/// A handle, and the responses that came with it.
#[doc(hidden)]
pub struct Resume {
    pub handle: String,
    pub responses: Vec<(String, Response)>,
}

impl std::fmt::Debug for Resume {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Resume").finish_non_exhaustive()
    }
}

pub struct Call {
    pub replica: Arc<Replica>,
    pub request: Arc<Request>,
    pub endpoint: Arc<Endpoint>,
    pub arguments: Value,
    /// Above 0 for a resource that is read through a context.
    pub depth: u8,
    /// The name or URI as the request gave it.
    target: String,
    store: Arc<dyn Store>,
}

/// What tells a call from every other, on every replica. Neither part opens its log.
pub struct CallId {
    pub id: [u8; 16],
    pub seed: [u8; 16],
    text: [u8; 32],
}

impl CallId {
    fn new(id: [u8; 16], seed: [u8; 16]) -> Self {
        let mut text = [0; 32];
        uuid::Uuid::from_bytes(id).simple().encode_lower(&mut text);
        Self { id, seed, text }
    }

    pub fn fresh() -> Self {
        Self::new(log::random(), log::random())
    }

    fn of(header: &format::Header) -> Self {
        Self::new(header.id, header.seed)
    }

    pub fn as_str(&self) -> &str {
        std::str::from_utf8(&self.text).expect("hexadecimal digits are text")
    }
}

impl Replica {
    /// Serves one request of a call. A legacy call brings a `log` of its own.
    ///
    /// Never drop this future: it is what runs the handler and records its reply.
    pub async fn round(
        self: &Arc<Self>,
        request: Arc<Request>,
        target: Target,
        resume: Option<Resume>,
        log: Option<Arc<dyn Store>>,
    ) -> Result<Reply, ErrorData> {
        let serving = Box::pin(async {
            self.ensure_started().await?;
            let call = Call::find(self, request, target, log, 0)?;
            match resume {
                None => call.begin().await,
                Some(resume) => call.resume(resume).await,
            }
        });
        // Handlers' panics are caught and recorded further in; rmcp would send no response to any other.
        let caught = AssertUnwindSafe(serving).catch_unwind().await;
        caught.unwrap_or_else(|panic| Err(self.expose(&CallId::fresh(), Error::from_panic(&*panic)).into()))
    }

    /// Reads a resource for a handler, as a round that can neither ask nor be recorded.
    pub(crate) async fn read_resource(
        self: &Arc<Self>,
        request: Arc<Request>,
        uri: &str,
        depth: u8,
    ) -> Result<Vec<ResourceContent>> {
        if depth > DEEPEST_READ {
            return Err(Error::new(format!("Resources read each other past the limit of {DEEPEST_READ} levels.")));
        }
        let target = Target { method: Method::ReadResource, name: uri.into(), arguments: Default::default() };
        let call = Call::find(self, request, target, None, depth).map_err(Failure::into_error)?;
        call.endpoint.arguments.check(&call.endpoint.item, &call.arguments).map_err(Failure::into_error)?;
        match Round::first(call.clone()).run().await {
            End::Finished(Ok(Returned::Resource(contents))) => Ok(call.complete_contents(contents)),
            End::Finished(Err(failure)) => Err(failure.into_error()),
            _ => unreachable!("a resource returns contents, and cannot ask from here"),
        }
    }

    /// What the client is told of an error.
    pub(crate) fn expose(&self, id: &CallId, error: Error) -> Failure {
        if let Repr::Shown(failure) = error.0 {
            return *failure;
        }
        tracing::error!(call = id.as_str(), ?error, "a call failed");
        let mapped =
            self.map_error.as_ref().and_then(|map| std::panic::catch_unwind(AssertUnwindSafe(|| map(&error))).ok()?);
        Failure::new(mapped.unwrap_or_else(|| {
            format!("The server hit an internal error. Its trace has the details, under call id {}.", id.as_str())
        }))
    }
}

fn dropped() -> ErrorData {
    Failure::new("The replica stopped during this call, so its outcome is unknown.").into()
}

impl Call {
    /// What is unknown, hidden or switched off is refused here: before a claim, and before a kept reply.
    fn find(
        replica: &Arc<Replica>,
        request: Arc<Request>,
        target: Target,
        log: Option<Arc<dyn Store>>,
        depth: u8,
    ) -> Result<Arc<Self>, Failure> {
        let Target { method, name, mut arguments } = target;
        let Some(endpoint) = replica.find(&request, method, &name, &mut arguments) else {
            let shown = name.chars().take(200).collect::<String>().escape_debug().to_string();
            return Err(match method {
                Method::CallTool => Failure::new(format!("Unknown tool: {shown}")).code(ErrorCode::INVALID_PARAMS),
                Method::GetPrompt => Failure::new(format!("Unknown prompt: {shown}")).code(ErrorCode::INVALID_PARAMS),
                Method::ReadResource => Failure::new(format!("Resource not found: {shown}"))
                    .code(ErrorCode::RESOURCE_NOT_FOUND)
                    .data(serde_json::json!({"uri": name})),
            });
        };
        let arguments = endpoint.arguments.normalize(arguments);
        let store = log.unwrap_or_else(|| replica.store.clone());
        Ok(Arc::new(Self { replica: replica.clone(), request, endpoint, arguments, depth, target: name, store }))
    }

    /// The first round. Responses that come with no handle answer nothing, and never get here.
    async fn begin(self: &Arc<Self>) -> Result<Reply, ErrorData> {
        if let Err(failure) = self.endpoint.arguments.check(&self.endpoint.item, &self.arguments) {
            return self.failed(failure);
        }
        let _running = self.replica.admit_round().map_err(|failure| self.refuse(None, Refusal::Limit, failure))?;
        let round = Round::first(self.clone());
        let span = self.span(&round.id, 0);
        let running = pin!(async { self.close_first(&round, round.run().await).await }.instrument(span));
        self.replica.unless_halted(running).await.unwrap_or_else(|| Err(dropped()))
    }

    fn span(&self, id: &CallId, round: u32) -> tracing::Span {
        tracing::info_span!("round", call = id.as_str(), name = self.endpoint.item.name(), round)
    }

    pub fn expose(&self, id: &CallId, error: Error) -> Failure {
        self.replica.expose(id, error)
    }

    fn observe(&self, id: Option<&CallId>, kind: EventKind<'_>) {
        let (call, name) = (id.map(CallId::as_str), self.endpoint.item.name());
        match kind {
            EventKind::Refused(_) | EventKind::Interrupted | EventKind::TakenOver => tracing::warn!(call, name, ?kind),
            _ => tracing::debug!(call, name, ?kind),
        }
        let event =
            Event { kind, call_id: call, item: &self.endpoint.item, principal: self.request.principal.as_ref() };
        for observer in &self.replica.observers {
            if std::panic::catch_unwind(AssertUnwindSafe(|| observer(&event))).is_err() {
                tracing::error!(call, "an observer panicked");
            }
        }
    }

    fn refuse(&self, id: Option<&CallId>, reason: Refusal, failure: Failure) -> ErrorData {
        self.observe(id, EventKind::Refused(reason));
        failure.into()
    }
}
