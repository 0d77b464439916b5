//! A URL's parameters are honoured or refused, on one server, through Sentinel and on a cluster.

use mrtr_store::open;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;
use test_servers::free_port;

use crate::support::*;

/// A private authority, and a certificate that it has signed.
struct Certificates(TempDir);

impl Certificates {
    fn naming(host: &str) -> Self {
        let mut own = CertificateParams::new([]).unwrap();
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        own.distinguished_name.push(rcgen::DnType::CommonName, format!("authority of {host}"));
        let authority = CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([host.into()]).unwrap().signed_by(&key, &authority).unwrap();
        let files = Self(tempfile::tempdir().unwrap());
        for (name, pem) in [("ca", authority.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())] {
            std::fs::write(files.path(name), pem).unwrap();
        }
        files
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// A server's settings for TLS on this port.
    fn on(&self, port: u16) -> String {
        let [ca, cert, key] = ["ca", "cert", "key"].map(|name| self.path(name));
        format!("tls-port {port}\ntls-auth-clients no\ntls-ca-cert-file {ca}\ntls-cert-file {cert}\ntls-key-file {key}")
    }
}

async fn refusal(url: &str) -> String {
    let refusal = open(url).await.unwrap_err().to_string();
    assert!(!refusal.contains("hunter"), "{refusal}");
    refusal
}

async fn is_written(url: &str) -> bool {
    let store = open(url).await.unwrap_or_else(|error| panic!("{url}: {error}"));
    store.append(&fastrand::u64(..).to_string(), 0, &["e".into()], HOUR).await.unwrap()
}

#[tokio::test]
async fn a_url_that_asks_for_tls_never_logs_in_without() {
    let redis = Redis::start(&["requirepass hunter2"]).await;
    let url = as_user(&redis.url(), ":hunter2");
    assert!(is_written(&url).await && is_written(&format!("{url}?ssl=false")).await);
    for parameter in ["ssl=true", "ssl=True", "tls=1"] {
        assert!(refusal(&format!("{url}?{parameter}")).await.contains("cannot connect"), "{parameter}");
    }
}

#[tokio::test]
async fn the_database_and_the_login_can_be_parameters() {
    let redis = Redis::start(&[]).await;
    redis.command("ACL SETUSER ada on >p@ss ~* &* +@all").await;
    assert!(is_written(&format!("{}?db=3&username=ada&password=p%40ss&protocol=3", redis.url())).await);
    assert!(is_written(&format!("{}/3?db=3", redis.url())).await);
    assert_eq!((&redis.info("db3").await[..7], &*redis.info("db0").await), ("keys=4,", ""));
    assert!(refusal(&format!("{}?username=ada&password=hunter2", redis.url())).await.contains("cannot connect"));
}

#[tokio::test]
async fn any_other_parameter_is_refused_by_its_name_on_every_topology() {
    let files = Certificates::naming("localhost");
    let (ca, key) = (files.path("ca"), files.path("key"));
    for start in
        ["://:hunter2@127.0.0.1:1/0", "+sentinel://:hunter2@127.0.0.1:1/main/0", "+cluster://:hunter2@127.0.0.1:1"]
    {
        for (scheme, parameters, wanted) in [
            ("redis", "sslmode=require", "`sslmode` is not supported"),
            ("redis", "timeout=hunter2", "`timeout` is not supported"),
            ("redis", "ssl=", "`ssl` must be true or false"),
            ("redis", "ssl=true&tls=false", "`ssl` two values"),
            ("redis", "password=hunter3", "`password` two values"),
            ("redis", "protocol=4", "`protocol` must be"),
            ("redis", "ssl_cert_reqs=none", "`ssl_cert_reqs` is for TLS"),
            ("rediss", "ssl=false", "asks for TLS"),
            ("rediss", "ssl_cert_reqs=optional", "`ssl_cert_reqs` must be"),
            ("rediss", "ssl_check_hostname=false", "needs `ssl_ca_certs`"),
            ("rediss", "ssl_ca_certs=/no/such/file", "the file of `ssl_ca_certs`"),
            ("rediss", &format!("ssl_ca_certs={key}"), "no certificate in PEM"),
            ("rediss", &format!("ssl_ca_certs={ca}&ssl_cert_reqs=none"), "would not count"),
            ("rediss", &format!("ssl_certfile={ca}"), "together"),
        ] {
            let url = format!("{scheme}{start}?{parameters}");
            assert!(refusal(&url).await.contains(wanted), "{url}: {}", refusal(&url).await);
        }
    }
    for url in ["redis://127.0.0.1:1/2?db=3", "redis+cluster://127.0.0.1:1/0?db=3"] {
        assert!(refusal(url).await.contains("`db` two values"), "{url}");
    }
    assert!(refusal("unix:///no/such.sock?ssl=true").await.contains("no TLS"));
    for cut_short in ["redis://127.0.0.1:1?hunter2@127.0.0.1", "redis://127.0.0.1:1#hunter2@127.0.0.1"] {
        assert!(refusal(cut_short).await.contains("percent-encoded"));
    }
}

#[tokio::test]
async fn a_private_authority_or_any_certificate_is_trusted_only_if_the_url_says_so() {
    let (files, others, port) = (Certificates::naming("localhost"), Certificates::naming("localhost"), free_port());
    let redis = Redis::start(&[&files.on(port)]).await;
    let (named, unnamed) = (format!("rediss://localhost:{port}"), format!("rediss://127.0.0.1:{port}"));
    let authority = format!("ssl_ca_certs={}", files.path("ca"));
    for url in [
        format!("{named}?{authority}"),
        format!("redis://localhost:{port}?ssl=true&{authority}"),
        format!("{unnamed}?{authority}&ssl_check_hostname=false"),
        format!("{unnamed}?ssl_cert_reqs=none"),
        format!("{unnamed}/#insecure"),
    ] {
        works(&RedisStore::connect(&url).await.unwrap(), &url).await;
    }
    let wrong = format!("ssl_ca_certs={}&ssl_check_hostname=false", others.path("ca"));
    for url in [named.clone(), format!("{unnamed}?{authority}"), format!("{named}?{wrong}")] {
        assert!(refusal(&url).await.contains("invalid peer certificate"), "{url}");
    }

    redis.command("CONFIG SET tls-auth-clients yes").await;
    let identity = format!("ssl_certfile={}&ssl_keyfile={}", files.path("cert"), files.path("key"));
    assert!(is_written(&format!("{named}?{authority}&{identity}")).await);
    refusal(&format!("{named}?{authority}")).await;
}

#[tokio::test]
async fn sentinels_their_primary_and_a_clusters_nodes_get_the_same_trust() {
    let (files, [of_primary, of_sentinel, of_node]) =
        (Certificates::naming("127.0.0.1"), [(); 3].map(|()| free_port()));
    let primary = Redis::start(&[&files.on(of_primary)]).await;
    let watch = format!("tls-replication yes\nsentinel monitor main 127.0.0.1 {of_primary} 1");
    let _sentinel = Redis::run("redis-server", &["--sentinel"], &[&files.on(of_sentinel), &watch]).await;
    let sharding = format!("cluster-enabled yes\ntls-cluster yes\ncluster-port {}", free_port());
    let node = Redis::start(&[&files.on(of_node), &sharding]).await;
    node.command("CLUSTER ADDSLOTSRANGE 0 16383").await;
    until(async || node.command("CLUSTER INFO").await.contains("cluster_state:ok")).await;

    for url in [
        format!("rediss+sentinel://127.0.0.1:{of_sentinel}/main?db=2&"),
        format!("rediss+cluster://127.0.0.1:{of_node}?"),
    ] {
        assert!(is_written(&format!("{url}ssl_ca_certs={}", files.path("ca"))).await);
        assert!(is_written(&format!("{url}ssl_cert_reqs=none")).await);
        assert!(refusal(&url).await.contains("certificate"), "{url}");
    }
    assert!(primary.info("db2").await.starts_with("keys=4,"));
}

#[tokio::test]
async fn a_server_that_is_announced_by_its_address_may_prove_a_name_from_the_url() {
    let (files, [of_primary, of_sentinel, of_node]) =
        (Certificates::naming("localhost"), [(); 3].map(|()| free_port()));
    let primary = Redis::start(&[&files.on(of_primary)]).await;
    let watch = format!("tls-replication yes\nsentinel monitor main 127.0.0.1 {of_primary} 1");
    let _sentinel = Redis::run("redis-server", &["--sentinel"], &[&files.on(of_sentinel), &watch]).await;
    let sharding = format!("cluster-enabled yes\ntls-cluster yes\ncluster-port {}", free_port());
    let node = Redis::start(&[&files.on(of_node), &sharding, "cluster-announce-ip 127.0.0.1"]).await;
    node.command("CLUSTER ADDSLOTSRANGE 0 16383").await;
    until(async || node.command("CLUSTER INFO").await.contains("cluster_state:ok")).await;

    let trust = format!("ssl_ca_certs={}", files.path("ca"));
    let through_sentinel = RedisStore::connect_sentinel(
        [format!("rediss://localhost:{of_sentinel}?{trust}")],
        format!("rediss://main?{trust}"),
    );
    let on_cluster = RedisStore::connect_cluster([format!("rediss://localhost:{of_node}?{trust}")]);
    for (store, server) in [(through_sentinel.await.unwrap(), &primary), (on_cluster.await.unwrap(), &node)] {
        works(&store, "k").await;
        let mut subscription = store.subscribe("c").await.unwrap();
        server.command("CLIENT KILL TYPE pubsub").await;
        assert_eq!(subscription.next().await, None);
    }
}

#[tokio::test]
async fn an_announced_server_whose_trusted_certificate_has_another_name_is_refused() {
    let (files, [of_primary, of_sentinel]) = (Certificates::naming("localhost"), [(); 2].map(|()| free_port()));
    let stranger = Certificates::naming("elsewhere.test");
    let both = [&files, &stranger].map(|files| std::fs::read_to_string(files.path("ca")).unwrap()).concat();
    std::fs::write(files.path("ca"), both).unwrap();
    let _primary = Redis::start(&[&stranger.on(of_primary)]).await;
    let watch = format!("tls-replication yes\nsentinel monitor main 127.0.0.1 {of_primary} 1");
    let _sentinel = Redis::run("redis-server", &["--sentinel"], &[&files.on(of_sentinel), &watch]).await;
    let url = format!("rediss+sentinel://localhost:{of_sentinel}/main?ssl_ca_certs={}", files.path("ca"));
    assert!(refusal(&url).await.contains("not valid for name \"localhost\""), "{}", refusal(&url).await);
}
