//! The questions that a legacy client on stdio has yet to answer.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicI64, Ordering},
};

use mrtr_engine::__private::serving::{Interruption, Response};
use parking_lot::Mutex;
use rmcp::model::RequestId;
use tokio::sync::oneshot;

use super::output::Output;
use crate::{
    bridge::Heard,
    message::{Question, write},
};

#[derive(Default)]
pub struct Questions {
    /// Keyed by the text of each id, since some clients give a number back as a string.
    open: Mutex<HashMap<String, oneshot::Sender<Response>>>,
    asked: AtomicI64,
}

impl Questions {
    pub async fn ask(
        &self,
        output: &Output,
        question: Question,
        interruption: impl Future<Output = Interruption>,
    ) -> Heard {
        let (id, (sender, answer)) =
            (RequestId::Number(self.asked.fetch_add(1, Ordering::Relaxed)), oneshot::channel());
        self.open.lock().insert(id.to_string(), sender);
        output.push(write::question(&id, question));
        tokio::select! {
            biased;
            Ok(response) = answer => Heard::Response(response, None),
            // This branch is polled second, so that an answer which came just before the input closed still counts.
            why = interruption => {
                self.open.lock().remove(&id.to_string());
                output.push(write::withdrawal(&id, &why));
                Heard::Nothing(why)
            }
        }
    }

    /// Passes a response to the open question with this id, and returns whether there was one.
    pub fn answer(&self, id: &RequestId, response: Response) -> bool {
        self.open.lock().remove(&id.to_string()).is_some_and(|question| question.send(response).is_ok())
    }

    /// Fails every open question. This follows an answer whose id cannot be read, since it could be meant for any of
    /// them, and that one would otherwise wait in vain.
    pub fn fail_all(&self, failure: impl Fn() -> Response) {
        for (_, question) in self.open.lock().drain() {
            question.send(failure()).ok();
        }
    }
}
