//! The hash chain of an audit file's lines. Its format is in docs/format.md.

use std::{
    io::{self, BufRead, Write},
    sync::LazyLock,
};

use blake3::Hash;
use regex::bytes::Regex;

/// More than the chain's fields take at the end of a line.
pub const LONGEST_TRAILER: usize = 256;

static TRAILER: LazyLock<Regex> = LazyLock::new(|| {
    let fields = r#","chain":"([0-9a-f]{8})","seq":([0-9]+)(?:,"offset":([0-9]+))?,"prev":"([0-9a-f]{64})""#;
    Regex::new(&format!(r#"{fields}(,"(hash|mac)":"([0-9a-f]{{64}})"\}})\n?\z"#)).expect("the pattern is valid")
});

/// What a chain's hashes are made under, if anything.
#[derive(Clone, Copy, Default)]
pub struct Key(Option<[u8; 32]>);

impl Key {
    pub fn of(secret: &str) -> io::Result<Self> {
        match secret.trim() {
            secret if secret.len() >= 32 => Ok(Self(Some(blake3::derive_key("mrtr audit chain 1", secret.as_bytes())))),
            _ => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the audit's key must have at least 32 characters; `openssl rand -hex 32` makes one",
            )),
        }
    }

    fn hash(self, bytes: &[u8]) -> Hash {
        self.0.map_or_else(|| blake3::hash(bytes), |key| blake3::keyed_hash(&key, bytes))
    }
}

/// A line's place in its chain.
#[derive(Clone, Copy)]
pub struct Link {
    pub chain: u32,
    pub seq: u64,
    hash: Hash,
}

struct Trailer {
    link: Link,
    /// On the first chained line of a file, how many bytes are before it.
    offset: Option<u64>,
    prev: Hash,
    is_keyed: bool,
    /// How much of the line the hash covers.
    covered: usize,
}

impl Trailer {
    fn of(line: &[u8]) -> Option<Self> {
        let found = TRAILER.captures_at(line, line.len().saturating_sub(LONGEST_TRAILER))?;
        let text = |group| std::str::from_utf8(found.get(group)?.as_bytes()).ok();
        let (chain, seq) = (u32::from_str_radix(text(1)?, 16).ok()?, text(2)?.parse().ok()?);
        Some(Self {
            link: Link { chain, seq, hash: text(7)?.parse().ok()? },
            offset: text(3).and_then(|offset| offset.parse().ok()),
            prev: text(4)?.parse().ok()?,
            is_keyed: text(6)? == "mac",
            covered: found.get(5)?.start(),
        })
    }
}

impl Link {
    /// What the first line of a new chain follows.
    pub fn start() -> Self {
        Self { chain: uuid::Uuid::new_v4().as_fields().0, seq: 0, hash: [0; 32].into() }
    }

    /// The link of the line that these bytes end with.
    pub fn at_end_of(bytes: &[u8]) -> Option<Self> {
        Trailer::of(bytes).map(|trailer| trailer.link)
    }

    /// Writes the next line, of a record as JSON, and moves on to that.
    pub fn extend(&mut self, lines: &mut Vec<u8>, record: &[u8], offset: Option<u64>, key: Key) {
        let (start, offset) = (lines.len(), offset.map(|offset| format!(r#","offset":{offset}"#)).unwrap_or_default());
        lines.extend(record.strip_suffix(b"}").expect("a record is an object"));
        self.seq = self.seq.saturating_add(1);
        let Self { chain, seq, hash: prev } = *self;
        _ = write!(lines, r#","chain":"{chain:08x}","seq":{seq}{offset},"prev":"{prev}""#);
        self.hash = key.hash(&lines[start..]);
        _ = writeln!(lines, r#","{}":"{}"}}"#, if key.0.is_some() { "mac" } else { "hash" }, self.hash);
    }
}

/// Checks the chains of audit files, for `mrtr audit --verify`.
#[doc(hidden)]
#[derive(Default)]
#[expect(missing_debug_implementations, reason = "it holds a key")]
pub struct Verifier {
    key: Key,
    spans: Vec<Span>,
    /// What has been passed over, in words.
    pub remarks: Vec<String>,
}

/// One file's part of a chain.
struct Span {
    file: String,
    first_line: u64,
    /// The link that its first line follows, and that of its last.
    after: Link,
    last: Link,
}

#[doc(hidden)]
#[derive(Debug, thiserror::Error)]
pub enum Unverified {
    #[error("{file}:{line}: {why}")]
    Broken { file: String, line: u64, why: String },
    #[error("{0} is chained under a key")]
    NeedsKey(String),
    #[error("{0} cannot be read: {1}")]
    Unreadable(String, io::Error),
}

/// Why a line that says it follows `claimed` cannot follow `actual`.
fn gap(actual: Link, claimed: Link) -> Option<String> {
    match claimed.seq.checked_sub(actual.seq) {
        _ if claimed.chain != actual.chain => Some("this line is of another chain than the one before it".into()),
        Some(0) => (claimed.hash != actual.hash).then(|| "the line before this one has been replaced".into()),
        Some(1) => Some("a line is missing before this one".into()),
        Some(missing) => Some(format!("{missing} lines are missing before this one")),
        None => Some("this line is repeated, or out of its place".into()),
    }
}

impl Verifier {
    pub fn with_key(secret: &str) -> io::Result<Self> {
        Ok(Self { key: Key::of(secret)?, ..Self::default() })
    }

    /// Checks one file by itself.
    pub fn read(&mut self, file: &str, lines: impl BufRead) -> Result<(), Unverified> {
        let broken = |line, why: &str| Err(Unverified::Broken { file: file.into(), line, why: why.into() });
        let (mut span, mut offset, mut unchained) = (None::<Span>, 0, 0);
        for (line, number) in lines.split(b'\n').zip(1..) {
            let line = line.map_err(|error| Unverified::Unreadable(file.into(), error))?;
            let at = offset;
            offset += line.len() as u64 + 1;
            let Some(Trailer { link, prev, is_keyed, covered, offset: claimed }) = Trailer::of(&line) else {
                match serde_json::from_slice::<serde::de::IgnoredAny>(&line) {
                    _ if span.is_none() => unchained += 1,
                    // If it was ever whole and in the chain, the next line shows that.
                    Err(error) if error.is_eof() => self.remarks.push(format!("{file}:{number} is half a line")),
                    _ => return broken(number, "this line has been changed or added"),
                }
                continue;
            };
            let after = Link { seq: link.seq.saturating_sub(1), hash: prev, ..link };
            match (is_keyed, self.key.0.is_some(), &mut span) {
                (true, false, _) => return Err(Unverified::NeedsKey(file.into())),
                (false, true, _) => return broken(number, "this line is not under a key"),
                (true, _, None) if self.key.hash(&line[..covered]) != link.hash => {
                    return broken(number, "this line has been changed, or the key is another");
                }
                _ if self.key.hash(&line[..covered]) != link.hash => {
                    return broken(number, "this line has been changed");
                }
                (.., Some(span)) if let Some(why) = gap(span.last, after) => return broken(number, &why),
                (.., Some(span)) => span.last = link,
                _ if claimed != Some(at) => {
                    return broken(number, "what came before this line has been changed or removed");
                }
                _ => span = Some(Span { file: file.into(), first_line: number, after, last: link }),
            }
        }
        if unchained > 0 && span.is_none() && self.key.0.is_some() {
            return broken(1, "this file has no chain");
        }
        self.remarks
            .extend((unchained > 0).then(|| format!("{file} starts with {unchained} lines that have no chain")));
        self.spans.extend(span);
        Ok(())
    }

    /// Checks that the files of each chain follow one another, and returns a sentence about each.
    pub fn finish(&mut self) -> Result<Vec<String>, Unverified> {
        self.spans.sort_by_key(|span| (span.last.chain, span.after.seq));
        self.spans.dedup_by_key(|span| span.last.hash);
        let chains = self.spans.chunk_by(|left, right| left.last.chain == right.last.chain).map(|spans| {
            for (earlier, Span { file, first_line, after, .. }) in spans.iter().zip(&spans[1..]) {
                if let Some(why) = gap(earlier.last, *after) {
                    return Err(Unverified::Broken { file: file.clone(), line: *first_line, why });
                }
            }
            let (first, Link { chain, seq, hash }) = (spans[0].after.seq + 1, spans[spans.len() - 1].last);
            Ok(format!("The chain {chain:08x} is whole from {first} to {seq}. Its last hash is {hash}."))
        });
        chains.collect()
    }
}
