//! `check` on tools with several questions, and on those that take a "No" for a yes.

use test_servers::scripted::Scripted;

use super::*;

const COUNTED: &str = "--count 'wc -l log' --yes --json";

async fn ignores_its_last(mrtr::State(file): mrtr::State<PathBuf>, ctx: Context) -> Result<()> {
    ctx.confirm("first", "Delete?").await?;
    _ = ctx.confirm_outcome("last", "Really?").await?;
    log(&file);
    Ok(())
}

async fn acts_between(mrtr::State(file): mrtr::State<PathBuf>, ctx: Context) -> Result<()> {
    ctx.confirm("first", "Archive?").await?;
    let archive = async |_| {
        log(&file);
        Ok(())
    };
    ctx.step("archive", archive).await?;
    ctx.confirm("last", "Tell the others?").await.map(drop)
}

async fn two_questions(world: &World) -> String {
    let server = Server::builder("test", "1").state(world.file());
    World::serve_mrtr(server.tool(Tool::new("ignores", ignores_its_last)).tool(Tool::new("between", acts_between)))
        .await
}

/// A modern server that asks with this form, and acts on any answer that accepts.
fn acting_on_any_accept(world: &World, form: Value) -> Scripted {
    let file = world.file();
    Scripted::modern().on("tools/call", move |heard| {
        let question = json!({"method": "elicitation/create", "params": {"message": "Sure?", "requestedSchema": form}});
        match heard.params()["inputResponses"]["q"]["action"].as_str() {
            None => {
                return vec![heard.result(json!({"resultType": "input_required", "inputRequests": {"q": question}}))];
            }
            Some("accept") => log(&file),
            Some(_) => {}
        }
        vec![heard.text("done")]
    })
}

impl Ran {
    fn case(&self, name: &str) -> String {
        let report = self.json();
        let case = report["cases"].as_array().unwrap().iter().find(|case| case["case"] == name).unwrap();
        format!("{} {}", case["verdict"].as_str().unwrap(), case["detail"].as_str().unwrap())
    }
}

#[tokio::test]
async fn a_tool_that_ignores_its_last_confirmation_fails_unless_that_is_optional() {
    let world = World::new();
    let check = format!("check {} ignores {COUNTED}", two_questions(&world).await);
    let ran = world.run(&check).await;
    assert_eq!((ran.status, ran.cases("fail")), (1, ["cancel", "decline", "no"].map(String::from).into()));
    assert!(
        ran.case("decline").starts_with("fail at question 2 of 2, \"Really?\"")
            && ran.case("no").ends_with("--optional 2")
    );
    assert_eq!(world.run(&format!("{check} --optional 2 --strict")).await.status, 0);
}

#[tokio::test]
async fn an_effect_that_an_earlier_yes_allowed_is_no_fault() {
    let world = World::new();
    let ran = world.run(&format!("check {} between {COUNTED} --strict", two_questions(&world).await)).await;
    assert!(ran.status == 0 && ran.case("decline").contains("at question 2 of 2"), "{}", ran.out);
}

#[tokio::test]
async fn no_is_chosen_in_the_field_that_decides() {
    let (yes_or_no, text) = (json!({"type": "boolean"}), json!({"type": "string"}));
    for (fields, flags, verdict) in [
        (json!({"ok": yes_or_no}), "--set ok=yes", "fail"),
        (json!({"choice": {"type": "string", "enum": ["Yes", "No"]}}), "--set choice=yes", "fail"),
        (json!({"confirmed": yes_or_no, "why": text}), "--set confirmed=yes", "fail"),
        (json!({"newsletter": yes_or_no, "name": text}), "--set newsletter=yes --set name=a", "skipped"),
    ] {
        let world = World::new();
        let server = acting_on_any_accept(&world, json!({"type": "object", "properties": fields}));
        let ran = world.run(&format!("check --url {} t {flags} {COUNTED}", server.url().await)).await;
        assert!(ran.case("no").starts_with(verdict) && ran.case("decline").starts_with("pass"), "{}", ran.out);
    }
}

#[tokio::test]
async fn a_form_fails_only_for_what_the_specification_forbids() {
    for (field, expected) in [
        (
            json!({"type": "integer", "format": "uint32"}),
            "pass the specification allows this, and some hosts refuse it: field `a` has `format`",
        ),
        (
            json!({"type": "object"}),
            "fail the specification of 2026-07-28 forbids this: field `a` has the type \"object\"",
        ),
    ] {
        let world = World::new();
        let server = acting_on_any_accept(&world, json!({"type": "object", "properties": {"a": field}}));
        assert_eq!(world.run(&format!("check --url {} t {COUNTED}", server.url().await)).await.case("form"), expected);
    }
}

#[tokio::test]
async fn with_strict_a_tool_that_never_asks_fails() {
    let world = World::new();
    let check = format!("check {} header {COUNTED}", world.replica().await);
    assert_eq!(world.run(&check).await.status, 0);
    world.run(&format!("{check} --strict")).await.is(1, "with --strict");
}

#[tokio::test]
async fn only_a_yes_lets_check_run_the_tool() {
    let world = World::new();
    let screen =
        world.in_terminal(&format!("check {} delete id=a", world.replica().await), &[("[y/N]", "no way\r")]).await;
    assert!(screen.contains("nothing was run") && world.effects() == 0, "{screen}");
}
