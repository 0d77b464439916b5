//! Reviews that need several groups.

use serde_json::json;

use crate::support::Bank;

#[tokio::test]
async fn the_api_gives_each_groups_counted_approvals() {
    let bank = Bank::new();
    let (task, id) = bank.release().await;
    let approve = async |name| bank.visitor(name).post(&format!("api/reviews/{id}/approve"), "").await.json();
    approve("bea").await;
    let review = approve("cal").await;
    let expected = json!({
        "state": "open", "group": "finance", "quorum": 2, "approved_by": ["bea", "cal"],
        "groups": [{"name": "finance", "quorum": 1, "approvals": 1}, {"name": "<audit>", "quorum": 1, "approvals": 0}]
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&review[name], value, "{name}");
    }
    assert_eq!(approve("fay").await["state"], "approved");
    assert!(task.follow().await.is_success());
}

#[tokio::test]
async fn the_pages_show_each_groups_progress_and_count_no_surplus_approval() {
    let bank = Bank::new();
    let (_, id) = bank.release().await;
    let (page, approve) = (format!("reviews/{id}"), format!("reviews/{id}/approve"));
    let (cal, fay) = (bank.visitor("cal"), bank.visitor("fay"));
    cal.get(&page).await.has(200, ["After yours, it needs 1 more approval", "counts for one"]);
    bank.visitor("bea").submit(&approve, "").await;

    cal.get("").await.has(200, ["May need your vote"]);
    cal.get(&page).await.has(200, ["Yours counts only if"]).lacks("deciding vote");
    let needed = "It needs 1 more approval from <bdi dir=\"ltr\">&#60;audit&#62;</bdi> before";
    cal.submit(&approve, "").await.has(200, [needed]);

    let tally = "1 of 1 approval from <bdi dir=\"ltr\">finance</bdi>, \
                 0 of 1 approval from <bdi dir=\"ltr\">&#60;audit&#62;</bdi>";
    fay.get("").await.has(200, [tally, "Needs your vote"]);
    fay.get(&page).await.has(200, [tally, "deciding vote"]).lacks("<audit>");
    fay.get(&format!("calls/{}", fay.only("calls").await)).await.has(200, [tally]);
}

#[tokio::test]
async fn someone_whose_group_is_full_is_warned_that_their_approval_can_still_decide() {
    let bank = Bank::new();
    let (_, id) = bank.release().await;
    let (bea, approve) = (bank.visitor("bea"), format!("reviews/{id}/approve"));
    bank.visitor("gus").submit(&approve, "").await.has(200, ["You have approved"]);
    bea.get(&format!("reviews/{id}")).await.has(200, ["Yours counts only if", "the call can then run"]);
    bea.submit(&approve, "").await.has(200, ["<h2>Approved, and not run yet</h2>"]);
}

#[tokio::test]
async fn a_call_leads_the_members_of_any_group_to_its_review() {
    let bank = Bank::new();
    let (_, id) = bank.release().await;
    let (ops, link) = (bank.visitor("ops"), format!("href=\"/console/reviews/{id}\""));
    let call = format!("calls/{}", ops.only("calls").await);
    ops.get(&call).await.has(200, []).lacks(&link);
    bank.visitor("fay").get(&call).await.has(200, [&link]);
}
