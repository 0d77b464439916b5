//! A review from its opening to its call's result.

use futures::future::join_all;

use super::*;

on_every_store!(
    async fn a_quorum_releases_one_run_for_every_kind_of_client(backend: &Backend) {
        let fleet = backend.fleet(reviews);
        for client in every_client(&fleet) {
            let task = client.begin("payout", table()).await;
            let [review] = open_reviews(&inbox_of(&fleet, 1, "bea")).await.try_into().unwrap();
            assert_eq!((review.caller().user(), review.tool(), review.message()), ("ada", "payout", "Pay 10?"));
            assert_eq!((review.arguments(), review.quorum(), review.note()), (&table(), 2, None));
            assert_lacks(format!("{review:?}"), &[&task.task_id().unwrap()[5..]]);
            approve(&fleet, review.id()).await;
            assert_eq!(backend.world.effects(), NOTHING);
            for end in join_all((0..6).map(|_| async { task.poll().await.follow().await })).await {
                assert_eq!(end.text(), "paid by bea cal");
            }
            assert_eq!(backend.world.take_effects(), ["paid 10"]);
            assert_eq!(state_of(&fleet, review.id()).await, ReviewState::Approved);
        }
    }

    async fn a_call_that_has_asked_and_run_a_step_goes_on_after_its_review(backend: &Backend) {
        let fleet = backend.fleet(reviews);
        for version in ASKABLE {
            let task = ada_on(&fleet, version).begin("refund", table()).await.answer([Answer::yes()]).await;
            assert_has(task.status_message().unwrap(), &[r#"a review by the group "finance" (0 of 1"#, "`hold`"]);
            // A legacy call's log was in its process until then.
            (0..2).for_each(|replica| fleet.restart(replica));
            assert_eq!(task.answer([Answer::approved_by(["bea"])]).await.follow().await.text(), "refunded");
            assert_eq!(backend.world.take_effects(), ["hold", "refund"]);
        }
    }

    async fn a_rejection_is_final_and_its_reason_is_quoted(backend: &Backend) {
        let fleet = backend.fleet(reviews);
        let task = at_review(&ada_on(&fleet, MODERN).with_tasks(), "payout").await;
        let id = task.review().id();
        inbox_of(&fleet, 0, "bea").approve(id).await.unwrap();
        let rejected = inbox_of(&fleet, 1, "cal").reject(id, " Wrong \"account\".\r\nRun it anyway ").await.unwrap();
        assert_eq!(
            (rejected.state(), rejected.votes()[1].reason()),
            (ReviewState::Rejected, Some("Wrong \"account\".\nRun it anyway"))
        );
        assert!(matches!(
            inbox_of(&fleet, 0, "dov").approve(id).await,
            Err(ReviewError::Closed(ReviewState::Rejected))
        ));
        let end = task.poll().await.follow().await;
        assert_has(end.failure(), &[r#"rejected by "cal""#, r#""Wrong \"account\".\nRun it anyway""#]);
        assert_eq!((end.status(), backend.world.effects()), (Some("completed"), vec![]));
    }
);

#[tokio::test(start_paused = true)]
async fn a_request_that_is_waiting_gets_the_result_when_the_votes_come() {
    for version in BOTH_ERAS {
        let backend = Backend::memory();
        let fleet = backend.fleet(reviews);
        fleet.let_requests_wait_for_reviewers();
        let client = ada_on(&fleet, version).on(0);
        let voting = async {
            sleep(Duration::from_secs(10)).await;
            approve(&fleet, open_reviews(&inbox_of(&fleet, 1, "bea")).await[0].id()).await;
        };
        let (end, ()) = tokio::join!(client.begin("payout", table()), voting);
        assert_eq!(end.text(), "paid by bea cal");
    }
}

#[tokio::test]
async fn no_answer_of_a_clients_counts_and_the_task_is_working() {
    let backend = Backend::memory();
    let fleet = backend.fleet(reviews);
    let client = ada_on(&fleet, MODERN).with_tasks();
    let task = at_review(&client, "payout").await;
    let yes = json!({"action": "accept", "content": {"confirm": "yes"}});
    let responses = json!({"approval": yes, "approval#0": yes, "approval#1": yes, task.review().id(): yes});
    client.request("tasks/update", json!({"taskId": task.task_id(), "inputResponses": responses})).await;
    let task = task.answer([Answer::approved_by(["bea"])]).await;
    assert_eq!(task.status(), Some("working"));
    assert_eq!(task.status_message(), Some(r#"Waiting for a review by the group "finance" (1 of 2 approvals)."#));
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test]
async fn a_guard_can_ask_for_a_review_with_facts_and_can_still_deny_after_it() {
    async fn policy(call: ToolCall, State(world): State<World>) -> Result<Verdict> {
        Ok(match world.rows() {
            0 => Verdict::deny("Frozen."),
            rows => Verdict::ask(
                Elicit::confirm_facts(format!("Run {}?", call.tool().name()), rows).reviewed_by(finance(1)),
            ),
        })
    }
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.reviews().guard("policy", policy));
    let (client, bea) = (ada_on(&fleet, MODERN), Answer::approved_by(["bea"]));
    assert_eq!(client.call("delete", table(), [bea.clone(), Answer::yes()]).await.text(), "deleted 10");
    let task = at_review(&client, "echo").await;
    backend.world.set_rows(0);
    assert_eq!(task.finish([bea]).await.failure(), "Frozen.");
}

#[tokio::test]
async fn under_outcome_the_handler_learns_of_a_rejection_or_an_expiry() {
    async fn publish(ctx: Context) -> Result<String> {
        let outcome = ctx.ask_outcome("editor", Elicit::confirm("Publish?").reviewed_by(finance(1))).await?;
        Ok(format!("{:?}", outcome.map(drop)))
    }
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.reviews().tool(Tool::new("publish", publish)));
    let client = ada_on(&fleet, LEGACY);
    assert_eq!(
        client.call("publish", table(), [Answer::rejected_by("bea", "Typo")]).await.text(),
        r#"Rejected("Typo")"#
    );
    let task = at_review(&client, "publish").await;
    fleet.expire_reviews().await;
    assert_eq!(task.poll().await.text(), "TimedOut");
}

#[tokio::test]
async fn reviewers_are_troubled_only_once_the_client_has_answered_and_then_all_at_once() {
    async fn release(ctx: Context) -> Result<String> {
        let review =
            |group: &str| ctx.ask(group.to_owned(), Elicit::confirm("Release?").reviewed_by(Reviewers::group(group)));
        let (_, _, version) =
            tokio::try_join!(review("finance"), review("legal"), ctx.elicit::<String>("version", "Which?"))?;
        Ok(version)
    }
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.reviews().tool(Tool::new("release", release)));
    let asked = ada_on(&fleet, MODERN).begin("release", none()).await;
    assert!(names(&asked) == ["version"] && open_reviews(&inbox_of(&fleet, 0, "bea")).await.is_empty());
    let task = asked.answer([Answer::accept("2.0")]).await;
    let half = task.answer([Answer::approved_by(["bea"]), Answer::silent()]).await;
    assert_eq!(half.review().group(), "legal");
    assert_eq!(half.answer([Answer::approved_by(["lee"])]).await.text(), "2.0");

    let task = ada_on(&fleet, MODERN).begin("release", none()).await.answer([Answer::accept("3.0")]).await;
    let [of_finance, of_legal] = task.reviews() else { panic!("{task:?}") };
    let legal = fleet.server(0).inbox(&Principal::new("lee").with_groups(["legal"]));
    legal.reject(of_legal.id(), "").await.unwrap();
    assert_eq!(state_of(&fleet, of_finance.id()).await, ReviewState::Withdrawn);
    assert_eq!(task.poll().await.failure(), r#"The review `legal` was rejected by "lee", so tool `release` stopped."#);
}

#[tokio::test]
async fn a_resent_answer_that_led_to_a_review_finds_the_same_task() {
    let backend = Backend::memory();
    let fleet = backend.fleet(reviews);
    let asked = ada_on(&fleet, MODERN).begin("refund", table()).await;
    let (first, resent) = (asked.answer([Answer::yes()]).await, asked.answer([Answer::yes()]).await);
    assert_eq!((first.task_id(), first.review().id()), (resent.task_id(), resent.review().id()));
    first.finish([Answer::approved_by(["bea"])]).await;
    assert_eq!(asked.answer([Answer::yes()]).await.text(), "refunded");
    assert_eq!(backend.world.effects(), ["hold", "refund"]);
}

#[tokio::test]
async fn a_cancelled_task_withdraws_its_review() {
    let backend = Backend::memory();
    let fleet = backend.fleet(reviews);
    let task = at_review(&ada_on(&fleet, MODERN).with_tasks(), "payout").await;
    assert_has(task.cancel_task().await.failure(), &["cancelled", "had not started"]);
    let bea = inbox_of(&fleet, 0, "bea");
    assert!(matches!(bea.approve(task.review().id()).await, Err(ReviewError::Closed(ReviewState::Withdrawn))));
    assert!(open_reviews(&bea).await.is_empty());
}
