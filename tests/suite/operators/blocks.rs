//! Blocks, and revoking many calls at once.

use mrtr::oversight::BlockTarget;

use super::*;

fn of_tenant(user: &str, tenant: &str) -> Principal {
    Principal::new(user).with_tenant(tenant)
}

on_every_store!(
    async fn a_block_holds_on_every_replica_and_after_a_restart_until_it_is_lifted(backend: &Backend) {
        let trail = Trail::default();
        let fleet = backend.fleet(|server| server.audit(trail.clone()));
        let (ada, ops) = (ada_on(&fleet, MODERN).on(1), on_call(&fleet, 0));
        let asked = ada.begin("delete", table()).await;
        let block = ops.block(BlockTarget::user(" ada "), "Looping").await.unwrap();
        assert_eq!(ops.block(BlockTarget::user("ada"), "Twice").await.unwrap().id(), block.id());
        until(async || !ada.call("echo", none(), []).await.is_success()).await;
        fleet.restart(1);
        assert_has(asked.answer([Answer::yes()]).await.failure(), &["blocked this user", "\"Looping\""]);
        assert_has(ada_on(&fleet, LEGACY).call("delete", table(), []).await.failure(), &["Looping"]);
        assert!(fleet.client(MODERN).call("echo", none(), []).await.is_success());
        assert_eq!(backend.world.effects(), NOTHING);
        let call = only_call(&ops).await;
        assert_eq!((call.outcome(), call.rule()), (Some(CallOutcome::Denied), Some(&*format!("block {}", block.id()))));
        assert_has(call.failure().unwrap(), &["Looping"]);

        on_call(&fleet, 0).lift(block.id()).await.unwrap();
        assert!(matches!(ops.lift(block.id()).await, Err(OperatorError::Unknown)));
        until(async || ada.call("echo", none(), []).await.is_success()).await;
        for kind in ["blocked", "unblocked"] {
            let [record] = trail.awaited(kind).await;
            assert_eq!(
                [&record["user"], &record["by"][0], &record["reason"], &record["block"]],
                ["ada", "ops", "Looping", block.id()]
            );
        }
        assert_eq!(trail.of("approved").len(), 0);
    }
);

#[tokio::test(start_paused = true)]
async fn a_block_holds_within_a_second_with_no_bus_and_while_the_store_is_down() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let client = fleet.client(MODERN).on(1);
    client.call("echo", none(), []).await.text();
    backend.store.state().drop_messages = true;
    on_call(&fleet, 0).block(BlockTarget::tool("echo"), "Leaks").await.unwrap();
    sleep(Duration::from_secs(1)).await;
    fleet.fail_store();
    sleep(Duration::from_secs(60)).await;
    assert_has(client.call("echo", none(), []).await.failure(), &["blocked tool `echo`", "Leaks"]);
}

#[tokio::test]
async fn a_reviewed_call_does_not_go_on_under_a_block_and_its_reviewers_are_told() {
    for tool in ["payout", "unattended"] {
        let backend = Backend::memory();
        let fleet = backend.fleet(|server| reviews(server).tool(payout_tool("unattended").unattended()));
        let task = at_review(&ada_on(&fleet, MODERN).on(0), tool).await;
        on_call(&fleet, 0).block(BlockTarget::tool(tool), "Leaks").await.unwrap();
        assert_has(inbox_of(&fleet, 0, "bea").review(task.review().id()).await.unwrap().note().unwrap(), &["Leaks"]);
        assert_has(task.finish([both()]).await.failure(), &["Leaks"]);
        assert_eq!(backend.world.effects(), NOTHING);
    }
}

#[tokio::test]
async fn an_operator_blocks_and_lifts_only_in_their_own_tenant() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let [acme, zenith] = ["acme", "zenith"].map(|tenant| fleet.server(0).operator(&of_tenant("ops", tenant)));
    let passes = async |tenant| {
        fleet.client(MODERN).on(0).with_principal(of_tenant("ada", tenant)).call("echo", none(), []).await.is_success()
    };
    for target in [BlockTarget::user("ada"), BlockTarget::tool("echo")] {
        assert!(matches!(zenith.block(target.clone().in_tenant("acme"), "No").await, Err(OperatorError::Invalid(_))));
        let block = acme.block(target.clone(), "Ours").await.unwrap();
        assert_eq!((passes("acme").await, passes("zenith").await), (false, true));
        assert!(zenith.blocks().await.unwrap().is_empty() && zenith.lift(block.id()).await.is_err());
        on_call(&fleet, 0).lift(block.id()).await.unwrap();

        let everywhere = on_call(&fleet, 0).block(target, "All").await.unwrap();
        assert!(acme.lift(everywhere.id()).await.is_err() && !passes("zenith").await);
        on_call(&fleet, 0).lift(everywhere.id()).await.unwrap();
    }
    assert!(matches!(acme.block(BlockTarget::user("ada"), " ").await, Err(OperatorError::Invalid(_))));
}

#[tokio::test(start_paused = true)]
async fn every_live_call_of_a_filter_is_revoked_at_once_and_no_other() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = backend.fleet(|server| copies(server).audit(trail.clone()));
    let (_, running) = start(&backend, &fleet, "copy").await;
    let other = fleet.client(MODERN).with_principal(of_tenant("ada", "acme")).begin("delete", table()).await;
    for number in 0..120 {
        ada_on(&fleet, MODERN).begin("delete", json!({"table": number.to_string()})).await;
    }
    let bea = fleet.client(MODERN).with_principal(Principal::new("bea")).begin("delete", table()).await;
    let (ops, hers) = (on_call(&fleet, 1), CallFilter::default().user("ada"));
    assert_eq!(fleet.server(0).operator(&of_tenant("ops", "acme")).revoke_all(&hers, "Ours").await.unwrap(), 1);
    assert_has(other.answer([Answer::yes()]).await.failure(), &["Ours"]);
    assert_eq!(ops.revoke_all(&hers, "Looping").await.unwrap(), 121);
    assert_eq!(ops.revoke_all(&hers, "Again").await.unwrap(), 0);
    assert_has(running.await.unwrap().failure(), &["Looping"]);
    assert!(bea.answer([Answer::yes()]).await.is_success());
    trail.awaited::<122>("revoked").await;
}
