//! How people reach the console of a proxy that listens. `scripts/interop` does the same in a real browser.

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
    let (redis, upstream) = (Redis::start(&[]).await, at_url(&shelf(LEGACY)).await);
    let settings = format!("public_url = 'https://example.com/db'\nstore = '{}'\n{upstream}{USERS}", redis.url());
    let (one, other) = (Proxy::start(&settings).await, Proxy::start(&settings).await);
    let (status, form) = one.get("/console/reviews?cursor=%22%3E").await;
    assert_eq!(status, 401);
    assert_has(form, &[r#"action="/db/console/sign-in?page=%2Freviews%3Fcursor%3D%2522%253E""#]);
    let post = async |page: &str, token: &str, site: &str| {
        let request =
            browser().post(format!("{}/console/sign-in?page={page}", one.site)).header("sec-fetch-site", site);
        request.body(format!("token={token}")).send().await.unwrap()
    };
    for (token, site, status) in
        [("nobody", "same-origin", 401), ("", "same-origin", 401), ("bea-web", "same-site", 403)]
    {
        let refused = post("", token, site).await;
        assert_eq!((refused.status().as_u16(), header(&refused, "set-cookie")), (status, ""));
    }
    for elsewhere in ["https://evil.example", "@evil.example", "/../../x", "/a%0d%0aB:c"] {
        assert_eq!(header(&post(elsewhere, "bea-web", "same-origin").await, "location"), "/db/console");
    }
    let welcome = post("/reviews", "+bea-web+", "same-origin").await;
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

pub const REVIEW: &str = "[[rule]]\ntools = 'write'\naction = 'review'\nreviewers = 'dba'\n";

impl Proxy {
    async fn post(&self, path: &str, cookie: &str, form: &str) -> reqwest::Response {
        let request = browser().post(format!("{}/console/{path}", self.site)).header("cookie", cookie);
        request.body(form.to_owned()).send().await.unwrap()
    }

    async fn session(&self, user: &str) -> String {
        cookie_of(&self.post("sign-in", "", &format!("token={user}-web")).await)
    }

    async fn status_in(&self, cookie: &str) -> u16 {
        let request = browser().get(format!("{}/console/api/reviews", self.site)).header("cookie", cookie);
        request.send().await.unwrap().status().as_u16()
    }
}

async fn two_replicas(redis: &Redis) -> [Proxy; 2] {
    let settings = format!("wait = '50ms'\nstore = '{}'\n{}{REVIEW}{USERS}", redis.url(), at_url(&shelf(LEGACY)).await);
    [Proxy::start(&settings).await, Proxy::start(&settings).await]
}

#[tokio::test]
async fn an_agents_token_opens_no_console_and_a_reviewers_calls_nothing() {
    let proxy = Proxy::start(&format!("wait = '50ms'\n{}{REVIEW}{USERS}", at_url(&shelf(LEGACY)).await)).await;
    call(&proxy.client_of("ada", MODERN).await, "write").await;
    let id = proxy.api("bea-web", "reviews").await.1["reviews"][0]["id"].as_str().unwrap().to_owned();
    let agents = "bea";
    let (status, refusal) = proxy.api(agents, &format!("reviews/{id}/approve")).await;
    assert_eq!(status, 401);
    assert_has(refusal, &["console_token"]);
    for path in ["sign-in".into(), format!("reviews/{id}/approve")] {
        let refused = proxy.post(&path, "", "token=bea").await;
        assert_eq!((refused.status().as_u16(), header(&refused, "set-cookie")), (401, ""));
    }
    assert_eq!(proxy.api("bea-web", &format!("reviews/{id}")).await.1["state"], "open");
    assert_has(signed_in(proxy.connector(MODERN), "bea-web").connect().await.unwrap_err(), &["401", "console_token"]);
}

#[tokio::test]
async fn signing_out_ends_that_session_on_every_replica_and_no_other() {
    let mut redis = Redis::start(&[]).await;
    let [one, other] = &two_replicas(&redis).await;
    let (laptop, phone) = (one.session("bea").await, one.session("bea").await);
    let foreign = browser().post(format!("{}/console/sign-out", one.site)).header("origin", "https://evil.example");
    assert_eq!(foreign.header("cookie", &laptop).send().await.unwrap().status(), 403);
    assert_eq!(other.status_in(&laptop).await, 200);

    let left = one.post("sign-out", &laptop, "").await;
    assert_has(header(&left, "set-cookie"), &["mrtr_console=;", "Max-Age=0"]);
    assert_has(one.get(header(&left, "location")).await.1, &["You have signed out", "Your token"]);
    assert_eq!(
        [one.status_in(&laptop).await, other.status_in(&laptop).await, other.status_in(&phone).await],
        [401, 401, 200]
    );

    // To sign in as another is to sign out.
    let cals = cookie_of(&other.post("sign-in", &phone, "token=cal-web").await);
    assert_eq!([one.status_in(&phone).await, one.status_in(&cals).await], [401, 200]);
    redis.kill();
    assert_eq!((one.post("sign-out", &cals, "").await.status().as_u16(), one.status_in(&cals).await), (503, 503));
}

#[tokio::test]
async fn a_vote_after_the_session_leads_through_the_sign_in_to_its_page_and_does_not_count() {
    let redis = Redis::start(&[]).await;
    let [one, other] = &two_replicas(&redis).await;
    call(&one.client_of("ada", MODERN).await, "write").await;
    let id = one.api("bea-web", "reviews").await.1["reviews"][0]["id"].as_str().unwrap().to_owned();
    let (ended, reject) = (one.session("bea").await, format!("reviews/{id}/reject"));
    one.post("sign-out", &ended, "").await;

    let kept = other.post(&reject, &ended, "shown_to=user%3Dbea&reason=Wrong+table").await;
    assert_eq!(kept.status(), 401);
    let form = [&format!(r#"action="/console/{reject}""#), r#"value="nobody""#, r#"value="Wrong table""#];
    assert_has(kept.text().await.unwrap(), &[&form[..], &["did not count", "Your token"]].concat());
    let again = |token: &str| format!("shown_to=nobody&reason=Wrong+table&token={token}");
    assert_has(
        one.post(&reject, &ended, &again("typo")).await.text().await.unwrap(),
        &[&form[..], &["not known"]].concat(),
    );
    let back = one.post(&reject, &ended, &again("bea-web")).await;
    let session = cookie_of(&back);
    assert_has(back.text().await.unwrap(), &["did not count", "Wrong table</textarea>"]);
    assert_eq!(one.api("bea-web", &format!("reviews/{id}")).await.1["state"], "open");

    assert_eq!(other.post(&reject, &one.session("cal").await, "shown_to=user%3Dbea").await.status(), 409);
    assert_eq!(other.post(&reject, &session, "shown_to=user%3Dbea").await.status(), 303);
}
