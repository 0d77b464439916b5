//! The matrix on calls that old code begins and new code finishes.

use serde::de::DeserializeOwned;

use super::*;

async fn upgrade(matrix: Matrix, old: impl Fn() -> Tool + Sync, new: impl Fn() -> Tool + Sync) -> Report {
    let server = |world: &World, tool| world.server().reviews().tool(tool);
    let (old, new) = (|world: &World| server(world, old()), |world: &World| server(world, new()));
    matrix.run_with_upgrade(async || World::default(), new, effects, old).await
}

/// Confirms, charges in a step with this name and a value of this type, asks for a note, and ships.
fn order<T: Default + Serialize + DeserializeOwned + Send + 'static>(step: &'static str) -> Tool {
    Tool::new("t", move |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        ctx.step(step, |step| charge(&world, step.key()).map(|done| done.map(|()| T::default()))).await?;
        ctx.elicit::<String>("note", "A note?").await?;
        ctx.step("ship", |step| world.act(format!("ship key {}", step.key()))).await
    })
}

fn answers() -> Matrix {
    script([Answer::yes(), Answer::accept("Thanks")])
}

#[tokio::test]
async fn it_fails_a_renamed_step_wherever_the_old_name_is_recorded() {
    let report = upgrade(answers(), || order::<u32>("charge").resumable(), || order::<u32>("pay").resumable()).await;
    fails(&report, "upgrade at note", &["\"charge\" happened 2 times", "no step `charge`", "`revision`"]);
    let crash_in = |step| format!("upgrade at a crash after {step} is recorded");
    assert_eq!(failed(&report), ["upgrade at note", &crash_in("charge"), &crash_in("ship")]);
}

#[tokio::test]
async fn it_fails_a_step_whose_type_has_changed() {
    let report = upgrade(answers(), || order::<u32>("charge").task(), || order::<String>("charge").task()).await;
    fails(&report, "upgrade at note", &["could not finish", "`charge`", "the name and the type"]);
    assert_eq!(failed(&report), ["upgrade at note", "upgrade at note, with Tasks"]);
}

#[tokio::test]
async fn it_fails_an_answer_whose_type_has_changed() {
    fn counted<T: Answerable + JsonSchema>() -> Tool {
        Tool::new("t", |State(world): State<World>, ctx: Context| async move {
            ctx.elicit::<T>("count", "How many?").await?;
            ctx.step("charge", |step| charge(&world, step.key())).await?;
            ctx.confirm("ship", "Ship?").await.map(drop)
        })
    }
    let matrix = || script([Answer::accept(2), Answer::yes()]);
    let report =
        upgrade(matrix().old_answers([Answer::accept("two"), Answer::yes()]), counted::<String>, counted::<u32>).await;
    fails(&report, "upgrade at ship", &["could not finish", "`count`"]);
    assert_eq!(failed(&report), ["upgrade at ship"]);
    let unfit = script([Answer::accept("two"), Answer::yes()]);
    fails(
        &upgrade(unfit, counted::<u32>, counted::<String>).await,
        "accept on the old code",
        &["`Matrix::old_answers`"],
    );
}

#[tokio::test]
async fn it_passes_new_code_that_keeps_what_is_recorded_and_adds_to_it() {
    let with_a_review = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        ctx.step("charge", |step| charge(&world, step.key()).map(|done| done.map(|()| Some(0u64)))).await?;
        ctx.ask("manager", Elicit::confirm("Ship?").reviewed_by(finance(2))).await?;
        ctx.elicit::<String>("note", "A note for the parcel?").await?;
        ctx.step("ship", |step| world.act(format!("ship key {}", step.key()))).await?;
        ctx.step("mail", |step| world.act(format!("mail key {}", step.key()))).await
    };
    let matrix = script([Answer::yes(), both(), Answer::accept("Thanks")]).principal(Principal::new("ada"));
    let matrix = matrix.old_answers([Answer::yes(), Answer::accept("Thanks")]);
    let report =
        upgrade(matrix, || order::<u32>("charge").resumable(), || Tool::new("t", with_a_review).resumable()).await;
    passes(&report, &["upgrade at approval", "upgrade at note", "upgrade at a crash after ship is recorded"]);
}

#[tokio::test]
async fn it_passes_any_change_under_a_new_revision() {
    let (old, new) = (|| order::<u32>("charge").resumable(), || order::<String>("pay").resumable().revision("2"));
    passes(&upgrade(answers(), old, new).await, &["upgrade at note"]);
    passes(&upgrade(answers(), || old().task(), || new().task()).await, &["upgrade at note, with Tasks"]);
}
