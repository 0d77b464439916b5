//! Playing a call round by round: answering from the script, and applying the twist when its moment comes.

use mrtr::oversight::Review;

use super::{
    Effect, Matrix,
    effect::{added, list},
    judge::AFTER_A_TAKEOVER,
    reviews::{quorum_of, rejection},
    twist::{Baseline, Twist},
};
use crate::{Answer, Client, Fleet, Question, Round, Verdict, replicas::Point, transcript::is_doubt};

/// How many rounds a call may take beyond its script's answers. A call that ends needs far fewer.
const SPARE_ROUNDS: usize = 10;

pub const OUTSIDE_A_STEP: &str = "Each round runs the handler and its resolvers from the top, so an effect that a question \
    may follow runs again. Wrap it in `ctx.step(name, ..)`, or move it after the last question.";

const NO_NOTICE: &str = "It is a new call, and asks with no warning, since the tool does not notice repeats. See \
    `Tool::notice_repeats`.";

pub struct Play<'a> {
    pub matrix: &'a Matrix,
    pub fleet: &'a Fleet<'a>,
    pub client: &'a Client,
    pub twist: &'a Twist,
    /// The index of the question that the twist refuses, if the call may go on without it.
    pub optional_refusal: Option<usize>,
    pub seen: Baseline,
    pub at_refusal: Option<Vec<Effect>>,
    /// Whether the call came as far as its twist.
    pub twisted: bool,
}

/// A verdict that does not wait for the end of the call.
pub struct Early(pub Verdict, pub String);

impl From<String> for Early {
    fn from(problem: String) -> Self {
        Self(Verdict::Fail, problem)
    }
}

impl Play<'_> {
    pub async fn run(&mut self, mut round: Round, effects: &impl AsyncFn() -> Vec<Effect>) -> Result<Round, Early> {
        let script = &self.matrix.answers;
        if round.error().is_some_and(|error| error["data"]["requiredCapabilities"]["extensions"].is_object()) {
            return Err(Early(Verdict::Skipped, "The tool needs the Tasks extension.".into()));
        }
        round = self.go_on(round, None, effects).await?;
        // A task can be found by a repeat before it has asked anything.
        self.seen.first_steps = self.fleet.trace().steps_before_task.clone();
        for _ in 0..script.len() + SPARE_ROUNDS {
            // A replica that is dead here has cost the client nothing, or has taken the call with it.
            self.twisted |= self.fleet.restart_the_dead();
            if !round.is_waiting() {
                return Ok(round);
            }
            self.seen.first_steps.get_or_insert_with(|| self.fleet.trace().steps.clone());
            let (first, now) = (self.seen.questions.len(), effects().await);
            let mut answers = Vec::new();
            for (index, question) in (first..).zip(round.questions()) {
                let name = question.name().unwrap_or_default().escape_debug().to_string();
                if question.is_confirmation() && !self.matrix.optional.contains(&name) {
                    self.seen.effects_before_confirmation.get_or_insert(now.len());
                }
                self.seen.questions.push(name);
                // Without an optional answer, the call may ask other questions than the script expects.
                let is_off_script = self.optional_refusal.is_some_and(|at| at < index);
                answers.push(match self.twist {
                    Twist::Decline(at, _) | Twist::Cancel(at, _) if *at == index => {
                        (self.at_refusal, self.twisted) = (self.optional_refusal.is_none().then(|| now.clone()), true);
                        if matches!(self.twist, Twist::Decline(..)) { Answer::decline() } else { Answer::cancel() }
                    }
                    // After a refusal the call may take a path that the script does not describe.
                    _ if self.at_refusal.is_some() => Answer::cancel(),
                    _ => script
                        .get(index)
                        .filter(|answer| !is_off_script || answer.result_for(question).is_ok())
                        .cloned()
                        .or(is_off_script.then(Answer::cancel))
                        .ok_or_else(|| format!("There is no answer for this question:\n{round:?}"))?,
                });
            }
            for review in round.reviews() {
                answers.push(self.votes_on(review, &now).await?);
            }
            let is_here = |at: &usize| (first..first + answers.len()).contains(at);
            if matches!(self.twist, Twist::Replay(at, _) if is_here(at)) {
                self.twisted = true;
                round = round.try_answer(&vec![Answer::silent(); answers.len()]).await?;
                let again = added(&now, &effects().await);
                if !again.is_empty() {
                    return Err(format!(
                        "{} happened again in a round that was given no answer. {OUTSIDE_A_STEP}",
                        list(&again)
                    )
                    .into());
                }
            }
            match self.twist {
                Twist::FailOver(at, _) if is_here(at) => self.fleet.fail_over(),
                Twist::Forget(at, _) if is_here(at) => self.fleet.lag_store(),
                _ => {}
            }
            let next = self.answer(&round, &answers, effects).await?;
            round = match self.twist {
                Twist::Resend(at, _) if is_here(at) => self.answer(&round, &answers, effects).await.and(Ok(next))?,
                Twist::FailOver(at, _) if is_here(at) => {
                    self.settle_doubt(next, Answer::yes(), &answers, effects).await?
                }
                Twist::Forget(at, _) if is_here(at) => {
                    self.at_refusal = Some(effects().await);
                    self.fleet.fail_over();
                    let resent = self.answer(&round, &answers, effects).await?;
                    self.settle_doubt(resent, Answer::no(), &answers, effects).await?
                }
                _ => {
                    round = next;
                    continue;
                }
            };
            self.twisted = true;
        }
        Err(format!("The call does not end:\n{round:?}").into())
    }

    async fn answer(
        &mut self,
        round: &Round,
        answers: &[Answer],
        effects: &impl AsyncFn() -> Vec<Effect>,
    ) -> Result<Round, Early> {
        let next = round.try_answer(answers).await?;
        self.go_on(next, Some((round, answers)), effects).await
    }

    /// Follows a call until it asks or ends, as its client would through a crash. `sent` is what led to `round`.
    async fn go_on(
        &mut self,
        mut round: Round,
        sent: Option<(&Round, &[Answer])>,
        effects: &impl AsyncFn() -> Vec<Effect>,
    ) -> Result<Round, Early> {
        loop {
            let has_crashed = (round.fault().is_some() || round.is_working()) && self.fleet.restart_the_dead();
            self.twisted |= has_crashed;
            round = match (self.twist, sent) {
                _ if !has_crashed && round.is_working() => round.answer([]).await,
                _ if !has_crashed => return Ok(round),
                (Twist::Repeat(_), _) => self.call_again(effects).await?,
                _ if round.task_id().is_some() => round.poll().await,
                (_, Some((asked, answers))) if asked.handle().is_some() => asked.try_answer(answers).await?,
                // A first request and a legacy call have no handle. Calling again after this crash is a case of its own.
                (Twist::Crash(Point::Step(..)), _) => return Ok(round),
                _ => self.call_again(effects).await?,
            };
        }
    }

    async fn settle_doubt(
        &mut self,
        round: Round,
        answer: Answer,
        answers: &[Answer],
        effects: &impl AsyncFn() -> Vec<Effect>,
    ) -> Result<Round, Early> {
        match round.questions() {
            [question] if is_doubt(question) => self.answer(&round, &[answer], effects).await,
            // Once a call has had a review, its doubts go to the reviewers.
            [] if round.reviews().first().is_some_and(|review| review.note().is_some()) => {
                let votes = round
                    .reviews()
                    .iter()
                    .map(|review| if answer.is_refusal() { rejection() } else { quorum_of(review) });
                self.answer(&round, &votes.collect::<Vec<_>>(), effects).await
            }
            // A refusal in the script ends a call that is in doubt, whatever the tool would make of it.
            [] if !round.is_success() && answers.iter().any(Answer::is_refusal) => {
                Err(Early(Verdict::Skipped, format!("The answer is a refusal: {round:?}")))
            }
            _ => Err(format!("The store may have forgotten, and nobody was asked whether to go on:\n{round:?}").into()),
        }
    }

    /// Repeats the call after a crash. The case goes on only if the repeat takes the first call over. Otherwise it is a
    /// new call with effects of its own, and all that is judged is whether the person is warned.
    async fn call_again(&self, effects: &impl AsyncFn() -> Vec<Effect>) -> Result<Round, Early> {
        let before = effects().await;
        // Nothing of such a call may be stored, and then no repeat can be warned of it.
        if self.seen.questions.is_empty()
            && self.fleet.trace().steps.is_empty()
            && matches!(self.twist, Twist::Crash(_))
        {
            return Err(match before.is_empty() {
                true => Early(Verdict::Pass, "Nothing had happened yet.".into()),
                false => format!("{} happened outside any step. {AFTER_A_TAKEOVER}", list(&before)).into(),
            });
        }
        let round = self.client.begin(&self.matrix.tool, &self.matrix.arguments).await.follow().await;
        if self.fleet.trace().has_taken_over {
            return Ok(round);
        }
        let detail = format!("{round:?}");
        Err(
            match round
                .questions()
                .iter()
                .map(Question::message)
                .chain(round.reviews().iter().map(Review::message))
                .find(|message| !message.is_empty())
            {
                Some(message) if message.contains("already") => Early(Verdict::Pass, detail),
                Some(_) if !self.seen.notices_repeats => Early(Verdict::Pass, NO_NOTICE.into()),
                Some(_) => format!("The call was made again, and its first question had no warning:\n{detail}").into(),
                None if added(&before, &effects().await).is_empty() => Early(Verdict::Pass, detail),
                None => {
                    Early(Verdict::Skipped, format!("The new call asked no person, so none could be warned: {detail}"))
                }
            },
        )
    }
}
