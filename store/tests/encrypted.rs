//! What `Encrypted` hides, what it refuses, and how keys come and go.

#[path = "support/listing.rs"]
mod listing;
mod support;

use mrtr_store::{Append, Bus, Bytes, Encrypted, EncryptionKey, MemoryStore, Plaintext, Store, conformance};
use test_servers::Traces;

use self::support::{Flaw, Model};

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
    assert_eq!(store.append(log, len, entries, None).await.unwrap(), Append::Written);
}

async fn refusal(store: &impl Store, log: &str) -> String {
    let (error, with_epoch) = (store.read(log, 0).await.unwrap_err(), store.read_with_epoch(log, 0).await.unwrap_err());
    assert!(!error.is_worth_retrying() && !with_epoch.is_worth_retrying(), "{error}");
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
async fn it_forwards_listing_and_the_time_left() {
    listing::lists_and_tells_the_time_left(&encrypted(&MemoryStore::new(), 1)).await;
}

#[tokio::test]
async fn neither_contents_nor_their_equality_can_be_seen() {
    let (model, secret) = (Model::new(None), [Bytes::from("ada-lovelace")]);
    let (store, mut tap) = (Encrypted::new(model.clone(), key(1)), model.subscribe("c").await.unwrap());
    let epoch = store.read_with_epoch("k", 0).await.unwrap().1.unwrap();
    write(&store, "k", 0, &secret).await;
    let mut seen = model.read("k", 0).await.unwrap();
    store.remove("k").await.unwrap();
    assert_eq!(store.append_in(epoch, "k", 0, &secret, None).await.unwrap(), Append::Written);
    seen.extend(model.read("k", 0).await.unwrap());
    store.publish("c", secret[0].clone()).await.unwrap();
    seen.extend(tap.next().await);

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
    let stored = memory.read("k", 0).await.unwrap();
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
    assert_eq!(both.read("k", 0).await.unwrap(), ["old", "new"]);
    assert_eq!(new.read("k", 1).await.unwrap(), ["new"]);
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
            assert_eq!(writer.append(&name, len, &["\x01entry".into()], None).await.unwrap(), Append::Written);
            writer.publish(&name, "\x01message".into()).await.unwrap();
            assert_eq!(reader.read(&name, 0).await.unwrap(), vec!["\x01entry"; len as usize + 1]);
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
        (encrypted(&memory, 1).plaintext(Plaintext::ReadAndWrite), memory.read("source", 0).await.unwrap());
    write(&store, "k", 0, &lookalike).await;
    assert_eq!(store.read("k", 0).await.unwrap(), lookalike);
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
async fn a_permanent_log_moves_to_the_new_key_wherever_a_first_try_stopped() {
    for writes in 0..=4 {
        let model = Model::new(Some(Flaw::FailsAfterWrites(writes)));
        let memory = &model.memory;
        write(memory, "k", 0, &["plain".into()]).await;
        write(&encrypted(memory, 1), "k", 1, &["old".into()]).await;

        let failing = Encrypted::new(model.clone(), key(2)).also_read_with([key(1)]).plaintext(Plaintext::Read);
        assert_eq!(failing.rewrite_log("k").await.is_ok(), writes == 4);
        let sound = encrypted(memory, 2).also_read_with([key(1)]).plaintext(Plaintext::Read);
        assert_eq!(sound.rewrite_log("k").await.unwrap(), 2);
        assert_eq!(encrypted(memory, 2).read("k", 0).await.unwrap(), ["plain", "old"]);
        memory.remove("k").await.unwrap();
        assert_eq!(sound.rewrite_log("k").await.unwrap(), 0);
        assert_eq!(memory.bytes_used(), 0);
    }
}

#[tokio::test]
async fn a_write_in_the_middle_of_a_rewrite_loses_neither_side() {
    let model = Model::new(Some(Flaw::FailsAfterWrites(2)));
    let store = encrypted(&model.memory, 1);
    write(&store, "k", 0, &["before".into()]).await;
    Encrypted::new(model, key(1)).rewrite_log("k").await.unwrap_err();
    write(&store, "k", 0, &["meanwhile".into()]).await;
    assert!(store.rewrite_log("k").await.unwrap_err().to_string().contains("k:rewriting"));
    assert_eq!(store.read("k", 0).await.unwrap(), ["meanwhile"]);
    assert_eq!(store.read("k:rewriting", 0).await.unwrap(), ["before"]);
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
    assert_eq!(store.read("call:golden", 0).await.unwrap(), ["first", ""]);
    let mut subscription = store.subscribe("signals:golden").await.unwrap();
    memory.publish("signals:golden", golden[2].clone()).await.unwrap();
    assert_eq!(subscription.next().await.unwrap(), "message");

    write(&store, "new", 0, &["first".into()]).await;
    let written = &memory.read("new", 0).await.unwrap()[0];
    assert_eq!((&written[..12], written.len()), (&golden[0][..12], golden[0].len()));
}
