//! The arguments and the replies of the operations in `records.lua`.

use redis::{Cmd, Value};

use super::{
    failure::Failure,
    header::Header,
    layout::{Place, Space},
    plan::Plan,
    request::{LARGE, Request, parse},
    topology::Topology,
};
use crate::{
    Bytes, Cursor, Epoch, Found, Hit, Moment, Record, Search, StoreError, Version, Write, WriteOutcome,
    numbers::{self, saturated},
};

/// The script has cleared away some expired records, and cannot answer until it has cleared the rest.
const AGAIN: Value = Value::Int(-1);

/// Runs an operation at most once. `reply_size` is how large its reply is known to be.
async fn run(
    topology: &Topology,
    (name, space): (&'static str, &Space),
    reply_size: usize,
    arguments: impl Fn(&mut Cmd),
) -> Result<(Moment, Value), Failure> {
    let mut sends_source = false;
    loop {
        let mut command = Cmd::with_capacity(12, 1000);
        arguments(&mut command);
        let request = Request::operation(name, space, command, reply_size, sends_source);
        let (time, epoch, reply): (i64, String, Value) = match topology.send(space.as_str(), request).await {
            // Sending the source also caches the script, on exactly the node that lacked it.
            Err(failure) if failure.code() == Some("NOSCRIPT") && !sends_source => {
                sends_source = true;
                continue;
            }
            reply => parse(reply?)?,
        };
        if reply != AGAIN {
            let epoch = u128::from_str_radix(&epoch, 16).ok().map(Epoch::new);
            return Ok((Moment::new(numbers::time(time), epoch), reply));
        }
    }
}

/// Runs an operation whose reply can have any size. The script answers a large one with only that size, and the whole
/// operation is made again as a transfer.
async fn fetch(
    topology: &Topology,
    operation: (&'static str, &Space),
    arguments: impl Fn(&mut Cmd),
) -> Result<(Moment, Value), Failure> {
    match run(topology, operation, 0, |command| arguments(command.arg(LARGE))).await? {
        (_, Value::Int(size)) => {
            Box::pin(run(topology, operation, size as usize, |command| arguments(command.arg(0)))).await
        }
        reply => Ok(reply),
    }
}

fn damaged(key: &str) -> StoreError {
    StoreError::lasting(format!("Redis holds something under {key:?} that is no record of this version of mrtr"))
}

/// The script gives no bytes for a header that is absent.
fn header(bytes: Vec<u8>, now: Moment, key: &str) -> Result<Option<Header>, StoreError> {
    (!bytes.is_empty()).then(|| Header::read(bytes.into(), now.time()).ok_or_else(|| damaged(key))).transpose()
}

pub async fn read(topology: &Topology, place: &Place, from: u64) -> Result<Record, StoreError> {
    let arguments = |command: &mut Cmd| _ = command.arg(&place.log).arg(&place.header).arg(saturated(from));
    let (now, reply) = fetch(topology, ("read", &place.space), arguments).await?;
    let (len, log_ttl, mut values): (u64, i64, Vec<Vec<u8>>) = parse(reply)?;
    let record = match header(values.pop().unwrap_or_default(), now, &place.header)? {
        Some(header) if len > 0 || header.card.is_some() => {
            Record::new(now, header.version(len), Some(header.written_at)).with_card(header.card)
        }
        _ => Record::new(now, Version::new(len, 0), None),
    };
    let log_ttl = (log_ttl >= 0).then(|| numbers::duration(log_ttl));
    Ok(record.with_log(values.into_iter().map(Bytes::from).collect(), log_ttl))
}

pub async fn write(
    topology: &Topology,
    (key, place): (&str, &Place),
    write: &Write,
) -> Result<(WriteOutcome, Moment), StoreError> {
    let nonce = numbers::new_nonce();
    let basis = write.expected_version().cloned().unwrap_or(Version::ABSENT);
    let mut plan = Plan { key, place, write, body: Header::body(write, nonce), basis };
    loop {
        match run(topology, ("write", &place.space), 0, |command| plan.add_to(command)).await? {
            // Nothing was written, since the record has other labels than the plan took it to have.
            (now, Value::BulkString(bytes)) => {
                plan.basis = header(bytes, now, key)?.map_or(Version::ABSENT, |header| header.version(0));
            }
            (now, code) => {
                let version = write.new_version(nonce).with_labels(write.labels());
                return Ok((numbers::outcome(parse(code)?, version), now));
            }
        }
    }
}

pub async fn find(topology: &Topology, space: &Space, search: &Search) -> Result<Found, StoreError> {
    let range = search.range();
    let arguments = |command: &mut Cmd| {
        command.arg(search.label());
        command.arg(range.start.rank()).arg(range.start.key()).arg(range.end.rank()).arg(range.end.key());
        command.arg(search.is_descending()).arg(search.to_fetch());
    };
    let (now, reply) = fetch(topology, ("find", space), arguments).await?;
    let (total, lens, found): (u64, Vec<u64>, Vec<Vec<u8>>) = parse(reply)?;
    let (mut found, mut hits) = (found.into_iter(), Vec::new());
    for len in lens {
        let key = String::from_utf8(found.next().unwrap_or_default()).map_err(StoreError::lasting)?;
        let hit = Header::read(found.next().unwrap_or_default().into(), now.time()).and_then(|header| {
            let (version, card) = (header.version(len), header.card?);
            let rank = card.labels.iter().find(|label| label.name() == search.label())?.rank;
            Some(Hit::new(Cursor::new(rank, &*key), card.value, version, header.written_at, now))
        });
        hits.push(hit.ok_or_else(|| damaged(&key))?);
    }
    if search.is_descending() {
        hits.reverse();
    }
    Ok(Found::new(search, hits, total, now))
}
