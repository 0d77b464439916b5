//! The cleaner and the shapes, tried on random schemas and values with the validator as the judge.

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;

const NAMES: [&str; 3] = ["a", "b", "c"];
const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn any_scalar(random: &mut Rng) -> Value {
    match random.u8(..6) {
        0 => Value::Null,
        1 => json!(random.bool()),
        2 => json!(random.u8(..3)),
        3 => json!(0.5),
        _ => json!(pick(random, &["1", "2", "1.000", "0.5", "true", "no", "x", "", "[", "{}", "[1,", "1e400"])),
    }
}

fn any_value(random: &mut Rng, depth: u8) -> Value {
    let value = match random.u8(..if depth == 0 { 1 } else { 4 }) {
        0 => return any_scalar(random),
        1 => (0..random.u8(..3)).map(|_| any_value(random, depth - 1)).collect::<Value>(),
        _ => (0..random.u8(..4)).map(|_| (pick(random, &NAMES), any_value(random, depth - 1))).collect(),
    };
    if random.u8(..4) == 0 { value.to_string().into() } else { value }
}

/// A member's schema may refer to the root. Any other that did would never end.
fn any_schema(random: &mut Rng, depth: u8, is_member: bool) -> Value {
    let member = |random: &mut Rng| any_schema(random, depth - 1, true);
    match random.u8(..if depth == 0 { 6 } else { 14 }) {
        0 => json!(random.u8(..4) > 0),
        1 => json!({"const": any_scalar(random)}),
        2 => json!({"type": [pick(random, &TYPES[..3]), pick(random, &TYPES[3..])]}),
        3 if is_member => json!({"$ref": "#"}),
        3..=5 => json!({"type": pick(random, &TYPES)}),
        6 => json!({"type": "array", "prefixItems": [member(random)], "items": member(random)}),
        7..=10 => {
            let properties: Value = (0..random.u8(..4)).map(|_| (pick(random, &NAMES), member(random))).collect();
            let required = &NAMES[..random.usize(..2)];
            let mut object = json!({"type": "object", "properties": properties, "required": required});
            match random.u8(..5) {
                0 => object["additionalProperties"] = member(random),
                1 => object["patternProperties"] = json!({"^[bc]": member(random)}),
                _ => {}
            }
            object
        }
        _ => {
            let branches: Vec<_> = (0..random.u8(2..4)).map(|_| any_schema(random, depth - 1, is_member)).collect();
            json!({pick(random, &["anyOf", "anyOf", "oneOf", "allOf"]): branches})
        }
    }
}

#[test]
fn cleaning_is_idempotent_and_leaves_what_is_valid_alone() {
    let (mut random, mut valid, mut mended) = (Rng::with_seed(1), 0, 0);
    for _ in 0..1500 {
        let schema = any_schema(&mut random, 3, false);
        let checker = Checker::new(&schema).unwrap();
        for _ in 0..40 {
            let (sent, most_values) = (any_value(&mut random, 3), pick(&mut random, &[20, 1000]));
            // This bypasses `Checker::clean`, which skips a valid value, because a valid part of an invalid whole is
            // not skipped.
            let cleaned = |value: &Value| {
                let mut value = value.clone();
                clean::clean(&checker.shapes, &mut value, most_values);
                value
            };
            let once = cleaned(&sent);
            assert_eq!(cleaned(&once), once, "{sent} in {schema}");
            if checker.check(&sent).is_ok() {
                assert_eq!(once, sent, "in {schema}");
                valid += 1;
            } else if checker.check(&once).is_ok() {
                mended += 1;
            }
        }
    }
    assert!(valid > 5000 && mended > 1000, "{valid} were valid and {mended} were mended");
}

#[test]
fn any_schema_is_listed_as_a_valid_one_with_nothing_that_hosts_refuse() {
    let mut random = Rng::with_seed(2);
    for _ in 0..1000 {
        let exact = json!({"type": "object", "properties": {"a": any_schema(&mut random, 3, true)}});
        let plain = plain_input(&exact);
        assert_eq!(Checker::new(&plain).err(), None, "{plain}");
        for part in walk::descendants(&plain) {
            let is_array_without_items = part["type"] == "array" && !part["items"].is_object();
            let has_odd_type = part["type"].is_array() || part["type"] == "null";
            let has_odd_keyword = ["oneOf", "allOf", "const", "prefixItems"].iter().any(|key| part.get(key).is_some());
            assert!(*part != true && !is_array_without_items && !has_odd_type && !has_odd_keyword, "{exact}\n{plain}");
        }
    }
}

#[test]
fn an_output_schema_accepts_the_same_values_without_its_booleans() {
    let mut random = Rng::with_seed(3);
    for _ in 0..300 {
        let exact = json!({"allOf": [any_schema(&mut random, 3, false)]});
        let portable = portable_output(exact.clone());
        assert!(walk::descendants(&portable).all(|part| *part != true), "{portable}");
        let [before, after] = [&exact, &portable].map(|schema| validator_options().build(schema).unwrap());
        for value in (0..30).map(|_| any_value(&mut random, 2)) {
            assert_eq!(before.is_valid(&value), after.is_valid(&value), "{value} in {exact}");
        }
    }
}
