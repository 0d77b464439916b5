use serde_json::json;

use crate::support::{Bank, Reply, Visitor};

/// The paths that show something, and those that change something, as pages and in the API.
async fn routes(bank: &Bank) -> [Vec<String>; 2] {
    let (_, review) = bank.payment(json!({})).await;
    let ops = bank.visitor("ops");
    let call = ops.only("calls").await;
    bank.grant("ada", "attic").await;
    let grant = ops.only("grants").await;
    let shown =
        ["reviews", &format!("reviews/{review}"), "calls", &format!("calls/{call}"), "grants"].map(String::from);
    let changing = [
        format!("reviews/{review}/approve"),
        format!("reviews/{review}/reject"),
        format!("calls/{call}/revoke"),
        format!("calls/{call}/settle"),
        format!("grants/{grant}/revoke"),
    ];
    [shown, changing].map(|paths| paths.into_iter().flat_map(|path| [format!("api/{path}"), path]).collect())
}

async fn assert_nothing_changed(bank: &Bank) {
    let ops = bank.visitor("ops");
    assert_eq!(bank.visitor("bea").all("reviews").await[0]["votes"], json!([]));
    assert_eq!((ops.all("calls?state=waiting").await.len(), ops.all("grants").await.len()), (1, 1));
}

/// Someone who would be allowed to use this path.
fn entitled(bank: &Bank, path: &str) -> Visitor {
    bank.visitor(if path.contains("reviews") { "bea" } else { "ops" })
}

#[track_caller]
fn assert_protected(reply: &Reply) {
    let policy: Vec<_> = reply.header("content-security-policy").split("; ").collect();
    for directive in ["default-src 'none'", "frame-ancestors 'none'", "form-action 'self'", "base-uri 'none'"] {
        assert!(policy.contains(&directive), "{policy:?}");
    }
    assert!(!policy.iter().any(|directive| directive.contains("script") || directive.contains("unsafe")));
    let names = ["x-frame-options", "x-content-type-options", "cache-control", "referrer-policy"];
    assert_eq!(names.map(|name| reply.header(name)), ["DENY", "nosniff", "no-store", "same-origin"]);
    assert!(!reply.body.contains("<script") && !reply.body.contains("://"));
}

#[tokio::test]
async fn every_response_has_the_protective_headers() {
    let bank = Bank::new();
    let mut statuses = std::collections::BTreeSet::new();
    for path in routes(&bank).await.concat().iter().map(String::as_str).rev().chain(["nowhere", "api/nowhere"]) {
        for visitor in [bank.stranger(), bank.visitor("dov"), entitled(&bank, path)] {
            for method in ["GET", "HEAD", "POST", "PUT", "OPTIONS"] {
                let reply = visitor.send(method, &format!("/console/{path}"), "").await;
                assert_protected(&reply);
                assert_eq!(reply.header("content-type") == "application/json", path.starts_with("api/"), "{path}");
                statuses.insert(reply.status.as_u16());
            }
        }
    }
    assert_eq!(Vec::from_iter(statuses), [200, 303, 400, 401, 403, 404, 405, 409]);
}

#[tokio::test]
async fn the_policy_allows_the_page_s_own_style_sheet_by_a_fresh_nonce() {
    let bank = Bank::new();
    let bea = bank.visitor("bea");
    let nonce = |reply: Reply| {
        let nonce =
            reply.header("content-security-policy").split("'nonce-").nth(1).unwrap().split('\'').next().unwrap();
        assert!(reply.body.contains(&format!("<style nonce=\"{nonce}\">")));
        nonce.to_owned()
    };
    assert_ne!(nonce(bea.get("").await), nonce(bea.get("").await));
}

#[tokio::test]
async fn a_stranger_is_told_why_and_shown_nothing() {
    let bank = Bank::new();
    for path in routes(&bank).await.concat() {
        for reply in [bank.stranger().get(&path).await, bank.stranger().post(&path, "").await] {
            reply.has(401, ["must sign you in"]).lacks("bank");
        }
    }
    assert_nothing_changed(&bank).await;
}

#[tokio::test]
async fn only_a_post_changes_anything() {
    let bank = Bank::new();
    let [shown, changing] = routes(&bank).await;
    for path in changing {
        for method in ["GET", "HEAD", "PUT", "DELETE", "OPTIONS"] {
            let reply = entitled(&bank, &path).send(method, &format!("/console/{path}?reason=a&note=b"), "").await;
            assert_eq!(reply.has(405, []).header("allow"), "POST");
        }
    }
    for path in shown {
        let visitor = entitled(&bank, &path);
        assert_eq!(visitor.post(&path, "").await.has(405, []).header("allow"), "GET, HEAD");
        let head = visitor.send("HEAD", &format!("/console/{path}"), "").await.has(200, []);
        assert!(head.body.is_empty() && head.header("content-length") != "0");
    }
    assert_nothing_changed(&bank).await;
}

#[tokio::test]
async fn another_origin_can_link_to_the_console_and_post_to_none_of_it() {
    let bank = Bank::new();
    let [shown, changing] = routes(&bank).await;
    let from_elsewhere = |path| {
        let mut visitor = entitled(&bank, path);
        visitor.headers.extend([("origin", "https://other.example"), ("sec-fetch-site", "cross-site")]);
        visitor
    };
    for path in &changing {
        from_elsewhere(path).post(path, "").await.has(403, ["another origin"]);
    }
    for path in &shown {
        assert!(!from_elsewhere(path).get(path).await.has(200, []).headers.contains_key("access-control-allow-origin"));
    }
    assert_nothing_changed(&bank).await;
}

/// A vote on an unknown review gets as far as its 404 only if its origin is allowed.
async fn is_allowed(visitor: &Visitor, uri: &str, headers: &[(&'static str, &'static str)]) -> bool {
    let mut visitor = visitor.clone();
    visitor.headers = headers.into();
    let status = visitor.send("POST", &format!("{uri}/console/api/reviews/any/approve"), "").await.status;
    assert!(status == 403 || status == 404, "{status}");
    status == 404
}

#[tokio::test]
async fn a_post_is_judged_by_its_site_and_its_origin() {
    let bank = Bank::new();
    let bea = bank.visitor("bea");
    for (site, origin, expected) in [
        (None, None, true),
        (Some("same-origin"), None, true),
        (Some("none"), None, true),
        (Some("same-origin"), Some("https://bank.example"), true),
        (None, Some("http://bank.example"), true),
        (None, Some("https://BANK.example:443"), true),
        (Some("same-site"), None, false),
        (Some("cross-site"), Some("https://bank.example"), false),
        (Some(""), None, false),
        (Some("same-origin"), Some("null"), false),
        (Some("same-origin"), Some("https://other.example"), false),
        (None, Some("null"), false),
        (None, Some(""), false),
        (None, Some("https://bank.example:8443"), false),
        (None, Some("https://bank.example:80"), false),
        (None, Some("https://bank.example.other.example"), false),
        (None, Some("https://www.bank.example"), false),
        (None, Some("app://bank.example"), false),
    ] {
        let headers = [("host", Some("bank.example")), ("sec-fetch-site", site), ("origin", origin)];
        let headers: Vec<_> = headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        assert_eq!(is_allowed(&bea, "", &headers).await, expected, "{headers:?}");
    }
    let own = ("origin", "https://bank.example");
    assert!(!is_allowed(&bea, "", &[("host", "bank.example"), own, ("origin", "null")]).await);
    // HTTP/2 has the host in the URI.
    assert!(is_allowed(&bea, "https://bank.example", &[own]).await);
    assert!(!is_allowed(&bea, "", &[own]).await);
}

#[tokio::test]
async fn a_configured_origin_is_allowed_whatever_the_host_and_only_with_its_scheme() {
    let bank = Bank::new();
    let mut bea = bank.visitor("bea");
    let proxied = [("host", "backend:8000"), ("origin", "https://ops.example"), ("x-forwarded-host", "ops.example")];
    assert!(!is_allowed(&bea, "", &proxied).await);
    bea.console = bea.console.origin("https://ops.example/");
    assert!(is_allowed(&bea, "", &proxied).await);
    assert!(is_allowed(&bea, "", &[("host", "backend:8000"), ("origin", "http://backend:8000")]).await);
    assert!(!is_allowed(&bea, "", &[("host", "ops.example"), ("origin", "http://ops.example")]).await);
}

#[tokio::test]
async fn a_body_has_a_limit() {
    let bank = Bank::new();
    let (_, id) = bank.payment(json!({})).await;
    let (bea, padding) = (bank.visitor("bea"), " ".repeat(256 << 10));
    bea.post(&format!("api/reviews/{id}/approve"), format!("{{}}{padding}")).await.is_refusal(413);
    bea.post(&format!("api/reviews/{id}/approve"), padding).await.has(200, []);
}

#[tokio::test]
async fn a_store_s_failure_is_reported_without_its_cause() {
    let bank = Bank::new();
    let [shown, _] = routes(&bank).await;
    bank.fleet.fail_store();
    let cause = bank.fleet.server(1).inbox(&crate::support::person("bea")).list(None).await.unwrap_err().to_string();
    for path in shown {
        entitled(&bank, &path).get(&path).await.has(503, ["The store is not answering"]).lacks(&cause);
    }
}
