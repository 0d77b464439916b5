//! A page of one server's keys.

use std::{fmt, str::FromStr};

use redis::Value;

use super::{
    node::Node,
    request::{Request, parse},
    scripts,
};
use crate::{Keys, StoreError, keys::PAGE};

const NOT_ALLOWED: &str = "Redis does not allow SCAN, so the store cannot list its keys. Allow `+scan` in the ACL";

/// What a listing looks for.
pub struct Scan<'a> {
    pub store_prefix: &'a str,
    pub prefix: &'a str,
}

/// How far a server has been scanned. The default is the start.
#[derive(Default)]
pub struct Position {
    cursor: u64,
    /// The epoch that gave the cursor, as the scripts spell it.
    epoch: String,
}

impl Scan<'_> {
    /// A page of a store that has only this server.
    pub async fn page(&self, node: &Node, cursor: Option<&str>) -> Result<Keys, StoreError> {
        let position = cursor.map(str::parse).transpose()?.unwrap_or_default();
        let (keys, next) = self.read(node.send(self.request(&position)).await?)?;
        Ok(Keys::new(keys, next.map(|next| next.to_string())))
    }

    pub fn request(&self, from: &Position) -> Request {
        let mut command = redis::cmd("EVAL");
        command.arg(scripts::SCAN).arg(0).arg(from.cursor).arg(&from.epoch).arg(self.pattern()).arg(PAGE);
        Request::new(command)
    }

    /// Gives the keys in a reply, and where to go on unless the server has no more.
    pub fn read(&self, reply: Value) -> Result<(Vec<String>, Option<Position>), StoreError> {
        let step: Option<(u64, String, Vec<Vec<u8>>)> = parse(reply)?;
        let (cursor, epoch, keys) = step.ok_or_else(|| StoreError::unsupported(NOT_ALLOWED))?;
        // A key that is not UTF-8 was written by something else.
        let keys = keys.iter().filter_map(|key| str::from_utf8(key).ok()?.strip_prefix(self.store_prefix));
        Ok((keys.map(String::from).collect(), (cursor != 0).then_some(Position { cursor, epoch })))
    }

    fn pattern(&self) -> String {
        let mut pattern = String::new();
        for character in self.store_prefix.chars().chain(self.prefix.chars()) {
            if matches!(character, '*' | '?' | '[' | ']' | '\\') {
                pattern.push('\\');
            }
            pattern.push(character);
        }
        pattern + "*"
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.cursor, self.epoch)
    }
}

impl FromStr for Position {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self, StoreError> {
        let is_epoch = |epoch: &str| matches!(epoch.len(), 0 | 32) && epoch.bytes().all(|b| b.is_ascii_hexdigit());
        let (cursor, epoch) =
            text.split_once('-').filter(|(_, epoch)| is_epoch(epoch)).ok_or_else(StoreError::bad_cursor)?;
        Ok(Self { cursor: cursor.parse().map_err(|_| StoreError::bad_cursor())?, epoch: epoch.into() })
    }
}
