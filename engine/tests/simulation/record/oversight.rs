//! What reviewers, operators and the audit sink saw and did.

use std::{collections::BTreeSet, fmt};

use mrtr::{
    Principal, audit,
    oversight::{CallDetails, CallState, ReviewState},
};
use tokio::time::Instant;

use super::Tick;

#[derive(Default)]
pub struct Oversight {
    /// The ids of the reviews that anyone has heard of.
    pub heard_of: BTreeSet<String>,
    /// Those that a reviewer has read, in that order.
    pub reviews: Vec<Review>,
    /// How many reviews may yet get votes.
    pub panels_at_work: usize,
    pub interventions: Vec<Intervention>,
    pub settlements: Vec<Settlement>,
    pub deliveries: Vec<Delivery>,
    /// How often a review that was known to be open was looked for.
    pub inboxes_searched: usize,
    /// How many unattended calls had no runner when the faults ended, and then got one or an end.
    pub recoveries: usize,
    /// Each stored call as operators saw it in the end.
    pub last_seen: Vec<CallDetails>,
}

/// A review as its reviewers were shown it.
#[derive(Debug)]
pub struct Review {
    pub id: String,
    pub call: usize,
    pub question: String,
    pub fact: u8,
    pub quorum: u8,
    pub message: String,
    /// When its notice came, by which time it was open.
    pub noticed: Option<Instant>,
    pub ballots: Vec<Ballot>,
}

#[derive(Debug)]
pub struct Ballot {
    pub voter: Principal,
    pub is_eligible: bool,
    pub approves: bool,
    pub sent: Tick,
    pub sent_at: Instant,
    pub answered: Option<Tick>,
    pub answered_at: Option<Instant>,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// With the state in which it left the review.
    Counted(ReviewState),
    /// The store failed, or the replica died.
    Uncertain,
    Closed(ReviewState),
    AlreadyVoted,
    OwnCall,
    Forbidden,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deed {
    Revoke,
    Settle,
    SettleAndUndo,
}

/// One that was acknowledged.
#[derive(Debug)]
pub struct Intervention {
    pub call: usize,
    pub deed: Deed,
    /// How the call stood in the operator's list, and after the act.
    pub found: CallState,
    pub left: CallState,
    pub acknowledged: Tick,
}

/// One try to settle a call, which may have counted although it was not acknowledged.
#[derive(Debug)]
pub struct Settlement {
    pub call: usize,
    pub undoes: bool,
    pub sent: Tick,
    pub is_refused: bool,
}

/// One try to give the sink a record.
pub struct Delivery {
    pub record: audit::Record,
    pub call: usize,
    pub sent: Tick,
    pub reception: Reception,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reception {
    Pending,
    Taken(Tick),
    Failed,
    Hung,
}

impl Oversight {
    /// Those that may have counted.
    pub fn settlements_of(&self, call: usize) -> impl Iterator<Item = &Settlement> {
        self.settlements.iter().filter(move |it| it.call == call && !it.is_refused)
    }
}

impl Review {
    pub fn is_of_a_doubt(&self) -> bool {
        self.message.contains("may already have run, or been refused")
    }

    /// When a rejection was acknowledged.
    pub fn rejected_at(&self) -> Option<Tick> {
        self.ballots.iter().find(|ballot| ballot.fate == Fate::Counted(ReviewState::Rejected))?.answered
    }
}

impl fmt::Display for Oversight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Review { id, message, quorum, noticed, ballots, .. } in &self.reviews {
            writeln!(f, "Review {id} for {quorum}, noticed {noticed:?}: {message:?}")?;
            for Ballot { voter, is_eligible, approves, sent, answered, fate, .. } in ballots {
                let (user, vote) = (voter.user(), if *approves { "yes" } else { "no" });
                writeln!(f, "    {user} (eligible: {is_eligible}) {vote} at {sent}, answered {answered:?}: {fate:?}")?;
            }
        }
        self.interventions.iter().try_for_each(|intervention| writeln!(f, "{intervention:?}"))?;
        self.settlements.iter().try_for_each(|settlement| writeln!(f, "{settlement:?}"))?;
        for seen in &self.last_seen {
            let history: Vec<_> = seen.history().iter().map(|happening| happening.text()).collect();
            writeln!(f, "{} {:?}: {}", seen.call().id(), seen.call().outcome(), history.join(" "))?;
        }
        self.deliveries.iter().try_for_each(|delivery| writeln!(f, "{delivery:?}"))
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { record, call, sent, reception } = self;
        write!(f, "Record of call {call}, sent at {sent}, {reception:?}: {}", serde_json::json!(record))
    }
}
