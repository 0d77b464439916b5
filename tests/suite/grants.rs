//! Yes, and don't ask again.

use std::time::Duration;

use mrtr::oversight::OperatorError;
use tokio::time::sleep;

use crate::support::*;

const HOUR: Duration = Duration::from_secs(60 * 60);

/// Over 100 rows it is a review.
async fn tidy(Args(Table { table }): Args<Table>, State(world): State<World>, ctx: Context) -> Result<()> {
    let question = Elicit::confirm(format!("Tidy {} rows?", world.rows())).offer_to_remember(&table, HOUR);
    ctx.ask("approval", if world.rows() > 100 { question.reviewed_by(finance(1)) } else { question }).await?;
    world.act(format!("tidy {table}")).await
}

fn tools(server: ServerBuilder) -> ServerBuilder {
    server.reviews().tool(Tool::new("tidy", tidy)).tool(Tool::new("other", tidy))
}

async fn is_asked(client: &Client, tool: &str, table: &str) -> bool {
    client.begin(tool, json!({"table": table})).await.is_waiting()
}

async fn remember(client: &Client) {
    assert!(client.call("tidy", table(), [Answer::yes_and_remember()]).await.is_success());
}

on_every_store!(
    async fn it_covers_one_principal_tool_revision_and_key_and_is_audited_each_time(backend: &Backend) {
        let trail = Trail::default();
        let fleet = backend.fleet(|server| tools(server).audit(trail.clone()));
        let ada = ada_on(&fleet, OLDEST_ASKABLE);
        let asked = ada.begin("tidy", table()).await;
        let third = ("remember", r#"Yes, and don't ask again about "t" for an hour"#);
        assert_eq!(asked.question().options("confirm"), [("no", "No"), ("yes", "Yes"), third]);
        asked.answer([Answer::yes()]).await.text();
        remember(&ada).await;
        backend.world.set_rows(20);
        assert!(
            !is_asked(&ada_on(&fleet, MODERN).with_capabilities([]), "tidy", "t").await
                && !is_asked(&ada, "tidy", "t").await
        );

        let ada = ada_on(&fleet, MODERN);
        assert!(is_asked(&ada, "tidy", "u").await && is_asked(&ada, "other", "t").await);
        let same = Principal::new("ada").with_client("desktop");
        for other in [Principal::new("bob").with_client("desktop"), Principal::new("ada"), same.with_tenant("acme")] {
            assert!(is_asked(&ada.with_principal(other), "tidy", "t").await);
        }
        let revised = backend.fleet(|server| server.tool(Tool::new("tidy", tidy).revision("2")));
        assert!(is_asked(&ada_on(&revised, MODERN), "tidy", "t").await);

        let [plain, given, used, used_again] = trail.awaited("approved").await;
        assert!(plain.get("grant").is_none() && given["grant"] == used["grant"] && used["id"] != used_again["id"]);
        assert!(used["outcome"] == "remembered" && used["message"] == "Tidy 20 rows?" && used["by"] == json!(["ada"]));
        trail.awaited::<4>("ended").await;
    }

    async fn it_is_listed_and_revoked_within_a_tenant(backend: &Backend) {
        let trail = Trail::default();
        let fleet = backend.fleet(|server| tools(server).audit(trail.clone()));
        let (ada, bob) =
            (ada_on(&fleet, MODERN), fleet.client(MODERN).with_principal(Principal::new("bob").with_tenant("acme")));
        remember(&ada).await;
        remember(&bob).await;
        let (ops, of_acme) = (on_call(&fleet, 0), fleet.server(0).operator(&Principal::new("ops").with_tenant("acme")));
        assert_eq!(ops.grants(None, None).await.unwrap().items().len(), 2);
        assert!(
            matches!(of_acme.grants(None, None).await.unwrap().items(), [grant] if grant.principal().user() == "bob")
        );
        let [grant] = ops.grants(Some("ada"), None).await.unwrap().items().to_vec().try_into().unwrap();
        assert_eq!((grant.tool(), grant.question(), grant.key()), ("tidy", "approval", "t"));
        assert_eq!(grant.expires_at(), grant.given_at() + HOUR);
        assert!(matches!(of_acme.revoke_grant(grant.id()).await, Err(OperatorError::Unknown)));
        ops.revoke_grant(grant.id()).await.unwrap();
        assert!(is_asked(&ada, "tidy", "t").await && !is_asked(&bob, "tidy", "t").await);
        let [revoked] = trail.awaited("revoked").await;
        assert!(revoked["grant"] == grant.id() && revoked["by"] == json!(["ops"]) && revoked["user"] == "ada");
    }
);

#[tokio::test(start_paused = true)]
async fn using_it_does_not_make_it_last_longer() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tools);
    let ada = ada_on(&fleet, MODERN);
    remember(&ada).await;
    for is_over in [false, true] {
        sleep(HOUR * 3 / 4).await;
        assert_eq!(is_asked(&ada, "tidy", "t").await, is_over);
    }
}

#[tokio::test]
async fn it_overrides_no_refusal_no_review_and_no_failed_audit() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = backend.fleet(|server| tools(server).audit(trail.clone()));
    let ada = ada_on(&fleet, MODERN);
    let earlier = [ada.begin("tidy", table()).await, ada.begin("tidy", table()).await];
    remember(&ada).await;
    trail.awaited::<1>("ended").await;
    trail.fail_next(1);
    assert_has(ada.begin("tidy", table()).await.failure(), &["audit failed"]);
    for (asked, refusal) in earlier.iter().zip([Answer::no(), Answer::cancel()]) {
        asked.answer([refusal]).await.failure();
    }
    backend.world.set_rows(5000);
    at_review(&ada, "tidy").await;
    assert_eq!(backend.world.effects(), ["tidy t"]);
}

#[tokio::test]
async fn a_choice_that_was_stale_not_offered_or_nobodys_gives_none() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tools);
    let (ada, chosen) = (ada_on(&fleet, MODERN), Answer::accept(json!({"confirm": "remember"})));
    let stale = ada.begin("tidy", table()).await;
    backend.world.set_rows(20);
    assert!(stale.answer([Answer::yes_and_remember()]).await.is_waiting());
    for asked in [ada.begin("delete", table()).await, fleet.client(MODERN).begin("tidy", table()).await] {
        assert_eq!(asked.question().options("confirm").len(), 2);
        assert_has(asked.answer([chosen.clone()]).await.question().message(), &["could not be used"]);
    }
    assert!(
        on_call(&fleet, 0).grants(None, None).await.unwrap().items().is_empty() && backend.world.effects().is_empty()
    );
}

#[tokio::test]
async fn a_later_round_does_not_bring_a_revoked_one_back_and_asks_if_it_had_relied_on_it() {
    async fn twice(ctx: Context) -> Result<()> {
        ctx.ask("approval", Elicit::confirm("Go?").offer_to_remember("all", HOUR)).await?;
        ctx.elicit::<u8>("first", "First?").await?;
        ctx.elicit::<u8>("second", "Second?").await.map(drop)
    }
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("twice", twice));
    let (ada, ops) = (ada_on(&fleet, MODERN), on_call(&fleet, 0));
    let giving = ada.begin("twice", none()).await.answer([Answer::yes_and_remember()]).await;
    let relying = ada.begin("twice", none()).await;
    assert_eq!(names(&relying), ["first"]);
    ops.revoke_grant(ops.grants(None, None).await.unwrap().items()[0].id()).await.unwrap();
    assert!(giving.finish([Answer::accept(1), Answer::accept(2)]).await.is_success());
    assert_eq!(names(&relying.answer([Answer::accept(1)]).await), ["approval"]);
}

#[tokio::test]
async fn a_failover_voids_it_since_its_revocation_may_be_lost() {
    let world = World::default();
    let fleet = Fleet::new(2, || tools(world.server()));
    let (ada, ops) = (ada_on(&fleet, MODERN), on_call(&fleet, 0));
    remember(&ada).await;
    fleet.lag_store();
    ops.revoke_grant(ops.grants(None, None).await.unwrap().items()[0].id()).await.unwrap();
    fleet.fail_over();
    assert!(ops.grants(None, None).await.unwrap().items().is_empty());
    remember(&ada).await;
    assert!(!is_asked(&ada, "tidy", "t").await);
}

#[tokio::test]
async fn the_person_is_still_warned_of_a_repeat() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("tidy", tidy).notice_repeats(true));
    let ada = ada_on(&fleet, MODERN);
    let asked = ada.on(0).begin("tidy", table()).await;
    fleet.kill_before_result();
    assert!(asked.answer([Answer::yes_and_remember()]).await.fault().is_some());
    assert_has(ada.on(1).begin("tidy", table()).await.question().message(), &["already ran"]);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_cannot_keep_or_find_it_only_means_being_asked() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tools);
    backend.store.state().refuse = Some("grant");
    for _ in 0..2 {
        remember(&ada_on(&fleet, MODERN)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_killed_under_it_is_finished_by_its_repeat_or_else_asked_about() {
    async fn pay(State(world): State<World>, ctx: Context) -> Result<&'static str> {
        ctx.ask("approval", Elicit::confirm("Pay?").offer_to_remember("shop", HOUR)).await?;
        ctx.step("charge", |step| world.act(step.key())).await.map(|()| "paid")
    }
    for is_resumable in [true, false] {
        let backend = Backend::memory();
        let fleet =
            backend.with_tool(|| if is_resumable { Tool::new("t", pay).resumable() } else { Tool::new("t", pay) });
        let ada = ada_on(&fleet, MODERN);
        ada.call("t", none(), [Answer::yes_and_remember()]).await.text();
        backend.world.take_effects();
        fleet.kill_at("charge", Crash::BeforeRecord);
        assert!(ada.on(0).begin("t", none()).await.fault().is_some());
        let repeat = ada.on(1).begin("t", none()).await;
        match &backend.world.effects()[..] {
            [key, again] => assert!(is_resumable && key == again && repeat.text().starts_with("paid")),
            once => {
                assert!(!is_resumable && once.len() == 1);
                assert_has(repeat.question().message(), &["may already have run"]);
            }
        }
    }
}
