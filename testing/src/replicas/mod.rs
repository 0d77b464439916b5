//! The replicas of a [`Fleet`](crate::Fleet), and the state that the fleet shares with them and with its clients.

mod balancer;
mod leases;
mod life;
mod time;
mod trace;
mod undos;

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use mrtr::{
    HttpService, MemoryStore, Server,
    store::{Bus, Store},
};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

pub use self::{balancer::Balancer, life::Life, trace::Trace};
use self::{leases::Leases, undos::UndoGate};

/// Where in a step a replica dies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Crash {
    /// The step has started, and its effect has not begun.
    BeforeEffect,
    /// The effect has happened, and its result is not recorded.
    BeforeRecord,
    /// The result is recorded: in the store if the tool is resumable, and otherwise in the round.
    AfterRecord,
}

/// Where in a call a replica dies.
#[derive(Clone, PartialEq)]
pub enum Point {
    Step(String, Crash),
    /// This memo has been computed, and is not recorded.
    Memo(String),
    /// The handler has returned, and its result is not recorded.
    Result,
}

pub struct FleetState {
    pub store: Arc<dyn Store>,
    pub bus: Arc<dyn Bus>,
    /// The memory store beneath `store`, if that is the kit's own.
    pub clock: Option<MemoryStore>,
    pub store_is_down: AtomicBool,
    pub replicas: Mutex<Vec<Replica>>,
    pub leases: Leases,
    pub planned_crash: Mutex<Option<Point>>,
    pub loses_next_result: AtomicBool,
    pub waits_for_reviewers: AtomicBool,
    /// Whether a step's next try comes with no pause.
    pub hurries_retries: AtomicBool,
    pub undos: UndoGate,
    pub trace: Mutex<Trace>,
    pub questions_time_out: Arc<Notify>,
    /// How far the store's clock has been set forward.
    pub skipped: watch::Sender<Duration>,
}

#[derive(Clone)]
pub struct Replica {
    pub server: Server,
    pub service: HttpService,
    pub life: Arc<Life>,
}

impl Replica {
    pub fn kill(&self) {
        self.life.ended.cancel();
        self.server.__replica().halt();
    }
}

impl FleetState {
    /// A fleet that has no replicas yet.
    pub fn new(store: Arc<dyn Store>, bus: Arc<dyn Bus>, clock: Option<MemoryStore>) -> Self {
        Self {
            store,
            bus,
            clock,
            hurries_retries: AtomicBool::new(false),
            undos: UndoGate::default(),
            loses_next_result: AtomicBool::new(false),
            waits_for_reviewers: AtomicBool::new(false),
            store_is_down: AtomicBool::new(false),
            replicas: Mutex::default(),
            leases: Leases::default(),
            planned_crash: Mutex::default(),
            trace: Mutex::default(),
            questions_time_out: Arc::default(),
            skipped: watch::Sender::default(),
        }
    }

    pub fn replica(&self, index: usize) -> Replica {
        let replica = self.replicas.lock().get(index).cloned();
        replica.unwrap_or_else(|| panic!("the fleet has no replica {index}"))
    }

    pub fn count(&self) -> usize {
        self.replicas.lock().len()
    }

    pub fn is_up(&self, replica: usize) -> bool {
        !self.replica(replica).life.ended.is_cancelled()
    }
}
