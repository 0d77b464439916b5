//! Joins a request to its item's code, and hands the two to the layers below as a job.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;

use super::{Offer, Target, offer::Found, results::to_wire};
use crate::{
    call::{self, Reached, Resume},
    context::{Context, Host},
    driver::{Actor, Driver, Job, Part, Trouble},
    ending::NoRoom,
    error::{Error, Failure, Result},
    items::Endpoint,
    json::RawJson,
    log::{CallId, Handle, format::Method},
    protocol::Capability,
    replay::Client,
    reply::{Final, Reply},
    runner::{Code, Renew, Round},
    storage::{deadline, trouble},
    subject::Subject,
    trace::TraceContext,
    upstream::Purpose,
};

impl Offer<'_> {
    /// Serves one request of a modern call. Dropping this stops no round that has started.
    pub async fn call(self, target: Target, resume: Option<Resume>) -> Reply {
        let reached = match self.is_for_wait_tool(&target).await {
            true => match Box::pin(self.call_wait_tool(target, resume)).await {
                Reached::Task(mut poll) => Box::pin(poll.wait()).await,
                refusal => refusal,
            },
            false => match self.find_for(target, resume.as_ref()).await {
                Ok((endpoint, subject)) => self.serve(endpoint, subject, resume).await,
                Err(failure) => Final::Error(failure.into()).into(),
            },
        };
        reached.reply().await
    }

    /// A handle does not name its call's revision, so that is read if the tool has several.
    async fn find_for(self, target: Target, resume: Option<&Resume>) -> Result<Found, Failure> {
        let has_several =
            || target.method == Method::CallTool && self.replica.catalog.read().has_older_revisions(&target.name);
        let Some(handle) = resume.filter(|_| has_several()).and_then(|resume| Handle::parse(&resume.handle)) else {
            return self.start_and_find(target, resume.is_none(), None).await;
        };
        self.replica.ensure_started().await?;
        match Box::pin(Driver::load(&self.replica.env, handle.address(), Part::Card, Actor::Nobody, deadline())).await {
            Ok(call) => self.start_and_find(target, false, Some(&call.summary().revision)).await,
            Err(Trouble::Store(error)) => Err(Failure::new(format!(
                "{} This request ran nothing. Send it again with the same requestState.",
                trouble(&error)
            ))),
            Err(_) => self.start_and_find(target, false, None).await,
        }
    }

    pub(super) async fn start_and_find(
        self,
        target: Target,
        is_new_call: bool,
        revision: Option<&Option<String>>,
    ) -> Result<Found, Failure> {
        self.replica.ensure_started().await?;
        let relayed = match &self.replica.upstream {
            Some(upstream) => {
                let purpose = if is_new_call { Purpose::NewCall } else { Purpose::Answer };
                Box::pin(self.find_upstream(upstream, target.method, &target.name, purpose)).await?
            }
            None => None,
        };
        self.find(target, relayed, revision)
    }

    pub(super) async fn serve(self, endpoint: Arc<Endpoint>, subject: Arc<Subject>, resume: Option<Resume>) -> Reached {
        if !subject.terms.is_task() {
            return self.serve_here(endpoint, subject, resume).await;
        }
        // A task's call is served in a spawned task. Otherwise a client that disconnected between its approval and the
        // task's first round would leave a task that nobody has started, and whose id nobody has.
        let (replica, request) = (self.replica.clone(), self.request.clone());
        let serving = tokio::spawn(Box::pin(async move {
            Offer { replica: &replica, request: &request }.serve_here(endpoint, subject, resume).await
        }));
        serving.await.unwrap_or_else(|_| Final::Error(Failure::from(NoRoom::ShuttingDown).into()).into())
    }

    async fn serve_here(self, endpoint: Arc<Endpoint>, subject: Arc<Subject>, resume: Option<Resume>) -> Reached {
        let serving = async {
            let reached = match resume {
                // The arguments need no check: they are the first round's, or the handle is refused.
                Some(resume) => Box::pin(call::resume(self.code(endpoint, subject, true), self.request, resume)).await,
                None => match endpoint.arguments.check(&subject.terms.item, &subject.arguments) {
                    Ok(()) => call::begin(self.code(endpoint, subject, false), self.request).await,
                    Err(failure) => Final::of_failure(&subject, failure).into(),
                },
            };
            if let Reached::Task(poll) = reached { Reached::Task(Box::pin(poll.start()).await) } else { reached }
        };
        // A runner catches its handler's panics. This catches the others, such as one in the user's `Deserialize`,
        // which would leave the client without a response.
        AssertUnwindSafe(serving).catch_unwind().await.unwrap_or_else(|panic| {
            Final::Error(self.replica.env.reporter.expose(&CallId::fresh(), Error::from_panic(&*panic)).into()).into()
        })
    }

    pub(super) fn client(self) -> Client {
        let Self { replica, request } = self;
        Client {
            version: request.version,
            capabilities: Capability::ALL.into_iter().filter(|each| replica.supports(request, *each)).collect(),
            has_principal: request.principal.is_some(),
            may_open_pages: request.principal.is_some() || replica.anonymous_urls,
            relayed: replica.env.is_proxy.then(|| self.context().relayable_capabilities()),
        }
    }

    pub(super) fn code(self, endpoint: Arc<Endpoint>, subject: Arc<Subject>, is_resuming: bool) -> Code {
        let is_provisional = is_resuming && subject.terms.item.is_proxied && subject.terms.method() == Method::CallTool;
        let renew = is_provisional.then(|| self.renewal(&subject));
        self.code_with(endpoint, subject, is_resuming, renew)
    }

    pub(super) fn code_with(
        self,
        endpoint: Arc<Endpoint>,
        subject: Arc<Subject>,
        is_resuming: bool,
        renew: Option<Renew>,
    ) -> Code {
        let (replica, request, client) = (self.replica.clone(), self.request.clone(), self.client());
        let (env, principal, client_gone) = (replica.env.clone(), request.principal.clone(), request.cancel.clone());
        let (is_same_for_all, trace) = (self.is_same_for_all(), TraceContext::in_meta(&request.meta));
        let program = Arc::new(move |round: Arc<Round>| {
            let (mut request, mut subject) = (request.clone(), round.job.subject.clone());
            // A task is not cancelled when its client leaves. It has the `_meta` of the request that starts its round.
            if round.is_task() {
                if subject.written.is_some()
                    && let Some(written) = &mut Arc::make_mut(&mut subject).written
                {
                    written.params = written.params.with("_meta", request.meta.text().parse::<RawJson>().ok());
                }
                request = request.cancelled_by(round.stop.clone()).into();
            }
            let (endpoint, context) = (endpoint.clone(), Context::new(replica.clone(), request, Some(round.clone())));
            async move {
                if round.only_screens {
                    Box::pin(endpoint.plan.run_guards(&context, &subject)).await?;
                    return Ok(Final::empty(false));
                }
                if subject.terms.is_task() && !round.is_task() {
                    Box::pin(endpoint.plan.run_resolvers(&context, &subject)).await?;
                    return round.pause().await;
                }
                let returned = endpoint.plan.run(&endpoint.handler, &context, &subject).await?;
                Ok(to_wire(returned, &endpoint, &subject, round.number == 0, is_same_for_all))
            }
            .boxed()
        });
        let is_provisional = renew.is_some();
        let job = Arc::new(Job { env, subject, principal, client, is_resuming, is_provisional, client_gone, trace });
        Code { job, program, renew }
    }
}
