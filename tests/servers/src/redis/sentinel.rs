use super::Redis;
use crate::until;

/// A primary, its replica and one sentinel, which fails over only when it is told to.
pub struct Sentinel {
    pub primary: Redis,
    pub replica: Redis,
    pub sentinel: Redis,
}

impl Sentinel {
    /// The service, as `RedisStore::connect_sentinel` takes it.
    pub const SERVICE_URL: &str = "redis://main";

    pub async fn start() -> Self {
        let (primary, replica) = (Redis::start(&[]).await, Redis::start(&[]).await);
        replica.follow(&primary).await;
        let sentinel = Self::watching(primary.port).await;
        until(async || sentinel.command("SENTINEL REPLICAS main").await.contains("master-link-status\nok")).await;
        Self { primary, replica, sentinel }
    }

    /// A sentinel alone, which names whatever listens on `port` as the service's primary.
    pub async fn watching(port: u16) -> Redis {
        // A sentinel refuses to promote a replica that has lagged for ten times this long.
        let settings = format!("sentinel monitor main 127.0.0.1 {port} 1\nsentinel down-after-milliseconds main 60000");
        Redis::run("redis-server", &["--sentinel"], &[&settings]).await
    }

    /// The sentinels, as `RedisStore::connect_sentinel` takes them.
    pub fn urls(&self) -> [String; 1] {
        [self.sentinel.url()]
    }

    /// The replica gets everything so far, and nothing more.
    pub async fn lag(&self) {
        self.replica.lag_behind(&self.primary).await;
    }

    /// Kills the primary and promotes the replica, which loses whatever was written since
    /// [`lag`](Self::lag). The dead server is then in `replica`.
    pub async fn fail_over(&mut self) {
        self.primary.kill();
        self.switch_over().await;
    }

    /// A planned failover: the old primary stays up, and takes writes for several seconds more.
    pub async fn switch_over(&mut self) {
        until(async || self.sentinel.try_command("SENTINEL FAILOVER main").await.is_ok()).await;
        let promoted = format!("\nport\n{}\n", self.replica.port);
        until(async || self.sentinel.command("SENTINEL MASTER main").await.contains(&promoted)).await;
        std::mem::swap(&mut self.primary, &mut self.replica);
        self.primary.stop_lagging().await;
    }
}
