//! What replicas share: a store on a real server or in a file, and the folder of the testbed's effects.

use std::{collections::HashSet, fs, path::PathBuf, process::Command};

use mrtr::store::{AnyStore, Store};
use tempfile::TempDir;

use super::*;

/// Each name is also its token.
pub const CALLERS: [&str; 2] = ["ada", "dan"];
/// The console's visitors, and the group of each.
pub const STAFF: [(&str, &str); 3] = [("bea", "finance"), ("cal", "finance"), ("olga", "operator")];

#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    Old,
    New,
}

pub struct Site {
    pub store_url: String,
    pub encryption_key: Option<String>,
    /// The URL of the server that the replicas are proxies of. With none, they are testbeds.
    upstream: Option<String>,
    /// What the replicas reach the store through, if it is one server.
    link: Option<Proxy>,
    /// The same store, with nothing in the way.
    direct_url: String,
    folder: TempDir,
    _home: Box<dyn Send>,
}

impl Site {
    fn new(url: String, home: impl Send + 'static) -> Self {
        let (folder, _home) = (tempfile::tempdir().unwrap(), Box::new(home));
        Self {
            store_url: url.clone(),
            encryption_key: None,
            upstream: None,
            link: None,
            direct_url: url,
            folder,
            _home,
        }
    }

    pub async fn redis() -> Self {
        let redis = Redis::start(&[]).await;
        let link = Proxy::to(redis.port).await;
        Self { store_url: link.url.clone(), link: Some(link), ..Self::new(redis.url(), redis) }
    }

    pub async fn cluster() -> Self {
        let cluster = Cluster::start().await;
        Self::new(format!("redis+cluster://{}", cluster.urls().join(",").replace("redis://", "")), cluster)
    }

    pub async fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::new(format!("sqlite://{}", folder.path().join("calls.db").display()), folder)
    }

    pub async fn postgres() -> Self {
        let postgres = Postgres::start(&[]).await;
        let link = Proxy::to(postgres.port).await;
        Self { store_url: Postgres::url_at(link.port), link: Some(link), ..Self::new(postgres.url(), postgres) }
    }

    pub async fn encrypted() -> Self {
        Self { encryption_key: Some("1".repeat(64)), ..Self::redis().await }
    }

    pub fn with_upstream(self, url: String) -> Self {
        Self { upstream: Some(url), ..self }
    }

    /// Does nothing to a cluster or a file, which have no link.
    pub fn throttle(&self, bytes_per_second: f64) {
        if let Some(link) = &self.link {
            link.throttle(bytes_per_second);
        }
    }

    pub async fn old_keys(&self) -> OldKeys {
        OldKeys(store::open(&self.direct_url).await.unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn effects(&self, id: &str) -> Vec<String> {
        fs::read_to_string(self.path(&format!("{id}.log"))).unwrap_or_default().lines().map(Into::into).collect()
    }

    pub async fn has_effects(&self, id: &str, count: usize) {
        until(async || self.effects(id).len() >= count).await;
    }

    pub async fn start(&self, release: Release) -> Replica {
        self.launch(release, free_port(), &[]).serving().await
    }

    /// Does not wait for the replica to serve.
    pub fn launch(&self, release: Release, port: u16, flags: &[&str]) -> Replica {
        let address = format!("127.0.0.1:{port}");
        let mut command = match &self.upstream {
            Some(upstream) => proxy::command(self, release, &address, upstream),
            None => self.testbed(release, &address),
        };
        Replica::spawn(command.args(flags), port)
    }

    fn testbed(&self, release: Release, address: &str) -> Command {
        let mut command = Command::new(match release {
            Release::Old => built("../released/testbed"),
            Release::New => example("testbed"),
        });
        command.args(["--listen", address, "--store", &self.store_url]).arg("--dir").arg(self.folder.path());
        command.arg(format!("--lease-ms={}", SHORT_LEASE.as_millis()));
        command.args(self.encryption_key.iter().map(|key| format!("--key={key}")));
        let names = CALLERS.into_iter().chain(STAFF.map(|(name, _)| name));
        command.args(names.map(|name| format!("--token={name}={name}")));
        command.args(STAFF.map(|(name, group)| format!("--role={name}={group}")));
        command
    }
}

/// Watches the keys under which format 1 kept calls.
pub struct OldKeys(AnyStore);

impl OldKeys {
    pub async fn count(&self) -> usize {
        let (mut keys, mut cursor) = (HashSet::new(), None);
        loop {
            let page = self.0.list("call:", cursor.as_deref()).await.unwrap();
            keys.extend(page.keys().iter().cloned());
            cursor = page.next().map(String::from);
            if cursor.is_none() {
                return keys.len();
            }
        }
    }
}
