//! A step's error keeps its meaning, and its tries keep its key.

use std::collections::{HashMap, HashSet};

use tokio::time::Instant;

use super::*;

#[derive(Deserialize, JsonSchema)]
struct Script {
    /// How each try ends. Any later one succeeds.
    tries: Vec<String>,
    /// What the handler does with the step's error: `passes`, `catches` or `rewords`.
    then: String,
}

fn error(kind: &str) -> Error {
    match kind {
        "busy" => Error::retryable("The bank is busy."),
        "timeout" => Error::outcome_unknown("The bank did not reply."),
        "io" => std::io::Error::other("secret").into(),
        _ => Error::new("The card was declined."),
    }
}

async fn charge(Args(script): Args<Script>, State(world): State<World>, ctx: Context) -> Result<String> {
    ctx.confirm("approval", "Charge?").await?;
    let (retries, mut tries) = (Retries::tries(4).backoff(SECOND, 3 * SECOND), script.tries.iter());
    let charged = ctx.step_with_retries("charge", retries, |step| {
        logged(&world, step.key(), tries.next().map_or(Ok(()), |kind| Err(error(kind))))
    });
    match (charged.await, script.then.as_str()) {
        (Ok(()), _) => Ok("charged".into()),
        (Err(error), "passes") => Err(error),
        (Err(_), "rewords") => Err(Error::new("The card was not charged.")),
        (Err(error), _) => {
            let kind = format!("retryable: {}, unknown: {}", error.is_retryable(), error.is_outcome_unknown());
            ctx.confirm("later", &kind).await.map(|_| kind)
        }
    }
}

fn script(tries: &str, then: &str) -> Value {
    json!({"tries": tries.split_whitespace().collect::<Vec<_>>(), "then": then})
}

#[tokio::test(start_paused = true)]
async fn a_step_is_tried_again_under_one_key_with_a_backoff() {
    for (tries, made, seconds, expected, ending) in [
        ("busy io timeout", 4, 6, "charged", CallOutcome::Succeeded),
        ("declined", 1, 0, "declined", CallOutcome::Failed),
        ("busy declined", 2, 1, "declined", CallOutcome::Failed),
        ("busy busy busy busy", 4, 6, "busy", CallOutcome::Failed),
        ("io io io io", 4, 6, "internal error", CallOutcome::Failed),
        ("timeout busy busy busy", 4, 6, "outcome is unknown", CallOutcome::Unknown),
        ("timeout io io io", 4, 6, "outcome is unknown", CallOutcome::Unknown),
        ("timeout declined", 2, 1, "outcome is unknown", CallOutcome::Unknown),
    ] {
        let backend = Backend::memory();
        let (fleet, began) = (backend.with_tool(|| Tool::new("charge", charge)), Instant::now());
        let ended = fleet.client(MODERN).call("charge", script(tries, "passes"), [Answer::yes()]).await;
        let text = if ended.is_success() { ended.text() } else { ended.failure() };
        assert_has(&text, &[expected]);
        assert_lacks(&text, &["secret"]);
        let keys = backend.world.effects();
        assert_eq!((keys.len(), HashSet::<&String>::from_iter(&keys).len()), (made, 1), "{tries}");
        assert_eq!((began.elapsed().as_secs(), outcome(&fleet).await), (seconds, Some(ending)), "{tries}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_handler_can_tell_an_errors_kind_in_every_round() {
    for (tries, kind) in [
        ("declined", "retryable: false, unknown: false"),
        ("busy busy busy busy", "retryable: true, unknown: false"),
        ("timeout declined", "retryable: false, unknown: true"),
    ] {
        let backend = Backend::memory();
        let fleet = backend.with_tool(|| Tool::new("charge", charge));
        let caught = fleet.client(MODERN).begin("charge", script(tries, "catches")).await.answer([Answer::yes()]).await;
        assert_eq!(caught.question().message(), kind);
        assert_eq!(caught.answer([Answer::yes()]).await.text(), kind);
        assert_eq!(outcome(&fleet).await, Some(CallOutcome::Succeeded));
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_step_makes_any_failure_unknown_and_warns_a_repeat() {
    for (then, version) in [("passes", MODERN), ("rewords", MODERN), ("rewords", LEGACY)] {
        let backend = Backend::memory();
        let (fleet, arguments) = (backend.with_tool(|| Tool::new("charge", charge)), script("timeout declined", then));
        assert_has(fleet.client(version).call("charge", &arguments, [Answer::yes()]).await.failure(), &["unknown"]);
        let call = details(&fleet).await;
        assert_eq!(call.call().outcome(), Some(CallOutcome::Unknown));
        assert_has(history(&call), &["\"charge\" ended with an unknown outcome"]);
        assert_has(fleet.client(version).begin("charge", &arguments).await.question().message(), &["may already"]);
    }
}

#[tokio::test]
async fn a_resolver_that_passes_on_an_unknown_step_says_so() {
    let quota = |ctx: Context| async move { ctx.step("take", |_| async { Err::<u8, _>(error("timeout")) }).await };
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("t", |_: Resolve<u8>| async {}).resolver("quota", quota));
    assert_has(fleet.client(MODERN).call("t", none(), []).await.failure(), &["did not reply", "outcome is unknown"]);
    assert_eq!(outcome(&fleet).await, Some(CallOutcome::Unknown));
}

#[tokio::test]
async fn a_failure_after_an_interrupted_try_does_not_show_that_nothing_happened() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("charge", charge).resumable());
    let asked = fleet.client(MODERN).begin("charge", script("declined", "rewords")).await;
    fleet.kill_at("charge", Crash::BeforeRecord);
    assert!(asked.answer([Answer::yes()]).await.fault().is_some());
    assert_has(asked.answer([Answer::yes()]).await.failure(), &["whose outcome is unknown: `charge`"]);
}

/// How a call ends that is revoked in the pause after its step's first try.
async fn revoked_between_tries(backend: &Backend, tries: &str) -> Round {
    let fleet = backend.with_tool(|| Tool::new("charge", charge));
    let asked = fleet.client(MODERN).begin("charge", script(tries, "passes")).await;
    let running = in_background(&asked, Answer::yes());
    tokio::time::sleep(SECOND / 2).await;
    on_call(&fleet, 1).revoke(details(&fleet).await.call().id(), "Stop").await.unwrap();
    running.await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_revocation_ends_the_tries() {
    let backend = Backend::memory();
    assert_has(revoked_between_tries(&backend, "busy busy busy").await.failure(), &["revoked"]);
    assert_eq!(backend.world.effects().len(), 1);
}

/// Charges, asks, and says that it has not charged if the step ever gives an error.
fn trusting<T: Serialize + serde::de::DeserializeOwned + Send + 'static>(value: fn() -> T) -> Tool {
    Tool::new("t", move |State(world): State<World>, ctx: Context| async move {
        if ctx.step("charge", |_| logged(&world, "charged", Ok(value()))).await.is_err() {
            world.log("told the customer that the card was not charged");
        }
        ctx.confirm("approval", "Go on?").await.map(drop)
    })
}

on_every_store!(
    async fn a_step_whose_value_cannot_be_recorded_ends_the_call_and_says_that_it_ran(backend: &Backend) {
        let tools: [(fn() -> Tool, _); 3] = [
            (|| trusting(|| HashMap::from([((1, 2), 3)])), "not JSON"),
            (|| trusting(|| f64::NAN), "cannot be read as `f64`"),
            (|| trusting(|| "x".repeat(2000)), "value_bytes"),
        ];
        for (tool, why) in tools {
            let fleet = backend.fleet(|server| server.limits(Limits::default().value_bytes(1000)).tool(tool()));
            assert_has(
                fleet.client(MODERN).call("t", none(), []).await.failure(),
                &["`charge`", "ran and succeeded", why],
            );
            assert_eq!(backend.world.take_effects(), ["charged"]);
        }
    }

    async fn a_step_whose_type_has_changed_ends_the_call_and_says_that_it_ran(backend: &Backend) {
        let (old, new) = (backend.with_tool(|| trusting(|| "ch_1".to_owned())), backend.with_tool(|| trusting(|| 1)));
        let asked = old.client(MODERN).begin("t", none()).await;
        let failure = asked.by(&new.client(MODERN)).answer([Answer::yes()]).await.failure();
        assert_has(&failure, &["`charge`", "ran and succeeded", "`i32`", "revision"]);
        assert_lacks(&failure, &["ch_1"]);
        assert_eq!(backend.world.effects(), ["charged"]);
    }
);

#[tokio::test]
async fn an_error_over_the_limit_is_cut_and_keeps_its_kind() {
    let handler = |ctx: Context| async move {
        let error = ctx.step("s", |_| async { Err::<(), _>(Error::retryable("é".repeat(1 << 20))) }).await.unwrap_err();
        format!("{} {}", error.is_retryable(), error.to_string().len())
    };
    let backend = Backend::memory();
    assert_eq!(
        backend.with_tool(|| Tool::new("t", handler)).client(MODERN).call("t", none(), []).await.text(),
        "true 503"
    );
}

#[tokio::test(start_paused = true)]
async fn a_revoked_call_with_an_unknown_step_says_once_what_had_run() {
    let ended = revoked_between_tries(&Backend::memory(), "timeout timeout").await;
    assert_has(ended.failure(), &["revoked", "The bank did not reply."]);
    assert_eq!(ended.failure().matches("outcome is unknown").count(), 1, "{}", ended.failure());
}

#[tokio::test]
async fn an_unknown_outcome_outside_any_step_reaches_the_operators_however_the_tool_records_its_steps() {
    let kinds: [fn(Tool) -> Tool; 3] = [|tool| tool, Tool::resumable, |tool| tool.undo("step", || async { Ok(()) })];
    for kind in kinds {
        let backend = Backend::memory();
        let fleet = backend.with_tool(|| kind(Tool::new("t", || async { Err::<(), _>(error("timeout")) })));
        assert_has(fleet.client(MODERN).call("t", none(), []).await.failure(), &["outcome is unknown"]);
        assert_eq!(outcome(&fleet).await, Some(CallOutcome::Unknown));
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_whose_step_may_have_taken_effect_is_not_called_cancelled() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("charge", charge).task());
    let asked = fleet.client(MODERN).with_tasks().begin("charge", script("timeout timeout", "passes")).await;
    let running = asked.follow().await.answer([Answer::yes()]).await;
    tokio::time::sleep(SECOND / 2).await;
    let ended = running.cancel_task().await;
    assert_ne!(ended.status(), Some("cancelled"));
    assert_has(ended.failure(), &["was cancelled", "outcome is unknown"]);
}
