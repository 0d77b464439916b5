//! Texts and arguments that are cut to a size, and say what is missing.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use serde_json::Value;

use super::{Digest, Hasher, text};

/// The fewest bytes that a text can be cut to.
pub const SHORTEST: usize = 100;

pub fn printable(digest: &Digest) -> String {
    BASE64.encode(digest)
}

/// The text in at most `most` bytes, which include how much was cut and the digest of that.
pub fn shortened(text: &str, most: usize) -> String {
    const NOTICE: usize = 64;
    if text.len() <= most {
        return text.into();
    }
    let (start, rest) = text.split_at(text.floor_char_boundary(most - NOTICE));
    format!("{start}… ({} more bytes, digest {})", rest.len(), printable(&Hasher::new("cut").part(rest).finish()))
}

/// The arguments in at most `most` bytes. They stay JSON: a long argument becomes a text that is cut, and if that is
/// not enough, all of it becomes one text that is cut.
pub fn shortened_arguments(arguments: String, most: usize) -> String {
    if arguments.len() <= most {
        return arguments;
    }
    let mut members: serde_json::Map<_, Value> = serde_json::from_str(&arguments).unwrap_or_default();
    let share = (most * 3 / 4 / members.len().max(1)).max(SHORTEST);
    for member in members.values_mut() {
        let whole = member.as_str().map_or_else(|| text(member), Into::into);
        if whole.len() > share {
            *member = shortened(&whole, share).into();
        }
    }
    Some(text(&members))
        .filter(|text| text.len() <= most && !members.is_empty())
        .unwrap_or_else(|| text(&shortened(&arguments, (most / 2).max(SHORTEST))))
}
