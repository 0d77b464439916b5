//! A confirmation covers only its own words, even after a step.

use super::*;

type Asking<Q> = fn(u64) -> Q;

async fn leave_rows(world: &World, rows: u64) -> Result<()> {
    world.set_rows(rows);
    Ok(())
}

/// Asks in the way that it is given, with the price as it is in this round.
async fn sell(world: &World, ctx: &Context, question: impl FnOnce(u64) -> Elicit<Confirmed>) -> Result<String> {
    let cents = world.rows();
    ctx.ask("approval", question(cents)).await?;
    ctx.step("reserve", |_| world.act("reserve")).await?;
    let _: String = ctx.elicit("note", "A note?").await?;
    ctx.step("charge", |_| world.act(format!("charge {cents}"))).await?;
    Ok(format!("charged {cents}"))
}

fn charge(cents: u64) -> Elicit<Confirmed> {
    Elicit::confirm(format!("Charge {cents}?"))
}

fn selling(question: fn(u64) -> Elicit<Confirmed>) -> Tool {
    Tool::new("sell", move |State(world): State<World>, ctx: Context| async move { sell(&world, &ctx, question).await })
}

fn note() -> Answer {
    Answer::accept("n")
}

on_every_store!(
    async fn a_yes_to_ten_does_not_charge_five_thousand(backend: &Backend) {
        let (fleet, world) = (backend.with_tool(|| selling(charge)), &backend.world);
        for (version, is_approved) in [(MODERN, false), (LEGACY, false), (MODERN, true), (LEGACY, true)] {
            world.set_rows(10);
            let at_note = fleet.client(version).begin("sell", none()).await.answer([Answer::yes()]).await;
            world.set_rows(5000);
            let again = at_note.answer([note()]).await;
            assert_has(again.question().message(), &["Charge 5000?", "│ Charge 10?", "Steps that have run: `reserve`"]);
            if is_approved {
                assert_eq!(again.finish([Answer::yes(), note()]).await.text(), "charged 5000");
                assert_eq!(world.take_effects(), ["reserve", "charge 5000"]);
            } else {
                assert_has(again.answer([Answer::no()]).await.failure(), &["declined", "`reserve`"]);
                assert_eq!(world.take_effects(), ["reserve"]);
            }
        }
    }
);

#[tokio::test]
async fn a_takeover_asks_again_about_a_price_that_has_changed() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| selling(charge).resumable());
    let asked = fleet.client(MODERN).begin("sell", none()).await;
    fleet.kill_at("reserve", Crash::AfterRecord);
    assert!(asked.answer([Answer::yes()]).await.fault().is_some());
    backend.world.set_rows(5000);
    assert_has(asked.answer([Answer::yes()]).await.question().message(), &["Charge 5000?", "Charge 10?"]);
}

#[tokio::test]
async fn reviewers_are_asked_again_and_told_what_they_approved() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.reviews().tool(selling(|cents| charge(cents).reviewed_by(finance(2)))));
    let at_note = at_review(&ada_on(&fleet, MODERN).with_tasks(), "sell").await.answer([both()]).await.follow().await;
    backend.world.set_rows(5000);
    let again = at_note.answer([note()]).await.follow().await;
    assert_eq!(again.review().question(), "Charge 5000?");
    assert_has(again.review().note().unwrap(), &["Charge 10?", "`reserve`"]);
    assert_eq!(again.finish([both(), note()]).await.text(), "charged 5000");
}

#[tokio::test]
async fn a_grant_for_one_key_does_not_cover_another_after_a_step() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| selling(|cents| charge(cents).offer_to_remember(cents.to_string(), HOUR)));
    let ada = ada_on(&fleet, MODERN);
    ada.call("sell", none(), [Answer::yes_and_remember(), note()]).await.text();
    let at_note = ada.begin("sell", none()).await;
    backend.world.set_rows(5000);
    assert_has(at_note.answer([note()]).await.question().message(), &["Charge 5000?", "Charge 10?"]);
}

#[tokio::test]
async fn facts_a_memo_and_a_resolver_keep_what_was_approved_and_are_not_asked_again() {
    let with_facts = |State(world): State<World>, ctx: Context| async move {
        let approved = ctx.ask("approval", Elicit::confirm_facts(format!("{}?", world.rows()), world.rows())).await?;
        ctx.step("empty", |_| leave_rows(&world, 0)).await?;
        Ok(format!("{}{}", ctx.elicit::<String>("note", "?").await?, approved.facts()))
    };
    let with_memo = |State(world): State<World>, ctx: Context| async move {
        let rows = ctx.memo("rows", || async { Ok(world.rows()) }).await?;
        ctx.confirm("approval", format!("{rows}?")).await?;
        ctx.step("empty", |_| leave_rows(&world, 0)).await?;
        Ok(format!("{}{rows}", ctx.elicit::<String>("note", "?").await?))
    };
    let with_resolver = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        ctx.step("halve", |_| leave_rows(&world, 5)).await?;
        Ok(ctx.elicit::<String>("note", "?").await? + "10")
    };
    let backend = Backend::memory();
    let tools = || [Tool::new("facts", with_facts), Tool::new("memo", with_memo), Tool::new("resolver", with_resolver)];
    let fleet = backend.fleet(|server| tools().into_iter().fold(server, ServerBuilder::tool));
    for tool in ["facts", "memo", "resolver"] {
        backend.world.set_rows(10);
        assert_eq!(fleet.client(MODERN).call(tool, none(), [Answer::yes(), note()]).await.text(), "n10");
    }
}

#[tokio::test]
async fn a_question_that_keeps_changing_says_what_changed() {
    let long = |rows| Elicit::confirm(format!("{} Delete {rows} rows?", "Careful. ".repeat(100))).max_changes(1);
    let pinned = |rows| Elicit::confirm("Delete them?").pinned_to(rows).max_changes(1);
    let cases: [(Asking<_>, &[&str]); 2] =
        [(long, &["Delete 11 rows?\", and is now", "Delete 12 rows?"]), (pinned, &["Its text is the same"])];
    for (question, expected) in cases {
        let backend = Backend::memory();
        let fleet = backend.with_tool(move || selling(question));
        let mut round = fleet.client(MODERN).begin("sell", none()).await;
        for rows in [11, 12] {
            backend.world.set_rows(rows);
            round = round.answer([Answer::yes()]).await;
        }
        assert_has(round.failure(), expected);
        assert!(round.failure().len() < 600);
    }
}
