//! One case of the matrix: a fresh world and fleet, the call played in them, and its verdict.

use mrtr::{ProtocolVersion, ServerBuilder};

use super::{
    Effect, Matrix, Subject,
    effect::added,
    play::{Early, Play},
    twist::{Baseline, Twist},
};
use crate::{Crash, Fleet, Verdict};

#[derive(Clone, Copy)]
pub struct Caller {
    pub version: ProtocolVersion,
    /// Whether it declares the Tasks extension.
    pub has_tasks: bool,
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
            Twist::FailOver(..) | Twist::Forget(..) if replica.trusts_store() => {
                return ((Verdict::Skipped, "The server trusts its store to lose nothing.".into()), seen);
            }
            Twist::Repeat(None) => fleet.kill_before_result(),
            Twist::Repeat(Some(step)) => fleet.kill_at(step, Crash::BeforeRecord),
            Twist::NoCapability => client = client.with_capabilities([]),
            Twist::Crash(point) => fleet.plan_crash(point.clone()),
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
        play.seen.memos = fleet.trace().memos.iter().cloned().collect();
        play.seen.is_resumable = fleet.trace().is_resumable;
        if !play.seen.reviews.is_empty() {
            play.seen.is_task = true;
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
