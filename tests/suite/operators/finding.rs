//! From what an operator has in hand to the call, and to why it failed.

use super::*;

#[tokio::test]
async fn a_call_is_found_by_its_tasks_id_its_reviews_and_its_tenant() {
    let backend = Backend::memory();
    let fleet = backend.fleet(reviews);
    let task = at_review(&ada_on(&fleet, MODERN).with_tasks(), "payout").await;
    let (ops, id) = (on_call(&fleet, 1), task.task_id().unwrap());
    for typed in [id, &id["task_".len()..], task.review().id()] {
        assert_eq!(ops.call(typed).await.unwrap().call().id(), task.review().call_id());
    }
    let acme = Principal::new("ada").with_tenant("acme");
    assert!(fleet.server(0).operator(&acme).call(id).await.is_err());
    fleet.client(MODERN).with_principal(acme).begin("delete", table()).await;
    let [call] = listed(&ops, CallFilter::default().tenant("acme")).await.try_into().unwrap();
    assert_eq!(call.tool(), "delete");
}

#[tokio::test]
async fn a_grant_leads_to_its_uses_in_any_round() {
    async fn tidy(Args(Table { table }): Args<Table>, ctx: Context) -> Result<()> {
        if table == "late" {
            ctx.elicit::<String>("note", "Note?").await?;
        }
        ctx.ask("approval", Elicit::confirm("Tidy?").offer_to_remember("all", Duration::from_secs(60))).await.map(drop)
    }
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("tidy", tidy));
    let (ada, ops) = (ada_on(&fleet, MODERN), on_call(&fleet, 1));
    for (table, answers) in
        [("given", vec![Answer::yes_and_remember()]), ("early", vec![]), ("late", vec![Answer::accept("x")])]
    {
        assert!(ada.call("tidy", json!({"table": table}), answers).await.is_success());
    }
    let uses = listed(&ops, CallFilter::default().grant(ops.grants(None, None).await.unwrap().items()[0].id())).await;
    assert_eq!(Vec::from_iter(uses.iter().map(|call| &call.arguments()["table"])), ["late", "early"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_call_says_why_after_its_log_has_gone_and_tells_no_secret() {
    let fail = |_: Resolve<Confirmed>, Args(all): Args<serde_json::Map<String, Value>>| async move {
        Err::<(), _>(Error::new(format!("No table.\nTried {}.", all["password"])))
    };
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("fail", fail));
    ada_on(&fleet, MODERN).call("fail", json!({"password": "hunter2hunter2"}), [Answer::yes()]).await;
    pass(Duration::from_secs(3600)).await;
    assert_eq!(only_call(&on_call(&fleet, 0)).await.failure(), Some("No table.\nTried \"[secret]\"."));

    let backend = Backend::memory();
    let secret = |_: Resolve<Confirmed>| async { ToolOutput::new(["The key was hunter2."]).error() };
    let fleet = backend.with_tool(|| Tool::new("secret", secret).secret_result());
    ada_on(&fleet, MODERN).call("secret", none(), [Answer::yes()]).await.failure();
    assert_lacks(backend.store.dump().await, &["hunter2"]);
}
