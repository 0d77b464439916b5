//! How many tasks a principal can have open, and how large their arguments can be.

use super::*;

fn with_room_for(backend: &Backend, open_tasks: usize) -> Fleet<'_> {
    backend.fleet(move |server| tasks(server).limits(Limits::default().open_tasks(open_tasks)))
}

async fn open(client: &Client, nth: usize) -> Round {
    client.begin("survey", json!({"nth": nth})).await
}

on_every_store!(
    async fn calls_at_once_on_every_replica_open_no_more_than_the_limit(backend: &Backend) {
        let fleet = with_room_for(backend, 5);
        let client = polling(&fleet).with_principal(ada());
        let calls = futures::future::join_all((0..20).map(|nth| open(&client, nth))).await;
        let (opened, refused): (Vec<_>, Vec<_>) = calls.into_iter().partition(Round::is_waiting);
        assert_eq!(opened.len(), 5);
        for refusal in refused {
            assert_has(refusal.failure(), &["limit of 5 open tasks", "Limits::open_tasks"]);
        }
        assert!(open(&client.with_principal(Principal::new("bob")), 0).await.is_waiting());
        assert!(open(&polling(&fleet), 0).await.is_waiting());
    }
);

#[tokio::test(start_paused = true)]
async fn every_way_to_end_makes_room_at_once() {
    let backend = Backend::memory();
    let fleet = Fleet::new(2, || tasks(backend.world.server()).limits(Limits::default().open_tasks(1)));
    let client = polling(&fleet).with_principal(ada());
    for way in 0..6 {
        let asked = open(&client, way).await.follow().await;
        pass(HOUR * 23).await;
        let refused = open(&client, 99).await;
        assert_eq!(refused.error_code(), Some(-32603));
        assert_has(refused.failure(), &["open_tasks", "ran nothing", "Try again later"]);
        match way {
            0 => drop(asked.finish([Answer::accept("a"), Answer::accept("b")]).await),
            1 => drop(asked.finish([Answer::decline(), Answer::silent()]).await),
            2 => drop(raw(&client, "cancel", &asked, none()).await),
            3 => sleep(HOUR + LEASE).await,
            _ => {
                fleet.fail_over();
                asked.answer([Answer::decline(), Answer::silent()]).await;
            }
        }
    }
    let killed = start(&backend, &client, "export").await;
    fleet.restart(0);
    killed.follow().await;
    assert!(open(&client, 99).await.is_waiting());
}

#[tokio::test(start_paused = true)]
async fn a_task_that_runs_for_longer_than_its_time_to_live_keeps_its_place() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| tasks(server).task_ttl(HOUR).limits(Limits::default().open_tasks(1)));
    let client = polling(&fleet).with_principal(ada());
    start(&backend, &client, "export").await;
    pass(HOUR * 3).await;
    assert_has(open(&client, 0).await.failure(), &["open_tasks"]);
}

#[tokio::test(start_paused = true)]
async fn at_the_limit_nobody_is_asked_no_approval_is_used_up_and_a_repeat_still_joins() {
    let backend = Backend::memory();
    let fleet = with_room_for(&backend, 1);
    let client = polling(&fleet).with_principal(ada());
    let (asked, other) = (client.begin("export", none()).await, client.begin("export", table()).await);
    let task = open(&client, 0).await;
    assert_has(client.begin("export", none()).await.failure(), &["open_tasks"]);
    assert_has(asked.answer([Answer::yes()]).await.failure(), &["open_tasks", "same requestState"]);
    assert_has(other.answer([Answer::no()]).await.failure(), &["declined"]);
    assert_eq!(open(&client, 0).await.task_id(), task.task_id());
    assert!(backend.world.take_events().contains(&"Refused(Limit)".into()));

    task.cancel_task().await;
    backend.world.open_gate();
    assert_eq!(asked.finish([Answer::yes()]).await.text(), "exported");
}

#[tokio::test]
async fn the_extreme_limits_mean_none_and_any_number() {
    for (limit, opens) in [(0, false), (usize::MAX, true)] {
        let backend = Backend::memory();
        assert_eq!(open(&polling(&with_room_for(&backend, limit)).with_principal(ada()), 0).await.is_waiting(), opens);
    }
}

#[tokio::test]
async fn arguments_over_the_limit_are_refused_before_any_question() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| tasks(server).limits(Limits::default().task_arguments_bytes(100)));
    let of_size = |bytes: usize| json!({"table": "x".repeat(bytes - r#"{"table":""}"#.len())});
    for client in every_client(&fleet) {
        assert_has(
            client.begin("export", of_size(101)).await.failure(),
            &["101 bytes", "task_arguments_bytes", "Nothing ran"],
        );
        assert!(client.begin("export", of_size(100)).await.is_waiting());
        assert!(client.begin("delete", of_size(1000)).await.is_waiting());
    }
}

#[tokio::test(start_paused = true)]
async fn a_round_that_finds_no_room_is_started_by_the_wait_once_there_is() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| tasks(server).limits(Limits::default().running_rounds(1)));
    let asked = fleet.client(MODERN).on(0).begin("survey", none()).await;
    start(&backend, &polling(&fleet), "export").await;
    let kept = asked.answer([Answer::accept("a"), Answer::accept("b")]).await;
    assert_has(kept.status_message().unwrap(), &["waiting to go on", "running_rounds"]);
    let waiting = tokio::spawn(async move { kept.poll().await });
    sleep(Duration::from_secs(5)).await;
    backend.world.open_gate();
    assert_eq!(waiting.await.unwrap().text(), "a b");
}

#[tokio::test(start_paused = true)]
async fn a_request_with_no_room_to_wait_still_gets_its_tasks_id() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| tasks(server).limits(Limits::default().streams(0)));
    let task = start(&backend, &fleet.client(MODERN), "export").await;
    assert_has(task.status_message().unwrap(), &["Limits::streams"]);
    backend.world.open_gate();
    assert_eq!(task.follow().await.text(), "exported");
}
