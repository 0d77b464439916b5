mod effect;
mod judge;
mod play;
mod reviews;
mod trial;
mod twist;

use http::Extensions;
use mrtr::{Principal, ProtocolVersion, ServerBuilder};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::effect::Effect;
use self::{
    trial::Caller,
    twist::{Baseline, Twist, twists},
};
use crate::{Answer, Report, Verdict};

/// How many replicas a case has when it has more than one.
const SEVERAL: usize = 3;

/// Runs one call on every protocol version, on one replica and on several, with and without the
/// capability, with each question refused, each answer resent and lost by the store, a crash at each
/// step, and the call repeated after a crash. A task's tool is called with the Tasks extension and without.
/// Each review is also rejected, left to expire, and overtaken by an operator's revocation.
///
/// A case fails where an effect follows a refusal, or repeats, unless that is a resumable step
/// repeating with the same key.
///
/// ```
/// # use std::sync::{Arc, Mutex};
/// # use mrtr::{Context, Server, State, Tool};
/// # use mrtr_testing::{Answer, Matrix};
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// type Outbox = Arc<Mutex<Vec<String>>>;
///
/// async fn send(State(outbox): State<Outbox>, ctx: Context) -> mrtr::Result<()> {
///     ctx.confirm("approval", "Send the letter?").await?;
///     outbox.lock().unwrap().push("letter".into());
///     Ok(())
/// }
///
/// Matrix::new("send", serde_json::json!({}), [Answer::yes()])
///     .run(
///         async || Outbox::default(),
///         |outbox| Server::builder("post", "1.0").state(outbox.clone()).tool(Tool::new("send", send)),
///         async |outbox| outbox.lock().unwrap().clone(),
///     )
///     .await
///     .assert_passed();
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Matrix {
    tool: String,
    arguments: Value,
    answers: Vec<Answer>,
    principal: Option<Principal>,
    extensions: Extensions,
    /// The names of the questions that the call may go on without.
    optional: Vec<String>,
}

// The extensions are only ever cloned, so a panic cannot leave them half changed.
impl std::panic::UnwindSafe for Matrix {}
impl std::panic::RefUnwindSafe for Matrix {}

/// The user's three functions.
struct Subject<New, Build, Read> {
    world: New,
    server: Build,
    effects: Read,
}

impl Matrix {
    /// The call, with the answers that take it to success, as for [`Client::call`](crate::Client::call).
    pub fn new(tool: impl Into<String>, arguments: impl Serialize, answers: impl IntoIterator<Item = Answer>) -> Self {
        let (principal, extensions, optional) = Default::default();
        let (tool, arguments, answers) = (tool.into(), json!(arguments), answers.into_iter().collect());
        Self { tool, arguments, answers, principal, extensions, optional }
    }

    /// Makes the call as this principal. A review needs one.
    pub fn principal(self, principal: Principal) -> Self {
        Self { principal: Some(principal), ..self }
    }

    /// Puts this value in each request, as [`Client::with_request_extension`](crate::Client::with_request_extension)
    /// does.
    pub fn request_extension(mut self, value: impl Clone + Send + Sync + 'static) -> Self {
        self.extensions.insert(value);
        self
    }

    /// Says that the call is meant to go on when the question with this name is declined or cancelled, or cannot be
    /// asked.
    ///
    /// Effects may then follow that refusal, though none may repeat, and the later questions get their scripted
    /// answers.
    pub fn optional(mut self, question: impl Into<String>) -> Self {
        self.optional.push(question.into().escape_debug().to_string());
        self
    }

    /// Runs every case. `world` makes a fresh world for each, `server` describes a replica over it,
    /// and `effects` lists all that has been done to it, once for each time.
    pub async fn run<W: Sync, E: Into<Effect>>(
        &self,
        world: impl AsyncFn() -> W,
        server: impl Fn(&W) -> ServerBuilder + Sync,
        effects: impl AsyncFn(&W) -> Vec<E>,
    ) -> Report {
        let subject = Subject { world, server, effects };
        let mut report = Report::default();
        let mut baseline = Baseline::default();
        for &version in ProtocolVersion::ALL {
            self.run_as(&subject, Caller { version, has_tasks: false }, &mut baseline, &mut report).await;
            if baseline.is_task && !version.is_legacy() {
                self.run_as(&subject, Caller { version, has_tasks: true }, &mut baseline, &mut report).await;
            }
        }
        for stranger in self.optional.iter().filter(|name| !baseline.questions.contains(name)) {
            let problem = format!("The call has no question `{stranger}`. It has: {}.", baseline.questions.join(", "));
            report.push(format!("optional {stranger}"), ProtocolVersion::V2026_07_28, (Verdict::Fail, problem));
        }
        report
    }

    /// Runs one client's cases. A modern client's first case, which has no twist, sets the baseline for all that
    /// follow.
    async fn run_as<W: Sync, E: Into<Effect>>(
        &self,
        subject: &Subject<impl AsyncFn() -> W, impl Fn(&W) -> ServerBuilder + Sync, impl AsyncFn(&W) -> Vec<E>>,
        caller: Caller,
        baseline: &mut Baseline,
        report: &mut Report,
    ) {
        let version = caller.version;
        let name = |twist: &Twist, replicas| {
            let several = if replicas == 1 { String::new() } else { format!(", {replicas} replicas") };
            format!("{twist}{several}{}", if caller.has_tasks { ", with Tasks" } else { "" })
        };
        let mut cases = Vec::new();
        if ProtocolVersion::ASKABLE.contains(&version) {
            let (verdict, seen) = self.trial(subject, caller, 1, &Twist::None, None).await;
            let goes_on = verdict.0 != Verdict::Skipped;
            report.push(name(&Twist::None, 1), version, verdict);
            if !version.is_legacy() {
                *baseline = seen;
            }
            if goes_on {
                cases.push((Twist::None, SEVERAL));
                cases.extend(
                    twists(baseline, version).into_iter().flat_map(|twist| [(twist.clone(), 1), (twist, SEVERAL)]),
                );
            }
        }
        cases.extend([(Twist::NoCapability, 1), (Twist::NoCapability, SEVERAL)]);
        for (twist, replicas) in cases {
            let (verdict, _) = self.trial(subject, caller, replicas, &twist, Some(baseline)).await;
            report.push(name(&twist, replicas), version, verdict);
        }
    }
}
