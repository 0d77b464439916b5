//! What a test tells the matrix: the effects that it expects, and each version's answers.

use super::*;

#[tokio::test]
async fn an_expected_effect_must_happen() {
    let tool = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        ctx.step("charge", |step| charge(&world, step.key())).await?;
        ctx.step("ship", |step| world.act(format!("ship key {}", step.key()))).await
    };
    let expecting = |effects: &[&str]| script([Answer::yes()]).expect_effects(effects.iter().copied());
    run(expecting(&["ship", "charge"]), || Tool::new("t", tool)).await.assert_passed();
    run(expecting(&["ship"]), || Tool::new("t", tool).resumable()).await.assert_passed();
    let report = run(expecting(&["charge", "mail"]), || Tool::new("t", tool)).await;
    fails(&report, "accept", &["\"mail\" did not happen", "What happened: \"charge\", \"ship\""]);
    assert!(!failed(&report).contains(&"decline approval"), "{report}");
}

#[tokio::test]
async fn an_expected_effect_must_survive_a_takeover() {
    let trips_over_itself = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        if !world.effects().is_empty() {
            return Err(Error::new("It is paid for already."));
        }
        ctx.step("charge", |step| charge(&world, step.key())).await?;
        ctx.step("ship", |step| world.act(format!("ship key {}", step.key()))).await
    };
    let matrix = script([Answer::yes()]).expect_effects(["charge", "ship"]);
    let report = run(matrix, || Tool::new("t", trips_over_itself).resumable()).await;
    fails(&report, "crash after charge is recorded", &["\"ship\" did not happen", "paid for already"]);
    assert!(!failed(&report).contains(&"accept"), "{report}");
}

/// The oldest version that can be asked gets two questions in place of one.
async fn by_version(State(world): State<World>, ctx: Context) -> Result<()> {
    if ctx.protocol_version() == OLDEST_ASKABLE {
        ctx.elicit::<u32>("count", "How many?").await?;
        _ = ctx.confirm_outcome("wrap", "Wrap them?").await?;
    } else {
        ctx.elicit::<String>("order", "What?").await?;
    }
    world.act("order").await
}

#[tokio::test]
async fn a_version_can_have_its_own_answers_and_optional_questions() {
    let (tool, usual) = (|| Tool::new("t", by_version), || script([Answer::accept("Two, wrapped")]));
    assert!(failed(&run(usual(), tool).await).contains(&"accept"));

    let own = || usual().answers_on(OLDEST_ASKABLE, [Answer::accept(2), Answer::yes()]);
    let report = run(own().optional("wrap"), tool).await;
    passes(&report, &["decline order", "decline count", "cancel wrap"]);
    let report = run(own(), tool).await;
    fails(&report, "decline wrap", &["\"order\" happened after the refusal"]);
    assert!(report.failures().all(|case| case.version() == OLDEST_ASKABLE), "{report}");
}

#[tokio::test]
async fn a_versions_own_answers_must_all_be_used() {
    let answers = [Answer::accept(2), Answer::yes(), Answer::yes()];
    let matrix = script([Answer::accept("Two")]).answers_on(OLDEST_ASKABLE, answers).optional("wrap");
    fails(&run(matrix, || Tool::new("t", by_version)).await, "accept", &["left over"]);
}

#[tokio::test]
async fn a_legacy_clients_questions_have_their_names_when_they_share_a_round() {
    let tool = |State(world): State<World>, ctx: Context| async move {
        let (_, approval) =
            tokio::join!(ctx.elicit_outcome::<String>("note", "Note?"), ctx.confirm("approval", "Sure?"));
        approval.map(|_| world.log("delete"))
    };
    let matrix = || script([Answer::yes(), Answer::accept("Old")]).optional("note");
    for report in [run(matrix(), || Tool::new("t", tool)).await, run(matrix(), || Tool::new("t", tool).task()).await] {
        report.assert_passed();
        let declines = report.cases().iter().filter(|case| case.name() == "decline note");
        assert_eq!(declines.filter(|case| case.detail().starts_with("<- result")).count(), ASKABLE.len());
    }
}
