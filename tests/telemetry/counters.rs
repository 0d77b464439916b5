//! Each test has its own recorder, which sees its thread and so all of its runtime.

use metrics::set_default_local_recorder;
use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use mrtr::{Principal, ProtocolVersion, Resource};
use mrtr_testing::{Answer, Fleet};
use serde_json::json;

use crate::support::shop;

/// What has been counted since the last look, as sorted lines. Every counter must have a description.
fn counted(recorder: &DebuggingRecorder) -> Vec<String> {
    let mut lines = Vec::new();
    for (key, _, description, value) in recorder.snapshotter().snapshot().into_vec() {
        let DebugValue::Counter(count) = value else { panic!("{key:?} is no counter") };
        assert!(description.is_some(), "{key:?} has no description");
        let labels: Vec<_> = key.key().labels().map(|label| format!("{}={}", label.key(), label.value())).collect();
        if count > 0 {
            lines.push(format!("{}{{{}}} {count}", key.key().name(), labels.join(",")));
        }
    }
    lines.sort();
    lines
}

#[tokio::test]
async fn a_confirmation_is_counted_without_its_user_or_question_in_both_eras() {
    let fleet = Fleet::new(2, shop);
    for version in [ProtocolVersion::V2026_07_28, ProtocolVersion::V2025_11_25] {
        // Each recorder comes after the server is built, and the second after its first events.
        let recorder = DebuggingRecorder::new();
        let _recording = set_default_local_recorder(&recorder);
        let ada = fleet.client(version).with_principal(Principal::new("ada"));
        assert_eq!(ada.call("confirm", json!({}), [Answer::yes()]).await.text(), "Done");
        let expected = [
            "mrtr_answers_total{item=confirm,action=accepted} 1",
            "mrtr_calls_finished_total{item=confirm,failed=false} 1",
            "mrtr_events_total{item=confirm,kind=answered} 1",
            "mrtr_events_total{item=confirm,kind=asked} 1",
            "mrtr_events_total{item=confirm,kind=counted} 1",
            "mrtr_events_total{item=confirm,kind=finished} 1",
        ];
        assert_eq!(counted(&recorder), expected, "{version}");
    }
}

#[tokio::test]
async fn a_refusal_a_no_and_a_resend_are_told_apart() {
    let (fleet, recorder) = (Fleet::new(2, shop), DebuggingRecorder::new());
    let waiting = fleet.client(ProtocolVersion::V2026_07_28).begin("confirm", json!({})).await;
    let _recording = set_default_local_recorder(&recorder);

    waiting.with_param("requestState", "forged").answer([Answer::yes()]).await;
    let refused = [
        "mrtr_events_total{item=confirm,kind=refused} 1",
        "mrtr_refusals_total{item=confirm,refusal=unknown_handle} 1",
    ];
    assert_eq!(counted(&recorder), refused);

    waiting.answer([Answer::decline()]).await;
    let declined = counted(&recorder);
    assert_eq!(declined[0], "mrtr_answers_total{item=confirm,action=declined} 1");
    assert_eq!(declined[1], "mrtr_calls_finished_total{item=confirm,failed=true} 1");

    waiting.answer([Answer::decline()]).await;
    assert_eq!(counted(&recorder), ["mrtr_events_total{item=confirm,kind=duplicate} 1"]);
}

#[tokio::test]
async fn a_review_is_counted_by_its_stages() {
    let (fleet, recorder) = (Fleet::new(2, shop), DebuggingRecorder::new());
    let _recording = set_default_local_recorder(&recorder);
    let ada = fleet.client(ProtocolVersion::V2025_11_25).with_principal(Principal::new("ada"));
    assert!(ada.call("pay", json!({}), [Answer::approved_by(["bea", "cal"])]).await.is_success());

    let lines = counted(&recorder);
    let stages: Vec<_> = lines.iter().filter_map(|line| line.strip_prefix("mrtr_review_stages_total")).collect();
    assert_eq!(stages, ["{item=pay,stage=approved} 1", "{item=pay,stage=opened} 1", "{item=pay,stage=voted} 2"]);
    assert!(lines.contains(&"mrtr_events_total{item=pay,kind=became_task} 1".into()), "{lines:#?}");
}

#[tokio::test]
async fn no_name_that_a_client_makes_up_becomes_a_label() {
    let order = || Resource::template("orders://{id}", "order", || async { "An order" });
    let (fleet, recorder) = (Fleet::new(1, || shop().resource(order())), DebuggingRecorder::new());
    let _recording = set_default_local_recorder(&recorder);
    let client = fleet.client(ProtocolVersion::V2026_07_28).with_tasks();
    for made_up in ["a", "b"] {
        assert!(client.request("resources/read", json!({"uri": format!("orders://{made_up}")})).await.is_success());
        assert!(!client.begin(made_up, json!({})).await.is_success());
        assert!(!client.task(made_up).await.is_success());
    }
    let expected = [
        "mrtr_calls_finished_total{item=orders://{id},failed=false} 2",
        "mrtr_events_total{item=orders://{id},kind=finished} 2",
        "mrtr_events_total{item=wait_for_task,kind=refused} 2",
        "mrtr_refusals_total{item=wait_for_task,refusal=unknown_handle} 2",
    ];
    assert_eq!(counted(&recorder), expected);
}
