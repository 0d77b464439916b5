//! What the client, the reviewers and the operators answer in one case: the script, unless the twist refuses.

use mrtr::{
    Principal,
    oversight::{OpenQuestion, Review},
};

use super::{
    Effect,
    baseline::{Asked, Baseline, Kind},
    play::{Play, Refusal, rejection},
    twist::Twist,
};
use crate::{Answer, Question, Round, transcript::groups};

const CHANGED_BY_ITSELF: &str = "was asked again, since its words changed after its yes, and nothing but the call \
    itself has changed the world. Put what it shows in `Elicit::confirm_facts`, or read that in a `ctx.memo`.";

impl<'a> Play<'a> {
    /// The script of the code that runs now, and the undisturbed call that has followed it.
    pub fn script(&self) -> (&'a [Answer], Option<&'a Baseline>) {
        let (matrix, trial) = (self.matrix, self.trial);
        let script = matrix.answers_by_version.get(&trial.caller.version).unwrap_or(&matrix.answers);
        let old_script = matrix.old_answers.as_ref().unwrap_or(script);
        match trial.twist {
            Twist::OldCode => (old_script, None),
            Twist::Upgrade(_) if !self.twisted => (old_script, trial.old),
            // Its baseline may be of another version's script.
            Twist::NoCapability => (script, None),
            _ => (script, trial.baseline),
        }
    }

    /// A question gets the answer that it got in the undisturbed call, wherever it now comes. One that was not asked
    /// there gets the script's next.
    fn scripted(&self, name: &str, kind: Kind) -> Option<Answer> {
        let (script, baseline) = self.script();
        let known: Vec<_> = baseline.iter().flat_map(|baseline| baseline.askings(name)).collect();
        if let Some(last) = known.last() {
            // After a failover the waker may raise the doubt first, and the answer is then not kept.
            let twist = &self.trial.twist;
            let may_recur = self.twisted && (twist.gap().is_some() || matches!(twist, Twist::FailOver(..)));
            return known.get(self.seen.askings(name).count()).or(may_recur.then_some(last))?.answer.clone();
        }
        let next = script.get(self.seen.questions.len());
        // Reviews and events are counted apart, since a client with no capability has been asked no question.
        let is_of_its_kind = match kind {
            Kind::Review => Answer::is_for_a_review,
            // A script lets an event time out with silence.
            Kind::Event if next != Some(&Answer::silent()) => Answer::is_for_an_event,
            _ => return next.cloned(),
        };
        let earlier = self.seen.questions.iter().filter(|asked| asked.kind == kind).count();
        script.iter().filter(|answer| is_of_its_kind(answer)).nth(earlier).cloned()
    }

    /// Notes a question, review or event, and returns its index and the script's answer to it.
    fn meet(&mut self, name: &str, label: &str, message: &str, kind: Kind, now: &[Effect]) -> (usize, Option<Answer>) {
        let [name, label] = [name, label].map(|text| text.escape_debug().to_string());
        let answer = self.scripted(&name, kind);
        let (effects_before, steps_before) = (now.len(), self.fleet.trace().steps.len());
        let message = message.into();
        let mut asked = Asked {
            name,
            label,
            message,
            kind,
            is_optional: false,
            answer: answer.clone(),
            effects_before,
            steps_before,
        };
        asked.is_optional = self.matrix.optional.iter().any(|name| asked.is_called(name));
        self.seen.questions.push(asked);
        (self.seen.questions.len() - 1, answer)
    }

    fn refuse(&mut self, index: usize, now: &[Effect]) {
        let goes_on = self.seen.questions[index].is_optional && !matches!(self.trial.twist, Twist::Revoke(..));
        (self.refusal, self.twisted) = (if goes_on { Refusal::Optional } else { Refusal::After(now.into()) }, true);
    }

    /// One answer for each of the round's questions, reviews and events, or `None` if the world has changed and the
    /// round asks for that to be approved. `now` is the effects so far.
    pub async fn answers_to(&mut self, round: &Round, now: &[Effect]) -> Result<Option<Vec<Answer>>, String> {
        let (first, mut answers) = (self.seen.questions.len(), Vec::new());
        for question in round.questions() {
            answers.push(self.answer_to(question, now));
        }
        for review in round.reviews() {
            answers.push(self.votes_on(review, now).await?);
        }
        for event in round.events() {
            answers.push(self.value_of(event, now));
        }
        let is_asked_again = |asked: &&Asked| asked.message.contains("Note: this has changed since it was approved");
        if let Some(asked) = self.seen.questions[first..].iter().find(is_asked_again)
            && self.trial.twist.gap().is_none()
        {
            return Err(format!("`{}` {CHANGED_BY_ITSELF}\n{round:?}", asked.name));
        }
        if (first..self.seen.questions.len()).any(|index| self.approves_the_change(index)) {
            return Ok(None);
        }
        let what = round.what_is_open();
        let answers = answers.into_iter().collect::<Option<_>>();
        answers.map(Some).ok_or_else(|| format!("There is no answer for this {what}:\n{round:?}"))
    }

    /// Whether the world has changed, and this is an approval that the undisturbed call did not have in these words.
    fn approves_the_change(&self, index: usize) -> bool {
        let (Twist::Change(_), true, Some(baseline)) = (&self.trial.twist, self.twisted, self.trial.baseline) else {
            return false;
        };
        let asked = &self.seen.questions[index];
        let unchanged = baseline.askings(&asked.name).nth(self.seen.askings(&asked.name).count() - 1);
        baseline.is_approval(asked) && unchanged.is_none_or(|unchanged| unchanged.message != asked.message)
    }

    fn answer_to(&mut self, question: &Question, now: &[Effect]) -> Option<Answer> {
        let name = question.name().map(Into::into).or_else(|| self.fleet.trace().questions.pop_front());
        let name = name.unwrap_or_default();
        let kind = if question.is_confirmation() { Kind::Confirmation } else { Kind::Other };
        let (index, scripted) = self.meet(&name, &name, question.message(), kind, now);
        let refusal = match (&self.trial.twist, &self.refusal) {
            (Twist::Decline(at, _), _) if *at == index => Answer::decline(),
            (Twist::Cancel(at, _), _) if *at == index => Answer::cancel(),
            (_, Refusal::None) => return scripted,
            // After a refusal the call may take a path that the script does not describe.
            (_, Refusal::Optional) => {
                return scripted.filter(|answer| answer.result_for(question).is_ok()).or(Some(Answer::cancel()));
            }
            (_, Refusal::After(_)) => return Some(Answer::cancel()),
        };
        self.refuse(index, now);
        Some(refusal)
    }

    /// A call may always go on without an event, since its handler gets `TimedOut`.
    fn value_of(&mut self, event: &OpenQuestion, now: &[Effect]) -> Option<Answer> {
        let (index, scripted) = self.meet(event.name(), &format!("the event {}", event.name()), "", Kind::Event, now);
        match (&self.trial.twist, &self.refusal) {
            (Twist::Expire(at, _), _) if *at == index => {
                (self.refusal, self.twisted) = (Refusal::Optional, true);
                Some(Answer::silent())
            }
            (_, Refusal::None) => scripted,
            _ => scripted.or(Some(Answer::silent())),
        }
    }

    async fn votes_on(&mut self, review: &Review, now: &[Effect]) -> Result<Option<Answer>, String> {
        let label = format!("the review by {}", groups(review));
        let name = self.fleet.trace().reviews.get(review.id()).cloned().unwrap_or_default();
        let (index, scripted) = self.meet(&name, &label, review.message(), Kind::Review, now);
        let votes = match (&self.trial.twist, &self.refusal) {
            (Twist::Reject(at, _), _) if *at == index => Some(rejection()),
            (Twist::Expire(at, _), _) if *at == index => {
                self.fleet.expire_reviews().await;
                scripted
            }
            (Twist::Revoke(at, _), _) if *at == index => {
                let operator = self.fleet.server(0).operator(&Principal::new("an operator"));
                operator.revoke(review.call_id(), "The matrix says stop.").await.map_err(|error| error.to_string())?;
                scripted
            }
            (_, Refusal::None) => return Ok(scripted),
            (_, Refusal::Optional) => return Ok(scripted.or(Some(rejection()))),
            (_, Refusal::After(_)) => return Ok(Some(rejection())),
        };
        self.refuse(index, now);
        Ok(votes)
    }
}
