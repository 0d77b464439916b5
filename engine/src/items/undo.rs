//! Undos, as authors write them.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::{Endpoint, Tool};
use crate::{
    context::Context,
    error::{Error, Repr, Result},
    handler::{Extract, Extractors, Function, Handler, Need, Scope},
    runner::undo::Undoing,
    subject::{StepNames, Subject},
};

/// The step that an [undo](Tool::undo) is for, with its recorded value.
#[derive(Clone, Debug)]
pub struct Undo<T = serde_json::Value> {
    value: T,
    of: Arc<Undoing>,
}

impl<T> Undo<T> {
    /// What the step gave.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// The step's name.
    pub fn step(&self) -> &str {
        &self.of.step
    }

    /// An idempotency key in the form of a UUID. It is the same for every try of this undo, on any replica, and differs
    /// from [the step's own](crate::Step::key).
    pub fn key(&self) -> &str {
        &self.of.key
    }
}

impl<T: DeserializeOwned + 'static> Extract for Undo<T> {
    fn need() -> Need {
        Need::Undo
    }

    fn extract(scope: &Scope<'_>) -> Result<Self> {
        let of = scope.context.undoing.clone().ok_or("only an undo was checked to take this")?;
        // serde's own message would quote the value.
        let unfit = |_| Error::new(format!("The step's value is not a `{}`.", disqualified::ShortName::of::<T>()));
        Ok(Self { value: serde_json::from_str(&of.value).map_err(unfit)?, of })
    }
}

/// # Undo
impl Tool {
    /// Names the function that undoes a step. It takes any of [`Undo`], [`Args`](crate::Args),
    /// [`State`](crate::State) and [`Context`].
    ///
    /// Once a call has failed, or was refused, denied, cancelled, revoked or left to expire, the undos of its
    /// successful steps run in reverse order, on any replica and with no client. None runs after the handler's `Ok`.
    ///
    /// An undo that fails or is interrupted is tried again, so it must be safe to repeat under its [key](Undo::key).
    /// After 8 tries the call goes to the [operators](crate::oversight::Operator::settle_and_undo), as it does at once
    /// if any step's outcome is unknown.
    ///
    /// ```
    /// # use mrtr::{Context, Result, Tool, Undo};
    /// # async fn reserve(key: &str) -> Result<u64> { Ok(1) }
    /// # async fn cancel(reservation: u64, key: &str) -> Result<()> { Ok(()) }
    /// async fn book(ctx: Context) -> Result<&'static str> {
    ///     ctx.step("room", |step| reserve(step.key())).await?;
    ///     ctx.confirm("approval", "Book the room?").await?;
    ///     Ok("Booked")
    /// }
    ///
    /// async fn release(room: Undo<u64>) -> Result<()> {
    ///     cancel(*room.value(), room.key()).await
    /// }
    ///
    /// let tool = Tool::new("book", book).undo("room", release);
    /// # mrtr::Server::builder("hotel", "1.0").tool(tool).build().unwrap();
    /// ```
    pub fn undo<P: Extractors>(self, step: impl Into<String>, undo: impl Handler<P, Output = Result<()>>) -> Self {
        self.with_undo(StepNames::Exactly(step.into()), Function::new(undo, |result| result))
    }

    /// Like [`undo`](Self::undo), for every step whose name starts with this text, as those of a loop do. A step that
    /// several fit has the undo with its whole name, or else with the longest start of it.
    pub fn undo_each<P: Extractors>(
        self,
        start: impl Into<String>,
        undo: impl Handler<P, Output = Result<()>>,
    ) -> Self {
        self.with_undo(StepNames::StartingWith(start.into()), Function::new(undo, |result| result))
    }

    fn with_undo(mut self, steps: StepNames, undo: Function<()>) -> Self {
        self.0.undos.push((steps, undo));
        self
    }
}

impl Endpoint {
    /// Operators are shown an undo's error, so the call's secrets are masked in it.
    pub async fn undo(&self, undoing: Undoing, context: Context, subject: &Arc<Subject>) -> Result<()> {
        let position = self.terms.undo_of(&undoing.step);
        let undo = &self.undos[position.ok_or_else(|| Error::new("The tool no longer has an undo for this step."))?];
        let undoing = undo.call(&Scope { context: &context.for_undo(undoing), subject, inputs: &[], resolved: &[] })?;
        let mut result = undoing.await;
        if let Err(Error(Repr::Shown(failure))) = &mut result {
            subject.scrub_text(&mut failure.message);
        }
        result
    }
}
