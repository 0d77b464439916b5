//! Past a limit, the refusal names it.

use crate::support::*;

fn limited<'a>(backend: &'a Backend, limits: Limits, tool: impl Fn() -> Tool + Send + Sync + 'a) -> Fleet<'a> {
    backend.fleet(move |server| server.limits(limits.clone()).tool(tool()))
}

async fn endless(State(world): State<World>, ctx: Context) -> Result<()> {
    for round in 0.. {
        ctx.memo(format!("memo {round}"), || async { Ok("x".repeat(900)) }).await?;
        world.log(ctx.elicit::<String>(format!("question {round}"), "More?").await?);
    }
    Ok(())
}

/// Each question is answered twice, and only the first answer may count.
async fn until_it_ends(backend: &Backend, limits: Limits, version: ProtocolVersion) -> (usize, String) {
    let fleet = limited(backend, limits, || Tool::new("t", endless));
    let (mut round, mut rounds) = (fleet.client(version).begin("t", none()).await, 1);
    while round.is_waiting() {
        let next = round.answer([Answer::accept("first")]).await;
        let resent = round.answer([Answer::accept("second")]).await;
        // A legacy answer has no reply of its own, so there the effects alone show what a resend did.
        if version == MODERN {
            let reply = |round: &Round| (round.result().cloned(), round.questions().to_vec());
            assert_eq!(reply(&resent), reply(&next), "the closing event is never refused");
        }
        (round, rounds) = (next, rounds + 1);
    }
    let answers = backend.world.take_effects();
    assert!(!answers.is_empty() && answers.iter().all(|answer| answer == "first"), "{answers:?}");
    (rounds, round.failure())
}

on_every_store!(
    async fn a_large_answer_is_refused_and_a_large_result_goes_to_its_first_caller(backend: &Backend) {
        let handler = |ctx: Context| async move { Ok(ctx.elicit::<String>("text", "Text?").await?.repeat(2000)) };
        let fleet = limited(backend, Limits::default().value_bytes(1000), move || Tool::new("t", handler));
        let asked = fleet.client(MODERN).begin("t", none()).await;
        assert_has(asked.answer([Answer::accept("x".repeat(2000))]).await.failure(), &["limit", "value_bytes"]);
        assert_eq!(asked.answer([Answer::accept("x")]).await.text().len(), 2000);
        assert_has(asked.answer([Answer::accept("x")]).await.failure(), &["already ran"]);
        assert_has(
            fleet.client(LEGACY).call("t", none(), [Answer::accept("x".repeat(2000))]).await.failure(),
            &["limit"],
        );
    }

    async fn rounds_and_the_log_are_bounded(backend: &Backend) {
        for version in BOTH_ERAS {
            let (rounds, message) = until_it_ends(backend, Limits::default().rounds(4), version).await;
            assert_eq!(rounds, 4);
            assert_has(message, &["limit", "Limits::rounds"]);
            let (_, message) = until_it_ends(backend, Limits::default().log_bytes(5000), version).await;
            assert_has(message, &["limit", "log_bytes"]);
        }
    }

    async fn running_rounds_are_bounded_before_the_claim(backend: &Backend) {
        let fleet = backend.fleet(|server| server.limits(Limits::default().running_rounds(1)));
        let client = fleet.client(MODERN).on(0);
        let (first, second) = (client.begin("slow", none()).await, client.begin("delete", table()).await);
        let runner = in_background(&first, Answer::yes());
        backend.world.has_logged("begin").await;
        assert_has(second.answer([Answer::yes()]).await.failure(), &["limit", "running_rounds"]);
        backend.world.open_gate();
        runner.await.unwrap().text();
        assert_eq!(second.answer([Answer::yes()]).await.text(), "deleted 10");
    }

    async fn open_streams_are_bounded_and_freed(backend: &Backend) {
        let fleet = backend.fleet(|server| server.limits(Limits::default().streams(1)));
        let (modern, legacy) = (fleet.client(MODERN).on(0), fleet.client(LEGACY).on(0));
        let listener = legacy.listen(none()).await.unwrap();
        for client in [&modern, &legacy] {
            assert_has(client.listen(none()).await.unwrap_err().to_string(), &["503", "limit", "Limits::streams"]);
        }
        assert_has(legacy.begin("delete", table()).await.failure(), &["Limits::streams"]);
        drop(listener);
        until(async || modern.listen(none()).await.is_ok()).await;
    }

    async fn a_request_that_is_too_large_is_refused(backend: &Backend) {
        let fleet = backend.fleet(|server| server.limits(Limits::default().request_bytes(1000)));
        let refused = fleet.client(MODERN).begin("delete", json!({"table": "x".repeat(1000)})).await;
        assert_has(refused.fault().unwrap().to_string(), &["413", "limit", "request_bytes"]);
    }
);

#[tokio::test]
async fn a_full_memory_store_refuses_new_calls_and_finishes_live_ones() {
    let world = World::default();
    let fleet = Fleet::with_store(1, MemoryStore::with_limit(1000), || world.server());
    let client = fleet.client(MODERN);
    let live = client.begin("pay", none()).await;
    let refused = client.begin("pay", none()).await;
    assert_eq!(refused.error_code(), Some(-32603));
    assert_has(refused.failure(), &["limit", "MemoryStore::with_limit"]);
    assert_eq!(live.answer([Answer::yes()]).await.text(), "paid");
    assert_eq!(client.call("echo", none(), []).await.text(), "echo");
}
