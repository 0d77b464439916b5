//! What differs between one server, Sentinel and Cluster: which node gets a command.

use std::{collections::HashMap, sync::Arc};

use redis::{FromRedisValue, Value};

#[cfg(feature = "redis-cluster")]
use super::cluster::{Cluster, listing};
use super::{
    aliases::Messages,
    endpoint::Endpoint,
    failure::Failure,
    layout::{Layout, Space},
    node::{Location, Node},
    request::{Request, parse},
    scan::Scan,
};
use crate::{Keys, StoreError};

pub enum Topology {
    /// One server, or whichever one the sentinels name.
    Single(Arc<Node>),
    #[cfg(feature = "redis-cluster")]
    Cluster(Arc<Cluster>),
}

impl Topology {
    /// Refuses a server that would answer only some commands.
    pub async fn standalone(endpoint: Endpoint) -> Result<Self, StoreError> {
        let node = Node::new(Location::Fixed(endpoint));
        node.link().await?;
        // Every user may send `HELLO`, whatever its ACL. A proxy may not know it, and is then let through.
        let hello = node.send(Request::new(redis::cmd("HELLO"))).await;
        let hello: HashMap<String, Value> = hello.and_then(parse).unwrap_or_default();
        match hello.get("mode").and_then(|mode| String::from_redis_value_ref(mode).ok()).as_deref() {
            Some("cluster") => Err(StoreError::refused(
                "this Redis is a node of a cluster; use `connect_cluster`, with the feature `redis-cluster`",
            )),
            Some("sentinel") => Err(StoreError::refused(
                "this Redis is a sentinel; use `connect_sentinel`, with the feature `redis-sentinel`",
            )),
            _ => Ok(Self::Single(node)),
        }
    }

    /// Connects, if it has not yet, since under Sentinel only the client that is found tells its database.
    pub async fn database(&self) -> Result<i64, Failure> {
        match self {
            Self::Single(node) => {
                let link = node.link().await?;
                Ok(link.endpoint.client.get_connection_info().redis_settings().db())
            }
            #[cfg(feature = "redis-cluster")]
            Self::Cluster(cluster) => Ok(cluster.database()),
        }
    }

    pub fn is_cluster(&self) -> bool {
        !matches!(self, Self::Single(_))
    }

    pub fn a_space_in_each_shard(&self, layout: &Layout) -> Vec<Space> {
        match self {
            #[cfg(feature = "redis-cluster")]
            Self::Cluster(cluster) if !layout.groups.is_empty() => {
                cluster.slots().quiet_slots().map(|slot| layout.in_slot(slot)).collect()
            }
            _ => vec![layout.whole.clone()],
        }
    }

    /// Runs a command on `key` at most once.
    #[cfg_attr(not(feature = "redis-cluster"), expect(unused_variables))]
    pub async fn send(&self, key: &str, request: Request) -> Result<Value, Failure> {
        match self {
            Self::Single(node) => node.send(request).await,
            #[cfg(feature = "redis-cluster")]
            Self::Cluster(cluster) => cluster.send(key, request).await,
        }
    }

    pub async fn list(&self, scan: &Scan<'_>, cursor: Option<&str>) -> Result<Keys, StoreError> {
        match self {
            #[cfg(feature = "redis-cluster")]
            Self::Cluster(cluster) if !scan.layout.groups.is_empty() => listing::page(cluster, scan, cursor).await,
            _ => {
                let (space, position) = (&scan.layout.whole, cursor.map(str::parse).transpose()?.unwrap_or_default());
                let (keys, next) = scan.read(self.send(space.as_str(), scan.request(space, &position)).await?)?;
                Ok(Keys::new(keys, next.map(|next| next.to_string())))
            }
        }
    }

    /// Publishes to `channel`, on the node that the subscribers of `beside` are on.
    #[cfg_attr(not(feature = "redis-cluster"), expect(unused_variables))]
    pub async fn publish(&self, channel: &str, message: &[u8], beside: &str) -> Result<(), Failure> {
        let request = Request::new(redis::cmd("PUBLISH").arg(channel).arg(message).take());
        match self {
            Self::Single(node) => node.send(request).await.map(drop),
            #[cfg(feature = "redis-cluster")]
            Self::Cluster(cluster) => cluster.publish(beside, request).await.map(drop),
        }
    }

    /// A connection of its own, subscribed to `channels`. The stream ends when it breaks.
    pub async fn listen(&self, channels: [&str; 2]) -> Result<Messages, Failure> {
        match self {
            Self::Single(node) => node.listen(channels).await,
            #[cfg(feature = "redis-cluster")]
            Self::Cluster(cluster) => cluster.listen(channels).await,
        }
    }
}
