//! A model that calls again, because its first call never came back.

use std::time::Duration;

use mrtr::store::Bytes;
use tokio::time::{Instant, sleep};

use crate::support::*;

const MAY_HAVE_RUN: &str = "may already have run";
const PLAIN: &str = "Delete 10 rows?";

async fn charge(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> Result<&'static str> {
    ctx.step("charge", |step| world.act(format!("charge {}", step.key()))).await.map(|()| "charged")
}

async fn gated(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> Result<&'static str> {
    ctx.step("gate", |_| async {
        world.log("begin");
        world.pass_gate().await;
        Ok("done".to_owned())
    })
    .await
    .map(|_| "done")
}

/// A form, a step, and a confirmation.
async fn order(State(world): State<World>, ctx: Context) -> Result<String> {
    let address: String = ctx.elicit("address", "Where to?").await?;
    ctx.step("charge", |step| world.act(format!("charge {}", step.key()))).await?;
    ctx.confirm("ship", "Ship it?").await?;
    Ok(address)
}

fn tools(server: ServerBuilder) -> ServerBuilder {
    server
        .tool(Tool::new("charge", charge))
        .tool(Tool::new("gated", gated).resumable())
        .tool(Tool::new("order", order).resumable())
}

/// Answers the first question on replica 0, which dies in the step `charge` and is replaced.
async fn interrupt(fleet: &Fleet<'_>, client: &Client, tool: &str, answer: Answer) -> Round {
    let asked = client.on(0).begin(tool, table()).await;
    fleet.kill_at("charge", Crash::BeforeRecord);
    assert!(asked.answer([answer]).await.fault().is_some());
    fleet.restart(0);
    asked
}

async fn first_message(client: &Client, tool: &str) -> String {
    client.begin(tool, table()).await.question().message().into()
}

fn ada(fleet: &Fleet<'_>, version: ProtocolVersion) -> Client {
    fleet.client(version).with_principal(Principal::new("ada"))
}

on_every_store!(
    async fn a_repeat_finishes_an_interrupted_call_with_its_keys_and_says_so(backend: &Backend) {
        let (fleet, world) = (backend.fleet(tools), &backend.world);
        for (first, second) in [(MODERN, MODERN), (LEGACY, OLDEST_ASKABLE), (LEGACY, MODERN), (MODERN, LEGACY)] {
            let asked = interrupt(&fleet, &fleet.client(first), "pay", Answer::yes()).await;
            let finished = fleet.client(second).call("pay", table(), []).await;
            let blocks = &finished.result().unwrap()["content"];
            assert_eq!(blocks[0]["text"], "paid");
            assert_has(blocks[1]["text"].as_str().unwrap(), &["earlier call", "interrupted"]);
            if first == MODERN {
                assert_eq!(asked.answer([Answer::yes()]).await.text(), finished.text());
            }
            assert_eq!(world.steps(), ["reserve", "charge", "charge", "ship"]);
            let effects = world.take_effects();
            assert_eq!(effects[1], effects[2]);
            assert_eq!(first_message(&fleet.client(second), "pay").await, PLAIN);
        }
    }

    async fn a_repeat_of_a_call_that_cannot_be_taken_over_warns_and_does_not_clear_the_warning(backend: &Backend) {
        let fleet = backend.fleet(tools);
        for version in ASKABLE {
            let client = fleet.client(version).with_principal(Principal::new(version.as_str()));
            interrupt(&fleet, &client, "charge", Answer::yes()).await;
            for _ in 0..2 {
                let asked = client.begin("charge", table()).await;
                assert!(asked.question().message().starts_with(PLAIN));
                assert_has(asked.question().message(), &[MAY_HAVE_RUN, " UTC, less than a minute before"]);
                assert_eq!(asked.answer([Answer::yes()]).await.text(), "charged");
            }
        }
        assert!(backend.world.take_events().contains(&"Repeated".into()));
    }

    async fn a_result_that_no_client_got_is_warned_of_until_one_does(backend: &Backend) {
        let fleet = backend.fleet(tools);
        let client = fleet.client(MODERN);
        let asked = client.on(0).begin("pay", table()).await;
        fleet.kill_before_result();
        assert!(asked.answer([Answer::yes()]).await.fault().is_some());
        assert_has(first_message(&client, "pay").await, &["this tool already ran"]);
        assert_eq!(asked.on(1).answer([Answer::yes()]).await.text(), "paid");
        assert_eq!(first_message(&client, "pay").await, PLAIN);
    }

    async fn a_call_that_finishes_after_its_client_has_gone_is_warned_of(backend: &Backend) {
        let (fleet, world) = (backend.fleet(|server| server.notice_repeats(true)), &backend.world);
        for version in BOTH_ERAS {
            let client = fleet.client(version).with_principal(Principal::new(version.as_str()));
            let asked = client.begin("slow", table()).await;
            let sent = in_background(&asked, Answer::yes());
            world.has_logged("begin").await;
            assert_has(first_message(&client, "slow").await, &[MAY_HAVE_RUN]);
            sent.abort();
            sent.await.unwrap_err();
            drop(asked);
            world.open_gate();
            until(async || first_message(&client, "slow").await.contains("this tool already ran")).await;
            world.take_effects();
        }
    }

    async fn only_the_same_principal_tool_revision_and_arguments_make_a_repeat(backend: &Backend) {
        let fleet = backend.fleet(tools);
        let client = ada(&fleet, MODERN);
        let asked = client.begin("charge", json!({"a": 1, "b": [2]})).await;
        fleet.kill_before_result();
        assert!(asked.on(0).answer([Answer::yes()]).await.fault().is_some());
        let revised = backend.with_tool(|| Tool::new("charge", charge).notice_repeats(true).revision("2"));
        let same = json!({"b": [2.0], "a": 1});
        for (client, tool, arguments, is_warned) in [
            (&client, "charge", &same, true),
            (&client, "charge", &json!({"a": 1, "b": [3]}), false),
            (&client, "pay", &same, false),
            (&client.with_principal(Principal::new("bob")), "charge", &same, false),
            (&client.with_principal(Principal::new("ada").with_tenant("acme")), "charge", &same, false),
            (&fleet.client(MODERN), "charge", &same, false),
            (&ada(&revised, MODERN), "charge", &same, false),
        ] {
            assert_eq!(client.begin(tool, arguments).await.question().message() != PLAIN, is_warned);
        }
    }

    async fn of_two_repeats_at_once_one_takes_over(backend: &Backend) {
        let (fleet, world) = (backend.fleet(tools), &backend.world);
        let client = fleet.client(MODERN);
        interrupt(&fleet, &client, "pay", Answer::yes()).await;
        let replicas = [client.on(0), client.on(1)];
        let replies = futures::future::join_all(replicas.iter().map(|client| client.begin("pay", table()))).await;
        assert_eq!(replies.iter().filter(|reply| reply.is_success()).count(), 1, "{replies:?}");
        assert_eq!(world.steps(), ["reserve", "charge", "charge", "ship"]);
    }

    async fn many_identical_calls_lose_no_warning(backend: &Backend) {
        let fleet = backend.fleet(tools);
        let client = fleet.client(MODERN);
        interrupt(&fleet, &client, "charge", Answer::yes()).await;
        for _ in 0..20 {
            let calls = futures::future::join_all((0..4).map(|_| client.call("charge", table(), [Answer::yes()])));
            assert!(calls.await.iter().all(Round::is_success));
        }
        assert_has(first_message(&client, "charge").await, &[MAY_HAVE_RUN]);
    }

    async fn a_call_that_did_nothing_is_not_warned_of(backend: &Backend) {
        let fleet = backend.fleet(tools);
        let client = fleet.client(MODERN);
        let waiting = client.begin("charge", table()).await;
        assert!(waiting.answer([Answer::silent()]).await.is_waiting());
        let refused = client.on(0).begin("charge", table()).await;
        fleet.kill_before_result();
        assert!(refused.answer([Answer::no()]).await.fault().is_some());
        assert_eq!(first_message(&client, "charge").await, PLAIN);
    }

    async fn a_call_that_waits_after_a_step_is_warned_of_in_the_first_question_alone(backend: &Backend) {
        let fleet = backend.fleet(tools);
        let client = ada(&fleet, MODERN);
        assert!(client.begin("order", table()).await.answer([Answer::accept("home")]).await.is_waiting());
        let asked = client.begin("order", table()).await;
        assert_has(asked.question().message(), &["Where to?", MAY_HAVE_RUN]);
        let again = asked.answer([Answer::raw(json!({"action": "accept", "content": {}}))]).await;
        assert_has(again.question().message(), &["could not be used", MAY_HAVE_RUN]);
        assert_eq!(again.answer([Answer::accept("work")]).await.question().message(), "Ship it?");
    }

    async fn the_warning_waits_for_a_question_that_a_person_reads(backend: &Backend) {
        let rooted = |State(world): State<World>, ctx: Context| async move {
            ctx.ask("roots", Elicit::roots()).await?;
            ctx.confirm("approval", PLAIN).await?;
            ctx.step("charge", |_| world.act("charge")).await
        };
        let fleet = backend.with_tool(move || Tool::new("t", rooted).notice_repeats(true));
        let (client, roots) = (fleet.client(MODERN), || Answer::roots(["file:///a"]));
        fleet.kill_at("charge", Crash::BeforeRecord);
        assert!(client.call("t", none(), [roots(), Answer::yes()]).await.fault().is_some());
        assert_has(client.begin("t", none()).await.answer([roots()]).await.question().message(), &[MAY_HAVE_RUN]);
    }

    async fn a_caller_with_no_principal_never_gets_anothers_answers(backend: &Backend) {
        let fleet = backend.fleet(tools);
        interrupt(&fleet, &fleet.client(MODERN), "order", Answer::accept("home")).await;
        assert_has(first_message(&fleet.client(MODERN), "order").await, &["Where to?", MAY_HAVE_RUN]);

        for version in BOTH_ERAS {
            interrupt(&fleet, &ada(&fleet, version), "order", Answer::accept("home")).await;
            let taken_over = ada(&fleet, version).begin("order", table()).await;
            assert_eq!(taken_over.question().message(), "Ship it?");
            assert_has(taken_over.answer([Answer::yes()]).await.text(), &["home\n", "earlier call"]);
        }
    }

    async fn a_takeover_comes_before_a_resolver_that_would_no_longer_ask(backend: &Backend) {
        let fleet = backend.fleet(tools);
        interrupt(&fleet, &fleet.client(MODERN), "pay", Answer::yes()).await;
        backend.world.set_rows(0);
        assert!(fleet.client(MODERN).call("pay", table(), []).await.is_success());
        assert_eq!(backend.world.steps(), ["reserve", "charge", "charge", "ship"]);
    }

    async fn a_guard_that_denies_the_repeat_tells_nothing_and_ends_nothing(backend: &Backend) {
        let guard = |State(world): State<World>| async move {
            Ok(if world.rows() == 1 { Verdict::deny("Not now.") } else { Verdict::ask(Elicit::confirm("Allowed?")) })
        };
        let fleet = backend.fleet(move |server| server.guard("policy", guard));
        let client = fleet.client(MODERN);
        fleet.kill_at("charge", Crash::BeforeRecord);
        assert!(client.call("pay", table(), [Answer::yes(), Answer::yes()]).await.fault().is_some());
        backend.world.set_rows(1);
        assert_eq!(client.call("pay", table(), []).await.failure(), "Not now.");
        backend.world.set_rows(10);
        assert!(client.call("pay", table(), []).await.is_success());
        assert_eq!(backend.world.steps(), ["reserve", "charge", "charge", "ship"]);
    }

    async fn a_call_that_kills_every_replica_is_warned_of_in_the_end(backend: &Backend) {
        let fleet = backend.fleet(tools);
        let client = fleet.client(MODERN);
        interrupt(&fleet, &client, "pay", Answer::yes()).await;
        for _ in 0..3 {
            fleet.kill_at("charge", Crash::BeforeRecord);
            assert!(client.on(0).begin("pay", table()).await.fault().is_some());
            fleet.restart(0);
        }
        assert_has(first_message(&client, "pay").await, &[MAY_HAVE_RUN]);
    }

    async fn a_tool_can_differ_from_its_server_and_from_its_default(backend: &Backend) {
        let fleet = backend.fleet(|server| {
            let server = server.notice_repeats(true).tool(Tool::new("plain", charge));
            server.tool(Tool::new("blind", charge).resumable().notice_repeats(false))
        });
        for (tool, is_warned) in [("plain", true), ("blind", false)] {
            interrupt(&fleet, &fleet.client(MODERN), tool, Answer::yes()).await;
            assert_eq!(first_message(&fleet.client(MODERN), tool).await != PLAIN, is_warned);
        }
    }
);

#[tokio::test(start_paused = true)]
async fn identical_calls_at_once_cost_round_trips_in_proportion() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tools);
    let client = fleet.client(MODERN).on(0);
    let asked = futures::future::join_all((0..50).map(|_| client.begin("charge", table()))).await;
    backend.store.state().round_trips = 0;
    backend.store.state().read_takes = Duration::from_millis(1);
    let replies = futures::future::join_all(asked.iter().map(|asked| asked.answer([Answer::yes()]))).await;
    assert!(replies.iter().all(Round::is_success));
    assert_eq!(backend.store.state().round_trips, 50 * 3);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_interrupted_as_it_was_refused_is_not_taken_over() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tools);
    let client = ada(&fleet, MODERN);
    let ship = client.begin("order", table()).await.answer([Answer::accept("home")]).await;
    fleet.kill_before_result();
    assert!(ship.answer([Answer::no()]).await.fault().is_some());
    backend.store.rewrite(&backend.store.key("call"), |entries| drop(entries.pop())).await;
    assert_has(first_message(&client, "order").await, &["Where to?", MAY_HAVE_RUN]);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_watches_a_running_call_only_until_it_shows_life() {
    let backend = Backend::memory();
    let (fleet, world) = (backend.fleet(|server| tools(server).ttl(LEASE * 4)), &backend.world);
    let client = fleet.client(MODERN);
    let runner = in_background(&client.begin("gated", table()).await, Answer::yes());
    world.has_logged("begin").await;
    // The mark would have expired several times over.
    sleep(LEASE * 40).await;
    let since = Instant::now();
    assert_has(first_message(&client, "gated").await, &[MAY_HAVE_RUN]);
    assert!(since.elapsed() < LEASE / 2);
    world.open_gate();
    assert_eq!(runner.await.unwrap().text(), "done");
    assert_eq!(first_message(&client, "gated").await, PLAIN);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_waits_out_the_lease_of_a_runner_that_is_cut_off() {
    let backend = Backend::memory();
    let (stalled, world) = (Spy::new(backend.store.clone()), &backend.world);
    let (old, new) = (Fleet::with_store(1, stalled.clone(), || tools(world.server())), backend.fleet(tools));
    let _runner = in_background(&old.client(MODERN).begin("gated", table()).await, Answer::yes());
    world.has_logged("begin").await;
    stalled.state().hang_appends = true;
    old.kill(0);
    world.open_gate();
    let since = Instant::now();
    assert_has(new.client(MODERN).call("gated", table(), []).await.text(), &["done\n", "earlier call"]);
    assert!(since.elapsed() >= LEASE);
}

#[tokio::test]
async fn an_unknown_outcome_is_no_result() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tools);
    let client = fleet.client(MODERN);
    let asked = interrupt(&fleet, &client, "charge", Answer::yes()).await;
    assert_has(asked.answer([Answer::yes()]).await.failure(), &["unknown"]);
    assert_has(first_message(&client, "charge").await, &[MAY_HAVE_RUN]);

    let fleet = Fleet::new(2, || tools(backend.world.server()));
    let asked = fleet.client(MODERN).begin("charge", table()).await;
    fleet.fail_over();
    let doubt = asked.answer([Answer::yes()]).await;
    for _ in 0..2 {
        assert_has(doubt.answer([Answer::no()]).await.failure(), &["unknown"]);
        assert_has(first_message(&fleet.client(MODERN), "charge").await, &[MAY_HAVE_RUN]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_of_a_call_in_doubt_asks_before_it_takes_over() {
    let world = World::default();
    let fleet = Fleet::new(2, || world.server());
    interrupt(&fleet, &fleet.client(MODERN), "pay", Answer::yes()).await;
    fleet.fail_over();
    let doubt = fleet.client(MODERN).begin("pay", table()).await;
    assert_doubt(&doubt);
    assert_has(doubt.answer([Answer::yes()]).await.text(), &["paid\n", "earlier call"]);
    assert_eq!(world.effects()[1], world.effects()[2]);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_warned_of_for_a_day() {
    let world = World::default();
    let fleet = Fleet::new(2, || tools(world.server()));
    interrupt(&fleet, &fleet.client(MODERN), "charge", Answer::yes()).await;
    assert_has(first_message(&fleet.client(MODERN), "charge").await, &[MAY_HAVE_RUN]);
    pass(Duration::from_hours(23)).await;
    assert_has(first_message(&fleet.client(MODERN), "charge").await, &[MAY_HAVE_RUN, "23 hours before"]);
    pass(Duration::from_hours(2)).await;
    assert_eq!(first_message(&fleet.client(MODERN), "charge").await, PLAIN);
}

#[tokio::test(start_paused = true)]
async fn an_earlier_call_that_cannot_be_read_is_warned_of_and_not_taken_over() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tools);
    let client = fleet.client(MODERN);
    interrupt(&fleet, &client, "pay", Answer::yes()).await;
    backend.world.take_effects();
    backend.store.rewrite(&backend.store.key("call"), |entries| entries.push(Bytes::from("damage"))).await;
    assert_has(first_message(&client, "pay").await, &[MAY_HAVE_RUN]);
    assert_eq!(backend.world.effects(), NOTHING);

    backend.store.state().refuse = Some("");
    let since = Instant::now();
    assert_has(client.begin("pay", table()).await.failure(), &["unavailable"]);
    assert!(since.elapsed() < Duration::from_secs(5));
}

#[tokio::test]
async fn a_legacy_call_in_the_store_outlives_its_question_and_closes_its_pages() {
    let world = World::default();
    let connect = |ctx: Context| async move {
        ctx.elicit_url::<String>("connect", "Connect?", |id| format!("https://example.com/{id}")).await
    };
    let fleet = Fleet::new(2, || tools(world.server()).tool(Tool::new("connect", connect).notice_repeats(true)));
    let asked = fleet.client(LEGACY).begin("charge", table()).await;
    fleet.pass_ttl();
    assert_has(asked.answer([Answer::silent()]).await.failure(), &["timed out"]);

    let asked = ada(&fleet, LEGACY).begin("connect", none()).await;
    let page = asked.question().url_id().unwrap().to_owned();
    drop(asked);
    until(async || fleet.server(0).url_question(&page, Some(&Principal::new("ada"))).await.is_err()).await;
}

#[tokio::test]
async fn a_repeat_that_is_a_new_call_runs_the_tool_again_under_other_keys() {
    for (tool, is_warned) in [("blind", false), ("charge", true)] {
        let backend = Backend::memory();
        let fleet = backend.fleet(|server| tools(server).tool(Tool::new("blind", charge).notice_repeats(false)));
        let client = fleet.client(MODERN);
        interrupt(&fleet, &client, tool, Answer::yes()).await;
        let asked = client.begin(tool, table()).await;
        assert_eq!(asked.question().message() != PLAIN, is_warned);
        assert_eq!(backend.world.steps(), ["charge"]);
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "charged");
        assert!(matches!(&backend.world.effects()[..], [first, second] if first != second));
    }
}

#[tokio::test]
async fn a_call_whose_whole_log_is_lost_is_unknown_to_a_resend_and_to_a_repeat() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tools);
    let client = fleet.client(MODERN);
    let asked = interrupt(&fleet, &client, "charge", Answer::yes()).await;
    backend.store.remove(&backend.store.key("call")).await.unwrap();
    assert_eq!(asked.answer([Answer::yes()]).await.error_code(), Some(-32602));
    assert_eq!(first_message(&client, "charge").await, PLAIN);
    assert_eq!(backend.world.steps(), ["charge"]);
}
