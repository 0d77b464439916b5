//! The one loop: read a call, ask the machine, write what it says, and start again on a conflict. It has no rule of its
//! own.
//!
//! | File | Job |
//! |---|---|
//! | This one | The loop |
//! | `read.rs`, `write.rs` | Its two halves, in a store that can fail and lose its replies |
//! | `follow_up.rs` | Who is told of a write: observers, pages and other replicas |
//! | `outgoing.rs`, `delivery.rs` | The audit records and notices that a write holds, and their way to receivers |
//! | `watch.rs`, `waiters.rs` | Waiting for a call to change, and for a result from this replica |
//! | `environment.rs`, `spares.rs` | What a driver is given, and the secrets of new calls |

mod delivery;
mod environment;
mod follow_up;
mod outgoing;
mod read;
mod spares;
mod waiters;
mod watch;
mod write;

use std::sync::Arc;

use mrtr_store::{StoreError, Version};
use tokio::time::Instant;

use self::write::Sent;
pub use self::{
    environment::{Environment, Job},
    read::{Earlier, Part},
    waiters::{Waiter, Waiters},
};
use crate::{
    admission::RoundPlace,
    ending::NoRoom,
    log::format::{self, Attempt, Epoch, Summary, Unreadable},
    machine::{self, Abilities, CallRecord, Decision, Input, Limit, NewCall, Then},
    principal::Principal,
    protocol::Capability,
    storage::{PATIENCE, deadline},
};

/// One party's hold on one call: the call as it was last seen, and what is not yet known of the last write. A future of
/// it can be dropped at any point, and the next finds out what became of the write.
#[derive(Clone)]
pub struct Driver {
    pub env: Arc<Environment>,
    pub key: Arc<str>,
    pub call: Arc<CallRecord>,
    pub actor: Actor,
    /// The id that it writes under. A runner keeps that of its claim.
    pub attempt: Attempt,
    /// Whether it has claimed a round, taken one over, answered one in place or raised a doubt.
    pub has_opened_a_round: bool,
    pub has_seen_identical_calls: bool,
    pub identical_tasks_seen: u64,
    /// The rule by which a guard of its round has decided the call.
    pub rule: Option<Arc<str>>,
    version: Version,
    /// Whether `call` may differ from what is stored, as it does from the start of a write until its success.
    is_stale: bool,
    /// Present until the call is known to have been stored.
    new_call: Option<Arc<NewCall>>,
    /// The last write that may have landed unseen.
    unconfirmed: Option<Arc<Sent>>,
    may_have_landed_in: Option<Option<Epoch>>,
    /// Whether observers have been told that the call has ended.
    pub has_reported_end: bool,
}

#[derive(Clone)]
pub enum Actor {
    /// The waker or a watcher, which runs no code.
    Nobody,
    Client(Arc<Job>),
    /// A reviewer or an operator.
    Visitor(Principal),
}

/// Why the loop has come to no decision.
#[derive(Clone, Debug)]
pub enum Trouble {
    /// There is no such call.
    Gone,
    Unreadable(Unreadable),
    /// It is uncertain if a write may have landed.
    Store(Arc<StoreError>),
    AtLimit(Limit),
}

impl From<StoreError> for Trouble {
    fn from(error: StoreError) -> Self {
        Self::Store(error.into())
    }
}

impl From<Trouble> for StoreError {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Store(error) => Arc::try_unwrap(error).unwrap_or_else(Self::uncertain),
            Trouble::Unreadable(why) => Self::lasting(format!("this replica cannot read the call's log ({why})")),
            Trouble::Gone | Trouble::AtLimit(_) => Self::lasting("the store has lost the call"),
        }
    }
}

impl From<Unreadable> for Trouble {
    fn from(why: Unreadable) -> Self {
        tracing::error!(%why, "a call cannot be read");
        Self::Unreadable(why)
    }
}

impl Driver {
    fn of(
        env: Arc<Environment>,
        key: Arc<str>,
        call: impl Into<Arc<CallRecord>>,
        version: Version,
        actor: Actor,
    ) -> Self {
        Self {
            env,
            key,
            call: call.into(),
            actor,
            attempt: 0,
            has_opened_a_round: false,
            has_seen_identical_calls: false,
            identical_tasks_seen: 0,
            rule: None,
            version,
            is_stale: false,
            new_call: None,
            unconfirmed: None,
            may_have_landed_in: None,
            has_reported_end: false,
        }
    }

    /// A driver of the same call, as this one has seen it, for no client.
    fn for_nobody(&self) -> Self {
        Self::of(self.env.clone(), self.key.clone(), self.call.clone(), self.version.clone(), Actor::Nobody)
    }

    /// The driver of a call that is not stored yet, for the attempt that runs its first round.
    pub fn of_new(job: Arc<Job>, new: NewCall, attempt: Attempt) -> Self {
        let (env, key) = (job.env.clone(), new.address.key());
        let (call, is_stale) = (env.begin_call(&key, &new, attempt), !env.store.has_been_heard(&key));
        let driver = Self::of(env, key.into(), call, Version::ABSENT, Actor::Client(job));
        Self { attempt, is_stale, new_call: Some(new.into()), ..driver }
    }

    pub fn summary(&self) -> &Summary {
        &self.call.summary
    }

    pub fn now_ms(&self) -> u64 {
        self.env.store.now_ms(&self.key)
    }

    /// Whether the call is stored, or a write that creates it may have landed.
    pub fn may_be_stored(&self) -> bool {
        self.new_call.is_none() || self.may_have_landed_in.is_some()
    }

    pub fn runs_here(&self) -> bool {
        self.summary().task().is_some() && self.env.running_tasks.find(&self.key, |()| Some(())).is_some()
    }

    /// What the machine makes of an input, unless the call has to be read again first.
    pub fn decide(&self, input: Input<'_>, no_room: Option<NoRoom>) -> Option<Decision> {
        let job = if let Actor::Client(job) = &self.actor { Some(job) } else { None };
        let client = job.map(|job| &job.client).filter(|_| !matches!(input, Input::Time));
        let with = Abilities {
            attempt: self.attempt,
            limits: &self.env.limits,
            lease_ms: self.env.timing.lease_ms(),
            code: job.map(|job| &*job.subject.terms),
            no_room: no_room.or(job.filter(|job| job.is_provisional).map(|_| NoRoom::Upstream)),
            is_proxy: self.env.is_proxy,
            rule: self.rule.as_deref(),
            runs_here: self.runs_here(),
            client_is_legacy: client.is_some_and(|client| client.version.is_legacy()),
            client_can_confirm: client.is_none_or(|client| client.capabilities.contains(&Capability::Form)),
            has_seen_identical_calls: self.has_seen_identical_calls,
            identical_tasks_seen: self.identical_tasks_seen,
            may_have_landed_in: self.may_have_landed_in,
        };
        (!self.is_stale).then(|| machine::next(&self.call, self.now_ms(), input, with))
    }

    /// Gives the machine an input that starts no round.
    pub async fn apply(&mut self, input: Input<'_>) -> Result<Then, Trouble> {
        self.apply_by(input, deadline()).await.map(|(then, _)| then)
    }

    /// Gives the machine an input, until that has had all its effect. With `Then::Run` comes the place for the round.
    pub async fn apply_by(&mut self, input: Input<'_>, mut by: Instant) -> Result<(Then, Option<RoundPlace>), Trouble> {
        let (mut place, mut no_room) = (None, None);
        loop {
            if !matches!(input, Input::Round(..) | Input::Undo(_)) {
                self.attempt = format::new_attempt();
            }
            let then = match self.decide(input, no_room) {
                None => self.read_again(by).await.map(|_| Then::Again)?,
                Some(Decision { then: Then::Run, .. })
                    if place.is_none()
                        && let Err(full) = self.admit().map(|admitted| place = Some(admitted)) =>
                {
                    no_room = Some(full);
                    Then::Again
                }
                Some(decision) if !decision.writes() => decision.then,
                // A write that is sent too late to be confirmed could land with nobody to act on it.
                Some(_) if Instant::now() + PATIENCE / 8 > by => {
                    return Err(StoreError::refused("the store is too slow, or has too many writers at once").into());
                }
                Some(decision) => match self.write(decision, input, by).await? {
                    Some(then) => {
                        by = deadline();
                        then
                    }
                    None => Then::Again,
                },
            };
            match then {
                Then::Again => {}
                Then::ReadLog => _ = self.read(Part::Whole, by).await?,
                Then::Run => return Ok((then, place)),
                then => return Ok((then, None)),
            }
        }
    }

    fn admit(&self) -> Result<RoundPlace, NoRoom> {
        let Actor::Client(job) = &self.actor else { unreachable!("only a client's job has code") };
        // A resumable task would pause before its first step, and be claimed again.
        let would_pause = job.subject.terms.resumable && self.summary().task().is_some();
        if would_pause && self.env.admission.closing().is_cancelled() {
            return Err(NoRoom::ShuttingDown);
        }
        self.env.admission.round(job.principal.as_ref())
    }
}
