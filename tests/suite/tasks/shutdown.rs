//! A replica that shuts down under its tasks.

use tokio::time::Instant;

use super::*;

fn shut_down(fleet: &Fleet<'_>) -> tokio::task::JoinHandle<()> {
    let server = fleet.server(0);
    tokio::spawn(async move { server.shutdown().await })
}

async fn batches(State(world): State<World>, ctx: Context) -> Result<&'static str> {
    for batch in 0..10 {
        let copy = |side| {
            let name = format!("{side} {batch}");
            ctx.step(name.clone(), |_| async {
                world.log(name);
                sleep(Duration::from_secs(2)).await;
                if ctx.is_cancelled() { Err(Error::new("It was told to stop.")) } else { Ok(()) }
            })
        };
        tokio::try_join!(copy("left"), copy("right"))?;
    }
    Ok("copied")
}

#[tokio::test(start_paused = true)]
async fn a_resumable_task_stops_at_its_next_step_and_the_next_poll_goes_on_at_once() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("batches", batches).task().resumable());
    let task = polling(&fleet).on(0).begin("batches", none()).await;
    // More often than a round may be taken over.
    for deploy in 1..=5 {
        sleep(Duration::from_secs(1)).await;
        let started = Instant::now();
        shut_down(&fleet).await.unwrap();
        assert_eq!((started.elapsed(), backend.world.effects().len()), (Duration::from_secs(1), deploy * 2));
        fleet.restart(0);
        assert_eq!(task.poll().await.status(), Some("working"));
    }
    assert_eq!(task.follow().await.text(), "copied");
    assert_eq!(backend.world.effects().len(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_step_that_outlasts_the_deadline_is_taken_over_without_a_lease_however_often() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let task = start(&backend, &polling(&fleet), "migrate").await;
    for deploy in 1..=5 {
        shut_down(&fleet).await.unwrap();
        fleet.restart(0);
        assert_eq!(task.poll().await.status(), Some("working"));
        sleep(Duration::from_millis(1)).await;
        assert_eq!(backend.world.effects().len(), 2 + deploy);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_cannot_mistake_a_step_that_is_held_back_for_one_that_timed_out() {
    async fn hurried(State(world): State<World>, ctx: Context) -> Result<&'static str> {
        let long = ctx.step("long", |_| sleep(Duration::from_secs(10)).map(Ok));
        let short = async {
            sleep(Duration::from_secs(2)).await;
            let step = tokio::time::timeout(Duration::from_secs(1), ctx.step("short", |_| world.act("short"))).await;
            Ok(if step.is_ok() { "done" } else { "timed out" })
        };
        Ok(tokio::try_join!(long, short)?.1)
    }
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("hurried", hurried).task().resumable());
    let task = polling(&fleet).on(0).begin("hurried", none()).await;
    sleep(Duration::from_secs(1)).await;
    shut_down(&fleet).await.unwrap();
    assert_eq!(task.on(1).follow().await.text(), "done");
}

#[tokio::test(start_paused = true)]
async fn any_other_task_is_told_and_its_failure_names_the_shutdown() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let task = start(&backend, &polling(&fleet), "export").await;
    shut_down(&fleet).await.unwrap();
    let ended = task.on(1).poll().await;
    assert_eq!(ended.status(), Some("completed"));
    assert_has(ended.failure(), &["shutting down", "may have done part of its work", "Half of it was copied."]);
    assert_eq!(backend.world.effects(), ["begin", "stopped"]);
}

#[tokio::test(start_paused = true)]
async fn one_that_pays_no_heed_has_until_the_deadline() {
    for (takes, words) in [(20, "done"), (30, "outcome is unknown")] {
        let backend = Backend::memory();
        let deaf = move || async move {
            sleep(Duration::from_secs(takes)).await;
            "done"
        };
        let fleet = backend.with_tool(move || Tool::new("deaf", deaf).task());
        let task = polling(&fleet).on(0).begin("deaf", none()).await;
        shut_down(&fleet).await.unwrap();
        assert_has(format!("{:?}", task.on(1).poll().await), &[words]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_waits_or_is_being_asked_is_sent_on_and_the_task_is_unharmed() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let running = polling(&fleet).on(1).begin("export", none()).await.answer([Answer::yes()]).await;
    let waiter = running.by(&fleet.client(MODERN).on(0));
    let waiting = tokio::spawn(async move { waiter.poll().await });
    let asked = fleet.client(LEGACY).on(0).begin("survey", none()).await;
    sleep(Duration::from_secs(1)).await;
    let started = Instant::now();
    shut_down(&fleet).await.unwrap();
    let (waited, withdrawn) = (waiting.await.unwrap(), asked.answer([Answer::silent()]).await);
    assert_eq!(started.elapsed(), Duration::ZERO);
    assert_has(withdrawn.status_message().unwrap(), &["shutting down", "asked again"]);

    backend.world.open_gate();
    assert_eq!(waited.on(1).follow().await.text(), "exported");
    assert_eq!(withdrawn.on(1).finish([Answer::accept("a"), Answer::accept("b")]).await.text(), "a b");
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_is_shutting_down_keeps_an_answer_for_another_to_run() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let asked = polling(&fleet).on(0).begin("survey", none()).await.follow().await;
    start(&backend, &polling(&fleet), "migrate").await;
    let _still_at_its_step = shut_down(&fleet);
    sleep(Duration::from_secs(1)).await;
    let kept = asked.answer([Answer::accept("a"), Answer::accept("b")]).await;
    assert_eq!(kept.status(), Some("working"));
    assert_has(kept.status_message().unwrap(), &["shutting down", "later poll"]);
    assert_eq!(kept.on(1).follow().await.text(), "a b");
}

#[tokio::test(start_paused = true)]
async fn a_resumable_task_pauses_once_when_standard_input_closes() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("t", batches).task().resumable());
    let task = polling(&fleet).on(0).begin("t", none()).await;
    sleep(Duration::from_millis(1)).await;
    // This is all that the end of its input does to a server, until it has served what it had read.
    fleet.server(0).__replica().closing().cancel();
    backend.world.open_gate();
    for _ in 0..200 {
        sleep(Duration::from_millis(10)).await;
        assert_eq!(task.on(0).poll().await.status(), Some("working"));
    }
    assert_eq!(backend.world.take_events().iter().filter(|event| *event == "TaskRoundStarted").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_has_shut_down_acknowledges_no_cancellation() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let client = polling(&fleet).on(0);
    let asked = client.begin("survey", none()).await.follow().await;
    fleet.server(0).shutdown().await;
    assert_has(raw(&client, "cancel", &asked, none()).await.failure(), &["shutting down"]);
}
