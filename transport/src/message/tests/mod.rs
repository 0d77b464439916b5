//! Fuzzes the reading of messages, with `serde_json::Value` as the oracle.
//!
//! `MRTR_SEEDS=100000` runs more seeds, and `MRTR_SEED=n` runs one.

mod texts;

use std::{collections::BTreeSet, ops::Range, panic::AssertUnwindSafe};

use fastrand::Rng;
use serde_json::{Value, json};

use self::texts::*;
use super::*;

const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const CANCELLED: &str = "notifications/cancelled";

fn seeds() -> Range<u64> {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    setting("MRTR_SEED").map_or(0..setting("MRTR_SEEDS").unwrap_or(1000), |seed| seed..seed + 1)
}

/// Checks ten texts for each seed, and names the seed and the text of a failure.
fn fuzz(make: impl Fn(&mut Rng) -> Vec<u8>, mut check: impl FnMut(&[u8], &mut Rng)) {
    for seed in seeds() {
        let mut random = Rng::with_seed(seed);
        for _ in 0..10 {
            let text = make(&mut random);
            let checked = std::panic::catch_unwind(AssertUnwindSafe(|| check(&text, &mut random)));
            assert!(checked.is_ok(), "MRTR_SEED={seed} fails on: {}", text.escape_ascii());
        }
    }
}

fn members<'a>(params: &Params<'a>) -> [(&'static str, Raw<'a>); 14] {
    [
        ("name", params.name),
        ("arguments", params.arguments),
        ("requestState", params.request_state),
        ("inputResponses", params.input_responses),
        ("uri", params.uri),
        ("cursor", params.cursor),
        ("level", params.level),
        ("notifications", params.notifications),
        ("ref", params.r#ref),
        ("argument", params.argument),
        ("context", params.context),
        ("protocolVersion", params.protocol_version),
        ("capabilities", params.capabilities),
        ("clientInfo", params.client_info),
    ]
}

fn messages(text: &[u8], most_values: usize) -> Vec<Message<'_>> {
    match Frame::parse(text, most_values) {
        Frame::One(message) => vec![message],
        Frame::Batch(messages) => messages,
    }
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

fn weight(value: &Value) -> usize {
    match value {
        Value::Array(items) => 4 + items.iter().map(weight).sum::<usize>(),
        Value::Object(members) => 4 + members.values().map(weight).sum::<usize>(),
        _ => 1,
    }
}

fn id_of(id: &Value) -> Option<RequestId> {
    id.as_i64().map(RequestId::Number).or(id.as_str().map(|id| RequestId::String(id.into())))
}

fn outline_of(message: &Value) -> Outline {
    let has = |key| message.get(key).is_some();
    let role = match (has("method"), has("id")) {
        (true, true) => Role::Request,
        (true, false) => Role::Notification,
        _ if has("result") || has("error") => Role::Response,
        _ => Role::Unknown,
    };
    Outline { id: id_of(&message["id"]), role }
}

/// JSON-RPC's rules, where a null is an absent member everywhere but in a request's id and in a result.
fn is_valid(message: &Value) -> bool {
    let absent_or = |member: &Value, is_right: fn(&Value) -> bool| member.is_null() || is_right(member);
    let (is_id, meta) = (|id: &Value| id_of(id).is_some(), &message["params"]["_meta"]);
    let has_outcome = message.get("result").is_some() || !message["error"].is_null();
    let is_of_a_kind = match (&message["method"], message.get("id")) {
        (Value::Null, _) => has_outcome && absent_or(&message["id"], is_id),
        (Value::String(_), None) => true,
        (Value::String(_), Some(id)) => {
            is_id(id) && absent_or(meta, Value::is_object) && absent_or(&meta[VERSION], Value::is_string)
        }
        _ => false,
    };
    message["jsonrpc"] == "2.0" && absent_or(&message["params"], Value::is_object) && is_of_a_kind
}

#[track_caller]
fn assert_read_as(message: &Message<'_>, oracle: &Value) {
    assert_eq!(!matches!(message, Message::Unreadable(..)), is_valid(oracle), "{message:?}");
    let params = &oracle["params"];
    match message {
        Message::Request(call) => {
            assert_eq!((Some(&*call.method), json!(call.id)), (oracle["method"].as_str(), oracle["id"].clone()));
            assert_eq!(call.meta.version.as_deref(), params["_meta"][VERSION].as_str());
            assert_eq!(if call.meta.json.is_empty() { Value::Null } else { parsed(call.meta.json) }, params["_meta"]);
            for (key, member) in members(&call.params) {
                assert_eq!(
                    member.map(|json| parsed(json.get())).as_ref(),
                    params.get(key).filter(|own| !own.is_null())
                );
            }
        }
        Message::Notification { method, cancels } => {
            assert_eq!((Some(&**method), oracle.get("id")), (oracle["method"].as_str(), None));
            assert_eq!(*cancels, id_of(&params["requestId"]).filter(|_| method == CANCELLED));
        }
        Message::Response(id, outcome) => {
            assert_eq!((id, &oracle["method"]), (&id_of(&oracle["id"]), &Value::Null));
            assert_eq!(outcome.is_ok(), oracle["error"].is_null());
            match outcome {
                Ok(result) => assert_eq!(parsed(result), oracle["result"]),
                Err(why) => assert!(oracle["error"]["message"].as_str().is_none_or(|message| message == why)),
            }
        }
        Message::Unreadable(outline, rejection) => {
            assert_eq!(*outline, outline_of(oracle));
            assert!([ErrorCode::INVALID_REQUEST, ErrorCode::INVALID_PARAMS].contains(&rejection.error.code));
        }
    }
}

fn assert_frame_read_as(text: &[u8], oracle: &Value) {
    let batch = oracle.as_array().filter(|batch| !batch.is_empty());
    match (Frame::parse(text, usize::MAX), batch) {
        (Frame::One(message), None) => assert_read_as(&message, oracle),
        (Frame::Batch(messages), Some(batch)) if messages.len() == batch.len() => {
            messages.iter().zip(batch).for_each(|(message, oracle)| assert_read_as(message, oracle));
        }
        (frame, _) => panic!("{frame:?} is not {oracle}"),
    }
}

#[test]
fn a_valid_message_is_read_as_the_oracle_reads_it_however_it_is_spelt() {
    fuzz(valid_text, |text, _| {
        assert!(!messages(text, usize::MAX).iter().any(|message| matches!(message, Message::Unreadable(..))));
        assert_frame_read_as(text, &serde_json::from_slice(text).unwrap());
    });
}

#[test]
fn json_of_another_shape_is_unreadable_just_when_it_breaks_a_rule() {
    fuzz(reshaped_text, |text, _| assert_frame_read_as(text, &serde_json::from_slice(text).unwrap()));
}

#[test]
fn damaged_text_that_is_still_json_is_read_as_the_oracle_reads_it() {
    fuzz(damaged_text, |text, _| {
        // The oracle reads `-0` as a float, where an id of `-0` is 0.
        let has_minus_zero = text.windows(2).any(|pair| pair == b"-0");
        let (Ok(oracle), Ok(count)) = (serde_json::from_slice(text), count_values(text, usize::MAX)) else { return };
        // The oracle keeps one of two members with the same key, and then holds less than was counted.
        assert!(count >= weight(&oracle));
        if count == weight(&oracle) && !has_minus_zero {
            assert_frame_read_as(text, &oracle);
        }
    });
}

#[test]
fn whatever_is_taken_from_damaged_text_can_be_parsed_and_what_is_not_json_is_refused() {
    let mut seen = BTreeSet::new();
    fuzz(damaged_text, |text, _| {
        let unmarked = str::from_utf8(text).map(|text| text.strip_prefix('\u{feff}').unwrap_or(text));
        let is_json = unmarked.is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
        let is_over_a_limit = count_values(text, usize::MAX).is_err();
        for message in messages(text, usize::MAX) {
            assert!((is_json && !is_over_a_limit) || matches!(message, Message::Unreadable(..)), "{message:?}");
            seen.insert(match message {
                Message::Request(call) => {
                    assert!(call.meta.json.is_empty() || parsed(call.meta.json).is_object());
                    for (key, member) in members(&call.params) {
                        let Some(json) = member else { continue };
                        let is_object = serde_json::from_str(json.get()).is_ok_and(|value: Value| value.is_object());
                        assert_eq!(readable_object(json, key).is_ok(), is_object, "{json}");
                    }
                    "request"
                }
                Message::Response(_, Ok(result)) => {
                    serde_json::from_str::<Value>(result).unwrap();
                    "result"
                }
                Message::Unreadable(..) if is_over_a_limit => "excess",
                Message::Unreadable(_, Rejection { error, .. }) => {
                    assert_eq!(error.code == ErrorCode::PARSE_ERROR, !is_json, "{error:?}");
                    if is_json { "invalid" } else { "not JSON" }
                }
                _ => "other",
            });
        }
    });
    assert!(seen.len() == 6 || seeds().count() < 100, "the damage is too even, and gave only {seen:?}");
}

#[test]
fn a_message_is_refused_as_too_large_just_when_the_oracle_holds_more_than_the_limit() {
    fuzz(reshaped_text, |text, _| {
        let oracle = serde_json::from_slice(text).unwrap();
        let weight = weight(&oracle);
        assert_eq!(count_values(text, weight), Ok(weight));
        let outline_if_refused = |limit| match Frame::parse(text, limit) {
            Frame::One(Message::Unreadable(outline, Rejection { status: Status::TooLarge, .. })) => Some(outline),
            _ => None,
        };
        assert_eq!((outline_if_refused(weight), outline_if_refused(weight - 1)), (None, Some(outline_of(&oracle))));
    });
}

#[test]
fn text_is_refused_as_too_deep_only_if_the_oracle_cannot_read_it() {
    fuzz(damaged_text, |text, _| {
        let oracle = serde_json::from_slice::<Value>(text);
        match count_values(text, usize::MAX) {
            Err(Excess::Depth) => assert!(oracle.is_err()),
            Ok(_) => assert!(!oracle.is_err_and(|error| error.to_string().contains("recursion limit"))),
            Err(excess) => assert_eq!(excess, Excess::ReservedKey),
        }
    });
}

#[test]
fn an_outline_passes_over_a_member_that_cannot_be_read() {
    let deep = "[".repeat(500) + &"]".repeat(500);
    let faults: [&[u8]; 4] = [b"\"\xff\"", br#""\ud83d""#, b"1e999", deep.as_bytes()];
    let with_a_gap = |random: &mut Rng| {
        let mut message = valid_message(random);
        message["unknown"] = 123_456.into();
        spell(&message, random).into()
    };
    fuzz(with_a_gap, |text, random| {
        let (before, after) = str::from_utf8(text).unwrap().split_once("123456").unwrap();
        let faulty = [before.as_bytes(), pick(random, &faults), after.as_bytes()].concat();
        assert_eq!(Outline::of(&*faulty), outline_of(&serde_json::from_slice(text).unwrap()));
    });
}

#[test]
fn a_message_that_is_cut_short_is_never_taken_for_another() {
    fuzz(
        |random| spell(&valid_message(random), random).trim_end().into(),
        |text, random| {
            let whole = outline_of(&serde_json::from_slice(text).unwrap());
            let cut = Outline::of(&text[..random.usize(..text.len())]);
            assert!(cut.id.is_none() || cut.id == whole.id, "{cut:?}");
            // Its id may have been in the part that was lost, and then somebody waits for a reply.
            let role = if whole.role == Role::Notification { Role::Request } else { whole.role };
            assert!([Role::Unknown, role].contains(&cut.role), "{cut:?}");
            assert_eq!(Outline::of(&text[..text.len() - 1]).role, role);
        },
    );
}
