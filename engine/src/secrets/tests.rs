use serde_json::json;

use super::*;
use crate::quote::quote;

fn shown(secrets: &Secrets, arguments: Value) -> Value {
    mask_value(secrets.in_arguments(&arguments), arguments)
}

fn values_of(arguments: Value) -> SecretValues {
    SecretValues::new("drop_table", [(RawJson::from(&arguments), Secrets::default().in_arguments(&arguments))])
}

#[test]
fn only_a_name_that_leaves_no_doubt_is_secret_however_it_is_written() {
    let is_secret = |name: &str, value: Value| Secrets::default().in_arguments(&json!({name: value})).is_some();
    for name in ["password", "apiKey", "API-KEY", "x-api-key", "db_password", "accessToken", "client_secret"] {
        assert!(is_secret(name, json!("x")) && is_secret(name, json!(1)), "{name}");
        assert!(!is_secret(name, json!(null)) && !is_secret(name, json!(true)), "{name}");
    }
    for name in ["token", "key", "secret", "max_tokens", "api_key_id", "password_file", "word", ""] {
        assert!(!is_secret(name, json!("x")), "{name}");
    }
}

#[test]
fn names_count_at_any_depth_and_every_other_value_keeps_its_text() {
    let text = r#"{"wei":123456789012345678901234567890,"to":[1.10,{"PIN":7,"n":null,"db":{"password":["a"]}}]}"#;
    let (secrets, json) = (Secrets::new(vec!["pin".into()], &Value::Null), text.parse::<RawJson>().unwrap());
    assert_eq!(
        mask_at(secrets.in_arguments(&json.read().unwrap()).as_ref(), json).text(),
        text.replace(":7", r#":"[secret]""#).replace(r#"["a"]"#, r#""[secret]""#)
    );
}

#[test]
fn a_schemas_marks_are_found_through_references_unions_lists_and_maps() {
    let (mark, node) = (json!({"$ref": "#/components/mark"}), json!({"$ref": "#/$defs/node"}));
    let schema = json!({
        "components": {"mark": {"format": "password"}},
        "$defs": {"node": {"allOf": [node], "properties": {"code": {"writeOnly": true}, "next": node}}},
        "properties": {
            "tree": {"anyOf": [{"type": "null"}, node]},
            "list": {"items": mark},
            "pair": {"prefixItems": [{}], "items": mark},
            "old_pair": {"items": [mark, {}]},
            "map": {"properties": {"a": {}}, "patternProperties": {"^b": {}}, "additionalProperties": mark},
            "env": {"patternProperties": {"^S_": mark}},
            "code": {"writeOnly": false, "$ref": "#/nowhere"},
        },
    });
    let with = |secret: Value| {
        json!({
            "tree": {"code": secret, "next": {"code": secret, "name": 1}}, "list": [secret, secret],
            "pair": [1, secret], "old_pair": [secret, 1], "map": {"a": 1, "b": 1, "c": secret},
            "env": {"S_A": secret, "A": 1}, "code": 1,
        })
    };
    assert_eq!(shown(&Secrets::new(Vec::new(), &schema), with(json!(2))), with(json!(MASK)));
}

#[test]
fn a_note_is_made_only_where_names_are_not_enough_and_masks_without_the_tool() {
    let secrets = Secrets::new(vec!["pin".into()], &json!({"properties": {"password": {"writeOnly": true}}}));
    assert_eq!([json!({"a": 1}), json!({"password": "p"})].map(|arguments| secrets.note(&arguments)), [None, None]);

    let arguments = json!({"cards": [{"n": 1}, {"pin": 2}], "password": "p"});
    let (text, note) = (arguments.to_string(), secrets.note(&arguments).unwrap());
    assert_eq!(note, r#"{"cards":{"1":{"pin":null}},"password":null}"#);
    assert_eq!(masked(&text, Some(&note)), json!({"cards": [{"n": 1}, {"pin": MASK}], "password": MASK}));
    assert_eq!(masked(&text, None), json!({"cards": [{"n": 1}, {"pin": 2}], "password": MASK}));
    assert_eq!(masked(&text, Some("7")), MASK);
}

#[test]
fn a_quoted_secret_is_masked_however_it_was_escaped() {
    for secret in ["hunter22", "it's \"a\\b\"\n\u{1}", "हिन्दी\u{2800}\u{202e}"] {
        let message = format!("Use {}, {:?} or {}?", quote(secret), Some(secret), json!(secret));
        assert_eq!(
            values_of(json!({"password": secret, "again": {"password": [secret]}})).mask_message(&message),
            r#"Use "[secret]", Some("[secret]") or "[secret]"?"#
        );
    }
}

#[test]
fn no_choice_of_a_secret_edits_a_message() {
    for (password, other, message) in [
        ("éééééée", json!(1), r#"Use "éééééée"?"#),
        ("every row", json!(1), r#"Delete every row, or "not every row"?"#),
        ("customers", json!(["customers"]), r#"Drop "customers"?"#),
        ("customers", json!("db.customers"), r#"Drop "customers"?"#),
        ("customers", json!({"customers": true}), r#"Drop "customers"?"#),
        ("12345678", json!(12_345_678), r#"Pay "12345678"?"#),
        ("drop_table", json!(1), r#"Run "drop_table"?"#),
        (" and then delete ", json!(1), r#"Copy "a" and then delete "b"?"#),
        ("customers\n", json!("customers\\n"), r#"Drop "customers\n"?"#),
    ] {
        assert_eq!(values_of(json!({"password": password, "other": other})).mask_message(message), message);
    }
}

#[test]
fn facts_lose_a_long_secret_anywhere_and_a_short_one_where_it_stands_alone() {
    let values = values_of(json!({"api_key": "hunter22", "passwords": [4711, "orders", ""], "table": "orders"}));
    let facts = json!({"url": "x?k=hunter22", "hunter22": [4711, "4711", "is \"4711\"", 47110, "orders", ""]});
    assert_eq!(
        values.scrub(facts),
        json!({"url": "x?k=[secret]", MASK: [MASK, MASK, "is \"[secret]\"", 47110, "orders", ""]})
    );
}
