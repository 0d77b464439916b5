//! A legacy session's own stream, which a GET opens and which carries announcements of change.

use std::{ops::ControlFlow, sync::Arc};

use http::Response;
use mrtr_engine::__private::{
    serving::{Introduction, Offer, Request},
    sharing::{Listening, POLL, resources_in},
};
use rmcp::model::RequestId;
use tokio_util::sync::CancellationToken;

use super::{
    HttpBody,
    relay::Relay,
    response::{self, Outbox},
    session::{Follower, Session, Sessions, not_found},
    turn::Turn,
};
use crate::{bridge::ask_outside_calls, rejection::Rejection, subscriptions, terms::Handshake};

pub async fn open(sessions: Sessions, session: Arc<Session>) -> Result<Response<HttpBody>, Rejection> {
    let (replica, filter) = (sessions.replica(), session.history().filter.clone());
    let listening = replica.listen(session.owner.as_ref(), Some(session.key.clone()), filter);
    let (listening, mut follower) = (listening.map_err(Rejection::unavailable)?, sessions.follow(&session));
    // The listener has missed any subscription that was made between the session's read and its own registration.
    if catch_up(&mut follower, &listening).await.is_break() {
        return Err(not_found());
    }
    // An upstream's refusal is ignored here. The stream is useful without those resources, and the request that first
    // subscribed was given the refusal.
    let resources: Vec<_> = listening.with_filter(|filter| resources_in(filter).collect());
    let (gone, (outbox, inbox)) = (CancellationToken::new(), response::channel());
    let questions = listening.questions();
    let offer = Offer { replica, request: &request_of(&session, &outbox) };
    offer.introduce(&listening);
    offer.listen_upstream(&resources).await.ok();
    let (version, ttl) = (session.terms().handshake.version, replica.settings().ttl);
    let mut turn = Turn::take(sessions.clone(), &session.key).await;
    let response = response::events(None, inbox, gone.clone().drop_guard());
    tokio::spawn(async move {
        let following = async {
            follower.due().await;
            while Box::pin(catch_up(&mut follower, &listening)).await.is_continue() {
                follower.due().await;
            }
        };
        let client =
            || Relay::new(sessions.clone(), request_of(&session, &outbox), Some(session.clone()), outbox.clone());
        tokio::select! {
                    () = gone.cancelled() => {}
        () = Box::pin(ask_outside_calls(questions, version, ttl, client)) => {}
                    () = following => {}
                    () = forward(&mut turn, &listening, &outbox) => {}
                }
        drop((listening, outbox));
        turn.give_up().await;
    });
    Ok(response)
}

/// Stands for the session's client where that has made no request.
fn request_of(session: &Session, outbox: &Outbox) -> Arc<Request> {
    let (Handshake { version, hello }, id) = (session.terms().handshake, uuid::Uuid::new_v4().to_string());
    let introduction = Introduction::Handshake(hello);
    let mut request =
        Request::new(RequestId::String(id.into()), version, introduction, CancellationToken::new(), outbox.clone());
    (request.principal, request.connection) = (session.owner.clone(), Some(session.key.clone()));
    request.into()
}

/// Brings the listener's subscriptions and log level up to date from the store. Breaks when the session is gone.
async fn catch_up(follower: &mut Follower, listening: &Listening) -> ControlFlow<()> {
    let signals = listening.signals();
    let session = follower.look().await?;
    session.iter().for_each(|session| listening.set_log_level(session.terms().log_level));
    if session.is_some_and(|session| !listening.catch_up(&session.history().filter, signals)) {
        follower.look_again_in(POLL);
    }
    ControlFlow::Continue(())
}

async fn forward(turn: &mut Turn, listening: &Listening, outbox: &Outbox) {
    while !turn.is_long_passed_over() {
        tokio::select! {
            // The bus keeps its order, so a stream learns that it has lost the turn before it hears a later change.
            biased;
            () = turn.due() => Box::pin(turn.look()).await,
            news = listening.next() => match news {
                Some(news) if turn.is_mine() => {
                    if let Some(message) = subscriptions::notification(news, None) {
                        outbox.send(message).await;
                    }
                }
                Some(_) => {}
                None => return,
            },
        }
    }
}
