//! Replicas over an encrypted store, with different keys.

use std::time::Duration;

use mrtr::store::{Encrypted, EncryptionKey, Plaintext, Store};

use crate::support::*;

fn key(digit: &str) -> EncryptionKey {
    digit.repeat(64).parse().unwrap()
}

fn client(world: &World, store: impl StoreAndBus) -> (Fleet<'_>, Client) {
    let fleet = Fleet::with_store(1, store, || world.server());
    let client = fleet.client(MODERN).with_principal(Principal::new("ada-lovelace"));
    (fleet, client)
}

#[tokio::test]
async fn the_wrong_key_claims_nothing_and_a_rotated_one_goes_on() {
    let (world, store) = (World::default(), Spy::new(MemoryStore::new()));
    let (_old, old) = client(&world, Encrypted::new(store.clone(), key("1")));
    let (_both, both) = client(&world, Encrypted::new(store.clone(), key("2")).also_read_with([key("1")]));
    let (_new, new) = client(&world, Encrypted::new(store.clone(), key("2")));
    let (_plain, plain) = client(&world, store.clone());
    let asked = old.begin("pay", none()).await;
    for stranger in [&new, &plain] {
        assert_eq!(asked.by(stranger).answer([Answer::yes()]).await.error_code(), Some(-32603));
    }
    assert_eq!(world.effects(), NOTHING);
    assert_eq!(asked.by(&both).answer([Answer::yes()]).await.text(), "paid");
    assert_lacks(store.dump().await, &["ada-lovelace", "Delete", "paid", "charge"]);
}

#[tokio::test]
async fn a_live_call_goes_on_while_encryption_is_turned_on() {
    let (world, store) = (World::default(), MemoryStore::new());
    let with = |plaintext| Encrypted::new(store.clone(), key("1")).plaintext(plaintext);
    let (_plain, plain) = client(&world, store.clone());
    let (_strict, strict) = client(&world, with(Plaintext::Refuse));
    let (_lenient, lenient) = client(&world, with(Plaintext::Read));
    let asked = plain.begin("delete", table()).await;
    assert_eq!(asked.by(&strict).answer([Answer::yes()]).await.error_code(), Some(-32603));
    for _ in 0..2 {
        assert_eq!(asked.by(&lenient).answer([Answer::yes()]).await.text(), "deleted 10");
    }
    assert_eq!(world.effects(), ["delete t"]);
}

#[tokio::test(start_paused = true)]
async fn waiting_calls_and_history_outlive_their_first_key_once_they_are_rewritten() {
    let (world, store) = (World::default(), MemoryStore::new());
    let fleet = |store: Encrypted<MemoryStore>| Fleet::with_store(1, store, || reviews(world.server()));
    let old = fleet(Encrypted::new(store.clone(), key("1")));
    ada_on(&old, MODERN).call("delete", table(), [Answer::yes()]).await.text();
    let review = at_review(&ada_on(&old, MODERN), "payout").await.review().id().to_owned();
    drop(old);
    pass(Duration::from_hours(1)).await;
    let new = fleet(Encrypted::new(store.clone(), key("2")));
    assert!(listed(&on_call(&new, 0), Default::default()).await.is_empty());

    let both = Encrypted::new(store.clone(), key("2")).also_read_with([key("1")]);
    for key in store.list("", None).await.unwrap().keys() {
        let time_left = store.time_left(key).await.unwrap();
        both.rewrite_log(key).await.unwrap();
        assert_eq!(store.time_left(key).await.unwrap(), time_left);
    }
    assert_eq!(listed(&on_call(&new, 0), Default::default()).await.len(), 2);
    assert_eq!(open_reviews(&inbox_of(&new, 0, "bea")).await[0].id(), review);
}
