//! The kit's matrix, on tools that have reviews.

use mrtr_testing::{Effect, Matrix, Report, Verdict};

use super::*;

fn script(answers: Vec<Answer>) -> Matrix {
    Matrix::new("t", table(), answers).principal(Principal::new("ada"))
}

async fn run(matrix: Matrix, tool: impl Fn() -> Tool + Sync) -> Report {
    let effects = async |world: &World| world.effects().into_iter().map(|line| Effect::keyed(&line, &line)).collect();
    matrix.run(async || World::default(), |world| world.server().reviews().tool(tool()), effects).await
}

async fn matrix(answers: Vec<Answer>, tool: impl Fn() -> Tool + Sync) -> Report {
    run(script(answers), tool).await
}

#[tokio::test]
async fn it_passes_careful_tools_with_each_review_rejected_expired_revoked_and_forgotten() {
    let bea = || Answer::approved_by(["bea"]);
    let reports = [
        matrix(vec![both()], || payout_tool("t")).await,
        matrix(vec![both()], || payout_tool("t").unattended()).await,
        matrix(vec![Answer::yes(), bea()], || Tool::new("t", refund)).await,
        matrix(vec![Answer::yes(), bea()], || Tool::new("t", refund).resumable().unattended()).await,
    ];
    for report in reports {
        report.assert_passed();
        for twist in ["reject", "expire", "revoke at", "resend", "fail over before", "forget"] {
            let name = format!("{twist} the review by finance, 3 replicas, with Tasks");
            let case =
                report.cases().iter().find(|case| case.name() == name).unwrap_or_else(|| panic!("{name}: {report}"));
            assert_eq!(case.verdict(), Verdict::Pass, "{report}");
        }
    }
}

#[tokio::test]
async fn it_fails_a_tool_that_ignores_its_reviewers_or_acts_before_them() {
    async fn heedless(State(world): State<World>, ctx: Context) -> Result<()> {
        _ = ctx.ask_outcome("manager", Elicit::confirm("Pay?").reviewed_by(finance(2))).await?;
        world.act("pay").await
    }
    async fn hasty(State(world): State<World>, ctx: Context) -> Result<()> {
        world.log("pay");
        ctx.ask("manager", Elicit::confirm("Pay?").reviewed_by(finance(2))).await.map(drop)
    }
    let failures = |report: Report| report.failures().map(|case| case.name().to_owned()).collect::<Vec<_>>();
    let failed = failures(matrix(vec![both()], || Tool::new("t", heedless)).await);
    assert!(failed.iter().all(|name| name.starts_with("reject") || name.starts_with("expire")), "{failed:?}");
    assert_eq!(failed.len(), 2 * 2 * 4);
    assert!(failures(matrix(vec![both()], || Tool::new("t", hasty)).await).contains(&"accept".into()));
}

#[tokio::test]
async fn effects_may_follow_the_rejection_or_expiry_of_an_optional_review() {
    async fn tip(State(world): State<World>, ctx: Context) -> Result<()> {
        if ctx.ask_outcome("bonus", Elicit::confirm("Tip?").reviewed_by(finance(2))).await?.accepted().is_some() {
            ctx.step("tip", |_| world.act("tip")).await?;
        }
        ctx.confirm("approval", "Pay?").await?;
        world.act("pay").await
    }
    async fn pays_anyway(State(world): State<World>, ctx: Context) -> Result<()> {
        _ = ctx.ask_outcome("bonus", Elicit::confirm("Tip?").reviewed_by(finance(2))).await?;
        world.act("pay").await
    }
    let report = run(script(vec![both(), Answer::yes()]).optional("bonus"), || Tool::new("t", tip)).await;
    report.assert_passed();
    for (twist, ending) in [("reject", "<- result"), ("expire", "<- result"), ("revoke at", "revoked")] {
        let name = format!("{twist} the review by finance");
        let cases: Vec<_> = report.cases().iter().filter(|case| case.name() == name).collect();
        assert_eq!(cases.len(), ASKABLE.len());
        cases.iter().for_each(|case| assert_has(case.detail(), &[ending]));
    }

    run(script(vec![both()]).optional("bonus"), || Tool::new("t", pays_anyway)).await.assert_passed();
    let report = run(script(vec![both()]).optional("bonsu"), || Tool::new("t", pays_anyway)).await;
    assert_has(report.to_string(), &["\"pay\" happened after the refusal", "`Matrix::optional`", "It has: bonus."]);
}
