//! A cluster reached through the user's own `ClusterClient`. That type shows neither its nodes nor its
//! certificates, so it has to do the routing, and the store treats it as one server.

use std::time::Duration;

use redis::{
    Cmd, Msg, PushKind, RedisResult, Value,
    cluster::{ClusterClient, ClusterConfig},
    cluster_async::ClusterConnection,
    cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr},
};

use super::{
    failure::{Failure, within},
    wire::Messages,
};

/// By default the client waits a second for a silent node among its first ones, and then another
/// second for the same node in the slot map.
const CONNECT_WITHIN: Duration = Duration::from_millis(3500);

pub async fn connect(client: &ClusterClient) -> Result<ClusterConnection, Failure> {
    within(CONNECT_WITHIN, client.get_async_connection()).await.map_err(Failure::connect)
}

/// Left to itself, the client would send a command without a key to every shard, dead ones included.
pub async fn send(connection: &ClusterConnection, key: &str, command: Cmd) -> RedisResult<Value> {
    let shard = SingleNodeRoutingInfo::SpecificNode(Route::with_key(key, SlotAddr::Master));
    connection.clone().route_command(command, RoutingInfo::SingleNode(shard)).await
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
