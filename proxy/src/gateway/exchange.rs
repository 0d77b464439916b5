//! One request to the upstream. Its notifications go to the client as they come, and the client's cancellation goes to
//! it.

use std::{future::pending, pin::pin, time::Duration};

use mrtr::{Context, RawJson, RawMembers};
use mrtr_client::{Answer, Client, Error, Notification, Round};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::{Trouble, connection::Live, translate};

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
    pub live: &'a Live,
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
        let (heard, mut unsent) = mpsc::channel(MOST_UNSENT);
        let client = live.client.notifying(move |notification| _ = heard.try_send(notification));
        let (client, canceller) = match patience.outlasts_cancellation.then(|| client.cancellable()) {
            Some((client, canceller)) => (client, Some(canceller)),
            None => (client, None),
        };
        let params = translate::params(method, params, ctx, client.version());
        let (mut reply, mut cancellation) = (pin!(request(&client, method, &params)), pin!(self.cancellation()));
        let (mut deadline, mut is_cancelled) = (pin!(sleep(timeout)), false);
        let reply = loop {
            tokio::select! {
                biased;
                reply = &mut reply => break reply,
                () = &mut cancellation, if !is_cancelled => {
                    let Some(canceller) = &canceller else { return Err(Trouble::Cancelled { was_sent: true }) };
                    canceller.cancel();
                    deadline.as_mut().reset(Instant::now() + LAST_CHANCE);
                    is_cancelled = true;
                }
                () = &mut deadline, if is_cancelled || patience.is_timed => {
                    return Err(match is_cancelled {
                        true => Trouble::Cancelled { was_sent: true },
                        false => Trouble::Silent(timeout),
                    });
                }
                Some(notification) = unsent.recv() => {
                    if !is_cancelled && notification.method() == "notifications/progress" {
                        deadline.as_mut().reset(Instant::now() + timeout);
                    }
                    self.pass_on(&notification).await;
                }
            }
        };
        while let Ok(notification) = unsent.try_recv() {
            self.pass_on(&notification).await;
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

    async fn cancellation(&self) {
        self.ctx.cancelled().await;
        if self.is_only_shutting_down() {
            pending().await
        }
    }

    async fn pass_on(&self, notification: &Notification) {
        if !self.live.overhearing.takes(notification) {
            Box::pin(self.ctx.relay(notification.method(), notification.params())).await;
        }
    }
}

/// A legacy upstream may ask although it was told that nobody can answer.
async fn request(client: &Client, method: &str, params: &RawJson) -> Result<Round, Error> {
    let mut round = client.request(method, params).await?;
    while client.version().is_legacy() && !round.questions().is_empty() {
        let refusal = || Answer::fail(-32601, "Behind mrtr proxy, only a server of 2026-07-28 can ask its client.");
        round = Box::pin(round.answer(round.questions().iter().map(|_| refusal()))).await?;
    }
    Ok(round)
}
