//! The arguments and the replies of the operations in `records.lua`.

use std::time::Duration;

use bytes::BufMut;
use redis::{Cmd, Value};

use super::{
    failure::Failure,
    header::{Header, put_long, put_short},
    layout::{Place, Space},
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
        let mut command = Cmd::with_capacity(8, 1024);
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

pub async fn read(topology: &Topology, place: &Place, from: u64) -> Result<Record, StoreError> {
    let arguments = |command: &mut Cmd| _ = command.arg(&place.log).arg(&place.header).arg(saturated(from));
    let (now, reply) = fetch(topology, ("read", &place.space), arguments).await?;
    let (len, log_ttl, mut values): (u64, i64, Vec<Vec<u8>>) = parse(reply)?;
    let header = values.pop().filter(|header| !header.is_empty());
    let header = header.map(|bytes| Header::read(bytes.into(), now.time()).ok_or_else(|| damaged(&place.header)));
    let record = match header.transpose()? {
        Some(Header { written_at, nonce, card }) if len > 0 || card.is_some() => {
            Record::new(now, Version::new(len, nonce), Some(written_at)).with_card(card)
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
    let (terms, body) = (terms(write), if write.removes() { Vec::new() } else { Header::body(write, nonce) });
    let arguments = |command: &mut Cmd| {
        command.arg(&terms).arg(&place.log).arg(&place.header).arg(key).arg(&body);
        write.entries().iter().for_each(|entry| _ = command.arg(&entry[..]));
    };
    let (now, code) = run(topology, ("write", &place.space), 0, arguments).await?;
    Ok((numbers::outcome(parse(code)?, write.new_version(nonce)), now))
}

/// A write's conditions, position and expiries. They are one argument, since each costs Redis several allocations.
fn terms(write: &Write) -> Vec<u8> {
    let mut terms = Vec::with_capacity(192);
    put_short(&mut terms, write.epoch().map(|epoch| format!("{:032x}", epoch.get())).unwrap_or_default());
    terms.put_f64_le(write.expected_len().map_or(-1.0, |len| len as f64));
    put_short(&mut terms, write.expected_nonce().map(u64::to_le_bytes).as_ref().map_or(&[][..], |nonce| nonce));
    terms.put_f64_le(write.deadline().map_or(f64::INFINITY, |deadline| numbers::unix_ms(deadline) as f64));
    put_long(&mut terms, |limits| {
        for limit in write.limits() {
            put_short(limits, limit.label());
            limits.put_f64_le(limit.fewer_than() as f64);
        }
    });
    terms.put_f64_le(write.position() as f64);
    // Redis refuses a time to live of 0.
    let text = |ttl: Option<Duration>| ttl.map(|ttl| numbers::ttl_ms(ttl).max(1).to_string()).unwrap_or_default();
    put_short(&mut terms, text(write.log_ttl()));
    put_short(&mut terms, text(write.record_ttl()));
    terms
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
            let card = header.card?;
            let rank = card.labels.iter().find(|label| label.name() == search.label())?.rank;
            Some(Hit::new(
                Cursor::new(rank, &*key),
                card.value,
                Version::new(len, header.nonce),
                header.written_at,
                now,
            ))
        });
        hits.push(hit.ok_or_else(|| damaged(&key))?);
    }
    if search.is_descending() {
        hits.reverse();
    }
    Ok(Found::new(search, hits, total, now))
}
