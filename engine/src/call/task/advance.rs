//! Decides what a poll can do next for a task.

use std::time::Duration;

use mrtr_store::StoreError;
use rmcp::model::ErrorCode;
use tokio::time::Instant;

use super::{Poll, Trouble, Wishes, acts::Act};
use crate::{
    call::answers::{self, Answers},
    ending::NoRoom,
    error::Failure,
    fleet::{takeover::obstacle_to_takeover, tasks::Need},
    log::{
        format::{Caller, OpenKind},
        state::Writer,
        task::question_key,
    },
    observe::{EventKind, Refusal},
    storage::deadline,
    timing::unix_ms,
};

impl Poll {
    /// Goes on until the task needs nothing more that this request can do.
    pub async fn advance(&mut self, wishes: &mut Wishes) -> Result<(), Trouble> {
        self.no_room = None;
        let Some(act) = self.next_act(wishes).await? else { return Ok(()) };
        // The acts run in a spawned task. If the request were dropped between an append and its follow-up, a runner
        // could go unsignalled, a page stay open or a slot stay taken, and no later poll would know.
        let mut twin = Self::new(self.polling.clone(), self.id, self.address, self.sight.clone());
        let mut brought = Wishes { responses: std::mem::take(&mut wishes.responses), ..*wishes };
        let acting = self.polling.env.admission.spawn(async move {
            let advanced = twin.act_from(act, &mut brought).await;
            (twin, brought, advanced)
        });
        let stopped = || Trouble::HeldUp(NoRoom::ShuttingDown.into());
        let (twin, brought, advanced) = acting.await.ok().flatten().ok_or_else(stopped)?;
        (self.sight, self.is_stale, self.no_room, *wishes) = (twin.sight, twin.is_stale, twin.no_room, brought);
        advanced
    }

    /// Advances an unattended task without a client, and returns when the task next needs a look.
    pub async fn attend(&mut self) -> Need {
        let is_held_up = self.advance(&mut Wishes::default()).await.is_err() || self.no_room.is_some();
        let deadlines =
            self.task().reviews.undecided().map(|review| review.terms.opened_unix_ms + review.terms.lasts_ms);
        match deadlines.min() {
            _ if self.log().is_done() => Need::Nothing,
            _ if is_held_up || self.sight.beat().is_some() => Need::Watching,
            // This replica's clock only schedules the next look. The store's clock decides whether the review has
            // expired.
            Some(deadline) => Need::Deadline(Duration::from_secs(deadline.saturating_sub(unix_ms()).div_ceil(1000))),
            None => Need::Nothing,
        }
    }

    async fn act_from(&mut self, mut act: Act, wishes: &mut Wishes) -> Result<(), Trouble> {
        let by = deadline();
        loop {
            self.is_stale = true;
            self.perform(act, wishes).await?;
            match self.next_act(wishes).await? {
                None => return Ok(()),
                Some(_) if Instant::now() > by => return Err(StoreError::refused("too many writers at once").into()),
                Some(next) => act = next,
            }
        }
    }

    async fn next_act(&mut self, wishes: &mut Wishes) -> Result<Option<Act>, Trouble> {
        if self.is_stale {
            self.sight = self.polling.sights.look(self.address).await?;
            self.is_stale = false;
        }
        wishes.cancels &= !self.task().is_cancelled && !self.log().is_done();
        self.decide(wishes).await
    }

    async fn decide(&self, wishes: &Wishes) -> Result<Option<Act>, Trouble> {
        let (log, task) = (self.log(), self.task());
        let act = match log.writer() {
            _ if log.is_done() => return Ok(None),
            _ if wishes.cancels => Act::Cancel,
            Some(_) if !self.sight.is_silent() => return Ok(None),
            _ if let Some(caller) = self.changed_caller() => Act::Remember(caller),
            Some(writer) => self.decide_for_silent(writer),
            None if task.is_cancelled => Act::End,
            None if let Some(review) = self.sight.lapsed.first() => Act::Expire(*review),
            None => match self.new_answers(wishes).await? {
                answers if answers.is_empty() && self.sight.beat().is_some() => return Ok(None),
                answers if log.is_in_doubt() => Act::RaiseDoubt(answers),
                answers if task.can_go_on(log.open(), &answers) && self.no_room.is_none() => Act::Claim(answers),
                answers if answers.is_empty() => return Ok(None),
                answers => Act::Record(answers),
            },
        };
        // Without a client, a doubt is raised only if reviewers can decide it.
        let has_reviewers = task.reviews.live().chain(task.reviews.new_refusals()).next().is_some();
        if matches!(act, Act::RaiseDoubt(_)) && self.id.is_none() && !has_reviewers {
            return Ok(None);
        }
        let needs_its_code = matches!(act, Act::RaiseDoubt(_) | Act::Record(_) | Act::Claim(_) | Act::TakeOver);
        if needs_its_code && log.header.revision != self.subject().terms.revision {
            return Err(self.refuse_other_revision());
        }
        Ok(Some(act).filter(|act| !matches!(act, Act::TakeOver) || self.no_room.is_none()))
    }

    /// This request's credentials and capabilities, if the task is unattended and has stored different ones.
    fn changed_caller(&self) -> Option<Caller> {
        let (log, polling) = (self.log(), &self.polling);
        let known = log.caller.as_deref().filter(|_| self.id.is_some() && log.bytes < polling.env.limits.log_bytes)?;
        Some(polling.client.as_caller(polling.request.principal.as_ref())).filter(|caller| caller != known)
    }

    fn decide_for_silent(&self, writer: Writer) -> Act {
        let (log, task) = (self.log(), self.task());
        match log.read_in.filter(|_| log.is_in_doubt()) {
            Some(epoch) if !writer.has_given_up && task.reprieved_in != Some(epoch) => Act::Reprieve(writer, epoch),
            _ if task.is_cancelled => Act::End,
            Some(_) => Act::RaiseDoubt(Answers::new()),
            None if obstacle_to_takeover(&writer, self.is_resumable()).is_some() => Act::End,
            None => Act::TakeOver,
        }
    }

    /// Whether the task may be resumable. If this replica has another revision of the tool, it cannot tell, and must
    /// not end the task as if it were not.
    fn is_resumable(&self) -> bool {
        let terms = &self.subject().terms;
        terms.resumable || terms.revision != self.log().header.revision
    }

    fn refuse_other_revision(&self) -> Trouble {
        self.observe(EventKind::Refused(Refusal::OtherRevision));
        let item = &self.subject().terms.item;
        Trouble::HeldUp(
            Failure::new(format!(
                "This task was started by another revision of {item}, so this replica cannot go on with it. If no \
                 replica can, cancel it to learn what has run."
            ))
            .code(ErrorCode::INVALID_PARAMS),
        )
    }

    /// This request's responses to questions that have none yet, and the completions of pages.
    async fn new_answers(&self, wishes: &Wishes) -> Result<Answers, Trouble> {
        let (log, env) = (self.log(), &self.polling.env);
        let mut answers = Answers::new();
        for question in self.task().unanswered(log.open()) {
            let key = question_key(&question.name, log.current_round());
            let is_asked = !matches!(question.kind, OpenKind::Url { consented: true, .. });
            let response = wishes.responses.iter().find(|(other, _)| is_asked && *other == key);
            let answer = answers::answer_to(&question, response.map(|(_, response)| response), &env.pages).await;
            answers.extend(answer.map(|answer| (question.name, answer)));
        }
        answers::check_sizes(&answers, &env.limits, log.bytes).map_err(|cause| {
            self.observe(EventKind::Refused(Refusal::Limit));
            Trouble::HeldUp(cause.describe(&self.subject().terms.item, self.polling.client.version))
        })?;
        Ok(answers)
    }
}
