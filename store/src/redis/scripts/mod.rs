//! The Lua scripts, which make each operation atomic and one round trip.

use std::sync::LazyLock;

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
    pub source: &'static str,
    pub hash: String,
}

impl Script {
    fn new(source: &'static str) -> Self {
        Self { source, hash: redis::Script::new(source).get_hash().into() }
    }
}
