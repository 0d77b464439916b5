//! Finds the request that a message belongs to, on a stream that requests share: a child's output, or a legacy
//! session's GET.

mod questions;

use std::{collections::VecDeque, pin::pin, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};

pub use self::questions::Callers;
use self::questions::{Abandoned, Unclaimed};
use crate::{
    Answer, Error, Exit, Notification, RawJson,
    message::{Addressee, Incoming, addressee},
};

/// The reader never waits for a request, since that would hold up all others. So a request that falls this far behind
/// loses notifications, and has room left for questions and for its response.
const MOST_NOTIFICATIONS: usize = 1024;
const MOST_QUEUED: usize = MOST_NOTIFICATIONS + 128;

/// Notifications that come between two requests are kept for the next, up to this many.
const LONGEST_BACKLOG: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Interest {
    Reply {
        id: u64,
        progress_token: Option<Value>,
        /// Whether the server's own code runs for it.
        may_ask: bool,
        /// Whether it can have rounds, which a proxy needs in order to pass a question on.
        is_call: bool,
    },
    /// A `subscriptions/listen` with this id.
    Subscription(u64),
    /// What a legacy server says apart from any request.
    Changes,
}

pub struct Router {
    routes: Mutex<Routes>,
    /// Present for a proxy.
    callers: Option<Callers>,
    asked: Notify,
}

#[derive(Default)]
struct Routes {
    /// In the order in which they were last waited on, the most recent last.
    open: Vec<Route>,
    next_key: u64,
    backlog: VecDeque<Notification>,
    /// Until the handshake says otherwise, the server is taken for a legacy one, whose requests are answered.
    is_modern: bool,
    /// The value of `next_key` when the client last sent a notification or a response. It is cleared once a later
    /// request has been answered, since the server has then dealt with that message.
    told_after: Option<u64>,
    exit: Option<Exit>,
    /// Oldest first.
    abandoned: VecDeque<Abandoned>,
    unclaimed: Unclaimed,
}

struct Route {
    key: u64,
    interest: Interest,
    queue: mpsc::Sender<Incoming>,
    has_reply: bool,
}

/// A place among the routes, until it is dropped.
pub struct Registration {
    router: Arc<Router>,
    key: u64,
    queue: mpsc::Receiver<Incoming>,
}

impl Router {
    pub fn new(callers: Option<Callers>) -> Self {
        Self { routes: Mutex::default(), callers, asked: Notify::new() }
    }

    pub fn register(self: &Arc<Self>, interest: Interest) -> Result<Registration, Error> {
        let (sender, queue) = mpsc::channel(MOST_QUEUED);
        let mut routes = self.routes.lock();
        if let Some(exit) = &routes.exit {
            return Err(Error::Exited(Exit { was_asked: false, ..exit.clone() }));
        }
        routes.next_key += 1;
        let route = Route { key: routes.next_key, interest, queue: sender, has_reply: false };
        routes.backlog.drain(..).for_each(|notification| _ = route.take(Incoming::Notification(notification)));
        routes.open.push(route);
        Ok(Registration { router: self.clone(), key: routes.next_key, queue })
    }

    pub fn set_modern(&self, is_modern: bool) {
        self.routes.lock().is_modern = is_modern;
    }

    /// Notes that the client has sent a notification or a response.
    pub fn note_telling(&self) {
        let mut routes = self.routes.lock();
        routes.told_after = Some(routes.next_key);
    }

    /// Whether an error with no id could be about a notification, since some servers answer those with such an error.
    pub fn may_answer_a_notification(&self) -> bool {
        self.routes.lock().told_after.is_some()
    }

    /// Passes a message on, and returns what the client must say to it at once, if anything.
    pub fn deliver(&self, incoming: Incoming) -> Option<RawJson> {
        let mut routes = self.routes.lock();
        match &incoming {
            Incoming::Response(Addressee::Request(id), _)
            | Incoming::Lookalike(Addressee::Request(id), _)
            | Incoming::TooLong(Addressee::Request(id), _) => {
                if matches!(incoming, Incoming::Response(..)) {
                    routes.note_reply(*id);
                }
                let route = routes.of_request(*id)?;
                let key = route.key;
                route.take(incoming);
                routes.told_after.take_if(|told_after| *told_after < key);
            }
            Incoming::Request { method, message }
                if let Some(callers) = self.callers.filter(|_| !routes.is_modern && is_a_question(method)) =>
            {
                self.asked.notify_waiters();
                return routes.relay(callers, method, message);
            }
            // It withdraws a question, which any call may hold.
            Incoming::Notification(notification)
                if self.callers.is_some()
                    && !routes.is_modern
                    && notification.method() == "notifications/cancelled" =>
            {
                routes.unclaimed.withdraw(notification.params().and_then(|params| params.get("requestId")));
                routes.calls().for_each(|route| _ = route.take(incoming.clone()));
            }
            Incoming::Request { method, message } if !routes.is_modern => {
                // The protocol does not say which request a question belongs to, so it goes to the one that was last
                // waited on.
                let is_asked =
                    is_a_question(method) && routes.requests().next().is_some_and(|route| route.take(incoming.clone()));
                return if is_asked { None } else { own_response(method, message) };
            }
            // Each request judges for itself what a message with no addressee means for it.
            Incoming::Response(..) | Incoming::Lookalike(..) | Incoming::TooLong(..) | Incoming::Request { .. } => {
                routes.requests().for_each(|route| _ = route.take(incoming.clone()));
            }
            Incoming::Notification(notification) => routes.notify(notification),
            Incoming::Noise => {}
        }
        None
    }

    pub fn unclaimed<T>(&self, work: impl FnOnce(&mut Unclaimed) -> T) -> T {
        work(&mut self.routes.lock().unclaimed)
    }

    pub async fn has_unclaimed(&self) {
        loop {
            let asked = pin!(self.asked.notified());
            if !self.routes.lock().unclaimed.questions.is_empty() {
                return;
            }
            asked.await;
        }
    }

    pub fn has_calls(&self) -> bool {
        self.routes.lock().calls().next().is_some()
    }

    /// Ends the listeners for changes, as when the session's stream has ended.
    pub fn end_listeners(&self) {
        self.routes.lock().open.retain(|route| route.interest != Interest::Changes);
    }

    /// Ends every request, because the child has ended.
    pub fn end(&self, exit: Exit) {
        let mut routes = self.routes.lock();
        routes.exit = Some(exit);
        routes.open.clear();
    }

    pub fn exit(&self) -> Option<Exit> {
        self.routes.lock().exit.clone()
    }
}

impl Routes {
    /// The routes that await a reply, the most recent first.
    fn requests(&self) -> impl Iterator<Item = &Route> {
        self.open.iter().rev().filter(|route| matches!(route.interest, Interest::Reply { .. }))
    }

    fn note_reply(&mut self, replied: u64) {
        self.abandoned.retain(|call| call.id != replied);
        for route in &mut self.open {
            route.has_reply |= matches!(route.interest, Interest::Reply { id, .. } if id == replied);
        }
    }

    fn of_request(&self, wanted: u64) -> Option<&Route> {
        self.open.iter().find(
            |route| matches!(route.interest, Interest::Reply { id, .. } | Interest::Subscription(id) if id == wanted),
        )
    }

    fn notify(&mut self, notification: &Notification) {
        let params = RawJson::from(notification.params());
        let listeners: Vec<_> = self.open.iter().filter(|route| route.interest == Interest::Changes).collect();
        let is_a_change =
            ["/list_changed", "/resources/updated"].iter().any(|end| notification.method().ends_with(end));
        let routes = if notification.is_progress() {
            let token = params.get("progressToken").and_then(|token| token.read::<Value>().ok());
            let is_its = |route: &&Route| match &route.interest {
                Interest::Reply { progress_token, .. } => is_same(progress_token, &token),
                _ => false,
            };
            Vec::from_iter(self.requests().find(is_its))
        } else if let Some(Addressee::Request(id)) = self.subscription_of(notification, &params) {
            Vec::from_iter(self.of_request(id))
        } else if !listeners.is_empty() && (is_a_change || self.requests().count() != 1) {
            listeners
        } else if let Some(latest) = self.requests().next() {
            vec![latest]
        } else {
            self.backlog.drain(..self.backlog.len().saturating_sub(LONGEST_BACKLOG - 1));
            return self.backlog.push_back(notification.clone());
        };
        routes.into_iter().for_each(|route| _ = route.take(Incoming::Notification(notification.clone())));
    }

    /// The subscription that a notification names. A modern server's cancellation names one too, since it can cancel
    /// nothing else.
    fn subscription_of(&self, notification: &Notification, params: &RawJson) -> Option<Addressee> {
        let id = match notification.method() {
            "notifications/cancelled" if self.is_modern => params.get("requestId"),
            _ => params.get("_meta")?.get("io.modelcontextprotocol/subscriptionId"),
        };
        id.as_ref().map(addressee)
    }
}

/// Some servers give back the token 7 as "7".
fn is_same(given: &Option<Value>, reported: &Option<Value>) -> bool {
    let text = |token: &Value| token.as_str().map_or_else(|| token.to_string(), Into::into);
    given.as_ref().zip(reported.as_ref()).is_some_and(|(given, reported)| text(given) == text(reported))
}

impl Route {
    /// Queues a message, and returns whether there was room. The last places are kept for questions and the response.
    fn take(&self, incoming: Incoming) -> bool {
        let kept_free = match incoming {
            Incoming::Response(Addressee::Request(_), _) => 0,
            Incoming::Request { .. } => 1,
            _ => MOST_QUEUED - MOST_NOTIFICATIONS,
        };
        self.queue.capacity() > kept_free && self.queue.try_send(incoming).is_ok()
    }
}

impl Registration {
    /// Cancel safe.
    pub async fn next(&mut self) -> Result<Incoming, Error> {
        self.queue.recv().await.ok_or_else(|| self.router.exit().map_or(Error::Closed, Error::Exited))
    }

    /// Makes this the request that the next question goes to.
    pub fn come_forward(&self) {
        self.router.routes.lock().open.sort_by_key(|route| route.key == self.key);
    }

    /// Has the request count as in flight once this is dropped, since the server has not replied.
    pub fn stay_in_flight(&self) {
        if self.router.callers.is_some() {
            self.router.routes.lock().abandon(self.key);
        }
    }

    /// Whether a message that names no request can only be about this one.
    pub fn is_alone(&self) -> bool {
        self.router.routes.lock().requests().count() == 1
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.router.routes.lock().open.retain(|route| route.key != self.key);
    }
}

pub fn is_a_question(method: &str) -> bool {
    matches!(method, "elicitation/create" | "sampling/createMessage" | "roots/list")
}

/// The client's own response to a legacy server's request that no call takes: a ping is answered, and the rest refused.
pub fn own_response(method: &str, request: &RawJson) -> Option<RawJson> {
    if method == "ping" { Answer::raw(json!({})) } else { Answer::unsupported() }.response_to(request)
}
