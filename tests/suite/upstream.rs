//! A server that has items of its own, and an upstream. `cli/tests/proxy` has the rest, through `mrtr proxy`.

use mrtr::upstream::{Lookup, SharedTool, Upstream};

use crate::support::*;

/// It has every tool but `absent`, and says what it was asked.
struct Echo;

impl Upstream for Echo {
    async fn tool(&self, lookup: Lookup<'_>) -> Result<Option<SharedTool>> {
        let named = |name: &str| Tool::from_json(json!({"name": name}).into(), || async { "theirs" });
        Ok(match lookup.name() {
            "absent" => None,
            "panics" => panic!("the upstream's own fault"),
            "renamed" => Some(named("other").into()),
            "task" => Some(named("task").task().into()),
            "scoped" => Some(named("scoped").scope("admin").into()),
            name => Some(named(name).into()),
        })
    }

    async fn request(&self, method: &str, params: RawJson, _: &Context) -> Result<RawJson> {
        Ok(match (method, params.get("cursor")) {
            ("tools/list", None) => json!({"tools": [{"name": "own"}, {"name": "a"}], "nextCursor": "2"}),
            ("tools/list", Some(_)) => json!({"tools": [{"name": "b"}]}),
            ("prompts/list", _) => return Err(Error::from_json(&json!({"code": -32601, "message": "None"}).into())),
            _ => json!({"method": method}),
        }
        .into())
    }
}

fn server() -> ServerBuilder {
    Server::builder("test", "1")
        .tool(Tool::new("own", || async { "ours" }))
        .prompt(Prompt::new("own", || async { "ours" }))
        .resource(Resource::new("own://a", "a", || async { "ours" }))
        .upstream(Echo)
}

#[tokio::test]
async fn its_own_items_come_last_in_a_list_and_take_the_place_of_their_namesakes() {
    let fleet = Fleet::new(1, server);
    for client in BOTH_ERAS.map(|version| fleet.client(version)) {
        let names: Vec<_> = client.list_tools().await.unwrap().iter().map(|tool| tool["name"].clone()).collect();
        assert_eq!(names, ["a", "b", "own"]);
        assert_eq!(client.request("prompts/list", json!({})).await.result().unwrap()["prompts"][0]["name"], "own");
        assert_eq!(
            [client.begin("own", none()).await.text(), client.begin("a", none()).await.text()],
            ["ours", "theirs"]
        );
        let completion =
            |name| json!({"ref": {"type": "ref/prompt", "name": name}, "argument": {"name": "a", "value": ""}});
        for (method, own, other) in [
            ("prompts/get", json!({"name": "own"}), json!({"name": "other"})),
            ("resources/read", json!({"uri": "own://a"}), json!({"uri": "own://b"})),
            ("completion/complete", completion("own"), completion("other")),
        ] {
            assert!(client.request(method, own).await.result().unwrap()["method"].is_null());
            assert_eq!(client.request(method, other).await.result().unwrap()["method"], method);
        }
    }
}

#[tokio::test]
async fn its_guards_scopes_and_visibility_hold_for_the_upstreams_tools() {
    let fleet =
        Fleet::new(1, || server().guard("operator", confirm_destructive()).visible(|item, _| item.name() != "hidden"));
    let client = fleet.client(MODERN);
    assert_eq!(client.call("a", none(), [Answer::yes()]).await.text(), "theirs");
    for unknown in ["hidden", "absent", "renamed"] {
        assert_eq!(client.begin(unknown, none()).await.error_code(), Some(-32602), "{unknown}");
    }
    assert!(!client.begin("scoped", none()).await.is_waiting());
}

#[tokio::test]
async fn an_upstreams_panic_or_a_tool_that_cannot_be_served_is_an_internal_error() {
    let (fleet, traces) = (Fleet::new(1, server), Traces::capture());
    for name in ["panics", "task"] {
        assert_has(fleet.client(MODERN).begin(name, none()).await.error().unwrap().to_string(), &["internal error"]);
    }
    assert_has(traces.text(), &["the upstream's own fault", "`Upstream::has_tasks`"]);
}
