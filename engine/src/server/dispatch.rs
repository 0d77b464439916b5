//! Joins a request to its item's code, and hands the two to the layers below as a job.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;

use super::{Follower, Offer, Target, offer::Found, results::to_wire};
use crate::{
    call::{Reached, Resume},
    context::{Context, Host},
    ending::NoRoom,
    error::{Error, Failure, Result},
    items::Endpoint,
    log::CallId,
    protocol::Capability,
    replay::Client,
    reply::{Final, Reply},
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
        // A task's call is served in a spawned task. Otherwise a client that disconnected between its approval and the
        // task's first round would leave a task that nobody has started, and whose id nobody has.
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
        // A runner catches its handler's panics. This catches the others, such as one in the user's `Deserialize`,
        // which would leave the client without a response.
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
