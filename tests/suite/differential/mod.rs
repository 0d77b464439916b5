//! rmcp as an oracle: the same HTTP requests go to its server and to ours, and the outcomes are the same unless
//! `intended.rs` says why not.
//!
//! Five differences hold throughout, and are left out of an outcome: the words of an error, whether messages come
//! as JSON or as events, `cacheScope`, which rmcp leaves to a handler, the server's name in a modern result's
//! `_meta`, and the body of a refusal that rmcp sends as plain text. The last two have tests of their own here.

mod cases;
mod intended;
pub mod request;
mod servers;

use std::collections::{BTreeMap, BTreeSet};

use http::HeaderMap;
use serde_json::{Value, json};

use self::{
    cases::Case,
    intended::INTENDED,
    request::{Endpoint, Reply},
};

const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";

struct Intended {
    reason: &'static str,
    /// Each case's name, our outcome and rmcp's. A name that starts with `both:` is a case of each era.
    cases: &'static [(&'static str, &'static str, &'static str)],
}

async fn run(case: &Case, endpoint: &Endpoint) -> Reply {
    let session = match case.session {
        Some(version) => endpoint.open_session(version, &HeaderMap::new()).await,
        None => HeaderMap::new(),
    };
    let mut last = None;
    for draft in &case.drafts {
        last = Some(endpoint.send(&draft.clone().within(&session)).await);
    }
    last.unwrap()
}

struct Outcome {
    /// The HTTP status, and for each message an error's code, a notification's method, `result` or `isError`.
    summary: String,
    /// What else a client acts on.
    details: BTreeMap<String, Value>,
}

impl Outcome {
    fn of(reply: &Reply) -> Self {
        let mut words = vec![reply.status.as_str().to_owned()];
        let mut details = BTreeMap::from([("session".into(), reply.headers.contains_key("mcp-session-id").into())]);
        for mut message in reply.messages() {
            details.insert("id".into(), message["id"].take());
            if let Some(code) = message["error"].get("code") {
                words.push(code.to_string());
                details.extend(message["error"]["data"].get("supported").map(|all| ("supported".into(), sorted(all))));
            } else if let Some(method) = message["method"].as_str() {
                words.push(method.into());
                details.insert("params".into(), message["params"].take());
            } else if message["result"]["isError"] == true {
                words.push("isError".into());
            } else {
                words.push("result".into());
                details.extend(message["result"].as_object().unwrap().iter().filter_map(meaningful));
            }
        }
        words.extend(reply.is_open().then(|| "open".into()));
        Self { summary: words.join(" "), details }
    }

    /// Both outcomes, with only the details in which they differ.
    fn difference(&self, theirs: &Self) -> Option<(String, String)> {
        if self.summary == format!("{} -32600", theirs.summary) {
            return None;
        }
        if self.summary != theirs.summary {
            return Some((self.summary.clone(), theirs.summary.clone()));
        }
        let keys: BTreeSet<_> = self.details.keys().chain(theirs.details.keys()).collect();
        let differing = || keys.iter().filter(|key| self.details.get(**key) != theirs.details.get(**key));
        let show = |Self { summary, details }: &Self| {
            let shown = differing().filter_map(|key| Some(format!(" {key}={}", details.get(*key)?)));
            summary.clone() + &shown.collect::<String>().replace('"', "")
        };
        differing().next().map(|_| (show(self), show(theirs)))
    }
}

fn sorted(versions: &Value) -> Value {
    versions.as_array().unwrap().iter().map(Value::as_str).collect::<BTreeSet<_>>().into_iter().collect()
}

/// A member of a result, unless it says only what its absence would.
fn meaningful((key, value): (&String, &Value)) -> Option<(String, Value)> {
    let value = match key.as_str() {
        "isError" | "cacheScope" => return None,
        "_meta" if value.as_object().unwrap().keys().all(|key| key == SERVER_INFO) => return None,
        "supportedVersions" => sorted(value),
        _ => value.clone(),
    };
    Some((key.clone(), value))
}

#[tokio::test(start_paused = true)]
async fn each_outcome_is_that_of_rmcp_unless_the_difference_is_intended() {
    let mut listed = BTreeMap::new();
    for Intended { reason, cases } in INTENDED {
        for (name, ours, theirs) in *cases {
            let names = match name.strip_prefix("both:") {
                Some(rest) => vec![format!("2026-07-28:{rest}"), format!("2025-11-25:{rest}")],
                None => vec![name.to_string()],
            };
            for name in names {
                assert!(listed.insert(name.clone(), (*ours, *theirs, reason)).is_none(), "{name:?} is listed twice");
            }
        }
    }
    let (ours, theirs, mut faults) = (servers::ours(), servers::theirs(), Vec::new());
    for case in cases::all() {
        let (our_reply, their_reply) = (run(&case, &ours).await, run(&case, &theirs).await);
        let (name, found) = (&*case.name, Outcome::of(&our_reply).difference(&Outcome::of(&their_reply)));
        match (found.as_ref().map(|(ours, theirs)| (&**ours, &**theirs)), listed.remove(name)) {
            (None, None) => {}
            (Some(found), Some((ours, theirs, _))) if found == (ours, theirs) => {}
            (None, Some((.., reason))) => faults.push(format!("{name:?} no longer differs, and is listed: {reason}")),
            (Some((ours, theirs)), _) => faults.push(format!(
                "{:?} is not listed\n    ours: {:.300}\n    rmcp: {:.300}",
                (name, ours, theirs),
                our_reply.text.trim(),
                their_reply.text.replace('\n', " "),
            )),
        }
    }
    faults.extend(listed.keys().map(|name| format!("{name:?} is listed, and is no case")));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn each_case_has_a_name_of_its_own() {
    let mut names = BTreeSet::new();
    for case in cases::all() {
        assert!(names.insert(case.name.clone()), "{:?} names two cases", case.name);
    }
}

#[tokio::test(start_paused = true)]
async fn each_refusal_is_a_json_rpc_error() {
    let ours = servers::ours();
    for case in cases::all() {
        let reply = run(&case, &ours).await;
        let is_error = matches!(&*reply.messages(), [message] if message["error"]["code"].is_i64());
        assert!(reply.status.is_success() || (reply.status.is_client_error() && is_error), "{}: {reply:?}", case.name);
    }
}

#[tokio::test(start_paused = true)]
async fn each_modern_result_names_the_server_and_no_legacy_one_does() {
    let ours = servers::ours();
    for case in cases::all() {
        for result in run(&case, &ours).await.messages().iter().filter_map(|message| message.get("result")) {
            let is_modern = case.drafts[0].headers.get("mcp-protocol-version").is_some_and(|own| own == "2026-07-28");
            let is_handshake = result.get("serverInfo").is_some();
            let expected = (is_modern && !is_handshake).then(|| json!({"name": "twin", "version": "1.0"}));
            assert_eq!(result["_meta"].get(SERVER_INFO), expected.as_ref(), "{}", case.name);
        }
    }
}
