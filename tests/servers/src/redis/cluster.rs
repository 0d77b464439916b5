use super::Redis;
use crate::{free_port, until};

const SLOTS: [&str; 3] = ["0 5460", "5461 10922", "10923 16383"];

/// Three shards, which fail over only when they are told to.
pub struct Cluster {
    pub shards: Vec<Shard>,
}

pub struct Shard {
    pub primary: Redis,
    pub replica: Option<Redis>,
}

impl Cluster {
    pub async fn start() -> Self {
        Self::run("redis-server", false).await
    }

    /// Each shard also has a replica.
    pub async fn with_replicas() -> Self {
        Self::run("redis-server", true).await
    }

    pub async fn run(program: &str, with_replicas: bool) -> Self {
        let (mut nodes, mut buses) = (Vec::<Redis>::new(), Vec::new());
        for index in 0..SLOTS.len() * (1 + usize::from(with_replicas)) {
            let bus = free_port();
            let settings = format!("cluster-enabled yes\ncluster-port {bus}\ncluster-node-timeout 60000");
            let node = Redis::run(program, &[], &[&settings]).await;
            node.command(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1)).await;
            if let Some(slots) = SLOTS.get(index) {
                node.command(&format!("CLUSTER ADDSLOTSRANGE {slots}")).await;
            }
            for (earlier, bus) in nodes.iter().zip(&buses) {
                node.command(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", earlier.port)).await;
            }
            nodes.push(node);
            buses.push(bus);
        }
        let mut replicas = nodes.split_off(SLOTS.len()).into_iter();
        let shards = nodes.into_iter().map(|primary| Shard { primary, replica: replicas.next() });
        let cluster = Self { shards: shards.collect() };
        for Shard { primary, replica } in &cluster.shards {
            let Some(replica) = replica else { continue };
            let replicate = format!("CLUSTER REPLICATE {}", primary.command("CLUSTER MYID").await);
            until(async || replica.try_command(&replicate).await.is_ok()).await;
        }
        for node in cluster.nodes() {
            until(async || node.command("CLUSTER INFO").await.contains("cluster_state:ok")).await;
        }
        for Shard { primary, replica } in &cluster.shards {
            if let Some(replica) = replica {
                replica.catch_up(primary).await;
            }
        }
        cluster
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Redis> {
        self.shards.iter().flat_map(|shard| std::iter::once(&shard.primary).chain(&shard.replica))
    }

    /// The primaries, as `RedisStore::connect_cluster` takes them.
    pub fn urls(&self) -> Vec<String> {
        self.shards.iter().map(|shard| shard.primary.url()).collect()
    }

    /// The index of the shard that holds a key, which is given with its prefix.
    pub async fn shard_of(&self, key: &str) -> usize {
        for (index, shard) in self.shards.iter().enumerate() {
            if shard.primary.try_command(&format!("EXISTS {key}")).await.is_ok() {
                return index;
            }
        }
        panic!("no shard serves {key}");
    }

    /// The name in Redis of a record's log, which has a hash tag before it.
    pub async fn name_of_log(&self, key: &str) -> String {
        let mut names = String::new();
        for shard in &self.shards {
            names += &shard.primary.command(&format!("KEYS *log:{key}")).await;
        }
        names.trim().into()
    }

    /// The shard's replica gets everything so far, and nothing more.
    pub async fn lag(&self, shard: usize) {
        let Shard { primary, replica } = &self.shards[shard];
        replica.as_ref().expect("the shard has no replica").lag_behind(primary).await;
    }

    /// Kills the shard's primary and promotes its replica, which loses whatever was written since
    /// [`lag`](Self::lag). The shard then has no replica.
    pub async fn fail_over(&mut self, shard: usize) {
        let Shard { primary, replica } = &mut self.shards[shard];
        let dead = primary.command("CLUSTER MYID").await;
        *primary = replica.take().expect("the shard has no replica");
        primary.command("CLUSTER FAILOVER TAKEOVER").await;
        for node in self.nodes() {
            until(async || !node.command("CLUSTER SLOTS").await.contains(&dead)).await;
        }
    }

    /// Moves a key to the next shard and leaves its slot half migrated, so that a command on it is
    /// answered with `ASK`. Returns that shard's index.
    pub async fn begin_migration(&self, key: &str) -> usize {
        let from = self.shard_of(key).await;
        let to = (from + 1) % self.shards.len();
        let (source, target) = (&self.shards[from].primary, &self.shards[to].primary);
        let slot = source.command(&format!("CLUSTER KEYSLOT {key}")).await;
        target.command(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", source.command("CLUSTER MYID").await)).await;
        source.command(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", target.command("CLUSTER MYID").await)).await;
        source.command(&format!("MIGRATE 127.0.0.1 {} {key} 0 5000", target.port)).await;
        to
    }

    /// Gives the key's slot and the rest of its keys to the shard `to`, so that the old one answers with `MOVED`.
    pub async fn finish_migration(&self, key: &str, to: usize) {
        let target = &self.shards[to].primary;
        let (slot, id) =
            (target.command(&format!("CLUSTER KEYSLOT {key}")).await, target.command("CLUSTER MYID").await);
        let source = &self.shards[(to + self.shards.len() - 1) % self.shards.len()].primary;
        for left in source.command(&format!("CLUSTER GETKEYSINSLOT {slot} 10000")).await.lines() {
            source.command(&format!("MIGRATE 127.0.0.1 {} {left} 0 5000", target.port)).await;
        }
        for shard in self.shards.iter().cycle().skip(to).take(self.shards.len()) {
            shard.primary.command(&format!("CLUSTER SETSLOT {slot} NODE {id}")).await;
        }
    }
}
