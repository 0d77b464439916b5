//! A server that audits the calls that need no approval too.

use super::*;

async fn policy(call: ToolCall) -> Result<Verdict> {
    Ok(match call.tool().name() {
        "pay" => Verdict::deny("Frozen.").rule("freeze"),
        "hearsay" => Verdict::allow().distrusting_read_only(),
        _ => Verdict::allow().rule("small writes"),
    })
}

fn fleet<'a>(backend: &'a Backend, trail: &'a Trail) -> Fleet<'a> {
    let write = |_: Args<Table>, State(world): State<World>| async move { world.act("wrote").await };
    let wizard = |ctx: Context| async move { ctx.elicit::<String>("name", "Name?").await };
    backend.fleet(move |server| {
        let server = server.audit(trail.clone()).audit_every_call().guard("policy", policy);
        server
            .guard("lax", async || Ok(Verdict::allow()))
            .tool(Tool::new("write", write))
            .tool(Tool::new("hearsay", write).read_only(true))
            .tool(Tool::new("wizard", wizard))
            .tool(Tool::new("export", write).task())
            .tool(Tool::new("broken", || async { Err::<(), _>(Error::new("It broke.")) }))
            .tool(Tool::new("token", || async { "hunter2" }).secret_result())
    })
}

#[tokio::test(start_paused = true)]
async fn each_call_has_one_record_of_its_start_and_one_of_its_end_with_the_rule() {
    let calls: [(_, &[Answer], &[_]); 7] = [
        ("echo", &[], &["allowed null small writes", "ended succeeded small writes"]),
        ("write", &[], &["allowed null small writes", "ended succeeded small writes"]),
        ("export", &[], &["allowed null small writes", "ended succeeded small writes"]),
        ("broken", &[], &["allowed null small writes", "ended failed small writes"]),
        ("pay", &[], &["denied null freeze", "ended denied freeze"]),
        ("delete", &[Answer::yes()], &["approved confirmed small writes", "ended succeeded small writes"]),
        (
            "wizard",
            &[Answer::accept("x")],
            &["allowed null small writes", "answered null small writes", "ended succeeded small writes"],
        ),
    ];
    for version in BOTH_ERAS {
        for (tool, answers, expected) in calls {
            let (backend, trail) = (Backend::memory(), Trail::default());
            let fleet = fleet(&backend, &trail);
            let arguments = if matches!(tool, "write" | "export" | "delete") { table() } else { none() };
            ada_on(&fleet, version).call(tool, &arguments, answers.to_vec()).await;
            sleep(60 * SECOND).await;
            let line = |record: &Value| {
                ["kind", "outcome", "rule"].map(|it| record[it].to_string()).join(" ").replace('"', "")
            };
            let records = trail.all();
            assert_eq!(Vec::from_iter(records.iter().map(line)), expected, "{tool}");
            assert!(records.iter().all(|it| it["call"] == records[0]["call"] && it["user"] == "ada"), "{tool}");
            assert_eq!(records[0]["arguments"], arguments);
        }
    }
}

#[tokio::test]
async fn only_a_read_only_call_goes_on_without_its_record_and_none_touches_the_store() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = fleet(&backend, &trail);
    trail.fail_next(usize::MAX);
    assert_eq!(fleet.client(MODERN).call("echo", none(), []).await.text(), "echo");
    for tool in ["write", "hearsay"] {
        assert_has(fleet.client(MODERN).call(tool, table(), []).await.failure(), &["audit failed", "did not run"]);
    }
    assert_eq!(backend.world.effects(), NOTHING);
    trail.fail_next(0);
    assert_eq!(backend.store.cost_of(fleet.client(MODERN).call("write", table(), [])).await, (0, 0));
    assert_eq!(backend.world.effects(), ["wrote"]);
}

#[tokio::test]
async fn an_ending_has_a_digest_of_its_result_unless_that_is_secret() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = fleet(&backend, &trail);
    for tool in ["echo", "echo", "broken", "token"] {
        fleet.client(MODERN).call(tool, none(), []).await;
    }
    let [first, same, other, secret] = trail.awaited("ended").await.map(|it| it["result_digest"].clone());
    assert!(first.as_str().unwrap().starts_with("blake3:") && first == same && first != other && other.is_string());
    assert!(secret.is_null());
}

#[test]
fn it_needs_a_sink() {
    assert_has(Server::builder("shop", "1").audit_every_call().build().unwrap_err().to_string(), &["needs a sink"]);
}
