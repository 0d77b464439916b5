//! Forms that every client can show.

use crate::support::*;

/// Not shown: a form has no title.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    /// Postal code.
    ///
    /// As on your
    /// letters.
    #[schemars(length(min = 5, max = 10))]
    zip: String,
    #[schemars(email)]
    email: Option<String>,
    #[schemars(range(min = 18))]
    age: u32,
    ratio: Option<f64>,
    #[serde(default)]
    newsletter: bool,
    plan: Plan,
    /// A comment that runs on for a good deal longer than any title should.
    backup: Option<Plan>,
    #[serde(default)]
    toppings: Vec<Topping>,
    #[schemars(extend("format" = "date"))]
    born: Option<String>,
    #[schemars(pattern("^[A-Z]+$"))]
    code: Option<String>,
    #[serde(default = "three")]
    copies: u8,
}

fn three() -> u8 {
    3
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Plan {
    /// Free of charge.
    Free,
    /// Professional
    Pro,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Topping {
    Ham,
    Egg,
}

pub fn asking<T: Answerable + std::fmt::Debug>(
    question: impl Fn() -> Elicit<T> + Clone + Send + Sync + 'static,
) -> Fleet<'static> {
    Fleet::new(1, move || {
        let question = question.clone();
        let handler = move |ctx: Context| {
            let question = question();
            async move { Ok(format!("{:?}", ctx.ask("q", question).await?)) }
        };
        Server::builder("test", "1.0").tool(Tool::new("t", handler))
    })
}

async fn schema(fleet: &Fleet<'_>, version: ProtocolVersion) -> Value {
    let asked = fleet.client(version).begin("t", none()).await;
    assert_eq!(asked.question().form_faults(version), NOTHING, "on {version}");
    asked.question().schema().unwrap().clone()
}

async fn answered(fleet: &Fleet<'_>, version: ProtocolVersion, content: Value) -> String {
    fleet.client(version).call("t", none(), [Answer::accept(content)]).await.text()
}

#[tokio::test]
async fn a_flat_struct_is_a_form_in_its_declared_order() {
    let plans = json!([{"const": "free", "title": "Free of charge"}, {"const": "pro", "title": "Professional"}]);
    let expected = json!({
        "zip": {
            "type": "string",
            "title": "Postal code",
            "description": "As on your letters.",
            "minLength": 5,
            "maxLength": 10,
        },
        "email": {"type": "string", "format": "email"},
        "age": {"type": "integer", "minimum": 18},
        "ratio": {"type": "number"},
        "newsletter": {"type": "boolean", "default": false},
        "plan": {"type": "string", "oneOf": plans},
        "backup": {
            "type": "string",
            "description": "A comment that runs on for a good deal longer than any title should.",
            "oneOf": plans,
        },
        "toppings": {"type": "array", "items": {"type": "string", "enum": ["ham", "egg"]}, "default": []},
        "born": {"type": "string", "format": "date"},
        "code": {"type": "string"},
        "copies": {"type": "integer", "minimum": 0, "maximum": 255, "default": 3},
    });
    for version in BOTH_ERAS {
        let form = schema(&asking(|| Elicit::<Profile>::form("?")), version).await;
        assert_eq!(form, json!({"type": "object", "properties": expected, "required": ["zip", "age", "plan"]}));
        assert!(form["properties"].as_object().unwrap().keys().eq(expected.as_object().unwrap().keys()));
    }
}

#[tokio::test]
async fn a_form_is_lowered_to_what_2025_06_18_has() {
    let fields = &schema(&asking(|| Elicit::<Profile>::form("?")), OLDEST_ASKABLE).await["properties"];
    assert_eq!(
        fields["plan"],
        json!({"type": "string", "enum": ["free", "pro"], "enumNames": ["Free of charge", "Professional"]})
    );
    assert!(fields["toppings"].is_null() && fields["copies"]["default"].is_null());
    assert_eq!(fields["newsletter"]["default"], false);
    assert_eq!(fields["toppings_2"], json!({"type": "boolean", "title": "toppings: egg", "default": false}));

    let required = asking(|| Elicit::<Vec<Topping>>::form("?"));
    assert_eq!(answered(&required, OLDEST_ASKABLE, json!({"value_2": true})).await, "[Egg]");
    assert_eq!(answered(&required, LEGACY, json!(["egg"])).await, "[Egg]");
}

#[tokio::test]
async fn unusual_but_flat_types_are_forms_too() {
    #[derive(Debug, Deserialize, JsonSchema)]
    enum Mixed {
        Plain,
        /// Documented
        Other,
    }
    #[derive(Debug, Deserialize, JsonSchema)]
    enum Only {
        /// The one
        One,
    }
    #[derive(Debug, Deserialize, JsonSchema)]
    #[expect(dead_code)]
    struct Odd {
        mixed: Option<Mixed>,
        only: Option<Only>,
        bare: Option<Topping>,
        some: Option<Vec<Plan>>,
        letter: char,
        count: std::num::NonZeroU64,
        host: Option<std::net::Ipv4Addr>,
        #[serde(rename = "Größe (cm)")]
        size: f32,
    }
    let fleet = asking(|| Elicit::<Odd>::form("?"));
    let answer =
        json!({"mixed": "documented", "only": "One", "bare": "ham", "letter": "é", "count": u64::MAX, "Größe (cm)": 1});
    for version in ASKABLE {
        schema(&fleet, version).await;
        let read = fleet.client(version).call("t", none(), [Answer::accept(&answer)]).await.text();
        assert_has(read, &["Some(Other)", "Some(One)", "Some(Ham)", "18446744073709551615"]);
    }
}

#[tokio::test]
async fn a_raw_schema_keeps_each_of_the_five_enum_shapes() {
    let titled = json!([{"const": "a", "title": "A"}, {"const": "b", "title": "b"}]);
    let raw = json!({"type": "object", "required": ["plain"], "properties": {
        "plain": {"type": "string", "enum": ["a", "b"], "default": "a"},
        "titled": {"type": "string", "oneOf": titled},
        "named": {"type": "string", "enum": ["a", "b"], "enumNames": ["A", "B"]},
        "many": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}, "maxItems": 2},
        "many_titled": {"type": "array", "items": {"anyOf": titled}},
    }});
    let sent = raw.clone();
    let fleet = asking(move || Elicit::<Value>::schema("?", &sent));
    assert_eq!(schema(&fleet, MODERN).await, raw);
    assert_eq!(schema(&fleet, OLDEST_ASKABLE).await["properties"].as_object().unwrap().len(), 7);
}

#[tokio::test]
async fn forms_can_be_made_at_run_time() {
    let rows = asking(|| Elicit::titled_choice("Which?", [(17_u64, "Ada"), (42, "Bob")]));
    assert_eq!(schema(&rows, MODERN).await["properties"]["value"]["oneOf"][1], json!({"const": "42", "title": "Bob"}));
    assert_eq!(rows.client(MODERN).call("t", none(), [Answer::accept("bob")]).await.text(), "42");

    let filled = asking(|| {
        Elicit::<Profile>::form("?")
            .prefill("age", 30)
            .prefill("email", None::<String>)
            .options("zip", [("10115", "Berlin")])
    });
    let fields = &schema(&filled, MODERN).await["properties"];
    assert_eq!((&fields["age"]["default"], &fields["zip"]["oneOf"][0]["title"]), (&json!(30), &json!("Berlin")));

    let answer = async |fleet: Fleet<'_>, value: Value| {
        fleet.client(MODERN).call("t", none(), [Answer::accept(value)]).await.text()
    };
    assert_eq!(answer(asking(|| Elicit::text("?")), json!("hi")).await, "\"hi\"");
    assert_eq!(answer(asking(|| Elicit::<u8>::number("?")), json!("7")).await, "7");
    assert_eq!(answer(asking(|| Elicit::choice("?", ["S", "M"])), json!("m")).await, "\"M\"");
}

#[tokio::test]
async fn a_multi_select_made_at_run_time_gives_the_same_value_on_every_version() {
    let rows = asking(|| Elicit::titled_choices("Which?", [(17_u64, "Ada"), (42, "Bob"), (5, "Cy")]));
    for version in BOTH_ERAS {
        let options = &schema(&rows, version).await["properties"]["value"]["items"]["anyOf"];
        assert_eq!(options[1], json!({"const": "42", "title": "Bob"}));
        assert_eq!(answered(&rows, version, json!(["5", "17", "cy"])).await, "[17, 5]");
        assert_eq!(answered(&rows, version, json!([])).await, "[]");
    }
    let checkbox = |title| json!({"type": "boolean", "title": title, "default": false});
    let checkboxes = json!({"value_1": checkbox("Ada"), "value_2": checkbox("Bob"), "value_3": checkbox("Cy")});
    assert_eq!(
        schema(&rows, OLDEST_ASKABLE).await,
        json!({"type": "object", "properties": checkboxes, "required": []})
    );
    for (content, ids) in [
        (json!({"value_3": true, "value_2": false, "value_1": "yes"}), "[17, 5]"),
        (json!({"value": ["5", "17"]}), "[17, 5]"),
        (json!({"value_1": false, "value_4": true, "42": true}), "[]"),
        (json!({}), "[]"),
    ] {
        assert_eq!(answered(&rows, OLDEST_ASKABLE, content).await, ids);
    }
}

#[tokio::test]
async fn any_text_can_be_an_option_of_a_multi_select() {
    let texts = ["", " ", "a, b", "a", "A", "value", "value_1", "__proto__", "two\nlines", "\"東京\""];
    let fleet = asking(move || Elicit::choices("?", texts));
    assert_eq!(schema(&fleet, MODERN).await["properties"]["value"]["items"]["enum"], json!(texts));
    let checkboxes = &schema(&fleet, OLDEST_ASKABLE).await["properties"];
    for (index, text) in texts.into_iter().enumerate() {
        let (name, expected) = (format!("value_{:02}", index + 1), format!("{:?}", [text]));
        assert_eq!(checkboxes[&name]["title"], text);
        assert_eq!(answered(&fleet, OLDEST_ASKABLE, json!({name: true})).await, expected);
        assert_eq!(answered(&fleet, MODERN, json!([text])).await, expected);
    }
}

#[tokio::test]
async fn a_multi_select_refuses_what_was_not_offered_and_asks_nothing_without_options() {
    let fleet = asking(|| Elicit::choices("?", ["a", "b"]));
    for version in ASKABLE {
        let asked = fleet.client(version).begin("t", none()).await;
        let again = asked.answer([Answer::accept(json!({"value": ["a", "z"]}))]).await;
        assert_has(again.question().message(), &["must be one of \"a\", \"b\""]);
        let again = again.answer([Answer::accept(json!({"value_2": "maybe"}))]).await;
        assert_has(again.question().message(), &["`value_2` (b) must be true or false"]);
        assert_has(again.answer([Answer::decline()]).await.failure(), &["declined"]);

        let twice = asking(|| Elicit::titled_choices("?", [(1, "Ada"), (1, "Bob")]));
        assert_has(twice.client(version).begin("t", none()).await.failure(), &["`q`", "\"1\" twice"]);
        let empty = asking(|| Elicit::choices("?", NOTHING));
        assert_eq!(empty.client(version).call("t", none(), []).await.text(), "[]");
    }
}

#[tokio::test]
async fn checkboxes_keep_a_multi_selects_wording_bounds_and_defaults_and_take_no_fields_name() {
    let list = json!({
        "type": "array", "items": {"enum": ["a", "b"]}, "maxItems": 1, "default": ["b"],
        "title": "Tags", "description": "At most one.",
    });
    let raw = json!({"properties": {"x": list, "x_": list, "x_1": {"type": "boolean"}}, "required": ["x_1"]});
    let fleet = asking(move || Elicit::<Value>::schema("?", &raw));
    let asked = fleet.client(OLDEST_ASKABLE).begin("t", none()).await;
    let fields = &asked.question().schema().unwrap()["properties"];
    assert!(fields.as_object().unwrap().keys().eq(["x__1", "x__2", "x___1", "x___2", "x_1"]));
    let first = json!({"type": "boolean", "title": "Tags: a", "description": "At most one.", "default": false});
    assert_eq!(fields["x__1"], first);
    assert_eq!(fields["x__2"], json!({"type": "boolean", "title": "Tags: b", "default": true}));

    let again = asked.answer([Answer::accept(json!({"x__1": true, "x__2": true, "x___1": true}))]).await;
    assert_has(again.question().message(), &["`x` (Tags) must have at most 1"]);
    assert_eq!(again.question().schema().unwrap()["properties"]["x___1"]["default"], true);
    let read = again.answer([Answer::accept(json!({"x__2": false, "x_1": true}))]).await.text();
    assert_eq!(read, format!("{:?}", json!({"x": [], "x_1": true})));
}

#[tokio::test]
async fn a_resolver_can_ask_a_multi_select_and_ticks_never_move_to_other_options() {
    let world = World::default();
    let fleet = Fleet::new(1, || {
        let world = world.clone();
        let rows = move || std::future::ready(Ok(Elicit::titled_choices("?", [(world.rows(), "Last"), (1, "First")])));
        let show = |Resolve(ids): Resolve<Vec<u64>>| async move { format!("{ids:?}") };
        Server::builder("test", "1.0").tool(Tool::new("t", show).resolver("rows", rows))
    });
    let tick = || [Answer::accept(json!({"value_1": true}))];
    world.set_rows(7);
    let asked = fleet.client(OLDEST_ASKABLE).begin("t", none()).await;
    world.set_rows(8);
    assert_eq!(asked.answer(tick()).await.answer(tick()).await.text(), "[8]");
}

#[tokio::test(start_paused = true)]
async fn a_later_client_can_tick_the_checkboxes_of_a_tasks_question() {
    let pick = |ctx: Context| async move { Ok(ctx.ask("q", Elicit::choices("?", ["a", "b"])).await?.concat()) };
    let fleet = Fleet::new(1, || Server::builder("test", "1.0").tool(Tool::new("t", pick).task()));
    let pending = fleet.client(OLDEST_ASKABLE).begin("t", none()).await.answer([Answer::silent()]).await;
    let asked = fleet.client(MODERN).task(pending.task_id().unwrap()).await;
    assert_eq!(asked.answer([Answer::accept(json!({"value_2": true}))]).await.text(), "b");
}

#[tokio::test]
async fn another_servers_multi_select_never_becomes_checkboxes() {
    let relayed = |required: Value| {
        let fields = json!({"tags": {"type": "array", "items": {"enum": ["a"]}}, "note": {"type": "string"}});
        let params = json!({"message": "?", "requestedSchema": {"properties": fields, "required": required}});
        let request = json!({"method": "elicitation/create", "params": params}).to_string();
        asking(move || Elicit::from_json(&request.parse().unwrap()))
    };
    assert_eq!(schema(&relayed(json!([])), OLDEST_ASKABLE).await["properties"], json!({"note": {"type": "string"}}));
    let failure = relayed(json!(["tags"])).client(OLDEST_ASKABLE).begin("t", none()).await.failure();
    assert_has(failure, &["multi-select", "2025-06-18"]);
}

#[tokio::test]
async fn what_cannot_be_a_form_is_named_when_it_is_asked() {
    #[derive(Debug, Deserialize, JsonSchema)]
    #[expect(dead_code)]
    struct Tree {
        children: Vec<Tree>,
    }
    let failure = async |fleet: Fleet<'_>| fleet.client(MODERN).begin("t", none()).await.failure();
    assert_has(failure(asking(|| Elicit::<Tree>::form("?"))).await, &["`q`", "field `children`"]);
    assert_has(failure(asking(|| Elicit::choice("?", NOTHING))).await, &["no options"]);
    assert_has(failure(asking(|| Elicit::choice("?", ["a", "a"]))).await, &["twice"]);
    assert_has(failure(asking(|| Elicit::<Profile>::form("?").prefill("agee", 1))).await, &["no field `agee`"]);
    assert_has(failure(asking(|| Elicit::<Profile>::form("?").prefill("age", 1))).await, &["`age`", "at least 18"]);
    assert_has(
        failure(asking(|| Elicit::<Value>::schema("?", &json!({"properties": {"x": {"$ref": "#/properties/x"}}}))))
            .await,
        &["field `x`"],
    );
}

#[tokio::test]
async fn a_confirmation_is_one_required_choice_with_the_refusal_first_and_no_default() {
    let fleet = asking(|| Elicit::confirm("Sure?"));
    let options = json!([{"const": "no", "title": "No"}, {"const": "yes", "title": "Yes"}]);
    let form = json!({
        "type": "object",
        "properties": {"confirm": {"type": "string", "title": "Confirm", "oneOf": options}},
        "required": ["confirm"],
    });
    assert_eq!(schema(&fleet, MODERN).await, form);
    assert_eq!(schema(&fleet, OLDEST_ASKABLE).await["properties"]["confirm"]["enum"], json!(["no", "yes"]));
    let unseen = [json!({}), json!({"confirm": true}), json!({"confirm": ""}), json!({"other": "yes"})];
    assert_has(
        fleet.client(MODERN).call("t", none(), unseen.map(Answer::accept)).await.failure(),
        &["no valid answer"],
    );
}

#[tokio::test]
async fn a_confirmation_can_require_typed_text_and_never_gains_a_default() {
    let fleet = asking(|| Elicit::confirm("Delete?").require_text("acme/site"));
    for version in ASKABLE {
        let form = schema(&fleet, version).await;
        let again = fleet.client(version).begin("t", none()).await.answer([Answer::yes_typing("ACME/site")]).await;
        assert_has(again.question().message(), &["`typed`"]);
        assert_eq!(again.question().schema(), Some(&form));
        assert!(again.finish([Answer::yes(), Answer::yes_typing(" acme/site ")]).await.is_success());
        assert_has(fleet.client(version).call("t", none(), [Answer::no()]).await.failure(), &["declined"]);
    }
}

async fn assert_enforced(schema: Value, invalid: Value, reason: &str, valid: Value) {
    let fleet = asking(move || Elicit::<Value>::schema("?", &schema));
    let again = fleet.client(MODERN).begin("t", none()).await.answer([Answer::accept(&invalid)]).await;
    assert!(again.is_waiting(), "{invalid} was taken, against {reason}");
    assert_has(again.question().message(), &[reason]);
    assert!(again.answer([Answer::accept(&valid)]).await.is_success(), "{valid} was refused");
}

#[tokio::test]
async fn every_constraint_on_a_raw_forms_field_is_enforced() {
    let ab = json!({"enum": ["a", "bb"]});
    for (field, invalid, reason, valid) in [
        (json!({"type": "boolean", "const": true}), json!(false), "`x` must be true", json!("yes")),
        (json!({"type": "integer", "const": 7}), json!(8), "`x` must be 7", json!("7")),
        (json!({"type": "number", "const": 0.5}), json!(1), "`x` must be 0.5", json!(0.5)),
        (json!({"enum": ["a", "bb"], "const": "a"}), json!("bb"), "`x` must be \"a\"", json!("a")),
        (json!({"enum": ["a", "bb"], "minLength": 2}), json!("a"), "minLength", json!("bb")),
        (json!({"type": "string", "minLength": 2.0}), json!("a"), "minLength", json!("bb")),
        (json!({"type": "integer", "maximum": 1e19}), json!(u64::MAX), "maximum", json!(1)),
        (json!({"type": "string", "not": {"const": "root"}}), json!("root"), "not", json!("ada")),
        (json!({"type": "integer", "allOf": [{"minimum": 2}, {"$ref": "#/$defs/small"}]}), json!(6), "allOf", json!(2)),
        (json!({"type": "integer", "if": {"minimum": 5}, "then": {"const": 9}}), json!(6), "then", json!(9)),
        (json!({"$ref": "#/$defs/small", "maximum": 10}), json!(6), "maximum", json!(5)),
        (json!({"type": "array", "items": ab, "const": ["a"]}), json!(["bb"]), "must be [\"a\"]", json!(["a"])),
        (json!({"type": "array", "items": ab, "contains": {"const": "a"}}), json!(["bb"]), "contains", json!(["a"])),
        (
            json!({"type": "array", "items": {"enum": ["a", "b"], "pattern": "a"}}),
            json!(["b"]),
            "pattern",
            json!(["a"]),
        ),
    ] {
        let schema = json!({"properties": {"x": field}, "$defs": {"small": {"type": "integer", "maximum": 5}}});
        assert_enforced(schema, json!({"x": invalid}), reason, json!({"x": valid})).await;
    }
}

#[tokio::test]
async fn constraints_across_a_raw_forms_fields_are_enforced() {
    for (mut schema, reason) in [
        (json!({"dependentRequired": {"a": ["b"]}}), "the answer must satisfy dependentRequired"),
        (json!({"dependencies": {"a": ["b"]}}), "dependencies"),
        (json!({"minProperties": 2}), "minProperties"),
        (json!({"if": {"required": ["a"]}, "then": {"required": ["b"]}}), "then"),
    ] {
        schema["properties"] = json!({"a": {"type": "boolean"}, "b": {"type": "boolean"}});
        assert_enforced(schema, json!({"a": true}), reason, json!({"a": true, "b": true})).await;
    }
}
