//! Finds the parts of a JSON text that is known to be valid.
//!
//! serde_json checks every byte each time that it passes over a value. A relayed message is passed over a dozen times,
//! which took a third of the proxy's time.

use std::ops::Range;

/// The ranges of an array's items, or of an object's keys and values by turns. Any other value has none.
pub fn parts(json: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = json.as_bytes();
    let mut at = if matches!(bytes.first(), Some(b'{' | b'[')) { 1 } else { bytes.len() };
    std::iter::from_fn(move || {
        let start =
            at + bytes[at..].iter().position(|byte| !byte.is_ascii_whitespace() && !matches!(byte, b',' | b':'))?;
        at = match bytes[start] {
            b'}' | b']' => return None,
            b'"' => end_of_string(bytes, start),
            b'{' | b'[' => end_of_container(bytes, start),
            _ => start + bytes[start..].iter().position(|byte| byte.is_ascii_whitespace() || b",}]".contains(byte))?,
        };
        Some(start..at)
    })
}

/// The position after the string that begins at `start`, or the text's length if that is not closed.
pub fn end_of_string(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(found) = memchr::memchr(b'"', &bytes[at..]) {
        let backslashes = bytes[at..at + found].iter().rev().take_while(|byte| **byte == b'\\').count();
        at += found + 1;
        if backslashes % 2 == 0 {
            return at;
        }
    }
    bytes.len()
}

fn end_of_container(bytes: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start, 0_usize);
    loop {
        match bytes[at] {
            b'"' => at = end_of_string(bytes, at) - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;

    fn value(random: &mut fastrand::Rng, depth: u8) -> String {
        const SCALARS: &[&str] =
            &["null", "true", "-0.10e+400", "7", r#""""#, r#""\\""#, r#""\"],:{é""#, r#""\\\"\ud83d""#];
        let space = |random: &mut fastrand::Rng| random.choice(["", "", " ", "\r\n\t"]).unwrap();
        let kind = random.u8(..if depth == 0 { 1 } else { 3 });
        let mut part = |_| {
            let key = if kind == 2 {
                format!("{}{}:", random.choice(&SCALARS[4..]).unwrap(), space(random))
            } else {
                String::new()
            };
            format!("{}{key}{}{}{}", space(random), space(random), value(random, depth - 1), space(random))
        };
        match kind {
            0 => (*random.choice(SCALARS).unwrap()).into(),
            1 => format!("[{}]", (0..depth).map(&mut part).skip(1).collect::<Vec<_>>().join(",")),
            _ => format!("{{{} }}", (0..depth).map(&mut part).skip(1).collect::<Vec<_>>().join(",")),
        }
    }

    #[test]
    fn it_finds_what_serde_json_finds() {
        for seed in 0..2000 {
            let json = value(&mut fastrand::Rng::with_seed(seed), 4);
            let found: Vec<_> = parts(&json).map(|part| &json[part]).collect();
            if json.starts_with('{') {
                // The same text as an array, since a key is a value too.
                let mut array = format!("[{}]", &json[1..json.len() - 1]).into_bytes();
                let colons = parts(&json).step_by(2).map(|key| key.end + json[key.end..].find(':').unwrap());
                colons.for_each(|colon| array[colon] = b',');
                let wanted: Vec<&RawValue> = serde_json::from_slice(&array).unwrap();
                assert_eq!(found, wanted.iter().map(|part| part.get()).collect::<Vec<_>>(), "{json}");
            } else {
                let wanted: Vec<&RawValue> = serde_json::from_str(&json).unwrap_or_default();
                assert_eq!(found, wanted.iter().map(|part| part.get()).collect::<Vec<_>>(), "{json}");
            }
        }
    }
}
