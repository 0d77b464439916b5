//! The Lua scripts, which make each operation atomic and one round trip.

use std::sync::LazyLock;

use redis::{Cmd, Value};

use super::{failure::Failure, request::Request, topology::Topology};

macro_rules! script {
    ($file:literal) => {
        concat!(include_str!("info.lua"), include_str!($file))
    };
}

pub static READ: LazyLock<Script> = LazyLock::new(|| Script::new(script!("read.lua")));
pub static APPEND: LazyLock<Script> = LazyLock::new(|| Script::new(script!("append.lua")));
pub static TIME_LEFT: LazyLock<Script> = LazyLock::new(|| Script::new(script!("time_left.lua")));
pub const SCAN: &str = script!("scan.lua");
pub const SETTINGS: &str = script!("settings.lua");

pub struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    fn new(source: &'static str) -> Self {
        Self { source, hash: redis::Script::new(source).get_hash().into() }
    }

    /// Runs on one key. `payload` is the size of the values that are sent, or that will come back.
    pub async fn run(
        &self,
        topology: &Topology,
        key: &str,
        payload: usize,
        arguments: impl Fn(&mut Cmd),
    ) -> Result<Value, Failure> {
        let request = |verb, script: &str| {
            let mut command = Cmd::with_capacity(8, 512);
            arguments(command.arg(verb).arg(script).arg(1).arg(key));
            Request::of_size(command, script.len() + key.len() + payload)
        };
        // A large value goes with the source at once, so that it never has to be sent a second time.
        if payload <= super::request::LARGE {
            match topology.send(key, request("EVALSHA", &self.hash)).await {
                Err(failure) if failure.code() == Some("NOSCRIPT") => {}
                reply => return reply,
            }
        }
        // This also caches the script, on exactly the node that lacked it.
        topology.send(key, request("EVAL", self.source)).await
    }
}
