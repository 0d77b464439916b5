use std::{collections::HashSet, future::ready, sync::Arc};

use mrtr::oversight::{Notice, RetryAfter};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::*;

#[tokio::test(start_paused = true)]
async fn each_new_review_has_one_notice_which_is_retried_and_holds_nothing_up() {
    let (backend, tries) = (Backend::memory(), Arc::new(Mutex::new(Vec::new())));
    let fleet = backend.fleet(|server| {
        let tries = tries.clone();
        reviews(server).notify(move |notice: Notice| {
            tries.lock().push(notice);
            let count = tries.lock().len();
            async move {
                match count {
                    1 => std::future::pending().await,
                    2 => panic!("a broken notifier"),
                    3 => Err("it is down".into()),
                    _ => Ok(()),
                }
            }
        })
    });
    let client = ada_on(&fleet, MODERN);
    let task = client.begin("payout", json!({"table": "secret"})).await;
    client.begin("payout", json!({"table": "secret"})).await;
    assert_eq!(tries.lock().len(), 1);
    sleep(HOUR).await;
    assert!(tries.lock().len() == 4 && tries.lock().iter().all(|notice| notice.review_id() == task.review().id()));
    let notice = tries.lock()[0].clone();
    assert_eq!(
        (notice.tool(), notice.caller().user(), notice.group(), notice.quorum()),
        ("payout", "ada", "finance", 2)
    );
    assert_lacks(format!("{notice:?}"), &["secret", "Pay"]);

    backend.world.set_rows(5000);
    let again = task.answer([both()]).await;
    until(async || tries.lock().len() == 5).await;
    assert_eq!(tries.lock()[4].review_id(), again.review().id());
}

#[tokio::test(start_paused = true)]
async fn a_review_whose_notice_is_never_delivered_is_in_the_inbox() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| reviews(server).notify(|_: Notice| async { Err("it is down".into()) }));
    let task = at_review(&ada_on(&fleet, MODERN), "payout").await;
    sleep(HOUR).await;
    assert_eq!(open_reviews(&inbox_of(&fleet, 1, "bea")).await[0].id(), task.review().id());
    assert_eq!(backend.world.effects(), NOTHING);
    assert_eq!(task.finish([both()]).await.text(), "paid by bea cal");
}

type Got = Arc<Mutex<Vec<String>>>;

async fn flood(fleet: &Fleet<'_>, user: &str, reviews: usize) {
    let client = fleet.client(MODERN).with_tasks().with_principal(Principal::new(user)).on(0);
    for number in 0..reviews {
        client.begin("payout", json!({"table": number.to_string()})).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_receiver_gets_sixteen_at_once_from_each_principal_in_turn_and_none_twice() {
    let (backend, begun) = (Backend::memory(), Got::default());
    let fleet = Fleet::with_store(1, backend.store.clone(), || {
        let begun = begun.clone();
        reviews(backend.world.server()).notify(move |notice: Notice| {
            begun.lock().push(notice.caller().user().into());
            async {
                sleep(Duration::from_secs(9)).await;
                Ok(())
            }
        })
    });
    flood(&fleet, "eve", 200).await;
    flood(&fleet, "ada", 1).await;
    sleep(Duration::from_secs(1)).await;
    assert_eq!(begun.lock().len(), 16);
    sleep(HOUR).await;
    let begun = begun.lock();
    assert!(begun[16..32].contains(&"ada".into()) && begun.len() == 201, "{begun:?}");
}

#[tokio::test(start_paused = true)]
async fn under_a_rate_limit_each_pause_is_kept_and_no_notice_is_lost() {
    let (backend, taken) = (Backend::memory(), Got::default());
    let (free_at, early) = (Arc::new(Mutex::new((Instant::now(), false))), Got::default());
    let fleet = Fleet::with_store(1, backend.store.clone(), || {
        let (taken, free_at, early) = (taken.clone(), free_at.clone(), early.clone());
        reviews(backend.world.server()).notify(move |notice: Notice| {
            let (free_at, has_asked) = &mut *free_at.lock();
            ready(if Instant::now() < *free_at {
                early.lock().extend(std::mem::replace(has_asked, true).then(String::new));
                Err(RetryAfter::new(*free_at - Instant::now()).into())
            } else {
                (*free_at, *has_asked) = (Instant::now() + Duration::from_secs(30), false);
                taken.lock().push(notice.review_id().into());
                Ok(())
            })
        })
    });
    flood(&fleet, "eve", 60).await;
    sleep(Duration::from_secs(35 * 60)).await;
    let taken = taken.lock();
    assert_eq!((taken.len(), HashSet::<&String>::from_iter(&*taken).len(), early.lock().len()), (60, 60, 0));
}

#[tokio::test(start_paused = true)]
async fn notices_that_failed_together_come_back_apart_and_from_another_replica_and_end_after_a_day() {
    let (backend, tries) = (Backend::memory(), Arc::new(Mutex::new(Vec::new())));
    let fleet = backend.fleet(|server| {
        let tries = tries.clone();
        reviews(server).review_ttl(100 * HOUR).notify(move |_: Notice| {
            tries.lock().push(Instant::now());
            ready(Err("it is down".into()))
        })
    });
    fleet.server(1).start().await.unwrap();
    flood(&fleet, "eve", 8).await;
    sleep(Duration::from_millis(1)).await;
    fleet.kill(0);
    sleep(Duration::from_secs(150)).await;
    assert_eq!(tries.lock().len(), 8 * 5);
    assert!(HashSet::<&Instant>::from_iter(&tries.lock()[8 * 4..]).len() > 4);
    for _ in 0..120 {
        pass(HOUR / 2).await;
    }
    assert_eq!(tries.lock().len(), 8 * 101);
}
