//! A store that loses what it had acknowledged, and says that it may have.

use std::time::Duration;

use mrtr::store::Epoch;
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Two steps with a gate between them, and then a second question.
async fn staged(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> Result<&'static str> {
    ctx.step("first", |_| world.act("first")).await?;
    ctx.step("gate", |_| async {
        world.log("gate");
        world.pass_gate().await;
        Ok(())
    })
    .await?;
    ctx.confirm("again", "Again?").await?;
    ctx.step("last", |_| world.act("last")).await.map(|()| "done")
}

async fn optional(outcome: Outcome<Confirmed>, State(world): State<World>) -> String {
    world.log("optional");
    format!("{outcome:?}")
}

async fn connect(ctx: Context) -> Result<String> {
    ctx.elicit_url("connect", "Connect?", |id| format!("https://example.com/{id}")).await
}

fn fleet(world: &World) -> Fleet<'_> {
    Fleet::new(2, || {
        let counted = world.clone();
        let server = world.server().allow_anonymous_url_completion().guard("count", move || {
            counted.note_user_code();
            async { Ok(Verdict::allow()) }
        });
        server
            .tool(Tool::new("staged", staged))
            .tool(Tool::new("staged_resumable", staged).resumable())
            .tool(Tool::new("optional", optional))
            .tool(Tool::new("connect", connect))
    })
}

/// A call whose approval has run, and has been lost.
async fn lose_the_claim(fleet: &Fleet<'_>, tool: &str) -> Round {
    let asked = fleet.client(MODERN).begin(tool, table()).await;
    fleet.lag_store();
    assert!(asked.answer([Answer::yes()]).await.is_success());
    fleet.fail_over();
    asked
}

#[tokio::test]
async fn a_lost_claim_runs_no_code_and_each_resend_gets_the_same_confirmation() {
    let world = World::default();
    let fleet = fleet(&world);
    let asked = lose_the_claim(&fleet, "delete").await;
    world.take_events();
    let resends = futures::future::join_all((0..6).map(|nth| in_background(&asked.on(nth % 2), Answer::yes()))).await;
    let doubts: Vec<_> = resends.into_iter().map(Result::unwrap).collect();
    for doubt in &doubts {
        assert_doubt(doubt);
        assert_eq!((doubt.handle(), doubt.question()), (doubts[0].handle(), doubts[0].question()));
    }
    assert_has(doubts[0].question().message(), &["\"delete\"", "\n\"table\": \"t\""]);
    let events = world.take_events();
    assert_eq!(events.iter().filter(|event| *event == "InDoubt").count(), 1);
    assert!(!events.contains(&USER_CODE.into()), "{events:?}");
    assert_eq!(world.effects(), ["delete t"]);
}

#[tokio::test]
async fn a_yes_is_a_new_approval_with_the_same_answers_and_keys() {
    let world = World::default();
    let fleet = fleet(&world);
    for tool in ["pay", "pay_once"] {
        let doubt = lose_the_claim(&fleet, tool).await.answer([Answer::yes()]).await;
        let lost = world.take_effects();
        for _ in 0..2 {
            assert_eq!(doubt.answer([Answer::yes()]).await.text(), "paid");
        }
        assert_eq!(world.take_effects(), lost);
    }
}

#[tokio::test]
async fn an_answer_that_raised_the_doubt_still_falls_if_its_facts_change() {
    let world = World::default();
    let fleet = fleet(&world);
    let doubt = lose_the_claim(&fleet, "delete").await.answer([Answer::yes()]).await;
    world.set_rows(11);
    let changed = doubt.answer([Answer::yes()]).await;
    assert_has(changed.question().message(), &["Delete 11 rows?"]);
    assert_has(changed.answer([Answer::no()]).await.failure(), &["declined", "outcome is unknown"]);
}

#[tokio::test]
async fn anything_but_a_yes_ends_the_call_even_under_outcome() {
    let world = World::default();
    let fleet = fleet(&world);
    let unclear = Answer::raw(json!({"action": "accept", "content": {"confirm": "perhaps"}}));
    let empty = Answer::raw(json!({"action": "accept"}));
    for answer in [Answer::no(), Answer::decline(), Answer::cancel(), Answer::silent(), unclear, empty] {
        let doubt = lose_the_claim(&fleet, "optional").await.answer([Answer::yes()]).await;
        let ended = doubt.answer([answer]).await.failure();
        assert_has(&ended, &["outcome is unknown"]);
        assert_eq!(doubt.answer([Answer::yes()]).await.failure(), ended);
        assert_eq!(world.take_effects(), ["optional"]);
    }
}

#[tokio::test]
async fn a_refusal_of_the_question_in_doubt_or_a_client_that_cannot_be_asked_ends_it() {
    let world = World::default();
    let fleet = fleet(&world);
    let (able, unable) = (fleet.client(MODERN), fleet.client(MODERN).with_capabilities([]));
    for (client, answer) in [(&able, Answer::decline()), (&able, Answer::no()), (&unable, Answer::yes())] {
        let asked = lose_the_claim(&fleet, "optional").await;
        let ended = asked.by(client).answer([answer]).await;
        assert_eq!(ended.error_code(), None);
        assert_has(ended.failure(), &["outcome is unknown"]);
        assert_eq!(asked.answer([Answer::yes()]).await.failure(), ended.failure());
        assert_eq!(world.take_effects(), ["optional"]);
    }
}

#[tokio::test]
async fn a_lost_refusal_is_not_overridden_by_a_resend() {
    let world = World::default();
    let fleet = fleet(&world);
    let asked = fleet.client(MODERN).begin("delete", table()).await;
    fleet.lag_store();
    assert_has(asked.answer([Answer::no()]).await.failure(), &["declined"]);
    fleet.fail_over();
    assert_doubt(&asked.answer([Answer::yes()]).await);
    assert_eq!(world.effects(), NOTHING);
}

#[tokio::test]
async fn a_yes_to_a_lost_confirmation_never_counts_for_the_next() {
    let world = World::default();
    let fleet = fleet(&world);
    for is_the_question_lost in [false, true] {
        let asked = lose_the_claim(&fleet, "delete").await;
        if is_the_question_lost {
            fleet.lag_store();
        }
        let first = asked.answer([Answer::yes()]).await;
        fleet.lag_store();
        assert!(first.answer([Answer::yes()]).await.is_success());
        fleet.fail_over();
        world.take_effects();

        // Whichever handle comes back first, the old yes gets the new question.
        if is_the_question_lost {
            assert_doubt(&asked.answer([Answer::yes()]).await);
        }
        let second = first.answer([Answer::yes()]).await;
        assert_doubt(&second);
        assert!(second.handle() != first.handle() && names(&second) != names(&first));
        assert_eq!(first.answer([Answer::yes()]).await.handle(), second.handle());
        assert_eq!(world.effects(), NOTHING);
        assert_eq!(second.answer([Answer::yes()]).await.text(), "deleted 10");
        assert_eq!(world.take_effects(), ["delete t"]);
    }
}

#[tokio::test]
async fn a_handle_whose_question_was_lost_leads_to_the_doubt_and_answers_nothing() {
    let world = World::default();
    let fleet = fleet(&world);
    let asked = fleet.client(MODERN).begin("staged", none()).await;
    fleet.lag_store();
    world.open_gate();
    let again = asked.answer([Answer::yes()]).await;
    assert_eq!(again.answer([Answer::yes()]).await.text(), "done");
    fleet.fail_over();
    let doubt = again.answer([Answer::yes()]).await;
    assert_doubt(&doubt);
    assert_eq!(names(&doubt.answer([Answer::yes()]).await), ["approval"]);
    assert_eq!(world.effects(), ["first", "gate", "last"]);
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_round_from_an_earlier_epoch_is_not_taken_over_unasked() {
    let world = World::default();
    let fleet = fleet(&world);
    for (tool, again) in [("pay", &["charge", "ship"][..]), ("pay_once", &["reserve", "charge", "ship"])] {
        let asked = fleet.client(MODERN).begin(tool, none()).await;
        fleet.kill_at("charge", Crash::BeforeRecord);
        assert!(asked.on(0).answer([Answer::yes()]).await.fault().is_some());
        fleet.restart(0);
        fleet.fail_over();
        let charge = world.take_effects().pop().unwrap();
        let doubt = asked.answer([Answer::yes()]).await;
        assert_doubt(&doubt);
        assert_eq!(world.effects(), NOTHING);
        assert_eq!(doubt.answer([Answer::yes()]).await.text(), "paid");
        assert_eq!(world.steps(), again);
        assert!(world.take_effects().contains(&charge));
    }
}

#[tokio::test(start_paused = true)]
async fn a_round_whose_reply_is_lost_is_in_doubt_after_a_lease() {
    let world = World::default();
    let fleet = fleet(&world);
    let asked = fleet.client(MODERN).begin("slow", none()).await;
    let runner = in_background(&asked, Answer::yes());
    world.has_logged("begin").await;
    fleet.lag_store();
    world.open_gate();
    assert_eq!(runner.await.unwrap().text(), "done");
    fleet.fail_over();
    let since = Instant::now();
    assert_doubt(&asked.answer([Answer::yes()]).await);
    assert_eq!(since.elapsed().as_secs(), LEASE.as_secs());
    assert_eq!(world.effects(), ["begin", "end"]);
}

#[tokio::test(start_paused = true)]
async fn a_runner_whose_claim_survives_records_its_result() {
    let world = World::default();
    let fleet = fleet(&world);
    let asked = fleet.client(MODERN).begin("slow", none()).await;
    let runner = in_background(&asked.on(0), Answer::yes());
    world.has_logged("begin").await;
    let duplicate = in_background(&asked.on(1), Answer::yes());
    fleet.lag_store();
    sleep(LEASE).await;
    fleet.fail_over();
    sleep(LEASE * 2).await;
    world.open_gate();
    for reply in [runner.await.unwrap(), duplicate.await.unwrap(), asked.answer([Answer::yes()]).await] {
        assert_eq!(reply.text(), "done");
    }
    assert_eq!(world.effects(), ["begin", "end"]);
}

#[tokio::test(start_paused = true)]
async fn a_runner_whose_claim_is_lost_writes_nothing_and_still_tells_its_own_client() {
    let world = World::default();
    let fleet = fleet(&world);
    let asked = fleet.client(MODERN).begin("slow", none()).await;
    fleet.lag_store();
    let runner = in_background(&asked.on(0), Answer::yes());
    world.has_logged("begin").await;
    let duplicate = in_background(&asked.on(1), Answer::yes());
    world.has_seen("Duplicate", 1).await;
    fleet.fail_over();
    let doubt = duplicate.await.unwrap();
    assert_doubt(&doubt);
    sleep(LEASE).await;
    world.open_gate();
    assert_eq!(runner.await.unwrap().text(), "done");
    assert_has(doubt.answer([Answer::no()]).await.failure(), &["outcome is unknown"]);
    assert_eq!(world.effects(), ["begin", "end"]);
}

#[tokio::test]
async fn a_resumable_runner_whose_claim_is_lost_starts_no_further_step() {
    let world = World::default();
    let gated = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        ctx.step("first", |_| world.act("first")).await?;
        world.log("gate");
        world.pass_gate().await;
        ctx.step("last", |_| world.act("last")).await
    };
    let fleet = Fleet::new(2, || world.server().tool(Tool::new("t", gated).resumable()));
    let asked = fleet.client(MODERN).begin("t", none()).await;
    fleet.lag_store();
    let runner = in_background(&asked, Answer::yes());
    world.has_logged("gate").await;
    fleet.fail_over();
    world.open_gate();
    assert_doubt(&runner.await.unwrap());
    assert_eq!(world.effects(), ["first", "gate"]);
}

#[tokio::test]
async fn a_question_that_may_have_been_stored_before_a_new_epoch_is_in_doubt() {
    let postgres = Postgres::start(&[]).await;
    for is_reply_lost in [false, true] {
        let (store, world) = (Spy::new(PostgresStore::connect(postgres.url()).await.unwrap()), World::default());
        // With so long a lease, no heartbeat meets the new epoch before the question does.
        let server = || world.server().lease(LEASE * 100).tool(Tool::new("staged", staged));
        let fleet = Fleet::with_store(2, store.clone(), server);
        let runner = in_background(&fleet.client(MODERN).begin("staged", none()).await, Answer::yes());
        world.has_logged("gate").await;
        // This changes the epoch, and loses nothing.
        postgres.sql("VACUUM FULL mrtr_logs").await;
        store.state().lose_replies = is_reply_lost.into();
        world.open_gate();
        let mut round = runner.await.unwrap().answer([Answer::yes()]).await;
        if is_reply_lost {
            assert_doubt(&round);
            round = round.answer([Answer::yes()]).await;
        }
        assert_eq!(round.text(), "done");
        assert_eq!(world.effects(), ["first", "gate", "last"]);
    }
}

#[tokio::test]
async fn a_question_asked_after_a_failover_is_in_doubt_only_if_a_takeover_may_have_been_lost() {
    let world = World::default();
    let fleet = fleet(&world);
    for tool in ["staged", "staged_resumable"] {
        let runner = in_background(&fleet.client(MODERN).begin(tool, none()).await, Answer::yes());
        world.has_logged("gate").await;
        fleet.fail_over();
        world.open_gate();
        let mut round = runner.await.unwrap().answer([Answer::yes()]).await;
        if tool == "staged_resumable" {
            assert_doubt(&round);
            round = round.answer([Answer::yes()]).await;
        }
        assert_eq!(round.text(), "done");
        assert_eq!(world.take_effects(), ["first", "gate", "last"]);
    }
}

#[tokio::test]
async fn a_resumable_runner_writes_again_the_steps_that_were_lost() {
    let world = World::default();
    let lagging = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        for name in ["one", "two", "three"] {
            world.log(format!("before {name}"));
            world.pass_gate().await;
            ctx.step(name, |_| world.act(name)).await?;
        }
        Ok::<_, Error>("done")
    };
    let fleet = Fleet::new(2, || world.server().tool(Tool::new("t", lagging).resumable()));
    let asked = fleet.client(MODERN).begin("t", none()).await;
    let runner = in_background(&asked.on(0), Answer::yes());
    world.has_logged("before one").await;
    fleet.lag_store();
    world.open_gate();
    world.has_logged("before two").await;
    fleet.fail_over();
    fleet.kill_at("two", Crash::AfterRecord);
    (0..4).for_each(|_| world.open_gate());
    assert!(runner.await.unwrap().fault().is_some());
    assert_eq!(asked.on(1).answer([Answer::yes()]).await.answer([Answer::yes()]).await.text(), "done");
    assert_eq!(world.steps().into_iter().filter(|step| step != "before").collect::<Vec<_>>(), ["one", "two", "three"]);
}

#[tokio::test]
async fn a_doubt_closes_the_page_and_the_next_has_a_new_id() {
    let world = World::default();
    let fleet = fleet(&world);
    let asked = fleet.client(MODERN).begin("connect", none()).await;
    fleet.fail_over();
    let (doubt, old) = (asked.answer([Answer::accept(())]).await, asked.question().url_id().unwrap());
    assert_doubt(&doubt);
    assert!(matches!(fleet.server(0).url_question(old, None).await, Err(UrlError::Unknown)));
    let again = doubt.answer([Answer::yes()]).await;
    assert_ne!(again.question().url_id(), Some(old));
    assert_eq!(again.answer([Answer::complete("key")]).await.text(), "key");
}

#[tokio::test]
async fn a_legacy_call_falls_into_doubt_or_is_lost_like_any_other() {
    let world = World::default();
    let fleet = fleet(&world);
    for tool in ["pay_once", "pay"] {
        let asked = fleet.client(LEGACY).begin(tool, none()).await;
        fleet.fail_over();
        assert_eq!(asked.finish(vec![Answer::yes(); 2]).await.text(), "paid");
        assert_eq!(world.take_effects().len(), 3);
    }
    let client = fleet.client(LEGACY);
    client.connect().await.unwrap();
    fleet.lag_store();
    let asked = client.begin("pay", none()).await;
    fleet.fail_over();
    fleet.pass_ttl();
    let told = asked.answer([Answer::silent()]).await;
    assert_eq!(told.error_code(), None);
    assert_has(told.failure(), &["has lost this call"]);
    assert_lacks(told.failure(), &["requestState"]);
}

#[tokio::test]
async fn a_finished_call_and_a_new_one_are_not_in_doubt() {
    let world = World::default();
    let fleet = fleet(&world);
    let asked = fleet.client(MODERN).begin("delete", table()).await;
    assert!(asked.answer([Answer::yes()]).await.is_success());
    fleet.fail_over();
    assert!(asked.answer([Answer::yes()]).await.is_success());
    assert!(fleet.client(MODERN).call("delete", table(), [Answer::yes()]).await.is_success());
    assert_eq!(world.effects().len(), 2);
}

#[tokio::test]
async fn a_trusted_store_asks_nothing_twice_and_runs_a_lost_claim_again() {
    let world = World::default();
    let fleet = Fleet::new(2, || world.server().trust_store());
    assert_eq!(lose_the_claim(&fleet, "delete").await.answer([Answer::yes()]).await.text(), "deleted 10");
    assert_eq!(world.effects(), ["delete t"; 2]);
}

#[tokio::test]
async fn a_log_written_without_an_epoch_is_trusted() {
    let (world, trusts) = (World::default(), std::sync::atomic::AtomicBool::new(true));
    let fleet = Fleet::new(2, || match trusts.swap(false, std::sync::atomic::Ordering::SeqCst) {
        true => world.server().trust_store(),
        false => world.server(),
    });
    let asked = fleet.client(MODERN).on(0).begin("delete", table()).await;
    fleet.fail_over();
    assert_eq!(asked.on(1).answer([Answer::yes()]).await.text(), "deleted 10");
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_first_write_may_have_landed_in_an_earlier_epoch_is_in_doubt_from_its_start() {
    let backend = Backend::memory();
    let (fleet, store) = (backend.fleet(|server| server), &backend.store);
    store.state().epoch = Some(Epoch::new(1));
    store.state().lose_reply_at = Some("call");
    store.state().refuses_after_loss = true;
    let failing_over = async {
        until(async || store.state().refuse.is_some()).await;
        store.empty().await;
        store.state().epoch = Some(Epoch::new(2));
        store.state().refuse = None;
    };
    let client = fleet.client(MODERN);
    let (asked, ()) = tokio::join!(client.begin("delete", table()), failing_over);
    assert_doubt(&asked.answer([Answer::yes()]).await);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_too_slow_to_record_a_doubt_does_not_hide_it() {
    let backend = Backend::memory();
    backend.store.state().epoch = Some(Epoch::new(1));
    let fleet = backend.fleet(|server| server);
    let asked = fleet.client(MODERN).begin("delete", table()).await;
    backend.store.state().epoch = Some(Epoch::new(2));
    backend.store.state().read_takes = Duration::from_millis(3700);
    assert_has(asked.answer([Answer::yes()]).await.failure(), &["unavailable", "may have lost part"]);
}
