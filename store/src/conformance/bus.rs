//! The rules of publishing and subscribing.

use futures::future::join;
use tokio::time::timeout;

use super::PATIENCE;
use crate::{Bus, Bytes, Subscription};

async fn publish(bus: &dyn Bus, channel: &str, message: impl Into<Bytes>) {
    bus.publish(channel, message.into()).await.expect("publish failed");
}

async fn subscribe(bus: &dyn Bus, channel: &str) -> Subscription {
    bus.subscribe(channel).await.expect("subscribe failed")
}

async fn next(subscription: &mut Subscription) -> Bytes {
    let message = timeout(PATIENCE, subscription.next()).await.expect("a message arrives");
    message.expect("a healthy subscription stays open")
}

pub async fn subscribers_get_their_channel_in_order(publisher: &dyn Bus, subscriber: &dyn Bus) {
    publish(publisher, "conformance:unheard", "needs no subscriber").await;
    let mut both = [subscribe(subscriber, "conformance:a").await, subscribe(subscriber, "conformance:a").await];
    let mut starred = subscribe(subscriber, "conformance:*").await;
    let messages = ["first".into(), (0..=255).collect(), Bytes::new()];
    for message in &messages {
        publish(publisher, "conformance:a", message.clone()).await;
    }
    for subscription in &mut both {
        for message in &messages {
            assert_eq!(next(subscription).await, message, "every subscriber gets every message, in order");
        }
    }
    publish(publisher, "conformance:*", "own").await;
    assert_eq!(next(&mut starred).await, "own", "a channel's name is not a pattern");
}

pub async fn long_and_repeated_messages_arrive(publisher: &dyn Bus, subscriber: &dyn Bus) {
    let [channel, neighbour] = ["a", "b"].map(|end| format!("conformance:{}{end}", "long ".repeat(20)));
    let mut subscription = subscribe(subscriber, &channel).await;
    publish(publisher, &neighbour, "astray").await;
    let messages: [Bytes; 4] =
        ["twice".into(), "twice".into(), (0..=255).cycle().take(100_000).collect(), "end".into()];
    for message in &messages {
        publish(publisher, &channel, message.clone()).await;
    }
    for message in &messages {
        assert!(next(&mut subscription).await == message, "long names, long messages and repeats are kept whole");
    }
}

pub async fn racing_publishers_lose_nothing(one: &dyn Bus, other: &dyn Bus) {
    const CHANNEL: &str = "conformance:race";
    const EACH: u8 = 50;
    let (mut here, mut there) = (subscribe(one, CHANNEL).await, subscribe(other, CHANNEL).await);
    let send = async |bus, publisher| {
        for number in 0..EACH {
            publish(bus, CHANNEL, vec![publisher, number]).await;
        }
    };
    let hear = async |subscription: &mut Subscription| {
        let mut heard = [0; 2];
        while heard != [EACH; 2] {
            let message = next(subscription).await;
            let publisher = (0..2).find(|&publisher| message == [publisher as u8, heard[publisher]][..]);
            heard[publisher.expect("each publisher's messages arrive once, in the order it sent them")] += 1;
        }
    };
    join(join(send(one, 0), send(other, 1)), join(hear(&mut here), hear(&mut there))).await;
}
