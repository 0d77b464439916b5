//! An open review is in the inbox of whoever may vote on it, and in nobody else's.

use std::sync::Arc;

use mrtr::{
    Principal,
    oversight::{Review, ReviewState},
};

use crate::{
    World,
    faults::Host,
    reviewers::{colleague, intruders, is_eligible},
};

/// Each review's id and message. `None` if the inbox could not be read. It notes whatever should not be there.
pub async fn list(world: &Arc<World>, visitor: &Principal) -> Option<Vec<(String, String)>> {
    let host = Host::pick(world);
    let page = host.unless_killed(host.server.inbox(visitor).list(None)).await?.ok()?;
    assert!(page.next().is_none(), "no seed has reviews enough for a second page");
    if let Some(review) = page.items().iter().find(|review| !is_eligible(visitor, review.caller().user())) {
        world.record.lock().wrongs.push(format!("{:?} was in the inbox of {visitor:?}", review.message()));
    }
    let reviews = page.items().iter().map(|review| (review.id().into(), review.message().into()));
    (!page.is_partial()).then(|| reviews.collect())
}

/// For a review that has just been seen open.
pub async fn search(world: &Arc<World>, review: &Review) {
    let epoch = world.store.lock().agreed_epoch();
    if read(world, review.id()).await != Some(ReviewState::Open) {
        return;
    }
    let Some(inbox) = list(world, &colleague()).await else { return };
    // It was open throughout only if it still is, and all three looks were at one history.
    let is_open = read(world, review.id()).await == Some(ReviewState::Open);
    if is_open && epoch.is_some() && epoch == world.store.lock().agreed_epoch() {
        let mut record = world.record.lock();
        record.oversight.inboxes_searched += 1;
        if inbox.iter().all(|(id, _)| id != review.id()) {
            record.wrongs.push(format!("the open review {} was not in its reviewer's inbox", review.id()));
        }
    }
    let intruder = world.roll(|random| random.choice(intruders(review.caller().user())).unwrap());
    list(world, &intruder).await;
}

async fn read(world: &Arc<World>, id: &str) -> Option<ReviewState> {
    let host = Host::pick(world);
    Some(host.unless_killed(host.server.inbox(&colleague()).review(id)).await?.ok()?.state())
}
