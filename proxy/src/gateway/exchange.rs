//! One request to the upstream. Its notifications and questions go to the client as they come, and the client's
//! cancellation goes to it.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use futures::FutureExt;
use mrtr::{Context, RawMembers};
use mrtr_client::{Answer, Canceller, Notification, Round};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::{Trouble, live::Live, questions::Asked, translate};

/// How long the reply to a cancelled request is still listened for.
const LAST_CHANCE: Duration = Duration::from_secs(3);

/// A client that falls this far behind loses notifications, and still gets its reply.
const MOST_UNSENT: usize = 1024;

#[derive(Clone, Copy)]
pub struct Patience {
    /// Whether the upstream's silence ends it. That of a tool that a rule has made a task does not.
    pub is_timed: bool,
    /// Many servers run on when they are cancelled. For a call whose reply is kept, that reply is worth a short wait.
    pub outlasts_cancellation: bool,
}

impl Patience {
    pub const USUAL: Self = Self { is_timed: true, outlasts_cancellation: false };
}

pub struct Exchange<'a> {
    pub live: &'a Arc<Live>,
    pub ctx: &'a Context,
    pub patience: Patience,
    pub timeout: Duration,
}

impl Exchange<'_> {
    pub async fn send(&self, method: &str, params: &RawMembers<'_>) -> Result<Round, Trouble> {
        let Self { live, ctx, patience, timeout } = *self;
        if let Some(level) = ctx.log_level() {
            Box::pin(live.lower_log_level(level)).await;
        }
        if ctx.is_cancelled() && !self.is_only_shutting_down() {
            return Err(Trouble::Cancelled { was_sent: false });
        }
        if live.client.version().is_legacy() && ctx.call_id().is_some() {
            Box::pin(live.desk.catch_up(ctx)).await;
        }
        let (heard, mut unsent) = mpsc::channel(MOST_UNSENT);
        let (client, canceller) =
            live.client.notifying(move |notification| _ = heard.try_send(notification)).cancellable();
        let params = translate::params(method, params, ctx, client.version());
        let (mut next, mut cancellation) =
            (client.request(method, &params).boxed(), pin!(self.cancellation(&canceller)));
        let (mut deadline, mut is_cancelled, mut asked) = (pin!(sleep(timeout)), false, Asked::new(&client, ctx));
        let mut unanswered = Unanswered { live: Some(live), until: deadline.deadline() };
        let reply = loop {
            tokio::select! {
                biased;
                () = &mut cancellation, if !is_cancelled => {
                    asked.dismiss();
                    if !patience.outlasts_cancellation || !canceller.has_sent() {
                        return Err(Trouble::Cancelled { was_sent: canceller.has_sent() });
                    }
                    canceller.cancel();
                    deadline.as_mut().reset(Instant::now() + LAST_CHANCE);
                    is_cancelled = true;
                }
                round = &mut next => match round {
                    // The request is read on while its question is open, since the upstream may go on without the
                    // answer.
                    Ok(round) if client.version().is_legacy() && !round.questions().is_empty() => {
                        self.flush(&mut unsent, &mut asked).await;
                        asked.add(round.questions()[0].request().clone());
                        if is_cancelled {
                            asked.dismiss();
                        }
                        next = async move { round.answer([Answer::silent()]).await }.boxed();
                    }
                    reply => break reply,
                },
                () = &mut deadline, if is_cancelled || (patience.is_timed && asked.is_empty()) => {
                    return Err(match is_cancelled {
                        true => Trouble::Cancelled { was_sent: true },
                        false => Trouble::Silent { time: timeout, was_sent: canceller.has_sent() },
                    });
                }
                (question, answer) = asked.answered() => {
                    client.respond(&question, &answer).await.map_err(|error| live.note(error)).ok();
                    deadline.as_mut().reset(Instant::now() + timeout);
                }
                Some(notification) = unsent.recv() => {
                    let is_a_sign_of_life = !asked.is_empty() || notification.method() == "notifications/progress";
                    if !is_cancelled && is_a_sign_of_life {
                        deadline.as_mut().reset(Instant::now() + timeout);
                    }
                    self.pass_on(&notification, &mut asked).await;
                }
            }
        };
        unanswered.live = None;
        self.flush(&mut unsent, &mut asked).await;
        if live.overhearing.audience.is_one_callers() {
            asked.pass_on();
        }
        match reply {
            Err(_) if is_cancelled => Err(Trouble::Cancelled { was_sent: true }),
            reply => reply.map_err(|error| live.note(error)),
        }
    }

    /// A task is told of a shutdown as of a cancellation. To pass that on would stop an approved call that has until
    /// the shutdown's deadline to finish.
    fn is_only_shutting_down(&self) -> bool {
        self.ctx.is_task() && self.ctx.is_shutting_down()
    }

    /// A request that has been sent goes on if a legacy client's connection merely breaks.
    async fn cancellation(&self, canceller: &Canceller) {
        self.ctx.cancelled().await;
        if canceller.has_sent() {
            self.ctx.called_off().await;
        }
        if self.is_only_shutting_down() {
            pending().await
        }
    }

    async fn flush(&self, unsent: &mut mpsc::Receiver<Notification>, asked: &mut Asked<'_>) {
        while let Ok(notification) = unsent.try_recv() {
            self.pass_on(&notification, asked).await;
        }
    }

    async fn pass_on(&self, notification: &Notification, asked: &mut Asked<'_>) {
        if notification.method() == "notifications/cancelled" {
            asked.withdraw(notification.params().and_then(|params| params.get("requestId")));
        } else if !self.live.overhearing.takes(notification) {
            Box::pin(self.ctx.relay(notification.method(), notification.params())).await;
        }
    }
}

/// Has the upstream looked into if the request is left without a reply, in whatever way.
struct Unanswered<'a> {
    live: Option<&'a Arc<Live>>,
    /// When the request would time out.
    until: Instant,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let (Some(live), Ok(_)) = (self.live, tokio::runtime::Handle::try_current()) {
            live.suspect(self.until);
        }
    }
}
