//! Replicas that are killed while they upgrade a store.

use futures::{StreamExt, stream};

use super::{site::OldKeys, *};

const CALLS: usize = 300;
const AT_A_TIME: usize = 8;

/// In bytes a second. It draws an upgrade out, so that a kill can fall inside it.
const SLOW_LINK: f64 = 400_000.0;

/// Has an old replica store waiting calls, whose `id`s are their positions.
async fn store_calls(site: &Site) -> (Vec<Round>, OldKeys) {
    let old = site.start(Release::Old).await;
    let client = old.client();
    let asking = stream::iter(0..CALLS).map(|nth| client.begin("delete_records", id(&nth.to_string())));
    let (calls, old_keys) = (asking.buffered(AT_A_TIME).collect().await, site.old_keys().await);
    assert_eq!(old_keys.count().await, CALLS);
    (calls, old_keys)
}

/// Starts a new replica, and kills it once no more than `left` calls have their old keys, or else once it serves.
async fn kill_a_start(site: &Site, old_keys: &OldKeys, left: usize) {
    site.throttle(SLOW_LINK);
    let doomed = site.launch(Release::New, free_port(), &[]);
    tokio::select! {
        () = until(async || old_keys.count().await <= left) => {}
        () = doomed.serves() => {}
    }
    drop(doomed);
    site.throttle(f64::INFINITY);
}

on_every_site!(
    async fn every_call_outlives_killed_starts_and_runs_once_with_no_second_confirmation(site: Site) {
        let (calls, old_keys) = store_calls(&site).await;
        for left in [CALLS - 1, CALLS * 3 / 4, CALLS / 2, CALLS / 4] {
            kill_a_start(&site, &old_keys, left).await;
        }
        let (one, other) = tokio::join!(site.start(Release::New), site.start(Release::New));

        // A call that a kill left half moved could be missing from the lists, or be in them twice.
        assert_eq!(one.list("olga", "calls", &[("state", "waiting")]).await.len(), CALLS);
        let clients = [one.client(), other.client()];
        let finish = async |(nth, asked): (usize, &Round)| {
            for client in [&clients[nth % 2], &clients[1 - nth % 2]] {
                assert_eq!(asked.by(client).answer([Answer::yes()]).await.text(), "deleted 10");
            }
            assert_eq!(site.effects(&nth.to_string()), ["begin", "deleted 10"]);
        };
        stream::iter(calls.iter().enumerate()).for_each_concurrent(AT_A_TIME, finish).await;
    }
);

/// This also shows that the other tests' kills fall inside the upgrade.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_killed_start_has_moved_some_calls_and_the_next_moves_the_rest_before_it_serves() {
    let site = Site::redis().await;
    let (_, old_keys) = store_calls(&site).await;
    kill_a_start(&site, &old_keys, CALLS - 1).await;
    let left = old_keys.count().await;
    assert!(0 < left && left < CALLS, "{left} of {CALLS} calls have their old keys");
    let _new = site.start(Release::New).await;
    assert_eq!(old_keys.count().await, 0);
}
