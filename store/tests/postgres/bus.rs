use mrtr_store::{Bus, PostgresStore, Subscription};
use test_servers::{Traces, postgres::Postgres, proxy::Proxy, until};

use crate::{connect, next, second_try};

/// A subscription that has stopped polling.
pub async fn listening(store: &PostgresStore, channel: &str) -> Subscription {
    let (traces, subscription) = (Traces::capture(), store.subscribe(channel).await.unwrap());
    until(async || traces.text().contains("listening for Postgres's notifications")).await;
    subscription
}

#[tokio::test]
async fn a_backlog_arrives_whole_and_in_order() {
    let postgres = Postgres::start(&[]).await;
    let store = connect(postgres.url()).await;
    store.publish("c", "too early".into()).await.unwrap();
    let mut subscription = listening(&store, "c").await;
    for number in 0..300 {
        store.publish("c", number.to_string().into()).await.unwrap();
    }
    for number in 0..300 {
        assert_eq!(next(&mut subscription).await.unwrap(), number.to_string());
    }
}

#[tokio::test]
async fn a_subscriber_whose_message_was_swept_sees_a_gap() {
    let postgres = Postgres::start(&[]).await;
    let store = connect(postgres.url()).await;
    for (channel, swept) in [("middle", 2), ("end", 3)] {
        let mut subscription = store.subscribe(channel).await.unwrap();
        for message in ["1", "2", "3"] {
            store.publish(channel, message.into()).await.unwrap();
        }
        postgres.sql(&format!("DELETE FROM mrtr_messages WHERE number = {swept}")).await;
        for number in 1..swept {
            assert_eq!(next(&mut subscription).await.unwrap(), number.to_string());
        }
        assert_eq!(next(&mut subscription).await, None);
        assert_eq!(next(&mut subscription).await, None);
    }
}

#[tokio::test]
async fn a_crash_ends_a_subscription_even_if_the_numbers_then_catch_up() {
    let mut postgres = Postgres::start(&[]).await;
    let store = connect(postgres.url()).await;
    let mut old = store.subscribe("c").await.unwrap();
    store.publish("c", "lost".into()).await.unwrap();
    postgres.kill();
    postgres.restart().await;
    let mut new = second_try(async || store.subscribe("c").await).await;
    store.publish("c", "after".into()).await.unwrap();
    assert_eq!(next(&mut old).await, None);
    assert_eq!(next(&mut new).await.unwrap(), "after");
}

#[tokio::test]
async fn a_silent_connection_ends_a_subscription() {
    let postgres = Postgres::start(&[]).await;
    let proxy = Proxy::to(postgres.port).await;
    let store = connect(Postgres::url_at(proxy.port)).await;
    let mut subscription = listening(&store, "c").await;
    proxy.silence();
    assert_eq!(next(&mut subscription).await, None);
    let mut subscription = second_try(async || store.subscribe("c").await).await;
    store.publish("c", "m".into()).await.unwrap();
    assert_eq!(next(&mut subscription).await.unwrap(), "m");
}

#[tokio::test]
async fn a_listener_that_is_left_on_another_server_ends_its_subscription() {
    let (old, new) = tokio::join!(Postgres::start(&[]), Postgres::start(&[]));
    let (proxy, _tables) = (Proxy::to(old.port).await, connect(new.url()).await);
    let store = connect(Postgres::url_at(proxy.port)).await;
    let mut subscription = listening(&store, "c").await;
    proxy.repoint(new.port);
    let pooled = "application_name = 'mrtr' AND query NOT LIKE '%LISTEN%' AND query <> ''";
    old.sql(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {pooled}")).await;
    second_try(async || store.publish("c", "missed".into()).await).await;
    assert_eq!(next(&mut subscription).await, None);
}
