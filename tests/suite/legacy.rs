//! Legacy clients on any replica.

use std::time::Duration;

use crate::support::*;

fn withdrawals(client: &Client) -> usize {
    client.notifications().iter().filter(|notice| notice["method"] == "notifications/cancelled").count()
}

on_every_store!(
    async fn answers_reach_their_own_questions_through_any_replica(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let client = fleet.client(LEGACY);
        let kept = client.on(0).begin("delete", json!({"table": "kept"})).await;
        let gone = client.on(1).begin("delete", json!({"table": "gone"})).await;
        assert_eq!(gone.on(0).answer([Answer::yes()]).await.text(), "deleted 10");
        assert_has(kept.on(1).answer([Answer::decline()]).await.failure(), &["declined"]);
        kept.on(0).answer([Answer::yes()]).await.failure();
        gone.on(1).answer([Answer::yes()]).await.text();
        assert_eq!(backend.world.effects(), ["delete gone"]);
    }

    async fn a_gap_in_the_bus_only_delays_an_answer(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let asked = fleet.client(LEGACY).on(0).begin("delete", table()).await;
        backend.store.state().drop_messages = true;
        let answering = in_background(&asked.on(1), Answer::yes());
        until(async || backend.store.entries(&backend.store.key("mail"), 0).await.unwrap().len() > 1).await;
        backend.store.break_bus();
        assert_eq!(answering.await.unwrap().text(), "deleted 10");
    }

    async fn a_cancellation_withdraws_the_question_and_no_later_yes_counts(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let client = fleet.client(LEGACY);
        let asked = client.on(0).begin("delete", table()).await;
        assert_eq!(asked.on(1).cancel().await.fault(), Some(&Fault::Closed));
        assert_eq!(withdrawals(&client), 1);
        assert_eq!(asked.on(1).answer([Answer::yes()]).await.fault(), Some(&Fault::Closed));
        assert_eq!(backend.world.effects(), NOTHING);
    }

    async fn a_session_is_its_principals_and_a_delete_ends_it_everywhere(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let ada = fleet.client(LEGACY).with_principal(Principal::new("ada"));
        let mut listener = ada.on(0).listen(none()).await.unwrap();
        let asked = ada.on(0).begin("delete", table()).await;
        let thief = ada.with_principal(Principal::new("bob")).with_session(ada.session().unwrap());
        assert!(matches!(asked.by(&thief).answer([Answer::yes()]).await.fault(), Some(Fault::Http(404, _))));
        thief.close().await;
        assert!(ada.on(1).request("ping", none()).await.is_success());

        ada.on(1).close().await;
        assert_eq!(listener.next().await, None);
        assert!(matches!(ada.on(0).request("ping", none()).await.fault(), Some(Fault::Http(404, _))));
        until(async || backend.store.entries(&backend.store.key("mail"), 0).await.unwrap().is_empty()).await;
        assert_eq!(backend.world.effects(), NOTHING);
    }

    async fn an_answer_from_another_session_reaches_nothing(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let asked = fleet.client(LEGACY).begin("delete", table()).await;
        let other = fleet.client(LEGACY);
        other.connect().await.unwrap();
        let before = backend.store.state().round_trips;
        let forged = in_background(&asked.by(&other), Answer::yes());
        // The session is read and renewed, and then the mailbox is read.
        until(async || backend.store.state().round_trips >= before + 3).await;
        in_background(&asked, Answer::no());
        assert_has(forged.await.unwrap().failure(), &["\"No\""]);
    }

    async fn an_answer_that_cannot_be_stored_is_not_acknowledged(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let asked = fleet.client(LEGACY).begin("delete", table()).await;
        fleet.fail_store();
        assert!(
            matches!(asked.answer([Answer::yes()]).await.fault(), Some(Fault::Http(503, body)) if body.contains("store"))
        );
        fleet.restore_store();
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "deleted 10");
    }

    async fn a_handshake_that_cannot_be_stored_gets_503_and_no_session(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let client = fleet.client(LEGACY);
        fleet.fail_store();
        assert!(matches!(client.connect().await, Err(Fault::Http(503, body)) if body.contains("store")));
        assert_eq!(client.session(), None);
        fleet.restore_store();
        assert_eq!(client.connect().await, Ok(LEGACY));
    }
);

#[tokio::test(start_paused = true)]
async fn a_waiting_stream_carries_progress_and_a_timeout_withdraws_its_question() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.ttl(Duration::from_secs(22)));
    let client = fleet.client(LEGACY).with_meta("progressToken", "p");
    let asked = client.begin("delete", table()).await;
    tokio::time::sleep(Duration::from_secs(23)).await;
    let ended = asked.answer([Answer::yes()]).await;
    assert_eq!(ended.error_code(), None);
    assert_has(ended.failure(), &["timed out"]);
    let progress: Vec<_> =
        client.notifications().iter().filter_map(|notice| notice["params"]["progress"].as_f64()).collect();
    assert!(progress.len() == 4 && progress.is_sorted_by(|earlier, later| earlier < later), "{progress:?}");
    assert_eq!((withdrawals(&client), backend.world.effects().len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_found_even_if_its_message_is_lost_unnoticed() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let asked = fleet.client(LEGACY).on(0).begin("delete", table()).await;
    backend.store.state().drop_messages = true;
    let since = tokio::time::Instant::now();
    assert_eq!(asked.on(1).answer([Answer::yes()]).await.text(), "deleted 10");
    assert!(since.elapsed() <= Duration::from_secs(3), "{:?}", since.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_session_outlives_questions_and_is_renewed_by_use_or_an_open_stream() {
    const MINUTE: Duration = Duration::from_secs(60);
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.ttl(MINUTE).session_ttl(MINUTE * 10));
    let client = fleet.client(LEGACY);
    for _ in 0..3 {
        assert!(client.request("ping", none()).await.is_success());
        tokio::time::sleep(MINUTE * 9).await;
    }
    let listener = client.listen(none()).await.unwrap();
    tokio::time::sleep(MINUTE * 30).await;
    assert!(client.request("ping", none()).await.is_success());
    drop(listener);
    tokio::time::sleep(MINUTE * 11).await;
    assert!(matches!(client.request("ping", none()).await.fault(), Some(Fault::Http(404, _))));
}

#[tokio::test]
async fn a_no_to_the_first_of_two_questions_spares_the_second() {
    let both = |ctx: Context| async move {
        futures::try_join!(ctx.confirm("a", "First?"), ctx.confirm("b", "Second?")).map(drop)
    };
    let backend = Backend::memory();
    let fleet = backend.with_tool(move || Tool::new("t", both));
    for no in [Answer::no(), Answer::accept(" No "), Answer::decline()] {
        assert_has(fleet.client(LEGACY).call("t", none(), [no]).await.failure(), &["`a`", "declined"]);
    }
}

#[tokio::test]
async fn a_call_that_goes_on_after_a_no_still_asks_its_second_question() {
    let both = |ctx: Context| async move {
        let (first, _) = futures::try_join!(ctx.confirm_outcome("a", "First?"), ctx.confirm("b", "Second?"))?;
        Ok(format!("{:?}", first.map(drop)))
    };
    let backend = Backend::memory();
    let fleet = backend.with_tool(move || Tool::new("t", both));
    let second = fleet.client(LEGACY).begin("t", none()).await.answer([Answer::no()]).await;
    assert_eq!(second.question().message(), "Second?");
    assert_eq!(second.answer([Answer::yes()]).await.text(), "Declined");
}

#[tokio::test(start_paused = true)]
async fn a_running_call_gets_its_result_though_the_store_has_lost_its_session() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let running = in_background(&fleet.client(LEGACY).begin("slow", none()).await, Answer::yes());
    backend.world.has_logged("begin").await;
    backend.store.empty().await;
    backend.store.break_bus();
    tokio::time::sleep(Duration::from_secs(1)).await;
    backend.world.open_gate();
    assert_eq!(running.await.unwrap().text(), "done");
    assert_eq!(backend.world.effects(), ["begin", "end"]);
}

#[tokio::test(start_paused = true)]
async fn a_question_whose_session_is_lost_is_withdrawn_and_the_call_says_so() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let client = fleet.client(LEGACY);
    let asked = client.begin("delete", table()).await;
    backend.store.remove(&backend.store.key("session")).await.unwrap();
    tokio::time::sleep(Duration::from_secs(90)).await;
    let ended = asked.answer([Answer::silent()]).await;
    assert_eq!(ended.error_code(), None);
    assert_has(ended.failure(), &["session"]);
    assert_eq!(withdrawals(&client), 1);
}

#[tokio::test(start_paused = true)]
async fn deleting_a_session_cancels_its_running_call() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let client = fleet.client(LEGACY);
    let running = in_background(&client.on(0).begin("slow", none()).await, Answer::yes());
    backend.world.has_logged("begin").await;
    client.on(1).close().await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    backend.world.open_gate();
    assert_eq!(running.await.unwrap().fault(), Some(&Fault::Closed));
    assert_eq!(backend.world.effects(), ["begin", "end, cancelled"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_round_runs_to_its_end_and_sends_no_response() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let asked = fleet.client(LEGACY).begin("slow", none()).await;
    let running = in_background(&asked, Answer::yes());
    backend.world.has_logged("begin").await;
    tokio::join!(asked.cancel(), async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        backend.world.open_gate();
    });
    assert_eq!(running.await.unwrap().fault(), Some(&Fault::Closed));
    assert_eq!(backend.world.effects(), ["begin", "end, cancelled"]);
}

#[tokio::test]
async fn a_session_outlives_the_replica_that_held_its_call() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let client = fleet.client(LEGACY);
    let asked = client.on(0).begin("pay_once", none()).await;
    let session = client.session();
    fleet.kill_at("charge", Crash::BeforeRecord);
    assert_eq!(asked.answer([Answer::yes()]).await.fault(), Some(&Fault::Closed));
    assert_eq!(client.on(1).call("echo", none(), []).await.text(), "echo");
    assert_eq!(client.session(), session);
    assert_eq!(backend.world.steps(), ["reserve", "charge"]);
}
