//! Following tasks.

use tokio::time::Instant;

use super::*;

/// A server whose task shows each of these in turn.
fn showing(polls: Vec<Value>) -> Scripted {
    let acknowledge = |heard: &Heard| vec![heard.result(json!({"resultType": "complete"}))];
    Scripted::modern()
        .on("tools/call", |heard| {
            vec![heard.result(json!({"resultType": "task", "taskId": "job", "status": "working"}))]
        })
        .on("tasks/get", move |heard| vec![heard.result(polls[heard.earlier].clone())])
        .on("tasks/update", acknowledge)
        .on("tasks/cancel", acknowledge)
}

async fn begin(server: &Scripted) -> Round {
    in_process(server).tasks().connect().await.unwrap().call("t", json!({})).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_task_is_polled_at_its_own_pace_and_each_question_is_answered_once() {
    let asking = json!({"status": "input_required", "inputRequests": {"size": form("Size?")}, "pollIntervalMs": 3000});
    let done = json!({"status": "completed", "result": {"content": [{"type": "text", "text": "done"}]}});
    let server = showing(vec![json!({"status": "working", "pollIntervalMs": 7000}), asking.clone(), asking, done]);
    let (mut round, started, mut asked) = (begin(&server).await, Instant::now(), 0);
    while round.is_waiting() {
        asked += round.questions().len();
        round = round.answer(round.questions().iter().map(|_| Answer::decline())).await.unwrap();
    }
    assert_eq!(
        (round.text().as_deref(), round.status(), asked, started.elapsed().as_secs()),
        (Some("done"), Some("completed"), 1, 10)
    );
    assert_eq!(server.heard("tasks/update")[0].params()["inputResponses"], json!({"size": {"action": "decline"}}));
    assert!(server.heard("tasks/get").iter().all(|poll| poll.header("mcp-name") == Some("job")));
}

#[tokio::test(start_paused = true)]
async fn without_the_extension_a_quiet_task_outlasts_the_timeout() {
    let server = Scripted::legacy().on("tools/call", |heard| {
        let wait = Duration::from_millis(heard.params()["_meta"]["mrtr/waitMs"].as_u64().unwrap_or(25_000));
        let pending = heard.result(json!({"isError": true, "content": [], "_meta": {"mrtr/task": "job"}}));
        vec![Step::Pause(wait), if heard.earlier < 5 { pending } else { heard.text("done") }]
    });
    let mut round = in_process(&server).timeout(4 * SECOND).connect().await.unwrap().task("job");
    let started = Instant::now();
    while round.is_waiting() {
        round = round.answer([]).await.unwrap();
    }
    assert_done(Ok(round));
    assert_eq!(started.elapsed().as_secs(), 12);
}

#[tokio::test(start_paused = true)]
async fn each_ending_of_a_task_is_an_ending_of_its_call() {
    let end = async |shown| begin(&showing(vec![shown])).await.poll().await;
    assert_eq!(
        end(json!({"status": "failed", "error": {"code": -32603, "message": "No"}})).await.unwrap().error_code(),
        Some(-32603)
    );
    assert_unusable(end(json!({"status": "completed"})).await, "no `result`");
    assert_unusable(end(json!({"status": "paused"})).await, "paused");

    let server = showing(vec![json!({"status": "cancelled", "statusMessage": "Stopped"})]);
    let cancelled = begin(&server).await.cancel().await.unwrap();
    assert_eq!((cancelled.is_success(), cancelled.text().as_deref()), (false, Some("Stopped")));
    assert!(server.heard("tasks/cancel").len() == 1 && server.heard("notifications/cancelled").is_empty());
}
