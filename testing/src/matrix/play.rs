//! Playing a call round by round: answering from the script, and applying the twist when its moment comes.

use mrtr::oversight::Review;

use super::{
    Effect, Matrix,
    effect::{added, list},
    reviews::{quorum_of, rejection},
    twist::{Baseline, Twist},
};
use crate::{Answer, Client, Fleet, Question, Round, Verdict, transcript::is_doubt};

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
        round = self.follow(round).await;
        // A task can be found by a repeat before it has asked anything.
        if let Some(steps) = self.fleet.steps_before_task() {
            self.seen.first_steps = Some(steps);
            if matches!(self.twist, Twist::Repeat(_)) && self.fleet.restart_the_dead() {
                (round, self.twisted) = (self.call_again(effects).await?, true);
            }
        }
        for _ in 0..script.len() + SPARE_ROUNDS {
            // If a replica is dead here, the call was not resumed: a first request has no handle, so a second would be
            // a new call, and a legacy call ends with the replica that holds its stream.
            if self.fleet.restart_the_dead() {
                self.twisted = true;
            }
            if !round.is_waiting() {
                return Ok(round);
            }
            self.seen.first_steps.get_or_insert_with(|| self.fleet.steps_started());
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
            let next = self.answer(&round, &answers).await?;
            let can_go_on = round.handle().is_some() || matches!(self.twist, Twist::Repeat(_));
            let is_cut_off = next.fault().is_some() || next.is_working();
            let crashed = is_cut_off && can_go_on && self.fleet.restart_the_dead();
            round = match self.twist {
                Twist::Repeat(_) if crashed => self.call_again(effects).await?,
                _ if crashed => self.answer(&round, &answers).await?,
                Twist::Resend(at, _) if is_here(at) => self.answer(&round, &answers).await.and(Ok(next))?,
                Twist::FailOver(at, _) if is_here(at) => self.settle_doubt(next, Answer::yes(), &answers).await?,
                Twist::Forget(at, _) if is_here(at) => {
                    self.at_refusal = Some(effects().await);
                    self.fleet.fail_over();
                    let resent = self.answer(&round, &answers).await?;
                    self.settle_doubt(resent, Answer::no(), &answers).await?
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

    async fn answer(&mut self, round: &Round, answers: &[Answer]) -> Result<Round, String> {
        let next = round.try_answer(answers).await?;
        Ok(self.follow(next).await)
    }

    /// Follows a task until it asks or ends. A client that has its id goes on after a crash, unless it is
    /// to call again.
    async fn follow(&mut self, mut round: Round) -> Round {
        let calls_again = matches!(self.twist, Twist::Repeat(_)) && !self.twisted;
        while round.is_working() || (round.task_id().is_some() && round.fault().is_some()) {
            match self.fleet.has_dead() {
                true if calls_again => break,
                true => self.twisted |= self.fleet.restart_the_dead(),
                false if round.fault().is_some() => break,
                false => {}
            }
            round = if round.is_working() { round.answer([]).await } else { round.poll().await };
        }
        round
    }

    async fn settle_doubt(&mut self, round: Round, answer: Answer, answers: &[Answer]) -> Result<Round, Early> {
        match round.questions() {
            [question] if is_doubt(question) => Ok(self.answer(&round, &[answer]).await?),
            // Once a call has had a review, its doubts go to the reviewers.
            [] if round.reviews().first().is_some_and(|review| review.note().is_some()) => {
                let votes = round
                    .reviews()
                    .iter()
                    .map(|review| if answer.is_refusal() { rejection() } else { quorum_of(review) });
                Ok(self.answer(&round, &votes.collect::<Vec<_>>()).await?)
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
        let round = self.client.begin(&self.matrix.tool, &self.matrix.arguments).await.follow().await;
        if self.fleet.has_taken_over() {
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
