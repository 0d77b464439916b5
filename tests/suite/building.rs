//! What `build()` rejects.

use std::{sync::Arc, time::Duration};

use crate::support::*;

#[derive(Clone)]
struct A;

#[derive(Clone)]
struct B;

#[derive(Clone, Deserialize, JsonSchema)]
struct Nested {
    #[expect(dead_code)]
    address: Inner,
}

#[derive(Clone, Deserialize, JsonSchema)]
struct Inner {
    #[expect(dead_code)]
    table: u32,
}

fn server() -> ServerBuilder {
    Server::builder("test", "1.0")
}

fn tool() -> Tool {
    Tool::new("t", |_: Resolve<A>| async {})
}

#[track_caller]
fn rejected(server: ServerBuilder, parts: &[&str]) {
    assert_has(server.build().unwrap_err().to_string(), parts);
}

#[test]
fn a_missing_resolver_or_state() {
    rejected(server().tool(tool()), &["tool `t`", "needs `A`", "no resolver"]);
    rejected(server().tool(tool().resolver("a", |_: State<B>| async { Ok(A) })), &["resolver `a`", "the state `B`"]);
    rejected(server().replace_resolver("a", || async { Ok(A) }), &["none to replace"]);
}

#[test]
fn a_type_is_named_as_its_author_writes_it() {
    let confirm = || async { Ok(Elicit::confirm_facts("?", vec![String::new()])) };
    let unused = Tool::new("t", || async {}).resolver("approval", confirm);
    rejected(server().tool(unused), &["`_: Resolve<Confirmed<Vec<String>>>`"]);
    rejected(server().resolver("x", confirm).resolver("y", confirm), &["provide `Confirmed<Vec<String>>`"]);
    rejected(server().tool(Tool::new("t", |_: Resolve<Confirmed>| async {})), &["needs `Confirmed`"]);
    rejected(server().tool(Tool::new("t", |_: State<Arc<(A, B)>>| async {})), &["`Arc<(A, B)>`"]);
    rejected(server().state(Arc::new(A)).state(Arc::new(A)), &["`Arc<A>`"]);
    rejected(server().replace_resolver("x", confirm), &["`Confirmed<Vec<String>>`"]);
}

#[test]
fn a_cycle_with_its_path() {
    let (a, b) = (|_: Resolve<B>| async { Ok(A) }, |_: Resolve<A>| async { Ok(B) });
    rejected(server().resolver("a", a).resolver("b", b), &["a -> b -> a"]);
    rejected(server().resolver("b", b).tool(tool().resolver("a", a)), &["tool `t`", "a -> b -> a"]);
}

#[test]
fn a_duplicate() {
    let (a, b, empty) = (|| async { Ok(A) }, || async { Ok(B) }, || async { "" });
    rejected(server().tool(Tool::new("t", empty)).tool(Tool::new("t", empty)), &["tool `t`", "twice"]);
    rejected(server().prompt(Prompt::new("p", empty)).prompt(Prompt::new("p", empty)), &["prompt `p`", "twice"]);
    rejected(server().resolver("x", a).resolver("x", b), &["named `x`"]);
    rejected(server().resolver("x", a).resolver("y", a), &["`x` and `y` both provide"]);
    rejected(server().guard("x", confirm_destructive()).tool(tool().resolver("x", a)), &["named `x`"]);
    rejected(server().state(A).state(A), &["two states"]);
}

#[test]
fn a_resolver_that_wants_arguments_that_the_tool_lacks() {
    let wants = |_: Args<Table>| async { Ok(A) };
    rejected(server().resolver("a", wants).tool(tool()), &["resolver `a`", "`table`"]);
    rejected(
        server().resolver("a", wants).tool(Tool::new("t", |_: Args<Inner>, _: Resolve<A>| async {})),
        &["`table` as \"string\""],
    );
}

#[test]
fn a_handlers_own_resolver_that_nothing_uses() {
    let forgetful = || Tool::new("drop_table", || async {}).resolver("approval", approval);
    rejected(World::default().server().tool(forgetful()), &["tool `drop_table`", "`approval`", "Resolve<"]);
    rejected(World::default().server().guard("operator", confirm_destructive()).tool(forgetful()), &["`approval`"]);
}

#[test]
fn a_type_that_cannot_be_a_form() {
    rejected(
        server().resolver("where", || async { Ok(Elicit::<Nested>::form("?")) }),
        &["`where`", "`Nested`", "field `address`"],
    );
    rejected(
        server().resolver("all", || async { Ok(Elicit::<Vec<Inner>>::form("?")) }),
        &["`all`", "cannot be a form"],
    );
}

#[test]
fn arguments_templates_and_times_that_make_no_sense() {
    rejected(server().tool(Tool::new("t", |_: Args<String>| async {})), &["must be an object"]);
    rejected(server().tool(Tool::new("t", |_: Args<Table>, _: Args<Inner>| async {})), &["`Args` twice"]);
    rejected(server().tool(Tool::new("t", || async {}).input_schema(json!({"required": 7}))), &["schema is invalid"]);
    rejected(
        server().tool(Tool::new("t", || async {}).output_schema(json!(true))),
        &["tool `t`: its output schema must be a JSON object"],
    );
    rejected(server().resource(Resource::template("x://{id}", "x", |_: Args<Table>| async { "" })), &["\"table\""]);
    rejected(server().resource(Resource::template("x://{?q}", "x", || async { "" })), &["{?q}"]);
    rejected(server().prompt(Prompt::new("p", || async { "" }).complete("q", |_, _| async { Ok(vec![]) })), &["`q`"]);
    rejected(server().lease(Duration::ZERO), &["`lease`"]);
    rejected(server().ttl(Duration::MAX), &["`ttl`"]);
    rejected(server().tool(Tool::new("t", || async {}).ttl(Duration::ZERO)), &["tool `t`", "`ttl`"]);
}

#[test]
fn a_scope_that_oauth_does_not_allow() {
    let scoped = |name: &str| server().tool(Tool::new("t", || async {}).scope("files:read").scope(name));
    rejected(scoped("a b"), &["tool `t`", "\"a b\"", "a space"]);
    rejected(scoped(""), &["scopes is empty"]);
    for name in ["a\"b", "a\\b", "a\nb", "é"] {
        rejected(scoped(name), &["OAuth does not allow"]);
    }
    assert!(scoped("https://example.com/auth#all").build().is_ok());
}

#[test]
fn a_header_annotation_that_makes_clients_drop_the_tool_is_only_warned_of() {
    let traces = Traces::capture();
    let schema = json!({"properties": {"ratio": {"type": "number", "x-mcp-header": "Ratio"}}});
    server().tool(Tool::new("t", || async {}).input_schema(schema)).build().unwrap();
    assert_has(traces.text(), &["WARN", "drop tool `t`", "`ratio`", "`type`"]);
}

#[test]
fn a_tool_name_that_breaks_the_specifications_rules_is_only_warned_of() {
    let warnings = |name: &str| {
        let traces = Traces::capture();
        server().tool(Tool::new(name, || async {})).build().unwrap();
        traces.text()
    };
    assert_has(warnings("get user"), &["WARN", "\"get user\"", "' '"]);
    assert_has(warnings("größe"), &["WARN", "'ö'"]);
    assert_has(warnings(&"a".repeat(129)), &["WARN", "128 characters"]);
    assert_eq!(warnings("admin.DATA_export-2") + &warnings(&"a".repeat(128)), "");
}

#[tokio::test]
async fn a_server_says_at_start_which_destructive_tools_can_never_ask() {
    let traces = Traces::capture();
    let tools = [
        Tool::new("silent", || async {}).destructive(true),
        Tool::new("guarded", || async {}).destructive(true),
        Tool::new("confirmed", |_: Resolve<Confirmed>| async {}).destructive(true),
        Tool::new("asking", |_: Context| async {}).destructive(true),
        Tool::new("unmarked", || async {}),
    ];
    let server = World::default().server().guard("operator", confirm_tools(["guarded"]));
    tools.into_iter().fold(server, ServerBuilder::tool).build().unwrap().start().await.unwrap();
    assert_has(traces.text(), &["can never ask", r#"["silent"]"#]);
}
