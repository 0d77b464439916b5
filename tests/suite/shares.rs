//! One principal cannot take all of a store or of a replica.

use crate::support::*;

fn as_user(fleet: &Fleet<'_>, version: ProtocolVersion, user: &str) -> Client {
    fleet.client(version).with_principal(Principal::new(user)).on(0)
}

fn numbered(number: usize) -> Value {
    json!({"table": number.to_string()})
}

on_every_store!(
    async fn open_calls_are_bounded_for_each_principal_and_a_refusal_costs_one_write(backend: &Backend) {
        let fleet = backend.fleet(|server| server.limits(Limits::default().open_calls(2)));
        let ada = as_user(&fleet, MODERN, "ada");
        let (first, _) = (ada.begin("delete", numbered(0)).await, ada.begin("delete", numbered(1)).await);
        let refusal = async { assert_has(ada.begin("delete", table()).await.failure(), &["open_calls", "2"]) };
        assert_eq!(backend.store.cost_of(refusal).await.0, 1);
        assert!(as_user(&fleet, MODERN, "bea").begin("delete", table()).await.is_waiting());
        for number in 0..3 {
            assert!(fleet.client(MODERN).begin("delete", numbered(number)).await.is_waiting());
        }
        first.answer([Answer::no()]).await;
        assert!(ada.begin("delete", table()).await.is_waiting());
    }
);

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_holds_no_place() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.limits(Limits::default().open_calls(1)));
    let ada = as_user(&fleet, MODERN, "ada");
    let asked = ada.begin("pay_once", none()).await;
    fleet.kill_at("charge", Crash::BeforeRecord);
    assert!(asked.answer([Answer::yes()]).await.fault().is_some());
    assert_has(asked.on(1).answer([Answer::yes()]).await.failure(), &["unknown"]);
    assert!(ada.on(1).begin("delete", table()).await.is_waiting());
}

#[tokio::test]
async fn large_questions_of_one_principal_leave_room_in_the_store_for_others() {
    let large = async |Args(Table { table }): Args<Table>, ctx: Context| {
        ctx.step("read", |_| async { Ok(table.repeat(100_000)) }).await?;
        ctx.confirm("approval", "Write it?").await.map(drop)
    };
    let world = World::default();
    let store = MemoryStore::with_limit(32 << 20);
    let fleet = Fleet::with_store(1, store, || world.server().tool(Tool::new("large", large)));
    let ada = as_user(&fleet, MODERN, "ada");
    for number in 100..164 {
        assert!(ada.begin("large", numbered(number)).await.is_waiting());
    }
    for number in 164..261 {
        assert_has(ada.begin("large", numbered(number)).await.failure(), &["large_calls", "64"]);
    }
    assert!(ada.begin("delete", table()).await.is_waiting());
    assert!(as_user(&fleet, MODERN, "bea").begin("large", numbered(0)).await.is_waiting());
}

#[tokio::test(start_paused = true)]
async fn a_principal_may_hold_a_quarter_of_a_replicas_streams() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.limits(Limits::default().streams(8)));
    let ada = as_user(&fleet, LEGACY, "ada");
    let (first, second) = (ada.begin("delete", numbered(0)).await, ada.begin("delete", numbered(1)).await);
    assert!(first.is_waiting() && second.is_waiting());
    assert_has(ada.begin("delete", table()).await.failure(), &["share_of_replica"]);
    assert!(as_user(&fleet, MODERN, "ada").listen(none()).await.is_err());
    assert!(as_user(&fleet, LEGACY, "bea").begin("delete", table()).await.is_waiting());
    first.answer([Answer::no()]).await;
    assert!(ada.begin("delete", table()).await.is_waiting());
}

#[tokio::test(start_paused = true)]
async fn and_a_quarter_of_its_running_rounds_whatever_its_tokens_scopes() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.limits(Limits::default().running_rounds(4)));
    let running = in_background(&as_user(&fleet, MODERN, "ada").begin("slow", none()).await, Answer::yes());
    backend.world.has_logged("begin").await;
    let ada = fleet.client(MODERN).with_principal(Principal::new("ada").with_scopes(["other"])).on(0);
    assert_has(ada.begin("echo", none()).await.failure(), &["share_of_replica"]);
    assert!(as_user(&fleet, MODERN, "bea").begin("echo", none()).await.is_success());
    backend.world.open_gate();
    running.await.unwrap().text();
    assert!(ada.begin("echo", none()).await.is_success());
}
