//! One case of the matrix: a fresh world and fleet, the call played in them, and its verdict.

use std::{
    future::pending,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::FutureExt;

use super::{
    Effect, Matrix,
    baseline::Baseline,
    effect::added,
    play::{Early, Play, Refusal, Stage},
    setup::{Caller, Subject, Trial},
    twist::Twist,
};
use crate::{Client, Fleet, Verdict};

const IF_IT_DIFFERS: &str = "If the old code asks other questions, answer them with `Matrix::old_answers`.";

impl Trial<'_> {
    pub fn of(caller: Caller, twist: Twist) -> Self {
        Self { caller, replicas: 1, twist, baseline: None, old: None }
    }

    pub async fn run<W: Sync, E: Into<Effect>>(
        &self,
        matrix: &Matrix,
        subject: &Subject<'_, W, impl AsyncFn() -> W, impl AsyncFn(&W) -> Vec<E>, impl AsyncFn(&W)>,
    ) -> ((Verdict, String), Baseline) {
        let (world, server, old_server) = ((subject.world)().await, subject.server, subject.old_server);
        let is_old = AtomicBool::new(matches!(self.twist, Twist::OldCode | Twist::Upgrade(_)));
        let build = || old_server.filter(|_| is_old.load(Ordering::SeqCst)).unwrap_or(server)(&world);
        let fleet = Fleet::new(self.replicas, build);
        fleet.hurry_retries();
        let client = self.client(matrix, &fleet);
        let replica = fleet.server(0).__replica().clone();
        let (notices_repeats, is_task) = (replica.notices_repeats(&matrix.tool), replica.is_task(&matrix.tool));
        let seen = Baseline { notices_repeats, is_task, ..Baseline::default() };
        match self.twist {
            Twist::FailOver(..) | Twist::Forget(..) if replica.trusts_store() => {
                return ((Verdict::Skipped, "The server trusts its store to lose nothing.".into()), seen);
            }
            Twist::Repeat(None) => fleet.kill_before_result(),
            _ => self.twist.crash().into_iter().for_each(|point| fleet.plan_crash(point)),
        }

        let read = async || (subject.effects)(&world).await.into_iter().map(Into::into).collect::<Vec<_>>();
        let before = read().await;
        // Undos start only once their call has ended, so what was done before the first is all that the call did.
        let before_undos = OnceLock::new();
        let watching = fleet.before_first_undo(async { before_undos.set(read().await) });
        let effects = async || match before_undos.get() {
            Some(effects) => added(&before, effects),
            None => added(&before, &read().await),
        };
        let in_gap = async || match (&self.twist, &subject.change) {
            (Twist::Change(_), Some(change)) => change(&world).await,
            _ => {
                is_old.store(false, Ordering::SeqCst);
                (0..self.replicas).for_each(|replica| fleet.restart(replica));
            }
        };
        let mut play =
            Play { matrix, trial: self, fleet: &fleet, client: &client, seen, refusal: Refusal::None, twisted: false };
        let stage = Stage { effects: &effects, in_gap };
        let end = tokio::select! {
            end = play.run(&stage) => end,
            never = watching.then(|_| pending()) => never,
        };
        play.note_trace();
        let (verdict, detail) = match end {
            Ok(end) => play.judge(&end, &effects().await),
            Err(Early(verdict, detail)) => (verdict, detail),
        };
        let detail = match (verdict, &self.twist) {
            (Verdict::Fail, Twist::OldCode) => format!("{detail}\n{IF_IT_DIFFERS}\n{}", client.transcript()),
            (Verdict::Fail, Twist::None) if self.replicas == 1 => format!("{detail}\n{}", client.transcript()),
            _ => detail,
        };
        ((verdict, detail), play.seen)
    }

    fn client(&self, matrix: &Matrix, fleet: &Fleet<'_>) -> Client {
        let mut client = fleet.client(self.caller.version).with_request_extensions(&matrix.extensions);
        if self.caller.has_tasks {
            client = client.with_tasks();
        }
        if let Some(principal) = &matrix.principal {
            client = client.with_principal(principal.clone());
        }
        if self.twist == Twist::NoCapability {
            client = client.with_capabilities([]);
        }
        client
    }
}
