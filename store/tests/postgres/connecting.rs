use std::os::unix::fs::PermissionsExt;

use mrtr_store::{PostgresStore, StoreError};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use test_servers::{Traces, postgres::Postgres};
use x509_cert::{
    Certificate, Version,
    der::{Decode, EncodePem, pem::LineEnding},
};

use crate::{connect, write};

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

/// A certificate and its key, in PEM.
fn issue(authority: &CertifiedIssuer<'_, KeyPair>, name: &str) -> (String, String) {
    let (mut parameters, key) = (CertificateParams::new([name.into()]).unwrap(), KeyPair::generate().unwrap());
    parameters.distinguished_name.push(DnType::CommonName, name);
    (parameters.signed_by(&key, authority).unwrap().pem(), key.serialize_pem())
}

#[track_caller]
fn assert_outcome(outcome: Result<PostgresStore, StoreError>, failure: Option<&str>, case: &str) {
    match (outcome, failure) {
        (Ok(_), None) => {}
        (Err(error), Some(failure)) if error.to_string().contains(failure) => {}
        (outcome, _) => panic!("{case}: {outcome:?}, and not {failure:?}"),
    }
}

#[tokio::test]
async fn each_sslmode_asks_of_the_server_what_it_does_in_libpq() {
    let (ours, theirs) = (authority("ours"), authority("theirs"));
    let (server, client) = (issue(&ours, "db.test"), issue(&ours, "holder"));
    let access = "host all mrtr 127.0.0.1/32 trust
        hostssl all app 127.0.0.1/32 scram-sha-256
        hostssl all holder 127.0.0.1/32 cert";
    let files = [
        ("pg_hba.conf", access),
        ("server.crt", &server.0),
        ("server.key", &server.1),
        ("client.crt", &client.0),
        ("client.key", &client.1),
        ("open.key", &client.1),
        ("ours", &ours.pem()),
        ("theirs", &theirs.pem()),
    ];
    let postgres = Postgres::start_with_files(&["ssl = on", "ssl_ca_file = 'ours'"], &files).await;
    std::fs::set_permissions(postgres.folder().join("open.key"), PermissionsExt::from_mode(0o644)).unwrap();
    postgres.sql("CREATE ROLE app SUPERUSER LOGIN PASSWORD 'pw'; CREATE ROLE holder SUPERUSER LOGIN").await;

    // These roles are let in only over TLS, so a connection shows that it is encrypted.
    for (host, query, failure) in [
        ("db.test", "", None),
        ("db.test", "sslmode=disable", Some("pg_hba.conf")),
        ("db.test", "sslmode=allow", None),
        ("other.test", "sslmode=require&channel_binding=require", None),
        ("other.test", "sslmode=require&sslrootcert=DIR/ours", None),
        ("db.test", "sslmode=require&sslrootcert=DIR/theirs", Some("UnknownIssuer")),
        ("other.test", "sslmode=verify-ca&sslrootcert=DIR/ours", None),
        ("db.test", "sslmode=verify-ca&sslrootcert=DIR/theirs", Some("UnknownIssuer")),
        ("db.test", "sslmode=verify-full&sslrootcert=DIR/ours", None),
        ("other.test", "sslmode=verify-full&sslrootcert=DIR/ours", Some("not valid for name")),
        ("db.test", "sslmode=verify-full&sslrootcert=DIR/theirs", Some("UnknownIssuer")),
        ("db.test", "sslmode=verify-ca&sslrootcert=DIR/server.crt", Some("UnknownIssuer")),
        ("db.test", "sslmode=verify-full&sslrootcert=DIR/server.crt", Some("UnknownIssuer")),
        ("db.test", "sslrootcert=system", Some("certificate")),
        ("db.test", "sslrootcert=DIR/server.key", Some("no certificate")),
        ("db.test", "user=holder", Some("client certificate")),
        ("db.test", "user=holder&sslcert=DIR/client.crt&sslkey=DIR/client.key", None),
        ("db.test", "user=holder&sslcert=DIR/client.crt&sslkey=DIR/open.key", Some("mode 600")),
    ] {
        let query = query.replace("DIR", postgres.folder().to_str().unwrap());
        let url = format!("postgresql://app:pw@{host}:{}/postgres?hostaddr=127.0.0.1&{query}", postgres.port);
        assert_outcome(PostgresStore::connect(&url).await, failure, &url);
    }
}

#[tokio::test]
async fn a_self_signed_certificate_can_be_the_root_while_it_is_valid_unless_it_is_marked_as_an_authority() {
    let marked = IsCa::Ca(BasicConstraints::Unconstrained);
    for (last_year, is_ca, failure) in [
        (4000, IsCa::ExplicitNoCa, None),
        (2001, IsCa::ExplicitNoCa, Some("expired")),
        (4000, marked, Some("invalid peer certificate")),
    ] {
        let (mut parameters, key) = (CertificateParams::new(["db.test".into()]).unwrap(), KeyPair::generate().unwrap());
        parameters.is_ca = is_ca;
        parameters.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let (certificate, key) = (parameters.self_signed(&key).unwrap().pem(), key.serialize_pem());
        let postgres =
            Postgres::start_with_files(&["ssl = on"], &[("server.crt", &certificate), ("server.key", &key)]).await;
        for (host, failure) in [("db.test", failure), ("other.test", failure.or(Some("not valid for name")))] {
            let (port, folder) = (postgres.port, postgres.folder().display());
            let query = format!("hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert={folder}/server.crt");
            let outcome = PostgresStore::connect(format!("postgres://mrtr@{host}:{port}/postgres?{query}")).await;
            assert_outcome(outcome, failure, host);
        }
    }
}

#[tokio::test]
async fn a_version_1_certificate_does_where_nothing_is_verified() {
    // rcgen makes only version 3. The change spoils the signature, which nobody looks at here.
    let made = rcgen::generate_simple_self_signed([]).unwrap();
    let mut certificate = Certificate::from_der(made.cert.der()).unwrap();
    (certificate.tbs_certificate.version, certificate.tbs_certificate.extensions) = (Version::V1, None);
    let (certificate, key) = (certificate.to_pem(LineEnding::LF).unwrap(), made.signing_key.serialize_pem());
    let postgres =
        Postgres::start_with_files(&["ssl = on"], &[("server.crt", &certificate), ("server.key", &key)]).await;
    connect(format!("{}?sslmode=require", postgres.url())).await;
}

#[tokio::test]
async fn a_server_without_tls_is_used_only_if_the_url_allows_that() {
    let postgres = Postgres::start(&["unix_socket_directories = '.'"]).await;
    connect(format!("{}?sslmode=prefer", postgres.url())).await;
    let refusal = PostgresStore::connect(format!("{}?sslmode=require", postgres.url())).await.unwrap_err();
    assert!(refusal.to_string().contains("does not support TLS"), "{refusal}");

    let (folder, port) = (postgres.folder().display(), postgres.port);
    write(&connect(format!("postgres://mrtr@/postgres?host={folder}&port={port}&sslmode=require")).await, "k", 0, "e")
        .await;
}

#[tokio::test]
async fn a_password_is_in_no_error_debug_or_trace() {
    let access = "host all mrtr 127.0.0.1/32 trust\nhost all app 127.0.0.1/32 scram-sha-256";
    let mut postgres = Postgres::start_with_files(&[], &[("pg_hba.conf", access)]).await;
    postgres.sql("CREATE ROLE app SUPERUSER LOGIN PASSWORD 'hunter2/@'").await;
    let (traces, port) = (Traces::capture(), postgres.port);
    let url = |password| format!("postgres://app:{password}@127.0.0.1:{port}/postgres");

    let store = connect(url("hunter2%2F%40")).await;
    let wrong = PostgresStore::connect(url("hunter3")).await.unwrap_err();
    assert!(wrong.to_string().contains("password authentication failed"), "{wrong}");
    postgres.kill();
    let down = PostgresStore::connect(url("hunter2%2F%40")).await.unwrap_err();
    let said = format!("{store:?} {wrong:?} {down:?} {}", traces.text());
    assert!(!said.contains("hunter"), "{said}");
}

#[tokio::test]
async fn a_server_that_does_not_sync_is_warned_of() {
    for (setting, warnings) in [("fsync = off", 1), ("fsync = on", 0)] {
        let (postgres, traces) = (Postgres::start(&[setting]).await, Traces::capture());
        connect(postgres.url()).await;
        assert_eq!(traces.text().matches("WARN").count(), warnings, "{}", traces.text());
    }
}
