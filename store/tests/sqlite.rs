//! The SQLite store on real files, shared between real processes.

#[path = "support/golden.rs"]
mod golden;
#[path = "support/listing.rs"]
mod listing;

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use futures::{FutureExt, future::join_all};
use mrtr_store::{Bus, Bytes, SqliteStore, Store, Subscription, conformance};
use rusqlite::Connection;
use tempfile::TempDir;
use test_servers::{Logs, until};
use tokio::time::timeout;

const LONG: Option<Duration> = Some(Duration::from_secs(600));
/// Never rewrite this file. Later versions must open what it holds.
const GOLDEN: &str = include_str!("golden/sqlite-1.sql");

fn new_path() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("calls.db");
    (folder, path)
}

async fn open(path: &Path) -> SqliteStore {
    SqliteStore::open(path).await.unwrap()
}

async fn write(store: &SqliteStore, key: &str, len: u64, entry: &'static str) {
    assert!(store.append(key, len, &[entry.into()], LONG).await.unwrap());
}

async fn next(subscription: &mut Subscription) -> Option<Bytes> {
    timeout(Duration::from_secs(30), subscription.next()).await.expect("neither a message nor an end")
}

fn sql(path: &Path, statements: &str) -> Connection {
    let connection = Connection::open(path).unwrap();
    connection.execute_batch(statements).unwrap();
    connection
}

#[tokio::test]
async fn it_conforms() {
    let (_folder, path) = new_path();
    let (one, other) = tokio::join!(open(&path), open(&path));
    conformance::check_store(&one).await;
    conformance::check_bus(&one).await;
    conformance::check_shared_store(&one, &other).await;
    conformance::check_shared_bus(&one, &other).await;
}

#[tokio::test]
async fn its_epoch_outlasts_a_restart_and_is_not_that_of_a_backup() {
    let (folder, path) = new_path();
    let epoch_at = async |path: &Path| open(path).await.entries_and_epoch("k").await.unwrap().1.unwrap();
    let (first, backup) = (epoch_at(&path).await, folder.path().join("backup.db"));
    assert_eq!(epoch_at(&path).await, first);
    sql(&path, &format!("VACUUM INTO '{}'", backup.display()));
    assert_ne!(epoch_at(&backup).await, first);
}

#[tokio::test]
async fn it_lists_each_key_once() {
    let (_folder, path) = new_path();
    let store = open(&path).await;
    listing::lists_each_key_once(&store).await;
    let keys = listing::fill(&store, "nul\0", 150).await;
    write(&store, "nul", 0, "e").await;
    assert_eq!(listing::listed(&store, "nul\0", None).await, keys);
}

#[tokio::test]
async fn a_page_of_expired_logs_is_empty_and_the_listing_goes_on() {
    let (_folder, path) = new_path();
    let store = open(&path).await;
    listing::fill(&store, "a", 150).await;
    write(&store, "b", 0, "e").await;
    // The trigger keeps the sweeper from deleting them.
    sql(
        &path,
        "CREATE TRIGGER kept BEFORE DELETE ON logs BEGIN SELECT RAISE(IGNORE); END;
        UPDATE logs SET expires_at = 1 WHERE key < 'b'",
    );
    let page = store.list("", None).await.unwrap();
    assert!(page.keys().is_empty() && page.next().is_some());
    assert_eq!(listing::listed(&store, "", page.next()).await, ["b".into()].into());
}

/// This test program again, running one test, which finds the file's path in `SHARED_FILE`.
struct Worker(Child);

impl Worker {
    fn start(test: &str, path: &Path) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", test, "--nocapture"]).env("SHARED_FILE", path);
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// In a worker, waits for the word to start, which is the end of its input.
    fn path() -> Option<PathBuf> {
        let path = std::env::var_os("SHARED_FILE")?;
        std::io::read_to_string(std::io::stdin()).unwrap();
        Some(path.into())
    }

    fn go(&mut self) {
        self.0.stdin.take();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[tokio::test]
async fn processes_that_create_or_upgrade_the_file_at_once_share_it() {
    const EACH: usize = 20;
    if let Some(path) = Worker::path() {
        let (store, mut written) = (open(&path).await, 0);
        while written < EACH {
            let len = store.entries("k", 0).await.unwrap().len();
            let entry = [format!("{len}").into()];
            written += usize::from(store.append("k", len as u64, &entry, LONG).await.unwrap());
        }
        return;
    }
    for is_old in [false, true, false, true] {
        let (_folder, path) = new_path();
        let old_process = is_old.then(|| sql(&path, &format!("{GOLDEN} PRAGMA journal_mode = wal")));
        let mut workers =
            [(); 6].map(|()| Worker::start("processes_that_create_or_upgrade_the_file_at_once_share_it", &path));
        workers.iter_mut().for_each(Worker::go);
        assert!(workers.iter_mut().all(|worker| worker.0.wait().unwrap().success()));
        let expected: Vec<_> = (0..workers.len() * EACH).map(|position| position.to_string()).collect();
        assert_eq!(open(&path).await.entries("k", 0).await.unwrap(), expected);
        if let Some(connection) = old_process {
            let append = "UPDATE logs SET len = 2 WHERE id = 2; INSERT INTO entries VALUES (2, 1, x'71')";
            connection.execute_batch(append).unwrap();
            assert_eq!(open(&path).await.entries("permanent", 0).await.unwrap(), ["p", "q"]);
        }
    }
}

#[tokio::test]
async fn a_process_that_is_killed_was_heard_and_leaves_what_it_acknowledged() {
    if let Some(path) = Worker::path() {
        let store = open(&path).await;
        for len in (0..100_000).step_by(2) {
            assert!(store.append("k", len, &["a".into(), "b".into()], LONG).await.unwrap());
            println!("acknowledged");
            store.publish("c", len.to_string().into()).await.unwrap();
        }
        return;
    }
    let (_folder, path) = new_path();
    let store = open(&path).await;
    let mut subscription = store.subscribe("c").await.unwrap();
    let mut worker = Worker::start("a_process_that_is_killed_was_heard_and_leaves_what_it_acknowledged", &path);
    worker.go();
    for len in (0..20).step_by(2) {
        assert_eq!(next(&mut subscription).await.unwrap(), len.to_string());
    }
    let said = BufReader::new(worker.0.stdout.take().unwrap());
    drop(worker);
    let acknowledged = said.lines().filter(|line| line.as_ref().unwrap().ends_with("acknowledged")).count();
    let len = store.entries("k", 0).await.unwrap().len();
    assert!([acknowledged * 2, acknowledged * 2 + 2].contains(&len), "{len} entries from {acknowledged} appends");
    write(&store, "k", len as u64, "not locked").await;
}

#[tokio::test]
async fn its_files_are_private() {
    let (folder, path) = new_path();
    let store = open(&path).await;
    write(&store, "k", 0, "e").await;
    let modes =
        fs::read_dir(&folder).unwrap().map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600; 3]);
}

#[tokio::test]
async fn a_file_that_is_not_ours_or_is_newer_is_left_as_it_is() {
    let newer = format!("{GOLDEN} PRAGMA user_version = 3");
    for (statements, bytes, reason) in [
        ("", "x", "not a store"),
        ("", "some notes\n", "not a store"),
        ("CREATE TABLE logs (line)", "", "not a store"),
        ("PRAGMA journal_mode = wal; CREATE TABLE orders (id)", "", "not a store"),
        ("PRAGMA application_id = 7", "", "not a store"),
        (&newer, "", "schema 3"),
    ] {
        let (folder, path) = new_path();
        fs::write(&path, bytes).unwrap();
        drop(sql(&path, statements));
        let before = fs::read(&path).unwrap();
        let refusal = SqliteStore::open(&path).await.unwrap_err();
        assert!(refusal.to_string().contains(reason) && refusal.to_string().contains("calls.db"), "{refusal}");
        assert!(!refusal.is_worth_retrying());
        assert!(fs::read(&path).unwrap() == before);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}

#[tokio::test]
async fn a_path_that_cannot_be_a_store_is_refused() {
    let (folder, path) = new_path();
    for (path, reason) in [
        (&*path.join("below.db"), "No such file"),
        (folder.path(), "not a regular file"),
        (Path::new(""), "needs a file's path"),
        (Path::new(":memory:"), "MemoryStore"),
    ] {
        let refusal = SqliteStore::open(path).await.unwrap_err();
        assert!(refusal.to_string().contains(reason), "{refusal}");
    }
}

#[tokio::test]
async fn schema_1_opens_whole_and_becomes_what_is_created() {
    let ((_one, old), (_other, new)) = (new_path(), new_path());
    drop(sql(&old, GOLDEN));
    let store = open(&old).await;
    assert_eq!(store.entries("live", 0).await.unwrap(), [Bytes::from_static(b"\x01\x00\xff"), Bytes::new()]);
    assert_eq!(store.entries("permanent", 0).await.unwrap(), ["p"]);
    assert!(store.entries("expired", 0).await.unwrap().is_empty());
    write(&store, "live", 2, "new").await;

    let _created = open(&new).await;
    let layout = |path| -> String {
        sql(path, "")
            .query_row("SELECT group_concat(sql ORDER BY name) FROM sqlite_schema", [], |row| row.get(0))
            .unwrap()
    };
    assert_eq!(layout(&new), layout(&old));
}

#[tokio::test]
async fn schema_2_opens() {
    let (_folder, path) = new_path();
    let store = open(&path).await;
    sql(&path, include_str!("golden/sqlite-2.sql"));
    golden::holds_the_records_of_schema_2(&store).await;
}

#[tokio::test]
async fn an_expired_log_is_swept_before_its_card_and_labels_go_with_their_record() {
    let (_folder, path) = new_path();
    let store = open(&path).await;
    let connection = sql(&path, include_str!("golden/sqlite-2.sql"));
    let left =
        "SELECT (SELECT group_concat(key) FROM labels), (SELECT count(*) FROM entries), sum(records) FROM counts";
    let left = || connection.query_row(left, [], |row| <(String, i64, i64)>::try_from(row)).unwrap();
    until(async || left().1 == 1).await;
    assert_eq!((left().0.contains("expired"), left().2), (false, 3));
    golden::holds_the_records_of_schema_2(&store).await;
}

#[tokio::test]
async fn a_lock_that_is_kept_refuses_writes_and_holds_up_neither_reads_nor_the_runtime() {
    let (_folder, path) = new_path();
    let store = open(&path).await;
    write(&store, "k", 0, "e").await;
    let (holder, entry) = (sql(&path, "BEGIN IMMEDIATE"), ["f".into()]);
    let mut append = store.append("k", 1, &entry, LONG);
    assert!((&mut append).now_or_never().is_none());
    assert_eq!(store.entries("k", 0).await.unwrap(), ["e"]);
    let refusal = append.await.unwrap_err();
    assert!(!refusal.is_uncertain() && refusal.is_worth_retrying() && refusal.to_string().contains("locked"));
    drop(holder);
    write(&store, "k", 1, "g").await;
}

#[tokio::test]
async fn expired_logs_and_old_messages_are_swept_and_a_late_subscriber_sees_a_gap() {
    let (_folder, path) = new_path();
    let store = open(&path).await;
    let mut late = store.subscribe("c").await.unwrap();
    let keys: Vec<_> = (0..500).map(|key| key.to_string()).collect();
    join_all(keys.iter().map(|key| write(&store, key, 0, "e"))).await;
    store.publish("c", "old".into()).await.unwrap();
    let mut prompt = store.subscribe("c").await.unwrap();
    store.publish("c", "new".into()).await.unwrap();

    let aging = "UPDATE logs SET expires_at = 0 WHERE key <> '7'; UPDATE messages SET sent_at = 0 WHERE number = 1";
    let connection = sql(&path, aging);
    let counts = "SELECT (SELECT count(*) FROM logs), (SELECT count(*) FROM entries), count(*) FROM messages";
    until(async || connection.query_row(counts, [], |row| <(i64, i64, i64)>::try_from(row)) == Ok((1, 1, 1))).await;
    assert_eq!(store.entries("7", 0).await.unwrap(), ["e"]);
    assert_eq!((next(&mut late).await, next(&mut prompt).await), (None, Some("new".into())));
}

#[tokio::test]
async fn a_backlog_arrives_whole_and_the_loss_of_its_end_is_a_gap() {
    let (_folder, path) = new_path();
    let (publisher, subscriber) = (open(&path).await, open(&path).await);
    let mut subscription = subscriber.subscribe("c").await.unwrap();
    for number in 0..400 {
        publisher.publish("c", number.to_string().into()).await.unwrap();
        publisher.publish("other", "m".into()).await.unwrap();
    }
    publisher.publish("c", "lost".into()).await.unwrap();
    sql(&path, "DELETE FROM messages WHERE number = 801");
    for number in 0..400 {
        assert_eq!(next(&mut subscription).await.unwrap(), number.to_string());
    }
    assert_eq!(next(&mut subscription).await, None);
}

#[tokio::test]
async fn odd_keys_and_extreme_numbers_are_taken_at_their_word() {
    let (_folder, path) = new_path();
    let store = open(&path).await;
    for key in ["", "a", "a\0", "a\0b", "1", "01", "1.0"] {
        assert!(store.append(key, 0, &[key.into()], Some(Duration::MAX)).await.unwrap());
        assert_eq!(store.entries(key, 0).await.unwrap(), [key]);
    }
    assert!(!store.append("a", u64::MAX, &["e".into()], None).await.unwrap());
    assert!(store.entries("a", u64::MAX).await.unwrap().is_empty());
    assert!(store.append("a", 1, &["e".into()], Some(Duration::ZERO)).await.unwrap());
    write(&store, "a", 0, "anew").await;
    assert_eq!(store.entries("a", 0).await.unwrap(), ["anew"]);
}
