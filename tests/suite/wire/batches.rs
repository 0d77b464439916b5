//! Batches over HTTP, which only 2025-03-26 has.

use super::*;

/// Sampling is how a version with no forms can be asked.
async fn greet(ctx: Context) -> Result<String> {
    Ok(ctx.ask("model", Elicit::sample(Sampling::new("Say hello.", 9))).await?.text())
}

#[track_caller]
fn hello_to(question: &Value) -> Value {
    assert_eq!(question["method"], "sampling/createMessage", "{question}");
    let result = json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "Hello"}});
    json!({"jsonrpc": "2.0", "id": question["id"], "result": result})
}

async fn connected(backend: &Backend, version: ProtocolVersion) -> Caller {
    Caller::new(&service(backend, |server| server.tool(Tool::new("greet", greet))), version).connect().await
}

#[track_caller]
fn response_to<'a>(request: &Value, batch: &'a Value) -> &'a Value {
    let found = batch.as_array().unwrap().iter().find(|response| response["id"] == request["id"]);
    found.unwrap_or_else(|| panic!("{request} has no response in {batch}"))
}

fn notification() -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"})
}

#[tokio::test(start_paused = true)]
async fn each_request_in_a_batch_gets_its_own_response_and_a_bad_one_spoils_no_other() {
    // Clients of this version send no header for it.
    let caller = connected(&Backend::memory(), BATCHING).await.with_header("mcp-protocol-version", None);
    let (ping, echo) = (request(BATCHING, "ping", none()), request(BATCHING, "tools/call", tool("echo", none())));
    let bad = [
        (request(BATCHING, "tools/call", none()), INVALID_PARAMS, "`params.name`"),
        (request(BATCHING, "tools/dance", none()), METHOD_NOT_FOUND, "tools/dance"),
        (request(BATCHING, "initialize", hello(BATCHING)), INVALID_REQUEST, "`initialize`"),
        (request(MODERN, "tools/list", none()), INVALID_REQUEST, "another version"),
        (json!({"id": "old", "method": "ping"}), INVALID_REQUEST, "`jsonrpc`"),
        (json!(7), INVALID_REQUEST, "an object"),
    ];
    let members = [ping.clone(), notification()].into_iter().chain(bad.iter().map(|(member, ..)| member.clone()));
    let reply = caller.post(&members.chain([echo.clone()]).collect()).await;
    let batch = reply.last();
    assert_eq!((reply.status, batch.as_array().unwrap().len()), (200, bad.len() + 2), "{reply:?}");
    assert_eq!(response_to(&ping, batch)["result"], none());
    assert_eq!(text_of(response_to(&echo, batch)), "echo");
    for (member, code, why) in &bad {
        assert_error(response_to(member, batch), *code, &[why]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_with_no_request_is_only_accepted_and_an_empty_one_is_refused() {
    let caller = connected(&Backend::memory(), BATCHING).await;
    let reply = caller.post(&json!([notification(), {"jsonrpc": "2.0", "id": "stray", "result": {}}])).await;
    assert_eq!((reply.status, reply.messages.len()), (202, 0));
    caller.post(&json!([])).await.assert_refused(400, INVALID_REQUEST, &["empty"]);
}

#[tokio::test(start_paused = true)]
async fn calls_in_a_batch_ask_on_its_stream_and_can_be_answered_in_a_batch_at_another_replica() {
    let backend = Backend::memory();
    let caller = connected(&backend, BATCHING).await;
    let calls = [(); 2].map(|()| request(BATCHING, "tools/call", tool("greet", none())));
    let mut stream = caller.open(&json!(calls)).await;
    let answers = json!([hello_to(&stream.next().await), hello_to(&stream.next().await)]);
    assert_eq!(caller.on(&service(&backend, |server| server)).post(&answers).await.status, 202);
    let batch = stream.next().await;
    assert_eq!(calls.map(|call| text_of(response_to(&call, &batch))), ["Hello"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_call_in_a_batch_is_cancelled_alone_and_gets_no_response() {
    let caller = connected(&Backend::memory(), BATCHING).await;
    let [kept, cancelled] = [(); 2].map(|()| request(BATCHING, "tools/call", tool("greet", none())));
    let mut stream = caller.open(&json!([kept, cancelled])).await;
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": cancelled["id"]}});
    let answers = json!([cancel, hello_to(&stream.next().await), hello_to(&stream.next().await)]);
    assert_eq!(caller.post(&answers).await.status, 202);
    let reply = stream.finish().await;
    assert_eq!(reply.last().as_array().unwrap().len(), 1, "{reply:?}");
    assert_eq!(text_of(response_to(&kept, reply.last())), "Hello");
}

#[tokio::test(start_paused = true)]
async fn a_confirmation_in_a_batch_fails_alone_since_its_version_has_no_forms() {
    let backend = Backend::memory();
    let [delete, echo] =
        [tool("delete", table()), tool("echo", none())].map(|call| request(BATCHING, "tools/call", call));
    let reply = connected(&backend, BATCHING).await.post(&json!([delete, echo])).await;
    assert_eq!(reply.messages.len(), 1, "{reply:?}");
    assert_has(failure_of(response_to(&delete, reply.last())), &["`delete`", "2025-03-26"]);
    assert_eq!(text_of(response_to(&echo, reply.last())), "echo");
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_refused_on_any_other_version_and_outside_a_session() {
    let backend = Backend::memory();
    // With no rows, `delete` does not ask.
    backend.world.set_rows(0);
    let mut callers = vec![Caller::new(&service(&backend, |server| server), BATCHING)];
    for version in [MODERN, LEGACY, OLDEST_ASKABLE, OLDEST] {
        callers.push(connected(&backend, version).await);
    }
    // The handshake decides, and not the header.
    callers.push(connected(&backend, LEGACY).await.with_header("mcp-protocol-version", BATCHING.as_str()));
    for caller in callers {
        let reply = caller.post(&json!([request(caller.version, "tools/call", tool("delete", table()))])).await;
        reply.assert_refused(400, INVALID_REQUEST, &["batch", "2025-03-26"]);
    }
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_answer_in_a_batch_that_is_refused_does_not_leave_its_call_waiting() {
    let backend = Backend::memory();
    let caller = connected(&backend, LEGACY).await;
    let mut call = caller.open(&request(LEGACY, "tools/call", tool("delete", table()))).await;
    caller.post(&json!([yes_to(&call.next().await)])).await.assert_refused(400, INVALID_REQUEST, &["batch"]);
    assert_has(failure_of(&call.next().await), &["could not be read", "batch"]);
    assert_eq!(backend.world.effects(), NOTHING);
}
