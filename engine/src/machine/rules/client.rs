//! How a call goes on. A retry, a poll, a repeat and the waker all come to [`Rules::go_on`].

use super::{Rules, time::refusal_by};
use crate::{
    ask::doubt_name,
    ending::{Cause, NoRoom, Ran},
    log::{
        RoundId,
        format::{Answered, CallEvent, Note, Open, OpenKind},
        review::edit_reviews,
        state::{Closed, Status, Writer},
    },
    machine::{
        Decision, Edit, Limit, Then, Visit,
        answers::{Answers, awaits_only_pages, check_sizes, classify, new_answers},
        takeover::obstacle_to_takeover,
    },
    subject::MAY_BE_UNDONE,
    timing::milliseconds,
};

impl Rules<'_> {
    pub(super) fn serve(&self, visit: &Visit) -> Decision {
        let log = self.log;
        let is_of_task = |round: &RoundId| log.task.as_ref().is_some_and(|task| round.number >= task.since);
        let round = visit.round.filter(|round| !is_of_task(round)).map(|round| self.round_for(round));
        let Some(round) = round.filter(|round| !is_of_task(round)) else { return self.poll(visit) };
        match (log.status(round), &log.settlement) {
            (Status::Unknown, _) => Then::Gone.into(),
            (Status::Closed(Closed::Ended(_)), Some(note)) => Then::Lost(Cause::Settled(note.text.clone())).into(),
            (Status::Closed(closed), _) => Then::Reply(round, closed.clone()).into(),
            // The store has lost a claim without changing its epoch. Claiming again could run the tool twice.
            (Status::Waiting, _) if visit.saw_claim && !self.call.is_in_doubt() => Then::Gone.into(),
            (Status::Waiting | Status::Running, _) => self.go_on(visit),
        }
    }

    /// A handle whose round the store may have lost leads to the round where the doubt is, or was, raised.
    fn round_for(&self, own: RoundId) -> RoundId {
        let of_doubt = self.call.is_in_doubt().then(|| self.log.current_round()).or(self.log.last_doubt);
        of_doubt.filter(|_| matches!(self.log.status(own), Status::Unknown)).unwrap_or(own)
    }

    fn poll(&self, visit: &Visit) -> Decision {
        let (log, again) = (self.log, Decision::from(Then::Again));
        let is_running = log.writer().is_some_and(|writer| !writer.is_interrupted);
        let has_changed = |caller| log.caller.as_deref().is_some_and(|stored| stored != caller);
        match &visit.caller {
            _ if log.task.is_none() => Then::Gone.into(),
            _ if log.is_done() => Then::ShowTask.into(),
            _ if visit.cancels && !log.is_cancelled() => again.add(CallEvent::Cancelled),
            Some(caller) if !is_running && has_changed(caller) && self.call.log_bytes < self.with.limits.log_bytes => {
                again.add(Note::Caller(caller.clone()))
            }
            _ => self.go_on(visit),
        }
    }

    /// With no client, only an unattended task starts a round. A doubt is raised if reviewers can decide it, or if
    /// nobody else would notice.
    pub(super) fn go_on_with_no_client(&self) -> Decision {
        let has_reviewers = self.log.reviews().live().next().is_some();
        let may_go_on = self.log.caller.is_some() || (self.call.is_in_doubt() && has_reviewers);
        let is_over = self.log.is_done() || self.log.writer().is_some_and(|writer| writer.is_interrupted_for_good);
        let decision = (may_go_on && !is_over).then(|| self.go_on(&Visit::default()));
        let counts = |decision: &Decision| decision.writes() || matches!(decision.then, Then::NoRoom(NoRoom::Upstream));
        decision.filter(counts).unwrap_or_else(|| Then::Done.into())
    }

    fn go_on(&self, visit: &Visit) -> Decision {
        let (log, is_in_doubt) = (self.log, self.call.is_in_doubt());
        match log.writer() {
            Some(writer) if !writer.is_interrupted && log.asked_in_place().is_some() => {
                return self.answer_in_place(visit);
            }
            Some(writer) => return self.follow(writer, visit),
            None => {}
        }
        let answers = new_answers(log, visit);
        let is_ready = self.call.can_go_on(&answers);
        match check_sizes(&answers, self.with.limits, self.call.log_bytes) {
            Err(cause) => Then::OverLimit(cause).into(),
            // The store has lost the claim of a round that this replica knows to be running.
            _ if is_in_doubt && self.with.runs_here && answers.is_empty() => Then::Wait.into(),
            _ if (is_in_doubt || is_ready || !answers.is_empty()) && self.has_other_code() => {
                Then::OtherRevision.into()
            }
            _ if is_in_doubt => self.raise_doubt(visit, answers),
            _ if log.task.is_none() && answers.is_empty() && awaits_only_pages(log.open()) => Then::AwaitPages.into(),
            _ if is_ready && (self.can_start() || self.only_ends(&answers)) => self.claim(visit, answers),
            // A task keeps each answer until the rest have come, or until there is room for its round.
            _ if log.task.is_some() && !answers.is_empty() => {
                let answered = answers.into_iter().map(|(name, answer)| CallEvent::Answered { name, answer });
                Decision::from(Then::Again).add_all(answered).edit(self.wait_on())
            }
            _ => self.with.no_room.filter(|_| is_ready).map_or(Then::ShowTask, Then::NoRoom).into(),
        }
    }

    /// The first answer wins, and the runner finds it in the log. A retry that brings none is asked again.
    fn answer_in_place(&self, visit: &Visit) -> Decision {
        let mut answers = new_answers(self.log, visit);
        match (check_sizes(&answers, self.with.limits, self.call.log_bytes), answers.pop(), self.log.last_closed()) {
            (Err(cause), ..) => Then::OverLimit(cause).into(),
            (_, Some((name, answer)), _) => Decision::from(Then::Again).add(CallEvent::Answered { name, answer }),
            (_, _, Some((round, question))) if self.log.task.is_none() => Then::Reply(round, question.clone()).into(),
            _ => Then::Wait.into(),
        }
    }

    /// Waits for a running round, and takes an interrupted one over if it can.
    fn follow(&self, writer: Writer, visit: &Visit) -> Decision {
        // A replica that lacks the tool, or has another revision, cannot tell that it is no longer resumable.
        let is_resumable = self.has_other_code() || self.with.code.is_none_or(|code| code.resumable);
        let obstacle = obstacle_to_takeover(&writer, is_resumable && !writer.is_interrupted_for_good);
        let obstacle = obstacle_to_takeover(&writer, true).or(obstacle);
        match obstacle.filter(|_| writer.is_interrupted_for_good || !self.call.is_in_doubt()) {
            _ if !writer.is_interrupted || self.with.runs_here => Then::Wait.into(),
            // The ending is recorded, so that the task's client is never given another.
            Some(Cause::RunnerLost) if self.log.task.is_some() => self.end(Cause::TaskInterrupted, Ran::Unknown),
            Some(cause) if self.log.task.is_some() => self.end(cause, Ran::Unknown),
            Some(cause) => Then::Lost(cause).into(),
            None if self.has_other_code() => Then::OtherRevision.into(),
            None if self.call.is_in_doubt() => self.raise_doubt(visit, Answers::new()),
            // An approval that has lapsed expires in the same write, so that the old runner cannot use it either.
            None if self.can_start() => {
                let takeover = CallEvent::TakenOver { lease_ms: self.with.lease_ms };
                self.open_round(Decision::from(Then::Run).add_all(self.lapsed_approvals()), takeover, visit)
                    .edit(self.lease())
            }
            None => self.with.no_room.map_or(Then::ShowTask, Then::NoRoom).into(),
        }
    }

    /// An upstream's tool is known only once the upstream has been asked, which is just before a round would start.
    fn awaits_upstream(&self) -> bool {
        matches!(self.with.no_room, Some(NoRoom::Upstream))
    }

    fn has_other_code(&self) -> bool {
        !self.awaits_upstream() && self.with.code.is_some_and(|code| code.revision != self.log.header.revision)
    }

    /// The round that follows the refusal of a required question runs no code, and so needs no upstream.
    fn only_ends(&self, answers: &Answers) -> bool {
        let is_required = |name: &String| self.log.open().iter().any(|it| it.name == *name && it.required);
        self.awaits_upstream() && answers.iter().any(|(name, answer)| answer.is_refusal() && is_required(name))
    }

    fn can_start(&self) -> bool {
        self.with.code.is_some() && self.with.no_room.is_none()
    }

    /// The claim records the answers in one conditional write, so the first answer wins.
    fn claim(&self, visit: &Visit, answers: Answers) -> Decision {
        let code = self.with.code.expect("a round can start");
        let mut decision = Decision::from(Then::Run);
        // Nothing is claimed for a task that could not start, so the approval can be sent again once there is room.
        if code.is_task() && self.log.task.is_none() && !answers.iter().any(|(_, answer)| answer.is_refusal()) {
            decision.limits.push((Limit::OpenTasks, self.with.limits.open_tasks as u64));
        }
        decision.edits.extend(self.log.task.is_none().then(|| Edit::TimeToLive(milliseconds(code.ttl))));
        let claim = CallEvent::Claimed { answers, resumable: code.resumable, lease_ms: self.with.lease_ms };
        self.open_round(decision, claim, visit).edit(self.lease())
    }

    fn open_round(&self, decision: Decision, event: CallEvent, visit: &Visit) -> Decision {
        let adoption = (visit.is_repeat && !self.call.memory.is_adopted).then_some(Note::Adopted);
        decision.add(event).add_all(self.stamp()).add_all(adoption)
    }

    /// Opens and closes a round of a call whose store may have lost a claim. No code runs in it, since even a resolver
    /// could let the handler through:
    ///
    /// ```text
    /// a yes is claimed, and the tool runs  →  a failover loses the claim, and keeps the question
    ///                                      →  the same yes is sent again
    /// ```
    pub(super) fn raise_doubt(&self, visit: &Visit, answers: Answers) -> Decision {
        let (log, branch) = (self.log, self.with.attempt);
        // A response whose question is no longer open is judged as one to a confirmation.
        let kind_of = |name| log.open().iter().find(|it| it.name == name).map_or(&OpenKind::Doubt, |it| &it.kind);
        let is_at_doubt = log.open().iter().any(|question| question.kind == OpenKind::Doubt);
        let mut responses = visit.responses.iter().filter(|_| log.task.is_none());
        let is_refused = responses.any(|(name, response)| classify(kind_of(name.as_str()), response).is_refusal())
            || answers.iter().any(|(_, answer)| answer.is_refusal() || (is_at_doubt && !answer.is_yes()));
        let mut reviews = log.reviews().renewals(self.call.read_in.expect("a call in doubt was read in an epoch"));
        edit_reviews(&mut reviews, |review| {
            review.opened_unix_ms = self.now_ms;
            if !log.undos.pending.is_empty() && !review.notes.iter().any(|note| note == MAY_BE_UNDONE) {
                review.notes.push(MAY_BE_UNDONE.into());
            }
        });

        let doubt = self.open_round(Then::Again.into(), CallEvent::Doubted { branch, answers }, visit);
        let ran = match self.call.memory.ran() {
            ran @ Ran::AtLeast(_) => ran,
            recorded => Ran::AtLeast(recorded.into()),
        };
        let (open, requests) = match log.reviews().new_refusals().next() {
            Some(review) => return self.end_after(doubt, refusal_by(review), ran),
            None if is_refused => return self.end_after(doubt, Cause::DoubtNotApproved, ran),
            // If the client's yes were enough, one approval by reviewers could be used twice.
            None if !reviews.is_empty() => (reviews, "{}"),
            None if !self.with.client_can_confirm => return self.end_after(doubt, Cause::DoubtUnaskable, ran),
            None => (
                vec![Open { name: doubt_name(branch), kind: OpenKind::Doubt, required: true, fingerprint: [0; 16] }],
                "",
            ),
        };
        let wait = self.wait_at(&open, &[], self.call.summary.ttl_ms, log.task.is_some());
        self.closing_pages(doubt).add(CallEvent::Suspended { open, requests: requests.into() }).edit(wait)
    }

    /// Otherwise the call could run much later, if the upstream changed its tool back.
    pub(super) fn end_for_change(&self, round: RoundId) -> Decision {
        match self.log.status(round) {
            Status::Waiting => self.end(Cause::ItemChanged, self.call.ran()).then(Then::Done),
            _ => Then::Declined.into(),
        }
    }

    pub(super) fn abandon(&self, round: RoundId) -> Decision {
        match self.log.status(round) {
            Status::Waiting if self.log.task.is_none() => self.end(Cause::Abandoned, self.call.ran()).then(Then::Done),
            Status::Running if let Some(question) = self.log.asked_in_place() => Decision::from(Then::Done)
                .add(CallEvent::Answered { name: question.name.clone(), answer: Answered::Cancelled }),
            _ => Then::Declined.into(),
        }
    }
}
