//! What a report says about the cause of a failure.

pub const OUTSIDE_A_STEP: &str = "Each round runs the handler and its resolvers from the top, so an effect that a \
    question may follow runs again. Wrap it in `ctx.step(name, ..)`, or move it after the last question.";
pub const AFTER_A_TAKEOVER: &str = "A resumable tool is run again after a crash. Put every effect in a step, send \
    `step.key()` downstream with it, and report it as `Effect::keyed`; or do not mark the tool `resumable`.";
pub const AFTER_A_RETRY: &str = "A step with retries runs again after an error. Send `step.key()` downstream with its \
    effect, and report that as `Effect::keyed`.";
pub const CHECK_THE_OUTCOME: &str =
    "Act only on `Outcome::Accepted`, or take `Resolve<T>`, which ends the call otherwise.";
pub const IF_OPTIONAL: &str = " If the call is meant to go on without that answer, say so with `Matrix::optional`.";
pub const USE_THE_FACTS: &str = "Ask with `Elicit::confirm_facts`, and act on the `facts()` that were approved, not on \
    what the world holds later.";
pub const KEEP_WHAT_IS_RECORDED: &str = "Keep the name and the type of each step, memo and question that a waiting call \
    may have recorded, or give the tool a new `revision`.";
pub const OTHER_REVISION: &str = "The new code has another revision, and so ran nothing of the old call.";
