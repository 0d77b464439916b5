//! Which cases run, and in what order.

use mrtr::ProtocolVersion;

use super::{
    Effect, Matrix,
    baseline::Baseline,
    effect::{list, missing},
    setup::{Caller, Subject, Trial},
    twist::{self, Twist},
};
use crate::{Report, Verdict};

/// How many replicas a case has when it has more than one.
const SEVERAL: usize = 3;

/// One run of a matrix.
pub struct Cases<'a, W, New, Read, Change> {
    pub matrix: &'a Matrix,
    pub subject: Subject<'a, W, New, Read, Change>,
    pub report: Report,
}

impl<W, E, New, Read, Change> Cases<'_, W, New, Read, Change>
where
    W: Sync,
    E: Into<Effect>,
    New: AsyncFn() -> W,
    Read: AsyncFn(&W) -> Vec<E>,
    Change: AsyncFn(&W),
{
    pub async fn run(mut self) -> Report {
        // The modern version comes first. Its baseline also stands for the versions that cannot be asked anything.
        let mut baselines: Vec<Baseline> = Vec::new();
        for &version in ProtocolVersion::ALL {
            for has_tasks in [false, true] {
                if has_tasks && (version.is_legacy() || !baselines[0].is_task) {
                    continue;
                }
                let caller = Caller { version, has_tasks };
                if ProtocolVersion::ASKABLE.contains(&version) {
                    baselines.push(self.run_as(caller).await);
                }
                let modern = baselines.iter().find(|baseline| !baseline.questions.is_empty()).or(baselines.first());
                self.on_one_and_several(Trial { baseline: modern, ..Trial::of(caller, Twist::NoCapability) }).await;
            }
        }
        self.check_optional(&baselines);
        self.report
    }

    /// Runs the cases of a client that can be asked, and returns the baseline that its first case has set.
    async fn run_as(&mut self, caller: Caller) -> Baseline {
        let (verdict, baseline) = self.try_one(&Trial::of(caller, Twist::None)).await;
        if verdict == Verdict::Skipped {
            return baseline;
        }
        let trial = |twist| Trial { baseline: Some(&baseline), ..Trial::of(caller, twist) };
        let (_, second) = self.try_one(&Trial { replicas: SEVERAL, ..trial(Twist::None) }).await;
        for twist in twist::faults(&baseline, caller.version) {
            self.on_one_and_several(trial(twist)).await;
        }
        // A legacy call does not outlive its replica, and goes through the same rounds as a modern one. These cases
        // have one replica, since a second could take the call over and so close the gap.
        if caller.version.is_legacy() || verdict == Verdict::Fail {
            return baseline;
        }
        if self.subject.change.is_some() {
            for twist in self.changes(caller, &baseline, &second) {
                self.try_one(&trial(twist)).await;
            }
        }
        if self.subject.old_server.is_some()
            && let (Verdict::Pass, old) = self.try_one(&Trial::of(caller, Twist::OldCode)).await
        {
            for twist in twist::upgrades(&old) {
                self.try_one(&Trial { old: Some(&old), ..trial(twist) }).await;
            }
        }
        baseline
    }

    /// The cases that change the world, unless two undisturbed runs show that they could tell nothing.
    fn changes(&mut self, caller: Caller, first: &Baseline, second: &Baseline) -> Vec<Twist> {
        let varying = missing(&first.effects, &second.effects);
        let problem = match twist::changes(first) {
            twists if twists.is_empty() => {
                "The call asks nothing, so it has no approval for a change to outdate.".into()
            }
            twists if varying.is_empty() => return twists,
            _ => format!(
                "{} happened in only one of two undisturbed calls, so the effect of a change cannot be told. Describe \
                 each effect without ids or times, and give its key to `Effect::keyed`.",
                list(&varying)
            ),
        };
        self.report.push(caller.name_of("change"), caller.version, (Verdict::Fail, problem));
        Vec::new()
    }

    fn check_optional(&mut self, baselines: &[Baseline]) {
        let questions = || baselines.iter().flat_map(|baseline| &baseline.questions);
        for stranger in self.matrix.optional.iter().filter(|name| !questions().any(|asked| asked.is_called(name))) {
            let names = crate::report::distinct(questions().map(|asked| asked.name.as_str()));
            let problem = format!("The call has no question `{stranger}`. It has: {}.", names.join(", "));
            self.report.push(format!("optional {stranger}"), ProtocolVersion::V2026_07_28, (Verdict::Fail, problem));
        }
    }

    async fn on_one_and_several(&mut self, trial: Trial<'_>) {
        self.try_one(&trial).await;
        self.try_one(&Trial { replicas: SEVERAL, ..trial }).await;
    }

    async fn try_one(&mut self, trial: &Trial<'_>) -> (Verdict, Baseline) {
        let ((verdict, detail), seen) = trial.run(self.matrix, &self.subject).await;
        let several = if trial.replicas == 1 { String::new() } else { format!(", {} replicas", trial.replicas) };
        let name = trial.caller.name_of(&format!("{}{several}", trial.twist));
        self.report.push(name, trial.caller.version, (verdict, detail));
        (verdict, seen)
    }
}
