//! Several upstreams in one file.

use super::{browser::vote, settings::explain, *};

fn named(name: &str, section: String) -> String {
    section.replace("[upstream]", &format!("[upstreams.{name}]"))
}

async fn client(proxy: &Proxy, upstream: &str, user: &str, version: ProtocolVersion) -> Client {
    let connector = Connector::http([format!("{}/mcp/{upstream}", proxy.site)]).version(version);
    signed_in(connector.capabilities([Capability::Form]), user).connect().await.unwrap()
}

async fn both(top: &str, rules: &str) -> (Proxy, [Scripted; 2]) {
    let servers = [shelf(MODERN), shelf(LEGACY)];
    let tables = named("staging", at_url(&servers[0]).await) + &named("live", as_child(&servers[1]).await);
    (
        Proxy::start(&format!("wait = '50ms'\noperators = 'ops'\naudit = 'audit'\n{top}{tables}{rules}{USERS}")).await,
        servers,
    )
}

#[tokio::test]
async fn no_answer_or_remembered_approval_crosses() {
    let (proxy, [_, live]) = both("", "").await;
    let (one, other) = (client(&proxy, "staging", "ada", MODERN).await, client(&proxy, "live", "ada", MODERN).await);
    let asked = call(&one, "write").await;
    assert_eq!(answer(&asked.by(&other), "yes").await.error_code(), Some(-32602));
    success(&answer(&asked, "remember").await);
    success(&answer(&call(&other, "write").await, "remember").await);
    assert_eq!(live.heard("tools/call").len(), 1);
    let grants = proxy.api("cal-web", "grants").await.1["grants"].as_array().unwrap().clone();
    let of_live = grants.iter().find(|grant| grant["server"] == "live").unwrap();
    assert_eq!(proxy.api("cal-web", &format!("grants/{}/revoke", of_live["id"].as_str().unwrap())).await.0, 200);
    success(&one.call("write", json!({"n": 2})).await.unwrap());
    message(&other.call("write", json!({"n": 2})).await.unwrap());
    assert_has(proxy.get("/mcp").await.1, &["/mcp/live, /mcp/staging"]);
    assert_has(proxy.get("/.well-known/oauth-protected-resource/mcp/staging").await.1, &["/mcp/staging\""]);
}

#[tokio::test]
async fn one_console_has_the_reviews_calls_and_blocks_of_all() {
    let (proxy, [staging, live]) = both("name = 'team'\n", REVIEW).await;
    let clients = [client(&proxy, "staging", "ada", LEGACY).await, client(&proxy, "live", "ada", LEGACY).await];
    for n in 0..60 {
        clients[n % 2].call("write", json!({"n": n})).await.unwrap();
    }
    let (_, first) = proxy.api("bea-web", "reviews").await;
    let (_, second) = proxy.api("bea-web", &format!("reviews?cursor={}", first["next"].as_str().unwrap())).await;
    let all = [&first, &second].into_iter().flat_map(|page| page["reviews"].as_array().unwrap());
    assert!(all.map(|review| review["arguments"]["n"].as_u64().unwrap()).eq((0..60).rev()) && first["total"] == 60);
    let page =
        reqwest::Client::new().get(format!("{}/console/reviews?search=staging", proxy.site)).bearer_auth("bea-web");
    assert_eq!(page.send().await.unwrap().text().await.unwrap().matches(">on</span>").count(), 30);
    assert_eq!(first["reviews"][0]["server"], "team/live");
    proxy.vote("bea-web", "approve").await;
    live.hears("tools/call").await;
    let post = async |path: &str, body: Value| {
        let request = reqwest::Client::new().post(format!("{}/console/api/{path}", proxy.site)).bearer_auth("cal-web");
        request
            .header("content-type", "application/json")
            .body(body.to_string())
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
    };
    until(async || proxy.api("cal-web", "calls?state=done").await.1["calls"][0]["server"] == "team/live").await;
    assert_has(post("calls/revoke", json!({"user": "ada", "reason": "Stop"})).await, &["59"]);
    post("blocks", json!({"user": "ada", "reason": "Frozen"})).await;
    for client in &clients {
        assert_has(failure(&call(client, "read").await), &["Frozen"]);
    }
    assert!(staging.heard("tools/call").is_empty());
    let mut verifying = Command::new(MRTR);
    verifying.args(["audit", "--verify"]).arg(proxy.setup.path("audit"));
    assert_eq!(run(verifying).await.0, 0);
    assert_has(proxy.setup.read("audit"), &[r#""server":"team/live""#, r#""server":"team/staging""#]);
}

#[tokio::test]
async fn one_that_is_down_or_hangs_stops_no_other_and_none_inherits_anothers_secrets() {
    let broken = "[upstreams.gone]\ncommand = ['false']\nenv.K = '${KEY}'\n\
        [upstreams.hung]\ncommand = ['sh', '-c', 'cat >/dev/null']\n";
    let rule =
        "[[rule]]\nupstreams = 'good'\ntools = 'write'\naction = 'allow'\n[[test]]\ntool = 'write'\nexpect = 'allow'";
    let good = named("good", noting(&shelf(MODERN)).await) + "env.OWN = '${MINE}'\n";
    let variables = [("KEY", "SECRET"), ("MINE", "its own")];
    let proxy = Proxy::start_with(&format!("{broken}{good}{rule}"), |it| _ = it.envs(variables)).await;
    success(&call(&client(&proxy, "good", "", MODERN).await, "write").await);
    for line in ["[gone] the upstream", "[good] allow: read, write", "not checked on hung"] {
        proxy.says(&[line]).await;
    }
    assert_eq!(
        [proxy.get("/ready").await.0, proxy.get("/ready/good").await.0, proxy.get("/ready/gone").await.0],
        [200, 200, 503]
    );
    assert_has(proxy.setup.read("environment"), &["OWN=its own"]);
    assert_lacks(proxy.setup.read("environment"), &["SECRET"]);
}

#[tokio::test]
async fn on_stdio_one_is_served_and_its_console_decides_the_others_reviews_too() {
    let (one, other) = (shelf(LEGACY), shelf(LEGACY));
    let tables = named("one", as_child(&one).await)
        + "env.K = '${one}'\n"
        + &named("other", as_child(&other).await)
        + "env.K = '${other}'\n";
    let setup = Arc::new(Setup::new(format!("wait = '50ms'\nstore = 'sqlite://db'\n{tables}")));
    setup.script("browser", r#"echo "$1" >>"$(dirname "$0")/opened""#);
    let mut links = Vec::new();
    let mut tasks = Vec::new();
    for name in ["one", "other"] {
        let used = setup.clone();
        let (connector, _) = on_stdio(move || {
            let mut command = used.command();
            command.args(["--upstream", name]).env(name, "set").env("BROWSER", used.path("browser"));
            command
        });
        tasks.push(call(&connector.version(LEGACY).connect().await.unwrap(), "write").await);
        until(async || setup.read("opened").lines().count() > links.len()).await;
        links.push(setup.read("opened").lines().next_back().unwrap().to_owned());
    }
    let [(sign_in, _), (_, page)] = [&links[0], &links[1]].map(|link| link.split_once("&page=").unwrap());
    assert_eq!(vote(&format!("{sign_in}&page={page}"), "approve").await, 303);
    success(&finish(tasks.pop().unwrap()).await);
    assert_eq!((one.heard("tools/call").len(), other.heard("tools/call").len()), (0, 1));
}

#[tokio::test]
async fn what_could_mean_two_things_is_a_mistake() {
    let two = "[upstreams.a]\ncommand = 'true'\n[upstreams.b]\ncommand = 'true'\n";
    assert_has(run(Setup::new(two).command()).await.2, &["--upstream a"]);
    for (settings, words) in [
        (format!("{two}[upstream]\ncommand = 'true'"), "do not go with [upstream]"),
        (format!("{two}[upstreams.'a/b']\ncommand = 'true'"), "part of a URL"),
        (format!("{two}[upstreams.c]"), "needs a `command` or a `url`"),
        (format!("{two}{ALLOW_ALL}upstreams = 'c'"), "has the name \"c\""),
    ] {
        let (status, _, errors) = explain(&Setup::new(settings)).await;
        assert!(status == 2 && errors.contains(words), "{errors}");
    }
}
