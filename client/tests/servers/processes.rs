//! Children: how they end, and what they leave behind.

use std::{path::Path, process::Command};

use test_servers::until;

use super::*;

/// Whether any process that wrote its id to this file still runs. A zombie does not.
fn any_runs(ids: &Path) -> bool {
    let ids = std::fs::read_to_string(ids).unwrap().split_whitespace().collect::<Vec<_>>().join(",");
    let states = Command::new("ps").args(["-o", "stat=", "-p", &ids]).output().unwrap().stdout;
    String::from_utf8(states).unwrap().lines().any(|state| !state.trim().starts_with('Z'))
}

/// A launcher, a helper of its own and the server, none of which heeds SIGTERM or the end of its input.
async fn stubborn(ids: &Path) -> Connector {
    let (server, ids) = (Scripted::modern().command().await, ids.display());
    Connector::shell(format!("trap '' TERM; sleep 600 & echo $! $$ >'{ids}'; ({server}); sleep 600"))
}

#[tokio::test]
async fn closing_ends_the_whole_process_group() {
    let ids = tempfile::NamedTempFile::new().unwrap();
    let client = stubborn(ids.path()).await.connect().await.unwrap();
    assert!(any_runs(ids.path()));
    client.close().await;
    until(async || !any_runs(ids.path())).await;
    assert!(matches!(client.call("t", json!({})).await, Err(error @ Error::Exited(_)) if !error.may_have_run()));
}

#[tokio::test]
async fn so_does_dropping_the_client() {
    let ids = tempfile::NamedTempFile::new().unwrap();
    drop(stubborn(ids.path()).await.connect().await.unwrap());
    until(async || !any_runs(ids.path())).await;
}

#[tokio::test]
async fn a_child_gets_to_finish_when_its_input_closes_and_then_to_handle_sigterm() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let (server, path) = (Scripted::modern().command().await, log.path().display());
    let script =
        format!("trap 'echo terminated >>{path}; exit' TERM; ({server}); echo closed >>{path}; sleep 600 & wait");
    Connector::shell(script).connect().await.unwrap().close().await;
    assert_eq!(std::fs::read_to_string(log.path()).unwrap(), "closed\nterminated\n");
}

#[tokio::test]
async fn a_child_that_dies_has_its_last_words_shown_even_if_another_process_holds_its_pipes() {
    let script =
        "sleep 600 & read -r request; seq 100 >&2; printf 'Error: the shelf is not mounted\\n  at main' >&2; exit 3";
    let client = Connector::shell(script).version(MODERN).unassisted().timeout(None).connect().await.unwrap();
    let error = client.call("t", json!({})).await.unwrap_err();
    let Error::Exited(exit) = &error else { panic!("{error}") };
    assert_eq!(
        (exit.status().unwrap().code(), exit.last_words().lines().count(), error.may_have_run()),
        (Some(3), 20, true)
    );
    assert!(error.to_string().ends_with("100\n  Error: the shelf is not mounted\n    at main"), "{error}");
    assert_eq!(client.exit().as_ref(), Some(exit));
}

#[tokio::test]
async fn a_command_that_is_no_server_says_why() {
    let error = async |connector: Connector| connector.timeout(None).connect().await.unwrap_err().to_string();
    assert!(
        error(Connector::shell("echo 'Usage: shelf FOLDER'"))
            .await
            .contains("without speaking MCP (exit status: 0). Its last words:\n  Usage: shelf FOLDER")
    );
    assert!(
        error(Connector::process(|| Command::new("no-such-program")))
            .await
            .contains("\"no-such-program\" cannot be started")
    );
}

#[tokio::test]
async fn a_child_that_fills_its_standard_error_is_not_held_up() {
    let server = Scripted::modern().command().await;
    assert_done(call(&Connector::shell(format!("head -c 3000000 /dev/zero >&2; {server}")).timeout(None)).await);
}

#[tokio::test]
async fn a_request_that_is_dropped_while_the_child_reads_nothing_is_not_kept_for_it() {
    let (server, folder) = (Scripted::modern(), tempfile::tempdir().unwrap());
    let go = folder.path().join("go");
    let line = format!("until [ -e '{}' ]; do sleep 0.05; done; {}", go.display(), server.command().await);
    let client = Connector::shell(line).version(MODERN).unassisted().connect().await.unwrap();
    let large = json!({"text": "x".repeat(1 << 20)});
    for nth in 0..5 {
        let (client, canceller) = client.cancellable();
        assert!(futures::poll!(Box::pin(client.call("t", &large))).is_pending());
        assert_eq!(canceller.has_sent(), nth == 0);
    }
    std::fs::write(go, "").unwrap();
    assert_done(client.call("t", json!({})).await);
    assert_eq!(server.heard("tools/call").len(), 2);
}
