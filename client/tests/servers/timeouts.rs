//! Waiting, and giving up.

use tokio::time::Instant;

use super::*;

fn working(steps: u32, report: fn(&Heard, u32) -> Step) -> Scripted {
    Scripted::legacy().on("tools/call", move |heard| {
        (0..steps).flat_map(|step| [Step::Pause(6 * SECOND), report(heard, step)]).chain([heard.text("done")]).collect()
    })
}

#[tokio::test(start_paused = true)]
async fn progress_extends_the_timeout_up_to_the_longest_wait() {
    let connector = in_process(&working(20, Heard::progress)).timeout(10 * SECOND);
    assert_done(call(&connector).await);

    let started = Instant::now();
    assert_eq!(call(&connector.longest_wait(100 * SECOND)).await.unwrap_err(), Error::TimedOut);
    assert_eq!(started.elapsed(), 100 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_log_message_does_not() {
    let server = working(20, |_, _| notify("notifications/message", json!({"level": "info", "data": "busy"})));
    let started = Instant::now();
    assert_eq!(call(&in_process(&server).timeout(10 * SECOND)).await.unwrap_err(), Error::TimedOut);
    assert_eq!(started.elapsed(), 10 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn giving_up_on_http_sends_a_cancellation_only_where_closing_the_stream_is_none() {
    for (server, cancellations) in [(Scripted::legacy(), 1), (Scripted::modern(), 0)] {
        let server = server.on("tools/call", |_| vec![Step::Hang]);
        let error = call(&in_process(&server)).await.unwrap_err();
        assert!(error == Error::TimedOut && error.may_have_run());
        let cancelled: Vec<_> =
            server.heard("notifications/cancelled").iter().map(|heard| heard.params()["requestId"].clone()).collect();
        assert_eq!(cancelled, vec![server.heard("tools/call")[0].id().clone(); cancellations]);
        assert_eq!(server.heard("tools/call").len(), 1);
    }
}

#[tokio::test]
async fn a_request_that_is_dropped_is_cancelled_before_the_child_is_closed() {
    for server in [Scripted::legacy(), Scripted::modern()] {
        let server = server.on("tools/call", |_| vec![Step::Hang]);
        let client = stdio(&server).await.connect().await.unwrap();
        let request = tokio::select! {
            ended = client.call("t", json!({})) => panic!("{ended:?}"),
            request = server.hears("tools/call") => request,
        };
        client.close().await;
        assert_eq!(&server.hears("notifications/cancelled").await.params()["requestId"], request.id());
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_person_takes_to_answer_is_not_the_servers() {
    let answered = Step::Await(|heard| heard.method == "response");
    let server = Scripted::legacy()
        .on("tools/call", move |heard| vec![ask("q", form("Sure?")), answered.clone(), heard.text("done")]);
    let client = in_process(&server).timeout(SECOND).longest_wait(SECOND).connect().await.unwrap();
    let asked = client.call("t", json!({})).await.unwrap();
    tokio::time::sleep(3600 * SECOND).await;
    assert_done(asked.answer([Answer::decline()]).await);
}

#[tokio::test]
async fn a_request_that_is_cancelled_and_kept_still_gets_a_late_reply_unless_its_stream_is_the_cancellation() {
    for is_modern in [false, true] {
        let cancelled = |heard: &Heard| heard.method == "notifications/cancelled";
        for is_child in [true, false] {
            let server = if is_modern { Scripted::modern() } else { Scripted::legacy() };
            let server = server.on("tools/call", move |heard| vec![Step::Await(cancelled), heard.text("done")]);
            let connector = if is_child { stdio(&server).await } else { http(&server).await };
            let (client, canceller) = connector.connect().await.unwrap().cancellable();
            let cancelling = async {
                server.hears("tools/call").await;
                canceller.cancel();
            };
            match tokio::join!(client.call("t", json!({})), cancelling).0 {
                ended if is_modern && !is_child => assert_eq!(ended.unwrap_err(), Error::Closed),
                ended => assert_done(ended),
            }
        }
    }
}
