//! Messages made by chance: valid, reshaped, or damaged as text.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{CANCELLED, Params, VERSION, members};

const KEYS: [&str; 10] = ["id", "method", "params", "result", "error", "jsonrpc", "_meta", "name", "message", VERSION];

/// Text that parsers trip over, to put anywhere in a message.
const SPLINTERS: &[&[u8]] = &[
    b"\"",
    b"\\",
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b":",
    b"-",
    b"0",
    b".5",
    b"e999",
    b" ",
    b"\n",
    b"\x0c",
    b"\0",
    b"\xff",
    b"\xf0\x9f",
    b"\xef\xbb\xbf",
    br"\ud83d",
    br"\udc00",
    br"\u00",
    b"null",
    b"99999999999999999999",
    br#""id":1,"#,
    br#""error":{},"#,
    br#""method":"ping","#,
    br#""$serde_json::private::RawValue":"[","#,
];

pub fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn any_text(random: &mut Rng) -> String {
    let pieces = ["a", "1", "\"", "\\", "/", "[", "}", ",", ":", "$", "\n", "\0", "é", "😀"];
    (0..random.u8(..5)).map(|_| pick(random, &pieces)).collect()
}

fn any_value(random: &mut Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 3 } else { 5 }) {
        0 => pick(random, &[json!(null), json!(true), json!(1.5), json!(-1e300), json!(u64::MAX)]),
        1 | 2 => any_id(random),
        3 => (0..random.u8(..4)).map(|_| any_value(random, depth - 1)).collect(),
        _ => any_object(random, depth - 1),
    }
}

/// Its keys are often an envelope's, which must mean nothing further in.
fn any_object(random: &mut Rng, depth: u8) -> Value {
    let key = |random: &mut Rng| if random.bool() { pick(random, &KEYS).into() } else { any_text(random) };
    (0..random.u8(..4)).map(|_| (key(random), any_value(random, depth))).collect()
}

fn any_id(random: &mut Rng) -> Value {
    match random.u8(..5) {
        0 => pick(random, &[i64::MIN, i64::MAX]).into(),
        1 | 2 => random.i8(..).into(),
        _ => any_text(random).into(),
    }
}

pub fn valid_message(random: &mut Rng) -> Value {
    let mut params = json!({"requestId": any_id(random)});
    for (key, _) in members(&Params::default()) {
        if random.u8(..5) == 0 {
            params[key] = any_value(random, 2);
        }
    }
    if random.bool() {
        params["_meta"] = any_object(random, 1);
        params["_meta"][VERSION] = any_text(random).into();
    }
    let (id, method) = (any_id(random), if random.bool() { CANCELLED.into() } else { any_text(random) });
    let mut message = match random.u8(..7) {
        0 => json!({"id": id, "method": method}),
        1 => json!({"method": method, "params": params}),
        2 => json!({"id": id, "result": any_value(random, 3)}),
        3 => json!({"id": random.bool().then_some(id), "error": {"code": 1, "message": any_text(random)}}),
        _ => json!({"id": id, "method": method, "params": params}),
    };
    message["jsonrpc"] = "2.0".into();
    if random.bool() {
        message["unknown"] = any_value(random, 2);
    }
    message
}

fn valid_frame(random: &mut Rng) -> Value {
    match random.u8(..6) {
        0 => (0..random.u8(1..4)).map(|_| valid_message(random)).collect(),
        _ => valid_message(random),
    }
}

/// One of the many texts of a value: its spaces, its escapes and the order of its members are left to chance.
pub fn spell(value: &Value, random: &mut Rng) -> String {
    let space = |random: &mut Rng| pick(random, &["", "", "", " ", "\t\r\n"]);
    let text = match value {
        Value::String(text) if random.u8(..8) == 0 => {
            format!("\"{}\"", text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>())
        }
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(|item| spell(item, random)).collect();
            format!("[{}{}]", space(random), items.join(","))
        }
        Value::Object(members) => {
            let member = |(key, value)| format!("{}:{}", spell(&json!(key), random), spell(value, random));
            let mut members: Vec<_> = members.iter().map(member).collect();
            random.shuffle(&mut members);
            format!("{{{}{}}}", space(random), members.join(","))
        }
        scalar => scalar.to_string(),
    };
    [space(random), &text, space(random)].concat()
}

/// Replaces, removes or adds one member, at any depth.
fn reshape(value: &mut Value, random: &mut Rng) {
    match value {
        Value::Array(items) if !items.is_empty() && random.u8(..8) > 0 => {
            reshape(random.choice(items).unwrap(), random)
        }
        Value::Object(members) if !members.is_empty() && random.u8(..8) > 0 => {
            let key = random.choice(members.keys()).unwrap().clone();
            match random.u8(..5) {
                0 => drop(members.remove(&key)),
                1 => drop(members.insert(pick(random, &KEYS).into(), any_value(random, 1))),
                _ => reshape(&mut members[&key], random),
            }
        }
        _ => *value = any_value(random, 1),
    }
}

fn damage(text: &mut Vec<u8>, random: &mut Rng) {
    // Just after a quote or a brace, a splinter is likeliest to leave the text JSON.
    let openings: Vec<_> = (1..=text.len()).filter(|at| b"\"{".contains(&text[at - 1])).collect();
    let at = random.choice(openings).filter(|_| random.bool()).unwrap_or_else(|| random.usize(..=text.len()));
    let end = text.len().min(at + random.usize(..12));
    let (replaced, new) = match random.u8(..10) {
        0 => (at..text.len(), Vec::new()),
        1 => (at..end, Vec::new()),
        2 => (at..at, text[at..end].to_vec()),
        3 => (at..text.len().min(at + 1), vec![random.u8(..)]),
        4 => {
            let depth = random.usize(120..130);
            (at..at, format!("\"deep\":{}{},", "[".repeat(depth), "]".repeat(depth)).into())
        }
        _ => (at..at, pick(random, SPLINTERS).to_vec()),
    };
    text.splice(replaced, new);
}

pub fn valid_text(random: &mut Rng) -> Vec<u8> {
    spell(&valid_frame(random), random).into()
}

pub fn reshaped_text(random: &mut Rng) -> Vec<u8> {
    let mut frame = valid_frame(random);
    (0..random.u8(1..3)).for_each(|_| reshape(&mut frame, random));
    spell(&frame, random).into()
}

pub fn damaged_text(random: &mut Rng) -> Vec<u8> {
    let mut text = valid_text(random);
    (0..random.u8(1..3)).for_each(|_| damage(&mut text, random));
    text
}
