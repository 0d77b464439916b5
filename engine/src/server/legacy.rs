//! A whole call of a legacy client, whose rounds the transport plays on one request.

use std::{future::pending, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use tokio::{runtime, task::JoinHandle, time::timeout};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Offer, Replica, Target, task::keyed};
use crate::{
    admission::StreamPlace,
    call::{Poll, Reached, Resume},
    driver::{Actor, Driver, Part},
    ending::{Addressee, Cause, Ending, Interruption, Ran},
    fleet::{POLL, hub::Watch},
    json,
    log::{Handle, format::Summary},
    machine::{Input, Response, Then, Visit},
    principal::Principal,
    reply::{Final, Reply},
    request::Request,
    storage::{BRIEFLY, deadline},
    subject::Subject,
};

/// A legacy client's call. It can be dropped at any point: a running round goes on, and the call then ends at its next
/// question unless it is a task.
#[doc(hidden)]
#[expect(missing_debug_implementations)]
pub struct LegacyCall<'a> {
    replica: &'a Arc<Replica>,
    request: Arc<Request>,
    /// The call's subject without its arguments. It is known once the call has had a round.
    subject: Option<Subject>,
    /// The arguments are kept as text, since parsed values can take a hundred times the memory and the call may wait
    /// long.
    arguments: String,
    /// Present while the call waits for this request's answers.
    waiting: Option<Waiting>,
    /// What had run when it last asked.
    ran: Ran,
    /// How long each question waits, if that is not its item's time to live.
    within: Option<Duration>,
    stream: Option<StreamPlace>,
    /// The handle of a question that a running round has asked, and may go on without.
    in_place: Option<Handle>,
    /// Present once the call has led to a task, which then has all the questions.
    task: Option<Box<Poll>>,
}

struct Waiting {
    handle: Handle,
    /// Hears when an operator ends the call.
    bus: Arc<Watch>,
    /// A shutdown waits until the call has been ended.
    _awaited: TaskTrackerToken,
}

impl Drop for LegacyCall<'_> {
    fn drop(&mut self) {
        if runtime::Handle::try_current().is_ok() {
            self.abandon();
        }
    }
}

impl<'a> LegacyCall<'a> {
    pub fn new(Offer { replica, request }: Offer<'a>) -> Self {
        let (subject, arguments, waiting, stream, task) = Default::default();
        Self {
            replica,
            request: request.clone(),
            subject,
            arguments,
            waiting,
            ran: Ran::Nothing,
            within: None,
            in_place: None,
            stream,
            task,
        }
    }

    fn offer(&self) -> Offer<'_> {
        Offer { replica: self.replica, request: &self.request }
    }

    pub async fn begin(&mut self, target: Target) -> Reply {
        if !self.offer().is_for_wait_tool(&target).await {
            return self.round(target, None).await;
        }
        let reached = Box::pin(self.offer().call_wait_tool(target, None)).await;
        self.follow(reached).await
    }

    /// Waits for the task, if the request has reached one.
    async fn follow(&mut self, reached: Reached) -> Reply {
        let Reached::Task(mut poll) = reached else { return reached.reply().await };
        (self.arguments, self.stream, self.waiting) = (String::new(), None, None);
        self.task.take().into_iter().for_each(|mut earlier| poll.take_place_of(&mut earlier));
        let reached = Box::pin(self.task.insert(poll).wait()).await;
        (self.within, self.in_place) = match reached {
            Reached::Questions { handle, within, is_in_place, .. } => (within, is_in_place.then_some(handle)),
            _ => (None, None),
        };
        reached.reply().await
    }

    pub async fn resume(&mut self, mut resume: Resume) -> Reply {
        let Some(task) = &self.task else {
            let Subject { terms, target, .. } = self.subject();
            let arguments = serde_json::from_str(&self.arguments).unwrap_or_default();
            return self.round(Target { method: terms.method(), name: target.clone(), arguments }, Some(resume)).await;
        };
        // A timeout is not recorded as a refusal, since the task's question can still be answered by a later request.
        // A deadline of the question's own is the machine's to record.
        if resume.times_out || resume.responses.iter().any(|(_, response)| matches!(response, Response::TimedOut)) {
            if self.within.is_none() {
                return leave_question(task, &Interruption::TimedOut).into();
            }
            resume.responses.clear();
        }
        let handle = Handle::parse(&resume.handle).expect("the handle is the engine's own");
        // The task is found afresh, since the request now has the scopes that came with the answer.
        let visit = Visit { responses: keyed(resume.responses, handle), ..Visit::default() };
        let reached = Box::pin(self.offer().wait_for(task.id(), visit)).await;
        self.follow(reached).await
    }

    /// Gives later rounds the scopes and groups of the request that brought an answer. The identity stays the same.
    pub fn renew_principal(&mut self, renew: impl FnOnce(&Principal) -> Option<Principal>) {
        if let Some(renewed) = self.request.principal.as_ref().and_then(renew) {
            self.request = Arc::new(self.request.renewed(renewed));
        }
    }

    fn subject(&self) -> &Subject {
        self.subject.as_ref().expect("a call that has asked has had a round")
    }

    async fn round(&mut self, target: Target, resume: Option<Resume>) -> Reply {
        let env = &self.replica.env;
        // Taken before the round runs. Otherwise a shutdown could finish between the round's question and this call's
        // turn to withdraw it.
        let awaited = env.admission.delay_shutdown();
        let revision = self.subject.as_ref().map(|earlier| &earlier.terms.revision);
        let (endpoint, subject) = match self.offer().start_and_find(target, resume.is_none(), revision).await {
            Ok(found) => found,
            Err(failure) if self.ran == Ran::Nothing => {
                return self.leave(Final::Error(failure.into())).await.into();
            }
            Err(failure) => return self.end(Cause::Denied(failure)).await.into(),
        };
        // The engine would refuse the handle with a message about `requestState`, which a legacy client has never seen.
        let has_changed = self.subject.as_ref().is_some_and(|earlier| earlier.terms.revision != subject.terms.revision);
        if has_changed && !subject.terms.item.is_proxied {
            return self.end(Cause::ItemChanged).await.into();
        }
        self.subject = Some(Subject::bare(subject.terms.clone(), subject.target.clone()));
        self.arguments = json::text(&subject.arguments);
        let (handle, requests) = match self.offer().serve(endpoint, subject, resume).await {
            Reached::Questions { handle, requests, ran, within, is_in_place } => {
                (self.ran, self.within, self.in_place) = (ran, within, is_in_place.then_some(handle));
                (handle, requests)
            }
            // A request that was turned away leaves the call waiting, and nobody else can go on with it.
            Reached::Final(reply) if reply.is_failure() => return self.leave(reply).await.into(),
            reached => {
                self.waiting = None;
                drop(awaited);
                return self.follow(reached).await;
            }
        };
        let bus = self.waiting.take().map_or_else(|| env.hub.watch(handle.address().key()).into(), |it| it.bus);
        self.waiting = Some(Waiting { handle, bus, _awaited: awaited });
        match self.stream.take().map_or_else(|| env.admission.stream(self.request.principal.as_ref()), Ok) {
            Ok(stream) => self.stream = Some(stream),
            Err(no_room) => return self.end(Cause::NoRoomToAsk(no_room)).await.into(),
        }
        Reply::InputRequired { handle: handle.to_text(), requests }
    }

    /// How long each question waits for its answer.
    pub fn ttl(&self) -> Duration {
        let subject = self.task.as_ref().map_or_else(|| self.subject(), |task| &task.code().job.subject);
        self.within.unwrap_or(subject.terms.ttl)
    }

    /// Ends when a question that is sent now has waited long enough, or is no longer open.
    pub fn end_of_wait(&self) -> impl Future<Output = Interruption> + use<> {
        let (env, timeout) = (self.replica.env.clone(), tokio::time::sleep(self.ttl()));
        let hurried_by_a_test = OptionFuture::from(env.crash_hook.get().map(|hook| hook.question_timeout()));
        let (in_place, watch) = (self.in_place, |handle: Handle| env.hub.watch(handle.address().key()).into());
        let waiting = self.waiting.as_ref().map(|waiting| (waiting.handle, waiting.bus.clone()));
        let waiting = waiting.or_else(|| in_place.map(|handle| (handle, watch(handle))));
        let closed = async move {
            let Some((handle, bus)) = waiting else { return pending().await };
            loop {
                // A running round may have gone on before the watch began.
                if in_place.is_some() {
                    bus.changed(POLL).await
                } else {
                    bus.signalled().await
                }
                let call = Box::pin(Driver::load(&env, handle.address(), Part::Card, Actor::Nobody, deadline())).await;
                let has_gone_on =
                    |call: &Summary| in_place.is_some() && !(call.state.is_asking && call.state.round == handle.round);
                if call.is_ok_and(|call| call.summary().is_done() || has_gone_on(call.summary())) {
                    return;
                }
            }
        };
        async {
            tokio::select! {
                biased;
                Some(()) = hurried_by_a_test => Interruption::TimedOut,
                () = timeout => Interruption::TimedOut,
                () = closed => Interruption::Ended,
            }
        }
    }

    /// Ends a call whose question is open, or only the wait for its task.
    pub async fn interrupt(mut self, why: Interruption) -> Final {
        match &self.task {
            Some(task) => leave_question(task, &why),
            None => self.end(Cause::Interrupted(why)).await,
        }
    }

    /// Starts to end the call if it has a question open, which only this request could have answered. If the store
    /// fails, the waker ends it later. Its task gives the call, if that has been ended here.
    fn abandon(&mut self) -> Option<JoinHandle<Option<Option<Driver>>>> {
        let (Waiting { handle, _awaited: awaited, .. }, env) = (self.waiting.take()?, self.replica.env.clone());
        Some(self.replica.env.admission.spawn(async move {
            let _awaited = awaited;
            let mut call = Driver::load(&env, handle.address(), Part::Whole, Actor::Nobody, deadline()).await.ok()?;
            matches!(call.apply(Input::Abandon(handle.round)).await, Ok(Then::Done)).then_some(call)
        }))
    }

    /// Ends the call if it is waiting, and adds to its last reply what that has undone.
    async fn leave(&mut self, reply: Final) -> Final {
        let Ok(Some(Ok(Some(Some(mut call))))) = timeout(BRIEFLY, OptionFuture::from(self.abandon())).await else {
            return reply;
        };
        self.request.cancel.run_until_cancelled(Box::pin(call.wait_for_undos())).await;
        reply.followed_by(call.summary().undo_report())
    }

    async fn end(&mut self, cause: Cause) -> Final {
        let (subject, version) = (self.subject(), self.request.version);
        let addressee = Addressee { subject, version, call: None, is_resuming: true, has_run_a_round: true };
        let reply = Ending { cause, ran: self.ran.clone() }.tell(&addressee);
        self.leave(reply).await
    }
}

/// Ends a legacy request whose question stays open in its task.
fn leave_question(task: &Poll, why: &Interruption) -> Final {
    task.pending(Some(format!("{}. The question will be asked again.", why.to_string().trim_end_matches('.'))))
}
