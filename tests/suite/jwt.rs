//! The JWT verifier, against a mock issuer on loopback.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Router,
    response::{IntoResponse, Redirect},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use futures::{FutureExt, future::join_all};
use http::{StatusCode, Uri};
use jsonwebtoken::{Algorithm, EncodingKey, get_current_timestamp as now, jwk::Jwk};
use mrtr::{
    Principal,
    auth::{Authorization, Jwt, TokenError, Verifier},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::RwLock};

use crate::{
    support::{Traces, assert_has, assert_lacks, until},
    tokens::send,
};

const RESOURCE: &str = "https://mcp.example.com/mcp";
const METADATA: &str = "/.well-known/oauth-authorization-server";
const PAUSE: Duration = Duration::from_secs(5);
const MINUTE: Duration = Duration::from_secs(60);

struct Key {
    private: EncodingKey,
    /// The header of its tokens.
    header: Value,
    jwk: Value,
}

impl Key {
    fn new(id: &str) -> Self {
        Self::of(Algorithm::ES256, id)
    }

    fn of(algorithm: Algorithm, id: &str) -> Self {
        let generate = |kind| rcgen::KeyPair::generate_for(kind).unwrap();
        let with_jwk = |private| (json!(Jwk::from_encoding_key(&private, algorithm).unwrap()), private);
        let (jwk, private) = match algorithm {
            Algorithm::HS256 => with_jwk(EncodingKey::from_secret(&[7; 32]).unwrap()),
            Algorithm::ES256 => {
                with_jwk(EncodingKey::from_ec_der(generate(&rcgen::PKCS_ECDSA_P256_SHA256).serialized_der()))
            }
            Algorithm::ES384 => {
                with_jwk(EncodingKey::from_ec_der(generate(&rcgen::PKCS_ECDSA_P384_SHA384).serialized_der()))
            }
            Algorithm::EdDSA => {
                let pair = generate(&rcgen::PKCS_ED25519);
                let jwk = json!({"kty": "OKP", "crv": "Ed25519", "x": BASE64.encode(pair.public_key_raw())});
                (jwk, EncodingKey::from_ed_der(pair.serialized_der()))
            }
            // jsonwebtoken wants the PKCS #1 key, which follows 26 bytes of PKCS #8.
            _ => with_jwk(EncodingKey::from_rsa_der(&generate(&rcgen::PKCS_RSA_SHA256).serialized_der()[26..])),
        };
        let header = json!({"typ": "at+jwt", "alg": algorithm, "kid": id});
        Self { private, header, jwk: changed(&jwk, json!({"kid": id})) }
    }

    fn sign(&self, claims: &Value) -> String {
        self.sign_with(json!({}), claims)
    }

    fn sign_with(&self, header_changes: Value, claims: &Value) -> String {
        let header = changed(&self.header, header_changes);
        let message = format!("{}.{}", encoded(&header), encoded(claims));
        let algorithm = header["alg"].as_str().unwrap().parse().unwrap();
        format!("{message}.{}", jsonwebtoken::crypto::sign(message.as_bytes(), &self.private, algorithm).unwrap())
    }
}

fn encoded(part: &Value) -> String {
    BASE64.encode(part.to_string())
}

/// An object with some members replaced. A null removes one.
fn changed(object: &Value, changes: Value) -> Value {
    let mut members = object.as_object().unwrap().clone();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    members.into()
}

struct Issuer {
    url: String,
    documents: Mutex<HashMap<String, Value>>,
    requests: Mutex<Vec<String>>,
    /// No request is answered while a test holds this for writing.
    stall: RwLock<()>,
}

impl Issuer {
    async fn with(keys: &[&Key]) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let issuer =
            Arc::new(Self { url, documents: Mutex::default(), requests: Mutex::default(), stall: RwLock::default() });
        issuer.serve(METADATA, issuer.metadata(&issuer.url));
        issuer.publish(keys);
        let serving = issuer.clone();
        let answer = move |uri: Uri| async move {
            serving.requests.lock().push(uri.path().to_owned());
            drop(serving.stall.read().await);
            match serving.documents.lock().get(uri.path()) {
                Some(document) => document.to_string().into_response(),
                None if uri.path() == "/moved" => Redirect::temporary("/keys").into_response(),
                None => StatusCode::NOT_FOUND.into_response(),
            }
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        issuer
    }

    fn metadata(&self, name: &str) -> Value {
        json!({"issuer": name, "jwks_uri": format!("{}/keys", self.url)})
    }

    fn serve(&self, path: &str, document: Value) {
        self.documents.lock().insert(path.to_owned(), document);
    }

    fn stop_serving(&self, path: &str) {
        self.documents.lock().remove(path);
    }

    fn publish(&self, keys: &[&Key]) {
        self.serve("/keys", json!({"keys": keys.iter().map(|key| &key.jwk).collect::<Vec<_>>()}));
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }

    fn fetches(&self) -> usize {
        self.requests().iter().filter(|path| *path == "/keys").count()
    }

    async fn has_had_requests(&self, count: usize) {
        until(async || self.requests().len() >= count).await;
    }

    fn verifier(&self) -> Jwt {
        Jwt::new(&self.url, RESOURCE).unwrap()
    }

    fn claims(&self) -> Value {
        json!({"iss": self.url, "aud": RESOURCE, "sub": "ada", "exp": now() + 600})
    }

    fn claims_with(&self, changes: Value) -> Value {
        changed(&self.claims(), changes)
    }
}

async fn setup() -> (Key, Arc<Issuer>, Jwt) {
    let key = Key::new("first");
    let issuer = Issuer::with(&[&key]).await;
    let jwt = issuer.verifier();
    (key, issuer, jwt)
}

/// Time does not stay paused, or it would jump to a fetch's timeout whenever that waits for its socket.
async fn pass(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

#[track_caller]
fn assert_ada(outcome: Result<Principal, TokenError>) {
    assert_eq!(outcome.unwrap().user(), "ada");
}

#[track_caller]
fn assert_invalid(outcome: Result<Principal, TokenError>, reason: &str) {
    let error = outcome.unwrap_err();
    assert!(!error.is_unavailable(), "{error}");
    assert_has(error.to_string(), &[reason]);
}

#[track_caller]
fn assert_cannot_tell(outcome: Result<Principal, TokenError>, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.is_unavailable(), "{error}");
    assert_has(error.to_string(), &[cause]);
}

#[tokio::test]
async fn tokens_of_each_kind_of_key_are_accepted_after_one_fetch() {
    let keys = [Algorithm::RS256, Algorithm::PS384, Algorithm::ES256, Algorithm::ES384, Algorithm::EdDSA]
        .map(|algorithm| Key::of(algorithm, &format!("{algorithm:?}")));
    let issuer = Issuer::with(&keys.each_ref()).await;
    let jwt = issuer.verifier();
    for key in &keys {
        assert_ada(jwt.clone().verify(&key.sign(&issuer.claims())).await);
    }
    assert_eq!(issuer.requests(), [METADATA, "/keys"]);
}

#[tokio::test]
async fn the_principal_has_the_tokens_client_scopes_and_groups_in_each_spelling() {
    let (key, issuer, jwt) = setup().await;
    for claims in [
        json!({"client_id": "desktop", "azp": "other", "scope": "read  write", "scp": "other", "groups": ["on call"]}),
        json!({"azp": "desktop", "scp": ["read", "write"], "groups": "on call"}),
        json!({"azp": "desktop", "scp": "read write", "groups": ["on call", 7]}),
        json!({"azp": "desktop", "scope": ["read", "write"], "groups": ["on call"]}),
    ] {
        let principal = jwt.verify(&key.sign(&issuer.claims_with(claims))).await.unwrap();
        assert_eq!(principal, Principal::new("ada").with_client("desktop"));
        assert_eq!(principal.scopes().collect::<Vec<_>>(), ["read", "write"]);
        assert_eq!(principal.groups().collect::<Vec<_>>(), ["on call"]);
    }
}

#[tokio::test]
async fn a_hook_adapts_or_refuses_the_principal_of_a_good_token() {
    let (key, issuer, jwt) = setup().await;
    let jwt = jwt.map_principal(|principal, claims| {
        Ok(principal.with_tenant(claims["org"].as_str().ok_or_else(|| TokenError::invalid("No org"))?))
    });
    let verify = async |claims| jwt.verify(&key.sign(&issuer.claims_with(claims))).await;
    assert_eq!(verify(json!({"org": "acme"})).await.unwrap(), Principal::new("ada").with_tenant("acme"));
    assert_invalid(verify(json!({})).await, "No org");
    assert_invalid(verify(json!({"org": "acme", "exp": 1})).await, "expired");
}

#[tokio::test]
async fn a_claim_that_is_missing_wrong_or_out_of_date_is_refused_by_name() {
    let (key, issuer, jwt) = setup().await;
    for (changes, reason) in [
        (json!({"iss": null}), "iss"),
        (json!({"iss": format!("{}/", issuer.url)}), "iss"),
        (json!({"iss": [issuer.url]}), "iss"),
        (json!({"aud": null}), "aud"),
        (json!({"aud": []}), "aud"),
        (json!({"aud": "https://mcp.example.com"}), "aud"),
        (json!({"aud": ["https://mcp.example.com/MCP", "https://mcp.example.com/mcp/other"]}), "aud"),
        (json!({"sub": null}), "sub"),
        (json!({"sub": ""}), "sub"),
        (json!({"sub": 7}), "sub"),
        (json!({"exp": null}), "exp"),
        (json!({"exp": "9999999999"}), "exp"),
        (json!({"exp": now() - 31}), "expired"),
        (json!({"nbf": now() + 120}), "not valid yet"),
        (json!({"nbf": "1"}), "not valid yet"),
    ] {
        assert_invalid(jwt.verify(&key.sign(&issuer.claims_with(changes))).await, reason);
    }
}

#[tokio::test]
async fn clocks_can_differ_a_little_and_the_audience_can_be_one_of_several_or_in_capitals() {
    let (key, issuer, jwt) = setup().await;
    for changes in [
        json!({"exp": now() - 2}),
        json!({"nbf": now() + 20}),
        json!({"aud": ["other", RESOURCE]}),
        json!({"aud": "HTTPS://MCP.example.com/mcp"}),
    ] {
        assert_ada(jwt.verify(&key.sign(&issuer.claims_with(changes))).await);
    }
    for (own, named) in [("api://orders", "api://orders"), ("https://mcp.example.com", "https://mcp.example.com/")] {
        let token = key.sign(&issuer.claims_with(json!({"aud": named})));
        assert_ada(Jwt::new(&issuer.url, own).unwrap().verify(&token).await);
    }
}

#[tokio::test]
async fn a_jwt_of_another_type_is_no_access_token() {
    let (key, issuer, jwt) = setup().await;
    let strict = jwt.clone().require_at_jwt();
    for (declared, by_default, strictly) in [
        (json!("at+jwt"), true, true),
        (json!("application/AT+JWT"), true, true),
        (json!("JWT"), true, false),
        (json!(null), true, false),
        (json!("logout+jwt"), false, false),
    ] {
        let token = key.sign_with(json!({"typ": declared}), &issuer.claims());
        let accepted = (jwt.verify(&token).await.is_ok(), strict.verify(&token).await.is_ok());
        assert_eq!(accepted, (by_default, strictly), "{declared}");
    }
}

#[tokio::test]
async fn junk_and_unsigned_or_symmetric_tokens_are_refused_without_a_fetch() {
    let shared = Key::of(Algorithm::HS256, "shared");
    let issuer = Issuer::with(&[&shared]).await;
    let jwt = issuer.verifier();
    let unsigned = format!("{}.{}.", encoded(&json!({"alg": "none"})), encoded(&issuer.claims()));
    for token in ["", "junk", "..", "a.b.c", &unsigned, &shared.sign(&issuer.claims())] {
        assert_invalid(jwt.verify(token).await, "not a JWT with");
    }
    assert!(issuer.requests().is_empty());
}

#[tokio::test]
async fn a_token_that_was_altered_or_signed_by_another_key_is_refused() {
    let (key, issuer, jwt) = setup().await;
    let claims = issuer.claims();
    let altered = key.sign(&claims).replace(&encoded(&claims), &encoded(&changed(&claims, json!({"sub": "root"}))));
    assert_invalid(jwt.verify(&altered).await, "signature");
    assert_invalid(jwt.verify(&Key::new("first").sign(&claims)).await, "signature");
    assert_invalid(jwt.verify(&key.sign_with(json!({"crit": ["new"], "new": 1}), &claims)).await, "malformed");
}

#[tokio::test]
async fn a_key_that_the_token_carries_or_points_to_is_ignored() {
    let (_, issuer, jwt) = setup().await;
    let stranger = Key::new("stranger");
    issuer.serve("/elsewhere", json!({"keys": [stranger.jwk]}));
    let elsewhere = format!("{}/elsewhere", issuer.url);
    let token = stranger.sign_with(json!({"jku": elsewhere, "x5u": elsewhere, "jwk": stranger.jwk}), &issuer.claims());
    assert_invalid(jwt.verify(&token).await, "not one of the issuer's");
    assert_eq!(issuer.requests(), [METADATA, "/keys"]);
}

#[tokio::test]
async fn the_algorithm_must_fit_the_key() {
    let rsa = Key::of(Algorithm::RS256, "rsa");
    let issuer = Issuer::with(&[]).await;
    let any_rsa = changed(&rsa.jwk, json!({"kid": "any", "alg": null}));
    let any_p256 = changed(&Key::new("p256").jwk, json!({"alg": null}));
    issuer.serve("/keys", json!({"keys": [rsa.jwk, any_rsa, any_p256]}));
    let (jwt, claims) = (issuer.verifier(), issuer.claims());

    assert_ada(jwt.verify(&rsa.sign_with(json!({"alg": "PS256", "kid": "any"}), &claims)).await);
    for token in [
        rsa.sign_with(json!({"alg": "PS256"}), &claims),
        Key::new("any").sign(&claims),
        Key::of(Algorithm::ES384, "p256").sign(&claims),
    ] {
        assert_invalid(jwt.verify(&token).await, "does not fit");
    }
}

#[tokio::test]
async fn keys_that_cannot_verify_are_passed_over_and_spoil_no_other() {
    let (key, issuer, jwt) = setup().await;
    let unfit = [
        json!({"kid": "encrypts", "use": "enc"}),
        json!({"kid": "derives", "key_ops": ["deriveKey"]}),
        json!({"kid": "mislabelled", "alg": "RS256"}),
        json!({"kid": "agrees", "alg": "ECDH-ES"}),
        json!({"kid": "new type", "kty": "AKP"}),
        json!({"kid": "new curve", "crv": "secp256k1"}),
        json!({"kid": "broken", "x": "!"}),
    ];
    let mut keys: Vec<_> = unfit.iter().map(|changes| changed(&key.jwk, changes.clone())).collect();
    let padded = format!("{}=", key.jwk["x"].as_str().unwrap());
    keys.extend([json!(7), changed(&key.jwk, json!({"use": "sig", "key_ops": ["verify"], "x": padded}))]);
    issuer.serve("/keys", json!({"keys": keys}));

    assert_ada(jwt.verify(&key.sign(&issuer.claims())).await);
    for jwk in unfit {
        let token = key.sign_with(json!({"kid": jwk["kid"]}), &issuer.claims());
        assert_invalid(jwt.verify(&token).await, "not one of the issuer's");
    }
}

#[tokio::test]
async fn a_token_that_names_no_key_is_tried_with_each() {
    let (first, second) = (Key::new("first"), Key::new("second"));
    let issuer = Issuer::with(&[&first, &second]).await;
    let jwt = issuer.verifier();
    let verify = async |key: &Key| jwt.verify(&key.sign_with(json!({"kid": null}), &issuer.claims())).await;
    assert_ada(verify(&second).await);
    assert_invalid(verify(&Key::new("third")).await, "signature");
}

#[tokio::test]
async fn an_issuer_with_a_path_is_discovered_in_the_specified_order() {
    let (key, issuer, _) = setup().await;
    let name = format!("{}/acme/", issuer.url);
    let appended = "/acme/.well-known/openid-configuration";
    issuer.serve(appended, issuer.metadata(&name));
    assert_ada(Jwt::new(&name, RESOURCE).unwrap().verify(&key.sign(&issuer.claims_with(json!({"iss": name})))).await);
    assert_eq!(
        issuer.requests(),
        ["/.well-known/oauth-authorization-server/acme", "/.well-known/openid-configuration/acme", appended, "/keys"]
    );
}

#[tokio::test]
async fn metadata_that_names_another_issuer_is_not_used() {
    let (key, issuer, jwt) = setup().await;
    issuer.serve(METADATA, issuer.metadata(&format!("{}/other", issuer.url)));
    assert_cannot_tell(jwt.verify(&key.sign(&issuer.claims())).await, "the metadata's issuer is");
    assert_eq!(issuer.requests(), [METADATA, "/.well-known/openid-configuration"]);
}

#[tokio::test]
async fn a_given_jwks_url_needs_no_discovery() {
    let (key, issuer, jwt) = setup().await;
    let jwt = jwt.jwks_url(format!("{}/keys?policy=1", issuer.url)).unwrap();
    assert_ada(jwt.verify(&key.sign(&issuer.claims())).await);
    assert_eq!(issuer.requests(), ["/keys"]);
}

#[test]
fn plain_http_is_refused_at_setup_except_on_loopback() {
    let local = Jwt::new("http://localhost:8080/realms/dev", RESOURCE).unwrap();
    for url in ["http://login.example.com", "http://localhost.example.com", "ftp://localhost", "login.example.com"] {
        assert_has(Jwt::new(url, RESOURCE).unwrap_err().to_string(), &["the issuer's URL", "https"]);
        assert_has(local.clone().jwks_url(url).unwrap_err().to_string(), &["the JWKS URL", "https"]);
    }
    assert!(local.jwks_url("http://[::1]:8080/keys").is_ok());
}

#[test]
fn an_empty_audience_is_refused_at_setup() {
    assert_has(Jwt::new("http://localhost", "").unwrap_err().to_string(), &["the audience is empty"]);
}

#[tokio::test]
async fn a_key_set_that_is_huge_unreadable_empty_or_redirected_gives_no_keys() {
    let (key, issuer, jwt) = setup().await;
    issuer.serve("/huge", json!({"keys": [key.jwk], "padding": "x".repeat(1 << 20)}));
    issuer.serve("/unreadable", json!("Sign in"));
    issuer.serve("/empty", json!({"keys": []}));
    for (path, cause) in [("huge", "is over"), ("unreadable", "cannot be read"), ("empty", "no key"), ("moved", "307")]
    {
        let jwt = jwt.clone().jwks_url(format!("{}/{path}", issuer.url)).unwrap();
        assert_cannot_tell(jwt.verify(&key.sign(&issuer.claims())).await, cause);
    }
}

#[tokio::test]
async fn a_fetch_that_gets_no_answer_times_out() {
    let (key, issuer, jwt) = setup().await;
    let (_stalled, token) = (issuer.stall.write().await, key.sign(&issuer.claims()));
    let (outcome, ()) = tokio::join!(jwt.verify(&token), async {
        issuer.has_had_requests(1).await;
        pass(Duration::from_secs(5)).await;
    });
    assert_cannot_tell(outcome, "no answer in 5s");
}

#[tokio::test]
async fn first_requests_share_one_fetch_even_if_its_starter_hangs_up() {
    let (key, issuer, jwt) = setup().await;
    let token = key.sign(&issuer.claims());
    assert!(jwt.verify(&token).now_or_never().is_none());
    join_all((0..20).map(|_| jwt.verify(&token))).await.into_iter().for_each(assert_ada);
    assert_eq!(issuer.requests(), [METADATA, "/keys"]);
}

#[tokio::test]
async fn a_new_key_is_fetched_for_its_first_token() {
    let (first, issuer, jwt) = setup().await;
    assert_ada(jwt.verify(&first.sign(&issuer.claims())).await);
    let second = Key::new("second");
    issuer.publish(&[&first, &second]);
    pass(PAUSE).await;
    assert_ada(jwt.verify(&second.sign(&issuer.claims())).await);
}

#[tokio::test]
async fn unknown_keys_cause_one_fetch_between_pauses() {
    let (key, issuer, jwt) = setup().await;
    let junk: Vec<_> = (0..20).map(|id| key.sign_with(json!({"kid": id.to_string()}), &issuer.claims())).collect();
    for fetches in 1..=3 {
        for token in &junk {
            assert_invalid(jwt.verify(token).await, "not one of the issuer's");
        }
        assert_eq!(issuer.fetches(), fetches);
        pass(PAUSE).await;
    }
}

#[tokio::test]
async fn a_good_token_does_not_wait_for_the_fetch_that_junk_has_caused() {
    let (key, issuer, jwt) = setup().await;
    let good = key.sign(&issuer.claims());
    assert_ada(jwt.verify(&good).await);
    pass(PAUSE).await;
    let (stalled, junk) = (issuer.stall.write().await, Key::new("junk").sign(&issuer.claims()));
    let (refused, ()) = tokio::join!(jwt.verify(&junk), async {
        issuer.has_had_requests(3).await;
        assert_ada(jwt.verify(&good).now_or_never().expect("it waited"));
        drop(stalled);
    });
    assert_invalid(refused, "not one of the issuer's");
}

#[tokio::test]
async fn a_busy_server_drops_a_withdrawn_key_in_the_background() {
    let (key, issuer, jwt) = setup().await;
    let token = key.sign(&issuer.claims());
    assert_ada(jwt.verify(&token).await);
    issuer.publish(&[&Key::new("second")]);
    pass(5 * MINUTE).await;
    assert_ada(jwt.verify(&token).now_or_never().expect("it waited"));
    until(async || jwt.verify(&token).await.is_err()).await;
    assert_invalid(jwt.verify(&token).await, "not one of the issuer's");
}

#[tokio::test]
async fn an_idle_server_does_not_honour_a_withdrawn_key_even_if_it_was_the_last() {
    let (key, issuer, jwt) = setup().await;
    let token = key.sign(&issuer.claims());
    assert_ada(jwt.verify(&token).await);
    issuer.publish(&[]);
    pass(10 * MINUTE).await;
    assert_cannot_tell(jwt.verify(&token).await, "no key");
}

#[tokio::test]
async fn known_keys_serve_for_an_hour_while_the_issuer_is_down() {
    let (key, issuer, jwt) = setup().await;
    let (token, of_new_key) = (key.sign(&issuer.claims()), Key::new("second").sign(&issuer.claims()));
    assert_ada(jwt.verify(&token).await);
    issuer.stop_serving("/keys");

    pass(55 * MINUTE).await;
    assert_ada(jwt.verify(&token).await);
    pass(PAUSE).await;
    assert_ada(jwt.verify(&token).now_or_never().expect("it waited for an issuer that is known to be down"));
    assert_cannot_tell(jwt.verify(&of_new_key).await, "404");

    pass(5 * MINUTE).await;
    assert_cannot_tell(jwt.verify(&token).await, "404");
}

#[tokio::test]
async fn an_issuer_that_is_down_at_first_is_left_alone_and_then_tried_again() {
    let (key, issuer, jwt) = setup().await;
    let token = key.sign(&issuer.claims());
    issuer.stop_serving("/keys");
    for _ in 0..5 {
        assert_cannot_tell(jwt.verify(&token).await, "404");
    }
    assert_eq!(issuer.fetches(), 1);
    issuer.publish(&[&key]);
    pass(PAUSE).await;
    assert_ada(jwt.verify(&token).await);
}

#[tokio::test]
async fn an_authorization_names_the_verifiers_issuer_and_traces_no_token() {
    let (traces, (key, issuer, jwt)) = (Traces::capture(), setup().await);
    let authorization = Authorization::new(RESOURCE, jwt).unwrap();
    assert_has(format!("{authorization:?}"), &[&format!("issuers: [{:?}]", issuer.url)]);
    for (expiry, status) in [(now() + 600, 200), (1, 401)] {
        let token = key.sign(&issuer.claims_with(json!({"exp": expiry})));
        assert_eq!(send(&authorization, &[format!("Bearer {token}").as_bytes()]).await.status, status);
        assert_lacks(traces.text(), &token.split('.').collect::<Vec<_>>());
    }
    assert_has(traces.text(), &["The token has expired"]);
}
