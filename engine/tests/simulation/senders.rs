//! Those who are given an event's token. Each sends a value of its own: at once, later, too late, or never.

use std::{sync::Arc, time::Duration};

use mrtr::EventError;
use tokio::time::sleep;

use crate::{
    World,
    faults::Host,
    record::steps::{Receipt, Sending},
};

pub fn hand_out(world: &Arc<World>, call: usize, event: &str, token: &str) {
    for _ in 0..world.roll(|random| random.choice([0, 1, 1, 1, 2, 2, 3, 3]).unwrap()) {
        let delay = Duration::from_millis(world.roll(|random| random.choice([0, 10, 1000, 2000, 5000]).unwrap()));
        let (world, event, token) = (world.clone(), event.to_owned(), token.to_owned());
        tokio::spawn(async move {
            sleep(delay).await;
            for _ in 0..3 {
                if send(&world, call, &event, &token).await != Receipt::Uncertain {
                    break;
                }
            }
        });
    }
}

async fn send(world: &Arc<World>, call: usize, event: &str, token: &str) -> Receipt {
    let value = {
        let mut record = world.record.lock();
        let sending = Sending { call, event: event.into(), sent: record.tick(), receipt: Receipt::Uncertain };
        record.steps.sendings.push(sending);
        record.steps.sendings.len() - 1
    };
    let (host, before) = (Host::pick(world), world.store.lock().latest());
    let receipt = match host.unless_killed(host.server.deliver_event(token, value)).await {
        Some(Ok(())) => Receipt::Accepted,
        None | Some(Err(EventError::Store(_))) => Receipt::Uncertain,
        Some(Err(EventError::AlreadyDelivered)) => Receipt::AlreadyDelivered,
        Some(Err(EventError::Closed)) => Receipt::Closed,
        Some(Err(EventError::Unknown)) => Receipt::Unknown,
        Some(Err(other)) => unreachable!("a sender got {other:?}"),
    };
    world.record.lock().steps.sendings[value].receipt = receipt;
    if receipt == Receipt::Accepted {
        world.maybe_go_back_to(before);
    }
    receipt
}
