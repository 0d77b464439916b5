//! Bearer tokens and their challenges, through the layer on a user's own routes.

use std::future::Ready;

use axum::{Extension, Router, body::Body, extract::Request, routing::get};
use http::{HeaderValue, header::AUTHORIZATION};
use http_body_util::BodyExt;
use mrtr::{
    Principal,
    auth::{Authorization, TokenError, Verifier},
};
use tower::ServiceExt;

use crate::support::{Traces, assert_has, assert_lacks};

const RESOURCE: &str = "https://mcp.example.com/mcp";
const METADATA: &str = r#"resource_metadata="https://mcp.example.com/.well-known/oauth-protected-resource/mcp""#;
const TOKEN: &str = "ada|s3cret";

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub challenge: String,
    pub body: String,
}

/// Sends a request with these `Authorization` headers to a route that describes its principal and its headers.
pub async fn send(authorization: &Authorization, credentials: &[&[u8]]) -> Reply {
    async fn describe(Extension(principal): Extension<Principal>, request: Request) -> String {
        format!("{principal:?} {:?}", request.headers())
    }
    // No request may pass on the strength of a principal that it already had.
    let mut request = Request::get("/me").extension(Principal::new("stranger"));
    for value in credentials {
        request = request.header(AUTHORIZATION, HeaderValue::from_bytes(value).unwrap());
    }
    let routes = Router::new().route("/me", get(describe)).layer(authorization.clone());
    let (head, body) = routes.oneshot(request.body(Body::empty()).unwrap()).await.unwrap().into_parts();
    Reply {
        status: head.status.as_u16(),
        challenge: head.headers.get("www-authenticate").map_or("", |value| value.to_str().unwrap()).into(),
        body: String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap(),
    }
}

async fn send_token(verifier: impl Verifier) -> Reply {
    send(&Authorization::new(RESOURCE, verifier).unwrap(), &[format!("Bearer {TOKEN}").as_bytes()]).await
}

async fn only_ada(token: String) -> Result<Principal, TokenError> {
    if token == TOKEN { Ok(Principal::new("ada").with_scopes(["read"])) } else { Err(TokenError::invalid("Not known")) }
}

fn authorization() -> Authorization {
    Authorization::new(RESOURCE, only_ada).unwrap().scopes(["read", "write"])
}

fn open_to_any_token() -> Authorization {
    Authorization::new(RESOURCE, |token: String| async { Ok(Principal::new(token)) }).unwrap()
}

#[tokio::test]
async fn a_good_token_gives_the_route_its_principal_however_the_header_is_spelt() {
    for prefix in ["Bearer ", "bearer ", "BEARER ", "Bearer    ", " Bearer\t"] {
        let reply = send(&authorization(), &[format!("{prefix}{TOKEN} ").as_bytes()]).await;
        assert_eq!((reply.status, reply.challenge.as_str()), (200, ""), "{prefix:?}");
        assert_has(reply.body, &[r#"user: "ada""#, r#"["read"]"#]);
    }
}

#[tokio::test]
async fn a_request_with_no_bearer_token_is_told_where_to_get_one_without_an_error_code() {
    let cases: [&[&[u8]]; 6] =
        [&[], &[b""], &[b"Basic YWRhOg=="], &[b"Bearerada|s3cret"], &[TOKEN.as_bytes()], &[b"B\xffsic x"]];
    for credentials in cases {
        let reply = send(&authorization(), credentials).await;
        assert_eq!((reply.status, reply.challenge), (401, format!(r#"Bearer {METADATA}, scope="read write""#)));
    }
}

#[tokio::test]
async fn a_challenge_has_no_scope_unless_some_are_set() {
    assert_eq!(send(&open_to_any_token(), &[]).await.challenge, format!("Bearer {METADATA}"));
}

#[tokio::test]
async fn an_empty_token_or_a_second_header_is_a_bad_request() {
    let cases: [&[&[u8]]; 4] = [&[b"Bearer"], &[b"Bearer   "], &[b"Bearer a", b"Bearer a"], &[b"Basic a", b"Bearer a"]];
    for credentials in cases {
        let reply = send(&open_to_any_token(), credentials).await;
        assert_eq!(reply.status, 400);
        assert_has(reply.challenge, &[r#"error="invalid_request""#, METADATA]);
    }
}

#[tokio::test]
async fn a_token_that_is_not_visible_ascii_is_invalid_whatever_the_verifier_would_say() {
    for credentials in ["Bearer é".as_bytes(), b"Bearer \xff\xfe", b"Bearer a b", b"Bearer a, Bearer b"] {
        let reply = send(&open_to_any_token(), &[credentials]).await;
        assert_eq!(reply.status, 401);
        assert_has(reply.challenge, &[r#"error="invalid_token""#]);
    }
}

#[tokio::test]
async fn an_invalid_token_gets_the_reason_and_the_way_to_another() {
    let reply = send(&authorization(), &[b"Bearer other"]).await;
    let expected =
        format!(r#"Bearer error="invalid_token", {METADATA}, scope="read write", error_description="Not known""#);
    assert_eq!((reply.status, reply.challenge, reply.body.as_str()), (401, expected, "Not known"));
}

#[tokio::test]
async fn a_description_is_made_safe_and_short_for_its_header() {
    let description = |_: String| async { Err(TokenError::invalid(format!("\"a\"\r\nb\\é{}", "x".repeat(9000)))) };
    let Reply { challenge, .. } = send_token(description).await;
    assert_has(&challenge, &[r#"error_description="'a'  b??xxx"#]);
    assert!(challenge.len() < 500 && challenge.ends_with("x\""), "{challenge}");
}

#[tokio::test]
async fn a_verifier_that_cannot_tell_gives_503_and_its_cause_is_only_traced() {
    let traces = Traces::capture();
    let reply = send_token(|_: String| async { Err(TokenError::unavailable("the database is down")) }).await;
    assert_eq!((reply.status, reply.challenge.as_str()), (503, ""));
    assert_lacks(reply.body, &["database"]);
    assert_has(traces.text(), &["the database is down"]);
}

#[tokio::test]
async fn a_verifier_that_panics_lets_no_one_in() {
    fn at_once(_: String) -> Ready<Result<Principal, TokenError>> {
        panic!("before there is a future")
    }
    async fn later(_: String) -> Result<Principal, TokenError> {
        tokio::task::yield_now().await;
        panic!("in the future")
    }
    assert_eq!((send_token(at_once).await.status, send_token(later).await.status), (503, 503));
}

#[tokio::test]
async fn a_token_reaches_no_trace_and_no_debug_output() {
    let traces = Traces::capture();
    send_token(|token: String| async move { Err(TokenError::invalid(format!("{token} is unknown"))) }).await;
    send_token(|token: String| async move { Err(TokenError::unavailable(format!("GET /{token} failed"))) }).await;
    let admitted = send_token(only_ada).await;
    assert_has(traces.text(), &["[token] is unknown", "GET /[token] failed"]);
    assert_has(&admitted.body, &["authorization"]);
    assert_lacks(traces.text() + &admitted.body, &[TOKEN]);
}
