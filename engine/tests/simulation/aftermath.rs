//! What must come right once the clients have left and the faults are over. Nothing here polls a task.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use mrtr::oversight::{CallDetails, CallState, ReviewState};
use tokio::time::{Instant, sleep};

use crate::{
    REPLICAS, World,
    faults::{Host, LEASE},
    inboxes,
    operators::{on_call, open_calls},
};

/// The design allows a minute. Here a task expires in that time, which would hide one that was never taken up.
const TAKEN_UP_WITHIN: Duration = Duration::from_secs(30);

pub async fn run(world: &Arc<World>) {
    // The last fault leaves whatever was running to the sweeps of new replicas.
    if world.weather.kill > 0.0 {
        world.hosts.lock().iter().for_each(|host| host.kill());
    }
    world.are_faults_over.store(true, Relaxed);
    world.store.lock().end_split();
    if !world.scripts.iter().any(|script| script.has_reviews() || script.is_unattended) {
        return;
    }
    // Since when each unattended call has needed a runner, and had none.
    let mut neglected = BTreeMap::new();
    for pass in 0.. {
        // A replica that was shutting down may only now have stopped, and one that has not started does not sweep.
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
        let recovered = before.keys().filter(|call| !neglected.contains_key(*call)).count();
        world.record.lock().oversight.recoveries += recovered;
        if let Some((call, _)) = neglected.iter().find(|(_, since)| since.elapsed() > TAKEN_UP_WITHIN) {
            let wrong = format!("with the faults over, nobody took up the unattended call {call}");
            return world.record.lock().wrongs.push(wrong);
        }
        if is_at_rest && neglected.is_empty() {
            return;
        }
        sleep(LEASE).await;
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
    let is_cancelled = record.events.iter().any(|(of, _, event)| *of == Some(index) && event == "TaskCancelled");
    call.is_task()
        && matches!(call.state(), CallState::Waiting | CallState::Interrupted)
        && !waits_for_someone
        && !is_cancelled
}
