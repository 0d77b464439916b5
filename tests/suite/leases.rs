//! A round keeps its lease whatever its handler does, and is taken over only so often.

use tokio::time::Instant;

use crate::support::*;

/// Never waits, and so uses up the budget of each poll, while four leases pass.
async fn drain_a_ready_channel(world: &World) -> Result<()> {
    world.log("drain");
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    let since = Instant::now();
    while since.elapsed() < LEASE * 4 {
        sender.send(())?;
        receiver.recv().await;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_step_that_never_waits_does_not_starve_its_heartbeat() {
    let handler = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        ctx.step("drain", |_| drain_a_ready_channel(&world)).await.map(|()| "drained")
    };
    for resumable in [true, false] {
        let backend = Backend::memory();
        let fleet = backend
            .with_tool(move || if resumable { Tool::new("t", handler).resumable() } else { Tool::new("t", handler) });
        let asked = fleet.client(MODERN).begin("t", none()).await;
        let requests = [0, 1].map(|replica| in_background(&asked.on(replica), Answer::yes()));
        // Paused time passes by itself only while every task waits.
        for _ in 0..1000 {
            tokio::time::advance(LEASE / 100).await;
        }
        assert_eq!(backend.world.effects(), ["drain"]);
        for request in requests {
            assert_eq!(request.await.unwrap().text(), "drained");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_round_that_a_shutdown_drops_gives_up_its_lease() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.shutdown_deadline(LEASE / 15));
    let asked = fleet.client(MODERN).begin("slow", none()).await;
    in_background(&asked.on(0), Answer::yes());
    backend.world.has_logged("begin").await;
    fleet.server(0).shutdown().await;
    let since = Instant::now();
    assert_has(asked.on(1).answer([Answer::yes()]).await.failure(), &["unknown"]);
    assert_eq!(since.elapsed().as_secs(), 0);
}

on_every_store!(
    async fn a_round_that_kills_every_replica_is_taken_over_three_times_and_no_more(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let asked = fleet.client(MODERN).on(0).begin("pay", none()).await;
        for _ in 0..4 {
            fleet.kill_at("charge", Crash::BeforeRecord);
            assert!(asked.answer([Answer::yes()]).await.fault().is_some());
            fleet.restart(0);
        }
        let ended = asked.answer([Answer::yes()]).await;
        assert_eq!(ended.error_code(), None);
        assert_has(ended.failure(), &["unknown", "limit of 3 takeovers"]);
        assert_eq!(backend.world.steps(), ["reserve", "charge", "charge", "charge", "charge"]);
        let charges = backend.world.effects().split_off(1);
        assert!(charges.iter().all(|charge| *charge == charges[0]), "{charges:?}");
    }
);
