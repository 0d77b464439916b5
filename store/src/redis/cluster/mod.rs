//! Sends each command to the shard that has its key.
//!
//! The `redis` crate's cluster client does not fit. While it refreshes its slot map, which a dead shard
//! makes it do again and again, it holds up the commands of every shard. It also sends a command again
//! after a broken connection, which a write must not do, and it keeps one password for life.

pub mod groups;
pub mod listing;
pub mod slots;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{FutureExt, future::select_ok};
use parking_lot::Mutex;
use redis::{Client, ConnectionInfo, Value};
use tokio::{sync::mpsc, time::sleep};

use self::slots::{Range, SlotMap};
use super::{
    aliases::{Aliases, Messages},
    credentials::Credentials,
    endpoint::Endpoint,
    failure::Failure,
    node::{Location, Node},
    request::Request,
    url::{self, Address},
};
use crate::StoreError;

/// A settled cluster gives one redirect at most.
const MOST_REDIRECTS: usize = 5;

/// The least time between two readings of the slot map.
const REFRESH_PAUSE: Duration = Duration::from_millis(200);

/// Where any node would do, how long one node gets to answer before the next is tried as well.
const HEAD_START: Duration = Duration::from_millis(100);

pub struct Cluster {
    seeds: Vec<Address>,
    /// The settings of every node, with the address of the first.
    settings: ConnectionInfo,
    credentials: Credentials,
    aliases: Aliases,
    slots: Mutex<Arc<SlotMap>>,
    nodes: Mutex<HashMap<Address, Arc<Node>>>,
    stale: mpsc::Sender<()>,
}

impl Cluster {
    /// Needs only one of `seeds` to answer.
    pub async fn open(seeds: Vec<ConnectionInfo>, credentials: Credentials) -> Result<Arc<Self>, StoreError> {
        // This checks that there are seeds, that they are TCP addresses, and that their settings agree.
        redis::cluster::ClusterClient::new(seeds.clone()).map_err(url::unusable)?;
        let (stale, refreshes) = mpsc::channel(1);
        let cluster = Arc::new(Self {
            seeds: seeds.iter().filter_map(|seed| url::host_and_port(seed.addr())).collect(),
            settings: seeds[0].clone(),
            credentials,
            aliases: Aliases::of(&seeds),
            slots: Mutex::default(),
            nodes: Mutex::default(),
            stale,
        });
        cluster.refresh(0).await?;
        tokio::spawn(refresh_on_demand(Arc::downgrade(&cluster), refreshes));
        Ok(cluster)
    }

    pub fn database(&self) -> i64 {
        self.settings.redis_settings().db()
    }

    fn primaries(&self) -> Vec<Arc<Node>> {
        self.slots().primaries().filter_map(|address| self.node(address).ok()).collect()
    }

    /// Sends a command to the shard that has `key`. It follows redirects, since a redirected command has not run, and
    /// retries nothing else.
    pub async fn send(&self, key: &str, request: Request) -> Result<Value, Failure> {
        let Some(mut address) = self.slots().owner(key).cloned() else {
            self.refresh_soon();
            return Err(Failure::Connect("no shard of the cluster serves this key's slot".into()));
        };
        for _ in 0..MOST_REDIRECTS {
            let failure = match self.node(&address)?.send(request.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            if failure.spoils_the_link() || matches!(failure.code(), Some("MOVED" | "CLUSTERDOWN")) {
                self.refresh_soon();
            }
            address = slots::moved_to(&failure, &address).ok_or(failure)?;
        }
        Err(Failure::Connect("the cluster's nodes disagree about which of them serves this key's slot".into()))
    }

    pub async fn publish(&self, channel: &str, request: Request) -> Result<Value, Failure> {
        let nodes = self.nodes_for_channel(channel);
        let node = nodes.first().ok_or_else(no_nodes)?;
        node.send(request).await.inspect_err(|_| self.refresh_soon())
    }

    pub async fn listen(&self, channels: [&str; 2]) -> Result<Messages, Failure> {
        let nodes = self.nodes_for_channel(channels[0]);
        first_to_succeed(nodes.iter().map(|node| node.listen(channels))).await
    }

    /// Any node passes a message on to all the others, so a dead shard need not stop the bus. The owner of
    /// the channel's slot is preferred: if everyone uses one node, no message is lost between nodes.
    fn nodes_for_channel(&self, channel: &str) -> Vec<Arc<Node>> {
        let slots = self.slots();
        let owner = slots.owner(channel);
        let addresses = owner.into_iter().chain(slots.primaries().filter(|primary| Some(*primary) != owner));
        let (connected, unconnected): (Vec<_>, Vec<_>) =
            addresses.filter_map(|address| self.node(address).ok()).partition(|node| node.current().is_some());
        if !unconnected.is_empty() {
            self.refresh_soon();
        }
        [connected, unconnected].concat()
    }

    pub fn slots(&self) -> Arc<SlotMap> {
        self.slots.lock().clone()
    }

    fn node(&self, address: &Address) -> Result<Arc<Node>, Failure> {
        let mut nodes = self.nodes.lock();
        if let Some(node) = nodes.get(address) {
            return Ok(node.clone());
        }
        let client = Client::open(url::moved_to(&self.settings, address)).map_err(Failure::connect)?;
        let node = Node::new(Location::Fixed(Endpoint::new(client, self.credentials.clone(), self.aliases.clone())));
        nodes.insert(address.clone(), node.clone());
        Ok(node)
    }

    fn refresh_soon(&self) {
        self.stale.try_send(()).ok();
    }

    fn known<'a>(&'a self, slots: &'a SlotMap) -> Vec<&'a Address> {
        let mut known: Vec<&Address> = slots.nodes().chain(&self.seeds).collect();
        known.sort();
        known.dedup();
        known
    }

    /// Each `turn` starts with another node, so that one with an old view is not believed for ever.
    async fn refresh(&self, turn: usize) -> Result<(), Failure> {
        let old = self.slots();
        let mut known = self.known(&old);
        let first = turn % known.len();
        known.rotate_left(first);
        let ranges = first_to_succeed(known.into_iter().map(|address| self.ask_for_slots(address))).await?;
        if !old.is_made_of(&ranges) {
            let new = Arc::new(SlotMap::new(ranges));
            *self.slots.lock() = new.clone();
            self.nodes.lock().retain(|address, _| new.nodes().any(|node| node == address));
        }
        // The bus prefers connected primaries, so a primary that has come back is reconnected here.
        for node in self.primaries().into_iter().filter(|node| node.current().is_none()) {
            tokio::spawn(async move { node.link().await.is_ok() });
        }
        Ok(())
    }

    async fn ask_for_slots(&self, address: &Address) -> Result<Vec<Range>, Failure> {
        let reply = self.node(address)?.send(Request::new(redis::cmd("CLUSTER").arg("SLOTS").take())).await?;
        slots::read_ranges(reply, address).ok_or_else(no_nodes)
    }

    /// The current slot ranges, which are never empty. They are read afresh, since a listing must not go by an old map.
    async fn ranges(&self) -> Result<Vec<Range>, Failure> {
        let slots = self.slots();
        let mut known = self.known(&slots);
        // Connected nodes are asked first, since a dead node at the front would delay every page by `HEAD_START`.
        known.sort_by_cached_key(|address| self.nodes.lock().get(address).is_none_or(|node| node.current().is_none()));
        let attempts: Vec<_> = known.into_iter().map(|address| self.ask_for_slots(address)).collect();
        let ranges = first_to_succeed(attempts.into_iter()).await?;
        if !slots.is_made_of(&ranges) {
            self.refresh_soon();
        }
        Ok(ranges)
    }
}

fn no_nodes() -> Failure {
    Failure::Connect("the cluster names no node that serves a slot".into())
}

async fn refresh_on_demand(cluster: Weak<Cluster>, mut stale: mpsc::Receiver<()>) {
    for turn in 1.. {
        let Some(cluster) = stale.recv().await.and_then(|()| cluster.upgrade()) else { return };
        if let Err(error) = cluster.refresh(turn).await {
            tracing::debug!(%error, "cannot read the Redis cluster's slot map");
        }
        drop(cluster);
        sleep(REFRESH_PAUSE).await;
    }
}

/// Starts the attempts one after another, without waiting for a silent node to time out.
async fn first_to_succeed<T>(
    attempts: impl Iterator<Item = impl Future<Output = Result<T, Failure>> + Send>,
) -> Result<T, Failure> {
    let staggered = attempts.zip(0..).map(|(attempt, place)| sleep(HEAD_START * place).then(|()| attempt).boxed());
    let staggered: Vec<_> = staggered.collect();
    if staggered.is_empty() {
        return Err(no_nodes());
    }
    Ok(select_ok(staggered).await?.0)
}
