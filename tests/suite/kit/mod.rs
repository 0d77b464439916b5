//! The test kit itself: its transcript, its failures, and the mistakes that the matrix must find.

mod changes;
mod kills;
mod scripts;
mod steps;
mod takeovers;
mod time;
mod upgrades;
mod waits;

use futures::FutureExt;
use mrtr_testing::{Case, Effect, Matrix, Report, Verdict};

use crate::support::*;

/// A line of the world's log can end with " key " and a key.
async fn effects(world: &World) -> Vec<Effect> {
    let effect =
        |line: String| line.split_once(" key ").map_or(line.as_str().into(), |(what, key)| Effect::keyed(what, key));
    world.effects().into_iter().map(effect).collect()
}

fn script(answers: impl IntoIterator<Item = Answer>) -> Matrix {
    Matrix::new("t", none(), answers)
}

async fn run(matrix: Matrix, tool: impl Fn() -> Tool + Sync) -> Report {
    matrix.run(async || World::default(), |world| world.server().tool(tool()), effects).await
}

async fn matrix(answers: Vec<Answer>, tool: impl Fn() -> Tool + Sync) -> Report {
    run(script(answers), tool).await
}

/// The names of the cases that have failed.
fn failed(report: &Report) -> Vec<&str> {
    report.failures().map(Case::name).collect()
}

#[track_caller]
fn fails(report: &Report, case: &str, advice: &[&str]) {
    let failure =
        report.failures().find(|failure| failure.name() == case).unwrap_or_else(|| panic!("{case} passed:\n{report}"));
    assert_has(failure.detail(), advice);
}

/// No case has failed, and these have run.
#[track_caller]
fn passes(report: &Report, cases: &[&str]) {
    report.assert_passed();
    for name in cases {
        let has_passed = |case: &Case| case.name() == *name && case.verdict() == Verdict::Pass;
        assert!(report.cases().iter().any(has_passed), "{name} did not run:\n{report}");
    }
}

async fn charge(world: &World, key: &str) -> Result<()> {
    world.act(format!("charge key {key}")).await
}

#[tokio::test]
async fn the_matrix_passes_a_careful_tool_in_every_case() {
    let careful = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        ctx.step("charge", |step| charge(&world, step.key())).await?;
        ctx.elicit::<String>("note", "Note?").await
    };
    for resumable in [false, true] {
        let tool = || if resumable { Tool::new("t", careful).resumable() } else { Tool::new("t", careful) };
        let report = matrix(vec![Answer::yes(), Answer::accept("ok")], tool).await;
        assert!(report.cases().iter().all(|case| case.verdict() == Verdict::Pass), "{report}");
        let crashes_at_the_end = if resumable { ASKABLE.len() } else { 0 };
        assert_eq!(report.cases().len(), 2 * (16 + 10 + 10 + 3 * 2 + 1 + 1 + crashes_at_the_end));
    }
}

#[tokio::test]
async fn the_matrix_runs_a_tasks_tool_with_the_extension_and_without() {
    let careful = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        ctx.step("charge", |step| charge(&world, step.key())).await?;
        ctx.elicit::<String>("note", "Note?").await
    };
    let unasked = |State(world): State<World>, ctx: Context| async move {
        ctx.step("charge", |step| charge(&world, step.key())).await
    };
    let answers = || vec![Answer::yes(), Answer::accept("ok")];
    for report in [
        matrix(answers(), || Tool::new("t", careful).task()).await,
        matrix(answers(), || Tool::new("t", careful).task().resumable()).await,
        matrix(Vec::new(), || Tool::new("t", unasked).task().resumable()).await,
    ] {
        assert!(report.cases().iter().all(|case| case.verdict() == Verdict::Pass), "{report}");
        let modern = report.cases().iter().filter(|case| case.version() == MODERN).map(Case::name);
        let (with, without): (Vec<_>, Vec<_>) = modern.partition(|name| name.ends_with(", with Tasks"));
        assert!(
            with.len() == without.len() && with.contains(&"repeat after a crash in charge, with Tasks"),
            "{report}"
        );
    }

    let report = matrix(answers(), || Tool::new("t", careful).task_needing_extension()).await;
    for case in report.cases() {
        assert_eq!(
            case.verdict(),
            if case.name().ends_with("with Tasks") { Verdict::Pass } else { Verdict::Skipped },
            "{report}"
        );
    }

    let hasty = |State(world): State<World>, ctx: Context| async move {
        world.log("mail");
        ctx.confirm("approval", "Sure?").await.map(drop)
    };
    let report = matrix(vec![Answer::yes()], || Tool::new("t", hasty).task()).await;
    fails(&report, "accept, with Tasks", &["\"mail\" happened 2 times"]);
}

#[tokio::test(start_paused = true)]
async fn a_tasks_transcript_has_no_id_and_no_poll() {
    let slow = |ctx: Context| async move {
        ctx.step("wait", |_| tokio::time::sleep(LEASE * 8).map(Ok)).await?;
        ctx.confirm("sure", "Sure?").await.map(|_| "done")
    };
    let fleet = Fleet::new(2, || Server::builder("s", "1").tool(Tool::new("t", slow).task()));
    for client in [fleet.client(MODERN), fleet.client(MODERN).with_tasks()] {
        client.call("t", none(), [Answer::yes()]).await;
        let expected = r#"-> tools/call {"arguments":{},"name":"t"}
<- a task
<- question sure: "Sure?" ["confirm"]
-> answer sure: {"action":"accept","content":{"confirm":"yes"}}
<- result: "done"
"#;
        assert_eq!(client.transcript(), expected);
    }
}

#[tokio::test]
async fn the_matrix_finds_an_effect_outside_a_step_before_a_question() {
    let hasty = |State(world): State<World>, ctx: Context| async move {
        world.log("mail");
        ctx.confirm("approval", "Sure?").await.map(drop)
    };
    fails(
        &matrix(vec![Answer::yes()], || Tool::new("t", hasty)).await,
        "accept",
        &["\"mail\" happened 2 times", "ctx.step"],
    );
    let numbered = |State(world): State<World>, ctx: Context| async move {
        world.log(format!("mail {}", world.effects().len()));
        ctx.confirm("approval", "Sure?").await.map(drop)
    };
    fails(&matrix(vec![Answer::yes()], || Tool::new("t", numbered)).await, "leave out approval", &["ctx.step"]);
}

#[tokio::test]
async fn the_matrix_finds_an_effect_after_a_refusal() {
    let careless = |outcome: Outcome<Confirmed>, State(world): State<World>| async move {
        if outcome != Outcome::Declined {
            world.log("delete");
        }
    };
    let report = matrix(vec![Answer::yes()], || Tool::new("t", careless)).await;
    fails(&report, "cancel approval", &["after the refusal", "Outcome::Accepted"]);
    fails(&report, "no capability", &["could not confirm"]);
    assert!(report.failures().all(|failure| !failure.name().starts_with("decline")), "{report}");
}

#[tokio::test]
async fn a_question_may_be_refused_with_effects_to_follow_only_if_the_test_calls_it_optional() {
    let tool = |State(world): State<World>, ctx: Context| async move {
        ctx.confirm("approval", "Delete?").await?;
        let _: Outcome<String> = ctx.elicit_outcome("note", "Add a note?").await?;
        _ = ctx.confirm_outcome("copy", "Keep a copy?").await?;
        world.log("delete");
        Ok::<_, Error>(())
    };
    let run = async |optional: &[&str]| {
        let matrix = Matrix::new("t", none(), [Answer::yes(), Answer::accept("Old"), Answer::yes()]);
        let matrix = optional.iter().fold(matrix, |matrix, name| matrix.optional(*name));
        let server = |world: &World| world.server().tool(Tool::new("t", tool));
        matrix.run(async || World::default(), server, async |world| world.effects()).await
    };
    run(&["note", "copy"]).await.assert_passed();

    let report = run(&["note", "cpy"]).await;
    fails(&report, "decline copy", &["after the refusal", "`Matrix::optional`"]);
    fails(&report, "optional cpy", &["no question `cpy`", "approval, note, copy"]);
    assert!(report.failures().all(|failure| !failure.name().contains("note")), "{report}");
}

#[tokio::test]
async fn a_client_can_have_scopes_groups_and_request_extensions() {
    #[derive(Clone)]
    struct Region(&'static str);
    let whoami = |ctx: Context| async move {
        let (caller, region) = (ctx.principal().unwrap(), ctx.extensions().unwrap().get::<Region>().unwrap());
        format!("{} {:?} {}", caller.user(), caller.groups().collect::<Vec<_>>(), region.0)
    };
    let server = || Server::builder("test", "1").tool(Tool::new("t", whoami).scope("admin"));
    let fleet = Fleet::new(2, server);
    for version in ASKABLE {
        let client = fleet.client(version).with_groups(["dba"]).with_request_extension(Region("eu"));
        assert!(matches!(client.begin("t", none()).await.fault(), Some(Fault::Http(403, _))));
        let admin = client.with_scopes(["admin"]);
        assert_eq!(admin.call("t", none(), []).await.text(), r#"tester ["dba"] eu"#);
        assert_eq!(admin.with_principal(Principal::new("ada")).call("t", none(), []).await.text(), r#"ada ["dba"] eu"#);
    }
    let matrix = Matrix::new("t", none(), []).principal(Principal::new("ada").with_scopes(["admin"]));
    let report =
        matrix.request_extension(Region("eu")).run(async || (), |()| server(), async |()| NOTHING.to_vec()).await;
    report.assert_passed();
}

#[tokio::test]
async fn the_matrix_finds_a_resumable_tool_that_repeats_without_its_key() {
    let own_key = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        let key = world.effects().len().to_string();
        ctx.step("charge", |_| charge(&world, &key)).await
    };
    let report = matrix(vec![Answer::yes()], || Tool::new("t", own_key).resumable()).await;
    fails(&report, "crash before charge is recorded", &["different keys", "step.key()"]);
    // A legacy client cannot resend, so only its repeat shows the mistake.
    let in_repeat = |failure: &&Case| failure.name() == "repeat after a crash in charge";
    assert_eq!(report.failures().filter(in_repeat).count(), ASKABLE.len(), "{report}");
    let outside = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        world.log("mail");
        ctx.step("charge", |step| charge(&world, step.key())).await
    };
    let report = matrix(vec![Answer::yes()], || Tool::new("t", outside).resumable()).await;
    fails(
        &report,
        "crash after charge is recorded, 3 replicas",
        &["\"mail\" happened 2 times", "every effect in a step"],
    );
}

#[tokio::test]
async fn the_matrix_fails_a_script_that_does_not_fit_the_call() {
    let tool = || Tool::new("t", |_: Resolve<Confirmed>| async {});
    fails(&matrix(vec![], tool).await, "accept", &["no answer for this question", "Delete 10 rows?"]);
    fails(&matrix(vec![Answer::yes(); 2], tool).await, "accept", &["left over"]);
}

#[tokio::test]
async fn the_matrix_says_what_it_could_not_try() {
    let effects = async |world: &World| world.effects();
    let matrix = Matrix::new("delete", table(), [Answer::yes()]);
    let report = matrix
        .run(async || World::default(), |world| world.server().trust_store().notice_repeats(false), effects)
        .await;
    report.assert_passed();
    let case = |name: &str| report.cases().iter().find(|case| case.name() == name).unwrap();
    assert_eq!(case("forget approval").verdict(), Verdict::Skipped);
    assert_has(case("repeat after a lost result").detail(), &["no warning", "notice_repeats"]);
}

#[tokio::test]
async fn a_transcript_has_neither_a_doubts_id_nor_a_repeats_time() {
    let world = World::default();
    let fleet = Fleet::new(2, || world.server());
    let client = fleet.client(MODERN);
    let asked = client.begin("delete", table()).await;
    fleet.fail_over();
    assert!(asked.answer([Answer::yes()]).await.is_waiting());
    assert!(client.begin("delete", table()).await.is_waiting());
    assert_has(client.transcript(), &["<- question mrtr-doubt-ID: ", "began at TIME UTC, "]);
}

#[tokio::test]
async fn a_transcript_is_stable() {
    let world = World::default();
    let fleet =
        Fleet::new(2, || world.server().tool(Tool::new("broken", || async { Ok("x".parse::<u8>()?.to_string()) })));
    let client = fleet.client(MODERN);
    let asked = client.begin("delete", table()).await;
    asked.answer([Answer::yes()]).await.text();
    fleet.pass_ttl();
    asked.answer([Answer::decline()]).await.failure();
    client.begin("broken", none()).await.failure();
    let expected = r#"-> tools/call {"arguments":{"table":"t"},"name":"delete"}
<- question approval: "Delete 10 rows?" ["confirm"]
-> answer approval: {"action":"accept","content":{"confirm":"yes"}}
<- result: "deleted 10"
-> answer approval: {"action":"decline"}
<- error -32602: "The requestState is unknown, has expired, or belongs to another call. Start the call again without it."
-> tools/call {"arguments":{},"name":"broken"}
<- tool error: "The server hit an internal error. Its trace has the details, under call id ID."
"#;
    assert_eq!(client.transcript(), expected);
}

#[tokio::test]
#[should_panic(expected = "unexpected question, at:\n<- question approval: \"Delete 10 rows?\" [\"confirm\"]\n\n\
                The transcript:\n-> tools/call")]
async fn an_unexpected_question_fails_the_test() {
    Fleet::new(1, || World::default().server()).client(MODERN).call("delete", table(), []).await;
}

#[tokio::test]
#[should_panic(expected = "unused answers")]
async fn an_unused_answer_fails_the_test() {
    Fleet::new(1, || World::default().server()).client(LEGACY).call("echo", none(), [Answer::yes()]).await;
}

#[tokio::test]
async fn a_handlers_own_resolver_overrides_the_servers_and_a_test_can_replace_both() {
    let own = || {
        Tool::new("t", |_: Resolve<Confirmed>| async { "ran" })
            .resolver("own", || async { Ok(Elicit::confirm("Own?")) })
    };
    let backend = Backend::memory();
    assert_eq!(backend.with_tool(own).client(MODERN).begin("t", none()).await.question().name(), Some("own"));
    let replaced = backend
        .fleet(|server| server.tool(own()).replace_resolver("approval", || async { Ok(Confirmed::unasked(())) }));
    for tool in ["t", "delete"] {
        assert!(replaced.client(MODERN).call(tool, table(), []).await.is_success());
    }
}
