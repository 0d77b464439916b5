//! A tool's own time to live holds for everything that its call keeps in the store.

use std::time::Duration;

use tokio::time::sleep;

use crate::support::*;

const HOUR: Duration = Duration::from_secs(60 * 60);

async fn confirmed(_: Resolve<Confirmed>) -> &'static str {
    "done"
}

async fn connect(ctx: Context) -> Result<String> {
    ctx.elicit_url("connect", "Connect", |id| format!("https://example.com/{id}")).await
}

#[tokio::test(start_paused = true)]
async fn a_question_waits_for_its_tools_time_to_live_and_no_longer() {
    for (ttl, version) in [HOUR, HOUR / 60].into_iter().flat_map(|ttl| BOTH_ERAS.map(|version| (ttl, version))) {
        let backend = Backend::memory();
        let fleet = backend.with_tool(move || Tool::new("t", confirmed).ttl(ttl));
        let client = fleet.client(version);
        let (early, late) = (client.begin("t", none()).await, client.begin("t", none()).await);
        sleep(ttl - LEASE).await;
        assert_eq!(early.answer([Answer::yes()]).await.text(), "done");
        sleep(LEASE * 2).await;
        assert_has(
            late.answer([Answer::yes()]).await.failure(),
            &[if version == MODERN { "expired" } else { "timed out" }],
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_and_its_completion_last_as_long() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.tool(Tool::new("t", connect).ttl(HOUR)).allow_anonymous_url_completion());
    let asked = fleet.client(MODERN).begin("t", none()).await;
    sleep(HOUR / 3).await;
    let page = fleet.server(1).url_question(asked.question().url_id().unwrap(), None).await.unwrap();
    page.complete("connected").await.unwrap();
    sleep(HOUR / 3).await;
    assert_eq!(asked.answer([Answer::accept(())]).await.text(), "connected");
}

#[tokio::test(start_paused = true)]
async fn a_repeat_is_noticed_for_as_long() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("t", confirmed).ttl(HOUR).notice_repeats(true));
    fleet.kill_before_result();
    assert!(fleet.client(MODERN).on(0).call("t", none(), [Answer::yes()]).await.fault().is_some());
    sleep(HOUR - LEASE).await;
    assert_has(fleet.client(MODERN).on(1).begin("t", none()).await.question().message(), &["already ran"]);
}

#[tokio::test]
async fn the_kit_lets_a_tools_own_time_to_live_pass() {
    let fleet = Fleet::new(1, || World::default().server().tool(Tool::new("t", confirmed).ttl(HOUR)));
    let asked = fleet.client(MODERN).begin("t", none()).await;
    fleet.pass_ttl();
    assert_eq!(asked.answer([Answer::yes()]).await.error_code(), Some(-32602));
}
