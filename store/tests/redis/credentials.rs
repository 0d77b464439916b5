use std::{
    future::{Ready, ready},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::support::*;

/// Gives out its passwords in turn, and the last one for ever.
#[derive(Clone)]
struct Vault(Arc<Mutex<Vec<&'static str>>>);

impl Vault {
    fn of(passwords: &[&'static str]) -> Self {
        Self(Arc::new(Mutex::new(passwords.into())))
    }

    fn supply(&self) -> impl Fn() -> Ready<Result<(String, String), StoreError>> + use<> {
        let passwords = self.0.clone();
        move || {
            let mut passwords = passwords.lock();
            let password = if passwords.len() > 1 { passwords.remove(0) } else { passwords[0] };
            ready(Ok(("mrtr".into(), password.into())))
        }
    }
}

async fn set_password(servers: &[&Redis], password: &str) {
    for server in servers {
        server.command(&format!("ACL SETUSER mrtr on resetpass >{password} ~* &* +@all")).await;
        server.command("CLIENT KILL USER mrtr").await;
    }
}

async fn survives_a_rotation(servers: &[&Redis], connect: impl AsyncFn(&Vault) -> Result<RedisStore, StoreError>) {
    let (traces, vault) = (Traces::capture(), Vault::of(&["hunter0", "hunter1"]));
    set_password(servers, "hunter1").await;
    let store = connect(&vault).await.unwrap();
    works(&store, "k").await;
    let mut subscription = store.subscribe("c").await.unwrap();

    set_password(servers, "hunter2").await;
    assert_eq!(subscription.next().await, None);
    let mut said = format!("{store:?}");
    for _ in 0..2 {
        said += &format!("{:?}", store.entries("k", 0).await.unwrap_err());
    }
    said += &format!("{:?}", store.subscribe("c").await.unwrap_err());

    *vault.0.lock() = vec!["hunter2"];
    read_patiently(&store, "k").await;
    works(&store, "k").await;
    said += &traces.text();
    assert!(!said.contains("hunter"), "{said}");
}

#[tokio::test]
async fn a_rotation_on_one_server() {
    let redis = Redis::start(&[]).await;
    for url in [as_user(&redis.url(), "old:overridden"), format!("{}?protocol=resp3", redis.url())] {
        survives_a_rotation(&[&redis], async |vault| RedisStore::with_credentials(vault.supply()).connect(&url).await)
            .await;
    }
}

#[tokio::test]
async fn a_rotation_under_sentinel() {
    let group = Sentinel::start().await;
    survives_a_rotation(&[&group.primary], async |vault| {
        RedisStore::with_credentials(vault.supply()).connect_sentinel(group.urls(), Sentinel::SERVICE_URL).await
    })
    .await;
}

#[tokio::test]
async fn a_rotation_on_a_cluster() {
    let cluster = Cluster::start().await;
    survives_a_rotation(&cluster.nodes().collect::<Vec<_>>(), async |vault| {
        RedisStore::with_credentials(vault.supply()).connect_cluster(cluster.urls()).await
    })
    .await;
}

#[tokio::test]
async fn an_empty_user_is_the_default_one() {
    let redis = Redis::start(&["requirepass hunter2"]).await;
    let connector = RedisStore::with_credentials(|| async { Ok((String::new(), "hunter2".into())) });
    works(&connector.connect(redis.url()).await.unwrap(), "k").await;
}

#[tokio::test]
async fn a_supplier_that_fails_or_hangs_is_named_as_the_cause() {
    let redis = Redis::start(&[]).await;
    let sealed = RedisStore::with_credentials(|| async { Err(StoreError::uncertain("the vault is sealed")) });
    let error = sealed.connect(redis.url()).await.unwrap_err();
    assert!(!error.is_uncertain() && error.to_string().contains("the vault is sealed"), "{error}");
    tokio::time::pause();
    let error = RedisStore::with_credentials(std::future::pending).connect(redis.url()).await.unwrap_err();
    assert!(error.to_string().contains("no credentials"), "{error}");
}

#[tokio::test]
async fn a_server_that_quotes_the_login_back_does_not_get_the_password_into_an_error() {
    let redis = Redis::start(&["rename-command AUTH \"\"", "rename-command HELLO \"\""]).await;
    for options in ["", "?protocol=resp3"] {
        let error = RedisStore::connect(as_user(&redis.url(), "mrtr:hunter2") + options).await.unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
    }
}
