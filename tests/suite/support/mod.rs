//! One harness: a small world, a server over it, and any store.

mod people;
mod programs;
mod spy;
mod trail;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use mrtr::store::{Bus, Encrypted, Store};
pub use mrtr::*;
pub use mrtr_testing::{Answer, Client, Crash, Fault, Fleet, Round};
use parking_lot::Mutex;
pub use schemars::JsonSchema;
pub use serde::{Deserialize, Serialize};
pub use serde_json::{Value, json};
pub use test_servers::{
    Logs, Traces, free_port,
    postgres::Postgres,
    proxy::Proxy,
    redis::{Cluster, Redis, Sentinel},
    until,
};
use tokio::sync::Semaphore;

pub use self::{people::*, programs::*, spy::Spy, trail::Trail};

pub const MODERN: ProtocolVersion = ProtocolVersion::V2026_07_28;
pub const LEGACY: ProtocolVersion = ProtocolVersion::V2025_11_25;
pub const OLDEST_ASKABLE: ProtocolVersion = ProtocolVersion::V2025_06_18;
pub const BOTH_ERAS: [ProtocolVersion; 2] = [MODERN, LEGACY];
pub const ASKABLE: [ProtocolVersion; 3] = [MODERN, LEGACY, OLDEST_ASKABLE];
pub const LEASE: Duration = Duration::from_secs(15);
pub const USER_CODE: &str = "user code";
pub const NOTHING: [&str; 0] = [];

/// Makes several tests of each function: one on each store, and one on a runtime with several threads. Call it with
/// parentheses, so that rustfmt looks inside.
macro_rules! on_every_store {
    ($(async fn $name:ident($backend:ident: &Backend) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn test($backend: &Backend) $body

            #[tokio::test]
            async fn on_memory() {
                test(&Backend::memory()).await;
            }

            #[tokio::test]
            async fn on_redis() {
                test(&Backend::redis().await).await;
            }

            #[tokio::test]
            async fn on_sqlite() {
                test(&Backend::sqlite().await).await;
            }

            #[tokio::test]
            async fn on_postgres() {
                test(&Backend::postgres().await).await;
            }

            #[tokio::test]
            async fn encrypted() {
                test(&Backend::encrypted()).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
            async fn on_threads() {
                test(&Backend::memory()).await;
            }
        }
    )*};
}

pub trait StoreAndBus: Store + Bus {}

impl<T: Store + Bus> StoreAndBus for T {}

pub struct Backend {
    pub store: Spy,
    pub world: World,
    /// The server or folder that the store is in.
    _home: Box<dyn Send + Sync>,
}

impl Backend {
    fn new(store: impl StoreAndBus, home: impl Send + Sync + 'static) -> Self {
        Self { store: Spy::new(store), world: World::default(), _home: Box::new(home) }
    }

    pub fn memory() -> Self {
        Self::new(MemoryStore::new(), ())
    }

    pub async fn redis() -> Self {
        let redis = Redis::start(&[]).await;
        Self::new(store_on(&redis).await, redis)
    }

    pub async fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::new(SqliteStore::open(folder.path().join("calls.db")).await.unwrap(), folder)
    }

    pub async fn postgres() -> Self {
        let postgres = Postgres::start(&[]).await;
        Self::new(PostgresStore::connect(postgres.url()).await.unwrap(), postgres)
    }

    pub fn encrypted() -> Self {
        Self::new(Encrypted::new(MemoryStore::new(), "1".repeat(64).parse().unwrap()), ())
    }

    /// Two replicas of the world's server, with more.
    pub fn fleet<'a>(&'a self, extend: impl Fn(ServerBuilder) -> ServerBuilder + Send + Sync + 'a) -> Fleet<'a> {
        Fleet::with_store(2, self.store.clone(), move || extend(self.world.server()))
    }

    pub fn with_tool<'a>(&'a self, tool: impl Fn() -> Tool + Send + Sync + 'a) -> Fleet<'a> {
        self.fleet(move |server| server.tool(tool()))
    }
}

#[derive(Clone)]
pub struct World {
    effects: Arc<Mutex<Vec<String>>>,
    events: Arc<Mutex<Vec<String>>>,
    rows: Arc<AtomicU64>,
    gate: Arc<Semaphore>,
}

impl Default for World {
    fn default() -> Self {
        Self {
            effects: Arc::default(),
            events: Arc::default(),
            rows: Arc::new(10.into()),
            gate: Arc::new(Semaphore::new(0)),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Table {
    pub table: String,
}

pub fn table() -> Value {
    json!({"table": "t"})
}

pub fn none() -> Value {
    json!({})
}

pub async fn approval(State(world): State<World>) -> Result<Elicit<Confirmed>> {
    Ok(match world.rows() {
        0 => Elicit::ready(Confirmed::unasked(())),
        rows => Elicit::confirm(format!("Delete {rows} rows?")),
    })
}

async fn delete(Args(args): Args<Table>, _: Resolve<Confirmed>, State(world): State<World>) -> String {
    world.log(format!("delete {}", args.table));
    format!("deleted {}", world.rows())
}

/// Stops halfway until the world's gate is opened.
async fn slow(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> &'static str {
    world.log("begin");
    world.pass_gate().await;
    world.log(if ctx.is_cancelled() { "end, cancelled" } else { "end" });
    "done"
}

async fn pay(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> Result<&'static str> {
    for name in ["reserve", "charge", "ship"] {
        ctx.step(name, |step| world.act(format!("{name} {}", step.key()))).await?;
    }
    Ok("paid")
}

impl World {
    pub fn server(&self) -> ServerBuilder {
        let events = self.events.clone();
        Server::builder("test", "1.0")
            .state(self.clone())
            .observe(move |event| events.lock().push(format!("{:?}", event.kind())))
            .resolver("approval", approval)
            .tool(Tool::new("echo", || async { "echo" }).read_only(true))
            .tool(Tool::new("delete", delete))
            .tool(Tool::new("slow", slow))
            .tool(Tool::new("pay", pay).resumable())
            .tool(Tool::new("pay_once", pay))
    }

    pub fn log(&self, effect: impl Into<String>) {
        self.effects.lock().push(effect.into());
    }

    /// Logs an effect in the shape that a step wants.
    pub async fn act(&self, effect: impl Into<String>) -> Result<()> {
        self.log(effect);
        Ok(())
    }

    pub fn effects(&self) -> Vec<String> {
        self.effects.lock().clone()
    }

    /// The effects without their keys.
    pub fn steps(&self) -> Vec<String> {
        self.effects().iter().map(|line| line.split(' ').next().unwrap().into()).collect()
    }

    pub fn take_effects(&self) -> Vec<String> {
        std::mem::take(&mut self.effects.lock())
    }

    /// Among the events, so that a test can see what came before or after it.
    pub fn note_user_code(&self) {
        self.events.lock().push(USER_CODE.into());
    }

    pub fn take_events(&self) -> Vec<String> {
        std::mem::take(&mut self.events.lock())
    }

    pub fn rows(&self) -> u64 {
        self.rows.load(Ordering::SeqCst)
    }

    pub fn set_rows(&self, rows: u64) {
        self.rows.store(rows, Ordering::SeqCst);
    }

    pub async fn pass_gate(&self) {
        self.gate.acquire().await.unwrap().forget();
    }

    pub fn open_gate(&self) {
        self.gate.add_permits(1);
    }

    pub async fn has_logged(&self, effect: &str) {
        let (world, effect) = (self.clone(), effect.to_owned());
        until(move || std::future::ready(world.effects().contains(&effect))).await;
    }

    pub async fn has_seen(&self, event: &str, times: usize) {
        until(async || self.events.lock().iter().filter(|seen| *seen == event).count() >= times).await;
    }
}

pub async fn store_on(redis: &Redis) -> RedisStore {
    RedisStore::connect(redis.url()).await.unwrap()
}

pub fn in_background(round: &Round, answer: Answer) -> tokio::task::JoinHandle<Round> {
    let round = round.clone();
    tokio::spawn(async move { round.answer([answer]).await })
}

/// Moves paused time on at one stroke, since a long sleep would play every tick of the wakers. They then get their
/// turn.
pub async fn pass(time: Duration) {
    tokio::time::advance(time - Duration::from_secs(1)).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
}

/// For paused time, in which a wait that would never end takes no time to fail.
pub async fn before_long<T>(waiting: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), waiting).await.expect("it never ended")
}

pub fn names(round: &Round) -> Vec<&str> {
    round.questions().iter().filter_map(|question| question.name()).collect()
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, parts: &[&str]) {
    for part in parts {
        assert!(!text.as_ref().contains(part), "did not expect {part:?} in:\n{}", text.as_ref());
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, parts: &[&str]) {
    for part in parts {
        assert!(text.as_ref().contains(part), "expected {part:?} in:\n{}", text.as_ref());
    }
}

#[track_caller]
pub fn assert_doubt(round: &Round) {
    assert!(round.is_waiting() && round.question().is_confirmation(), "{round:?}");
    assert_has(round.question().message(), &["may already have run, or been refused"]);
}
