//! The matrix on tools that retry and undo, and on approvals that change or need several groups.

use std::time::Duration;

use mrtr::{Retries, Undo};

use super::*;

async fn release(State(world): State<World>, undo: Undo<()>) -> Result<()> {
    world.act(format!("release key {}", undo.key())).await
}

#[tokio::test]
async fn an_undo_may_follow_a_refusal_and_any_other_effect_may_not() {
    let tool = |heeds_a_no: bool| {
        let book = move |State(world): State<World>, ctx: Context| async move {
            ctx.step("reserve", |step| world.act(format!("reserve key {}", step.key()))).await?;
            let approval = ctx.confirm_outcome("approval", "Book?").await?.accepted();
            if approval.is_some() || !heeds_a_no {
                ctx.step("charge", |step| charge(&world, step.key())).await?;
            }
            approval.map(drop).ok_or(Error::new("Not booked."))
        };
        Tool::new("t", book).resumable().undo("reserve", release)
    };
    let yes = || script([Answer::yes()]).expect_effects(["reserve", "charge"]);
    passes(&run(yes(), || tool(true)).await, &["decline approval", "cancel approval, 3 replicas", "no capability"]);
    fails(&run(yes(), || tool(false)).await, "decline approval", &["\"charge\" happened after the refusal"]);
}

/// Its charge takes effect at each try, and seems to fail at the first. The pause would outlast any test.
fn retrying(sends_its_key: bool) -> Tool {
    Tool::new("t", move |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        let hour = Duration::from_secs(3600);
        let try_to_charge = async |key: String| {
            world.log(if sends_its_key { format!("charge key {key}") } else { "charge".into() });
            if world.effects().len() == 1 { Err(Error::outcome_unknown("No reply.")) } else { Ok(()) }
        };
        let retries = Retries::tries(3).backoff(hour, hour);
        ctx.step_with_retries("charge", retries, |step| try_to_charge(step.key().into())).await
    })
}

#[tokio::test]
async fn a_retry_passes_without_its_pause_but_only_under_its_key() {
    passes(&matrix(vec![Answer::yes()], || retrying(true)).await, &["accept", "resend approval"]);
    let report = matrix(vec![Answer::yes()], || retrying(false)).await;
    fails(&report, "accept", &["\"charge\" happened 2 times", "A step with retries", "`step.key()`"]);
}

#[tokio::test]
async fn it_points_out_a_step_that_changes_the_words_of_its_own_approval() {
    let empties = |State(world): State<World>, ctx: Context| async move {
        ctx.confirm("approval", format!("Delete {} rows?", world.rows())).await?;
        ctx.step("delete", |_| async {
            world.set_rows(0);
            world.act("delete").await
        })
        .await?;
        ctx.elicit::<String>("note", "A note?").await
    };
    let report = matrix(vec![Answer::yes(), Answer::accept("Done")], || Tool::new("t", empties)).await;
    fails(&report, "accept", &["`approval` was asked again", "`Elicit::confirm_facts`", "`ctx.memo`"]);
}

#[tokio::test]
async fn it_votes_in_a_review_by_several_groups() {
    let deploy = |State(world): State<World>, ctx: Context| async move {
        let reviewers = Reviewers::group("sre").and(Reviewers::group("security"));
        ctx.ask("approval", Elicit::confirm("Deploy?").reviewed_by(reviewers)).await?;
        ctx.step("deploy", |step| world.act(format!("deploy key {}", step.key()))).await
    };
    let matrix = script([both()]).principal(Principal::new("ada")).expect_effects(["deploy"]);
    let server = |world: &World| world.server().reviews().tool(Tool::new("t", deploy));
    let report = matrix.run(async || World::default(), server, effects).await;
    passes(&report, &["accept", "reject the review by sre and security", "forget the review by sre and security"]);
}
