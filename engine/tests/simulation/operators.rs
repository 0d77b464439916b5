//! Operators, who list the calls at any moment, and revoke one of them, or settle it with or without its undos.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use mrtr::{
    Principal,
    oversight::{Call, CallFilter, CallOutcome, CallState, OperatorError},
};
use tokio::time::sleep;

use crate::{
    World,
    clients::TENANT,
    faults::Host,
    record::oversight::{Deed, Intervention, Settlement},
};

pub fn on_call() -> Principal {
    Principal::new("otto").with_tenant(TENANT)
}

/// The calls that are not done, or whose outcome is unknown, each with its index, in that order. `None` if they could
/// not be listed.
pub async fn open_calls(world: &Arc<World>, operator: &Principal) -> Option<Vec<(usize, Call)>> {
    let host = Host::pick(world);
    let page = host.unless_killed(host.server.operator(operator).calls(&CallFilter::default(), None)).await?.ok()?;
    assert!(page.next().is_none(), "no seed has calls enough for a second page");
    let mut record = world.record.lock();
    if operator.tenant() != Some(TENANT) && !page.items().is_empty() {
        record.wrongs.push("an operator saw another tenant's calls".into());
    }
    if world.weather.is_calm() && page.items().iter().any(|call| call.state() == CallState::Interrupted) {
        record.wrongs.push("with no fault, an operator was told that a call was interrupted".into());
    }
    let open = page
        .items()
        .iter()
        .filter(|call| call.state() != CallState::Done || call.outcome() == Some(CallOutcome::Unknown));
    Some(open.map(|call| (record.call_with(call.id(), call.tool().parse().unwrap()), call.clone())).collect())
}

pub async fn run(world: Arc<World>) {
    let zeal = world.roll(|random| random.choice([0.0, 0.2, 0.6]).unwrap());
    for _ in 0..if zeal > 0.0 { 5 } else { 1 } {
        sleep(Duration::from_millis(world.roll(|random| random.u64(..5000)))).await;
        if world.are_faults_over.load(Relaxed) {
            return;
        }
        let operator = if world.chance(0.05) { on_call().with_tenant("rival") } else { on_call() };
        let calls = open_calls(&world, &operator).await.unwrap_or_default();
        // Few calls ever have an unknown outcome, so those come first.
        let unknown = calls.iter().find(|(_, call)| call.outcome() == Some(CallOutcome::Unknown));
        let chosen = unknown.or_else(|| world.roll(|random| random.choice(&calls)).filter(|_| world.chance(zeal)));
        if let Some((index, call)) = chosen {
            intervene(&world, *index, call).await;
        }
    }
}

async fn intervene(world: &Arc<World>, call: usize, listed: &Call) {
    let settles = world.chance(if listed.outcome().is_some() { 0.6 } else { 0.15 });
    carry_out(world, call, listed, if settles { way_to_settle(world, listed) } else { Deed::Revoke }).await;
}

pub fn way_to_settle(world: &World, listed: &Call) -> Deed {
    let has_undos = world.scripts[listed.tool().parse::<usize>().unwrap()].has_undos;
    if has_undos && world.chance(0.7) { Deed::SettleAndUndo } else { Deed::Settle }
}

pub async fn carry_out(world: &Arc<World>, call: usize, listed: &Call, deed: Deed) {
    let (host, found) = (Host::pick(world), listed.state());
    let operator = host.server.operator(&on_call());
    let intervening = async {
        match deed {
            Deed::Revoke => operator.revoke(listed.id(), "Frozen").await,
            Deed::Settle => operator.settle(listed.id(), "Checked").await,
            Deed::SettleAndUndo => operator.settle_and_undo(listed.id(), "Checked").await,
        }
    };
    let settlement = (deed != Deed::Revoke).then(|| {
        let mut record = world.record.lock();
        let (undoes, sent) = (deed == Deed::SettleAndUndo, record.tick());
        record.oversight.settlements.push(Settlement { call, undoes, sent, is_refused: false });
        record.oversight.settlements.len() - 1
    });
    let before = world.store.lock().latest();
    let outcome = host.unless_killed(intervening).await;
    let has_failed_over = world.store.lock().have_failed_over();
    let mut record = world.record.lock();
    match outcome {
        Some(Ok(left)) => {
            let (acknowledged, left) = (record.tick(), left.state());
            record.oversight.interventions.push(Intervention { call, deed, found, left, acknowledged });
            drop(record);
            world.maybe_go_back_to(before);
        }
        Some(Err(OperatorError::Store(error))) if world.weather.is_calm() => {
            record.wrongs.push(format!("with no fault, an operator could not {deed:?}: {error}"));
        }
        // A settlement can count in one epoch, and lose its reply, and then be turned away in the next.
        Some(Err(OperatorError::WrongState(_) | OperatorError::Invalid(_))) if !has_failed_over => {
            settlement.into_iter().for_each(|index| record.oversight.settlements[index].is_refused = true);
        }
        _ => {}
    }
}
