//! Finding, fetching and caching the issuer's keys.

use super::*;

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
