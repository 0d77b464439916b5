//! Arguments as models and hosts really send them.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use crate::support::*;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Order {
    count: u64,
    ratio: f64,
    force: bool,
    name: String,
    anything: Value,
    #[schemars(range(max = 100))]
    limit: Option<u32>,
    tags: Option<Vec<u8>>,
    at: (i8, bool, String),
    stock: BTreeMap<String, u32>,
    by_id: BTreeMap<u8, bool>,
    line: Option<Line>,
    steps: Vec<Action>,
    wrapped: Option<Wrapped>,
    either: Option<Either>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Line {
    #[schemars(range(min = 1))]
    quantity: u32,
    #[serde(default = "seven")]
    days: Option<u8>,
}

fn seven() -> Option<u8> {
    Some(7)
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "do", rename_all = "lowercase", deny_unknown_fields)]
enum Action {
    Wait { what: u32 },
    Say { what: String, loud: Option<bool> },
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Wrapped {
    Nothing,
    Number(u8),
    Text(String),
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Either {
    Number(u8),
    Text(String),
}

/// Each of its branches leads to all of them again.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Tree {
    Leaf(u8),
    One { next: Box<Tree>, a: Option<u8> },
    Two { next: Box<Tree>, b: Option<u8> },
    Three { next: Box<Tree>, c: Option<u8> },
}

/// A tool that returns the JSON from which its arguments are read.
fn echoing<T: DeserializeOwned + JsonSchema + 'static>() -> Tool {
    Tool::new("t", |_: Args<T>, call: ToolCall| {
        let text = call.arguments().to_string();
        async { text }
    })
}

fn serving(tool: fn() -> Tool, extend: fn(ServerBuilder) -> ServerBuilder) -> Fleet<'static> {
    Fleet::new(1, move || extend(Server::builder("test", "1.0").tool(tool())))
}

async fn cleaned(fleet: &Fleet<'_>, arguments: &Value) -> Value {
    serde_json::from_str(&fleet.client(MODERN).begin("t", arguments).await.text()).unwrap()
}

async fn refusal(fleet: &Fleet<'_>, arguments: Value) -> String {
    fleet.client(MODERN).begin("t", arguments).await.failure()
}

#[tokio::test]
async fn what_was_typed_another_way_is_taken_at_any_depth() {
    let fleet = serving(echoing::<Order>, |server| server);
    for (sent, clean) in [
        (json!({"count": " 3 ", "ratio": "0.5", "force": "True"}), json!({"count": 3, "ratio": 0.5, "force": true})),
        (json!({"count": "18446744073709551615", "ratio": "2.0"}), json!({"count": u64::MAX, "ratio": 2})),
        (json!({"count": null, "name": null, "at": null, "steps": null}), json!({})),
        (json!({"limit": "5", "tags": "[1, \"2\", 3.0]"}), json!({"limit": 5, "tags": [1, 2, 3]})),
        (json!({"at": ["-1", "no", "1"]}), json!({"at": [-1, false, "1"]})),
        (json!({"stock": {"a": "1", "b": null}}), json!({"stock": {"a": 1}})),
        (json!({"by_id": {"1": "true"}}), json!({"by_id": {"1": true}})),
        (json!({"line": r#"{"quantity": "2"}"#}), json!({"line": {"quantity": 2}})),
        (json!({"wrapped": r#"{"Number": "2", "Text": null}"#}), json!({"wrapped": {"Number": 2}})),
        (
            json!({"steps": [{"do": "wait", "what": "1", "loud": null}, {"do": "say", "what": "1", "loud": "true"}]}),
            json!({"steps": [{"do": "wait", "what": 1}, {"do": "say", "what": "1", "loud": true}]}),
        ),
    ] {
        assert_eq!(cleaned(&fleet, &sent).await, clean);
    }
}

#[tokio::test]
async fn text_and_nulls_that_the_schema_allows_keep_their_meaning() {
    let fleet = serving(echoing::<Order>, |server| server);
    for mut valid in [
        json!({"name": "007", "anything": "007", "either": "007", "unknown": "007", "wrapped": {"Text": "[1]"}}),
        json!({"name": "[1]", "anything": {"a": null, "b": "[1]"}}),
        json!({"anything": null, "limit": null, "unknown": null, "line": {"quantity": 1, "days": null}}),
    ] {
        assert_eq!(cleaned(&fleet, &valid).await, valid);
        let mut beside_text = valid.clone();
        (beside_text["count"], valid["count"]) = (json!("3"), json!(3));
        assert_eq!(cleaned(&fleet, &beside_text).await, valid);
    }
}

#[tokio::test]
async fn what_is_in_doubt_is_refused_with_its_field() {
    let fleet = serving(echoing::<Order>, |server| server);
    for count in ["1,000", "1.000", "1.5", "", "null", "18446744073709551616", "1.00000000000000000001", "[1]"] {
        assert_has(refusal(&fleet, json!({"count": count})).await, &["`count`: must be an integer"]);
    }
    for (sent, said) in [
        (json!({"ratio": "NaN"}), "`ratio`: must be a number"),
        (json!({"ratio": "9".repeat(50)}), "`ratio`: must be a number"),
        (json!({"force": "1"}), "`force`: must be true or false"),
        (json!({"name": 7}), "`name`: must be a string"),
        (json!({"limit": "101"}), "`limit`: value is greater than the maximum of 100"),
        (json!({"tags": "1, 2"}), "`tags`: must be an array"),
        (json!({"tags": [1, null]}), "`tags[1]`: must be an integer"),
        (json!({"tags": "[1, 2"}), "`tags`: was sent as text, which is not JSON"),
        (json!({"tags": "[18446744073709551616]"}), "`tags`: was sent as text, which has an integer with more digits"),
        (json!({"line": {"quantity": null}}), "`line`: missing field `quantity`"),
        (json!({"line": {"quantity": 0}}), "`line.quantity`: value is less than the minimum of 1"),
        (json!({"steps": [{"do": "wait", "what": "1,000"}]}), "`steps[0].what`: must be an integer"),
        (json!({"steps": [{"do": "jump"}]}), r#"`steps[0].do`: must be "wait" or "say""#),
        (json!({"steps": [{"do": "wait", "what": 1, "loud": true}]}), "`steps[0].loud`: is not expected"),
    ] {
        assert_has(refusal(&fleet, sent).await, &[said]);
    }
}

#[tokio::test]
async fn a_schema_that_the_author_gives_is_followed_too() {
    let tool = || {
        echoing::<Value>().input_schema(json!({
            "$defs": {"n": {"$anchor": "n", "type": "integer"}},
            "allOf": [{"properties": {"a": {"type": ["string", "integer"]}}}, {"properties": {"a": {"$ref": "#n"}}}],
            "properties": {"b": {"anyOf": [{"const": "auto"}, {"$ref": "#/$defs/n"}]}, "c": {"enum": [1, 2]}},
            "dependentSchemas": {"c": {"required": ["b"]}},
        }))
    };
    let fleet = serving(tool, |server| server);
    assert_eq!(cleaned(&fleet, &json!({"a": "1", "b": "2", "c": "2"})).await, json!({"a": 1, "b": 2, "c": 2}));
    assert_has(refusal(&fleet, json!({"c": 1})).await, &["\"b\" is a required property"]);
}

#[tokio::test]
async fn an_approval_is_bound_to_the_clean_value() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| {
        Tool::new("t", |Args(line): Args<Line>, _: Resolve<Confirmed>| async move { line.quantity.to_string() })
    });
    let asked = fleet.client(MODERN).begin("t", json!({"quantity": "3"})).await;
    let with = async |quantity: Value| {
        asked.with_param("arguments", json!({"quantity": quantity})).answer([Answer::yes()]).await
    };
    assert_eq!(with(json!("4")).await.error_code(), Some(-32602));
    assert_eq!(with(json!(3)).await.text(), "3");
}

#[tokio::test]
async fn strict_arguments_are_taken_as_sent_by_tools_alone() {
    let fleet = serving(echoing::<Order>, |server| {
        let prompt = Prompt::new("p", |Args(line): Args<Line>| async move { line.quantity.to_string() });
        server.strict_arguments().prompt(prompt)
    });
    fleet.server(0).add_tool(Tool::new("later", |_: Args<Order>| async {})).await.unwrap();
    for sent in [json!({"count": "3"}), json!({"count": null})] {
        assert_has(refusal(&fleet, sent.clone()).await, &["`count`"]);
        assert_has(fleet.client(MODERN).begin("later", sent).await.failure(), &["`count`"]);
    }
    let got = fleet.client(MODERN).request("prompts/get", json!({"name": "p", "arguments": {"quantity": "3"}})).await;
    assert_eq!(got.result().unwrap()["messages"][0]["content"]["text"], "3");
}

#[tokio::test]
async fn text_is_parsed_only_within_the_limits_of_the_whole() {
    let fleet = serving(echoing::<Order>, |server| server.limits(Limits::default().request_values(200)));
    let zeros = |len| json!(vec![0; len]);
    let fits = json!({"tags": zeros(120).to_string()});
    assert_eq!(cleaned(&fleet, &fits).await, json!({"tags": zeros(120)}));
    let stock: Value = (0..120).map(|n| (n.to_string(), n)).collect();
    for (name, beside) in [("anything", zeros(100)), ("stock", stock.to_string().into())] {
        let sent = json!({name: beside, "tags": fits["tags"]});
        assert_has(refusal(&fleet, sent).await, &["`tags`", "limit of 200", "Limits::request_values"]);
    }

    let fleet = serving(echoing::<Tree>, |server| server);
    let deep = nested(70, nested(70, json!(1)).to_string().into());
    assert_has(refusal(&fleet, deep).await, &["nested deeper"]);
    let layered = (0..6).fold(json!(1), |inner, _| json!({"next": inner.to_string()}));
    assert_has(refusal(&fleet, layered).await, &["too many"]);
}

fn nested(depth: usize, innermost: Value) -> Value {
    (0..depth).fold(innermost, |inner, _| json!({"next": inner}))
}

/// Trying the branches one by one would take 3 to the power of 60 steps.
#[tokio::test]
async fn a_recursive_union_is_cleaned_and_refused_without_backtracking() {
    let fleet = serving(echoing::<Tree>, |server| server);
    assert_eq!(cleaned(&fleet, &nested(60, json!("1"))).await, nested(60, json!(1)));
    assert_has(refusal(&fleet, nested(60, json!("x"))).await, &["next.next`: must be an integer or an object"]);
    assert_has(refusal(&fleet, nested(60, json!(256))).await, &["next.next`: value is greater than the maximum"]);
}

#[tokio::test]
async fn a_variable_in_a_templates_query_ends_at_the_next_parameter() {
    let fleet = Fleet::new(1, || {
        let echo = |Args(variables): Args<Value>| async move { variables.to_string() };
        let templates = ["one://s?q={q}", "two://{path}?q={q}&n={n}", "all://s?{+query}"];
        let server = Server::builder("test", "1.0");
        templates.into_iter().fold(server, |server, uri| server.resource(Resource::template(uri, "r", echo)))
    });
    for (uri, variables) in [
        ("one://s?q=a%26b", Some(r#"{"q":"a&b"}"#)),
        ("one://s?q=a&admin=1", None),
        ("two://a&b?q=c&n=1", Some(r#"{"path":"a&b","q":"c","n":"1"}"#)),
        ("two://a?q=c&x=2&n=1", None),
        ("two://a?q=c&n=1&x=2", None),
        ("all://s?a=1&b=2", Some(r#"{"query":"a=1&b=2"}"#)),
    ] {
        let read = fleet.client(MODERN).request("resources/read", json!({"uri": uri})).await;
        assert_eq!(read.result().and_then(|result| result["contents"][0]["text"].as_str()), variables, "{uri}");
    }
}
