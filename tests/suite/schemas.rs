//! Schemas that hosts accept, and results that fit them.
#![expect(dead_code, reason = "most of these types are only listed")]

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use crate::support::*;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Colour {
    /// Like blood.
    Red,
    Green,
}

/// A figure.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Figure {
    /// A round one
    Circle {
        size: f64,
        label: Option<String>,
    },
    Word {
        size: String,
    },
    Dot,
}

#[derive(Deserialize, JsonSchema)]
struct Node {
    children: Vec<Node>,
    colour: Option<Colour>,
}

fn serving(tool: impl Fn() -> Tool + Send + Sync + 'static) -> Fleet<'static> {
    Fleet::new(1, move || Server::builder("test", "1.0").tool(tool()))
}

async fn listed(fleet: &Fleet<'_>) -> Value {
    fleet.client(MODERN).list_tools().await.unwrap().remove(0)
}

async fn input_of<T: DeserializeOwned + JsonSchema + 'static>() -> Value {
    listed(&serving(|| Tool::new("t", |_: Args<T>| async {}))).await["inputSchema"].take()
}

async fn field_of<T: DeserializeOwned + JsonSchema + 'static>() -> Value {
    #[derive(Deserialize, JsonSchema)]
    struct One<T> {
        field: T,
    }
    input_of::<One<T>>().await["properties"]["field"].take()
}

fn colour() -> Value {
    json!({"type": "string", "enum": ["green", "red"], "description": "- \"red\": Like blood."})
}

fn figure() -> Value {
    let kinds = "- \"circle\": A round one. Needs `size`. May have `label`.\n\
                 - \"word\": Needs `size`.\n\
                 - \"dot\": Needs nothing more.";
    json!({
        "type": "object",
        "description": "A figure.",
        "properties": {
            "kind": {"type": "string", "enum": ["circle", "word", "dot"], "description": kinds},
            "size": {"anyOf": [
                {"type": "number", "description": "When `kind` is \"circle\"."},
                {"type": "string", "description": "When `kind` is \"word\"."},
            ]},
            "label": {"type": "string"},
        },
        "required": ["kind"],
    })
}

#[tokio::test]
async fn an_optional_field_is_only_not_required_and_a_null_that_means_more_is_described() {
    #[derive(Deserialize, JsonSchema)]
    struct Fields {
        value: Value,
        #[serde(default)]
        tags: Option<Vec<String>>,
        /// The paint.
        colour: Option<Colour>,
        #[serde(default = "yes")]
        wait: Option<bool>,
        gaps: Vec<Option<bool>>,
        nothing: (),
    }
    fn yes() -> Option<bool> {
        Some(true)
    }
    let mut colour = colour();
    colour["description"] = "The paint.\n\n- \"red\": Like blood.".into();
    let properties = json!({
        "value": {},
        "tags": {"type": "array", "items": {"type": "string"}},
        "colour": colour,
        "wait": {"type": "boolean", "default": true, "description": "May be null."},
        "gaps": {"type": "array", "items": {"type": "boolean", "description": "May be null."}},
        "nothing": {"description": "Always null."},
    });
    let required = ["value", "gaps", "nothing"];
    assert_eq!(input_of::<Fields>().await, json!({"type": "object", "properties": properties, "required": required}));
}

#[tokio::test]
async fn every_array_and_map_has_one_schema_for_its_members() {
    assert_eq!(field_of::<Vec<Value>>().await, json!({"type": "array", "items": {}}));
    assert_eq!(field_of::<[u8; 0]>().await["items"], json!({}));
    let pair = json!({"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2});
    assert_eq!(field_of::<(f64, f64)>().await, pair);
    let mixed = field_of::<(String, bool)>().await;
    assert_eq!(mixed["items"], json!({"anyOf": [{"type": "string"}, {"type": "boolean"}]}));
    assert_eq!(mixed["description"], "Its items, in order: string, boolean.");
    assert_eq!(field_of::<BTreeMap<String, Value>>().await, json!({"type": "object", "additionalProperties": {}}));
    assert_eq!(field_of::<BTreeMap<u8, Colour>>().await["additionalProperties"], colour());
}

#[tokio::test]
async fn a_tagged_enum_is_one_object_whose_descriptions_say_what_goes_together() {
    #[derive(Deserialize, JsonSchema)]
    enum External {
        Stop,
        /// Says it.
        Say(String),
        Wait(bool),
    }
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "t", content = "c")]
    enum Adjacent {
        A(bool),
        B(bool),
    }
    assert_eq!(field_of::<Option<Figure>>().await, figure());
    let object = json!({
        "type": "object",
        "description": "Give exactly one of `Say`, `Wait`.",
        "properties": {"Say": {"type": "string", "description": "Says it."}, "Wait": {"type": "boolean"}},
        "additionalProperties": false,
    });
    assert_eq!(field_of::<External>().await, json!({"anyOf": [{"type": "string", "enum": ["Stop"]}, object]}));
    assert_eq!(input_of::<External>().await, object);
    let adjacent = field_of::<Adjacent>().await;
    assert_eq!(
        (&adjacent["properties"]["c"], &adjacent["required"]),
        (&json!({"type": "boolean"}), &json!(["t", "c"]))
    );
}

#[tokio::test]
async fn the_root_is_one_object_and_arguments_are_still_checked_exactly() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(untagged)]
    enum Who {
        Id { id: bool },
        Name { first: String, last: String },
    }
    #[derive(Deserialize, JsonSchema)]
    struct Flat {
        note: String,
        #[serde(flatten)]
        figure: Option<Figure>,
        #[serde(flatten)]
        who: Who,
    }
    assert_eq!(input_of::<Figure>().await, figure());
    let flat = input_of::<Flat>().await;
    let names = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(names(&flat["properties"]), ["note", "kind", "size", "label", "id", "first", "last"]);
    assert_eq!(flat["required"], json!(["note"]));
    assert_has(flat["description"].as_str().unwrap(), &["one of these:\n- Needs `id`.\n- Needs `first`, `last`."]);
    assert_lacks(names(&flat).join(" "), &["Of"]);

    let fleet = serving(|| Tool::new("t", |_: Args<Figure>| async {}));
    assert_has(fleet.client(MODERN).begin("t", json!({"kind": "word"})).await.failure(), &["missing field `size`"]);
}

#[tokio::test]
async fn only_a_recursive_type_keeps_its_reference() {
    #[derive(Deserialize, JsonSchema)]
    struct Forest {
        first: Option<Node>,
    }
    #[derive(Deserialize, JsonSchema)]
    enum Chain {
        End,
        Link(Box<Chain>),
    }
    let reference = json!({"$ref": "#/$defs/Node"});
    let properties = json!({"children": {"type": "array", "items": reference}, "colour": colour()});
    let node = json!({"type": "object", "properties": properties, "required": ["children"]});
    let forest = json!({"type": "object", "properties": {"first": reference}, "$defs": {"Node": node}});
    assert_eq!(input_of::<Forest>().await, forest);

    let fleet = serving(|| Tool::new("t", |_: Args<Chain>| async {}));
    let chain = &listed(&fleet).await["inputSchema"];
    let link = chain.pointer(&chain["properties"]["Link"]["$ref"].as_str().unwrap()[1..]).unwrap();
    assert_eq!(link["anyOf"][0]["enum"], json!(["End"]));
    assert!(fleet.client(MODERN).begin("t", json!({"Link": {"Link": "End"}})).await.is_success());
}

#[tokio::test]
async fn a_schema_that_the_author_gives_is_listed_untouched() {
    let mut given = json!({"oneOf": [{"properties": {"a": true, "b": {"type": ["string", "null"], "default": null}}}]});
    let schema = given.clone();
    let tool = listed(&serving(move || {
        Tool::new("t", || async {}).input_schema(schema.clone()).output_schema(schema.clone())
    }))
    .await;
    assert_eq!(tool["outputSchema"], given);
    given["type"] = "object".into();
    assert_eq!(tool["inputSchema"], given);
}

#[derive(Serialize, JsonSchema)]
struct Report {
    mean: f64,
    detail: Value,
    note: Option<String>,
}

#[tokio::test]
async fn a_derived_output_schema_has_no_boolean_and_still_allows_null() {
    let report = || async { Json(Report { mean: 0.5, detail: json!([1]), note: None }) };
    let fleet = serving(move || Tool::new("t", report));
    let properties = json!({"mean": {"type": "number"}, "detail": {}, "note": {"type": ["string", "null"]}});
    assert_eq!(listed(&fleet).await["outputSchema"]["properties"], properties);
    let done = fleet.client(MODERN).begin("t", none()).await;
    assert_eq!(done.result().unwrap()["structuredContent"], json!({"mean": 0.5, "detail": [1], "note": null}));

    let figure = serving(|| Tool::new("t", || async { Json(Figure::Dot) }));
    assert_eq!(listed(&figure).await["outputSchema"]["type"], "object");
}

#[tokio::test]
async fn a_result_that_does_not_fit_is_a_tool_error_that_says_the_tool_ran() {
    let traces = Traces::capture();
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| {
        Tool::new("t", |_: Resolve<Confirmed>| async { Json(Report { mean: f64::NAN, detail: json!(1), note: None }) })
    });
    for version in BOTH_ERAS {
        let done = fleet.client(version).call("t", none(), [Answer::yes()]).await;
        assert_has(done.failure(), &["tool `t` ran", "output schema", r#""detail":1"#]);
        assert_eq!(done.result().unwrap().get("structuredContent"), None);
    }
    assert_has(traces.text(), &["ERROR", "tool `t`", "`mean`: must be a number"]);
}

#[tokio::test]
async fn a_success_needs_structured_content_and_an_error_does_not() {
    let returning = async |output: ToolOutput| {
        let tool = move || {
            let output = output.clone();
            Tool::new("t", move || std::future::ready(output.clone())).output_schema(json!({"required": ["id"]}))
        };
        serving(tool).client(MODERN).begin("t", none()).await.failure()
    };
    assert_has(returning(ToolOutput::new(["done"])).await, &["tool `t` ran", "done"]);
    assert_eq!(returning(ToolOutput::new(["no"]).error()).await, "no");
    assert_eq!(returning(ToolOutput::new(["no"]).structured(none()).error()).await, "no");
}

#[tokio::test]
async fn an_invalid_output_schema_is_only_warned_of() {
    let traces = Traces::capture();
    let output = || async { ToolOutput::new(["done"]).structured(none()) };
    let fleet = serving(move || Tool::new("t", output).output_schema(json!({"required": 7})));
    assert_eq!(fleet.client(MODERN).begin("t", none()).await.text(), "done");
    assert_has(traces.text(), &["WARN", "tool `t`", "output schema is invalid"]);
}

/// This build has no feature that fetches, so the reason is what shows that the refusal does not depend on that.
#[tokio::test]
async fn a_reference_is_never_fetched() {
    const REFUSED: &str = "Retrieval is disabled";
    let traces = Traces::capture();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{}").unwrap();
    for uri in
        [format!("http://{}/a.json", listener.local_addr().unwrap()), format!("file://{}", file.path().display())]
    {
        let schema = json!({"properties": {"a": {"type": "string", "not": {"$ref": uri}}}});
        let build = |tool: Tool| Server::builder("test", "1.0").tool(tool).build();
        let input = build(Tool::new("t", || async {}).input_schema(schema.clone()));
        assert_has(input.unwrap_err().to_string(), &[REFUSED]);
        build(Tool::new("t", || async {}).output_schema(schema.clone())).unwrap();
        assert_has(traces.text(), &[&format!("{REFUSED}, cannot fetch {uri}")]);
        let form = crate::forms::asking(move || Elicit::<Value>::schema("?", &schema));
        assert_has(form.client(MODERN).begin("t", none()).await.failure(), &[REFUSED]);
    }
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}
