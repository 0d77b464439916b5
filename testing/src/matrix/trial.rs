//! One case of the matrix: the call, played with a twist.

use mrtr::{ProtocolVersion, ServerBuilder, oversight::Review};

use super::{
    Effect, Matrix, Subject,
    reviews::{quorum_of, rejection},
};
use crate::{Answer, Client, Crash, Fleet, Question, Round, Verdict, transcript::is_doubt};

/// Far more than a call that its script describes can need.
const SPARE_ROUNDS: usize = 10;

pub const OUTSIDE_A_STEP: &str = "Each round runs the handler and its resolvers from the top, so an effect that a question \
    may follow runs again. Wrap it in `ctx.step(name, ..)`, or move it after the last question.";

const NO_NOTICE: &str = "It is a new call, and asks with no warning, since the tool does not notice repeats. See \
    `Tool::notice_repeats`.";

/// A question or review is given by the index of its answer in the script, and by its name.
#[derive(Clone, PartialEq)]
pub enum Twist {
    None,
    NoCapability,
    Decline(usize, String),
    Cancel(usize, String),
    Reject(usize, String),
    Expire(usize, String),
    /// An operator revokes the call while the review is open, and the reviewers then approve.
    Revoke(usize, String),
    Resend(usize, String),
    /// A retry that answers nothing, so that the round runs again and should do nothing new.
    Replay(usize, String),
    /// The store gets a new epoch while the question is open, and the person says yes to going on.
    FailOver(usize, String),
    /// The store loses the answer and all that came of it, and the answer is resent.
    Forget(usize, String),
    Crash(String, Crash),
    /// The replica dies in this step, or else as the call ends, and the client calls again.
    Repeat(Option<String>),
}

#[derive(Clone, Copy)]
pub struct Caller {
    pub version: ProtocolVersion,
    /// Whether it declares the Tasks extension.
    pub has_tasks: bool,
}

/// What a run showed of the call's shape.
#[derive(Default)]
pub struct Baseline {
    /// The names of its questions and reviews, and where among them the reviews are.
    pub questions: Vec<String>,
    pub reviews: Vec<usize>,
    pub steps: Vec<String>,
    /// The steps of the first round, which no repeat can find.
    pub first_steps: Option<Vec<String>>,
    pub notices_repeats: bool,
    pub is_task: bool,
    pub effects: usize,
    pub effects_before_confirmation: Option<usize>,
}

pub fn list(effects: &[Effect]) -> String {
    effects.iter().map(|effect| format!("{:?}", effect.description)).collect::<Vec<_>>().join(", ")
}

/// What `later` has more of than `earlier`.
pub fn added(earlier: &[Effect], later: &[Effect]) -> Vec<Effect> {
    let mut added = later.to_vec();
    for effect in earlier {
        added.iter().position(|other| other == effect).map(|index| added.remove(index));
    }
    added
}

impl Matrix {
    pub(super) async fn trial<W: Sync, E: Into<Effect>>(
        &self,
        subject: &Subject<impl AsyncFn() -> W, impl Fn(&W) -> ServerBuilder + Sync, impl AsyncFn(&W) -> Vec<E>>,
        Caller { version, has_tasks }: Caller,
        replicas: usize,
        twist: &Twist,
        baseline: Option<&Baseline>,
    ) -> ((Verdict, String), Baseline) {
        let (world, server) = ((subject.world)().await, &subject.server);
        let fleet = Fleet::new(replicas, || server(&world));
        let mut client = fleet.client(version).with_request_extensions(&self.extensions);
        if has_tasks {
            client = client.with_tasks();
        }
        if let Some(principal) = &self.principal {
            client = client.with_principal(principal.clone());
        }
        let replica = fleet.server(0).__replica().clone();
        let (notices_repeats, is_task) = (replica.notices_repeats(&self.tool), replica.is_task(&self.tool));
        let seen = Baseline { notices_repeats, is_task, ..Baseline::default() };
        match twist {
            Twist::FailOver(..) | Twist::Forget(..) if replica.trusts_store => {
                return ((Verdict::Skipped, "The server trusts its store to lose nothing.".into()), seen);
            }
            Twist::Repeat(None) => fleet.kill_before_result(),
            Twist::Repeat(Some(step)) => fleet.kill_at(step, Crash::BeforeRecord),
            Twist::NoCapability => client = client.with_capabilities([]),
            Twist::Crash(step, crash) => fleet.kill_at(step, *crash),
            _ => {}
        }
        let read = async || (subject.effects)(&world).await.into_iter().map(Into::into).collect::<Vec<_>>();
        let before = read().await;
        let effects = async || added(&before, &read().await);
        // On legacy versions a question has no name, so the first run, which is modern, says which are optional.
        let optional_refusal = match (twist, baseline) {
            (Twist::Decline(at, _) | Twist::Cancel(at, _), Some(baseline)) => {
                self.optional.contains(&baseline.questions[*at]).then_some(*at)
            }
            _ => None,
        };
        let mut play = Play {
            matrix: self,
            fleet: &fleet,
            client: &client,
            twist,
            optional_refusal,
            seen,
            at_refusal: None,
            twisted: false,
        };
        let verdict = match play.run(client.begin(&self.tool, &self.arguments).await, &effects).await {
            Ok(end) => play.judge(&end, &effects().await, version, baseline),
            Err(Early(verdict, detail)) => (verdict, detail),
        };
        if !play.seen.reviews.is_empty() {
            (play.seen.is_task, play.seen.notices_repeats) = (true, replica.notices_repeats_as_task(&self.tool));
        }
        let verdict = match verdict {
            (Verdict::Fail, problem) if *twist == Twist::None && replicas == 1 => {
                (Verdict::Fail, format!("{problem}\n{}", client.transcript()))
            }
            other => other,
        };
        (verdict, play.seen)
    }
}

pub struct Play<'a> {
    pub matrix: &'a Matrix,
    pub fleet: &'a Fleet<'a>,
    client: &'a Client,
    pub twist: &'a Twist,
    /// The index of the question that the twist refuses, if the call may go on without it.
    optional_refusal: Option<usize>,
    pub seen: Baseline,
    pub at_refusal: Option<Vec<Effect>>,
    /// Whether the call came as far as its twist.
    pub twisted: bool,
}

/// A verdict that does not wait for the end of the call.
struct Early(Verdict, String);

impl From<String> for Early {
    fn from(problem: String) -> Self {
        Self(Verdict::Fail, problem)
    }
}

impl Play<'_> {
    async fn run(&mut self, mut round: Round, effects: &impl AsyncFn() -> Vec<Effect>) -> Result<Round, Early> {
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
            // A first request has no handle, so a second would be a new call; and a legacy call
            // ends with the replica that holds its stream.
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

    /// The call goes on only if it is taken over. A new call's effects are its own, so all that counts
    /// then is that the person is warned.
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
