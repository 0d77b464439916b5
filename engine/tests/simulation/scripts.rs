//! A tool's shape, made from the seed.

use fastrand::Rng;

#[derive(Clone, Debug)]
pub struct Script {
    pub resumable: bool,
    pub is_task: bool,
    /// Whether a task's handler fails once it is cancelled.
    pub heeds_cancellation: bool,
    pub notices_repeats: bool,
    pub secret_result: bool,
    pub guard_asks: bool,
    /// The guard admits only the first principal, and the tool has a resolver that calls anyone that.
    pub admins_only: bool,
    pub resolver: Resolver,
    pub moves: Vec<Move>,
    /// Whether the handler ends with an effect outside any step.
    pub bare_effect: bool,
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
    /// A step in a resource that the handler reads.
    Read,
}

#[derive(Clone, Copy, Debug)]
pub struct Question {
    pub is_page: bool,
    /// Whether the handler takes an `Outcome`, and goes on after a refusal.
    pub optional: bool,
    /// Whether it quotes a fact that can change.
    pub varies: bool,
}

impl Script {
    pub fn new(random: &mut Rng) -> Self {
        let mut moves: Vec<_> = (0..random.usize(1..=6)).map(|_| Move::new(random)).collect();
        let resumable = random.bool();
        let bare_effect = !resumable && random.bool();
        moves.extend((!bare_effect).then_some(Move::Step));
        let resolvers = [Resolver::NeverAsks, Resolver::AlwaysAsks, Resolver::AsksUnlessItsFactIsZero];
        Self {
            resumable,
            is_task: random.u8(..3) == 0,
            heeds_cancellation: random.bool(),
            notices_repeats: random.u8(..4) < if resumable { 3 } else { 2 },
            secret_result: random.u8(..5) == 0,
            guard_asks: random.u8(..3) == 0,
            admins_only: random.u8(..8) == 0,
            resolver: random.choice(resolvers).unwrap(),
            moves,
            bare_effect,
        }
    }
}

impl Move {
    fn new(random: &mut Rng) -> Self {
        let question =
            Question { is_page: random.u8(..3) == 0, optional: random.u8(..4) == 0, varies: random.u8(..3) > 0 };
        match random.u8(..16) {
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
