//! Scripts and the matrix on tasks that sleep or wait for events.

use std::time::Duration;

use super::*;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Builds, waits a day at most for the image, soaks for a day, and ships as many copies as the world has rows.
fn deploy(ship: &'static str) -> Tool {
    let handler = move |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        let built = ctx.event::<String>("built").await?;
        ctx.step("build", |step| world.act(format!("build key {}", step.key()))).await?;
        let Outcome::Accepted(image) = built.wait_within(DAY).await? else { return Ok("No image".into()) };
        ctx.step(ship, |step| world.act(format!("stage {image} key {}", step.key()))).await?;
        ctx.sleep("soak", DAY).await?;
        ctx.step("copy", |step| world.act(format!("copy {} key {}", world.rows(), step.key()))).await?;
        Ok(image)
    };
    Tool::new("t", handler).task().resumable()
}

fn built() -> Matrix {
    script([Answer::yes(), Answer::event("v7")])
}

#[tokio::test]
async fn a_script_delivers_events_or_lets_them_time_out_and_passes_through_sleeps() {
    let world = World::default();
    let fleet = Fleet::new(2, || world.server().tool(deploy("stage")));
    let clients = ASKABLE.map(|version| fleet.client(version));
    for (client, n) in clients.into_iter().chain([fleet.client(MODERN).with_tasks()]).zip(0..) {
        let call = client.call("t", json!({ "n": n }), [Answer::yes(), Answer::event("v7")]).await;
        assert_eq!(call.text(), "v7");
        assert_has(client.transcript(), &["event built", "delivered: \"v7\"", "sleep soak", "time passes"]);
        let call = client.call("t", json!({ "late": n }), [Answer::yes(), Answer::silent()]).await;
        assert_eq!(call.text(), "No image");
    }
}

#[tokio::test]
#[should_panic(expected = "unexpected event")]
async fn a_script_with_no_value_for_an_event_fails() {
    let fleet = Fleet::new(1, || World::default().server().tool(deploy("stage")));
    fleet.client(MODERN).call("t", none(), [Answer::yes()]).await;
}

#[tokio::test]
async fn the_matrix_expires_and_resends_events() {
    let report = run(built().expect_effects(["build", "stage v7", "copy 10"]), || deploy("stage")).await;
    passes(&report, &["expire the event built", "resend the event built, with Tasks", "crash before copy is recorded"]);
}

#[tokio::test]
async fn the_matrix_fails_an_effect_that_a_sleep_repeats() {
    let careless = |State(world): State<World>, ctx: Context| async move {
        world.log("mail");
        ctx.sleep("nap", DAY).await
    };
    fails(&matrix(vec![], || Tool::new("t", careless).task()).await, "accept", &["\"mail\" happened 2 times"]);
}

#[tokio::test]
async fn the_world_and_the_code_change_during_sleeps_and_events() {
    let (world, with) = (async || World::default(), |step| move |world: &World| world.server().tool(deploy(step)));
    let report = built().run_with_change(world, with("stage"), effects, async |world| world.set_rows(5000)).await;
    for gap in ["the event built", "the sleep soak"] {
        fails(&report, &format!("change at {gap}"), &["\"copy 5000\" happened"]);
    }
    let report = built().run_with_upgrade(world, with("prepare"), effects, with("stage")).await;
    fails(&report, "upgrade at the sleep soak", &["\"stage v7\" happened 2 times", "no step `stage`"]);
    assert!(!failed(&report).contains(&"upgrade at the event built"), "{report}");
}
