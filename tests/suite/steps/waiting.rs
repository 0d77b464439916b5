//! Sleeps and events.

use mrtr::oversight::QuestionKind;
use tokio::time::{Instant, sleep};

use super::*;

async fn remind(State(world): State<World>, ctx: Context) -> Result<&'static str> {
    ctx.sleep("nap", world.rows() as u32 * MINUTE).await?;
    ctx.step("remind", |_| world.act("remind")).await?;
    Ok("reminded")
}

/// Its first effect is the token. It waits for as many minutes as the world has rows, or with none for ever.
async fn build(State(world): State<World>, ctx: Context) -> Result<String> {
    let built = ctx.event::<u32>("built").await?;
    ctx.step("start", |_| world.act(built.token())).await?;
    let outcome = match world.rows() {
        0 => Outcome::Accepted(built.wait().await?),
        minutes => built.wait_within(minutes as u32 * MINUTE).await?,
    };
    ctx.step("report", |_| world.act(format!("{outcome:?}"))).await?;
    Ok(format!("{outcome:?}"))
}

/// Neither tool is marked as a task.
fn waiting(server: ServerBuilder) -> ServerBuilder {
    server.reviews().tool(Tool::new("remind", remind)).tool(Tool::new("build", build))
}

fn polling(fleet: &Fleet<'_>) -> Client {
    fleet.client(MODERN).with_tasks()
}

#[tokio::test(start_paused = true)]
async fn a_sleeping_task_costs_nothing_outlasts_any_number_of_restarts_and_goes_on_with_no_poll() {
    let backend = Backend::memory();
    let fleet = backend.fleet(waiting);
    backend.world.set_rows(3 * 24 * 60);
    let (task, began) = (polling(&fleet).begin("remind", none()).await, Instant::now());
    assert_eq!(task.poll().await.status_message(), Some("Waiting for the end of the sleep `nap`."));
    assert_eq!(details(&fleet).await.questions()[0].kind(), QuestionKind::Sleep);
    assert_eq!(backend.store.cost_of(sleep(MINUTE)).await, (0, 0));
    for replica in [0, 1].repeat(5) {
        let stopping = Instant::now();
        fleet.server(replica).shutdown().await;
        assert_eq!(stopping.elapsed(), Duration::ZERO);
        fleet.restart(replica);
        fleet.server(replica).start().await.unwrap();
    }
    pass(72 * HOUR - began.elapsed() - SECOND).await;
    assert_eq!(backend.world.effects(), NOTHING);
    sleep(2 * SECOND).await;
    assert_eq!(backend.world.effects(), ["remind"]);
    assert_eq!(task.poll().await.text(), "reminded");
}

#[tokio::test(start_paused = true)]
async fn a_client_without_the_extension_follows_a_sleeping_task() {
    for version in ASKABLE {
        let backend = Backend::memory();
        let fleet = backend.fleet(waiting);
        let task = fleet.client(version).begin("remind", none()).await;
        assert!(task.is_waiting() && task.task_id().is_some());
        pass(10 * MINUTE).await;
        assert_eq!(task.follow().await.text(), "reminded");
    }
}

#[tokio::test(start_paused = true)]
async fn sleeps_keep_their_own_times_and_do_not_count_as_rounds() {
    let handler = |State(world): State<World>, ctx: Context| async move {
        let nap = async |name: &str, time| {
            ctx.sleep(name, time).await?;
            ctx.step(format!("after {name}"), |_| world.act(name)).await
        };
        futures::try_join!(nap("long", 3 * MINUTE).boxed(), nap("short", MINUTE).boxed())?;
        for turn in 0..5 {
            ctx.sleep(format!("poll {turn}"), SECOND).await?;
        }
        ctx.confirm("approval", "Done?").await.map(drop)
    };
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.limits(Limits::default().rounds(4)).tool(Tool::new("t", handler).task()));
    let task = polling(&fleet).begin("t", none()).await;
    for (seconds, effects) in [(62, &["short"][..]), (116, &["short"]), (4, &["short", "long"])] {
        sleep(seconds * SECOND).await;
        assert_eq!(backend.world.effects(), effects);
    }
    sleep(MINUTE).await;
    assert!(task.poll().await.finish([Answer::yes()]).await.is_success());
}

on_every_store!(
    async fn an_event_is_delivered_once_on_any_replica_and_its_task_goes_on_with_no_poll(backend: &Backend) {
        let fleet = backend.fleet(waiting);
        let task = polling(&fleet).on(0).begin("build", none()).await;
        let (server, token) = (fleet.server(1), &backend.world.effects()[0]);
        assert_eq!(task.poll().await.status_message(), Some("Waiting for the event `built`."));
        assert_lacks(format!("{:?}", details(&fleet).await), &[&token[26..]]);
        assert!(matches!(server.deliver_event(&format!("{token}x"), 1).await, Err(EventError::Unknown)));
        assert!(matches!(server.deliver_event(token, "x".repeat(2 << 20)).await, Err(EventError::Invalid(_))));
        let other = Server::builder("other", "1.0").store(backend.store.clone()).build().unwrap();
        assert!(matches!(other.deliver_event(token, 1).await, Err(EventError::Unknown)));

        let delivered = futures::future::join_all((0..4).map(|value| server.deliver_event(token, value))).await;
        let [winner] = (0..4).filter(|value| delivered[*value].is_ok()).collect::<Vec<_>>().try_into().unwrap();
        assert!(delivered.iter().all(|it| matches!(it, Ok(()) | Err(EventError::AlreadyDelivered))));
        backend.world.has_logged(&format!("Accepted({winner})")).await;
        assert_eq!(task.follow().await.text(), format!("Accepted({winner})"));
    }

    async fn an_event_can_come_before_the_handler_waits(backend: &Backend) {
        let handler = |State(world): State<World>, ctx: Context| async move {
            let (built, server) = (ctx.event::<u32>("built").await?, ctx.server());
            ctx.step("start", |_| async { Ok(server.deliver_event(built.token(), 7).await?) }).await?;
            if world.rows() == 10 {
                ctx.confirm("approval", built.token()).await?;
            }
            Ok(built.wait().await?.to_string())
        };
        let fleet = backend.fleet(|server| server.reviews().tool(Tool::new("t", handler)));
        // The question has the token, so it would be asked again if that changed.
        assert_eq!(fleet.client(MODERN).call("t", none(), [Answer::yes()]).await.text(), "7");
        backend.world.set_rows(0);
        assert_eq!(fleet.client(LEGACY).call("t", none(), []).await.text(), "7");
    }
);

#[tokio::test(start_paused = true)]
async fn an_event_that_is_late_or_of_another_type_is_the_handlers_to_deal_with() {
    for (minutes, value, expected) in [(11, json!(1), "TimedOut"), (9, json!("hunter2"), "Invalid(")] {
        let backend = Backend::memory();
        let fleet = backend.fleet(waiting);
        let task = polling(&fleet).begin("build", none()).await;
        pass(minutes * MINUTE).await;
        let delivered = fleet.server(1).deliver_event(&backend.world.effects()[0], value).await;
        assert_eq!(matches!(delivered, Err(EventError::Closed)), minutes > 10);
        let text = task.follow().await.text();
        assert!(text.starts_with(expected) && !text.contains("hunter2"), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_is_cancelled_or_outlives_its_task_is_undone() {
    for is_cancelled in [true, false] {
        let backend = Backend::memory();
        let undo = |State(world): State<World>| async move { world.act("undo").await };
        let fleet = backend.with_tool(|| Tool::new("build", build).task().undo("start", undo));
        backend.world.set_rows(0);
        let task = polling(&fleet).begin("build", none()).await;
        sleep(SECOND).await;
        match is_cancelled {
            true => assert_eq!(task.cancel_task().await.follow().await.status(), Some("cancelled")),
            false => pass(25 * HOUR).await,
        }
        assert_eq!(backend.world.effects()[1..], ["undo"]);
        assert!(fleet.server(1).deliver_event(&backend.world.effects()[0], 1).await.is_err());
    }
}

#[tokio::test]
async fn a_wait_where_none_is_possible_ends_the_call_and_says_why() {
    let in_step = |ctx: Context| async move { ctx.step("s", |_| ctx.sleep("nap", HOUR)).await };
    let for_ever = |ctx: Context| async move { ctx.sleep("nap", Duration::MAX).await };
    let twice =
        |ctx: Context| async move { futures::try_join!(ctx.sleep("nap", HOUR), ctx.sleep("nap", HOUR)).map(drop) };
    let tools: [(&(dyn Fn() -> Tool + Sync), _); 4] = [
        (&|| Tool::new("t", remind), "`Tool::task`"),
        (&|| Tool::new("t", in_step).task(), "cannot be suspended"),
        (&|| Tool::new("t", for_ever).task(), "ten years"),
        (&|| Tool::new("t", twice).task(), "used twice"),
    ];
    for (tool, why) in tools {
        let backend = Backend::memory();
        assert_has(backend.with_tool(tool).client(MODERN).call("t", none(), []).await.failure(), &["`nap`", why]);
    }
}

#[tokio::test(start_paused = true)]
async fn no_token_is_given_out_while_the_store_is_down() {
    let backend = Backend::memory();
    let fleet = backend.fleet(waiting);
    fleet.server(0).start().await.unwrap();
    fleet.fail_store();
    assert_has(fleet.client(MODERN).on(0).call("build", none(), []).await.failure(), &["`built`", "store"]);
    assert_eq!(backend.world.effects(), NOTHING);
}
