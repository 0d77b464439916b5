//! Redis and Valkey: one server, a [`Sentinel`] group and a [`Cluster`].

mod cluster;
mod sentinel;

use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

pub use self::{
    cluster::{Cluster, Shard},
    sentinel::Sentinel,
};
use crate::{free_port, until};

/// A real server on loopback, killed when this is dropped.
pub struct Redis {
    pub port: u16,
    command: Command,
    process: Child,
    _folder: TempDir,
}

impl Redis {
    pub async fn start(settings: &[&str]) -> Self {
        Self::run("redis-server", &[], settings).await
    }

    /// Each setting is a line of the configuration file.
    pub async fn run(program: &str, flags: &[&str], settings: &[&str]) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let file = folder.path().join("server.conf");
        let durability =
            if flags.is_empty() { "save \"\"\nappendonly yes\nappendfsync no\nrepl-diskless-sync-delay 0" } else { "" };
        std::fs::write(&file, format!("bind 127.0.0.1\nport {port}\n{durability}\n{}\n", settings.join("\n"))).unwrap();
        let mut command = Command::new(program);
        command.arg(file).args(flags).current_dir(&folder).stdout(Stdio::null());
        let process =
            command.spawn().unwrap_or_else(|error| panic!("cannot start {program}; scripts/test installs it: {error}"));
        let mut redis = Self { port, command, process, _folder: folder };
        redis.is_up().await;
        redis
    }

    async fn is_up(&mut self) {
        until(async || {
            assert!(self.process.try_wait().unwrap().is_none(), "the server ended");
            self.try_command("PING").await.map_or_else(|error| error.code() == Some("NOAUTH"), |_| true)
        })
        .await;
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub async fn try_command(&self, words: &str) -> redis::RedisResult<String> {
        let mut connection = redis::Client::open(self.url())?.get_multiplexed_async_connection().await?;
        let reply = redis::Cmd::new().arg(words.split(' ').collect::<Vec<_>>()).query_async(&mut connection).await?;
        Ok(text(reply))
    }

    pub async fn command(&self, words: &str) -> String {
        self.try_command(words).await.unwrap_or_else(|error| panic!("{words}: {error}"))
    }

    pub async fn follow(&self, primary: &Self) {
        self.command(&format!("REPLICAOF 127.0.0.1 {}", primary.port)).await;
        until(async || self.command("INFO replication").await.contains("master_link_status:up")).await;
    }

    /// One field of `INFO`, or nothing if the server has no such field.
    pub async fn info(&self, field: &str) -> String {
        let info = self.command("INFO").await;
        info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap_or_default().into()
    }

    /// Waits until this replica has all that its primary has.
    pub async fn catch_up(&self, primary: &Self) {
        until(async || self.info("master_link_status").await == "up").await;
        let written: u64 = primary.info("master_repl_offset").await.parse().unwrap();
        until(async || self.info("master_repl_offset").await.parse::<u64>().unwrap() >= written).await;
    }

    /// This replica gets all that its primary has now, and nothing more. The primary goes on
    /// acknowledging writes.
    pub async fn lag_behind(&self, primary: &Self) {
        self.catch_up(primary).await;
        // Sentinel and Cluster choose where a replica connects, so a proxy cannot be put in its way.
        // It is given a user that the primary does not know instead.
        self.command("CONFIG SET masteruser nobody masterauth nothing").await;
        primary.command("CLIENT KILL TYPE replica").await;
        until(async || self.info("master_link_status").await == "down").await;
    }

    /// Lets a server that was made to lag replicate again.
    pub async fn stop_lagging(&self) {
        // The two empty words are the settings' values.
        self.command("CONFIG SET masteruser  masterauth ").await;
    }

    /// The server goes silent for good: its port still accepts connections, and nothing answers.
    pub fn freeze(&self) {
        let stop = format!("kill -STOP {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &stop]).status().unwrap().success());
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub async fn restart(&mut self) {
        self.process = self.command.spawn().unwrap();
        self.is_up().await;
    }
}

fn text(reply: redis::Value) -> String {
    match reply {
        redis::Value::Array(items) => items.into_iter().map(text).collect::<Vec<_>>().join("\n"),
        scalar => redis::from_redis_value(scalar).unwrap_or_default(),
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
