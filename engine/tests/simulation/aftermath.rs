//! What must come right once the clients have left and the faults are over. Nothing here polls a task.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use mrtr::oversight::{Call, CallDetails, CallFilter, CallState, ReviewState};
use tokio::time::{Instant, sleep};

use crate::{
    REPLICAS, World,
    faults::{Host, LEASE, TTL},
    inboxes,
    operators::{carry_out, on_call, open_calls, way_to_settle},
};

/// The design allows a minute. Here a task expires in that time, which would hide one that was never taken up.
const TAKEN_UP_WITHIN: Duration = Duration::from_secs(30);

/// Time for several undos of one call to need all their tries, with two minutes of pauses each.
const UNDONE_WITHIN: Duration = Duration::from_secs(1200);

pub async fn run(world: &Arc<World>) {
    // The last fault leaves whatever was running to the wakers of new replicas.
    if world.weather.kill > 0.0 {
        world.hosts.lock().iter().for_each(|host| host.kill());
    }
    world.are_faults_over.store(true, Relaxed);
    world.store.lock().end_split();
    if !world.scripts.iter().any(|script| script.has_reviews() || script.can_be_unattended()) {
        return;
    }
    // Since when each unattended call has needed a runner, and had none.
    let (mut neglected, since) = (BTreeMap::new(), world.record.lock().tick());
    for pass in 0.. {
        // A replica that was shutting down may only now have stopped, and one that has not started wakes nothing.
        for index in 0..REPLICAS {
            Host::at(world, index).server.start().await.ok();
        }
        let may_get_votes = world.record.lock().oversight.panels_at_work > 0;
        let (mut is_at_rest, before) = (!may_get_votes, std::mem::take(&mut neglected));
        for (index, details) in details_of_open_calls(world).await {
            for review in details.reviews().iter().filter(|review| pass == 0 && review.state() == ReviewState::Open) {
                inboxes::search(world, review).await;
            }
            let is_unattended = world.scripts[details.call().tool().parse::<usize>().unwrap()].is_unattended;
            if is_unattended && needs_a_runner(world, index, &details) {
                neglected.insert(index, before.get(&index).copied().unwrap_or_else(Instant::now));
            }
            is_at_rest &= !is_unattended || details.call().state() != CallState::Running;
        }

        if let Some((call, _)) = neglected.iter().find(|(_, since)| since.elapsed() > TAKEN_UP_WITHIN) {
            let wrong = format!("with the faults over, nobody took up the unattended call {call}");
            return world.record.lock().wrongs.push(wrong);
        }
        if is_at_rest && neglected.is_empty() {
            let record = &mut *world.record.lock();
            record.oversight.recoveries =
                record.events.iter().filter(|(_, tick, event)| *tick > since && event == "TakenOver").count();
            return;
        }
        sleep(LEASE).await;
    }
}

/// Lets every time to live pass, and notes what operators are then told of each call.
pub async fn let_every_call_end(world: &Arc<World>) {
    // Each pass ends one wait. An unattended task can go from one review on to the next, and so needs several.
    let mut left = String::new();
    for _ in 0..24 {
        for index in 0..REPLICAS {
            Host::at(world, index).server.start().await.ok();
        }
        let operator = Host::pick(world).server.operator(&on_call());
        let Some(page) = operator.calls(&CallFilter::default(), None).await.ok().filter(|page| !page.is_partial())
        else {
            continue;
        };
        let has_ended = |call: &Call| matches!(call.state(), CallState::Done | CallState::Interrupted);
        left = format!("{:?}", Vec::from_iter(page.items().iter().filter(|call| !has_ended(call))));
        // The clock is not set forward under a round, or under reviewers who are still voting.
        let is_running = page.items().iter().any(|call| call.state() == CallState::Running)
            || world.record.lock().oversight.panels_at_work > 0;
        let mut last = Vec::new();
        for call in page.items().iter().filter(|_| page.items().iter().all(has_ended)) {
            last.extend(operator.call(call.id()).await);
        }
        if last.len() == page.items().len() {
            return world.record.lock().oversight.last_seen = last;
        } else if !is_running {
            let mut record = world.record.lock();
            let now = record.tick();
            record.steps.time_skipped.get_or_insert(now);
            world.store.lock().all.iter_mut().for_each(|shard| shard.jump(TTL * 10, true));
        }
        sleep(if is_running { LEASE * 4 } else { LEASE }).await;
    }
    world
        .record
        .lock()
        .wrongs
        .push(format!("with the faults over and every time to live past, these had not ended: {left}"));
}

/// Waits for the undos that are owed. Operators then settle some of the calls that are left to them, which can bring
/// more.
pub async fn let_every_undo_run(world: &Arc<World>) {
    if !world.scripts.iter().any(|script| script.has_undos) {
        return;
    }
    wait_for_undos(world).await;
    for (index, call) in open_calls(world, &on_call()).await.unwrap_or_default() {
        if world.chance(0.5) {
            carry_out(world, index, &call, way_to_settle(world, &call)).await;
        }
    }
    wait_for_undos(world).await;
}

/// Lets the longest pause between the tries of a delivery pass, and the time for which a takeover is waited for.
pub async fn let_every_record_arrive(world: &Arc<World>) {
    for _ in (0..2).filter(|_| world.weather.is_audited) {
        world.store.lock().all.iter_mut().for_each(|shard| shard.jump(Duration::from_secs(1200), true));
        sleep(Duration::from_secs(12)).await;
    }
}

/// It only lists the calls until then, since a look at one of them would do what the wakers have to.
async fn wait_for_undos(world: &Arc<World>) {
    let (deadline, mut was_quiet) = (Instant::now() + UNDONE_WITHIN, false);
    loop {
        // An undo that is not owed gets its time to show too.
        sleep(LEASE * 2).await;
        let operator = Host::pick(world).server.operator(&on_call());
        let page = operator.calls(&CallFilter::default(), None).await.expect("the faults are over");
        let owes = |call: &Call| {
            let record = world.record.lock();
            let index = record.call_with_id(call.id()).expect("its guard has run");
            record.undo_owed(index, call, &world.scripts[record.calls[index].1]).is_some()
        };
        // One listing can miss a call that is just going to the operators.
        let is_quiet = !page.items().iter().any(owes);
        if (std::mem::replace(&mut was_quiet, is_quiet) && is_quiet) || deadline < Instant::now() {
            let mut last = Vec::new();
            for call in page.items() {
                last.extend(operator.call(call.id()).await);
            }
            return world.record.lock().oversight.last_seen = last;
        }
    }
}

async fn details_of_open_calls(world: &Arc<World>) -> Vec<(usize, CallDetails)> {
    let mut all = Vec::new();
    for (index, call) in open_calls(world, &on_call()).await.unwrap_or_default() {
        let details = Host::pick(world).server.operator(&on_call()).call(call.id()).await;
        all.extend(details.map(|details| (index, details)));
    }
    all
}

fn needs_a_runner(world: &World, index: usize, details: &CallDetails) -> bool {
    let call = details.call();
    let is_approved = details.reviews().iter().any(|review| review.state() == ReviewState::Approved);
    let is_open = details.reviews().iter().any(|review| review.state() == ReviewState::Open);
    // A doubt that is not about a review waits for the client, as a question does.
    let waits_for_someone = !details.questions().is_empty() || is_open || (call.is_in_doubt() && !is_approved);
    let record = world.record.lock();
    let waits_for_someone = waits_for_someone || record.awaits_a_sender(index);
    let is_cancelled = record.events.iter().any(|(of, _, event)| *of == Some(index) && event == "TaskCancelled");
    let is_final = details.history().iter().any(|it| it.text().contains("will not be taken over"));
    let can_be_taken_over = call.state() == CallState::Interrupted && !is_final;
    call.is_task() && (call.state() == CallState::Waiting || can_be_taken_over) && !waits_for_someone && !is_cancelled
}
