//! A question that a round asks without suspending. No later round replays it, so the replay remembers nothing of it.

use serde_json::Map;

use super::Replay;
use crate::{
    ask::{InputRequests, Question},
    json,
    log::format::{Open, OpenKind},
    protocol::Capability,
};

#[derive(Debug)]
pub struct InPlaceQuestion {
    pub open: Open,
    /// As the log holds them.
    pub requests: String,
    /// What a person is shown, if it is for one.
    pub message: String,
    pub is_form: bool,
}

impl Replay {
    /// `None` if the client cannot be asked it. An error says why nobody can.
    pub fn ask_in_place(&self, name: String, mut question: Question) -> Result<Option<InPlaceQuestion>, String> {
        // The request that brings the answer gets the result from the log.
        if self.setting.writes_as_it_goes || !self.setting.subject.terms.keeps_result {
            return Err("a tool that is resumable, or has undos or a secret result, can ask only by suspending".into());
        }
        if let Some(excess) = self.setting.limits.excess(question.size(), self.log_bytes) {
            return Err(format!("it {excess}"));
        }
        let (fingerprint, client) = (self.identify_and_mask(&mut question), &self.setting.client);
        let request = question.request(client.version, "", "", &Map::new())?;
        Ok(request.filter(|_| client.capabilities.contains(&question.capability())).map(|request| InPlaceQuestion {
            requests: json::text(&InputRequests::from([(name.clone(), request)])),
            open: Open { name, kind: OpenKind::Request, required: false, fingerprint },
            is_form: question.capability() == Capability::Form,
            message: question.message,
        }))
    }
}
