//! A tool's shape, made from the seed.

use fastrand::Rng;

use crate::faults::Weather;

/// What the names of the steps that have undos start with, in a tool that has any.
pub const UNDOABLE: [&str; 5] = ["step", "left", "right", "hurried", "retried"];

#[derive(Clone, Debug)]
pub struct Script {
    pub resumable: bool,
    /// Whether the tool is marked as one. Any other's call becomes a task at a review.
    pub is_task: bool,
    pub is_unattended: bool,
    /// Whether a task's handler fails once it is cancelled.
    pub heeds_cancellation: bool,
    pub notices_repeats: bool,
    pub secret_result: bool,
    pub guard_asks: bool,
    /// Here and below, the quorum of a question that goes to reviewers.
    pub guard_quorum: Option<u8>,
    pub plan_quorum: Option<u8>,
    /// The guard admits only the first principal, and the tool has a resolver that calls anyone that.
    pub admins_only: bool,
    pub resolver: Resolver,
    pub moves: Vec<Move>,
    /// Whether the handler ends with an effect outside any step.
    pub bare_effect: bool,
    /// Whether the handler's `Ok` has a tool error inside.
    pub returns_a_failure: bool,
    pub has_undos: bool,
    /// The chance that a try of an undo fails.
    pub undo_failure: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resolver {
    NeverAsks,
    AlwaysAsks,
    AsksUnlessItsFactIsZero,
}

#[derive(Clone, Copy, Debug)]
pub enum Move {
    Ask(Question),
    /// From here on, effects use what the memo recorded of the answers so far.
    Memo,
    Step,
    ConcurrentSteps,
    /// A step under a timeout, which drops it if it is slow.
    HurriedStep,
    StepBesideQuestion(Question),
    /// The second is a review. It is open together with a first that is one too, and otherwise waits its turn.
    TwoQuestions(Question, Question),
    /// A step in a resource that the handler reads.
    Read,
    /// A step whose tries can end in any way. The handler passes its error on, unless that is caught.
    RetriedStep {
        is_caught: bool,
    },
    /// A step that asks twice without suspending, as the proxy's does. A hurried one soon gives up on each question.
    AskInPlace {
        is_hurried: bool,
    },
    Sleep,
    /// A step that hands a token out, and the wait for its value.
    Event {
        has_deadline: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Question {
    pub is_page: bool,
    /// Whether the handler takes an `Outcome`, and goes on after a refusal.
    pub optional: bool,
    /// Whether it quotes a fact that can change.
    pub varies: bool,
    pub quorum: Option<u8>,
}

fn quorum(random: &mut Rng, review_chance: f64) -> Option<u8> {
    (random.f64() < review_chance).then(|| random.u8(1..=3))
}

impl Script {
    pub fn new(random: &mut Rng, weather: &Weather) -> Self {
        let script = Self::plain(random, weather);
        let mut script = if weather.has_workflows { script.into_workflow(random, weather) } else { script };
        if !script.resumable && !script.has_undos && !script.secret_result && random.u8(..3) == 0 {
            script
                .moves
                .insert(random.usize(..script.moves.len()), Move::AskInPlace { is_hurried: random.u8(..3) == 0 });
        }
        script
    }

    fn plain(random: &mut Rng, Weather { is_overseen, .. }: &Weather) -> Self {
        let is_overseen = *is_overseen;
        let review_chance = if is_overseen { random.choice([0.0, 0.5, 0.5, 1.0]).unwrap() } else { 0.0 };
        let most_moves = if review_chance > 0.0 { 4 } else { 6 };
        let mut moves: Vec<_> = (0..random.usize(1..=most_moves)).map(|_| Move::new(random, review_chance)).collect();
        let resumable = random.bool();
        let bare_effect = !resumable && random.bool();
        moves.extend((!bare_effect).then_some(Move::Step));
        let resolvers = [Resolver::NeverAsks, Resolver::AlwaysAsks, Resolver::AsksUnlessItsFactIsZero];
        let resolver = random.choice(resolvers).unwrap();
        let is_unattended = is_overseen && random.u8(..4) == 0;
        let is_task = is_unattended || random.u8(..if is_overseen { 5 } else { 3 }) == 0;
        let notices_repeats = random.u8(..4) < 3;
        let guard_asks = random.u8(..3) == 0;
        Self {
            resumable,
            is_task,
            is_unattended,
            heeds_cancellation: random.bool(),
            notices_repeats,
            secret_result: random.u8(..5) == 0,
            guard_asks,
            guard_quorum: quorum(random, review_chance).filter(|_| guard_asks),
            plan_quorum: quorum(random, review_chance).filter(|_| resolver != Resolver::NeverAsks),
            admins_only: random.u8(..8) == 0,
            resolver,
            moves,
            bare_effect,
            returns_a_failure: false,
            has_undos: false,
            undo_failure: 0.0,
        }
    }

    /// Adds retries, and most often undos or waits.
    fn into_workflow(mut self, random: &mut Rng, weather: &Weather) -> Self {
        // Only a server that has tasks lets a call wait, and one with reviews always has.
        let may_wait = self.is_task || (weather.is_overseen && random.bool());
        self.moves.drain(..self.moves.len().saturating_sub(4));
        for _ in 0..random.usize(1..=3) {
            let added = match random.u8(..if may_wait { 5 } else { 2 }) {
                0..2 => Move::RetriedStep { is_caught: random.bool() },
                2 => Move::Sleep,
                _ => Move::Event { has_deadline: random.u8(..3) > 0 },
            };
            self.moves.insert(random.usize(..self.moves.len()), added);
        }
        self.has_undos = random.u8(..4) > 0;
        // So whatever ends the call finds something to undo.
        if self.has_undos && random.u8(..4) > 0 {
            self.moves.insert(0, if random.u8(..3) == 0 { Move::ConcurrentSteps } else { Move::Step });
        }
        self.undo_failure = random.choice([0.0, 0.0, 0.0, 0.3, 0.3, 0.95]).unwrap();
        self.returns_a_failure = !self.secret_result && random.u8(..8) == 0;
        self
    }

    pub fn has_undo_of(&self, step: &str) -> bool {
        self.has_undos && UNDOABLE.iter().any(|start| step.starts_with(start))
    }

    pub fn asks_in_place(&self) -> bool {
        self.moves.iter().any(|next| matches!(next, Move::AskInPlace { .. }))
    }

    pub fn has_waits(&self) -> bool {
        self.moves.iter().any(|next| matches!(next, Move::Sleep | Move::Event { .. }))
    }

    /// A call that has waited needs no client from then on.
    pub fn can_be_unattended(&self) -> bool {
        self.is_unattended || self.has_waits()
    }

    /// For each of its questions, the quorum if that is a review.
    fn quorums(&self) -> Vec<Option<u8>> {
        let mut quorums = Vec::new();
        quorums.extend(self.guard_asks.then_some(self.guard_quorum));
        quorums.extend((self.resolver != Resolver::NeverAsks).then_some(self.plan_quorum));
        for next in &self.moves {
            match next {
                Move::Ask(question) | Move::StepBesideQuestion(question) => quorums.push(question.quorum),
                Move::AskInPlace { .. } => quorums.push(None),
                Move::TwoQuestions(first, second) => quorums.extend([first.quorum, second.quorum]),
                _ => {}
            }
        }
        quorums
    }

    pub fn has_reviews(&self) -> bool {
        self.quorums().iter().any(Option::is_some)
    }

    pub fn asks_only_reviewers(&self) -> bool {
        self.has_reviews() && self.quorums().iter().all(Option::is_some)
    }

    pub fn can_be_task(&self) -> bool {
        self.is_task || self.has_reviews() || self.has_waits()
    }
}

impl Question {
    fn new(random: &mut Rng, review_chance: f64) -> Self {
        let quorum = quorum(random, review_chance);
        let is_page = quorum.is_none() && random.u8(..3) == 0;
        Self {
            is_page,
            optional: random.u8(..if quorum.is_some() { 3 } else { 4 }) == 0,
            varies: random.u8(..3) > 0,
            quorum,
        }
    }
}

impl Move {
    fn new(random: &mut Rng, review_chance: f64) -> Self {
        let question = Question::new(random, review_chance);
        match random.u8(..16) {
            0 if review_chance > 0.0 => Self::TwoQuestions(question, Question::new(random, 1.0)),
            0..6 => Self::Ask(question),
            6..10 => Self::Memo,
            10..12 => Self::Step,
            12 => Self::ConcurrentSteps,
            13 => Self::HurriedStep,
            14 => Self::StepBesideQuestion(question),
            _ => Self::Read,
        }
    }
}
