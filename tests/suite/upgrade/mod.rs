//! The upgrade from format 1, with real processes: the programs of the release that `scripts/released` builds store
//! calls, and today's finish them.

/// Makes a test of each function on each store that outlives a process. Call it with parentheses, so that rustfmt looks
/// inside.
macro_rules! on_every_site {
    ($(async fn $name:ident($site:ident: Site) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn test($site: Site) $body

            on_every_site!(@each on_redis redis, on_a_cluster cluster, on_sqlite sqlite, on_postgres postgres);
            on_every_site!(@each encrypted encrypted);
        }
    )*};
    (@each $($test:ident $store:ident),*) => {$(
        // The worker keeps the link to the store going while the test's own thread starts and kills processes.
        #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
        async fn $test() {
            test(Site::$store().await).await;
        }
    )*};
}

/// Runs these [stories](story) side by side, around one upgrade of the site.
macro_rules! tell {
    ($site:expr, $($story:path),* $(,)?) => {
        story::tell($site, &[$((stringify!($story), |before| Box::pin($story(before)))),*])
    };
}

mod calls;
mod kills;
mod overlap;
mod proxy;
mod replica;
mod reviews;
mod site;
mod story;
mod tasks;

use std::time::Duration;

use self::{
    replica::Replica,
    site::{Release, Site},
    story::{Before, TIME_TO_KILL},
};
use crate::support::*;

/// Short, since a start can wait for one, but long enough for a busy machine's heartbeats.
const SHORT_LEASE: Duration = Duration::from_secs(2);

on_every_site!(
    async fn calls_in_every_state_go_on(site: Site) {
        tell!(
            site,
            calls::a_first_question_is_answered,
            calls::a_step_is_not_run_again,
            calls::a_memo_and_earlier_answers_are_kept,
            calls::a_finished_call_gives_its_reply,
            calls::a_declined_call_stays_declined,
            calls::an_interrupted_call_has_an_unknown_outcome,
            calls::a_resend_takes_over_a_resumable_call,
            calls::a_repeat_takes_over_a_resumable_call,
            calls::url_questions_are_completed_before_or_after,
            calls::a_legacy_session_goes_on,
            calls::a_switch_stays_on,
            calls::a_grant_holds_until_it_is_revoked,
            calls::a_revoked_call_stays_revoked,
            calls::operators_list_and_revoke_old_calls,
            tasks::an_asking_task_is_answered,
            tasks::a_finished_task_gives_its_result,
            tasks::a_cancelled_task_stays_cancelled,
            tasks::a_killed_task_has_an_unknown_outcome,
            tasks::a_killed_resumable_task_is_taken_over,
            tasks::an_unattended_task_goes_on_with_no_client,
            tasks::a_repeat_joins_its_task,
            reviews::an_open_review_keeps_its_id_its_vote_and_its_deadline,
            reviews::an_unused_approval_is_used,
            reviews::a_rejection_stands,
            reviews::a_review_expires_at_its_old_deadline,
        )
        .await;
    }
);

fn id(id: &str) -> Value {
    json!({"id": id})
}

fn slow(id: &str, delay: Duration) -> Value {
    json!({"id": id, "delay_ms": delay.as_millis()})
}

/// Calls a tool as Ada, and says yes to its first question.
async fn approved(replica: &Replica, tool: &str, arguments: Value) -> Round {
    replica.client().begin(tool, arguments).await.answer([Answer::yes()]).await
}

/// Sends a yes to this replica, whichever one asked.
async fn yes(asked: &Round, replica: &Replica) -> Round {
    asked.by(&replica.client()).answer([Answer::yes()]).await
}

/// The first words of these effects, each of which is a step's name and key. A step that ran twice must have had one
/// key.
#[track_caller]
fn steps(effects: &[String]) -> Vec<&str> {
    let steps: Vec<_> = effects.iter().map(|effect| effect.split_once(' ').unwrap()).collect();
    for (name, key) in &steps {
        assert!(steps.iter().all(|other| (other.0 == *name) == (other.1 == *key)), "{effects:?}");
    }
    steps.into_iter().map(|(name, _)| name).collect()
}
