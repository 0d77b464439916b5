//! The rules, as tables; `story.rs` says how to read them. A lease is 15 seconds, a question waits for 15 minutes, a
//! review for an hour, and a task for a day.
//!
//! The labels: `O`pen, `U`nknown and `E`nded calls, `D`ue, an `I`nbox, its `P`rincipal's calls and `T`asks, and
//! identical `c`alls and `t`asks.

mod story;

use self::story::Story;

const DAY_MS: u64 = crate::timing::DAY_MS;

fn asking(story: Story) -> Story {
    story.play(&[("it asks", "Asked → Done [OPD]")])
}

fn running(story: Story) -> Story {
    asking(story).play(&[("yes", "Answered, RoundStarted → Run [OcPD]")])
}

fn running_task(story: Story) -> Story {
    story.play(&[("it becomes a task", "BecameTask → Done [OctPTD]"), ("poll", "RoundStarted → Run")])
}

fn at_review(story: Story) -> Story {
    story.play(&[("it becomes a task at a review", "BecameTask, ReviewOpened → Done [OctPTDIR]")])
}

#[test]
fn an_answer_runs_its_round_once() {
    running(Story::new()).play(&[
        ("yes", "→ Wait"),
        ("no", "→ Wait"),
        ("+14s it beats", "→ Done"),
        ("+14s yes", "→ Wait"),
        ("it succeeds", "Ended(Succeeded) → Done [E]"),
        ("it succeeds", "→ Done"),
        ("+14m yes", "→ Reply"),
        ("+1m yes", "→ Gone"),
    ]);
}

#[test]
fn a_question_that_nobody_answers_ends_its_call() {
    asking(Story::new()).play(&[("+14m time", "→ Done"), ("+1m time", "Expired, Ended(Abandoned) → Done [E]")]);
    asking(Story::new()).play(&[("+15m yes", "Expired, Ended(Abandoned) → Gone [E]")]);
    asking(Story::new()).play(&[("its legacy client leaves", "Ended(Abandoned) → Done [E]"), ("yes", "→ Gone")]);
}

#[test]
fn a_result_that_nobody_got_is_noticed_until_it_is_fetched_or_for_a_day() {
    let unheard = || running(Story::new()).play(&[("it succeeds unheard", "Ended(Succeeded) → Done [Ec]")]);
    unheard().play(&[("its result is fetched", "→ Done [E]")]);
    unheard().play(&[("+23h time", "→ Done"), ("+1h time", "→ Done [E]")]);
}

#[test]
fn a_silent_round_is_interrupted_and_its_runner_is_not_ousted() {
    running(Story::new()).play(&[
        ("+14s settle", "→ Declined"),
        ("+1s time", "Interrupted for good → Done [Uc]"),
        ("yes", "→ Lost(RunnerLost)"),
        ("it beats", "CameBack → Done [OcPD]"),
        ("+15s yes", "Interrupted for good → Lost(RunnerLost) [Uc]"),
        ("it succeeds", "Ended(Succeeded) → Done [E]"),
    ]);
    running(Story::new()).play(&[("it is halted", "→ Done"), ("time", "Interrupted for good → Done [Uc]")]);
}

#[test]
fn a_resumable_round_is_taken_over_three_times_at_most() {
    running(Story::new().resumable()).play(&[
        ("+15s time", "Interrupted → Done [UcD]"),
        ("yes", "TakenOver → Run [OcPD]"),
        ("the earlier runner succeeds", "→ Ousted"),
        ("+15s yes", "Interrupted, TakenOver → Run"),
        ("+15s yes", "Interrupted, TakenOver → Run"),
        ("+15s yes", "Interrupted for good → Lost(TooManyTakeovers(3)) [Uc]"),
    ]);
    running(Story::new().resumable()).play(&[
        ("+15s time", "Interrupted → Done [UcD]"),
        ("+15m time", "Interrupted for good → Done [Uc]"),
        ("yes", "→ Gone"),
    ]);
}

#[test]
fn an_unknown_outcome_awaits_an_operator_however_it_arose() {
    let settled = ("settle", "Settled → Done [Ec]");
    running(Story::new()).play(&[("it cannot tell", "Ended(Unknown) → Done [Uc]"), settled, ("settle", "→ Declined")]);
    running_task(Story::new()).play(&[("+15s poll", "Interrupted for good, Ended(Unknown) → ShowTask [Uc]"), settled]);
    running_task(Story::new()).play(&[
        ("cancel", "Cancelled → Wait [OcPTD]"),
        ("+15s time", "Interrupted for good, Ended(Unknown) → Done [Uc]"),
        settled,
    ]);
    running(Story::new()).play(&[
        ("revoke", "Revoked → Done"),
        ("+15s time", "Interrupted for good, Ended(Unknown) → Done [Uc]"),
        settled,
    ]);
    asking(Story::new()).play(&[
        ("a failover, then yes", "Answered, InDoubt, Asked → Reply [OcPD]"),
        ("+15m time", "Expired, Ended(Unknown) → Done [Uc]"),
        settled,
    ]);
}

#[test]
fn a_result_that_comes_after_a_settlement_is_recorded() {
    running(Story::new()).play(&[
        ("+15s settle", "Interrupted for good, Settled, Ended(Settled) → Done [Ec]"),
        ("it succeeds", "EndedLate(Succeeded) → Ousted"),
        ("it succeeds", "→ Ousted"),
    ]);
}

#[test]
fn a_revocation_ends_a_waiting_call_and_asks_a_running_one_to_stop() {
    asking(Story::new()).play(&[
        ("revoke", "Revoked, Ended(Revoked) → Done [Ec]"),
        ("yes", "→ Reply"),
        ("revoke", "→ Declined"),
    ]);
    running(Story::new()).play(&[("revoke", "Revoked → Done"), ("it asks", "Ended(Revoked) → Done [Ec]")]);
    running(Story::new()).play(&[("revoke", "Revoked → Done"), ("it succeeds", "Ended(Succeeded) → Done [Ec]")]);
}

#[test]
fn after_a_failover_an_answer_raises_a_doubt_and_runs_nothing() {
    let doubted = || asking(Story::new()).play(&[("a failover, then yes", "Answered, InDoubt, Asked → Reply [OcPD]")]);
    doubted().play(&[("yes", "Answered, RoundStarted → Run")]);
    doubted().play(&[("a failover, then no", "Answered, InDoubt, Ended(Unknown) → Reply [Uc]")]);
}

#[test]
fn a_lease_of_an_earlier_epoch_runs_anew() {
    running_task(Story::new()).play(&[
        ("+1m a failover, then settle", "→ Declined"),
        ("+14s poll", "→ Wait"),
        ("it succeeds unheard", "Ended(Succeeded) → Done [Ect]"),
    ]);
}

#[test]
fn a_review_is_decided_by_its_quorum_a_rejection_or_its_deadline() {
    at_review(Story::new()).play(&[
        ("bea approves", "Voted → Done"),
        ("bea approves", "→ Declined"),
        ("poll", "→ ShowTask"),
        ("cal approves", "Voted → Done [OctPTDJR]"),
        ("dov rejects", "→ Declined"),
        ("time, with the code", "→ Done"),
        ("poll", "RoundStarted → Run"),
    ]);
    at_review(Story::new())
        .play(&[("bea rejects", "Voted → Done [OctPTDJR]"), ("time", "Ended(Refused) → Done [EctJR]")]);
    at_review(Story::new()).play(&[("+1h bea approves", "ReviewExpired, Ended(Refused) → Declined [EctJR]")]);
}

#[test]
fn an_approval_that_no_step_has_used_lapses_even_in_an_interrupted_round() {
    let approved = || {
        let votes = [("bea approves", "Voted → Done"), ("cal approves", "Voted → Done [OctPTDJR]")];
        at_review(Story::new().resumable()).play(&votes)
    };
    approved().play(&[("+1h poll", "ReviewExpired, Ended(Refused) → ShowTask [EctJR]")]);
    approved().play(&[("poll", "RoundStarted → Run"), ("+1h poll", "Interrupted, ReviewExpired, TakenOver → Run")]);
}

#[test]
fn an_unattended_task_goes_on_wherever_its_code_is() {
    Story::new().resumable().play(&[
        ("it becomes an unattended task", "BecameTask → Done [OctPTD]"),
        ("time", "→ Done"),
        ("time, with the code", "RoundStarted → Run"),
        ("+15s time", "Interrupted → Done [UctD]"),
        ("time, with the code", "TakenOver → Run [OctPTD]"),
    ]);
}

#[test]
fn after_a_failover_a_review_is_opened_again_with_no_client() {
    at_review(Story::new()).play(&[
        ("bea approves", "Voted → Done"),
        ("a failover, then time", "InDoubt, ReviewOpened → Done [OctPTDIJR]"),
        ("bea approves", "Voted → Done"),
    ]);
}

#[test]
fn each_part_of_a_record_is_kept_for_its_own_time() {
    let kept = |story: Story| (story.keeping().log_ms, story.keeping().card_ms);
    let ended = || running(Story::new()).play(&[("it succeeds", "Ended(Succeeded) → Done [E]")]);
    assert_eq!(kept(asking(Story::new())), (30 * DAY_MS, 30 * DAY_MS));
    assert_eq!(kept(ended()), (15 * 60 * 1000, 7 * DAY_MS));
    assert_eq!(kept(ended().play(&[("+15m it is crowded out", "→ Done []")])), (0, 0));
    let unknown = running(Story::new()).play(&[("it cannot tell", "Ended(Unknown) → Done [Uc]")]);
    assert_eq!(kept(unknown.play(&[("it is crowded out", "→ Done")])), (30 * DAY_MS, 30 * DAY_MS));
}
