//! Plays the modern client's part for a legacy one: runs a round, asks each question on the call's
//! own stream, and resumes with the answers. So one engine loop serves both eras.

use std::{
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use mrtr_engine::{
    __private::{
        serving::{Final, InputRequests, Interruption, KEEP_ALIVE, LegacyCall, Offer, Reply, Response, Resume, Target},
        sharing::SessionQuestion,
    },
    Principal, ProtocolVersion,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{sync::mpsc::Receiver, time::timeout};

use crate::{lower, message::Question};

type Responses = Vec<(String, Response)>;

/// A legacy client, while its request is open.
pub trait Askable: Sync {
    /// Sends a question, and withdraws it if `interruption` ends before its response comes.
    fn ask(
        &self,
        question: Question,
        interruption: impl Future<Output = Interruption> + Send,
    ) -> impl Future<Output = Heard> + Send;

    /// Resolves when the client's session is gone, so that the client is still connected but can no longer answer.
    fn session_lost(&self) -> impl Future<Output = ()> + Send;
}

impl<C: Askable + Send> Askable for Arc<C> {
    fn ask(
        &self,
        question: Question,
        interruption: impl Future<Output = Interruption> + Send,
    ) -> impl Future<Output = Heard> + Send {
        C::ask(self, question, interruption)
    }

    fn session_lost(&self) -> impl Future<Output = ()> + Send {
        C::session_lost(self)
    }
}

/// What a request is allowed.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rights {
    scopes: Vec<String>,
    groups: Vec<String>,
}

impl Rights {
    pub fn of(who: &Principal) -> Self {
        Self { scopes: who.scopes().map(Into::into).collect(), groups: who.groups().map(Into::into).collect() }
    }

    /// The same identity with these in place of its own, if they differ.
    fn give(self, who: &Principal) -> Option<Principal> {
        let identity = who.client().into_iter().fold(Principal::new(who.user()), Principal::with_client);
        let identity = who.tenant().into_iter().fold(identity, Principal::with_tenant);
        (self != Self::of(who)).then(|| identity.with_scopes(self.scopes).with_groups(self.groups))
    }
}

#[derive(Debug)]
pub enum Heard {
    /// The client's response. If it came in an HTTP request of its own, the scopes and groups of that request come with
    /// it.
    Response(Response, Option<Rights>),
    Nothing(Interruption),
}

pub async fn call(offer: Offer<'_>, client: &impl Askable, target: Target) -> Final {
    let mut bridge = Bridge { offer, client, call: LegacyCall::new(offer), page_timeout: None };
    // Each round is boxed, so that a call holds none of that memory while it waits.
    let mut reply = Box::pin(bridge.call.begin(target)).await;
    loop {
        let (handle, requests) = match reply {
            Reply::Final(reply) => return reply,
            Reply::InputRequired { handle, requests } => (handle, requests),
            Reply::Task(_) => unreachable!("a legacy client is given no task"),
        };
        let heard = match requests.is_empty() {
            true => bridge.await_pages().await.map(|times_out| (Vec::new(), times_out)),
            false => bridge.ask_in_turn(requests).await.map(|responses| (responses, false)),
        };
        let (responses, times_out) = match heard {
            Ok(heard) => heard,
            Err(Interruption::Ended) => (Vec::new(), false),
            Err(why) => return Box::pin(bridge.call.interrupt(why)).await,
        };
        reply = Box::pin(bridge.call.resume(Resume { handle, responses, times_out })).await;
    }
}

/// The notification with which a legacy client says that its roots have changed.
pub const ROOTS_CHANGED: &str = "notifications/roots/list_changed";

/// Puts an upstream's questions that belong to no call to a session, one at a time. `client` gives the way to ask each.
pub async fn ask_outside_calls<C: Askable>(
    mut questions: Receiver<SessionQuestion>,
    version: ProtocolVersion,
    ttl: Duration,
    client: impl Fn() -> C,
) {
    while let Some(SessionQuestion { request, mut answer }) = questions.recv().await {
        let withdrawn =
            async { timeout(ttl, answer.closed()).await.map_or(Interruption::TimedOut, |()| Interruption::Ended) };
        let result = match client().ask(synchronous(&request, version, ttl), withdrawn).await {
            Heard::Response(Response::Result(result), _) => Ok(result.into()),
            Heard::Response(Response::Error(message), _) => Err(message),
            _ => Err(Interruption::TimedOut.to_string()),
        };
        _ = answer.send(result);
    }
}

struct Bridge<'a, C> {
    offer: Offer<'a>,
    client: &'a C,
    call: LegacyCall<'a>,
    /// Bounds the wait for the pages of URL questions to be completed. It starts at the last answer.
    page_timeout: Option<Pin<Box<dyn Future<Output = Interruption> + Send>>>,
}

impl<C: Askable> Bridge<'_, C> {
    /// Asks the questions one at a time, since many hosts show only one dialog. It stops at a refusal: if the call goes
    /// on, the engine asks the rest again.
    async fn ask_in_turn(&mut self, requests: InputRequests) -> Result<Responses, Interruption> {
        let (offer, client, request) = (self.offer, self.client, self.offer.request);
        let mut responses = Vec::new();
        let ttl = self.call.ttl();
        let questions = requests.into_iter().map(|(name, asked)| (name, synchronous(&asked, request.version, ttl)));
        for (name, question) in questions.collect::<Vec<_>>() {
            let end_of_wait = self.call.end_of_wait();
            let waiting = pin!(async {
                let keeping_alive = async {
                    loop {
                        tokio::time::sleep(KEEP_ALIVE).await;
                        Box::pin(request.report_waiting()).await;
                    }
                };
                tokio::select! {
                    biased;
                    why = interruption(offer, client, end_of_wait) => why,
                    never = keeping_alive => never,
                }
            });
            let response = match client.ask(question, waiting).await {
                _ if request.cancel.is_cancelled() => return Err(Interruption::Cancelled),
                Heard::Response(response, rights) => {
                    self.call.renew_principal(|who| rights?.give(who));
                    response
                }
                Heard::Nothing(Interruption::TimedOut) => Response::TimedOut,
                Heard::Nothing(why) => return Err(why),
            };
            let is_refusal = response.is_refusal();
            responses.push((name, response));
            if is_refusal {
                break;
            }
        }
        self.page_timeout = Some(Box::pin(self.call.end_of_wait()));
        Ok(responses)
    }

    /// Handles a round that asks nothing, and only waits for the pages of URL questions to be completed. The engine
    /// does the waiting, a few seconds in each round, so this only checks for an interruption. Returns whether the time
    /// for the pages is over.
    async fn await_pages(&mut self) -> Result<bool, Interruption> {
        // A call that has taken over another can await a page that it never asked about.
        let timeout = self.page_timeout.get_or_insert_with(|| Box::pin(self.call.end_of_wait()));
        match interruption(self.offer, self.client, timeout).now_or_never() {
            Some(Interruption::TimedOut) => Ok(true),
            Some(why) => Err(why),
            None => {
                self.offer.request.report_waiting().await;
                Ok(false)
            }
        }
    }
}

async fn interruption(
    offer: Offer<'_>,
    client: &impl Askable,
    timeout: impl Future<Output = Interruption>,
) -> Interruption {
    tokio::select! {
        biased;
        () = offer.request.cancel.cancelled() => Interruption::Cancelled,
        () = offer.replica.closing().cancelled() => Interruption::ShuttingDown,
        () = client.session_lost() => Interruption::SessionLost,
        why = timeout => why,
    }
}

fn synchronous(request: &impl Serialize, version: ProtocolVersion, ttl: Duration) -> Question {
    let mut question = Question::deserialize(json!(request)).expect("a request has a method");
    lower::question(&mut question.params, version);
    Question { ttl, ..question }
}
