//! The questions that a legacy client on stdio has yet to answer.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicI64, Ordering},
};

use mrtr_engine::__private::{Interruption, Response};
use parking_lot::Mutex;
use rmcp::model::RequestId;
use tokio::sync::oneshot;

use super::output::Output;
use crate::{
    bridge::{Heard, Question},
    message::write,
};

#[derive(Default)]
pub struct Questions {
    /// By the text of their ids, since some clients give a number back as a string.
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
            // Second, so that an answer which came just before the input closed still counts.
            why = interruption => {
                self.open.lock().remove(&id.to_string());
                output.push(write::withdrawal(&id, &why));
                Heard::Nothing(why)
            }
        }
    }

    /// Whether there was such a question.
    pub fn answer(&self, id: &RequestId, response: Response) -> bool {
        self.open.lock().remove(&id.to_string()).is_some_and(|question| question.send(response).is_ok())
    }

    /// For an answer that cannot be matched to its question. None is left to wait for an answer that has been given.
    pub fn fail_all(&self, failure: impl Fn() -> Response) {
        for (_, question) in self.open.lock().drain() {
            question.send(failure()).ok();
        }
    }
}
