use redis::sentinel::{SentinelClient, SentinelServerType};

use crate::support::*;

async fn by_url_and_by_own_client(group: &Sentinel, database: u8) -> [RedisStore; 2] {
    let own = SentinelClient::build(group.urls().into(), "main", None, SentinelServerType::Master).unwrap();
    [
        RedisStore::connect_sentinel(group.urls(), format!("{}/{database}", Sentinel::SERVICE_URL)).await.unwrap(),
        redis_1::connect_sentinel(own).await.unwrap(),
    ]
}

#[tokio::test]
async fn a_sentinel_group_conforms_and_keeps_its_databases_buses_apart() {
    let group = Sentinel::start().await;
    let [on_database_1, on_database_0] = by_url_and_by_own_client(&group, 1).await;
    conformance::check_store(&on_database_1).await;
    conformance::check_bus(&on_database_1).await;
    let mut subscription = on_database_0.subscribe("c").await.unwrap();
    on_database_1.publish("c", "1".into()).await.unwrap();
    on_database_0.publish("c", "0".into()).await.unwrap();
    assert_eq!(subscription.next().await.unwrap(), "0");
}

/// Reads a server's counters over one connection, so as not to add to the count of connections.
struct Counters {
    connection: redis::aio::MultiplexedConnection,
    readings: u64,
}

impl Counters {
    async fn of(server: &Redis) -> Self {
        let connection = redis::Client::open(server.url()).unwrap().get_multiplexed_async_connection().await.unwrap();
        Self { connection, readings: 0 }
    }

    async fn read(&mut self, name: &str) -> u64 {
        self.readings += 1;
        let info: redis::InfoDict = redis::cmd("INFO").query_async(&mut self.connection).await.unwrap();
        info.get(name).unwrap()
    }

    async fn commands_of_others(&mut self) -> u64 {
        self.read("total_commands_processed").await - self.readings
    }
}

#[tokio::test]
async fn the_watch_opens_no_connections_while_nothing_changes() {
    let group = Sentinel::start().await;
    let _stores = by_url_and_by_own_client(&group, 0).await;
    let (mut primary, mut sentinel) = (Counters::of(&group.primary).await, Counters::of(&group.sentinel).await);
    let mut connections_after = async |commands: u64| {
        let before = sentinel.commands_of_others().await;
        until(async || sentinel.commands_of_others().await >= before + commands).await;
        [primary.read("total_connections_received").await, sentinel.read("total_connections_received").await]
    };
    // The first round of each watch makes its connection, with up to three commands.
    let settled = connections_after(7).await;
    assert_eq!(connections_after(3).await, settled);
}

#[tokio::test]
async fn the_old_primary_is_left_while_it_would_still_take_writes() {
    let mut group = Sentinel::start().await;
    let stores = by_url_and_by_own_client(&group, 0).await;
    let old = read_patiently(&stores[0], "k").await.1;
    write(&stores[0], "large", 0, filled(100_000)).await;
    // The sentinel can then never demote it, so only the watch can tell the stores.
    group.primary.command("ACL SETUSER default -slaveof -replicaof").await;
    group.switch_over().await;
    for (store, key) in stores.iter().zip(["a", "b"]) {
        until(async || read_patiently(store, "k").await.1 != old).await;
        write(store, key, 0, filled(100_000)).await;
        assert_eq!(group.primary.command(&format!("LLEN mrtr:{key}")).await, "1");
    }
    assert_eq!(group.replica.info("role").await, "master");
}

#[tokio::test]
async fn the_watch_outlives_its_sentinel() {
    let mut group = Sentinel::start().await;
    let mut first = Sentinel::watching(group.primary.port).await;
    let store = RedisStore::connect_sentinel([first.url(), group.sentinel.url()], Sentinel::SERVICE_URL).await.unwrap();
    let old = read_patiently(&store, "k").await.1;
    until(async || first.command("CLIENT LIST").await.contains("cmd=sentinel|masters")).await;
    first.kill();
    group.primary.command("ACL SETUSER default -slaveof -replicaof").await;
    group.switch_over().await;
    until(async || read_patiently(&store, "k").await.1 != old).await;
}

#[tokio::test]
async fn connect_refuses_a_sentinel() {
    let primary = Redis::start(&[]).await;
    let sentinel = Sentinel::watching(primary.port).await;
    assert!(RedisStore::connect(sentinel.url()).await.unwrap_err().to_string().contains("connect_sentinel"));
}
