use std::sync::Arc;

use mrtr::oversight::Notice;
use parking_lot::Mutex;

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
