//! Which tokens are taken, and what principal they give.

use super::*;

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
