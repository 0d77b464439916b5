use std::time::Duration;

use mrtr_store::Bus;
use test_servers::{Logs, postgres::Postgres, proxy::Proxy, until};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

use crate::{LONG, check_everything, connect, epoch, second_try, write};

#[tokio::test]
async fn it_conforms() {
    check_everything(&Postgres::start(&[]).await.url()).await;
}

#[tokio::test]
async fn it_conforms_under_stricter_isolation() {
    let postgres = Postgres::start(&["default_transaction_isolation = serializable"]).await;
    check_everything(&postgres.url()).await;
    check_everything(&format!("{}?options=-cdefault_transaction_isolation%3Drepeatable%5C%20read", postgres.url()))
        .await;
}

#[tokio::test]
async fn any_text_is_a_key_whatever_the_encoding_of_the_database() {
    let postgres = Postgres::start(&[]).await;
    postgres.sql("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0").await;
    let store = connect(format!("{}?dbname=latin", postgres.url())).await;
    let long: String = std::iter::repeat_with(fastrand::alphanumeric).take(20_000).collect();
    let keys = ["", "a", "a\0", "a\0b", "\\x61", "ключ", &long, &format!("{long}!")];
    for key in keys {
        assert!(store.append(key, 0, &[key.to_owned().into()], LONG).await.unwrap());
    }
    for key in keys {
        assert!(store.entries(key, 0).await.unwrap() == [key.to_owned()]);
        let mut subscription = store.subscribe(key).await.unwrap();
        store.publish(key, "m".into()).await.unwrap();
        assert_eq!(crate::next(&mut subscription).await.unwrap(), "m");
    }
}

#[tokio::test]
async fn extreme_numbers_are_taken_at_their_word() {
    let postgres = Postgres::start(&[]).await;
    let (store, entry) = (connect(postgres.url()).await, ["e".into(), "f".into()]);
    assert!(store.append("k", 0, &entry, Some(Duration::MAX)).await.unwrap());
    assert!(!store.append("k", u64::MAX, &entry, None).await.unwrap());
    assert!(store.entries("k", u64::MAX).await.unwrap().is_empty());
    assert!(store.append("k", 2, &entry, Some(Duration::ZERO)).await.unwrap());
    assert!(store.entries("k", 0).await.unwrap().is_empty());
    write(&store, "k", 0, "anew").await;
    assert_eq!(store.entries("k", 0).await.unwrap(), ["anew"]);
}

#[tokio::test]
async fn expired_logs_and_old_messages_are_swept() {
    let postgres = Postgres::start(&[]).await;
    let store = connect(postgres.url()).await;
    write(&store, "live", 0, "e").await;
    let _subscription = store.subscribe("c").await.unwrap();
    store.publish("c", "new".into()).await.unwrap();
    let old = "INSERT INTO mrtr_logs SELECT int4send(n), 1, now() FROM generate_series(1, 1200) n;
        INSERT INTO mrtr_entries SELECT int4send(n), 0, 'e' FROM generate_series(1, 1200) n;
        INSERT INTO mrtr_messages SELECT 's', n, now() - interval '2 minutes', 'm' FROM generate_series(1, 1200) n";
    let session = postgres.session().await;
    session.sql(old).await;
    let counts =
        "SELECT count(*) FROM mrtr_logs; SELECT count(*) FROM mrtr_entries; SELECT count(*) FROM mrtr_messages";
    until(async || session.sql(counts).await == "1\n1\n1").await;
    assert_eq!(store.entries("live", 0).await.unwrap(), ["e"]);
}

#[tokio::test]
async fn an_acknowledged_append_survives_a_crash_with_synchronous_commit_off() {
    let mut postgres = Postgres::start(&["synchronous_commit = off", "wal_writer_delay = 10s"]).await;
    let store = connect(postgres.url()).await;
    for len in 0..3 {
        write(&store, "k", len, "e").await;
    }
    postgres.kill();
    postgres.restart().await;
    assert_eq!(second_try(async || store.entries("k", 0).await).await.len(), 3);
}

#[tokio::test]
async fn synchronous_commit_is_raised_from_off_and_otherwise_kept() {
    let postgres = Postgres::start(&[]).await;
    connect(postgres.url()).await;
    // A deferred trigger runs as part of the commit.
    let spy = "CREATE TABLE seen (setting text);
        CREATE FUNCTION spy() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN INSERT INTO seen VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER spy AFTER INSERT ON mrtr_logs INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION spy()";
    postgres.sql(spy).await;
    for (asked, used) in [("off", "on"), ("false", "on"), ("local", "local"), ("remote_apply", "remote_apply")] {
        let store = connect(format!("{}?options=-csynchronous_commit%3D{asked}", postgres.url())).await;
        write(&store, asked, 0, "e").await;
        assert_eq!(postgres.sql("DELETE FROM seen RETURNING setting").await, used);
    }
}

#[tokio::test]
async fn tables_that_were_nearly_empty_are_still_not_scanned() {
    let postgres = Postgres::start(&[]).await;
    write(&connect(postgres.url()).await, "first", 0, "e").await;
    let spy = "ANALYZE mrtr_logs, mrtr_entries; CREATE TABLE seen (scans bigint);
        CREATE FUNCTION spy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen SELECT seq_scan FROM pg_stat_xact_user_tables
                WHERE relname IN ('mrtr_logs', 'mrtr_entries');
            RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER spy AFTER INSERT OR DELETE ON mrtr_logs INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION spy()";
    postgres.sql(spy).await;
    let store = connect(postgres.url()).await;
    write(&store, "k", 0, "e").await;
    store.remove("k").await.unwrap();
    assert_eq!(postgres.sql("SELECT count(*), sum(scans) FROM seen").await, "4|0");
}

/// Holds back the server's replies while the gate is shut.
async fn gated(port: u16, gate: watch::Receiver<bool>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let own_port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        let (mut from_client, mut to_client) = listener.accept().await?.0.into_split();
        let (mut from_server, mut to_server) = TcpStream::connect(("127.0.0.1", port)).await?.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_client, &mut to_server).await });
        let (mut buffer, mut gate) = (vec![0; 4096], gate);
        while let size @ 1.. = from_server.read(&mut buffer).await? {
            gate.wait_for(|is_open| *is_open).await.ok();
            to_client.write_all(&buffer[..size]).await?;
        }
        std::io::Result::Ok(())
    });
    own_port
}

#[tokio::test]
async fn an_append_commits_without_waiting_for_any_reply() {
    let (postgres, gate) = (Postgres::start(&[]).await, watch::Sender::new(true));
    let port = gated(postgres.port, gate.subscribe()).await;
    let (store, session) =
        (connect(format!("{}?pool_max_conns=1", Postgres::url_at(port))).await, postgres.session().await);
    let (epoch, entry) = (epoch(&store).await.unwrap(), ["e".into()]);
    // This lets the first sweep have the connection and be done with it.
    store.entries("k", 0).await.unwrap();
    gate.send_replace(false);
    let (outcome, ()) = tokio::join!(store.append_in(epoch, "k", 0, &entry), async {
        until(async || session.sql("SELECT count(*) FROM mrtr_entries").await == "1").await;
        gate.send_replace(true);
    });
    assert!(outcome.unwrap().is_written());
}

#[tokio::test]
async fn a_large_entry_on_a_slow_link_is_not_taken_for_silence() {
    let postgres = Postgres::start(&[]).await;
    let proxy = Proxy::to(postgres.port).await;
    let (store, entry) = (connect(Postgres::url_at(proxy.port)).await, [vec![7; 4 << 20].into()]);
    proxy.throttle(2.2e6);
    assert!(store.append("k", 0, &entry, LONG).await.unwrap());
    assert!(store.entries("k", 0).await.unwrap() == entry);
}
