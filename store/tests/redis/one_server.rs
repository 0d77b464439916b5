use crate::support::*;

#[tokio::test]
async fn redis_and_valkey_conform() {
    for program in PROGRAMS {
        let redis = Redis::run(program, &[], &[]).await;
        let (one, other) = (store_on(&redis).await, store_on(&redis).await);
        conformance::check_store(&one).await;
        conformance::check_bus(&one).await;
        conformance::check_shared_store(&one, &other).await;
        conformance::check_shared_bus(&one, &other).await;
    }
}

#[tokio::test]
async fn a_full_redis_refuses_new_logs_and_lets_live_ones_grow() {
    for program in PROGRAMS {
        let redis = Redis::run(program, &[], &[]).await;
        let store = store_on(&redis).await;
        write(&store, "live", 0, "question").await;
        redis.command("CONFIG SET maxmemory 1").await;
        redis.command("SCRIPT FLUSH").await;

        let epoch = store.entries_and_epoch("live").await.unwrap().1.unwrap();
        for entry in [filled(1), filled(100_000)] {
            let refusal = store.append_in(epoch, "new", 0, &[entry]).await.unwrap_err();
            assert!(refusal.is_full() && refusal.to_string().contains("maxmemory"), "{refusal}");
        }
        assert!(store.append_in(epoch, "live", 1, &["claim".into()]).await.unwrap().is_written());
        write(&store, "live", 2, filled(100_000)).await;
        assert!(store.append("live", 3, &[], HOUR).await.unwrap());
        assert_eq!(store.entries("live", 0).await.unwrap().len(), 3);
        bus_works(&store_on(&redis).await, "c").await;
        store.remove("live").await.unwrap();
        assert_eq!(redis.command("DBSIZE").await, "0");
    }
}

#[tokio::test]
async fn each_database_has_its_own_bus() {
    let redis = Redis::start(&[]).await;
    let (mut stores, mut subscriptions) = (Vec::new(), Vec::new());
    for database in 0..3 {
        let store = RedisStore::connect(format!("{}/{database}", redis.url())).await.unwrap();
        subscriptions.push(store.subscribe("c").await.unwrap());
        stores.push(store);
    }
    for (database, store) in stores.iter().enumerate() {
        store.publish("c", database.to_string().into()).await.unwrap();
    }
    for (database, subscription) in subscriptions.iter_mut().enumerate() {
        assert_eq!(subscription.next().await.unwrap(), database.to_string());
    }
    assert_eq!(redis.command("PUBSUB NUMSUB mrtr:c mrtr:db2:c").await, "mrtr:c\n1\nmrtr:db2:c\n1");
}

#[tokio::test]
async fn a_redis_that_keeps_nothing_on_purpose_is_not_warned_of() {
    let traces = Traces::capture();
    store_on(&Redis::start(&["appendonly no"]).await).await;
    assert_warned(&traces, &[]);
}

#[tokio::test]
async fn connecting_fails_on_a_server_that_hangs_or_wants_a_password() {
    let redis = Redis::start(&["requirepass secret"]).await;
    assert!(RedisStore::connect(redis.url()).await.unwrap_err().to_string().contains("NOAUTH"));
    redis.freeze();
    assert!(RedisStore::connect(redis.url()).await.unwrap_err().to_string().contains("no answer"));
}

#[tokio::test]
async fn every_kind_of_connection_keeps_the_certificates_of_the_users_own_client() {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let (folder, port) = (tempfile::tempdir().unwrap(), test_servers::free_port());
    let (certificate, key) = (folder.path().join("cert.pem"), folder.path().join("key.pem"));
    std::fs::write(&certificate, identity.cert.pem()).unwrap();
    std::fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    let settings = format!("tls-port {port}\ntls-auth-clients no\ntls-cert-file {certificate:?}\ntls-key-file {key:?}");
    let _redis = Redis::start(&[&settings]).await;

    let url = format!("rediss://localhost:{port}");
    assert!(RedisStore::connect(&url).await.unwrap_err().to_string().contains("certificate"));
    let trust = redis::TlsCertificates { client_tls: None, root_cert: Some(identity.cert.pem().into()) };
    works(&redis_1::connect(redis::Client::build_with_tls(url, trust).unwrap()).await.unwrap(), "k").await;
}

#[tokio::test]
async fn a_server_without_hello_is_accepted() {
    let redis = Redis::start(&["rename-command HELLO \"\""]).await;
    works(&store_on(&redis).await, "k").await;
}
