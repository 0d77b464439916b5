//! Finding a server's era.

use tokio::time::Instant;

use super::*;

async fn version(connector: &Connector) -> Result<ProtocolVersion, Error> {
    let client = connector.connect().await?;
    let name = client.server_info().and_then(|info| info.get("name"));
    assert_eq!(name, Some("shelf".into()));
    assert_done(client.call("t", json!({})).await);
    client.close().await;
    Ok(client.version())
}

#[tokio::test]
async fn each_era_is_found_on_each_transport() {
    for (server, expected, handshakes) in [(Scripted::modern(), MODERN, 0), (Scripted::legacy(), LEGACY, 2)] {
        for connector in both(&server).await {
            assert_eq!(version(&connector).await, Ok(expected));
        }
        assert_eq!(
            (server.heard("server/discover").len(), server.heard("notifications/initialized").len()),
            (2, handshakes)
        );
    }
}

#[tokio::test]
async fn a_legacy_server_may_meet_discovery_in_any_way() {
    let unnamed = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "No session"}});
    for steps in [
        status(400, &[], unnamed),
        status(404, &[], ""),
        status(500, &[], "Oops"),
        status(202, &[], ""),
        vec![Step::Die],
    ] {
        let server = Scripted::legacy().on("server/discover", move |_| steps.clone());
        assert_eq!(version(&http(&server).await).await, Ok(LEGACY));
    }
    for habit in [|heard: &Heard| vec![heard.result(json!({}))], |_: &Heard| vec![Step::Die], |_: &Heard| vec![]] {
        assert_eq!(
            version(&stdio(&Scripted::legacy().on("server/discover", habit)).await.timeout(None)).await,
            Ok(LEGACY)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_ignores_discovery_costs_three_seconds() {
    let server = Scripted::legacy().on("server/discover", |_| vec![Step::Hang]);
    let started = Instant::now();
    assert_eq!(version(&in_process(&server)).await, Ok(LEGACY));
    assert_eq!(version(&in_process(&server).version(MODERN)).await, Err(Error::Version(Vec::new())));
    assert_eq!(started.elapsed().as_secs(), 6);
    assert!(server.heard("notifications/cancelled").is_empty());
}

#[tokio::test]
async fn a_modern_server_that_starts_slowly_is_still_found() {
    let slow = || {
        Scripted::modern().on("server/discover", |heard| {
            [vec![Step::Await(|heard| heard.method == "initialize")], Scripted::modern().usual(heard)].concat()
        })
    };
    let has_both_eras =
        || slow().on("initialize", |heard| [vec![Step::Pause(60 * SECOND)], Scripted::legacy().usual(heard)].concat());
    let connectors =
        [stdio(&slow()).await, http(&slow()).await, stdio(&has_both_eras()).await, http(&has_both_eras()).await];
    assert_eq!(futures::future::join_all(connectors.iter().map(version)).await, vec![Ok(MODERN); 4]);
}

#[tokio::test]
async fn a_child_that_takes_seconds_to_start_is_started_once_and_is_not_tied_to_the_legacy_era() {
    let of_both_eras = || Scripted::legacy().on("server/discover", |heard| Scripted::modern().usual(heard));
    let starts = [(of_both_eras(), 3.5, MODERN), (Scripted::modern(), 6.5, MODERN), (Scripted::legacy(), 3.5, LEGACY)];
    let check = async |(server, seconds, era): (Scripted, f64, ProtocolVersion)| {
        assert_eq!(version(&Connector::shell(format!("sleep {seconds}; {}", server.command().await))).await, Ok(era));
        assert_eq!(["server/discover", "initialize"].map(|it| server.heard(it).len()), [1, era.is_legacy().into()]);
    };
    futures::future::join_all(starts.map(check)).await;
}

#[tokio::test(start_paused = true)]
async fn a_passing_failure_of_discovery_does_not_make_a_server_a_legacy_one() {
    for (failures, era) in [(1, MODERN), (2, MODERN), (usize::MAX, LEGACY)] {
        let server = Scripted::legacy().on("server/discover", move |heard| {
            if heard.earlier < failures { status(503, &[], "") } else { Scripted::modern().usual(heard) }
        });
        assert_eq!(version(&in_process(&server)).await, Ok(era));
        assert_eq!(server.heard("initialize").is_empty(), failures == 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_prefers_the_legacy_era_discovers_only_a_server_that_lacks_it() {
    let silent = Scripted::modern().on("initialize", |_| vec![Step::Hang]);
    for (server, era) in [(Scripted::legacy(), LEGACY), (Scripted::modern(), MODERN), (silent, MODERN)] {
        assert_eq!(version(&in_process(&server).preferring(LEGACY)).await, Ok(era));
        assert_eq!(server.heard("server/discover").is_empty(), era.is_legacy());
    }
}

#[tokio::test]
async fn an_unsupported_version_leads_to_one_on_offer_or_names_them() {
    let offering = |offered: Value| {
        let refuse = move |heard: &Heard| vec![heard.error(-32022, json!({"supported": offered}))];
        Scripted::legacy().on("server/discover", refuse)
    };
    for connector in both(&offering(json!(["2027-01-01", "2025-06-18", "2025-03-26"]))).await {
        assert_eq!(version(&connector).await, Ok(ProtocolVersion::V2025_06_18));
        assert!(
            version(&connector.version(MODERN))
                .await
                .unwrap_err()
                .to_string()
                .contains("2027-01-01, 2025-06-18, 2025-03-26")
        );
    }
    let future = offering(json!(["2027-01-01"]));
    for connector in both(&future).await {
        assert_eq!(version(&connector).await, Err(Error::Version(vec!["2027-01-01".into()])));
    }
    assert!(future.heard("initialize").is_empty());

    let refusal = json!({
        "jsonrpc": "2.0",
        "id": null,
        "error": {"code": -32022, "message": "No", "data": {"supported": ["2026-07-28"]}},
    });
    let modern = Scripted::modern().on("initialize", move |_| status(400, &[], &refusal));
    assert_eq!(version(&http(&modern).await.version(LEGACY)).await, Err(Error::Version(vec!["2026-07-28".into()])));
}

#[tokio::test]
async fn a_refused_handshake_is_quoted_and_a_401_is_not_tried_again() {
    let chooses = Scripted::legacy().on("initialize", |heard| vec![heard.result(json!({"protocolVersion": "0.1"}))]);
    assert!(matches!(version(&http(&chooses).await).await, Err(Error::Handshake(why)) if why.contains("\"0.1\"")));

    let guarded = Scripted::legacy().on("server/discover", |_| status(401, &[("www-authenticate", "Bearer")], ""));
    assert!(matches!(version(&http(&guarded).await).await, Err(Error::Http(refusal)) if refusal.status() == 401));
    assert!(guarded.heard("initialize").is_empty());
}

#[tokio::test]
async fn raw_capabilities_with_no_place_for_the_tasks_extension_are_sent_as_they_are() {
    for capabilities in [json!([]), json!({"extensions": 1})] {
        let server = Scripted::modern();
        in_process(&server).raw_capabilities(capabilities.clone()).tasks().connect().await.unwrap();
        let sent = &server.heard("server/discover")[0];
        assert_eq!(sent.params()["_meta"]["io.modelcontextprotocol/clientCapabilities"], capabilities);
    }
}
