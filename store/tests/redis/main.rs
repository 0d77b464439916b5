//! The Redis store against real servers.

use mrtr_store::{RedisStore, conformance};
use test_servers::redis::Redis;

#[tokio::test]
async fn one_server_conforms() {
    let redis = Redis::start(&[]).await;
    let store = RedisStore::connect(redis.url()).await.unwrap();
    conformance::check_store(&store).await;
    conformance::check_bus(&store).await;
}
