//! What is sent to a server, with what decides which connection carries it, and the parsing of its reply.

use redis::{Arg, Cmd, FromRedisValue, Value};

use super::{failure::Failure, layout::Space, scripts};

/// A command or a reply of more bytes than this gets a connection to itself. This many take under
/// 3 ms at 100 Mbit/s.
pub const LARGE: usize = 32 << 10;

/// About what the protocol adds to each value.
const FRAMING: usize = 8;

#[derive(Clone)]
pub struct Request {
    /// A whole command, or the arguments of an operation.
    arguments: Cmd,
    operation: Option<Operation>,
    /// The bytes that will cross the link, as far as they are known.
    pub size: usize,
}

/// What makes a request a part of the records' script. Those of one space can share a run of it.
#[derive(Clone)]
struct Operation {
    name: &'static str,
    space: Space,
    sends_source: bool,
}

fn values(command: &Cmd) -> impl Iterator<Item = &[u8]> {
    command.args_iter().filter_map(|argument| if let Arg::Simple(bytes) = argument { Some(bytes) } else { None })
}

impl Request {
    pub fn new(command: Cmd) -> Self {
        Self { size: values(&command).map(|value| value.len() + FRAMING).sum(), arguments: command, operation: None }
    }

    /// An operation of `records.lua`. Its reply is the time, the epoch and the operation's own.
    pub fn operation(name: &'static str, space: &Space, arguments: Cmd, reply_size: usize, sends_source: bool) -> Self {
        let Self { arguments, size, .. } = Self::new(arguments);
        let size = size + reply_size;
        // A large value goes with the source at once, so that it never has to be sent a second time.
        let operation = Operation { name, space: space.clone(), sends_source: sends_source || size > LARGE };
        Self { arguments, size, operation: Some(operation) }
    }

    pub fn is_large(&self) -> bool {
        self.size > LARGE
    }
}

/// One command: any request by itself, or several operations.
pub struct Bundle(Vec<Request>);

impl Bundle {
    pub fn of(request: Request) -> Self {
        Self(vec![request])
    }

    pub fn can_take(&self, request: &Request) -> bool {
        matches!((&self.0[0].operation, &request.operation), (Some(ours), Some(new)) if ours.space == new.space)
    }

    pub fn add(&mut self, request: Request) {
        self.0.push(request);
    }

    pub fn command(&self) -> Cmd {
        let Some(Operation { space, .. }) = &self.0[0].operation else { return self.0[0].arguments.clone() };
        let operations = || self.0.iter().filter_map(|request| Some((request.operation.as_ref()?, &request.arguments)));
        let mut command = match operations().any(|(operation, _)| operation.sends_source) {
            true => scripts::eval(scripts::RECORDS, space),
            false => {
                let arguments = operations().map(|(_, arguments)| arguments.args_iter().len() + 2).sum();
                scripts::cached_records(space, arguments, self.0.iter().map(|request| request.size).sum())
            }
        };
        command.arg(space.as_str());
        for (operation, arguments) in operations() {
            command.arg(operation.name).arg(arguments.args_iter().len());
            values(arguments).for_each(|value| _ = command.arg(value));
        }
        command
    }

    /// Gives each request its part of the command's reply.
    pub fn split(&self, reply: Value) -> Vec<Result<Value, Failure>> {
        let checked = |reply: Value| reply.extract_error().map_err(Failure::Command);
        match reply {
            Value::Array(mut replies) if self.0[0].operation.is_some() && replies.len() == self.0.len() + 2 => {
                let own = replies.split_off(2).into_iter();
                own.map(|own| checked(own).map(|own| Value::Array(replies.iter().cloned().chain([own]).collect())))
                    .collect()
            }
            reply => vec![checked(reply); self.0.len()],
        }
    }
}

pub fn parse<T: FromRedisValue>(reply: Value) -> Result<T, Failure> {
    T::from_redis_value(reply).map_err(|error| Failure::Command(error.into()))
}
