//! A question's own deadline. Without one it waits for 15 minutes, or in a task for a day.

use tokio::time::Instant;

use super::*;

/// Its question waits for as many minutes as the world has rows.
fn asking(is_required: bool) -> Tool {
    Tool::new("t", move |State(world): State<World>, ctx: Context| async move {
        let question = Elicit::confirm("Buy?").within(world.rows() as u32 * MINUTE);
        let outcome = match is_required {
            true => Outcome::Accepted(ctx.ask("buy", question).await?),
            false => ctx.ask_outcome("buy", question).await?,
        };
        Ok(format!("{:?}", outcome.map(drop)))
    })
}

#[tokio::test(start_paused = true)]
async fn a_deadline_can_be_sooner_or_later_than_the_time_to_live_and_does_not_move_it() {
    for (minutes, waited, is_in_time) in [(2, 3, false), (2, 1, true), (120, 119, true), (120, 121, false)] {
        let backend = Backend::memory();
        let fleet = backend.with_tool(|| asking(false));
        backend.world.set_rows(minutes);
        let asked = fleet.client(MODERN).begin("t", none()).await;
        pass(waited * MINUTE).await;
        let ended = asked.answer([Answer::yes()]).await;
        assert_eq!(ended.error_code(), (!is_in_time).then_some(-32602), "{minutes} {waited}");
        for (later, is_kept) in [(14, is_in_time), (2, false)] {
            pass(later * MINUTE).await;
            assert_eq!(asked.answer([Answer::yes()]).await.is_success(), is_kept);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_with_no_answer_does_not_move_the_deadline() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| asking(false));
    let asked = fleet.client(MODERN).begin("t", none()).await;
    pass(9 * MINUTE).await;
    let again = asked.answer([Answer::silent()]).await;
    pass(2 * MINUTE).await;
    assert_eq!(again.answer([Answer::yes()]).await.error_code(), Some(-32602));
}

#[tokio::test(start_paused = true)]
async fn a_tasks_handler_gets_timed_out_and_a_required_question_ends_it() {
    for (is_required, expected) in [(false, CallOutcome::Succeeded), (true, CallOutcome::Refused)] {
        let backend = Backend::memory();
        let fleet = backend.with_tool(|| asking(is_required).task());
        let asked = fleet.client(MODERN).with_tasks().begin("t", none()).await.follow().await;
        pass(11 * MINUTE).await;
        let ended = asked.answer([Answer::yes()]).await.follow().await;
        assert_has(
            if is_required { ended.failure() } else { ended.text() },
            &[["TimedOut", "timed out"][usize::from(is_required)]],
        );
        assert_eq!(outcome(&fleet).await, Some(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_legacy_clients_question_is_withdrawn_at_its_deadline() {
    for (minutes, is_task) in [(2, false), (120, false), (2, true)] {
        let backend = Backend::memory();
        let fleet = backend.with_tool(|| if is_task { asking(false).task() } else { asking(false) });
        backend.world.set_rows(minutes);
        let (asked, began) = (fleet.client(LEGACY).begin("t", none()).await, Instant::now());
        while outcome(&fleet).await.is_none() {
            tokio::time::sleep(10 * SECOND).await;
        }
        assert_eq!(began.elapsed().as_secs() / 60, minutes);
        assert_eq!(asked.answer([Answer::silent()]).await.text(), "TimedOut");
    }
}
