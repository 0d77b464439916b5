//! All tests export to one place, so each calls a tool of its own name.

use mrtr::{ProtocolVersion, Tool};
use mrtr_testing::{Answer, Client, Fleet};
use opentelemetry::SpanId;
use opentelemetry_sdk::trace::SpanData;
use serde_json::{Value, json};

use crate::support::{LOG, SPANS, confirm, eventually, shop};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "00f067aa0ba902b7";
const OTHER_PARENT: &str = "b7ad6b7169203331";
const MODERN: ProtocolVersion = ProtocolVersion::V2026_07_28;
const LEGACY: ProtocolVersion = ProtocolVersion::V2025_11_25;

fn under(client: &Client, parent: &str) -> Client {
    client.with_meta("traceparent", format!("00-{TRACE}-{parent}-01"))
}

fn field(span: &SpanData, name: &str) -> Option<String> {
    span.attributes.iter().find(|field| field.key.as_str() == name).map(|field| field.value.to_string())
}

/// Waits for this many of a tool's rounds to be exported.
async fn rounds(tool: &str, count: usize) -> Vec<SpanData> {
    let is_wanted = |span: &&SpanData| span.name == "round" && field(span, "name").as_deref() == Some(tool);
    let mut exported = SPANS.subscribe();
    let spans = eventually(exported.wait_for(|spans| spans.iter().filter(is_wanted).count() >= count)).await.unwrap();
    let mut rounds: Vec<_> = spans.iter().filter(is_wanted).cloned().collect();
    rounds.sort_by_key(|span| field(span, "round"));
    rounds
}

/// The span of a call that asks nothing, and has this `_meta`.
async fn round_with(tool: &str, meta: Value) -> SpanData {
    let fleet = Fleet::new(1, || shop().tool(Tool::new(tool, || async { "Done" })));
    let entries = meta.as_object().unwrap().iter();
    let client = entries.fold(fleet.client(MODERN), |client, (key, value)| client.with_meta(key, value.clone()));
    assert_eq!(client.begin(tool, json!({})).await.text(), "Done");
    rounds(tool, 1).await.remove(0)
}

#[track_caller]
fn assert_child_of(span: &SpanData, parent: &str) {
    assert_eq!(span.span_context.trace_id().to_string(), TRACE);
    assert_eq!(span.parent_span_id.to_string(), parent);
    assert!(span.parent_span_is_remote);
    assert_eq!((field(span, "trace_id"), field(span, "parent_id")), (Some(TRACE.into()), Some(parent.into())));
}

#[tokio::test]
async fn each_modern_round_is_a_child_of_its_own_requests_span() {
    let fleet = Fleet::new(2, || shop().tool(Tool::new("modern", confirm)));
    let client = fleet.client(MODERN);
    let waiting = under(&client, PARENT).begin("modern", json!({})).await;
    assert_eq!(waiting.by(&under(&client, OTHER_PARENT)).answer([Answer::yes()]).await.text(), "Done");

    let rounds = rounds("modern", 2).await;
    assert_child_of(&rounds[0], PARENT);
    assert_child_of(&rounds[1], OTHER_PARENT);
}

#[tokio::test]
async fn every_round_of_a_legacy_call_is_a_child_of_its_one_requests_span() {
    let fleet = Fleet::new(2, || shop().tool(Tool::new("legacy", confirm)));
    assert_eq!(under(&fleet.client(LEGACY), PARENT).call("legacy", json!({}), [Answer::yes()]).await.text(), "Done");
    for round in rounds("legacy", 2).await {
        assert_child_of(&round, PARENT);
    }
}

#[tokio::test]
async fn a_tasks_round_is_a_child_of_the_request_that_started_that_round() {
    let fleet = Fleet::new(2, || shop().tool(Tool::new("task", confirm).task()));
    let client = fleet.client(MODERN).with_tasks();
    let waiting = under(&client, PARENT).begin("task", json!({})).await.follow().await;
    assert!(waiting.task_id().is_some());
    assert_eq!(waiting.by(&under(&client, OTHER_PARENT)).finish([Answer::yes()]).await.text(), "Done");

    // The first round only makes the call a task, and the second asks.
    let rounds = rounds("task", 3).await;
    assert_child_of(&rounds[0], PARENT);
    assert_child_of(&rounds[1], PARENT);
    assert_child_of(&rounds[2], OTHER_PARENT);
    assert!(rounds[2].events.iter().any(|event| event.name == "confirmed"), "the handler ran outside its span");
}

#[tokio::test]
async fn a_legacy_clients_task_is_traced_too() {
    let fleet = Fleet::new(2, || shop().tool(Tool::new("legacy_task", confirm).task()));
    let client = under(&fleet.client(LEGACY), PARENT);
    assert_eq!(client.call("legacy_task", json!({}), [Answer::yes()]).await.text(), "Done");
    for round in rounds("legacy_task", 3).await {
        assert_child_of(&round, PARENT);
    }
}

#[tokio::test]
async fn a_trace_that_is_not_sampled_is_named_in_the_log_and_not_exported() {
    let fleet = Fleet::new(1, || shop().tool(Tool::new("unsampled", confirm)));
    let client = fleet.client(MODERN).with_meta("traceparent", format!("00-{TRACE}-{PARENT}-00"));
    assert_eq!(client.call("unsampled", json!({}), [Answer::yes()]).await.text(), "Done");
    // The first round's span has closed by now, since the second has run on the same thread.
    assert!(rounds("unsampled", 0).await.is_empty());

    let fields = format!(r#"name="unsampled" round=1 trace_id={TRACE} parent_id={PARENT}"#);
    let log = LOG.borrow().clone();
    assert!(log.lines().any(|line| line.contains(&fields) && line.ends_with("confirmed")), "{log}");
}

#[tokio::test]
async fn an_invalid_traceparent_is_ignored() {
    let (no_trace, no_parent) = ("0".repeat(32), "0".repeat(16));
    let texts = [
        String::new(),
        format!("00-{TRACE}-{PARENT}"),
        format!("00-{TRACE}-{PARENT}-01-"),
        format!("00-{TRACE}-{PARENT}-01-more"),
        format!("00-{TRACE}-{PARENT}-+1"),
        format!("00-{TRACE}-{PARENT}-01\nforged"),
        format!("00-{TRACE}0-{PARENT}-01"),
        format!("00-{}-{PARENT}-01", TRACE.to_uppercase()),
        format!("00-{}-{PARENT}-01", "é".repeat(16)),
        format!("00-{no_trace}-{PARENT}-01"),
        format!("00-{TRACE}-{no_parent}-01"),
        format!("ff-{TRACE}-{PARENT}-01"),
        format!("01-{TRACE}-{PARENT}-01more"),
    ];
    let others =
        [json!({}), json!({"traceparent": 7}), json!({"x": {"traceparent": format!("00-{TRACE}-{PARENT}-01")}})];
    for (n, meta) in texts.map(|text| json!({"traceparent": text})).into_iter().chain(others).enumerate() {
        let span = round_with(&format!("invalid_{n}"), meta.clone()).await;
        assert_eq!(span.parent_span_id, SpanId::INVALID, "{meta}");
        assert_eq!((field(&span, "trace_id"), field(&span, "parent_id")), (None, None), "{meta}");
    }
}

#[tokio::test]
async fn a_later_version_is_read_as_far_as_it_is_known() {
    let span = round_with("later", json!({"traceparent": format!("cc-{TRACE}-{PARENT}-f1-more")})).await;
    assert_child_of(&span, PARENT);
    assert_eq!(span.span_context.trace_flags().to_u8(), 1);
}

#[tokio::test]
async fn tracestate_is_kept_if_it_is_valid_and_never_costs_the_parent() {
    let members = |count| (0..count).map(|n| format!("k{n}=v")).collect::<Vec<_>>().join(",");
    let cases = [
        (json!("rojo=1, ,\tcongo=t61 "), "rojo=1,congo=t61".into()),
        (json!(members(32)), members(32)),
        (json!(members(33)), String::new()),
        (json!("rojo=1,congo"), String::new()),
        (json!("Rojo=1"), String::new()),
        (json!("rojo=1\r\nx: y"), String::new()),
        (json!(7), String::new()),
    ];
    for (n, (state, kept)) in cases.into_iter().enumerate() {
        let meta = json!({"traceparent": format!("00-{TRACE}-{PARENT}-01"), "tracestate": state});
        let span = round_with(&format!("state_{n}"), meta).await;
        assert_child_of(&span, PARENT);
        assert_eq!(span.span_context.trace_state().header(), kept, "{state}");
    }
}
