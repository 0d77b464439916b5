//! The matrix on resumable tools, where a takeover repeats whatever is outside a step.

use super::*;

const AT_THE_END: &str = "crash before the result is recorded";

#[tokio::test]
async fn it_fails_an_effect_after_the_last_step_or_with_no_step() {
    let after_steps = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        ctx.step("charge", |step| charge(&world, step.key())).await?;
        world.act("mail").await
    };
    let stepless = |_: Resolve<Confirmed>, State(world): State<World>| async move { world.log("mail") };
    let keyed = |_: Resolve<Confirmed>, State(world): State<World>| async move { world.log("mail key order-1") };
    for report in [
        matrix(vec![Answer::yes()], || Tool::new("t", after_steps).resumable()).await,
        matrix(vec![Answer::yes()], || Tool::new("t", after_steps).resumable().task()).await,
        matrix(vec![Answer::yes()], || Tool::new("t", stepless).resumable()).await,
        matrix(vec![Answer::yes()], || Tool::new("t", keyed).resumable()).await,
    ] {
        fails(&report, AT_THE_END, &["\"mail\" happened 2 times", "every effect in a step"]);
        assert_eq!(report.failures().filter(|case| case.name() == AT_THE_END).count(), ASKABLE.len(), "{report}");
    }
    matrix(vec![Answer::yes()], || Tool::new("t", after_steps)).await.assert_passed();
}

#[tokio::test]
async fn it_fails_an_effect_in_a_memo() {
    let tool = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        ctx.memo("invoice", || world.act("mail")).await?;
        ctx.step("charge", |step| charge(&world, step.key())).await
    };
    let report = matrix(vec![Answer::yes()], || Tool::new("t", tool).resumable()).await;
    fails(&report, "crash before the memo invoice is recorded", &["\"mail\" happened 2 times"]);

    let before_the_call_is_stored = |State(world): State<World>, ctx: Context| async move {
        ctx.memo("invoice", || world.act("mail")).await?;
        ctx.confirm("approval", "Sure?").await.map(drop)
    };
    let report = matrix(vec![Answer::yes()], || Tool::new("t", before_the_call_is_stored).resumable()).await;
    fails(&report, "crash before the memo invoice is recorded", &["\"mail\" happened outside any step"]);
}

#[tokio::test]
async fn it_fails_a_careless_tool_that_asks_nothing() {
    let before_steps = |State(world): State<World>, ctx: Context| async move {
        world.log("mail");
        ctx.step("charge", |step| charge(&world, step.key())).await
    };
    let report = matrix(Vec::new(), || Tool::new("t", before_steps).resumable()).await;
    fails(&report, AT_THE_END, &["\"mail\" happened 2 times"]);

    let own_key = |State(world): State<World>, ctx: Context| async move {
        let key = world.effects().len().to_string();
        ctx.step("charge", |_| charge(&world, &key)).await
    };
    let report = matrix(Vec::new(), || Tool::new("t", own_key).resumable()).await;
    fails(&report, "repeat after a crash in charge", &["different keys"]);
}

#[tokio::test]
async fn it_passes_a_tool_whose_every_effect_is_in_a_step() {
    async fn careful(State(world): State<World>, ctx: Context) -> Result<()> {
        ctx.memo("quote", async || Ok(10)).await?;
        ctx.step("charge", |step| charge(&world, step.key())).await?;
        ctx.memo("receipt", async || Ok(11)).await?;
        ctx.step("mail", |step| world.act(format!("mail key {}", step.key()))).await
    }
    let confirmed = |_: Resolve<Confirmed>, world: State<World>, ctx: Context| careful(world, ctx);
    for report in [
        matrix(Vec::new(), || Tool::new("t", careful).resumable()).await,
        matrix(Vec::new(), || Tool::new("t", careful).resumable().unattended()).await,
        matrix(vec![Answer::yes()], || Tool::new("t", confirmed).resumable()).await,
    ] {
        passes(&report, &[AT_THE_END, "crash before the memo receipt is recorded"]);
    }
}
