//! A legacy upstream's questions, which it asks while its own call stays alive, or outside any call.

use std::{collections::VecDeque, future::pending, sync::Arc, time::Duration};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, OptionFuture},
};
use mrtr::{Context, Outcome, RawJson};
use mrtr_client::{Answer, Client};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::audience::Audience;

const ROOTS: &str = "roots/list";
/// How long a call waits for the upstream to ask for roots again, and for a session to give them.
const ROOTS_COME_WITHIN: Duration = Duration::from_secs(1);
/// A server may take up its roots a moment after it has got them, and nothing says when.
const ROOTS_TAKE: Duration = Duration::from_millis(250);
/// A task's client may have gone, so an earlier question holds up its call for no longer.
const TASK_IS_ASKED_FOR: Duration = Duration::from_secs(10);
/// The first and the longest pause between tries to reach a session.
const PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(2));

fn method_of(question: &RawJson) -> String {
    question.members().string("method").unwrap_or_default()
}

/// Only a person's question can be declined or dismissed. Any other gets an error.
fn unanswered(question: &RawJson, dismissal: Answer) -> Answer {
    match &*method_of(question) {
        "elicitation/create" => dismissal,
        _ => Answer::fail(-1, "The client has not answered."),
    }
}

fn unsupported() -> Answer {
    Answer::fail(-32601, "The client cannot be asked this.")
}

async fn ask(ctx: &Context, question: &RawJson) -> Answer {
    let request = question.members().retain(|key| matches!(key, "method" | "params")).to_json();
    match ctx.ask_in_place(&request).await {
        Ok(Outcome::Accepted(result)) => Answer::raw(result),
        Ok(Outcome::Declined) => unanswered(question, Answer::decline()),
        Ok(Outcome::Unsupported) => unsupported(),
        Ok(Outcome::ClientError(message)) => Answer::fail(-32603, &message),
        Ok(_) => unanswered(question, Answer::cancel()),
        Err(error) => Answer::fail(-32603, &error.to_string()),
    }
}

/// The questions that have come to one call. Its client is asked them one at a time.
pub struct Asked<'a> {
    client: &'a Client,
    ctx: &'a Context,
    questions: VecDeque<RawJson>,
    /// Asks the first.
    asking: Option<BoxFuture<'a, Answer>>,
}

impl<'a> Asked<'a> {
    pub fn new(client: &'a Client, ctx: &'a Context) -> Self {
        Self { client, ctx, questions: VecDeque::new(), asking: None }
    }

    pub fn is_empty(&self) -> bool {
        self.questions.is_empty()
    }

    pub fn add(&mut self, question: RawJson) {
        const MOST_OPEN: usize = 256;
        match self.questions.len() {
            MOST_OPEN => self.client.respond_later(&question, &Answer::fail(-32603, "Too many questions are open.")),
            _ => self.questions.push_back(question),
        }
    }

    /// The upstream no longer wants the answer to the question with this id.
    pub fn withdraw(&mut self, id: Option<RawJson>) {
        if let Some(at) = self.questions.iter().position(|question| question.get("id") == id) {
            self.questions.remove(at);
            self.asking.take_if(|_| at == 0);
        }
    }

    /// The next question that has been answered, and its answer. Cancel-safe.
    pub async fn answered(&mut self) -> (RawJson, Answer) {
        let (ctx, Some(first)) = (self.ctx, self.questions.front().cloned()) else { return pending().await };
        let answer = self.asking.get_or_insert_with(|| async move { ask(ctx, &first).await }.boxed()).await;
        self.asking = None;
        (self.questions.pop_front().expect("it has been asked"), answer)
    }

    /// For once the call has its reply. A question that named no call may be another call's of the same caller, and
    /// roots are wanted whichever call has ended.
    pub fn pass_on(&mut self) {
        self.asking = None;
        let (passed, left) = self.questions.drain(..).partition(|it| method_of(it) == ROOTS || self.client.has_calls());
        self.questions = left;
        VecDeque::into_iter(passed).for_each(|question| self.client.pass_on(question));
    }

    /// The upstream must not go on waiting.
    pub fn dismiss(&mut self) {
        self.asking = None;
        for question in self.questions.drain(..) {
            self.client.respond_later(&question, &unanswered(&question, Answer::cancel()));
        }
    }
}

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        self.dismiss();
    }
}

/// Takes the questions that come while no call is in flight, as for roots after a handshake. They go to the legacy
/// session that last used the connection, or else wait for the next call.
pub struct Desk {
    shared: Arc<Shared>,
    _attending: AbortOnDropHandle<()>,
}

struct Shared {
    client: Client,
    state: Mutex<State>,
    /// Held while a session is being asked.
    asking: tokio::sync::Mutex<()>,
    has_session: Notify,
}

#[derive(Default)]
struct State {
    session: Option<Arc<str>>,
    /// Present once the upstream has been given roots to keep, with when it should have taken them up.
    has_roots_by: Option<Instant>,
    /// Whether those were another client's.
    are_roots_outdated: bool,
}

impl Desk {
    pub fn open(client: Client, audience: Arc<Audience>) -> Self {
        let (state, asking, has_session) = Default::default();
        let shared = Arc::new(Shared { client, state, asking, has_session });
        Self { _attending: AbortOnDropHandle::new(tokio::spawn(shared.clone().attend(audience))), shared }
    }

    /// Notes who uses the connection. A task's round may have no client at all.
    pub fn note(&self, ctx: &Context) {
        let (state, session) = (&mut *self.shared.state.lock(), ctx.session());
        if state.session.as_ref() != session && !ctx.is_task() {
            (state.session, state.are_roots_outdated) = (session.cloned(), state.has_roots_by.is_some());
            self.shared.has_session.notify_one();
        }
    }

    /// Asks a call's client what has waited for it, so that the call runs with the right roots.
    pub async fn catch_up(&self, ctx: &Context) {
        let Shared { client, state, asking, .. } = &*self.shared;
        self.note(ctx);
        if std::mem::take(&mut state.lock().are_roots_outdated) | client.has_given_up_on_roots() {
            let _not_to_a_session = timeout(ROOTS_COME_WITHIN, asking.lock()).await;
            client.announce_roots().await.ok();
            _ = timeout(ROOTS_COME_WITHIN, client.has_unclaimed()).await;
        }
        while let Some(question) = client.take_unclaimed() {
            let mut asked = Asked::new(client, ctx);
            asked.add(question);
            tokio::select! {
                (question, answer) = asked.answered() => self.shared.respond(&question, &answer).await,
                () = ctx.called_off() => return asked.pass_on(),
                () = sleep(TASK_IS_ASKED_FOR), if ctx.is_task() => return asked.pass_on(),
            }
        }
        if asking.try_lock().is_err() {
            _ = timeout(ROOTS_COME_WITHIN, asking.lock()).await;
        }
        let taken_up = state.lock().has_roots_by.filter(|by| *by > Instant::now());
        OptionFuture::from(taken_up.map(sleep_until)).await;
    }
}

impl Shared {
    async fn respond(&self, question: &RawJson, answer: &Answer) {
        self.client.respond(question, answer).await.ok();
        if method_of(question) == ROOTS {
            self.state.lock().has_roots_by = Some(Instant::now() + ROOTS_TAKE);
        }
    }

    async fn attend(self: Arc<Self>, audience: Arc<Audience>) {
        let (mut changes, mut pause) = (None, PAUSES.0);
        while self.client.version().is_legacy() {
            changes = changes.or_else(|| audience.changes_of_roots().map(Box::pin));
            let unclaimed = async {
                self.client.has_unclaimed().await;
                sleep(pause).await;
            };
            let change = OptionFuture::from(changes.as_mut().map(StreamExt::next));
            tokio::select! {
                () = self.has_session.notified() => pause = PAUSES.0,
                Some(_) = change, if audience.can_be_asked(ROOTS) => drop(self.client.announce_roots().await),
                () = unclaimed => match self.ask_session(&audience).await {
                    true => pause = PAUSES.0,
                    false => pause = (pause * 2).min(PAUSES.1),
                },
            }
        }
    }

    /// Returns whether it has dealt with a question.
    async fn ask_session(&self, audience: &Audience) -> bool {
        let _asking = self.asking.lock().await;
        let (Some(question), session) = (self.client.take_unclaimed(), self.state.lock().session.clone()) else {
            return true;
        };
        if !audience.can_be_asked(&method_of(&question)) {
            self.client.respond_later(&question, &unsupported());
            return true;
        }
        let answering = session.and_then(|session| audience.listeners()?.ask(&session, &question));
        let Some(answered) = OptionFuture::from(answering).await.flatten() else {
            self.client.pass_on(question);
            return false;
        };
        let answer = answered.map_or_else(|message| Answer::fail(-32603, &message), Answer::raw);
        self.respond(&question, &answer).await;
        true
    }
}
