//! A cluster reached through the user's own `ClusterClient`. That type shows neither its nodes nor its
//! certificates, so it has to do the routing, and the store treats it as one server.

use std::time::Duration;

use redis::{
    Msg, PushKind, RedisResult, Value,
    cluster::{ClusterClient, ClusterConfig},
    cluster_async::ClusterConnection,
    cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, Slot, SlotAddr},
};

use super::{
    cluster::{ask_for_slots, listing::Shards, slots::Range},
    failure::{Failure, within},
    node::Node,
    request::Request,
    wire::Messages,
};
use crate::async_trait;

/// This allows for the client's defaults: it waits a second for a silent seed node, and then another second for the
/// same node in the slot map.
const CONNECT_WITHIN: Duration = Duration::from_millis(3500);

pub async fn connect(client: &ClusterClient) -> Result<ClusterConnection, Failure> {
    within(CONNECT_WITHIN, client.get_async_connection()).await.map_err(Failure::connect)
}

/// Left to itself, the client would send a command without a key to every shard, dead ones included.
pub async fn send(connection: &ClusterConnection, key: &str, request: Request) -> RedisResult<Value> {
    let shard =
        request.route.unwrap_or_else(|| SingleNodeRoutingInfo::SpecificNode(Route::with_key(key, SlotAddr::Master)));
    connection.clone().route_command(request.command, RoutingInfo::SingleNode(shard)).await
}

/// The shards behind the node that stands for the whole cluster.
pub struct OwnShards<'a>(pub &'a Node);

#[async_trait]
impl Shards for OwnShards<'_> {
    async fn ranges(&self) -> Result<Vec<Range>, Failure> {
        // The client does not tell which host it asked, so a node that gives none is left with none.
        ask_for_slots(self.0, &(String::new(), 0)).await
    }

    /// The client's map of slots may be old, so it is used only for a node that has no address to go by.
    async fn send_to(&self, owner_of: &Range, mut request: Request) -> Result<Value, Failure> {
        let (host, port) = owner_of.primary.clone();
        request.route = Some(match Slot::new(owner_of.first) {
            Some(slot) if matches!(&*host, "" | "0.0.0.0" | "::") => {
                SingleNodeRoutingInfo::SpecificNode(Route::with_slot(slot, SlotAddr::Master))
            }
            _ => SingleNodeRoutingInfo::ByAddress { host, port },
        });
        self.0.send("", request).await
    }
}

pub async fn listen(client: &ClusterClient, channels: [&str; 2]) -> Result<Messages, Failure> {
    let (sender, mut pushes) = tokio::sync::mpsc::unbounded_channel();
    let subscribing = async {
        let config = ClusterConfig::new().set_push_sender(sender);
        let mut connection = client.get_async_connection_with_config(config).await?;
        // One command, so that one node serves the channel and its probe.
        connection.subscribe(&channels[..]).await?;
        Ok(connection)
    };
    let connection = within(CONNECT_WITHIN, subscribing).await.map_err(Failure::connect)?;
    Ok(Box::pin(async_stream::stream! {
        let _open = connection;
        while let Some(push) = pushes.recv().await.filter(|push| push.kind != PushKind::Disconnection) {
            if let Some(message) = Msg::from_push_info(push) {
                yield message;
            }
        }
    }))
}
