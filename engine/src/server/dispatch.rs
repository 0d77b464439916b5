//! Joins a request to its item's code, and hands the two to the layers below as a job.

use std::{any::Any, panic::AssertUnwindSafe, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use rmcp::model::{CacheScope, GetPromptResult, ReadResourceResult};

use super::{Follower, Offer, Replica, Target, offer::Found};
use crate::{
    call::{Reached, Resume},
    content::ResourceContent,
    context::{Context, Host},
    ending::NoRoom,
    error::{Error, Failure, Result},
    fleet::hub::Hub,
    items::{Endpoint, Returned},
    json::RawMembers,
    log::{CallId, Handle, format::Method},
    protocol::Capability,
    replay::Client,
    reply::{CallResult, Final, Reply},
    request::Request,
    runner::{Job, Round},
    storage::Logs,
    subject::Subject,
    trace::TraceContext,
};

/// What has come of a request so far.
pub(super) enum Served {
    Reply(Reply),
    Task(Box<Follower>),
}

impl Offer<'_> {
    /// Serves one request of a modern call. Dropping this stops no round that has started.
    pub async fn call(self, target: Target, resume: Option<Resume>) -> Reply {
        let served = match self.is_for_wait_tool(&target).await {
            true => self
                .call_wait_tool(target, resume)
                .map_or_else(|refusal| Served::Reply((*refusal).into()), Served::Task),
            false => match self.start_and_find(target, resume.is_none()).await {
                Ok((endpoint, subject)) => self.serve(endpoint, subject, resume, self.replica.env.logs.clone()).await,
                Err(failure) => return Final::Error(failure.into()).into(),
            },
        };
        match served {
            Served::Reply(reply) => reply,
            Served::Task(mut follower) => Box::pin(follower.reply()).await,
        }
    }

    pub(super) async fn start_and_find(self, target: Target, is_new_call: bool) -> Result<Found, Failure> {
        self.replica.ensure_started().await?;
        let relayed = match &self.replica.upstream {
            Some(upstream) => Box::pin(self.find_upstream(upstream, target.method, &target.name, is_new_call)).await?,
            None => None,
        };
        self.find(target, relayed)
    }

    pub(super) async fn serve(
        self,
        endpoint: Arc<Endpoint>,
        subject: Arc<Subject>,
        resume: Option<Resume>,
        logs: Arc<dyn Logs>,
    ) -> Served {
        if !subject.terms.is_task() {
            return self.serve_here(endpoint, subject, resume, logs).await;
        }
        // In a task of its own. Otherwise a client that left between its approval and the task's first round
        // would leave a task that nobody has started, and whose id nobody has.
        let (replica, request) = (self.replica.clone(), self.request.clone());
        let serving = tokio::spawn(Box::pin(async move {
            Offer { replica: &replica, request: &request }.serve_here(endpoint, subject, resume, logs).await
        }));
        serving.await.unwrap_or_else(|_| Served::Reply(Final::Error(Failure::from(NoRoom::ShuttingDown).into()).into()))
    }

    async fn serve_here(
        self,
        endpoint: Arc<Endpoint>,
        subject: Arc<Subject>,
        resume: Option<Resume>,
        logs: Arc<dyn Logs>,
    ) -> Served {
        let (calls, terms) = (&self.replica.calls, subject.terms.clone());
        let serving = async {
            match resume {
                // The arguments need no check: they are the first round's, or the handle is refused.
                Some(resume) => {
                    Box::pin(calls.resume(self.job(endpoint, subject, true).into(), logs, self.request, resume)).await
                }
                None => match endpoint.arguments.check(&subject.terms.item, &subject.arguments) {
                    Ok(()) => calls.begin(self.job(endpoint, subject, false).into(), logs, self.request).await,
                    Err(failure) => Final::of_failure(&subject, failure).into(),
                },
            }
        };
        // A runner catches its handler's panics. This is for the rest, such as one in the user's
        // `Deserialize`, after which the client would get no response.
        let reached = AssertUnwindSafe(serving).catch_unwind().await.unwrap_or_else(|panic| {
            Final::Error(self.replica.env.reporter.expose(&CallId::fresh(), Error::from_panic(&*panic)).into()).into()
        });
        match reached {
            Reached::Reply(reply) => Served::Reply(reply),
            Reached::Task(arrival) => Served::Task(Box::pin(Follower::of_call(self, &terms, arrival)).await),
        }
    }

    pub(super) fn client(self) -> Client {
        let Self { replica, request } = self;
        Client {
            version: request.version,
            capabilities: Capability::ALL.into_iter().filter(|each| replica.supports(request, *each)).collect(),
            has_principal: request.principal.is_some(),
            may_open_pages: request.principal.is_some() || replica.anonymous_urls,
        }
    }

    pub(super) fn job(self, endpoint: Arc<Endpoint>, subject: Arc<Subject>, is_resuming: bool) -> Job {
        let (replica, request, client) = (self.replica.clone(), self.request.clone(), self.client());
        let (env, principal) = (replica.env.clone(), request.principal.clone());
        let mark = subject.terms.notices_repeats.then(|| Arc::new(env.marks.of(principal.as_ref(), &subject)));
        let is_same_for_all = self.is_same_for_all();
        let trace = TraceContext::in_meta(&request.meta);
        let program = Box::new(move |round: Arc<Round>| {
            let (endpoint, context) =
                (endpoint.clone(), Context::new(replica.clone(), request.clone(), Some(round.clone())));
            async move {
                let subject = &round.job.subject;
                if round.only_screens {
                    Box::pin(endpoint.plan.run_guards(&context, subject)).await?;
                    return Ok(Final::empty(false));
                }
                if round.job.precedes_task() {
                    Box::pin(endpoint.plan.run_resolvers(&context, subject)).await?;
                    return round.pause().await;
                }
                let returned = endpoint.plan.run(&endpoint.handler, &context, subject).await?;
                Ok(to_wire(returned, &endpoint, subject, round.number == 0, is_same_for_all))
            }
            .boxed()
        });
        Job { env, subject, principal, client, is_resuming, mark, task: None, trace, program }
    }
}

fn complete_contents(contents: Vec<ResourceContent>, subject: &Subject) -> impl Iterator<Item = ResourceContent> {
    contents.into_iter().map(|content| content.or(&subject.target, subject.terms.item.mime_type()))
}

fn to_wire(
    returned: Returned,
    endpoint: &Endpoint,
    subject: &Subject,
    is_first_round: bool,
    is_same_for_all: bool,
) -> Final {
    match returned {
        Returned::Tool(result) => Final::Result(result.into()),
        Returned::Raw(result) if subject.terms.method() == Method::ReadResource => {
            let members = result.members();
            let is_public = is_first_round && is_same_for_all && members.text("cacheScope") == Some(r#""public""#);
            let ttl_ms = members.get("ttlMs").filter(|_| is_first_round).unwrap_or_else(|| 0.into());
            let members =
                members.with("ttlMs", ttl_ms).with("cacheScope", if is_public { "public" } else { "private" });
            Final::Result(members.to_json().into())
        }
        Returned::Raw(result) if result.is_object() => Final::Result(result.into()),
        Returned::Raw(_) => Final::Result(RawMembers::default().to_json().into()),
        Returned::Prompt(messages) => {
            let mut result = GetPromptResult::new(messages.into_iter().map(|message| message.0).collect());
            result.description = subject.terms.item.description().map(Into::into);
            Final::Result(CallResult::success(&result))
        }
        Returned::Resource(contents) => {
            let contents = complete_contents(contents, subject).map(ResourceContent::into_wire);
            let mut result = ReadResourceResult::new(contents.collect());
            // After the first round the contents depend on someone's answer, so they may not be cached.
            let is_public = is_first_round && is_same_for_all && !endpoint.plan.sees_caller;
            result.cache_scope = Some(if is_public { CacheScope::Public } else { CacheScope::Private });
            result.ttl_ms = Some(if is_first_round { endpoint.cache_ms } else { 0 });
            Final::Result(CallResult::success(&result))
        }
    }
}

impl Host for Replica {
    fn states(&self) -> Box<dyn Iterator<Item = &(dyn Any + Send + Sync)> + '_> {
        Box::new(self.states.iter().chain(self.lifecycle.states()).map(|state| &**state))
    }

    fn supports(&self, request: &Request, capability: Capability) -> bool {
        let about = |key| request.client()[key].as_str().unwrap_or_default();
        let mut ignored = self.ignored_capabilities.iter().filter(|(ignored, _)| *ignored == capability);
        request.answerable
            && capability.is_in(request.declared(), request.version)
            && !ignored.any(|(_, applies)| applies(about("name"), about("version")))
    }

    fn hub(&self) -> &Hub {
        &self.hub
    }

    fn is_shutting_down(&self) -> bool {
        self.env.admission.closing().is_cancelled()
    }

    fn read_resource<'a>(
        self: Arc<Self>,
        reader: &'a Context,
        uri: &'a str,
    ) -> BoxFuture<'a, Result<Vec<ResourceContent>>> {
        Box::pin(async move {
            let offer = Offer { replica: &self, request: &reader.request };
            let target = Target { method: Method::ReadResource, name: uri.into(), arguments: Default::default() };
            let (endpoint, subject) = offer.find(target, None).map_err(Failure::into_error)?;
            endpoint.arguments.check(&subject.terms.item, &subject.arguments).map_err(Failure::into_error)?;
            // A completion has no round, so its read gets one that is never stored.
            let unstored = |_| {
                Arc::new(Round::first(offer.job(endpoint.clone(), subject.clone(), false).into(), &Handle::fresh()))
            };
            let round = reader.round().cloned().unwrap_or_else(unstored);
            let (endpoint, subject) = (&endpoint, &subject);
            let code = |context| async move { endpoint.plan.run(&endpoint.handler, &context, subject).await };
            match reader.read_in(round, subject.terms.clone(), uri, code).await? {
                Returned::Resource(contents) => Ok(complete_contents(contents, subject).collect()),
                _ => unreachable!("a resource returns contents"),
            }
        })
    }
}
