//! What a task asks, and how its answers are recorded.

use super::*;

on_every_store!(
    async fn answers_come_in_parts_and_the_first_to_each_question_wins(backend: &Backend) {
        let fleet = backend.fleet(tasks);
        let client = polling(&fleet);
        let task = client.begin("survey", none()).await.follow().await;
        let mut open = keys(&client, &task).await;
        open.sort();
        let [left, right] = &open[..] else { panic!("{open:?}") };
        for (key, value) in [(left.as_str(), "first"), (left, "second"), ("left", "by name"), ("never asked", "x")] {
            assert!(update(&client, &task, key, value).await.is_success());
            assert_eq!(keys(&client, &task).await, [right.as_str()]);
        }
        futures::future::join_all((0..8).map(|_| update(&client, &task, right, "last"))).await;
        assert_eq!(task.poll().await.follow().await.text(), "first last");
        let answered = backend.world.take_events().into_iter().filter(|event| event.starts_with("Answered"));
        assert_eq!(answered.count(), 2);
    }
);

#[tokio::test(start_paused = true)]
async fn every_kind_of_question_reaches_every_client_that_can_be_asked_it() {
    async fn curious(ctx: Context) -> Result<String> {
        let page = connect(ctx.clone()).await?;
        let roots = ctx.ask("roots", Elicit::roots()).await?;
        let sampled = ctx.ask("sample", Elicit::sample(Sampling::new("Say hi", 10))).await?;
        ctx.confirm("sure", "Sure?").await?;
        Ok(format!("{page} {} {}", roots.as_slice().len(), sampled.text()))
    }
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("curious", curious).task());
    for client in [polling(&fleet), fleet.client(MODERN), fleet.client(LEGACY)] {
        let answers = [Answer::complete("key"), Answer::roots(["file:///a"]), Answer::sampled("hi"), Answer::yes()];
        assert_eq!(client.with_principal(ada()).call("curious", none(), answers).await.text(), "key 1 hi");
    }
}

#[tokio::test]
async fn a_question_that_is_asked_again_has_a_new_key_and_the_old_one_answers_nothing() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let client = polling(&fleet);
    let task = start(&backend, &client, "migrate").await;
    backend.world.open_gate();
    task.follow().await;
    let first = keys(&client, &task).await.remove(0);
    update(&client, &task, &first, 999).await;
    assert_has(task.follow().await.question().message(), &["could not be used"]);
    let second = keys(&client, &task).await.remove(0);
    assert_ne!(first, second);
    update(&client, &task, &first, 1).await;
    update(&client, &task, &second, 2).await;
    assert_eq!(task.follow().await.text(), "migrated 2");
}

#[tokio::test(start_paused = true)]
async fn a_refusal_of_one_question_ends_the_task_without_the_other() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    for client in every_client(&fleet) {
        let asked = client.begin("survey", none()).await.follow().await;
        let answers = [Answer::decline(), Answer::silent()].into_iter().take(asked.questions().len());
        assert_has(asked.answer(answers).await.follow().await.failure(), &["declined", "`left`"]);
    }
}

#[tokio::test(start_paused = true)]
async fn clients_of_every_kind_can_share_one_tasks_questions() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let task = polling(&fleet).begin("survey", none()).await.follow().await;
    let modern = fleet.client(MODERN).task(task.task_id().unwrap()).await;
    let rest = modern.answer([Answer::accept("modern"), Answer::silent()]).await;
    assert_eq!((names(&rest), rest.handle()), (vec!["right"], modern.handle()));
    let legacy = fleet.client(OLDEST_ASKABLE).task(task.task_id().unwrap()).await;
    assert_eq!(legacy.answer([Answer::accept("legacy")]).await.text(), "modern legacy");
    assert_eq!(rest.answer([Answer::accept("late")]).await.text(), "modern legacy");
}

#[tokio::test(start_paused = true)]
async fn a_stored_form_is_lowered_for_an_older_client_or_left_for_one_that_can_show_it() {
    async fn orders(ctx: Context) -> Result<String> {
        let order = ctx.ask("order", Elicit::titled_choice("Which?", [(17, "Kettle"), (42, "Toaster")])).await?;
        let tags = json!({"type": "array", "items": {"type": "string", "enum": ["a", "b"]}});
        let form = json!({"type": "object", "properties": {"tags": tags}, "required": ["tags"]});
        Ok(format!("{order} {}", ctx.ask::<Value>("tags", Elicit::schema("Tags?", &form)).await?))
    }
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("orders", orders).task());
    let task = polling(&fleet).begin("orders", none()).await.follow().await;
    let (id, oldest) = (task.task_id().unwrap(), fleet.client(OLDEST_ASKABLE));
    assert_ne!(task.question().form_faults(OLDEST_ASKABLE), NOTHING);
    let lowered = oldest.task(id).await;
    assert_eq!(lowered.question().form_faults(OLDEST_ASKABLE), NOTHING);
    assert_eq!(lowered.question().options("value"), task.question().options("value"));
    lowered.cancel().await;

    let tags = task.answer([Answer::accept("42")]).await.follow().await;
    for unable in [oldest, fleet.client(MODERN).with_capabilities([])] {
        assert_has(
            unable.task(id).await.status_message().unwrap(),
            &["waiting for an answer", "cannot be asked", "tags"],
        );
    }
    assert_eq!(tags.finish([Answer::accept(json!({"tags": ["a"]}))]).await.text(), r#"42 {"tags":["a"]}"#);
}

#[tokio::test(start_paused = true)]
async fn a_legacy_question_that_times_out_or_is_cancelled_can_be_answered_tomorrow() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| tasks(server).session_ttl(HOUR));
    let client = fleet.client(LEGACY);
    let pending = client.begin("survey", none()).await.answer([Answer::accept("today")]).await;
    let pending = pending.answer([Answer::silent()]).await;
    assert_has(pending.status_message().unwrap(), &["waiting for an answer", "timed out", "asked again"]);
    assert!(pending.poll().await.cancel().await.fault().is_some());
    pass(HOUR * 23).await;
    let asked = fleet.client(LEGACY).task(pending.task_id().unwrap()).await;
    assert_eq!(asked.answer([Answer::accept("tomorrow")]).await.text(), "today tomorrow");
}

#[tokio::test(start_paused = true)]
async fn a_page_stays_open_as_long_as_its_task_and_any_later_poll_finds_its_completion() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("connect", connect).task());
    for client in [polling(&fleet), fleet.client(MODERN), fleet.client(LEGACY)] {
        let asked = client.with_principal(ada()).begin("connect", none()).await.follow().await;
        let waiting = asked.answer([Answer::accept(())]).await;
        assert_has(waiting.status_message().unwrap(), &["web page"]);
        pass(HOUR * 10).await;
        let page = fleet.server(1).url_question(asked.question().url_id().unwrap(), Some(&ada())).await.unwrap();
        page.complete("key").await.unwrap();
        pass(HOUR * 10).await;
        assert_eq!(waiting.poll().await.follow().await.text(), "key");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_waits_for_a_page_goes_on_as_soon_as_it_is_completed() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("connect", connect).task());
    let client = fleet.client(LEGACY).with_principal(ada());
    let asked = client.on(0).begin("connect", none()).await;
    let waiting = in_background(&asked, Answer::accept(()));
    sleep(Duration::from_secs(10)).await;
    let page = fleet.server(1).url_question(asked.question().url_id().unwrap(), Some(&ada())).await.unwrap();
    page.complete("key").await.unwrap();
    assert_eq!(waiting.await.unwrap().text(), "key");
    assert_eq!(client.notifications()[0]["method"], "notifications/elicitation/complete");
}

#[tokio::test(start_paused = true)]
async fn an_answer_over_the_limit_is_not_recorded_and_its_question_stays() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| tasks(server).limits(Limits::default().value_bytes(1000)));
    let asked = polling(&fleet).begin("survey", none()).await.follow().await;
    let answers = || [Answer::accept("x".repeat(2000)), Answer::accept("b")];
    assert_has(asked.answer(answers()).await.failure(), &["`left`", "value_bytes", "not recorded"]);
    let waited = fleet.client(MODERN).task(asked.task_id().unwrap()).await.answer(answers()).await;
    assert_has(waited.status_message().unwrap(), &["value_bytes", "has not ended the task"]);
    assert_eq!(waited.finish([Answer::accept("a"), Answer::accept("b")]).await.text(), "a b");
}
