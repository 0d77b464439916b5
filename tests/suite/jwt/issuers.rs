//! Tokens and key sets in the shapes that real issuers give them.

use super::*;

const ZITADEL_ROLES: &str = "urn:zitadel:iam:org:project:roles";

#[tokio::test]
async fn each_issuers_token_names_its_user_client_and_groups() {
    let (key, issuer, jwt) = setup().await;
    let with = |user: &str, groups: &str| jwt.clone().user_claim(user).groups_claim(groups);
    let granted = json!({"dba": {"1": "acme.example"}});
    for (name, jwt, claims) in [
        ("Entra 1", with("oid", "roles"), json!({"sub": "x", "oid": "ada", "appid": "desk", "roles": ["dba"]})),
        ("Okta", with("uid", "groups"), json!({"sub": "a@b.example", "uid": "ada", "cid": "desk", "groups": ["dba"]})),
        ("Auth0", with("sub", "https://a.example/roles"), json!({"azp": "desk", "https://a.example/roles": ["dba"]})),
        (
            "Keycloak with no sub",
            with("preferred_username", "resource_access.mcp.example.roles"),
            json!({
                "sub": null,
                "preferred_username": "ada",
                "azp": "desk",
                "resource_access": {"mcp.example": {"roles": ["dba"]}},
            }),
        ),
        ("Keycloak's paths", jwt.clone(), json!({"azp": "desk", "groups": ["/dba", "/interns/ops"]})),
        (
            "Cognito",
            Jwt::new(&issuer.url, "desk").unwrap(),
            json!({"aud": null, "token_use": "access", "client_id": "desk", "cognito:groups": ["dba"]}),
        ),
        ("Zitadel", with("sub", ZITADEL_ROLES), json!({"client_id": "desk", ZITADEL_ROLES: granted})),
        ("Zitadel's list", with("sub", ZITADEL_ROLES), json!({"client_id": "desk", ZITADEL_ROLES: [granted]})),
        (
            "Google",
            Jwt::with_keys_at("https://accounts.google.com", RESOURCE, format!("{}/keys", issuer.url)).unwrap(),
            json!({"iss": "accounts.google.com", "azp": "desk", "groups": "dba"}),
        ),
    ] {
        let principal = jwt.verify(&key.sign(&issuer.claims_with(claims))).await;
        let principal = principal.unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(principal, Principal::new("ada").with_client("desk"), "{name}");
        assert!(principal.is_in_group("dba") && !principal.is_in_group("ops"), "{name}: {principal:?}");
    }
}

#[tokio::test]
async fn what_is_ambiguous_is_refused_and_traced_once_with_the_claim_and_the_cause() {
    let (key, issuer, jwt) = setup().await;
    let sign = |claims| key.sign(&issuer.claims_with(claims));
    let of_graph = Key::new("first").sign_with(json!({"nonce": "n"}), &issuer.claims());
    let unverified = |flag: Value| sign(json!({"email": "a@b.example", "email_verified": flag}));
    let fresh = || issuer.verifier();
    for (jwt, token, cause) in [
        (fresh(), sign(json!({"iss": "https://sts.windows.net/1/"})), r#"it has "https://sts.windows.net/1/""#),
        (fresh(), sign(json!({"aud": "account"})), r#"aud is not this server: it has "account""#),
        (fresh(), sign(json!({"aud": null, "client_id": RESOURCE})), "aud is not this server: it has none"),
        (fresh(), sign(json!({"aud": null, "token_use": "access", "client_id": "other"})), r#"it has "other""#),
        (fresh().user_claim("oid"), sign(json!({})), "no valid oid: its claims are"),
        (fresh().tenant_claim("tid"), sign(json!({"tid": ""})), "no valid tid"),
        (fresh().user_claim("email"), unverified(json!(false)), "email_verified"),
        (fresh().user_claim("email"), unverified(json!("false")), "email_verified"),
        (fresh(), key.sign_with(json!({"typ": "application/okta-internal-at+jwt"}), &issuer.claims()), "okta-internal"),
        (fresh(), of_graph, "Microsoft Graph"),
        (fresh(), "ya29.opaque".into(), "opaque one"),
        (Jwt::new(&issuer.url, "web").unwrap().apart_from(&jwt), sign(json!({"aud": ["web", RESOURCE]})), "elsewhere"),
    ] {
        let traces = Traces::capture();
        assert_invalid(jwt.verify(&token).await, cause);
        assert_invalid(jwt.verify(&token).await, cause);
        assert_eq!(traces.text().matches(cause).count(), 1, "{cause}: {}", traces.text());
    }
}

#[tokio::test]
async fn groups_that_cannot_be_read_are_traced_and_count_for_nothing() {
    let (key, issuer, _) = setup().await;
    for (name, claims, cause) in [
        ("groups", json!({"_claim_names": {"groups": "src1"}}), "too many groups"),
        ("groups", json!({"hasgroups": true}), "too many groups"),
        ("groups", json!({"groups": [{"id": "1", "name": "dba"}]}), "neither a name nor a list"),
        ("resource_access", json!({"resource_access": {"dba": {"roles": []}}}), "neither a name nor a list"),
    ] {
        let (traces, jwt) = (Traces::capture(), issuer.verifier().groups_claim(name));
        assert_eq!(jwt.verify(&key.sign(&issuer.claims_with(claims))).await.unwrap().groups().count(), 0);
        assert_has(traces.text(), &["\"ada\" has no groups", name, cause]);
    }
}

#[tokio::test]
async fn a_modulus_may_start_with_a_zero_and_an_issuer_with_its_own_keys_need_not_be_a_url() {
    let key = Key::of(Algorithm::RS256, "rsa");
    let issuer = Issuer::with(&[]).await;
    let modulus = [vec![0], BASE64.decode(key.jwk["n"].as_str().unwrap()).unwrap()].concat();
    issuer.serve("/keys", json!({"keys": [changed(&key.jwk, json!({"n": BASE64.encode(modulus), "alg": null}))]}));
    let jwt = Jwt::with_keys_at("tools.example.com", RESOURCE, format!("{}/keys", issuer.url)).unwrap();
    assert_ada(jwt.verify(&key.sign(&issuer.claims_with(json!({"iss": "tools.example.com"})))).await);
    assert!(jwt.issuers().is_empty());
}
