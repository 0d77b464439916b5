//! What happens to calls that nobody asks about.

use std::time::Duration;

use mrtr::oversight::{CallFilter, CallOutcome, CallState};
use tokio::time::sleep;

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);
const TTL: Duration = Duration::from_secs(15 * 60);

fn numbered(number: usize) -> Value {
    json!({"table": number.to_string()})
}

on_every_store!(
    async fn a_question_expires_and_is_audited_with_no_client(backend: &Backend) {
        let trail = Trail::default();
        let fleet = backend.fleet(|server| server.ttl(Duration::from_millis(300)).audit(trail.clone()));
        let asked = ada_on(&fleet, MODERN).begin("delete", table()).await;
        let ([refused], [ended]) = (trail.awaited("refused").await, trail.awaited("ended").await);
        assert_eq!([&refused["outcome"], &ended["outcome"]], ["timed_out", "abandoned"]);
        assert_eq!(only_call(&on_call(&fleet, 1)).await.outcome(), Some(CallOutcome::Abandoned));
        assert_eq!(asked.answer([Answer::yes()]).await.error_code(), Some(-32602));
    }
);

#[tokio::test(start_paused = true)]
async fn an_interruption_is_recorded_once_and_within_a_second_of_the_leases_end() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = backend.fleet(|server| server.audit(trail.clone()));
    let asked = ada_on(&fleet, MODERN).on(1).begin("slow", none()).await;
    let _running = in_background(&asked.on(0), Answer::yes());
    backend.world.has_logged("begin").await;
    backend.store.state().refuse = Some("call");
    fleet.kill(0);
    sleep(LEASE - SECOND).await;
    backend.store.state().refuse = None;
    assert!(trail.of("ended").is_empty());
    sleep(2 * SECOND).await;
    assert_eq!(Vec::from_iter(trail.of("ended").iter().map(|record| record["outcome"].clone())), ["unknown"]);
    assert_eq!(backend.world.take_events().iter().filter(|event| *event == "Interrupted").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn reviews_that_are_rejected_or_expire_free_their_callers_places() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| reviews(server).review_ttl(TTL));
    let (ada, ops, bea) = (ada_on(&fleet, MODERN).with_tasks(), on_call(&fleet, 1), inbox_of(&fleet, 1, "bea"));
    for number in 0..1000 {
        assert!(ada.begin("payout", numbered(number)).await.task_id().is_some());
    }
    assert_has(ada.begin("payout", table()).await.failure(), &["open_tasks"]);
    for review in &open_reviews(&bea).await[..400] {
        bea.reject(review.id(), "No").await.unwrap();
    }
    let waiting = async || listed(&ops, CallFilter::default().state(CallState::Waiting)).await.len();
    assert_eq!(waiting().await, 600);
    pass(TTL + SECOND).await;
    assert_eq!(waiting().await, 0);
    assert_eq!(listed(&ops, CallFilter::default().outcome(CallOutcome::Refused)).await.len(), 1000);
    at_review(&ada, "payout").await;
}

#[tokio::test(start_paused = true)]
async fn an_idle_replica_makes_at_most_five_requests_a_second_however_many_calls_wait() {
    let backend = Backend::memory();
    let fleet = Fleet::with_store(1, backend.store.clone(), || reviews(backend.world.server()));
    for number in 0..700 {
        ada_on(&fleet, MODERN).begin("delete", numbered(number)).await;
        ada_on(&fleet, MODERN).with_tasks().begin("payout", numbered(number)).await;
    }
    sleep(LEASE).await;
    backend.store.state().searches = 0;
    assert_eq!(backend.store.cost_of(sleep(60 * SECOND)).await, (0, 0));
    assert!((60..=5 * 60).contains(&backend.store.state().searches));
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_lacks_a_tool_leaves_its_rounds_to_others_and_does_all_the_rest() {
    let backend = Backend::memory();
    let with_the_tool = || backend.fleet(|server| server.reviews().tool(payout_tool("payout").unattended()));
    let callers = with_the_tool();
    for number in 0..600 {
        ada_on(&callers, MODERN).with_tasks().begin("payout", numbered(number)).await;
    }
    ada_on(&callers, MODERN).begin("delete", table()).await;
    drop(callers);

    let console = Fleet::with_store(1, backend.store.clone(), || Server::builder("test", "1.0").reviews());
    console.server(0).start().await.unwrap();
    for review in open_reviews(&inbox_of(&console, 0, "bea")).await {
        for user in ["bea", "cal"] {
            inbox_of(&console, 0, user).approve(review.id()).await.unwrap();
        }
    }
    pass(TTL + SECOND).await;
    let abandoned = listed(&on_call(&console, 0), CallFilter::default().outcome(CallOutcome::Abandoned)).await;
    assert_eq!(Vec::from_iter(abandoned.iter().map(|call| call.tool())), ["delete"]);
    backend.store.state().searches = 0;
    assert_eq!(backend.store.cost_of(sleep(10 * SECOND)).await, (0, 0));
    assert!(backend.store.state().searches <= 5 * 10 && backend.world.effects().is_empty());

    let workers = with_the_tool();
    workers.server(0).start().await.unwrap();
    sleep(SECOND).await;
    assert_eq!(backend.world.effects().len(), 600);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_runs_through_a_failover_is_not_shown_as_interrupted_and_keeps_its_result() {
    let slow = async |State(world): State<World>| {
        world.log("begin");
        world.pass_gate().await
    };
    let world = World::default();
    let fleet = Fleet::new(2, || world.server().tool(Tool::new("t", slow).task()));
    let task = fleet.client(MODERN).with_tasks().on(0).begin("t", none()).await;
    world.has_logged("begin").await;
    // The new primary lacks two leases' worth of heartbeats.
    fleet.lag_store();
    sleep(2 * LEASE).await;
    fleet.fail_over();
    let ops = on_call(&fleet, 1);
    let call = only_call(&ops).await;
    assert_eq!((call.state(), call.outcome()), (CallState::Running, None));
    assert!(ops.settle(call.id(), "It is dead").await.is_err());
    world.open_gate();
    assert!(task.follow().await.is_success());
}

#[tokio::test(start_paused = true)]
async fn an_approval_lapses_though_its_round_was_claimed_and_killed_before_a_step() {
    async fn wire(State(world): State<World>, ctx: Context) -> Result<()> {
        ctx.ask("manager", Elicit::confirm("Wire?").reviewed_by(finance(1))).await?;
        world.log("begin");
        world.pass_gate().await;
        ctx.step("wire", |_| world.act("wire")).await
    }
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.reviews().review_ttl(TTL).tool(Tool::new("t", wire).resumable()));
    let task = at_review(&ada_on(&fleet, MODERN).with_tasks(), "t").await;
    inbox_of(&fleet, 1, "bea").approve(task.review().id()).await.unwrap();
    task.on(0).poll().await;
    backend.world.has_logged("begin").await;
    fleet.kill(0);
    pass(TTL + SECOND).await;
    backend.world.open_gate();
    assert_has(task.on(1).poll().await.follow().await.failure(), &["expired"]);
    assert_eq!(backend.world.effects(), ["begin"]);
}
