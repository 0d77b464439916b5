//! A URL question's page is open while its question is, through store failures too.

use std::time::Duration;

use tokio::time::sleep;

use crate::support::*;

async fn pay(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> Result<String> {
    ctx.step("reserve", |_| world.act("reserve")).await?;
    match world.rows() {
        0 => Ok("free".into()),
        403 => Err(Error::new("Sold out.")),
        rows => ctx.elicit_url("pay", format!("Pay {rows}?"), |id| format!("https://example.com/{id}")).await,
    }
}

fn shop(backend: &Backend) -> Fleet<'_> {
    backend.fleet(|server| {
        server.tool(Tool::new("t", pay)).tool(Tool::new("resumable", pay).resumable()).allow_anonymous_url_completion()
    })
}

async fn at_the_page(backend: &Backend, fleet: &Fleet<'_>, version: ProtocolVersion) -> Round {
    backend.world.set_rows(10);
    fleet.client(version).on(0).begin("t", none()).await.answer([Answer::yes()]).await
}

async fn page(fleet: &Fleet<'_>, asked: &Round) -> Result<UrlQuestion, UrlError> {
    fleet.server(1).url_question(asked.question().url_id().unwrap(), None).await
}

async fn is_closed(fleet: &Fleet<'_>, asked: &Round) -> bool {
    matches!(page(fleet, asked).await, Err(UrlError::Unknown))
}

on_every_store!(
    async fn it_closes_when_its_question_changes_is_passed_over_or_the_call_fails(backend: &Backend) {
        let fleet = shop(backend);
        for version in BOTH_ERAS {
            for rows in [5000, 0, 403] {
                let asked = at_the_page(backend, &fleet, version).await;
                let visitor = page(&fleet, &asked).await.unwrap();
                backend.world.set_rows(rows);
                asked.answer([Answer::accept(())]).await;
                assert!(is_closed(&fleet, &asked).await, "{version}, {rows} rows");
                assert!(matches!(visitor.complete("paid").await, Err(UrlError::Unknown)));
            }
        }
    }

    async fn a_question_that_changes_back_has_a_third_id(backend: &Backend) {
        let fleet = shop(backend);
        let first = at_the_page(backend, &fleet, MODERN).await;
        backend.world.set_rows(5000);
        let second = first.answer([Answer::complete("paid")]).await;
        backend.world.set_rows(10);
        let third = second.answer([Answer::silent()]).await;
        assert_ne!(third.question().url_id(), first.question().url_id());
        assert!(is_closed(&fleet, &second).await && page(&fleet, &third).await.is_ok());
    }

    async fn it_closes_when_its_legacy_call_is_cancelled_or_its_replica_shuts_down(backend: &Backend) {
        let fleet = shop(backend);
        let asked = at_the_page(backend, &fleet, LEGACY).await;
        asked.on(1).cancel().await;
        assert!(is_closed(&fleet, &asked).await);

        let asked = at_the_page(backend, &fleet, LEGACY).await;
        fleet.server(0).shutdown().await;
        assert!(is_closed(&fleet, &asked).await);
    }
);

#[tokio::test(start_paused = true)]
async fn it_closes_when_its_legacy_client_goes_away() {
    let backend = Backend::memory();
    let fleet = shop(&backend);
    let id = at_the_page(&backend, &fleet, LEGACY).await.question().url_id().unwrap().to_owned();
    until(async || matches!(fleet.server(1).url_question(&id, None).await, Err(UrlError::Unknown))).await;
}

#[tokio::test(start_paused = true)]
async fn it_closes_once_a_failing_store_is_back() {
    let backend = Backend::memory();
    let fleet = shop(&backend);
    let asked = at_the_page(&backend, &fleet, MODERN).await;
    backend.store.state().refuse = Some("url");
    assert_has(asked.answer([Answer::decline()]).await.failure(), &["declined"]);
    sleep(Duration::from_secs(9)).await;
    backend.store.state().refuse = None;
    until(async || is_closed(&fleet, &asked).await).await;
}

#[tokio::test(start_paused = true)]
async fn it_closes_after_a_store_failure_that_outlasts_the_servers_time_to_live() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| {
        let tool = Tool::new("t", pay).ttl(Duration::from_secs(600));
        server
            .ttl(Duration::from_secs(30))
            .task_ttl(Duration::from_secs(30))
            .tool(tool)
            .allow_anonymous_url_completion()
    });
    let asked = at_the_page(&backend, &fleet, MODERN).await;
    backend.store.state().refuse = Some("url");
    assert_has(asked.answer([Answer::decline()]).await.failure(), &["declined"]);
    sleep(Duration::from_secs(60)).await;
    backend.store.state().refuse = None;
    until(async || is_closed(&fleet, &asked).await).await;
}

#[tokio::test(start_paused = true)]
async fn a_store_that_fails_as_it_opens_costs_a_resend_and_not_the_call() {
    let backend = Backend::memory();
    let fleet = shop(&backend);
    for tool in ["t", "resumable"] {
        let asked = fleet.client(MODERN).begin(tool, none()).await;
        backend.store.state().refuse = Some("url");
        let delayed = asked.answer([Answer::yes()]).await;
        assert_eq!(delayed.error_code(), Some(-32603));
        assert_has(delayed.failure(), &["same requestState", "`reserve`"]);
        backend.store.state().refuse = None;
        assert_eq!(asked.finish([Answer::yes(), Answer::complete("paid")]).await.text(), "paid");
        assert_eq!(backend.world.take_effects(), ["reserve"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_fails_while_a_legacy_call_awaits_it_only_delays_the_call() {
    let backend = Backend::memory();
    let fleet = shop(&backend);
    let asked = at_the_page(&backend, &fleet, LEGACY).await;
    let waiting = in_background(&asked, Answer::accept(()));
    sleep(Duration::from_secs(1)).await;
    fleet.fail_store();
    sleep(Duration::from_secs(9)).await;
    fleet.restore_store();
    page(&fleet, &asked).await.unwrap().complete("paid").await.unwrap();
    assert_eq!(waiting.await.unwrap().text(), "paid");
}

#[tokio::test(start_paused = true)]
async fn so_does_one_that_fails_just_as_the_legacy_client_accepts() {
    let backend = Backend::memory();
    let fleet = shop(&backend);
    let asked = at_the_page(&backend, &fleet, LEGACY).await;
    backend.store.state().refuse = Some("url");
    let waiting = in_background(&asked, Answer::accept(()));
    sleep(Duration::from_secs(9)).await;
    backend.store.state().refuse = None;
    page(&fleet, &asked).await.unwrap().complete("paid").await.unwrap();
    assert_eq!(waiting.await.unwrap().text(), "paid");
}

#[tokio::test(start_paused = true)]
async fn a_modern_request_waits_for_it_through_a_store_failure_and_a_new_one_is_told_to_resend() {
    let backend = Backend::memory();
    let fleet = shop(&backend);
    let asked = at_the_page(&backend, &fleet, MODERN).await;
    let waiting = in_background(&asked, Answer::accept(()));
    sleep(Duration::from_secs(1)).await;
    fleet.fail_store();
    let refused = asked.answer([Answer::accept(())]).await;
    assert_eq!(refused.error_code(), Some(-32603));
    assert_has(refused.failure(), &["same requestState"]);
    sleep(Duration::from_secs(9)).await;
    fleet.restore_store();
    page(&fleet, &asked).await.unwrap().complete("paid").await.unwrap();
    assert_eq!(waiting.await.unwrap().text(), "paid");
    assert_eq!(backend.world.effects(), ["reserve"]);
}

#[tokio::test(start_paused = true)]
async fn a_page_that_cannot_be_read_leaves_the_claim_its_time() {
    let backend = Backend::memory();
    let fleet = shop(&backend);
    let asked = at_the_page(&backend, &fleet, MODERN).await;
    backend.store.state().refuse = Some("url");
    backend.store.state().append_takes = Duration::from_secs(1);
    let waiting = asked.answer([Answer::accept(())]).await;
    assert!(waiting.is_waiting(), "{waiting:?}");
    backend.store.state().refuse = None;
    page(&fleet, &asked).await.unwrap().complete("paid").await.unwrap();
    assert_eq!(waiting.answer([]).await.text(), "paid");
}
