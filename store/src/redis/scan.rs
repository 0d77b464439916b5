//! A page of one server's keys.

use std::{fmt, str::FromStr};

use redis::Value;

use super::{
    layout::{Layout, Space, literal},
    request::{Request, parse},
    scripts,
};
use crate::{StoreError, keys::PAGE};

/// What a listing looks for.
pub struct Scan<'a> {
    pub layout: &'a Layout,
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
    /// The next step on the server that has `space`.
    pub fn request(&self, space: &Space, from: &Position) -> Request {
        // The store's own names have a record's key after a start of their own.
        let pattern = format!("{}*{}*", literal(&self.layout.prefix), literal(self.prefix));
        let mut command = scripts::eval(scripts::SCAN, space);
        command.arg(from.cursor).arg(&from.epoch).arg(pattern).arg(PAGE);
        Request::new(command)
    }

    /// Gives the keys in a reply, and where to go on unless the server has no more.
    pub fn read(&self, reply: Value) -> Result<(Vec<String>, Option<Position>), StoreError> {
        let (cursor, epoch, names): (u64, String, Vec<Vec<u8>>) = parse(reply)?;
        // A name that is not UTF-8 was written by something else.
        let keys = names.iter().filter_map(|name| self.layout.key_of(str::from_utf8(name).ok()?));
        let keys = keys.filter(|key| key.starts_with(self.prefix)).map(String::from);
        Ok((keys.collect(), (cursor != 0).then_some(Position { cursor, epoch })))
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
