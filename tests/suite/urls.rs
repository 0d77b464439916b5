//! URL questions.

use std::time::Duration;

use crate::support::*;

async fn connect(State(world): State<World>, ctx: Context) -> Result<String> {
    let message = format!("Pay {}?", world.rows());
    let value = ctx.elicit_url("connect", message, |id| format!("https://example.com/pay/{id}")).await?;
    world.log("connected");
    Ok(value)
}

fn ada() -> Principal {
    Principal::new("ada").with_tenant("acme")
}

async fn begin(fleet: &Fleet<'_>, version: ProtocolVersion) -> (Client, Round, String) {
    let client = fleet.client(version).with_principal(ada().with_client("desktop")).on(0);
    let asked = client.begin("connect", none()).await;
    let id = asked.question().url().unwrap().rsplit('/').next().unwrap().to_owned();
    (client, asked, id)
}

async fn complete(fleet: &Fleet<'_>, id: &str, visitor: Option<Principal>, value: &str) -> Result<(), UrlError> {
    fleet.server(1).url_question(id, visitor.as_ref()).await?.complete(value).await
}

on_every_store!(
    async fn only_the_calls_user_completes_it_and_the_first_completion_wins(backend: &Backend) {
        let fleet = backend.with_tool(|| Tool::new("connect", connect));
        let (_, asked, id) = begin(&fleet, MODERN).await;
        assert!(!asked.question().url().unwrap().contains(&asked.handle().unwrap()[..8]));
        for stranger in [None, Some(Principal::new("ada")), Some(Principal::new("bob").with_tenant("acme"))] {
            assert!(matches!(complete(&fleet, &id, stranger, "stolen").await, Err(UrlError::Forbidden)));
        }
        assert!(matches!(complete(&fleet, "../*", Some(ada()), "guessed").await, Err(UrlError::Unknown)));
        let late = fleet.server(0).url_question(&id, Some(&ada())).await.unwrap();
        assert_eq!(late.message(), "Pay 10?");
        complete(&fleet, &id, Some(ada()), "first").await.unwrap();
        assert!(matches!(late.complete("second").await, Err(UrlError::AlreadyCompleted)));

        let unanswered = asked.answer([Answer::silent()]).await;
        assert_eq!(unanswered.question().url(), asked.question().url());
        assert_eq!(unanswered.answer([Answer::accept(())]).await.text(), "first");
    }

    async fn a_retry_and_its_duplicate_wait_for_the_completion(backend: &Backend) {
        let (fleet, world) = (backend.with_tool(|| Tool::new("connect", connect)), &backend.world);
        let (_, asked, id) = begin(&fleet, MODERN).await;
        let waiting = [0, 1].map(|replica| in_background(&asked.on(replica), Answer::accept(())));
        world.has_seen("Duplicate", 1).await;
        assert_eq!(world.effects(), NOTHING);
        complete(&fleet, &id, Some(ada()), "key").await.unwrap();
        for reply in waiting {
            assert_eq!(reply.await.unwrap().text(), "key");
        }
        assert_eq!(world.effects(), ["connected"]);
    }

    async fn on_2025_11_25_the_completion_is_announced(backend: &Backend) {
        let fleet = backend.with_tool(|| Tool::new("connect", connect));
        let (client, asked, id) = begin(&fleet, LEGACY).await;
        assert_eq!(asked.question().url_id(), Some(id.as_str()));
        let waiting = in_background(&asked, Answer::accept(()));
        backend.world.has_seen(r#"Answered { question: "connect", action: Accepted }"#, 1).await;
        complete(&fleet, &id, Some(ada()), "key").await.unwrap();
        assert_eq!(waiting.await.unwrap().text(), "key");
        let notice = &client.notifications()[0];
        assert_eq!(
            (&notice["method"], &notice["params"]["elicitationId"]),
            (&json!("notifications/elicitation/complete"), &json!(id))
        );
    }

    async fn a_completion_does_not_count_for_a_changed_or_refused_question(backend: &Backend) {
        let fleet = backend.with_tool(|| Tool::new("connect", connect));
        let (_, asked, id) = begin(&fleet, MODERN).await;
        backend.world.set_rows(5000);
        let changed = asked.answer([Answer::complete("paid 10")]).await;
        let new_id = changed.question().url_id().unwrap();
        assert_ne!(new_id, id);
        assert_has(changed.answer([Answer::decline()]).await.failure(), &["declined"]);
        assert!(matches!(complete(&fleet, new_id, Some(ada()), "late").await, Err(UrlError::Unknown)));
        assert_eq!(backend.world.effects(), NOTHING);
    }

    async fn a_url_needs_a_principal_or_an_opt_in_and_a_client_that_has_urls(backend: &Backend) {
        let strict = backend.with_tool(|| Tool::new("connect", connect));
        assert_has(
            strict.client(MODERN).begin("connect", none()).await.failure(),
            &["no principal", "allow_anonymous_url_completion"],
        );
        let open = backend.fleet(|server| server.tool(Tool::new("connect", connect)).allow_anonymous_url_completion());
        assert_eq!(open.client(MODERN).call("connect", none(), [Answer::complete("key")]).await.text(), "key");
        let mistyped = open.client(MODERN).call("connect", none(), [Answer::complete(["hunter2"])]).await.failure();
        assert!(mistyped.contains("is not a") && !mistyped.contains("hunter2"), "{mistyped}");
        assert_eq!(
            open.client(MODERN).with_capabilities([Capability::Form]).begin("connect", none()).await.error_code(),
            Some(-32021)
        );
        assert_has(open.client(OLDEST_ASKABLE).begin("connect", none()).await.failure(), &["URL elicitation"]);
    }
);

#[tokio::test(start_paused = true)]
async fn each_early_retry_waits_afresh_and_counts_toward_no_limit() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.tool(Tool::new("connect", connect)).limits(Limits::default().rounds(3)));
    let (_, asked, id) = begin(&fleet, MODERN).await;
    let mut round = asked.answer([Answer::accept(())]).await;
    for _ in 0..12 {
        let since = tokio::time::Instant::now();
        round = round.answer([]).await;
        assert!(round.questions().is_empty() && round.handle().is_some());
        assert_eq!(since.elapsed().as_secs(), 30);
    }
    complete(&fleet, &id, Some(ada()), "key").await.unwrap();
    assert_eq!(round.answer([]).await.text(), "key");
}

#[tokio::test(start_paused = true)]
async fn a_legacy_call_whose_page_is_never_completed_times_out() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.tool(Tool::new("connect", connect)).ttl(Duration::from_secs(60)));
    assert_has(begin(&fleet, LEGACY).await.1.answer([Answer::accept(())]).await.failure(), &["timed out"]);
}
