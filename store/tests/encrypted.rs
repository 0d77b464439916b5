//! What `Encrypted` hides, what it refuses, and how keys come and go.

#[path = "support/listing.rs"]
mod listing;
mod support;

use std::time::Duration;

use mrtr_store::{
    Bus, Bytes, Card, Encrypted, EncryptionKey, MemoryStore, Plaintext, Search, Store, Write, conformance,
};
use test_servers::{Logs, Traces};

use self::support::Model;

/// Two entries and a message, encrypted by libsodium as docs/format.md describes. Never rewrite
/// this file. Later versions must open what it holds.
const GOLDEN: &str = include_str!("golden/encrypted-1.txt");

fn key(number: u8) -> EncryptionKey {
    [number; 32].into()
}

fn encrypted(memory: &MemoryStore, number: u8) -> Encrypted<MemoryStore> {
    Encrypted::new(memory.clone(), key(number))
}

async fn write(store: &impl Store, log: &str, len: u64, entries: &[Bytes]) {
    assert!(store.append(log, len, entries, None).await.unwrap());
}

async fn put_card(store: &impl Store, key: &str, value: impl Into<Bytes>) {
    let write = Write::replace(None, [], None).with_card(Card::new(value, None).label("l", 0));
    assert!(store.write(key, &write).await.unwrap().0.is_written());
}

async fn card_of(store: &impl Store, key: &str) -> Bytes {
    store.read(key, 0).await.unwrap().card().unwrap().value().clone()
}

async fn refusal(store: &impl Store, log: &str) -> String {
    let error = store.read(log, 0).await.unwrap_err();
    assert!(!error.is_worth_retrying(), "{error}");
    error.to_string()
}

#[tokio::test(start_paused = true)]
async fn it_conforms_whichever_kind_it_writes_and_forwards_the_epoch() {
    for plaintext in [Plaintext::Refuse, Plaintext::ReadAndWrite] {
        let model = Model::new(None);
        let [one, other] =
            [model.clone(), model.other_handle()].map(|inner| Encrypted::new(inner, key(1)).plaintext(plaintext));
        conformance::check_store(&one).await;
        conformance::check_bus(&one).await;
        conformance::check_shared_store(&one, &other).await;
        conformance::check_shared_bus(&one, &other).await;
        conformance::check_forgetting(&one, async || model.forget()).await;
    }
}

#[tokio::test]
async fn it_forwards_listing() {
    listing::lists_each_key_once(&encrypted(&MemoryStore::new(), 1)).await;
}

#[tokio::test]
async fn neither_contents_nor_their_equality_can_be_seen() {
    let (model, secret) = (Model::new(None), [Bytes::from("ada-lovelace")]);
    let (store, mut tap) = (Encrypted::new(model.clone(), key(1)), model.subscribe("c").await.unwrap());
    let epoch = store.entries_and_epoch("k").await.unwrap().1.unwrap();
    write(&store, "k", 0, &secret).await;
    let mut seen = model.entries("k", 0).await.unwrap();
    store.remove("k").await.unwrap();
    assert!(store.append_in(epoch, "k", 0, &secret).await.unwrap().is_written());
    seen.extend(model.entries("k", 0).await.unwrap());
    store.publish("c", secret[0].clone()).await.unwrap();
    seen.extend(tap.next().await);
    put_card(&store, "0:k", secret[0].clone()).await;
    seen.push(card_of(&model, "0:k").await);

    assert_ne!(seen[0], seen[1]);
    for stored in seen {
        assert_eq!(stored.len(), secret[0].len() + 52);
        assert!(!String::from_utf8_lossy(&stored).contains("lovelace"));
    }
}

#[tokio::test]
async fn an_entry_that_was_moved_or_altered_fails_the_read() {
    let memory = MemoryStore::new();
    let (store, mut tap) = (encrypted(&memory, 1), memory.subscribe("k").await.unwrap());
    write(&store, "k", 0, &["a".into(), "b".into()]).await;
    store.publish("k", "a".into()).await.unwrap();
    let stored = memory.entries("k", 0).await.unwrap();
    let instead = async |log, entry: Bytes| {
        memory.remove(log).await.unwrap();
        write(&memory, log, 0, &[entry]).await;
        refusal(&store, log).await
    };

    assert!(instead("other", stored[0].clone()).await.contains(r#"entry 0 of the log "other" cannot be decrypted"#));
    assert!(instead("k", stored[1].clone()).await.contains("moved"));
    assert!(instead("k", tap.next().await.unwrap()).await.contains("moved"));
    for index in 0..stored[0].len() {
        let mut altered = stored[0].to_vec();
        altered[index] ^= 2;
        let reason = match index {
            0..7 => "not encrypted",
            7 => "format 3",
            8..12 => "a key that this replica does not have",
            _ => "altered",
        };
        assert!(instead("k", altered.into()).await.contains(reason));
        instead("k", stored[0].slice(..index)).await;
    }
}

#[tokio::test]
async fn the_first_key_writes_and_all_of_them_read() {
    let memory = MemoryStore::new();
    let (old, new, both) =
        (encrypted(&memory, 1), encrypted(&memory, 2), encrypted(&memory, 2).also_read_with([key(1)]));
    write(&old, "k", 0, &["old".into()]).await;
    write(&both, "k", 1, &["new".into()]).await;
    assert_eq!(both.entries("k", 0).await.unwrap(), ["old", "new"]);
    assert_eq!(new.entries("k", 1).await.unwrap(), ["new"]);
    assert!(refusal(&old, "k").await.contains("entry 1"));

    let lacking = refusal(&new.plaintext(Plaintext::Read), "k").await;
    let id = lacking.split_once("(id ").unwrap().1.trim_end_matches(')');
    assert!(format!("{:?}", key(1)).contains(id), "{lacking}");
}

#[tokio::test]
async fn replicas_one_step_apart_work_together_while_encryption_is_turned_on() {
    trait Replica: Store + Bus {}
    impl<T: Store + Bus> Replica for T {}

    let memory = MemoryStore::new();
    let at = |plaintext| encrypted(&memory, 1).plaintext(plaintext);
    let steps: [&dyn Replica; 4] =
        [&memory, &at(Plaintext::ReadAndWrite), &at(Plaintext::Read), &encrypted(&memory, 1)];
    for (step, pair) in steps.windows(2).enumerate() {
        let name = step.to_string();
        for (writer, reader, len) in [(pair[0], pair[1], 0), (pair[1], pair[0], 1)] {
            let mut subscription = reader.subscribe(&name).await.unwrap();
            assert!(writer.append(&name, len, &["\x01entry".into()], None).await.unwrap());
            writer.publish(&name, "\x01message".into()).await.unwrap();
            assert_eq!(reader.entries(&name, 0).await.unwrap(), vec!["\x01entry"; len as usize + 1]);
            assert_eq!(subscription.next().await.unwrap(), "\x01message");
        }
    }
    assert!(refusal(&encrypted(&memory, 1), "0").await.contains("Plaintext::Read"));
}

#[tokio::test]
async fn plain_bytes_that_look_encrypted_come_back_as_they_were() {
    let memory = MemoryStore::new();
    write(&encrypted(&memory, 1), "source", 0, &["e".into()]).await;
    let (store, lookalike) =
        (encrypted(&memory, 1).plaintext(Plaintext::ReadAndWrite), memory.entries("source", 0).await.unwrap());
    write(&store, "k", 0, &lookalike).await;
    assert_eq!(store.entries("k", 0).await.unwrap(), lookalike);
}

#[tokio::test]
async fn an_unreadable_message_is_a_gap_that_the_next_subscription_does_not_meet() {
    let (memory, traces) = (MemoryStore::new(), Traces::capture());
    let (store, mut tap) = (encrypted(&memory, 1), memory.subscribe("elsewhere").await.unwrap());
    store.publish("elsewhere", "m".into()).await.unwrap();
    encrypted(&memory, 2).publish("elsewhere", "m".into()).await.unwrap();
    for (message, reason) in
        [(tap.next().await, "moved"), (tap.next().await, "does not have"), (Some("m".into()), "not encrypted")]
    {
        let mut subscription = store.subscribe("c").await.unwrap();
        store.publish("c", "before".into()).await.unwrap();
        memory.publish("c", message.unwrap()).await.unwrap();
        store.publish("c", "after".into()).await.unwrap();
        assert_eq!((subscription.next().await, subscription.next().await), (Some("before".into()), None));
        assert!(traces.text().contains(reason));
    }
}

#[tokio::test]
async fn a_card_that_cannot_be_read_is_reported_and_hides_no_other() {
    let memory = MemoryStore::new();
    let store = encrypted(&memory, 1);
    put_card(&store, "0:sound", "card").await;
    put_card(&memory, "1:moved", card_of(&memory, "0:sound").await).await;
    put_card(&encrypted(&memory, 2), "2:other key", "card").await;
    put_card(&memory, "3:plain", "card").await;
    write(&store, "4:an entry", 0, &["card".into()]).await;
    put_card(&memory, "4:an entry", memory.entries("4:an entry", 0).await.unwrap().remove(0)).await;

    let found = store.find(&Search::new("l")).await.unwrap();
    assert_eq!((found.hits()[0].card().unwrap(), found.hits().len(), found.total()), (&"card".into(), 5, 5));
    for (hit, reason) in found.hits()[1..].iter().zip(["moved from", "does not have", "not encrypted", "moved from"]) {
        assert!(hit.card().unwrap_err().to_string().contains(reason), "{hit:?}");
        assert!(refusal(&store, hit.key()).await.contains(reason));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rewrite_moves_a_log_and_its_card_to_the_new_key_and_changes_nothing_else() {
    let (memory, minutes) = (MemoryStore::new(), |count: u64| Some(Duration::from_secs(count * 60)));
    write(&memory, "0:k", 0, &["plain".into()]).await;
    let card = |ttl| Card::new("card", ttl).label("l", 7);
    let old = Write::append_at(1, ["old".into()], minutes(2)).with_card(card(minutes(9)));
    assert!(encrypted(&memory, 1).write("0:k", &old).await.unwrap().0.is_written());
    write(&encrypted(&memory, 1), "permanent", 0, &["p".into()]).await;
    tokio::time::sleep(Duration::from_secs(60)).await;

    let both = encrypted(&memory, 2).also_read_with([key(1)]).plaintext(Plaintext::Read);
    for (key, len) in [("0:k", 2), ("permanent", 1), ("absent", 0)] {
        assert_eq!(both.rewrite_log(key).await.unwrap(), len);
    }
    let new = encrypted(&memory, 2);
    let record = new.read("0:k", 0).await.unwrap();
    assert_eq!(record.entries(), ["plain", "old"]);
    assert_eq!((record.log_ttl(), record.card()), (minutes(1), Some(&card(minutes(8)))));
    assert_eq!(new.time_left("permanent").await.unwrap(), None);
    assert_eq!(listing::listed(&memory, "", None).await, ["0:k", "permanent"].map(String::from).into());
}

#[tokio::test]
async fn appends_that_race_with_rewrites_are_all_kept() {
    let store = Encrypted::new(Model::new(None), key(1));
    let appending = async {
        for len in 0..10 {
            write(&store, "k", len, &[len.to_string().into()]).await;
        }
    };
    let rewriting = async {
        for _ in 0..10 {
            store.rewrite_log("k").await.unwrap();
        }
    };
    tokio::join!(appending, rewriting);
    assert_eq!(store.entries("k", 0).await.unwrap(), Vec::from_iter((0..10).map(|len| len.to_string())));
}

#[test]
fn a_key_is_64_hex_digits_and_is_never_shown() {
    let digits = "c0ffee".repeat(11);
    let parsed: EncryptionKey = digits[..64].parse().unwrap();
    let loosely: EncryptionKey = format!(" {}\n", digits[..64].to_uppercase()).parse().unwrap();
    assert_eq!(format!("{parsed:?}"), format!("{loosely:?}"));
    let shown = format!("{:?}", Encrypted::new(MemoryStore::new(), parsed));
    assert!(!shown.contains("c0ffee") && !shown.contains("192"), "{shown}");

    let odd = format!("{}é", &digits[..62]);
    for (text, reason) in [("", "has 0"), (&digits[..63], "has 63"), (&digits, "has 66"), (&odd, "character 63")] {
        let error = text.parse::<EncryptionKey>().unwrap_err();
        assert!(error.to_string().contains(reason) && !format!("{error} {error:?}").contains("c0ffee"), "{error}");
    }
}

#[tokio::test]
async fn format_1_opens_and_is_what_is_written() {
    let golden: Vec<Bytes> = GOLDEN.lines().map(|line| hex::decode(line).unwrap().into()).collect();
    let memory = MemoryStore::new();
    let store = Encrypted::new(memory.clone(), std::array::from_fn(|index| index as u8).into());
    write(&memory, "call:golden", 0, &golden[..2]).await;
    assert_eq!(store.entries("call:golden", 0).await.unwrap(), ["first", ""]);
    let mut subscription = store.subscribe("signals:golden").await.unwrap();
    memory.publish("signals:golden", golden[2].clone()).await.unwrap();
    assert_eq!(subscription.next().await.unwrap(), "message");

    write(&store, "new", 0, &["first".into()]).await;
    let written = &memory.entries("new", 0).await.unwrap()[0];
    assert_eq!((&written[..12], written.len()), (&golden[0][..12], golden[0].len()));
}

/// The card was encrypted by libsodium, as docs/format.md describes. Never rewrite its file.
#[tokio::test]
async fn a_card_of_format_2_opens() {
    let memory = MemoryStore::new();
    put_card(&memory, "0:golden", hex::decode(include_str!("golden/encrypted-2.txt").trim()).unwrap()).await;
    let store = Encrypted::new(memory, std::array::from_fn(|index| index as u8).into());
    assert_eq!(card_of(&store, "0:golden").await, "card");
}
