//! How people reach the console of a proxy that listens. `scripts/interop` does the same in a real browser.

use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};

use super::*;

pub fn browser() -> reqwest::Client {
    reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

pub fn header<'a>(response: &'a reqwest::Response, name: &str) -> &'a str {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

pub fn cookie_of(response: &reqwest::Response) -> String {
    header(response, "set-cookie").split(';').next().unwrap().into()
}

#[tokio::test]
async fn a_token_opens_a_session_that_every_replica_takes_in_the_console_and_none_at_mcp() {
    let settings = format!("public_url = 'https://example.com/db'\n{}{USERS}", at_url(&shelf(LEGACY)).await);
    let (one, other) = (Proxy::start(&settings).await, Proxy::start(&settings).await);
    let (status, form) = one.get("/console/reviews?cursor=%22%3E").await;
    assert_eq!(status, 401);
    assert_has(form, &[r#"action="/db/console/sign-in?page=%2Freviews%3Fcursor%3D%2522%253E""#]);
    let post = async |page: &str, token: &str, site: &str| {
        let request =
            browser().post(format!("{}/console/sign-in?page={page}", one.site)).header("sec-fetch-site", site);
        request.body(format!("token={token}")).send().await.unwrap()
    };
    for (token, site, status) in [("nobody", "same-origin", 401), ("", "same-origin", 401), ("bea", "same-site", 403)] {
        let refused = post("", token, site).await;
        assert_eq!((refused.status().as_u16(), header(&refused, "set-cookie")), (status, ""));
    }
    for elsewhere in ["https://evil.example", "@evil.example", "/../../x", "/a%0d%0aB:c"] {
        assert_eq!(header(&post(elsewhere, "bea", "same-origin").await, "location"), "/db/console");
    }
    let welcome = post("/reviews", "+bea+", "same-origin").await;
    assert_eq!(header(&welcome, "location"), "/db/console/reviews");
    assert_has(header(&welcome, "set-cookie"), &["Path=/db/console;", "HttpOnly", "SameSite=Lax", "Secure"]);
    let cookie = cookie_of(&welcome);
    let visit = async |path| {
        browser().get(format!("{}{path}", other.site)).header("cookie", format!("a=b; {cookie}")).send().await.unwrap()
    };
    assert_has(visit("/console").await.text().await.unwrap(), &["Signed in as", "bea"]);
    assert_eq!([visit("/console/api/reviews").await.status(), visit("/mcp").await.status()], [200, 401]);
    assert_eq!(other.api("nobody", "reviews").await.0, 401);
}

#[tokio::test]
async fn jwts_name_callers_and_reviewers_by_the_claims_and_the_header_that_the_settings_give() {
    let key = EncodingKey::from_ec_der(
        rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialized_der(),
    );
    let keys = json!({"keys": [Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap()]});
    let issuer = Scripted::modern().on("GET", move |_| test_servers::scripted::status(200, &[], &keys)).url().await;
    let token = |audience: &str, user: &str, org: &str| {
        let realm = json!({"roles": ["dba"]});
        let claims = json!({"iss": issuer, "aud": audience, "sub": user, "exp": u32::MAX, "org": org, "realm": realm});
        jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &key).unwrap()
    };
    let settings = format!(
        "wait = '50ms'\n{}[[rule]]\ntools = 'write'\naction = 'review'\nreviewers = 'dba'\n[jwt]\nissuer = '{issuer}'\n\
         jwks_url = '{issuer}'\naudience = 'mcp'\ngroups_claim = 'realm.roles'\ntenant_claim = 'org'\n\
         console_audience = 'web'\nconsole_header = 'X-Assertion'",
        at_url(&shelf(LEGACY)).await
    );
    let proxy = Proxy::start(&settings).await;
    for refused in [token("web", "ada", "acme"), token("mcp", "ada", "")] {
        assert_has(signed_in(proxy.connector(MODERN), &refused).connect().await.unwrap_err(), &["401"]);
    }
    let task = call(&proxy.client_of(&token("mcp", "ada", "acme"), MODERN).await, "write").await;
    let inbox = async |token: String| {
        let response =
            browser().get(format!("{}/console", proxy.site)).header("x-assertion", token).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap().contains("/console/reviews/"))
    };
    assert_eq!(inbox(token("web", "bea", "acme")).await, (200, true));
    assert_eq!(inbox(token("web", "bea", "other")).await, (200, false));
    assert_eq!(inbox(token("elsewhere", "bea", "acme")).await, (401, false));
    assert_eq!(proxy.vote(&token("mcp", "bea", "acme"), "approve").await, 200);
    success(&finish(task).await);
}
