mod advice;
mod answers;
mod baseline;
mod cases;
mod effect;
mod judge;
mod play;
mod setup;
mod trial;
mod twist;

use std::{collections::HashMap, future::Ready};

use http::Extensions;
use mrtr::{Principal, ProtocolVersion, ServerBuilder};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::effect::Effect;
use self::{cases::Cases, setup::Subject};
use crate::{Answer, Report};

/// Runs one call on every protocol version, on one replica and on several, with and without the
/// capability, with each question refused, each answer resent and lost by the store, a crash at each
/// step, and the call repeated after a crash. A task's tool is called with the Tasks extension and without.
/// Each review is also rejected, left to expire, and overtaken by an operator's revocation. Each event also
/// misses its deadline. Sleeps and the pauses between retries take no time.
///
/// A case fails where an effect follows a refusal, or repeats, unless that is a step's retry or takeover with the same
/// key. It also fails if an [expected effect](Self::expect_effects) is missing. What undos do is left out of account.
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
///
/// | Case | Does |
/// |---|---|
/// | fail over before QUESTION | Changes the epoch while the question is open, and says yes when mrtr asks whether to go on |
/// | forget QUESTION | Makes the store lose the answer and all later writes, resends the answer, and says no to going on |
/// | reject, expire, revoke at REVIEW | Has a reviewer reject it, its deadline pass, or an operator revoke the call. No effect may follow |
/// | expire, resend the event NAME | Lets it time out, after which effects may follow but not repeat; or delivers it twice |
/// | crash before the result, or a memo, is recorded | Only for resumable tools. The takeover runs again all that is outside a step |
/// | repeat after a lost result | Kills the replica as the call ends, with its client gone, and calls again. A tool that notices repeats must warn |
/// | repeat after a crash in STEP | Kills the replica in a step, and calls again. Only for tools that notice repeats. A resumable call is taken over; in any other, the step must follow a question |
#[derive(Clone, Debug)]
#[must_use]
pub struct Matrix {
    tool: String,
    arguments: Value,
    answers: Vec<Answer>,
    answers_by_version: HashMap<ProtocolVersion, Vec<Answer>>,
    old_answers: Option<Vec<Answer>>,
    principal: Option<Principal>,
    extensions: Extensions,
    /// The names of the questions and reviews that the call may go on without.
    optional: Vec<String>,
    expected: Vec<Effect>,
}

// The extensions are only ever cloned, so a panic cannot leave them half changed.
impl std::panic::UnwindSafe for Matrix {}
impl std::panic::RefUnwindSafe for Matrix {}

/// The type of the function that changes the world, in a run that has none.
type NoChange<W> = fn(&W) -> Ready<()>;

impl Matrix {
    /// The call, with the answers that take it to success, as for [`Client::call`](crate::Client::call).
    pub fn new(tool: impl Into<String>, arguments: impl Serialize, answers: impl IntoIterator<Item = Answer>) -> Self {
        let (answers_by_version, old_answers, principal, extensions, optional, expected) = Default::default();
        let (tool, arguments, answers) = (tool.into(), json!(arguments), answers.into_iter().collect());
        Self { tool, arguments, answers, answers_by_version, old_answers, principal, extensions, optional, expected }
    }

    /// Gives this version other answers, for a tool that asks its clients other questions.
    pub fn answers_on(mut self, version: ProtocolVersion, answers: impl IntoIterator<Item = Answer>) -> Self {
        self.answers_by_version.insert(version, answers.into_iter().collect());
        self
    }

    /// Gives the old code of an [upgrade](Self::run_with_upgrade) other answers, if it asks other questions.
    pub fn old_answers(self, answers: impl IntoIterator<Item = Answer>) -> Self {
        Self { old_answers: Some(answers.into_iter().collect()), ..self }
    }

    /// Says that effects with these descriptions must happen, in any order and among any others.
    ///
    /// They are owed in each case where the call gets the script's answers, and succeeds or is taken over.
    pub fn expect_effects(mut self, descriptions: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.expected.extend(descriptions.into_iter().map(|description| Effect::from(description.into())));
        self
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
    /// asked; or when the review with this name is rejected or expires.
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
        let subject = Subject { world, server: &server, effects, change: None::<NoChange<W>>, old_server: None };
        Cases { matrix: self, subject, report: Report::default() }.run().await
    }

    /// As [`run`](Self::run), with cases in which `change` alters the world, as by raising a price: while each question
    /// is open, from the first confirmation or review on, and between each crash in a step and its takeover.
    ///
    /// Such a case fails if the call has an effect that it does not have without the change, unless it first asks for
    /// an approval again, or in other words. So an effect's description must have the facts that matter, such as the
    /// amount, and nothing that differs from run to run.
    ///
    /// ```
    /// # use std::sync::{Arc, Mutex};
    /// # use mrtr::{Context, Server, State, Tool};
    /// # use mrtr_testing::{Answer, Matrix};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// #[derive(Default)]
    /// struct Shop { price: u32, charges: Vec<String> }
    ///
    /// async fn buy(State(shop): State<Arc<Mutex<Shop>>>, ctx: Context) -> mrtr::Result<()> {
    ///     ctx.confirm("approval", "Buy it?").await?; // a mistake: the yes is to no price
    ///     let price = shop.lock().unwrap().price;
    ///     shop.lock().unwrap().charges.push(format!("charge {price}"));
    ///     Ok(())
    /// }
    ///
    /// let report = Matrix::new("buy", serde_json::json!({}), [Answer::yes()])
    ///     .run_with_change(
    ///         async || Arc::new(Mutex::new(Shop::default())),
    ///         |shop| Server::builder("shop", "1.0").state(shop.clone()).tool(Tool::new("buy", buy)),
    ///         async |shop| shop.lock().unwrap().charges.clone(),
    ///         async |shop| shop.lock().unwrap().price = 5000,
    ///     )
    ///     .await;
    /// assert!(report.to_string().contains(r#""charge 5000" happened after the world changed"#));
    /// # }
    /// ```
    pub async fn run_with_change<W: Sync, E: Into<Effect>>(
        &self,
        world: impl AsyncFn() -> W,
        server: impl Fn(&W) -> ServerBuilder + Sync,
        effects: impl AsyncFn(&W) -> Vec<E>,
        change: impl AsyncFn(&W),
    ) -> Report {
        let subject = Subject { world, server: &server, effects, change: Some(change), old_server: None };
        Cases { matrix: self, subject, report: Report::default() }.run().await
    }

    /// As [`run`](Self::run), with cases in which `old_server` begins the call and `server` goes on with it: at each of
    /// the old code's questions and, if it is resumable, after a crash in each of its steps.
    ///
    /// Such a case fails if the call does not succeed, as when a step's type has changed, or if an effect repeats or is
    /// lost, as when a step is renamed. New code with another `revision` passes, since it leaves the call alone.
    pub async fn run_with_upgrade<W: Sync, E: Into<Effect>>(
        &self,
        world: impl AsyncFn() -> W,
        server: impl Fn(&W) -> ServerBuilder + Sync,
        effects: impl AsyncFn(&W) -> Vec<E>,
        old_server: impl Fn(&W) -> ServerBuilder + Sync,
    ) -> Report {
        let change = None::<NoChange<W>>;
        let subject = Subject { world, server: &server, effects, change, old_server: Some(&old_server) };
        Cases { matrix: self, subject, report: Report::default() }.run().await
    }
}
