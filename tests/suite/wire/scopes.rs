//! Tokens at the MCP endpoint, and tools that need scopes.

use mrtr::auth::{Authorization, TokenError};

use super::*;

const METADATA: &str = r#"resource_metadata="https://mcp.example.com/.well-known/oauth-protected-resource/mcp""#;

/// A token is a user and then scopes, with `+` between. Each scope also gives a group, in capitals.
async fn verify(token: String) -> Result<Principal, TokenError> {
    let words: Vec<_> = token.split('+').collect();
    let [user @ ("ada" | "bob"), scopes @ ..] = &words[..] else { return Err(TokenError::invalid("Not known")) };
    let groups = scopes.iter().map(|scope| scope.to_uppercase());
    Ok(Principal::new(*user).with_scopes(scopes.iter().copied()).with_groups(groups))
}

async fn whoami(ctx: Context) -> String {
    let who = ctx.principal().unwrap();
    [who.user()].into_iter().chain(who.scopes()).chain(who.groups()).collect::<Vec<_>>().join(" ")
}

async fn purge(_: Resolve<Confirmed>, State(world): State<World>) -> &'static str {
    world.log("purge");
    "purged"
}

fn tools(server: ServerBuilder) -> ServerBuilder {
    server
        .tool(Tool::new("whoami", whoami))
        .tool(Tool::new("whoami_after_yes", |_: Resolve<Confirmed>, ctx: Context| whoami(ctx)))
        .tool(Tool::new("purge", purge).scope("write").scope("admin"))
}

fn protect(service: HttpService) -> HttpService {
    let authorization = Authorization::new("https://mcp.example.com/mcp", verify).unwrap();
    service.authorize(authorization.issuer("https://login.example.com").scopes(["read"]))
}

fn protected(backend: &Backend) -> HttpService {
    protect(service(backend, tools))
}

fn bearing(caller: &Caller, token: &str) -> Caller {
    caller.with_header("authorization", &*format!("Bearer {token}"))
}

async fn signed_in(service: &HttpService, version: ProtocolVersion, token: &str) -> Caller {
    bearing(&Caller::new(service, version), token).connect().await
}

/// The challenge names all that the tool needs, since the client's next token replaces this one.
#[track_caller]
fn assert_challenged(reply: &Reply) {
    reply.assert_refused(403, INVALID_REQUEST, &["`purge`", "`write`", "`admin`"]);
    let challenge = format!(r#"Bearer error="insufficient_scope", scope="write admin", {METADATA}"#);
    assert_eq!(reply.header("www-authenticate"), challenge);
}

/// Begins a legacy call as one caller, and says yes as another.
async fn answered_by(first: &Caller, name: &str, second: &Caller) -> Value {
    let mut call = first.open(&request(LEGACY, "tools/call", tool(name, none()))).await;
    assert_eq!(second.post(&yes_to(&call.next().await)).await.status, 202);
    call.next().await
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_lacks_any_of_a_tools_scopes_is_challenged_before_it_is_asked() {
    let backend = Backend::memory();
    for version in BOTH_ERAS {
        for token in ["ada", "ada+write", "ada+admin", "ada+write+Admin"] {
            let caller = signed_in(&protected(&backend), version, token).await;
            assert_challenged(&caller.call("purge", none()).await);
            assert_eq!(caller.call("echo", none()).await.text(), "echo");
        }
    }
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_modern_call_needs_its_scopes_to_answer_and_to_get_its_result_again() {
    let backend = Backend::memory();
    let admin = signed_in(&protected(&backend), MODERN, "ada+write+admin").await;
    let demoted = bearing(&admin, "ada+write").on(&protected(&backend));
    let answer = approved(tool("purge", none()), admin.call("purge", none()).await.result());
    assert_challenged(&demoted.request("tools/call", answer.clone()).await);
    assert_eq!(backend.world.effects(), NOTHING);

    assert_eq!(admin.request("tools/call", answer.clone()).await.text(), "purged");
    assert_challenged(&demoted.request("tools/call", answer).await);
    assert_eq!(backend.world.effects(), ["purge"]);
}

on_every_store!(
    async fn a_legacy_call_goes_on_with_the_scopes_and_groups_that_came_with_its_answer(backend: &Backend) {
        let replicas = [protected(backend), protected(backend)];
        let first = signed_in(&replicas[0], LEGACY, "ada+read").await;
        for replica in &replicas {
            for (token, seen) in [("ada+read+write", "ada read write READ WRITE"), ("ada", "ada")] {
                let second = bearing(&first, token).on(replica);
                assert_eq!(text_of(&answered_by(&first, "whoami_after_yes", &second).await), seen);
            }
        }
    }
);

#[tokio::test(start_paused = true)]
async fn a_legacy_call_ends_without_running_if_its_answer_has_lost_a_scope() {
    let backend = Backend::memory();
    let replicas = [protected(&backend), protected(&backend)];
    let admin = signed_in(&replicas[0], LEGACY, "ada+write+admin").await;
    for replica in &replicas {
        let ended = answered_by(&admin, "purge", &bearing(&admin, "ada+write").on(replica)).await;
        assert_error(&ended, INVALID_REQUEST, &["`purge`", "`admin`"]);
        assert_eq!(backend.world.take_effects(), NOTHING);

        assert_eq!(text_of(&answered_by(&admin, "purge", &admin.on(replica)).await), "purged");
        assert_eq!(backend.world.take_effects(), ["purge"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_with_one_call_that_lacks_a_scope_is_challenged_and_none_of_it_runs() {
    let backend = Backend::memory();
    // With no rows, `delete` does not ask.
    backend.world.set_rows(0);
    let caller = signed_in(&protected(&backend), BATCHING, "ada").await;
    let batch = [tool("delete", table()), tool("purge", none())].map(|call| request(BATCHING, "tools/call", call));
    assert_challenged(&caller.post(&json!(batch)).await);
    assert_eq!(text_of(&caller.post(&json!([batch[0]])).await.last()[0]), "deleted 0");
    assert_eq!(backend.world.effects(), ["delete t"]);
}

#[tokio::test(start_paused = true)]
async fn a_hidden_tool_is_not_given_away_by_its_challenge() {
    let backend = Backend::memory();
    let hiding = protect(service(&backend, |server| tools(server).visible(|_, _| false)));
    let lacking = protect(service(&backend, |server| server));
    for version in BOTH_ERAS {
        let hidden = signed_in(&hiding, version, "ada").await.call("purge", none()).await;
        let unknown = signed_in(&lacking, version, "ada").await.call("purge", none()).await;
        assert_error(hidden.last(), INVALID_PARAMS, &["purge"]);
        assert_eq!((hidden.status, &hidden.headers), (unknown.status, &unknown.headers));
        assert_eq!(hidden.last()["error"], unknown.last()["error"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handle_and_a_session_belong_to_a_user_whatever_its_scopes_and_groups() {
    let service = protected(&Backend::memory());

    let modern = signed_in(&service, MODERN, "ada+read").await;
    let answer = approved(tool("whoami_after_yes", none()), modern.call("whoami_after_yes", none()).await.result());
    let stolen = bearing(&modern, "bob+read").request("tools/call", answer.clone()).await;
    assert_error(stolen.last(), INVALID_PARAMS, &["requestState"]);
    assert_eq!(bearing(&modern, "ada+write").request("tools/call", answer).await.text(), "ada write WRITE");

    let legacy = signed_in(&service, LEGACY, "ada+read").await;
    assert_eq!(bearing(&legacy, "bob+read").call("whoami", none()).await.status, 404);
    assert_eq!(bearing(&legacy, "ada+write").call("whoami", none()).await.text(), "ada write WRITE");
}

#[tokio::test(start_paused = true)]
async fn the_metadata_is_published_to_anyone_at_the_resources_host() {
    let anyone = Caller::new(&protected(&Backend::memory()), LEGACY).with_header("host", "mcp.example.com");
    let expected = json!({
        "resource": "https://mcp.example.com/mcp",
        "authorization_servers": ["https://login.example.com"],
        "scopes_supported": ["read"],
        "bearer_methods_supported": ["header"],
    });
    for path in ["/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-protected-resource"] {
        let reply = anyone.at(path).send(Method::GET, Body::empty()).await.finish().await;
        assert_eq!((reply.status, reply.header("content-type"), reply.last()), (200, JSON, &expected));
        // A path that needs no token must be no way in to MCP.
        let posted = anyone.at(path).request("initialize", hello(LEGACY)).await;
        assert_eq!((posted.status, posted.header("allow")), (405, "GET, HEAD"));
    }
}

#[tokio::test(start_paused = true)]
async fn every_request_needs_a_good_token_even_in_a_session() {
    let service = protected(&Backend::memory());
    for version in BOTH_ERAS {
        let caller = signed_in(&service, version, "ada").await;
        let list = request(version, "tools/list", none());
        let invalid =
            format!(r#"Bearer error="invalid_token", {METADATA}, scope="read", error_description="Not known""#);
        for (stranger, challenge) in [
            (caller.with_header("authorization", None), format!(r#"Bearer {METADATA}, scope="read""#)),
            (bearing(&caller, "eve"), invalid),
        ] {
            for method in [Method::POST, Method::GET, Method::DELETE] {
                let reply = stranger.mirroring(&list).send(method, list.to_string().into()).await.finish().await;
                assert_eq!((reply.status, reply.header("www-authenticate")), (401, &*challenge));
            }
        }
        assert_eq!(caller.call("whoami", none()).await.text(), "ada");
    }
}

#[tokio::test(start_paused = true)]
async fn a_principal_from_the_users_own_layer_skips_the_verifier_and_not_the_scopes() {
    let service = protected(&Backend::memory());
    for version in BOTH_ERAS {
        let own = Caller::new(&service, version).with_principal(Principal::new("carol").with_scopes(["write"]));
        let own = own.connect().await;
        for caller in [own.clone(), bearing(&own, "eve"), bearing(&own, "ada+write+admin")] {
            assert_eq!(caller.call("whoami", none()).await.text(), "carol write");
            assert_challenged(&caller.call("purge", none()).await);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_scope_is_needed_even_where_nobody_is_authenticated() {
    let backend = Backend::memory();
    for version in BOTH_ERAS {
        let reply = Caller::new(&service(&backend, tools), version).connect().await.call("purge", none()).await;
        let challenge = r#"Bearer error="insufficient_scope", scope="write admin""#;
        assert_eq!((reply.status, reply.header("www-authenticate")), (403, challenge));
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_prints_its_headers_does_not_print_the_token() {
    let headers = || Tool::new("headers", |ctx: Context| async move { format!("{:?}", ctx.headers()) });
    let service = protect(service(&Backend::memory(), |server| server.tool(headers())));
    for version in BOTH_ERAS {
        let reply = signed_in(&service, version, "ada+s3cret").await.call("headers", none()).await;
        assert_has(reply.text(), &["authorization"]);
        assert_lacks(reply.text(), &["s3cret"]);
    }
}
