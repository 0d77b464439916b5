//! The matrix in a world that changes between rounds. The price is the world's number of rows.

use super::*;

async fn with_a_rise(matrix: Matrix, tool: impl Fn() -> Tool + Sync) -> Report {
    let server = |world: &World| world.server().reviews().tool(tool());
    matrix.run_with_change(async || World::default(), server, effects, async |world| world.set_rows(5000)).await
}

async fn pay(world: &World, ctx: &Context, cents: u64) -> Result<()> {
    ctx.step("charge", |step| world.act(format!("charge {cents} key {}", step.key()))).await
}

async fn reserve(world: &World, ctx: &Context) -> Result<()> {
    ctx.step("reserve", |step| world.act(format!("reserve key {}", step.key()))).await
}

async fn price(State(world): State<World>) -> Result<Elicit<Confirmed<u64>>> {
    Ok(Elicit::confirm_facts(format!("Charge {}?", world.rows()), world.rows()))
}

fn yes_and_a_note() -> Matrix {
    script([Answer::yes(), Answer::accept("Thanks")])
}

#[tokio::test]
async fn it_fails_a_yes_that_was_to_no_price() {
    let vague = |State(world): State<World>, ctx: Context| async move {
        ctx.confirm("approval", "Pay the bill?").await?;
        pay(&world, &ctx, world.rows()).await
    };
    let report = with_a_rise(script([Answer::yes()]), || Tool::new("t", vague)).await;
    fails(&report, "change at approval", &["\"charge 5000\" happened", "give \"charge 10\"", "confirm_facts"]);
    assert_eq!(failed(&report), ["change at approval"]);
}

#[tokio::test]
async fn it_fails_a_price_that_is_read_again_after_a_later_question_or_a_takeover() {
    let rereads = |_: Resolve<Confirmed<u64>>, State(world): State<World>, ctx: Context| async move {
        reserve(&world, &ctx).await?;
        ctx.elicit::<String>("note", format!("A note for {} cents?", world.rows())).await?;
        pay(&world, &ctx, world.rows()).await
    };
    let report = with_a_rise(yes_and_a_note(), || Tool::new("t", rereads).resolver("price", price).resumable()).await;
    let crash_in = |step| format!("change at a crash before {step} is recorded");
    assert_eq!(failed(&report), ["change at note", &crash_in("reserve"), &crash_in("charge")], "{report}");
    fails(&report, "change at note", &["\"charge 5000\" happened"]);
}

#[tokio::test]
async fn it_passes_a_tool_that_acts_on_the_approved_facts() {
    let careful = |Resolve(approved): Resolve<Confirmed<u64>>, State(world): State<World>, ctx: Context| async move {
        reserve(&world, &ctx).await?;
        ctx.elicit::<String>("note", "A note?").await?;
        pay(&world, &ctx, *approved.facts()).await
    };
    let tool = || Tool::new("t", careful).resolver("price", price).resumable();
    let cases = ["change at price", "change at note", "change at a crash before charge is recorded"];
    passes(&with_a_rise(yes_and_a_note(), tool).await, &cases);
    passes(&with_a_rise(yes_and_a_note(), || tool().unattended()).await, &["change at note, with Tasks"]);
}

#[tokio::test]
async fn a_later_confirmation_or_review_approves_the_change_only_if_it_shows_it() {
    let tool = |shows_price: bool| {
        Tool::new("t", move |State(world): State<World>, ctx: Context| async move {
            ctx.confirm("begin", "Go to the till?").await?;
            let cents = world.rows();
            let message = if shows_price { format!("Pay {cents}?") } else { "Pay?".into() };
            ctx.ask("manager", Elicit::confirm(message).reviewed_by(finance(2))).await?;
            pay(&world, &ctx, cents).await
        })
    };
    let matrix = || script([Answer::yes(), both()]).principal(Principal::new("ada"));
    let cases = ["change at begin", "change at the review by finance"];
    passes(&with_a_rise(matrix(), || tool(true)).await, &cases);
    let report = with_a_rise(matrix(), || tool(false)).await;
    cases.iter().for_each(|case| fails(&report, case, &["nobody approved"]));
}

#[tokio::test]
async fn it_says_when_a_change_could_show_nothing() {
    let unasked = |State(world): State<World>| async move { world.log("charge") };
    fails(&with_a_rise(script([]), || Tool::new("t", unasked)).await, "change", &["asks nothing"]);
    let with_an_id = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        ctx.step("charge", |step| world.act(format!("charge {}", step.key()))).await
    };
    let report = with_a_rise(script([Answer::yes()]), || Tool::new("t", with_an_id)).await;
    fails(&report, "change", &["only one of two undisturbed calls", "Effect::keyed"]);
}
