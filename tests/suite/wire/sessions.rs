//! Legacy sessions: what they cost, whose they are, and which stream carries their notifications.

use futures::future::join_all;
use tokio::time::sleep;

use super::*;

/// Two replicas, and a caller of each in the same session.
async fn shared_session(backend: &Backend, limits: Limits) -> ([Server; 2], [Caller; 2]) {
    let servers = [(); 2].map(|()| replica(backend, |server| server.limits(limits.clone())));
    let [first, second] = servers.clone().map(HttpService::new);
    let caller = Caller::new(&first, LEGACY).with_principal(Principal::new("ada")).connect().await;
    (servers, [caller.clone(), caller.on(&second)])
}

async fn listen(caller: &Caller) -> Stream {
    let stream = caller.send(Method::GET, Body::empty()).await;
    assert_eq!(stream.status, 200);
    stream
}

/// Adds about 100 KB to the session's log, and leaves it subscribed to nothing more.
async fn lengthen_history(caller: &Caller) {
    let uri = format!("note://{}", "x".repeat(500));
    for _ in 0..100 {
        caller.subscribe(&uri).await.assert_done();
        caller.unsubscribe(&uri).await.assert_done();
    }
}

/// Which of these resources' updates a stream hears of.
async fn heard(server: &Server, stream: &mut Stream, uris: &[&str]) -> Vec<String> {
    for uri in uris {
        server.notify_resource_updated(*uri).await;
    }
    stream.drain().await.iter().map(|update| update["params"]["uri"].as_str().unwrap().into()).collect()
}

/// How often each stream hears of one change.
async fn times_told(server: &Server, streams: &mut [Stream]) -> Vec<usize> {
    server.notify_tools_changed().await;
    join_all(streams.iter_mut().map(Stream::drain)).await.iter().map(Vec::len).collect()
}

#[tokio::test(start_paused = true)]
async fn a_request_reads_only_the_end_of_a_long_history() {
    let backend = Backend::memory();
    let (_, callers) = shared_session(&backend, Limits::default()).await;
    lengthen_history(&callers[0]).await;
    // A replica reads the whole log once, when it first meets the session.
    backend.store.state().bytes_read = 0;
    callers[1].request("ping", none()).await.assert_done();
    assert!(backend.store.state().bytes_read > 100_000);

    for (index, caller) in callers.iter().cycle().take(6).enumerate() {
        for (method, params) in [
            ("ping", none()),
            ("tools/call", tool("echo", none())),
            ("resources/subscribe", json!({"uri": format!("note://{index}")})),
        ] {
            backend.store.state().bytes_read = 0;
            caller.request(method, params).await.result();
            let bytes_read = backend.store.state().bytes_read;
            assert!(bytes_read < 2000, "{method} has read {bytes_read} bytes");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_remembers_a_session_still_sees_it_change_and_end() {
    let backend = Backend::memory();
    let (servers, [here, there]) = shared_session(&backend, Limits::default()).await;
    here.subscribe("note://old").await.assert_done();
    lengthen_history(&here).await;
    // The log alone must be enough.
    backend.store.state().drop_messages = true;
    there.unsubscribe("note://old").await.assert_done();
    there.subscribe("note://new").await.assert_done();
    backend.store.state().drop_messages = false;
    assert_eq!(heard(&servers[0], &mut listen(&here).await, &["note://old", "note://new"]).await, ["note://new"]);

    backend.store.state().drop_messages = true;
    assert_eq!(there.send(Method::DELETE, Body::empty()).await.status, 200);
    here.request("ping", none()).await.assert_refused(404, INVALID_REQUEST, &["Session not found"]);
}

on_every_store!(
    async fn subscriptions_that_are_made_at_once_on_two_replicas_all_land(backend: &Backend) {
        let (servers, callers) = shared_session(backend, Limits::default()).await;
        // A read is then out of date by the time that its writer acts on it.
        backend.store.state().read_takes = Duration::from_millis(1);
        let uris: Vec<_> = (0..40).map(|index| format!("note://{index}")).collect();
        let subscribing = uris.iter().zip(callers.iter().cycle()).map(|(uri, caller)| caller.subscribe(uri));
        join_all(subscribing).await.iter().for_each(Reply::assert_done);
        let mut stream = listen(&callers[0]).await;
        for uri in &uris {
            servers[1].notify_resource_updated(uri).await;
            assert_eq!(stream.next().await["params"]["uri"], *uri);
        }
    }
);

#[tokio::test(start_paused = true)]
async fn subscriptions_that_are_made_at_once_do_not_pass_the_limit_together() {
    let backend = Backend::memory();
    let (_, callers) = shared_session(&backend, Limits::default().subscriptions(5)).await;
    backend.store.state().read_takes = Duration::from_millis(1);
    let uris: Vec<_> = (0..20).map(|index| format!("note://{index}")).collect();
    let replies = join_all(uris.iter().zip(callers.iter().cycle()).map(|(uri, caller)| caller.subscribe(uri))).await;
    let (taken, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.last()["result"] == none());
    assert_eq!(taken.len(), 5);
    refused.iter().for_each(|reply| reply.assert_refused(200, INVALID_PARAMS, &["Limits::subscriptions"]));
}

#[tokio::test(start_paused = true)]
async fn a_subscription_can_be_ended_when_the_sessions_log_is_full() {
    let (servers, [caller, _]) = shared_session(&Backend::memory(), Limits::default().session_bytes(1000)).await;
    let (ended, kept) = ("note://ended", format!("note://{}", "x".repeat(1000)));
    caller.subscribe(ended).await.assert_done();
    caller.subscribe(&kept).await.assert_done();
    caller.subscribe("note://more").await.assert_refused(200, INVALID_REQUEST, &["Limits::session_bytes"]);
    let mut stream = listen(&caller).await;
    caller.unsubscribe(ended).await.assert_done();
    assert_eq!(heard(&servers[1], &mut stream, &[ended, &kept, "note://more"]).await, [kept]);
}

#[tokio::test(start_paused = true)]
async fn to_anyone_but_its_principal_a_session_is_like_one_that_never_was() {
    let (_, callers) = shared_session(&Backend::memory(), Limits::default()).await;
    // So that one replica has the session in its memory, and the other must read it.
    lengthen_history(&callers[0]).await;
    let (ada, ping) = (|| Principal::new("ada"), request(LEGACY, "ping", none()).to_string());
    for owner in &callers {
        for method in [Method::POST, Method::GET, Method::DELETE] {
            let send = async |caller: Caller| caller.send(method.clone(), ping.clone().into()).await.finish().await;
            let unknown = send(owner.with_header("mcp-session-id", "never-was")).await;
            unknown.assert_refused(404, INVALID_REQUEST, &["Session not found"]);
            for other in [None, Some(Principal::new("bob")), Some(ada().with_tenant("t")), Some(ada().with_client("c"))]
            {
                let reply = send(owner.with_principal(other)).await;
                assert_eq!((reply.status, &reply.messages), (404, &unknown.messages));
            }
        }
        owner.request("ping", none()).await.assert_done();
    }
}

#[tokio::test(start_paused = true)]
async fn a_notification_goes_on_the_newest_stream_alone_and_another_takes_over_when_that_closes() {
    for replicas in [[0, 0, 0], [0, 1, 0], [0, 0, 1]] {
        let (servers, callers) = shared_session(&Backend::memory(), Limits::default()).await;
        let mut streams = Vec::new();
        for replica in replicas {
            streams.push(listen(&callers[replica]).await);
            for server in &servers {
                let told = times_told(server, &mut streams).await;
                assert_eq!((told.last(), told.iter().sum()), (Some(&1), 1), "{told:?} on {replicas:?}");
            }
        }
        while streams.len() > 1 {
            streams.pop();
            sleep(Duration::from_secs(1)).await;
            let told = times_told(&servers[0], &mut streams).await;
            assert_eq!(told.iter().sum::<usize>(), 1, "{told:?} on {replicas:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_newest_stream_keeps_its_turn_for_hours_and_when_an_older_one_closes() {
    let (servers, [here, there]) = shared_session(&Backend::memory(), Limits::default()).await;
    let (oldest, mut streams) = (listen(&here).await, [listen(&here).await, listen(&there).await]);
    drop(oldest);
    for pause in [1, 2 * 3600] {
        sleep(Duration::from_secs(pause)).await;
        assert_eq!(times_told(&servers[0], &mut streams).await, [0, 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn each_session_of_a_principal_is_told() {
    let (servers, [caller, _]) = shared_session(&Backend::memory(), Limits::default()).await;
    let other = caller.with_header("mcp-session-id", None).connect().await;
    assert_eq!(times_told(&servers[1], &mut [listen(&caller).await, listen(&other).await]).await, [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_many_newer_ones_have_passed_over_is_closed() {
    let (servers, [caller, _]) = shared_session(&Backend::memory(), Limits::default()).await;
    let (oldest, mut newer) = (listen(&caller).await, Vec::new());
    for _ in 0..20 {
        newer.push(listen(&caller).await);
        sleep(Duration::from_secs(1)).await;
    }
    assert!(oldest.finish().await.messages.is_empty());
    let told = times_told(&servers[0], &mut newer).await;
    assert_eq!((told.last(), told.iter().sum()), (Some(&1), 1), "{told:?}");
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_not_to_be_stored_by_a_browser() {
    let caller = Caller::new(&service(&Backend::memory(), |server| server), LEGACY).connect().await;
    assert_has(caller.call("echo", none()).await.header("cache-control"), &["no-store"]);
}

#[tokio::test(start_paused = true)]
async fn deleting_a_session_withdraws_its_open_question_and_sends_no_response() {
    let backend = Backend::memory();
    let (_servers, [holder, other]) = shared_session(&backend, Limits::default()).await;
    let mut call = holder.open(&request(LEGACY, "tools/call", tool("delete", table()))).await;
    let question = call.next().await;
    other.send(Method::DELETE, Body::empty()).await;
    let [withdrawal] = call.finish().await.messages.try_into().unwrap();
    assert_eq!(withdrawal["method"], "notifications/cancelled");
    assert_eq!(withdrawal["params"]["requestId"], question["id"]);
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn no_yes_counts_once_its_calls_stream_has_closed() {
    let backend = Backend::memory();
    let (_servers, [holder, other]) = shared_session(&backend, Limits::default()).await;
    let mut call = holder.open(&request(LEGACY, "tools/call", tool("delete", table()))).await;
    let question = call.next().await;
    drop(call);
    backend.world.has_seen("Abandoned", 1).await;
    assert_eq!(other.post(&yes_to(&question)).await.status, 202);
    sleep(LEASE).await;
    assert_eq!(backend.world.effects(), NOTHING);
}
