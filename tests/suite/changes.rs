//! What falls with an answer whose question has changed.

use crate::support::*;

/// A plan of under 5 rows needs no approval.
async fn plan(State(world): State<World>) -> Result<Elicit<Confirmed<u64>>> {
    Ok(match world.rows() {
        rows @ ..5 => Elicit::ready(Confirmed::unasked(rows)),
        rows => Elicit::confirm_facts(format!("Charge {rows}?"), rows),
    })
}

async fn charge(Resolve(plan): Resolve<Confirmed<u64>>, State(world): State<World>, ctx: Context) -> Result<String> {
    let invoice = ctx.memo("invoice", || async { world.act("invoice").await.map(|()| *plan.facts()) }).await?;
    ctx.elicit::<String>("note", "Note?").await?;
    Ok(format!("charged {invoice}"))
}

fn charging(backend: &Backend) -> Fleet<'_> {
    backend.with_tool(|| Tool::new("t", charge).resolver("plan", plan))
}

on_every_store!(
    async fn a_memo_that_was_made_from_a_dropped_answer_is_made_again(backend: &Backend) {
        let (fleet, world) = (charging(backend), &backend.world);
        for version in BOTH_ERAS {
            world.set_rows(5000);
            let note = fleet.client(version).begin("t", none()).await.answer([Answer::yes()]).await;
            world.set_rows(10);
            let answers = [Answer::accept("stale"), Answer::yes(), Answer::accept("fresh")];
            assert_eq!(note.finish(answers).await.text(), "charged 10");
            assert_eq!(world.take_effects(), ["invoice"; 2]);
        }
    }

    async fn a_memo_follows_a_plan_that_stops_or_starts_needing_approval(backend: &Backend) {
        let (fleet, world) = (charging(backend), &backend.world);
        world.set_rows(5000);
        let note = fleet.client(MODERN).begin("t", none()).await.answer([Answer::yes()]).await;
        world.set_rows(1);
        let again = note.answer([Answer::accept("stale")]).await;
        assert_eq!(again.answer([Answer::accept("fresh")]).await.text(), "charged 1");
        assert_eq!(world.take_effects(), ["invoice"; 2]);

        let note = fleet.client(MODERN).begin("t", none()).await;
        world.set_rows(5000);
        assert_eq!(note.finish([Answer::accept("kept"), Answer::yes()]).await.text(), "charged 5000");
    }

    async fn a_memo_from_before_the_answer_and_any_step_stay(backend: &Backend) {
        let handler = |State(world): State<World>, ctx: Context| async move {
            ctx.memo("early", || world.act("early")).await?;
            if world.rows() > 10 {
                ctx.step("late", |_| world.act("late")).await?;
            }
            ctx.confirm("approval", format!("Delete {}?", world.rows())).await?;
            ctx.elicit::<String>("note", "Note?").await
        };
        let (fleet, world) = (backend.with_tool(move || Tool::new("t", handler)), &backend.world);
        let mut round = fleet.client(MODERN).begin("t", none()).await;
        for rows in [11, 12] {
            world.set_rows(rows);
            round = round.answer([Answer::yes()]).await;
        }
        assert_eq!(round.finish([Answer::yes(), Answer::accept("ok")]).await.text(), "ok");
        assert_eq!(world.effects(), ["early", "late"]);
    }

    async fn a_url_question_after_a_dropped_answer_needs_a_new_completion(backend: &Backend) {
        let handler = |_: Resolve<Confirmed>, ctx: Context| async move {
            ctx.elicit_url::<String>("pay", "Pay?", |id| format!("https://example.com/{id}")).await
        };
        let fleet = backend.fleet(move |server| {
            server.tool(Tool::new("t", handler)).allow_anonymous_url_completion().url_wait(LEASE / 1000)
        });
        // The client's accept of the page may have reached the call, or not.
        for (version, accept) in
            [(MODERN, Answer::accept(())), (MODERN, Answer::silent()), (LEGACY, Answer::accept(()))]
        {
            backend.world.set_rows(10);
            let first = fleet.client(version).begin("t", none()).await.answer([Answer::yes()]).await;
            let page = fleet.server(0).url_question(first.question().url_id().unwrap(), None).await.unwrap();
            page.complete("paid for 10").await.unwrap();
            backend.world.set_rows(5000);
            let second = first.answer([accept]).await.answer([Answer::yes()]).await;
            assert_ne!(second.question().url_id(), first.question().url_id());
            if version == MODERN {
                let bare = second.answer([Answer::accept(())]).await;
                assert!(bare.is_waiting(), "{bare:?}");
            } else {
                assert_eq!(second.answer([Answer::complete("paid for 5000")]).await.text(), "paid for 5000");
            }
        }
    }
);
