//! A command, with what decides which connection carries it, and the parsing of its reply.

use redis::{Arg, Cmd, FromRedisValue, Value};

use super::failure::Failure;

/// A command or a reply of more bytes than this gets a connection to itself. This many take under
/// 3 ms at 100 Mbit/s.
pub const LARGE: usize = 32 << 10;

#[derive(Clone)]
pub struct Request {
    pub command: Cmd,
    /// The bytes that will cross the link, as far as they are known.
    pub size: usize,
    /// Whether `ASKING` must come just before it, as on a shard that is importing its slot.
    pub asking: bool,
}

impl Request {
    pub fn new(command: Cmd) -> Self {
        let size = command.args_iter().map(|argument| if let Arg::Simple(bytes) = argument { bytes.len() } else { 0 });
        let size = size.sum();
        Self::of_size(command, size)
    }

    pub fn of_size(command: Cmd, size: usize) -> Self {
        Self { command, size, asking: false }
    }

    pub fn is_large(&self) -> bool {
        self.size > LARGE
    }

    /// What to send, in order. The last command's reply is the request's.
    pub fn into_commands(self) -> impl Iterator<Item = Cmd> {
        self.asking.then(|| redis::cmd("ASKING")).into_iter().chain([self.command])
    }
}

pub fn parse<T: FromRedisValue>(reply: Value) -> Result<T, Failure> {
    T::from_redis_value(reply).map_err(|error| Failure::Command(error.into()))
}
