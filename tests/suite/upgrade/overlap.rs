//! Old and new replicas on one store at once. Either may refuse a request, but nothing runs twice and no round is torn.

use futures::future::join_all;

use super::*;

/// Sends a request until it succeeds, and gives the result's text. It may be refused meanwhile, but must not be asked
/// anything.
async fn at_last(send: impl AsyncFn() -> Round) -> String {
    let mut result = None;
    until(async || {
        let round = send().await;
        assert!(round.questions().is_empty() && round.fault().is_none(), "{round:?}");
        result = round.is_success().then(|| round.text());
        result.is_some()
    })
    .await;
    result.unwrap()
}

/// Who gets an approval.
#[derive(Clone, Copy, Debug)]
enum Order {
    OldFirst,
    NewFirst,
    AtOnce,
}

/// Several calls are raced, since either replica can win.
const ORDERS: [Order; 8] = {
    use Order::*;
    [OldFirst, NewFirst, AtOnce, AtOnce, AtOnce, AtOnce, AtOnce, AtOnce]
};

/// Gives a waiting call for each order, with its `id`.
async fn ask(replica: &Replica, when: &str) -> Vec<(String, Order, Round)> {
    let asking = ORDERS.into_iter().enumerate().map(async |(nth, order)| {
        let name = format!("{when}-{order:?}-{nth}");
        let asked = replica.client().begin("delete_records", id(&name)).await;
        (name, order, asked)
    });
    join_all(asking).await
}

on_every_site!(
    async fn an_approval_that_is_sent_to_both_releases_runs_once(site: Site) {
        let old = site.start(Release::Old).await;
        let mut calls = ask(&old, "before").await;
        let new = site.start(Release::New).await;
        calls.extend(ask(&old, "after").await);
        calls.extend(ask(&new, "new").await);

        for (name, order, asked) in &calls {
            let [to_old, to_new] = [&old, &new].map(|replica| yes(asked, replica));
            match order {
                Order::OldFirst => drop((to_old.await, to_new.await)),
                Order::NewFirst => drop((to_new.await, to_old.await)),
                Order::AtOnce => drop(tokio::join!(to_old, to_new)),
            }
            assert_eq!(at_last(async || yes(asked, &new).await).await, "deleted 10", "{name}");
            yes(asked, &old).await;
        }
        for (name, ..) in &calls {
            assert_eq!(site.effects(name), ["begin", "deleted 10"], "{name}");
        }
    }

    async fn rounds_that_run_on_an_old_replica_finish_whole_and_a_new_one_gives_their_results(site: Site) {
        // The rounds outlast the new replica's start, which waits a lease for them.
        let delay = SHORT_LEASE * 5 / 2;
        let old = site.start(Release::Old).await;
        let plain = old.client().begin("delete_records", slow("plain", delay)).await;
        let resumable = old.client().begin("checkout", slow("resumable", delay)).await;
        let running = [&plain, &resumable].map(|asked| in_background(asked, Answer::yes()));
        let task = approved(&old, "export", slow("task", delay)).await;
        for (name, effects) in [("plain", 1), ("resumable", 2), ("task", 1)] {
            site.has_effects(name, effects).await;
        }

        let new = site.start(Release::New).await;
        let results = tokio::join!(
            at_last(async || yes(&plain, &new).await),
            at_last(async || yes(&resumable, &new).await),
            at_last(async || task.by(&new.client()).poll().await),
        );
        assert_eq!(<[_; 3]>::from(results), ["deleted 10", "shipped", "exported"]);
        let replies = join_all(running).await.into_iter().map(|reply| reply.unwrap().text());
        assert_eq!(replies.collect::<Vec<_>>(), ["deleted 10", "shipped"]);
        assert_eq!(site.effects("plain"), ["begin", "deleted 10"]);
        assert_eq!(steps(&site.effects("resumable")), ["reserve", "charge", "ship"]);
        assert_eq!(site.effects("task"), ["begin", "done"]);
    }
);
