use super::*;

on_every_store!(
    async fn a_resend_is_told_the_note_and_nothing_runs_again(backend: &Backend) {
        let fleet = backend.fleet(copies);
        let ops = on_call(&fleet, 1);
        for tool in COPIES {
            let (asked, _) = start(backend, &fleet, tool).await;
            let id = only_one(&ops, CallState::Running).await.id().to_owned();
            assert!(matches!(ops.settle(&id, "Early").await, Err(OperatorError::WrongState(CallState::Running))));
            fleet.restart(0);
            until(async || !in_state(&ops, CallState::Interrupted).await.is_empty()).await;
            assert_eq!(ops.settle(&id, "No row was copied").await.unwrap().outcome(), Some(CallOutcome::Settled));
            let failure = asked.answer([Answer::yes()]).await.failure();
            assert_has(&failure, &[r#"settled it, with the note "No row was copied"."#]);
            assert_lacks(&failure, &["unknown"]);
            assert!(matches!(ops.settle(&id, "Again").await, Err(OperatorError::WrongState(CallState::Done))));
            assert!(
                in_state(&ops, CallState::Interrupted).await.is_empty() && backend.world.effects() == ["lock", "begin"]
            );
            assert_eq!(
                ops.call(&id).await.unwrap().history().iter().nth_back(1).unwrap().text(),
                r#""ops" settled it: "No row was copied""#
            );
        }
    }
);

#[tokio::test(start_paused = true)]
async fn a_runner_that_comes_back_after_its_settlement_tells_operators_its_result_unless_it_is_resumable() {
    for tool in COPIES {
        let backend = Backend::memory();
        let fleet = backend.fleet(copies);
        let (asked, _running) = start(&backend, &fleet, tool).await;
        fleet.fail_store();
        sleep(LEASE * 2).await;
        let ops = copies(backend.world.server())
            .store(backend.store.clone())
            .build()
            .unwrap()
            .operator(&Principal::new("ops"));
        ops.settle(only_call(&ops).await.id(), "It hung").await.unwrap();
        fleet.restore_store();
        sleep(LEASE).await;
        backend.world.open_gate();
        sleep(LEASE).await;
        assert_has(asked.answer([Answer::yes()]).await.failure(), &["It hung"]);
        let outcome = match tool {
            "copy" => CallOutcome::Succeeded,
            // It has heeded the request to stop.
            "copy_as_task" => CallOutcome::Failed,
            _ => CallOutcome::Settled,
        };
        assert_eq!(only_call(&ops).await.outcome(), Some(outcome), "{tool}");
    }
}

#[tokio::test]
async fn a_waiting_call_cannot_be_settled_and_a_repeat_of_a_settled_one_is_warned() {
    let backend = Backend::memory();
    let fleet = backend.fleet(copies);
    let ops = on_call(&fleet, 1);
    start(&backend, &fleet, "copy_resumably").await;
    fleet.restart(0);
    until(async || !in_state(&ops, CallState::Interrupted).await.is_empty()).await;
    ops.settle(only_call(&ops).await.id(), "It ran").await.unwrap();
    let repeat = ada_on(&fleet, MODERN).begin("copy_resumably", table()).await;
    assert_has(repeat.question().message(), &["may already have run"]);
    let refusal = ops.settle(only_one(&ops, CallState::Waiting).await.id(), "Early").await.unwrap_err();
    assert_eq!(refusal.to_string(), "that cannot be done to a call that is waiting");
}
