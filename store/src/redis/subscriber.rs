//! A subscription that notices its own death.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt};
use tokio::time::sleep;

use super::{failure::Failure, topology::Topology};
use crate::{Bytes, Subscription};

const PROBE_EVERY: Duration = Duration::from_secs(2);

/// Subscribes to `channel`, and publishes to the private channel `probe` now and then. A probe
/// that does not come back ends the subscription. Unlike a ping, that also finds a subscriber left
/// behind on a server that the publishers have moved away from.
pub async fn subscribe(topology: Arc<Topology>, channel: String, probe: String) -> Result<Subscription, Failure> {
    let mut messages = topology.listen([&channel, &probe]).await?;
    let beside = channel.clone();
    let send_probe = move || {
        let (topology, probe, beside) = (topology.clone(), probe.clone(), beside.clone());
        async move {
            // A failure may mean only that the publishing connection was stale. The failure discards that connection,
            // so one more try is made.
            if topology.publish(&probe, b"", &beside).await.is_err() {
                topology.publish(&probe, b"", &beside).await.ok();
            }
            sleep(PROBE_EVERY).await;
        }
        .boxed()
    };
    Ok(Subscription::new(async_stream::stream! {
        let (mut probing, mut answered) = (sleep(PROBE_EVERY).boxed(), true);
        loop {
            tokio::select! {
                biased;
                message = messages.next() => match message {
                    Some(message) if message.get_channel_name() == channel => {
                        yield Bytes::copy_from_slice(message.get_payload_bytes());
                    }
                    Some(_) => answered = true,
                    None => break,
                },
                () = &mut probing => {
                    if !answered {
                        break;
                    }
                    (probing, answered) = (send_probe(), false);
                }
            }
        }
    }))
}
