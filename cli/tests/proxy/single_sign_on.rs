//! `[jwt]`, at `/mcp` and in the console.

use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};

use super::{
    sign_in::{REVIEW, browser, header},
    *,
};

struct Issuer {
    /// Where its keys are, which is also its name.
    url: String,
    key: EncodingKey,
}

impl Issuer {
    async fn start() -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let key = EncodingKey::from_ec_der(pair.serialized_der());
        let keys = json!({"keys": [Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap()]});
        Self {
            url: Scripted::modern().on("GET", move |_| test_servers::scripted::status(200, &[], &keys)).url().await,
            key,
        }
    }

    fn sign(&self, kind: &str, claims: Value) -> String {
        let mut all = json!({"iss": self.url, "exp": u32::MAX});
        all.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
        jsonwebtoken::encode(&Header { typ: Some(kind.into()), ..Header::new(Algorithm::ES256) }, &all, &self.key)
            .unwrap()
    }

    fn token(&self, claims: Value) -> String {
        self.sign("JWT", claims)
    }

    async fn proxy(&self, top: &str, keys: &str) -> Proxy {
        let (upstream, url) = (at_url(&shelf(LEGACY)).await, &self.url);
        let jwt =
            format!("[jwt]\nissuer = '{url}'\njwks_url = '{url}'\naudience = 'mcp'\nconsole_audience = 'web'\n{keys}");
        Proxy::start(&format!("wait = '50ms'\n{top}\n{upstream}{REVIEW}{jwt}")).await
    }
}

async fn is_refused_at_mcp(proxy: &Proxy, token: &str) -> bool {
    let connected = signed_in(proxy.connector(MODERN), token).connect().await;
    connected.is_err_and(|error| error.to_string().contains("401"))
}

/// The status, and whether the inbox has a review.
async fn inbox(proxy: &Proxy, token: &str) -> (u16, bool) {
    let response = browser().get(format!("{}/console", proxy.site)).header("x-assertion", token).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap().contains("/console/reviews/"))
}

#[tokio::test]
async fn callers_and_reviewers_are_named_by_the_claims_and_the_header_that_the_settings_give() {
    let issuer = Issuer::start().await;
    let token = |audience: Value, user: &str, org: &str| {
        issuer.token(json!({"aud": audience, "oid": user, "org": org, "realm": {"roles": ["dba"]}}))
    };
    let keys = "user_claim = 'oid'\ngroups_claim = 'realm.roles'\ntenant_claim = 'org'\nconsole_header = 'X-Assertion'";
    let proxy = issuer.proxy("", keys).await;
    for refused in [token(json!("web"), "ada", "acme"), token(json!("mcp"), "ada", "")] {
        assert!(is_refused_at_mcp(&proxy, &refused).await);
    }
    let task = call(&proxy.client_of(&token(json!("mcp"), "ada", "acme"), MODERN).await, "write").await;
    assert_eq!(inbox(&proxy, &token(json!("web"), "bea", "acme")).await, (200, true));
    assert_eq!(inbox(&proxy, &token(json!("web"), "bea", "other")).await, (200, false));
    for audience in [json!("elsewhere"), json!("mcp"), json!(["web", "mcp"])] {
        let agents = token(audience, "bea", "acme");
        assert_eq!((inbox(&proxy, &agents).await.0, proxy.api(&agents, "reviews").await.0), (401, 401));
    }
    proxy.says(&["a token for \"web\" was refused. The token's aud lets it in elsewhere"]).await;
    assert_eq!(proxy.vote(&token(json!("web"), "bea", "acme"), "approve").await, 200);
    success(&finish(task).await);
}

#[tokio::test]
async fn a_person_with_another_sub_in_each_application_cannot_approve_their_own_call() {
    let issuer = Issuer::start().await;
    let of_entra = |audience: &str| {
        issuer.token(
            json!({"aud": audience, "sub": format!("ada in {audience}"), "oid": "ada", "tid": "t", "groups": ["dba"]}),
        )
    };
    let proxy = issuer.proxy("", "user_claim = 'oid'").await;
    call(&proxy.client_of(&of_entra("mcp"), MODERN).await, "write").await;
    let beas = issuer.token(json!({"aud": "web", "oid": "bea", "groups": ["dba"]}));
    let id = proxy.api(&beas, "reviews").await.1["reviews"][0]["id"].as_str().unwrap().to_owned();
    assert_eq!(proxy.api(&of_entra("web"), &format!("reviews/{id}/approve")).await.0, 403);

    let careless = issuer.proxy("", "user_claim = 'sub'").await;
    let of_okta = issuer.token(json!({"aud": "web", "sub": "00u1", "ver": 1, "jti": "ID.x"}));
    for (token, cure) in [(of_entra("web"), "oid"), (of_okta, "uid")] {
        let (status, refusal) = careless.api(&token, "reviews").await;
        assert!(status == 401 && refusal["error"].as_str().unwrap().contains(cure), "{refusal}");
    }
    assert_eq!(careless.api(&issuer.token(json!({"aud": "web", "sub": "ada"})), "reviews").await.0, 200);
}

#[tokio::test]
async fn a_sign_in_proxy_can_sign_its_own_tokens_and_signing_out_ends_one_on_every_replica() {
    let (issuer, gate, redis) = (Issuer::start().await, Issuer::start().await, Redis::start(&[]).await);
    let keys = format!(
        "user_claim = 'upn'\nconsole_issuer = 'tools.example'\nconsole_jwks_url = '{}'\n\
         console_header = 'X-Assertion'\n\
         console_user_claim = 'email'\nconsole_groups_claim = 'roles'\nconsole_sign_out_url = '/gate/sign_out'",
        gate.url
    );
    let top = format!("name = 'db'\nstore = '{}'", redis.url());
    let (one, other) = (issuer.proxy(&top, &keys).await, issuer.proxy(&top, &keys).await);
    call(&one.client_of(&issuer.token(json!({"aud": "mcp", "upn": "Ada@a.example"})), MODERN).await, "write").await;
    let claims = |email: &str| json!({"iss": "tools.example", "aud": "web", "email": email, "roles": ["dba"]});
    let beas = gate.token(claims("bea@a.example"));
    assert_eq!(inbox(&other, &beas).await, (200, true));
    assert_eq!(inbox(&other, &gate.token(claims("ada@a.example"))).await, (200, false));
    assert_eq!(inbox(&other, &issuer.token(claims("bea@a.example"))).await.0, 401);
    assert!(is_refused_at_mcp(&one, &beas).await);

    let leaving = browser().post(format!("{}/console/sign-out", one.site)).header("x-assertion", &beas);
    assert_eq!(header(&leaving.send().await.unwrap(), "refresh"), "0; url=/gate/sign_out");
    assert_eq!(inbox(&other, &beas).await.0, 401);
}

#[tokio::test]
async fn clients_are_told_the_scopes_and_an_access_tokens_type_can_be_required() {
    let issuer = Issuer::start().await;
    let proxy = issuer.proxy("", "user_claim = 'sub'\nscopes = ['api://db/call']\nrequire_at_jwt = true").await;
    assert_has(
        proxy.get("/.well-known/oauth-protected-resource/mcp").await.1,
        &[r#""scopes_supported":["api://db/call"]"#],
    );
    assert_has(proxy.connector(MODERN).connect().await.unwrap_err(), &[r#"scope="api://db/call""#]);
    let claims = json!({"aud": "mcp", "sub": "ada"});
    assert!(is_refused_at_mcp(&proxy, &issuer.token(claims.clone())).await);
    success(&call(&proxy.client_of(&issuer.sign("at+jwt", claims), MODERN).await, "read").await);
    assert_eq!(proxy.api(&issuer.token(json!({"aud": "web", "sub": "ada"})), "reviews").await.0, 200);
}

#[tokio::test]
async fn an_inbox_that_is_empty_for_want_of_groups_is_explained_in_the_log() {
    let issuer = Issuer::start().await;
    let proxy = issuer.proxy("", "user_claim = 'sub'").await;
    for (user, name, value, cause) in [
        (
            "ada",
            "realm_access",
            json!({"roles": ["dba"]}),
            r#"no claim "groups"; groups_claim could name "realm_access.roles""#,
        ),
        (
            "bea",
            "groups",
            json!(["/eng/dba"]),
            r#"none of the groups "dba", and so has an empty inbox: the token's claim "groups" has "/eng/dba""#,
        ),
        ("cal", "_claim_names", json!({"groups": "src1"}), "too many groups"),
    ] {
        assert_eq!(proxy.api(&issuer.token(json!({"aud": "web", "sub": user, name: value})), "reviews").await.0, 200);
        proxy.says(&[user, cause]).await;
    }
}

#[tokio::test]
async fn a_token_for_one_upstreams_url_opens_no_other_and_not_the_console() {
    let (issuer, upstream) = (Issuer::start().await, shelf(MODERN).url().await);
    let (url, all) = (&issuer.url, "https://tools.example/mcp");
    let proxy = Proxy::start(&format!(
        "upstreams = {{ staging.url = '{upstream}', live.url = '{upstream}' }}\n[jwt]\nissuer = '{url}'\n\
         jwks_url = '{url}'\naudience = '{all}'\nconsole_audience = 'web'\nuser_claim = 'oid'"
    ))
    .await;
    let token = |audience: Value| issuer.token(json!({"aud": audience, "oid": "ada"}));
    let opens = async |name: &str, audience: &str| {
        let connector = Connector::http([format!("{}/mcp/{name}", proxy.site)]).version(MODERN);
        signed_in(connector, &token(audience.into())).connect().await.is_ok()
    };
    let staging = format!("{all}/staging");
    assert!(opens("live", all).await && opens("staging", all).await && opens("staging", &staging).await);
    assert!(!opens("live", &staging).await);
    assert_eq!(proxy.api(&token(json!("web")), "reviews").await.0, 200);
    assert_eq!(proxy.api(&token(json!(["web", staging])), "reviews").await.0, 401);
}
