//! The proxy's tasks, and those of an upstream that has its own.

use mrtr::{Context, Server, Tool};
use tokio::sync::Semaphore;

use super::*;

const AS_TASK: &str = "[[rule]]\ntools = ['read', 'export']\ntask = true\n";

/// An mrtr server whose tasks each wait for a permit, or for their cancellation.
async fn upstream_with_tasks() -> (String, Arc<Semaphore>, Arc<Semaphore>) {
    let (permits, stopped) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let task = |name| {
        let (permits, stopped) = (permits.clone(), stopped.clone());
        let handler = move |ctx: Context| {
            let (permits, stopped) = (permits.clone(), stopped.clone());
            async move {
                tokio::select! {
                    permit = permits.acquire() => permit.unwrap().forget(),
                    () = ctx.cancelled() => stopped.add_permits(1),
                }
                "exported"
            }
        };
        Tool::new(name, handler).task().read_only(true).notice_repeats(false)
    };
    let server =
        Server::builder("slow", "1").task_wait(Duration::from_millis(50)).tool(task("export")).tool(task("import"));
    (serve_mrtr(server).await, permits, stopped)
}

/// Its calls end once it has been sent `vendor/go`.
fn slow() -> Scripted {
    shelf(LEGACY).on("tools/call", move |heard| vec![heard.progress(7), GO, heard.text("done")])
}

#[tokio::test]
async fn a_rule_makes_a_slow_tool_a_task_for_every_client() {
    for (version, has_extension) in [(MODERN, true), (MODERN, false), (LEGACY, false)] {
        let server = slow();
        let proxy = Proxy::start(&format!("wait = '50ms'\n{}{AS_TASK}", as_child(&server).await)).await;
        let connector = if has_extension { proxy.connector(version).tasks() } else { proxy.connector(version) };
        let client = connector.connect().await.unwrap();
        let task = call(&client, "read").await;
        until(async || task.poll().await.unwrap().status_message().is_some_and(|message| message.contains('7'))).await;
        assert_eq!(call(&client, "read").await.task_id(), task.task_id());
        client.request("vendor/go", json!({})).await.unwrap();
        assert_eq!((success(&finish(task).await), server.heard("tools/call").len()), ("done".into(), 1));
    }
}

#[tokio::test]
async fn a_poll_does_not_wait_for_an_upstream_that_does_one_thing_at_a_time() {
    let is_busy = Arc::new(Mutex::new(false));
    let (calling, listing) = (is_busy.clone(), is_busy);
    let changed = notify("notifications/tools/list_changed", json!({}));
    let server = shelf(LEGACY)
        .on("tools/call", move |_| {
            *calling.lock() = true;
            vec![changed.clone(), Step::Hang]
        })
        .on("tools/list", move |heard| {
            vec![if *listing.lock() { Step::Hang } else { heard.result(json!({"tools": tools()})) }]
        });
    let proxy = Proxy::start(&format!("wait = '50ms'\n{}{AS_TASK}", at_url(&server).await)).await;
    let task = call(&proxy.client(MODERN).await, "read").await;
    server.hears("tools/call").await;
    assert!(task.poll().await.unwrap().is_waiting() && task.poll().await.unwrap().is_waiting());
    assert_has(failure(&finish(task.cancel().await.unwrap()).await), &["cancelled", "outcome is unknown"]);
    server.hears("notifications/cancelled").await;
}

#[tokio::test]
async fn one_wait_for_task_is_listed_and_an_id_that_is_not_the_proxys_is_sent_on_unasked() {
    for (rules, has_extension) in [("", false), (AS_TASK, false), (AS_TASK, true)] {
        let (upstream, permits, _) = upstream_with_tasks().await;
        let others = "[[rule]]\ntools = 'import'\naction = 'allow'\n[[rule]]\ntools = '*'\naction = 'deny'\n";
        let proxy = Proxy::start(&format!("wait = '50ms'\n{upstream}{rules}{others}")).await;
        let connector = if has_extension { proxy.connector(MODERN).tasks() } else { proxy.connector(LEGACY) };
        let client = connector.connect().await.unwrap();
        let listed = client.request("tools/list", json!({})).await.unwrap();
        assert_eq!(listed.result().unwrap().text().matches(r#""name":"wait_for_task""#).count(), 1);
        let task = call(&client, "import").await.poll().await.unwrap();
        assert!(task.is_pending_task());
        permits.add_permits(1);
        assert_eq!(success(&finish(task).await), "exported");
        assert_has(failure(&client.call("wait_for_task", json!({"task_id": "nonsense"})).await.unwrap()), &["unknown"]);
    }
}

#[tokio::test]
async fn a_task_of_the_proxys_follows_one_of_the_upstreams_to_its_end_or_cancels_it() {
    let (upstream, permits, stopped) = upstream_with_tasks().await;
    let proxy = Proxy::start(&format!("wait = '600ms'\n{upstream}{AS_TASK}")).await;
    let client = proxy.client(MODERN).await;
    let task = call(&client, "export").await;
    assert_eq!(task.poll().await.unwrap().task_id(), task.task_id());
    permits.add_permits(1);
    assert_eq!(success(&finish(task).await), "exported");
    let task = call(&client, "export").await.poll().await.unwrap();
    failure(&finish(task.cancel().await.unwrap()).await);
    until(async || stopped.available_permits() == 1).await;
}

#[tokio::test]
async fn a_shutdown_lets_a_running_task_finish_and_does_not_cancel_it() {
    let (server, folder) = (slow(), tempfile::tempdir().unwrap());
    let settings =
        format!("wait = '50ms'\nstore = 'sqlite://{}/db'\n{}{AS_TASK}", folder.path().display(), at_url(&server).await);
    let (mut one, other) = (Proxy::start(&settings).await, Proxy::start(&settings).await);
    let (task, survivor) = (call(&one.client(MODERN).await, "read").await, other.client(MODERN).await);
    server.hears("tools/call").await;
    one.terminate();
    until(async || reqwest::get(format!("{}/ready", one.site)).await.is_err()).await;
    survivor.request("vendor/go", json!({})).await.unwrap();
    assert!(one.process.wait().await.unwrap().success());
    success(&finish(task.by(&survivor)).await);
    assert!(server.heard("notifications/cancelled").is_empty());
}
