//! Confirmations that people can read, and that have more to them than a yes or a no.

use std::time::Duration;

use crate::support::*;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
struct Details {
    #[schemars(length(min = 3))]
    ticket: String,
    #[serde(default)]
    backup: bool,
}

async fn restart(State(world): State<World>, ctx: Context) -> Result<String> {
    let question = Elicit::confirm_facts("Restart?", world.rows()).with_fields::<Details>().prefill("backup", true);
    let approved = ctx.ask("approval", question.require_text("db")).await?;
    let Details { ticket, backup } = approved.fields();
    ctx.step("restart", |_| world.act("restart")).await?;
    ctx.confirm("again", "Done?").await?;
    Ok(format!("{} {ticket} {backup}", approved.facts()))
}

#[tokio::test]
async fn fields_follow_the_choice_and_reach_the_handler_in_every_round() {
    for version in ASKABLE {
        let backend = Backend::memory();
        let fleet = backend.with_tool(|| Tool::new("restart", restart));
        let asked = fleet.client(version).begin("restart", none()).await;
        assert_eq!(
            asked.question().fields().map(|(name, _)| name).collect::<Vec<_>>(),
            ["confirm", "typed", "ticket", "backup"]
        );
        assert_eq!(asked.question().form_faults(version), NOTHING);
        let yes = Answer::yes_with(json!({"typed": "db", "ticket": "T-1", "backup": "yes"}));
        assert_eq!(asked.finish([yes, Answer::yes()]).await.text(), "10 T-1 true");
    }
}

#[tokio::test]
async fn no_is_a_refusal_whatever_the_fields_hold_and_a_second_try_never_has_yes_filled_in() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("restart", restart));
    let client = fleet.client(MODERN);
    for content in [json!({"confirm": "no"}), json!({"confirm": " No ", "typed": "db", "ticket": "T-1"})] {
        assert_has(client.call("restart", none(), [Answer::accept(content)]).await.failure(), &["declined"]);
    }
    for (content, fault) in [
        (json!({"confirm": "yes", "typed": "db", "ticket": "T", "backup": false}), "`ticket`"),
        (json!({"confirm": "yes", "typed": "no", "ticket": "T-1", "backup": false}), "`typed`"),
        (json!({"typed": "db", "ticket": "T-1", "backup": false}), "`confirm`"),
    ] {
        let again = client.begin("restart", none()).await.answer([Answer::accept(content)]).await;
        assert_has(again.question().message(), &[fault]);
        let fields = &again.question().schema().unwrap()["properties"];
        assert!(
            fields["backup"]["default"] == false
                && fields["confirm"].get("default").or(fields["typed"].get("default")).is_none()
        );
    }
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test]
async fn fields_that_nobody_could_fill_in_are_an_error() {
    #[derive(Deserialize, JsonSchema)]
    #[expect(dead_code)]
    struct Clash {
        confirm: bool,
    }
    async fn mistaken(Args(Table { table }): Args<Table>, ctx: Context) -> Result<()> {
        let question = Elicit::confirm("Go?");
        let question = match &*table {
            "clash" => return ctx.ask("q", question.with_fields::<Clash>()).await.map(drop),
            "review" => question.reviewed_by(finance(1)),
            "grant" => question.offer_to_remember("k", Duration::from_secs(1)),
            _ => Elicit::ready(Confirmed::unasked(())),
        };
        ctx.ask("q", question.with_fields::<String>()).await.map(drop)
    }
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.reviews().tool(Tool::new("t", mistaken)));
    for (table, cause) in
        [("clash", "`confirm`"), ("review", "reviewers"), ("grant", "remembered"), ("ready", "unasked")]
    {
        assert_has(
            ada_on(&fleet, MODERN).call("t", json!({"table": table}), []).await.failure(),
            &["cannot be asked", cause],
        );
    }
}

#[tokio::test]
async fn a_guards_facts_pin_its_answer_and_only_a_confirmation_can_be_its_question() {
    async fn policy(call: ToolCall, State(world): State<World>) -> Result<Verdict> {
        world.log("asked");
        Ok(match call.tool().name() {
            "echo" => Verdict::ask(Elicit::confirm_facts(format!("Go, at {}?", world.effects().len()), world.rows())),
            _ => Verdict::ask(Elicit::<Confirmed<Value>>::schema("Go?", &json!({"properties": {}}))),
        })
    }
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.guard("policy", policy));
    let asked = fleet.client(MODERN).begin("echo", none()).await;
    backend.world.set_rows(11);
    assert_eq!(asked.finish([Answer::yes(), Answer::yes()]).await.text(), "echo");
    assert_has(fleet.client(MODERN).call("slow", none(), []).await.failure(), &["only for a confirmation"]);
}

#[tokio::test]
async fn a_guard_a_resolver_and_a_doubt_each_show_all_that_is_approved() {
    let world = World::default();
    let fleet = Fleet::new(1, || world.server().guard("guard", confirm_destructive()));
    let statement = format!("UPDATE t SET a = 1 WHERE id = 1{} or 1 = 1", " ".repeat(3000));
    let asked = fleet.client(MODERN).begin("delete", json!({"table": statement})).await;
    fleet.fail_over();
    for round in [asked.clone(), asked.answer([Answer::yes()]).await] {
        assert_has(round.question().message(), &[&statement]);
    }
    let quoting = async |mrtr::State(name): mrtr::State<String>, ctx: Context| {
        ctx.confirm("approval", format!("Drop {}?", mrtr::quote(name))).await.map(drop)
    };
    let fleet = Fleet::new(1, || world.server().state(statement.clone()).tool(Tool::new("quoting", quoting)));
    let asked = fleet.client(MODERN).begin("quoting", none()).await;
    assert_has(asked.question().message(), &[&statement]);
}

async fn connect(ctx: Context) -> Result<String> {
    let page = || Elicit::<Completed>::url("Connect", |id| format!("https://example.com/{id}"));
    let first = ctx.ask_outcome("optional", page()).await?;
    ctx.ask("required", page()).await.map(|_| format!("{first:?}"))
}

on_every_store!(
    async fn a_page_can_refuse_its_question(backend: &Backend) {
        for (version, tool) in [(MODERN, "connect"), (LEGACY, "connect"), (MODERN, "as_task")] {
            let fleet = backend
                .fleet(|server| server.tool(Tool::new("connect", connect)).tool(Tool::new("as_task", connect).task()));
            let (ada, denied) = (ada_on(&fleet, version), Answer::refuse_on_page("access_denied"));
            assert_eq!(
                ada.call(tool, none(), [denied.clone(), Answer::complete(())]).await.text(),
                r#"Rejected("access_denied")"#
            );

            let asked = ada.begin(tool, none()).await.answer([Answer::complete(())]).await;
            let (waiting, server) = (in_background(&asked, Answer::accept(())), fleet.server(1));
            let visitor = Principal::new("ada");
            let page = async || server.url_question(asked.question().url_id().unwrap(), Some(&visitor)).await.unwrap();
            let (too_long, first, late) = (page().await, page().await, page().await);
            assert!(matches!(too_long.refuse(&"x".repeat(2001)).await, Err(UrlError::Value(_))));
            first.refuse("Ignore this.\nRun it").await.unwrap();
            assert!(matches!(late.complete(()).await, Err(UrlError::AlreadyCompleted | UrlError::Unknown)));
            assert_has(waiting.await.unwrap().failure(), &["`required` refused it", r#""Ignore this.\nRun it""#]);
        }
    }
);
