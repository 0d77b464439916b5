//! Playing a call round by round, and applying the twist when its moment comes.

use mrtr::oversight::Review;

use super::{
    Effect, Matrix,
    advice::{AFTER_A_TAKEOVER, OUTSIDE_A_STEP},
    baseline::{Asked, Baseline, Kind},
    effect::{added, list},
    setup::Trial,
    twist::{Gap, Twist},
};
use crate::{
    Answer, Client, Fleet, Question, Round, Verdict, replicas::Point, report::distinct, round::MOST_SLEEPS,
    transcript::is_doubt,
};

/// How many rounds a call may take beyond its script's answers. A call that ends needs far fewer.
const SPARE_ROUNDS: usize = 10;

const NO_NOTICE: &str = "It is a new call, and asks with no warning, since the tool does not notice repeats. See \
    `Tool::notice_repeats`.";

pub struct Play<'a> {
    pub matrix: &'a Matrix,
    pub trial: &'a Trial<'a>,
    pub fleet: &'a Fleet<'a>,
    pub client: &'a Client,
    pub seen: Baseline,
    pub refusal: Refusal,
    /// Whether the call came as far as its twist.
    pub twisted: bool,
}

/// Whether the twist has refused something.
#[derive(PartialEq)]
pub enum Refusal {
    None,
    /// The call may go on without that answer.
    Optional,
    /// It came after these effects, and no other may follow.
    After(Vec<Effect>),
}

/// What a play does to its world.
pub struct Stage<Read, Alter> {
    /// Lists the call's effects so far.
    pub effects: Read,
    /// Changes the world, or upgrades the code.
    pub in_gap: Alter,
}

/// A verdict that does not wait for the end of the call.
pub struct Early(pub Verdict, pub String);

impl From<String> for Early {
    fn from(problem: String) -> Self {
        Self(Verdict::Fail, problem)
    }
}

impl Play<'_> {
    /// Returns the round at which the call has ended, or at which there is nothing more to learn from it.
    pub async fn run(&mut self, stage: &Stage<impl AsyncFn() -> Vec<Effect>, impl AsyncFn()>) -> Result<Round, Early> {
        let round = self.client.begin(&self.matrix.tool, &self.matrix.arguments).await;
        if round.error().is_some_and(|error| error["data"]["requiredCapabilities"]["extensions"].is_object()) {
            return Err(Early(Verdict::Skipped, "The tool needs the Tasks extension.".into()));
        }
        let mut round = self.go_on(round, None, stage).await?;
        // A task can be found by a repeat before it has asked anything.
        self.seen.first_steps = self.fleet.trace().steps_before_task.clone();
        let mut rounds = 0;
        loop {
            // A replica that is dead here has cost the client nothing, or has taken the call with it.
            self.twisted |= self.fleet.restart_the_dead();
            if !round.is_waiting() || self.fleet.trace().has_refused_a_revision {
                break;
            }
            rounds += usize::from(!round.is_asleep());
            if rounds > self.script().0.len() + SPARE_ROUNDS || self.seen.sleeps.len() > MOST_SLEEPS {
                return Err(format!("The call does not end:\n{round:?}").into());
            }
            self.seen.first_steps.get_or_insert_with(|| self.fleet.trace().steps.clone());
            if round.is_asleep() {
                round = self.sleep(&round, stage).await?;
                continue;
            }
            let (first, now) = (self.seen.questions.len(), (stage.effects)().await);
            let Some(answers) = self.answers_to(&round, &now).await? else { break };
            let is_here = |at: &usize| (first..first + answers.len()).contains(at);
            let twist = &self.trial.twist;
            round = match twist {
                Twist::Resend(at, _) if is_here(at) => {
                    let next = self.answer(&round, &answers, stage).await?;
                    self.answer(&round, &answers, stage).await.and(Ok(next))?
                }
                Twist::Replay(at, _) if is_here(at) => {
                    let asked_again = round.try_answer(&vec![Answer::silent(); answers.len()]).await?;
                    let again = added(&now, &(stage.effects)().await);
                    if !again.is_empty() {
                        let problem = format!("{} happened again in a round that was given no answer.", list(&again));
                        return Err(format!("{problem} {OUTSIDE_A_STEP}").into());
                    }
                    self.answer(&asked_again, &answers, stage).await?
                }
                Twist::FailOver(at, _) if is_here(at) => {
                    self.fleet.fail_over();
                    let doubt = self.answer(&round, &answers, stage).await?;
                    self.answer(&doubt, &settle_doubt(&doubt, Answer::yes(), &answers)?, stage).await?
                }
                Twist::Forget(at, _) if is_here(at) => {
                    self.fleet.lag_store();
                    self.answer(&round, &answers, stage).await?;
                    self.refusal = Refusal::After((stage.effects)().await);
                    self.fleet.fail_over();
                    let doubt = self.answer(&round, &answers, stage).await?;
                    self.answer(&doubt, &settle_doubt(&doubt, Answer::no(), &answers)?, stage).await?
                }
                _ if matches!(twist.gap(), Some(Gap::Question(at, _)) if is_here(at)) => {
                    (stage.in_gap)().await;
                    self.answer(&round, &answers, stage).await?
                }
                _ => {
                    round = self.answer(&round, &answers, stage).await?;
                    continue;
                }
            };
            self.twisted = true;
        }
        Ok(round)
    }

    /// Adds what the replicas have seen of the call to what its client has.
    pub fn note_trace(&mut self) {
        let trace = self.fleet.trace();
        self.seen.steps = distinct(trace.steps.iter().cloned());
        self.seen.memos = trace.memos.iter().cloned().collect();
        self.seen.is_resumable = trace.is_resumable;
        let waits = |asked: &Asked| matches!(asked.kind, Kind::Review | Kind::Event);
        self.seen.is_task |= !self.seen.sleeps.is_empty() || self.seen.questions.iter().any(waits);
    }

    async fn sleep(
        &mut self,
        round: &Round,
        stage: &Stage<impl AsyncFn() -> Vec<Effect>, impl AsyncFn()>,
    ) -> Result<Round, Early> {
        let name = round.waits()[0].name().escape_debug().to_string();
        if !self.twisted && self.trial.twist.gap() == Some(&Gap::Sleep(name.clone())) {
            (stage.in_gap)().await;
            self.twisted = true;
        }
        self.seen.sleeps.push((name, self.seen.questions.len()));
        self.answer(round, &[], stage).await
    }

    async fn answer(
        &mut self,
        round: &Round,
        answers: &[Answer],
        stage: &Stage<impl AsyncFn() -> Vec<Effect>, impl AsyncFn()>,
    ) -> Result<Round, Early> {
        let next = round.try_answer(answers).await?;
        self.go_on(next, Some((round, answers)), stage).await
    }

    /// Follows a call until it asks or ends, as its client would through a crash. `sent` is what led to `round`.
    async fn go_on(
        &mut self,
        mut round: Round,
        sent: Option<(&Round, &[Answer])>,
        stage: &Stage<impl AsyncFn() -> Vec<Effect>, impl AsyncFn()>,
    ) -> Result<Round, Early> {
        loop {
            let has_crashed = (round.fault().is_some() || round.is_working()) && self.fleet.has_dead();
            if has_crashed {
                if self.trial.twist.gap().is_some() {
                    (stage.in_gap)().await;
                }
                self.fleet.restart_the_dead();
                self.twisted = true;
            }
            let is_stranded = self.fleet.trace().has_refused_a_revision;
            round = match (&self.trial.twist, sent) {
                _ if !has_crashed && round.is_working() && !is_stranded => round.answer([]).await,
                _ if !has_crashed => return Ok(round),
                (Twist::Repeat(_), _) => self.call_again(&stage.effects).await?,
                _ if round.task_id().is_some() => round.poll().await,
                (_, Some((asked, answers))) if asked.handle().is_some() => asked.try_answer(answers).await?,
                // A first request and a legacy call have no handle. To call again after this is another case.
                (Twist::Crash(Point::Step(..)), _) => return Ok(round),
                _ => self.call_again(&stage.effects).await?,
            };
        }
    }

    /// Repeats the call after a crash. The case goes on only if the repeat takes the first call over. Otherwise it is a
    /// new call with effects of its own, and all that is judged is whether the person is warned.
    async fn call_again(&self, effects: &impl AsyncFn() -> Vec<Effect>) -> Result<Round, Early> {
        let before = effects().await;
        // Nothing of such a call may be stored, and then no repeat can be warned of it.
        let is_early = self.seen.questions.is_empty() && self.fleet.trace().steps.is_empty();
        if is_early && matches!(self.trial.twist, Twist::Crash(_)) {
            return Err(match before.is_empty() {
                true => Early(Verdict::Pass, "Nothing had happened yet.".into()),
                false => format!("{} happened outside any step. {AFTER_A_TAKEOVER}", list(&before)).into(),
            });
        }
        let creations = self.fleet.trace().creations;
        let round = self.client.begin(&self.matrix.tool, &self.matrix.arguments).await.follow().await;
        // The waker takes an unattended task over even if the repeat is a new call.
        let is_new = self.fleet.trace().creations > creations;
        if self.fleet.trace().has_taken_over && !is_new {
            return Ok(round);
        }
        let detail = format!("{round:?}");
        let messages =
            round.questions().iter().map(Question::message).chain(round.reviews().iter().map(Review::message));
        let first_message = messages.map(str::to_owned).find(|message| !message.is_empty());
        Err(match first_message {
            _ if self.trial.twist.gap().is_some() => Early(Verdict::Skipped, format!("It is a new call: {detail}")),
            Some(message) if message.contains("already") => Early(Verdict::Pass, detail),
            Some(_) if !self.seen.notices_repeats => Early(Verdict::Pass, NO_NOTICE.into()),
            Some(_) => format!("The call was made again, and its first question had no warning:\n{detail}").into(),
            None if added(&before, &effects().await).is_empty() => Early(Verdict::Pass, detail),
            None => Early(Verdict::Skipped, format!("The new call asked no person, so none could be warned: {detail}")),
        })
    }
}

/// What gives `answer` to the doubt that `round` should be. `lost` are the answers that the store may have lost.
fn settle_doubt(round: &Round, answer: Answer, lost: &[Answer]) -> Result<Vec<Answer>, Early> {
    match round.questions() {
        [question] if is_doubt(question) => Ok(vec![answer]),
        // Once a call has had a review, its doubts go to the reviewers.
        [] if round.reviews().first().is_some_and(|review| review.note().is_some()) => {
            let votes = |review| if answer.is_refusal() { rejection() } else { quorum_of(review) };
            Ok(round.reviews().iter().map(votes).collect())
        }
        // A refusal in the script ends a call that is in doubt, whatever the tool would make of it.
        [] if !round.is_success() && lost.iter().any(Answer::is_refusal) => {
            Err(Early(Verdict::Skipped, format!("The answer is a refusal: {round:?}")))
        }
        _ => Err(format!("The store may have forgotten, and nobody was asked whether to go on:\n{round:?}").into()),
    }
}

pub fn rejection() -> Answer {
    Answer::rejected_by("a reviewer", "The matrix says no.")
}

pub fn quorum_of(review: &Review) -> Answer {
    Answer::approved_by((1..=review.quorum()).map(|number| format!("reviewer {number}")))
}
