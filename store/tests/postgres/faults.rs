use std::time::Duration;

use futures::{FutureExt, future::join_all};
use test_servers::{Logs, postgres::Postgres, proxy::Proxy, until};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use crate::{LONG, connect, second_try, write};

const WAITING: &str = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'";

#[tokio::test]
async fn a_server_that_is_down_refuses_and_is_used_again_when_it_is_back() {
    let mut postgres = Postgres::start(&[]).await;
    let store = connect(postgres.url()).await;
    join_all((0..20).map(async |key| write(&store, &key.to_string(), 0, "e").await)).await;
    postgres.kill();
    store.entries("0", 0).await.unwrap_err();
    let refusal = store.append("0", 1, &["lost".into()], LONG).await.unwrap_err();
    assert!(!refusal.is_uncertain() && refusal.is_worth_retrying(), "{refusal}");
    postgres.restart().await;
    write(&store, "0", 1, "f").await;
}

#[tokio::test]
async fn one_timeout_replaces_a_whole_pool_of_silent_connections() {
    let postgres = Postgres::start(&[]).await;
    let proxy = Proxy::to(postgres.port).await;
    let store = connect(Postgres::url_at(proxy.port)).await;
    join_all((0..20).map(async |key| write(&store, &key.to_string(), 0, "e").await)).await;
    proxy.silence();
    let silence = store.append("0", 1, &["f".into()], LONG).await.unwrap_err();
    assert!(silence.is_uncertain(), "{silence}");
    write(&store, "0", 1, "f").await;
}

#[tokio::test]
async fn a_silent_connection_is_replaced_even_if_every_caller_gives_up_first() {
    let postgres = Postgres::start(&[]).await;
    let proxy = Proxy::to(postgres.port).await;
    let store = connect(format!("{}?pool_max_conns=1", Postgres::url_at(proxy.port))).await;
    proxy.silence();
    until(async || matches!(timeout(Duration::from_millis(500), store.entries("k", 0)).await, Ok(Ok(_)))).await;
}

#[tokio::test]
async fn dropped_appends_are_whole_or_absent_and_leave_no_transaction_open() {
    let postgres = Postgres::start(&[]).await;
    let store = connect(format!("{}?pool_max_conns=1", postgres.url())).await;
    let (entries, mut written) = (["a".into(), "b".into()], 0);
    for polls in 0..40 {
        let key = polls.to_string();
        let mut append = store.append(&key, 0, &entries, LONG);
        for _ in 0..polls {
            if (&mut append).now_or_never().is_some() {
                break;
            }
            tokio::task::yield_now().await;
        }
        drop(append);
        let found = store.entries(&key, 0).await.unwrap();
        assert!(found.is_empty() || found == entries);
        written += found.len();
    }
    assert!(written > 0);
    assert_eq!(postgres.sql("SELECT count(*) FROM mrtr_entries").await, written.to_string());
}

#[tokio::test]
async fn a_log_that_stays_locked_is_refused_and_others_are_not_held_up() {
    let postgres = Postgres::start(&[]).await;
    let (store, session) = (connect(postgres.url()).await, postgres.session().await);
    write(&store, "k", 0, "e").await;
    session.sql("BEGIN; SELECT FROM mrtr_logs FOR UPDATE").await;
    write(&store, "other", 0, "e").await;
    let refusal = store.append("k", 1, &["f".into()], LONG).await.unwrap_err();
    assert!(!refusal.is_uncertain() && refusal.is_worth_retrying(), "{refusal}");
    session.sql("COMMIT").await;
    assert_eq!(store.entries("k", 0).await.unwrap(), ["e"]);
}

#[tokio::test]
async fn an_append_that_waited_for_a_sweep_starts_a_clean_log() {
    let postgres = Postgres::start(&[]).await;
    let (store, session) = (connect(postgres.url()).await, postgres.session().await);
    let entries = ["a".into(), "b".into()];
    assert!(store.append("k", 0, &entries, LONG).await.unwrap());
    let watcher = postgres.session().await;
    session.sql("BEGIN; DELETE FROM mrtr_logs").await;
    tokio::join!(write(&store, "k", 0, "anew"), async {
        until(async || watcher.sql(WAITING).await == "1").await;
        session.sql("COMMIT").await;
    });
    assert_eq!(store.entries("k", 0).await.unwrap(), ["anew"]);
}

/// Carries one connection until the `COMMIT` that follows the word `doomed`, and then stays open and
/// carries nothing more to the server.
async fn cut_off_before_commit(listener: TcpListener, port: u16) -> std::io::Result<()> {
    const COMMIT: &[u8] = b"Q\0\0\0\x0bCOMMIT";
    let find = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).position(|window| window == part);
    let (mut from_client, mut to_client) = listener.accept().await?.0.into_split();
    let (mut from_server, mut to_server) = TcpStream::connect(("127.0.0.1", port)).await?.into_split();
    tokio::spawn(async move { tokio::io::copy(&mut from_server, &mut to_client).await });
    let (mut buffer, mut is_doomed) = (vec![0; 1 << 16], false);
    while let size @ 1.. = from_client.read(&mut buffer).await? {
        is_doomed |= find(&buffer[..size], b"doomed").is_some();
        let cut = find(&buffer[..size], COMMIT).filter(|_| is_doomed);
        to_server.write_all(&buffer[..cut.unwrap_or(size)]).await?;
        if cut.is_some() {
            std::future::pending::<()>().await;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_replica_that_is_cut_off_before_its_commit_does_not_keep_the_log_locked() {
    let (postgres, listener) = (Postgres::start(&[]).await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("{}?pool_max_conns=1", Postgres::url_at(listener.local_addr().unwrap().port()));
    tokio::spawn(cut_off_before_commit(listener, postgres.port));
    let (doomed, sound) = (connect(url).await, connect(postgres.url()).await);
    assert!(doomed.append("k", 0, &["doomed".into()], LONG).await.unwrap_err().is_uncertain());
    assert!(second_try(async || sound.append("k", 0, &["sound".into()], LONG).await).await);
}

#[tokio::test]
async fn a_commit_that_is_cut_short_is_uncertain() {
    let postgres = Postgres::start(&[]).await;
    let (store, session) = (connect(postgres.url()).await, postgres.session().await);
    // A commit is now made locally, and then waits for a standby that never comes.
    session.sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'").await;
    postgres.sql("SELECT pg_reload_conf()").await;
    let (mut len, entry) = (0, ["e".into()]);
    let failure = tokio::select! {
        failure = async {
            loop {
                match store.append("k", len, &entry, LONG).await {
                    Ok(_) => len += 1,
                    Err(failure) => break failure,
                }
            }
        } => failure,
        () = until(async || {
            session.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'").await;
            false
        }) => unreachable!(),
    };
    assert!(failure.is_uncertain(), "{failure}");
    until(async || second_try(async || store.entries("k", len).await).await == entry).await;
}

#[tokio::test]
async fn a_full_disk_is_reported_as_such() {
    let postgres = Postgres::start(&[]).await;
    let store = connect(postgres.url()).await;
    let no_room = "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
        CREATE TRIGGER no_room BEFORE INSERT ON mrtr_entries FOR EACH ROW EXECUTE FUNCTION no_room()";
    postgres.sql(no_room).await;
    assert!(store.append("k", 0, &["e".into()], LONG).await.unwrap_err().is_full());
    assert_eq!(postgres.sql("SELECT count(*) FROM mrtr_logs").await, "0");
}

#[tokio::test]
async fn a_host_that_says_nothing_is_passed_over() {
    let (postgres, mute) = (Postgres::start(&[]).await, std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = [test_servers::free_port(), mute.local_addr().unwrap().port(), postgres.port];
    let store =
        connect(format!("postgres://mrtr@{}/postgres", ports.map(|port| format!("127.0.0.1:{port}")).join(","))).await;
    write(&store, "k", 0, "e").await;
}

#[tokio::test]
async fn a_store_that_is_dropped_closes_its_connections() {
    let postgres = Postgres::start(&[]).await;
    let (store, session) = (connect(postgres.url()).await, postgres.session().await);
    let subscription = crate::bus::listening(&store, "c").await;
    let open = async || session.sql("SELECT count(*) > 0 FROM pg_stat_activity WHERE application_name = 'mrtr'").await;
    assert_eq!(open().await, "t");
    drop((store, subscription));
    until(async || open().await == "f").await;
}
