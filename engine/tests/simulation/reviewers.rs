//! People who hear of a review by its notice or in their inbox, and vote at once on different replicas. Among them
//! are the caller, an outsider, someone of another tenant, and people who vote twice.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use fastrand::Rng;
use futures::future::{join, join_all};
use mrtr::{
    Principal, ServerBuilder,
    oversight::{self, Notice, ReviewError, ReviewState},
};
use tokio::time::{Instant, sleep};

use crate::{
    World,
    clients::{PRINCIPALS, TENANT},
    faults::{Host, LEASE, REVIEW_TTL},
    inboxes,
    record::oversight::{Ballot, Fate, Review},
};

pub const GROUP: &str = "finance";

/// They call no tool, so they may review every call.
const COLLEAGUES: [&str; 4] = ["cy", "di", "ed", "flo"];

fn member(user: &str) -> Principal {
    Principal::new(user).with_client("console").with_tenant(TENANT).with_groups([GROUP])
}

pub fn colleague() -> Principal {
    member(COLLEAGUES[0])
}

/// Those who may not review this user's call. The one of another tenant has a colleague's name.
pub fn intruders(caller: &str) -> [Principal; 3] {
    let outsider = Principal::new("olga").with_tenant(TENANT).with_groups(["sales"]);
    [member(caller), outsider, member(COLLEAGUES[1]).with_tenant("rival")]
}

pub fn is_eligible(voter: &Principal, caller: &str) -> bool {
    voter.user() != caller && voter.tenant() == Some(TENANT) && voter.is_in_group(GROUP)
}

pub fn serve(server: ServerBuilder, world: &Arc<World>) -> ServerBuilder {
    let world = Arc::downgrade(world);
    server.reviews().review_ttl(REVIEW_TTL).notify(move |notice: Notice| {
        hear_of(&world.upgrade().unwrap(), notice.review_id(), Some(Instant::now()));
        async { Ok(()) }
    })
}

/// A notice can be lost with its replica.
pub async fn patrol(world: Arc<World>) {
    let is_needed = !world.weather.is_calm() && world.scripts.iter().any(|script| script.has_reviews());
    while is_needed && !world.are_faults_over.load(Relaxed) {
        sleep(LEASE * 3).await;
        let visitor = world.roll(|random| member(random.choice([COLLEAGUES[0], PRINCIPALS[0]]).unwrap()));
        let ids = inboxes::list(&world, &visitor).await.unwrap_or_default();
        ids.iter().for_each(|(id, _)| hear_of(&world, id, None));
    }
}

fn hear_of(world: &Arc<World>, id: &str, noticed: Option<Instant>) {
    let oversight = &mut world.record.lock().oversight;
    if oversight.heard_of.insert(id.into()) {
        oversight.panels_at_work += 1;
        let (world, id) = (world.clone(), id.to_owned());
        tokio::spawn(async move {
            decide(&world, &id, noticed).await;
            world.record.lock().oversight.panels_at_work -= 1;
        });
    }
}

async fn read(world: &Arc<World>, id: &str) -> Option<oversight::Review> {
    for _ in 0..3 {
        let host = Host::pick(world);
        if let Some(Ok(review)) = host.unless_killed(host.server.inbox(&colleague()).review(id)).await {
            return Some(review);
        }
    }
    None
}

async fn decide(world: &Arc<World>, id: &str, noticed: Option<Instant>) {
    let Some(shown) = read(world, id).await else { return };
    let words: Vec<_> = shown.question().split(' ').collect();
    let review = Review {
        id: id.into(),
        question: words[0].into(),
        fact: words[1].parse().unwrap(),
        call: words[2].parse().unwrap(),
        quorum: shown.quorum() as u8,
        message: shown.message().into(),
        noticed,
        ballots: Vec::new(),
    };
    let index = {
        let reviews = &mut world.record.lock().oversight.reviews;
        reviews.push(review);
        reviews.len() - 1
    };
    world.change_while_someone_reads(shown.tool().parse().unwrap());
    let votes = world.roll(|random| plan_votes(random, &shown));
    let searching = async {
        if world.chance(0.4) {
            inboxes::search(world, &shown).await;
        }
    };
    join(searching, join_all(votes.into_iter().map(|vote| cast(world, index, &shown, vote)))).await;
}

struct Vote {
    voter: Principal,
    approves: bool,
    delay: Duration,
}

fn plan_votes(random: &mut Rng, review: &oversight::Review) -> Vec<Vote> {
    let (caller, quorum) = (review.caller().user(), review.quorum() as usize);
    // One caller may review the other's calls.
    let mut voters: Vec<_> =
        COLLEAGUES.iter().chain(&PRINCIPALS).filter(|user| **user != caller).map(|user| member(user)).collect();
    random.shuffle(&mut voters);
    voters.truncate(match random.u8(..16) {
        0 => quorum - 1,
        1..5 => quorum + 1,
        _ => quorum,
    });
    let twice = voters.first().filter(|_| random.u8(..4) == 0).map(|voter| voter.clone().with_client("phone"));
    voters.extend(twice);
    voters.extend(intruders(caller).into_iter().filter(|_| random.u8(..6) == 0));
    let rejecter = (random.u8(..7) == 0).then(|| random.usize(..quorum));
    let ttl = REVIEW_TTL.as_millis() as u64;
    let (start, spread) = match random.u8(..20) {
        0 => (ttl - 150, 200),
        1 => (0, ttl + 3000),
        2..6 => (0, 3000),
        _ => (random.u64(..500), 30),
    };
    let vote = |(nth, voter)| Vote {
        voter,
        approves: Some(nth) != rejecter,
        delay: Duration::from_millis(start + random.u64(..spread)),
    };
    voters.into_iter().enumerate().map(vote).collect()
}

/// A voter whose vote may have been lost tries again.
async fn cast(world: &Arc<World>, index: usize, review: &oversight::Review, Vote { voter, approves, delay }: Vote) {
    sleep(delay).await;
    let is_eligible = is_eligible(&voter, review.caller().user());
    for _ in 0..3 {
        let nth = {
            let mut record = world.record.lock();
            let (voter, sent, sent_at, fate) = (voter.clone(), record.tick(), Instant::now(), Fate::Uncertain);
            let ballots = &mut record.oversight.reviews[index].ballots;
            ballots.push(Ballot {
                voter,
                is_eligible,
                approves,
                sent,
                sent_at,
                answered: None,
                answered_at: None,
                fate,
            });
            ballots.len() - 1
        };
        let host = Host::pick(world);
        let before = world.store.lock().latest();
        let inbox = host.server.inbox(&voter);
        let voting =
            async { if approves { inbox.approve(review.id()).await } else { inbox.reject(review.id(), "No").await } };
        let fate = match host.unless_killed(voting).await {
            Some(Ok(review)) => Fate::Counted(review.state()),
            None | Some(Err(ReviewError::Store(_))) => continue,
            Some(Err(ReviewError::Closed(state))) => Fate::Closed(state),
            Some(Err(ReviewError::AlreadyVoted)) => Fate::AlreadyVoted,
            Some(Err(ReviewError::OwnCall)) => Fate::OwnCall,
            Some(Err(ReviewError::Forbidden)) => Fate::Forbidden,
            Some(Err(ReviewError::Unknown)) => Fate::Unknown,
            Some(Err(other)) => unreachable!("a vote got {other:?}"),
        };
        let mut record = world.record.lock();
        let now = record.tick();
        let ballot = &mut record.oversight.reviews[index].ballots[nth];
        (ballot.fate, ballot.answered, ballot.answered_at) = (fate, Some(now), Some(Instant::now()));
        drop(record);
        if fate == Fate::Counted(ReviewState::Rejected) {
            world.maybe_go_back_to(before);
        }
        return;
    }
}
