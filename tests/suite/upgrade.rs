//! A rolling upgrade: the testbed of the first release beside today's, as processes on one Redis.

use std::{
    fs,
    net::TcpStream,
    path::PathBuf,
    process::{Child, Command},
};

use tempfile::TempDir;

use crate::support::*;

#[derive(Clone, Copy)]
enum Release {
    Old,
    New,
}

/// Who starts a call, and who goes on with it.
const BOTH_WAYS: [(Release, Release); 2] = [(Release::Old, Release::New), (Release::New, Release::Old)];

const SHORT_LEASE: [&str; 2] = ["--lease-ms", "1000"];

/// What the old release says of a log that holds something new.
const UNREADABLE: [&str; 2] = ["cannot read the call's log", "ran nothing"];

/// A testbed, killed when this is dropped.
struct Replica {
    process: Child,
    address: String,
}

impl Replica {
    fn client(&self, version: ProtocolVersion) -> Client {
        signed_in(Client::http([format!("http://{}/mcp", self.address)], version))
    }

    async fn post(&self, path: &str, body: &str) -> u16 {
        let request = reqwest::Client::new().post(format!("http://{}{path}", self.address)).bearer_auth("ada");
        let sent = request.header("content-type", "application/json").body(body.to_owned()).send().await;
        sent.unwrap().status().as_u16()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn signed_in(client: Client) -> Client {
    client.with_header(http::header::AUTHORIZATION, "Bearer ada".parse().unwrap())
}

/// What the replicas share.
struct Site {
    redis: Redis,
    effects: TempDir,
}

impl Site {
    async fn new() -> Self {
        let redis = Redis::start(&["appendonly yes", "appendfsync always"]).await;
        Self { redis, effects: tempfile::tempdir().unwrap() }
    }

    async fn start(&self, release: Release, flags: &[&str]) -> Replica {
        self.start_at(format!("127.0.0.1:{}", free_port()), release, flags).await
    }

    async fn start_at(&self, address: String, release: Release, flags: &[&str]) -> Replica {
        let program = match release {
            Release::Old => built("../released/testbed"),
            Release::New => example("testbed"),
        };
        let mut command = Command::new(program);
        command.args(["--listen", &address, "--store", &self.redis.url(), "--token", "ada=ada"]);
        command.args(flags).arg("--dir").arg(self.effects.path()).env("RUST_LOG", "off");
        let mut replica = Replica { process: command.spawn().unwrap(), address };
        until(async || {
            assert!(replica.process.try_wait().unwrap().is_none(), "{command:?} has ended");
            TcpStream::connect(&replica.address).is_ok()
        })
        .await;
        replica
    }

    fn log(&self) -> PathBuf {
        self.effects.path().join("t.log")
    }

    fn effects(&self) -> Vec<String> {
        fs::read_to_string(self.log()).unwrap_or_default().lines().map(Into::into).collect()
    }

    fn take_effects(&self) -> Vec<String> {
        let effects = self.effects();
        fs::write(self.log(), "").unwrap();
        effects
    }
}

async fn pair((first, second): (Release, Release)) -> (Site, Replica, Replica) {
    let site = Site::new().await;
    let (first, second) = (site.start(first, &[]).await, site.start(second, &[]).await);
    (site, first, second)
}

fn id() -> Value {
    json!({"id": "t"})
}

#[tokio::test]
async fn a_waiting_call_goes_on_and_a_finished_one_gives_its_reply() {
    for way in BOTH_WAYS {
        let (site, first, second) = pair(way).await;
        let (first, second) = (first.client(MODERN), second.client(MODERN));
        let asked = first.begin("delete_records", id()).await;
        for client in [&second, &first, &second] {
            assert_eq!(asked.by(client).answer([Answer::yes()]).await.text(), "deleted 10");
        }
        assert_eq!(site.take_effects(), ["begin", "deleted 10"]);

        let asked = first.begin("delete_records", id()).await;
        assert_has(asked.answer([Answer::no()]).await.failure(), &["declined"]);
        assert_has(asked.by(&second).answer([Answer::yes()]).await.failure(), &["declined"]);
        assert_eq!(site.effects(), NOTHING);
    }
}

#[tokio::test]
async fn steps_memos_and_answers_are_replayed_when_the_releases_take_turns() {
    for way in BOTH_WAYS {
        let (site, first, second) = pair(way).await;
        let (first, second) = (first.client(MODERN), second.client(MODERN));
        let name = first.begin("wizard", json!({"id": "t", "bytes": 7})).await;
        let size = name.by(&second).answer([Answer::accept("Ada")]).await;
        let colour = size.by(&first).answer([Answer::accept(3)]).await;
        assert_eq!(colour.by(&second).answer([Answer::accept("red")]).await.text(), "Ada 3 red 7");

        let note = first.begin("archive", id()).await.answer([Answer::yes()]).await;
        assert_eq!(note.by(&second).answer([Answer::accept("kept")]).await.text(), "archived: kept");
        assert_eq!(site.effects(), ["plan", "archived"]);
    }
}

#[tokio::test]
async fn an_interrupted_call_is_taken_over_only_if_it_is_resumable() {
    for (dying, surviving) in BOTH_WAYS {
        let site = Site::new().await;
        let survivor = site.start(surviving, &SHORT_LEASE).await;
        let interrupt = async |tool: &str, effects: usize| {
            let replica = site.start(dying, &SHORT_LEASE).await;
            let asked = replica.client(MODERN).begin(tool, json!({"id": "t", "delay_ms": 3000})).await;
            let running = in_background(&asked, Answer::yes());
            until(async || site.effects().len() == effects).await;
            drop(replica);
            assert!(running.await.unwrap().fault().is_some());
            asked.by(&survivor.client(MODERN)).answer([Answer::yes()]).await
        };

        assert_has(interrupt("delete_records", 1).await.failure(), &["unknown"]);
        assert_eq!(site.take_effects(), ["begin"]);

        assert_eq!(interrupt("checkout", 2).await.text(), "shipped");
        let [reserve, charge, charge_again, ship] = site.effects().try_into().unwrap();
        assert!(reserve.starts_with("reserve ") && charge.starts_with("charge ") && ship.starts_with("ship "));
        assert_eq!(charge, charge_again);
    }
}

#[tokio::test]
async fn a_url_question_is_completed_by_either_and_resumed_by_the_other_release() {
    for (asking, resuming) in BOTH_WAYS {
        for completing in [asking, resuming] {
            let (site, first, page) = pair((asking, completing)).await;
            let asked = first.client(MODERN).begin("connect", id()).await;
            let question = asked.question().url().unwrap().rsplit('/').next().unwrap();
            assert_eq!(page.post(&format!("/connect/{question}"), "key").await, 200);

            // The testbed puts its own address in the question, so its successor must have the same one.
            let address = first.address.clone();
            drop(first);
            let successor = site.start_at(address, resuming, &[]).await;
            let ended = asked.by(&successor.client(MODERN)).answer([Answer::accept(())]).await;
            assert_eq!(ended.text(), "connected key");
            assert_eq!(site.effects(), ["connected"]);
        }
    }
}

#[tokio::test]
async fn a_legacy_session_and_its_answers_cross_between_the_releases() {
    for way in BOTH_WAYS {
        let (site, first, second) = pair(way).await;
        let client = signed_in(Client::http([&first, &second].map(|it| format!("http://{}/mcp", it.address)), LEGACY));
        client.on(0).connect().await.unwrap();
        for (asking, answered) in [(1, 0), (0, 1)] {
            let asked = client.on(asking).begin("delete_records", id()).await;
            assert_eq!(asked.on(answered).answer([Answer::yes()]).await.text(), "deleted 10");
            assert_eq!(site.take_effects(), ["begin", "deleted 10"]);
        }
    }
}

#[tokio::test]
async fn a_switch_reaches_a_replica_that_is_running_and_one_that_starts_later() {
    for way in BOTH_WAYS {
        let (site, first, second) = pair(way).await;
        let is_on = async |replica: &Replica| replica.client(MODERN).begin("recommend_book", none()).await.is_success();
        assert!(!is_on(&second).await);
        first.client(MODERN).call("enable_recommendations", none(), []).await.text();
        until(async || is_on(&second).await).await;
        assert!(is_on(&site.start(way.1, &[]).await).await);
    }
}

#[tokio::test]
async fn the_old_release_heeds_a_revocation() {
    let site = Site::new().await;
    let (old, new) = (site.start(Release::Old, &[]).await, site.start(Release::New, &["--role", "ada=operator"]).await);
    let asked = old.client(MODERN).begin("delete_records", id()).await;
    let listing = reqwest::Client::new().get(format!("http://{}/console/api/calls", new.address)).bearer_auth("ada");
    let listed: Value = serde_json::from_str(&listing.send().await.unwrap().text().await.unwrap()).unwrap();
    let path = format!("/console/api/calls/{}/revoke", listed["calls"][0]["id"].as_str().unwrap());
    assert_eq!(new.post(&path, r#"{"reason": "Change freeze"}"#).await, 200);
    assert_has(asked.answer([Answer::yes()]).await.failure(), &["Change freeze"]);
    assert_eq!(site.effects(), NOTHING);
}

#[tokio::test]
async fn the_old_release_refuses_a_call_that_has_been_in_doubt() {
    let (mut site, old, new) = pair((Release::Old, Release::New)).await;
    let asked = new.client(MODERN).begin("delete_records", id()).await;
    site.redis.kill();
    site.redis.restart().await;
    let doubt = asked.answer([Answer::yes()]).await;
    assert_doubt(&doubt);
    assert_has(asked.by(&old.client(MODERN)).answer([Answer::yes()]).await.failure(), &UNREADABLE);
    assert_has(doubt.by(&old.client(MODERN)).answer([Answer::yes()]).await.failure(), &["requestState"]);
    assert_eq!(site.effects(), NOTHING);
    assert_eq!(doubt.answer([Answer::yes()]).await.text(), "deleted 10");
}

#[tokio::test]
async fn the_old_release_refuses_a_task_and_a_review() {
    let (site, old, new) = pair((Release::Old, Release::New)).await;
    for (tool, status) in [("migrate", "input_required"), ("refund", "working")] {
        let asked = new.client(MODERN).with_tasks().begin(tool, id()).await;
        let task = asked.answer([Answer::yes()]).await;
        until(async || task.poll().await.status() == Some(status)).await;
        site.take_effects();
        // The old testbed has neither tool, so the handle is sent under a name that gets as far as the log.
        let resent = asked.by(&old.client(MODERN)).with_param("name", "delete_records").answer([Answer::yes()]).await;
        assert_has(resent.failure(), &UNREADABLE);
        assert_eq!(site.effects(), NOTHING);
        assert!(task.poll().await.is_waiting());
    }
}

#[tokio::test]
async fn the_old_release_refuses_an_encrypted_call() {
    let (site, key) = (Site::new().await, "1".repeat(64));
    let (old, new) = (site.start(Release::Old, &[]).await, site.start(Release::New, &["--key", &key]).await);
    let asked = new.client(MODERN).begin("delete_records", id()).await;
    assert_has(asked.by(&old.client(MODERN)).answer([Answer::yes()]).await.failure(), &UNREADABLE);
    assert_eq!(site.effects(), NOTHING);
    assert_eq!(asked.answer([Answer::yes()]).await.text(), "deleted 10");
}
