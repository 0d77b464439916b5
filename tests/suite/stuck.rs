//! Handlers that could leave a round, or a task of their own, waiting for ever.

use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use tokio::time::sleep;

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

/// Logs when the task that owns it has ended.
struct Farewell(World);

impl Drop for Farewell {
    fn drop(&mut self) {
        self.0.log("task ended");
    }
}

async fn slow(seconds: u32) -> Result<u32> {
    sleep(SECOND * seconds).await;
    Ok(seconds)
}

async fn begin(backend: &Backend, tool: impl Fn() -> Tool + Send + Sync) -> Round {
    before_long(backend.with_tool(tool).client(MODERN).begin("t", none())).await
}

#[tokio::test(start_paused = true)]
async fn steps_that_a_question_leaves_unpolled_end_the_call_and_are_named() {
    async fn handler(ctx: Context) -> Result<()> {
        let steps = (1..=3).map(|nth| ctx.step(format!("copy {nth}"), move |_| slow(nth)).boxed());
        let mut copies = stream::iter(steps.collect::<Vec<_>>()).buffered(3);
        while let Some(nth) = copies.next().await {
            ctx.confirm(format!("keep {}", nth?), "Keep it?").await?;
        }
        Ok(())
    }
    let failure = begin(&Backend::memory(), || Tool::new("t", handler)).await.failure();
    assert_has(failure, &["`keep 1`", "`copy 2`", "`copy 3`", "not being polled", "buffered"]);
}

#[tokio::test(start_paused = true)]
async fn memos_that_a_question_leaves_unpolled_are_dropped_and_the_question_is_asked() {
    async fn handler(ctx: Context) -> Result<()> {
        let memos = (1..=2).map(|nth| ctx.memo(format!("price {nth}"), move || slow(nth)).boxed());
        let mut prices = stream::iter(memos.collect::<Vec<_>>()).buffered(2);
        while let Some(nth) = prices.next().await {
            ctx.confirm(format!("buy {}", nth?), "Buy it?").await?;
        }
        Ok(())
    }
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("t", handler));
    assert!(before_long(fleet.client(MODERN).call("t", none(), [Answer::yes(), Answer::yes()])).await.is_success());
}

#[tokio::test(start_paused = true)]
async fn a_slow_step_that_is_being_polled_is_waited_for_wherever_the_question_is_asked() {
    let beside = |ctx: Context| async move {
        Ok(futures::try_join!(ctx.step("copy", |_| slow(60)).boxed(), ctx.confirm("keep", "Keep?").boxed())?
            .0
            .to_string())
    };
    let spawned = |ctx: Context| async move {
        let elsewhere = ctx.clone();
        let asking = tokio::spawn(async move { elsewhere.confirm("keep", "Keep?").await });
        let copied = ctx.step("copy", |_| slow(60)).await?;
        asking.await?.map(|_| copied.to_string())
    };
    let backend = Backend::memory();
    let fleet =
        backend.fleet(move |server| server.tool(Tool::new("beside", beside)).tool(Tool::new("spawned", spawned)));
    for tool in ["beside", "spawned"] {
        assert_eq!(fleet.client(MODERN).call(tool, none(), [Answer::yes()]).await.text(), "60");
    }
}

#[tokio::test(start_paused = true)]
async fn a_spawned_task_that_asks_ends_with_its_round_and_the_next_gets_the_answer() {
    let handler = |State(world): State<World>, ctx: Context| async move {
        let asking = tokio::spawn(async move {
            let _farewell = Farewell(world);
            ctx.elicit::<String>("name", "Name?").await
        });
        asking.await?
    };
    let backend = Backend::memory();
    let fleet = backend.with_tool(move || Tool::new("t", handler));
    let asked = fleet.client(MODERN).begin("t", none()).await;
    backend.world.has_logged("task ended").await;
    assert_eq!(asked.answer([Answer::accept("Ada")]).await.text(), "Ada");

    backend.world.take_effects();
    assert_eq!(fleet.client(MODERN).with_capabilities([]).begin("t", none()).await.error_code(), Some(-32021));
    backend.world.has_logged("task ended").await;
}

#[tokio::test(start_paused = true)]
async fn a_step_that_waits_for_a_spawned_question_is_no_deadlock() {
    let handler = |ctx: Context| async move {
        let elsewhere = ctx.clone();
        ctx.step("s", |_| async {
            tokio::spawn(async move { elsewhere.elicit::<String>("name", "Name?").await }).await?
        })
        .await
    };
    let backend = Backend::memory();
    let fleet = backend.with_tool(move || Tool::new("t", handler));
    let end = before_long(fleet.client(MODERN).call("t", none(), [Answer::accept("Ada")])).await;
    assert_has(end.failure(), &["`name`", "spawned task"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_that_outlives_its_round_finishes_and_its_task_starts_no_other() {
    let handler = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        tokio::spawn(async move {
            let _farewell = Farewell(world.clone());
            ctx.step("first", |_| slow(5).then(|_| world.act("first"))).await?;
            ctx.step("second", |_| world.act("second")).await
        });
        slow(1).await.map(drop)
    };
    let backend = Backend::memory();
    let fleet = backend.with_tool(move || Tool::new("t", handler).resumable());
    assert!(fleet.client(MODERN).call("t", none(), [Answer::yes()]).await.is_success());
    backend.world.has_logged("task ended").await;
    assert_eq!(backend.world.effects(), ["first", "task ended"]);
}

#[tokio::test(start_paused = true)]
async fn a_question_inside_a_step_memo_or_resolver_goes_no_further_though_its_error_is_ignored() {
    async fn careless(State(world): State<World>, ctx: Context) -> Result<u8> {
        ctx.confirm("inner", "Sure?").await.ok();
        world.act("went on").await.map(|()| 0)
    }
    let in_step = |world: State<World>, ctx: Context| async move {
        ctx.step("outer", |_| async {
            ctx.step("s", |_| careless(world.clone(), ctx.clone())).await.ok();
            world.0.act("the outer step went on").await
        })
        .await
        .ok();
        world.0.log("the handler went on");
    };
    let in_memo = |world: State<World>, ctx: Context| async move {
        ctx.memo("m", || careless(world, ctx.clone())).await.map(drop)
    };
    let in_task = |world: State<World>, ctx: Context| async move {
        tokio::spawn(async move { ctx.step("s", |_| careless(world, ctx.clone())).await.map(drop) }).await?
    };
    let backend = Backend::memory();
    for end in [
        begin(&backend, move || Tool::new("t", in_step)).await,
        begin(&backend, move || Tool::new("t", in_memo)).await,
        begin(&backend, move || Tool::new("t", in_task)).await,
        begin(&backend, || Tool::new("t", |_: Resolve<u8>| async {}).resolver("r", careless)).await,
    ] {
        assert_has(end.failure(), &["`inner`", "inside a resolver, step or memo"]);
    }
    sleep(SECOND).await;
    assert_eq!(backend.world.effects(), NOTHING);
}
