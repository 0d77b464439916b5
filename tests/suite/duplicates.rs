//! What duplicates cost while they wait.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;

use crate::support::*;

const DUPLICATES: usize = 300;
const LARGE: usize = 500_000;

async fn large_then_slow(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> Result<&'static str> {
    ctx.memo("large", || async { Ok("x".repeat(LARGE)) }).await?;
    world.log("begin");
    world.pass_gate().await;
    Ok("done")
}

async fn connect(ctx: Context) -> Result<String> {
    ctx.elicit_url("connect", "Connect?", |id| format!("https://example.com/{id}")).await
}

/// The round trips and the bytes read in the next four seconds, which is before the first heartbeat.
async fn cost(store: &Spy) -> (usize, usize) {
    let spent = || {
        let state = store.state();
        (state.round_trips, state.bytes_read)
    };
    let before = spent();
    sleep(Duration::from_secs(4)).await;
    (spent().0 - before.0, spent().1 - before.1)
}

#[tokio::test(start_paused = true)]
async fn duplicates_share_one_watcher_that_reads_a_large_entry_once() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("t", large_then_slow).resumable());
    let asked = fleet.client(MODERN).begin("t", none()).await;
    let runner = in_background(&asked.on(0), Answer::yes());
    backend.world.has_logged("begin").await;
    let duplicates: Vec<_> = (0..DUPLICATES).map(|_| in_background(&asked.on(1), Answer::yes())).collect();
    let (round_trips, bytes) = cost(&backend.store).await;
    assert!(round_trips < 60 && bytes < 2 * LARGE, "{round_trips} round trips, {bytes} bytes");

    let stranger = fleet.client(MODERN).with_principal(Principal::new("bob")).on(1);
    assert_eq!(asked.by(&stranger).answer([Answer::yes()]).await.error_code(), Some(-32602));
    backend.world.open_gate();
    for reply in join_all(duplicates.into_iter().chain([runner])).await {
        assert_eq!(reply.unwrap().text(), "done");
    }
    assert!(backend.store.state().bytes_read < 3 * LARGE);
}

#[tokio::test(start_paused = true)]
async fn one_of_many_duplicates_takes_over_and_the_rest_go_on_sharing() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("t", large_then_slow).resumable());
    let asked = fleet.client(MODERN).begin("t", none()).await;
    in_background(&asked.on(0), Answer::yes());
    backend.world.has_logged("begin").await;
    let duplicates: Vec<_> = (0..DUPLICATES).map(|_| in_background(&asked.on(1), Answer::yes())).collect();
    backend.world.has_seen("Duplicate", DUPLICATES).await;
    fleet.kill(0);
    let (round_trips, _) = cost(&backend.store).await;
    assert!(round_trips < 80, "{round_trips} round trips");
    backend.world.open_gate();
    for reply in join_all(duplicates).await {
        assert_eq!(reply.unwrap().text(), "done");
    }
    assert_eq!(backend.world.effects(), ["begin"; 2]);
}

#[tokio::test(start_paused = true)]
async fn retries_that_wait_for_a_page_share_a_watcher_too() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.tool(Tool::new("t", connect)).allow_anonymous_url_completion());
    let asked = fleet.client(MODERN).on(0).begin("t", none()).await;
    let retries: Vec<_> = (0..DUPLICATES).map(|_| in_background(&asked, Answer::accept(()))).collect();
    sleep(Duration::from_secs(1)).await;
    let (round_trips, _) = cost(&backend.store).await;
    assert!(round_trips < 5, "{round_trips} round trips");
    let page = fleet.server(1).url_question(asked.question().url_id().unwrap(), None).await.unwrap();
    page.complete("key").await.unwrap();
    for reply in join_all(retries).await {
        assert_eq!(reply.unwrap().text(), "key");
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_duplicates_count_toward_the_limit_on_streams_until_they_leave() {
    let (backend, limits) = (Backend::memory(), Limits::default().streams(2));
    let (fleet, world) = (backend.fleet(|server| server.limits(limits.clone())), &backend.world);
    let asked = fleet.client(MODERN).on(0).begin("slow", none()).await;
    let runner = in_background(&asked, Answer::yes());
    world.has_logged("begin").await;
    let waiting = [(); 2].map(|()| in_background(&asked, Answer::yes()));
    world.has_seen("Duplicate", 2).await;
    let refused = before_long(asked.answer([Answer::yes()])).await.failure();
    assert_has(refused, &["limit", "Limits::streams", "same requestState"]);

    waiting.iter().for_each(|request| request.abort());
    sleep(Duration::from_millis(10)).await;
    assert_eq!(cost(&backend.store).await.0, 0, "a watcher ends with its last waiter");
    let admitted = in_background(&asked, Answer::yes());
    sleep(Duration::from_millis(10)).await;
    world.open_gate();
    assert_eq!([runner.await.unwrap().text(), admitted.await.unwrap().text()], ["done"; 2]);
}
