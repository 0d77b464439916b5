//! The Lua scripts, which make each operation atomic and one round trip.
//!
//! Each is run with one key, since some services refuse a script that names none. That key never exists. So a cluster
//! runs no script in a slot that is being migrated, where it would find only some of a record's keys.

use std::sync::LazyLock;

use redis::Cmd;

use super::layout::Space;

macro_rules! script {
    ($($file:literal),+) => {
        concat!(include_str!("info.lua"), $(include_str!($file)),+)
    };
}

pub const RECORDS: &str = script!("labels.lua", "records.lua");
pub const SCAN: &str = script!("scan.lua");
pub const START: &str = script!("start.lua");

/// The start of a command that runs a script, and that caches it on the server.
pub fn eval(source: &str, space: &Space) -> Cmd {
    command(Cmd::new(), "EVAL", source, space)
}

/// The start of a command that runs [`RECORDS`] from the server's cache, with room for so many arguments and bytes.
pub fn cached_records(space: &Space, arguments: usize, bytes: usize) -> Cmd {
    static HASH: LazyLock<String> = LazyLock::new(|| redis::Script::new(RECORDS).get_hash().into());
    command(Cmd::with_capacity(arguments + 8, bytes + 256), "EVALSHA", &HASH, space)
}

fn command(mut command: Cmd, verb: &str, script: &str, space: &Space) -> Cmd {
    command.arg(verb).arg(script).arg(1).arg(space.absent_key());
    command
}
