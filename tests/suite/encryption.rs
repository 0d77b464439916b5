//! Replicas over an encrypted store, with different keys.

use mrtr::store::{Encrypted, EncryptionKey, Plaintext};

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
