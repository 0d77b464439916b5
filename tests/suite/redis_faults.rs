//! What goes wrong with a real Redis. Each goes unnoticed, gives an error with nothing run, or has a
//! call confirmed again, and service returns by itself.

use std::time::Duration;

use crate::{redis_topologies::bus_works, support::*};

async fn waiting(world: &World, url: String) -> (Fleet<'_>, Round) {
    let fleet = Fleet::with_store(2, RedisStore::connect(url).await.unwrap(), || world.server());
    bus_works(&fleet).await;
    let asked = fleet.client(MODERN).begin("delete", table()).await;
    (fleet, asked)
}

async fn goes_unnoticed(world: &World, asked: &Round) {
    for _ in 0..2 {
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "deleted 10");
    }
    assert_eq!(world.effects(), ["delete t"]);
}

async fn is_confirmed_again(world: &World, asked: &Round) {
    let doubt = asked.answer([Answer::yes()]).await;
    assert_doubt(&doubt);
    goes_unnoticed(world, &doubt).await;
}

async fn is_refused(world: &World, fleet: &Fleet<'_>, asked: &Round, message: &[&str]) {
    let refused = asked.answer([Answer::yes()]).await;
    assert_eq!(refused.error_code(), Some(-32603));
    assert_has(refused.failure(), message);
    assert_eq!(fleet.client(MODERN).call("echo", none(), []).await.text(), "echo");
    assert_eq!(world.effects(), NOTHING);
}

#[tokio::test]
async fn flushed_scripts_and_killed_connections() {
    let (world, redis) = (World::default(), Redis::start(&[]).await);
    let (fleet, asked) = waiting(&world, redis.url()).await;
    for command in ["SCRIPT FLUSH", "CLIENT KILL TYPE normal", "CLIENT KILL TYPE pubsub"] {
        redis.command(command).await;
    }
    goes_unnoticed(&world, &asked).await;
    bus_works(&fleet).await;
}

#[tokio::test]
async fn an_idle_connection_that_redis_has_closed() {
    let (world, redis) = (World::default(), Redis::start(&["timeout 1"]).await);
    let store = store_on(&redis).await;
    let first = Fleet::with_store(1, store.clone(), || world.server());
    let asked = first.client(MODERN).begin("delete", table()).await;
    // Its waker would keep the connection busy.
    first.kill(0);
    until(async || redis.command("CLIENT LIST TYPE normal").await.lines().count() == 1).await;
    let asked = asked.by(&Fleet::with_store(1, store, || world.server()).client(MODERN));
    goes_unnoticed(&world, &asked).await;
}

#[tokio::test]
async fn a_restart() {
    let (world, mut redis) = (World::default(), Redis::start(&[]).await);
    let (fleet, asked) = waiting(&world, redis.url()).await;
    redis.kill();
    is_refused(&world, &fleet, &asked, &["unavailable", "ran nothing"]).await;
    redis.restart().await;
    is_confirmed_again(&world, &asked).await;
    bus_works(&fleet).await;
}

#[tokio::test]
async fn connections_that_go_silent() {
    let (world, redis) = (World::default(), Redis::start(&[]).await);
    let proxy = Proxy::to(redis.port).await;
    let (fleet, asked) = waiting(&world, proxy.url.clone()).await;
    let mut listener = fleet.client(MODERN).listen(json!({"toolsListChanged": true})).await.unwrap();
    proxy.silence();
    goes_unnoticed(&world, &asked).await;
    assert_eq!(listener.next().await.unwrap()["method"], "notifications/tools/list_changed");
    bus_works(&fleet).await;
}

#[tokio::test]
async fn a_full_redis_refuses_new_calls_and_lets_live_ones_finish() {
    let (world, redis, lease) = (World::default(), Redis::start(&[]).await, Duration::from_millis(1500));
    let store = Spy::new(store_on(&redis).await);
    let fleet = Fleet::with_store(2, store.clone(), || world.server().lease(lease));
    let running = fleet.client(MODERN).begin("slow", none()).await;
    let (key, waiting) = (store.key("call"), fleet.client(MODERN).begin("pay", none()).await);
    let runner = in_background(&running.on(0), Answer::yes());
    world.has_logged("begin").await;
    redis.command("CONFIG SET maxmemory 1").await;
    assert_has(fleet.client(MODERN).begin("delete", table()).await.failure(), &["limit", "maxmemory"]);

    let duplicate = in_background(&running.on(1), Answer::yes());
    let written_at = async || store.inner.read(&key, 0).await.unwrap().written_at().unwrap();
    let full_since = written_at().await;
    until(async || written_at().await > full_since + lease).await;
    world.open_gate();
    assert_eq!([runner.await.unwrap().text(), duplicate.await.unwrap().text()], ["done"; 2]);
    assert_eq!(waiting.answer([Answer::yes()]).await.text(), "paid");
}

#[tokio::test]
async fn a_primary_demoted_behind_the_same_address() {
    let (world, old, new) = (World::default(), Redis::start(&[]).await, Redis::start(&[]).await);
    new.follow(&old).await;
    let proxy = Proxy::to(old.port).await;
    let (fleet, asked) = waiting(&world, proxy.url.clone()).await;
    new.catch_up(&old).await;
    new.command("REPLICAOF NO ONE").await;
    // It follows nobody, so what it holds goes stale.
    old.command(&format!("REPLICAOF 127.0.0.1 {}", free_port())).await;
    let elsewhere = Fleet::with_store(1, store_on(&new).await, || world.server());
    let unknown_to_old = elsewhere.client(MODERN).begin("delete", table()).await.by(&fleet.client(MODERN));
    is_refused(&world, &fleet, &unknown_to_old, &["unavailable"]).await;
    proxy.repoint(new.port);
    is_confirmed_again(&world, &asked).await;
    bus_works(&fleet).await;
}
