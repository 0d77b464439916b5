//! Passing time. Unless a test pauses tokio's clock, hours pass here while that clock runs as usual.

use std::time::Duration;

use mrtr::oversight::{CallOutcome, CallState};

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(60 * 60);

#[tokio::test]
async fn a_question_expires_with_no_client_once_its_time_has_passed_and_not_before() {
    for version in BOTH_ERAS {
        let world = World::default();
        let fleet = Fleet::new(2, || world.server().ttl(10 * MINUTE));
        let asked = fleet.client(version).begin("delete", table()).await;
        fleet.pass(9 * MINUTE).await;
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "deleted 10");

        let asked = fleet.client(version).begin("delete", table()).await;
        fleet.pass(9 * MINUTE).await;
        assert!(!world.take_events().contains(&"Abandoned".into()));
        fleet.pass(MINUTE).await;
        // A legacy question times out in its own request.
        assert!(version.is_legacy() || world.take_events().contains(&"Abandoned".into()));
        assert_has(
            asked.answer([Answer::yes()]).await.failure(),
            &[if version.is_legacy() { "timed out" } else { "expired" }],
        );
        assert_eq!(world.effects(), ["delete t"]);
    }
}

/// Asks three times for a review, each time after the last has expired.
async fn escalate(State(world): State<World>, ctx: Context) -> Result<()> {
    for name in ["lead", "manager", "director"] {
        _ = ctx.ask_outcome(name, Elicit::confirm("Pay?").reviewed_by(finance(1))).await?;
        ctx.step(format!("after {name}"), |_| world.act(name)).await?;
    }
    Ok(())
}

fn escalating(world: &World) -> ServerBuilder {
    world.server().reviews().review_ttl(HOUR).tool(Tool::new("t", escalate).unattended())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_unattended_task_goes_through_each_deadline_in_turn() {
    let world = World::default();
    let fleet = Fleet::new(2, || escalating(&world));
    at_review(&ada_on(&fleet, MODERN).with_tasks(), "t").await;
    fleet.kill(0);
    fleet.pass(2 * HOUR + MINUTE).await;
    assert_eq!(world.effects(), ["lead", "manager"]);
    fleet.pass(HOUR).await;
    assert_eq!(world.effects(), ["lead", "manager", "director"]);
    assert_eq!(only_call(&on_call(&fleet, 1)).await.outcome(), Some(CallOutcome::Succeeded));
}

#[tokio::test(start_paused = true)]
async fn time_passes_a_task_that_no_replica_can_run() {
    let world = World::default();
    let fleet = Fleet::new(1, || escalating(&world));
    at_review(&ada_on(&fleet, MODERN).with_tasks(), "t").await;
    fleet.server(0).remove_tool("t").await;
    fleet.pass(3 * HOUR).await;
    assert_eq!((world.effects().len(), only_call(&on_call(&fleet, 0)).await.state()), (0, CallState::Waiting));
    fleet.pass(48 * HOUR).await;
    assert!(world.take_events().contains(&"Abandoned".into()));
}

#[tokio::test(start_paused = true)]
async fn a_running_round_ends_first_and_is_not_interrupted() {
    let slow = |State(world): State<World>| async move {
        tokio::time::sleep(LEASE / 2).await;
        world.log("done");
    };
    let world = World::default();
    let fleet = Fleet::new(2, || world.server().tool(Tool::new("t", slow).unattended().resumable()));
    fleet.client(MODERN).with_tasks().begin("t", none()).await;
    fleet.pass(HOUR).await;
    assert_eq!(world.effects(), ["done"]);
    assert!(!world.take_events().contains(&"Interrupted".into()));
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "time cannot pass while a round is running")]
async fn a_round_that_does_not_end_fails_the_test() {
    let fleet = Fleet::new(1, || Server::builder("s", "1").tool(Tool::new("t", std::future::pending::<()>).task()));
    fleet.client(MODERN).with_tasks().begin("t", none()).await;
    fleet.pass(HOUR).await;
}
