use mrtr_store::{Store, conformance};
use test_servers::{
    Logs,
    postgres::{PgBouncer, Postgres},
};

use crate::{
    connect,
    listing::{fill, listed, lists_each_key_once},
    write,
};

#[tokio::test]
async fn it_lists_each_key_once_even_behind_a_pooler() {
    let postgres = Postgres::start(&[]).await;
    let pooler = PgBouncer::before(&postgres).await;
    lists_each_key_once(&connect(pooler.url()).await).await;
}

#[tokio::test]
async fn listing_is_the_same_under_a_collation_that_ignores_punctuation() {
    let postgres = Postgres::start(&[]).await;
    // Databases can have an ICU collation from version 15 on.
    postgres.sql("CREATE DATABASE icu LOCALE_PROVIDER icu ICU_LOCALE 'en-u-ka-shifted' TEMPLATE template0").await;
    let store = connect(format!("{}?dbname=icu", postgres.url())).await;
    conformance::check_store(&store).await;
    let keys = fill(&store, "a:\0", 150).await;
    fill(&store, "A:", 150).await;
    assert_eq!(listed(&store, "a:", None).await, keys);
}

#[tokio::test]
async fn each_schema_lists_only_its_own_keys() {
    let postgres = Postgres::start(&[]).await;
    postgres.sql("CREATE SCHEMA other").await;
    let one = connect(postgres.url()).await;
    let other = connect(format!("{}?options=-csearch_path%3Dother", postgres.url())).await;
    let keys = [fill(&one, "one", 3).await, fill(&other, "other", 3).await];
    assert_eq!([listed(&one, "", None).await, listed(&other, "", None).await], keys);
}

#[tokio::test]
async fn a_key_that_is_stored_as_a_digest_has_its_time_left_and_is_not_listed() {
    let postgres = Postgres::start(&[]).await;
    let (store, longest, digested) = (connect(postgres.url()).await, "k".repeat(1024), "k".repeat(1025));
    write(&store, &longest, 0, "e").await;
    let outcome = store.append(&digested, 0, &["e".into()], Some(std::time::Duration::MAX)).await;
    assert!(outcome.unwrap());
    assert!(store.time_left(&digested).await.unwrap().is_some());
    assert_eq!(listed(&store, "", None).await, [longest].into());
}

#[tokio::test]
async fn a_page_of_expired_logs_is_empty_and_the_listing_goes_on() {
    let postgres = Postgres::start(&[]).await;
    let store = connect(postgres.url()).await;
    fill(&store, "a", 150).await;
    write(&store, "b", 0, "e").await;
    // The trigger keeps the sweeper from deleting them.
    let expire = "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER kept BEFORE DELETE ON mrtr_logs FOR EACH ROW EXECUTE FUNCTION keep();
        UPDATE mrtr_logs SET expires_at = now() WHERE key < 'b'";
    postgres.sql(expire).await;
    let page = store.list("", None).await.unwrap();
    assert!(page.keys().is_empty() && page.next().is_some());
    assert_eq!(listed(&store, "", page.next()).await, ["b".into()].into());
}
