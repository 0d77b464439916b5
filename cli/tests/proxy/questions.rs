//! A modern upstream's own questions.

use super::*;

pub fn form(message: &str) -> Value {
    let colour = json!({"type": "string", "oneOf": [{"const": "r", "title": "Red"}], "x-widget": "swatch"});
    let schema = json!({"type": "object", "properties": {"colour": colour}});
    json!({"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema, "x-vendor": 1}})
}

/// Asks these in turn, and then says what it was last told. Its state counts its rounds.
pub fn asking(rounds: Vec<Value>) -> impl Fn(&Heard) -> Vec<Step> + Clone {
    move |heard| {
        let round = heard.params()["requestState"].as_str().map_or(0, |state| state["SECRET".len()..].parse().unwrap());
        vec![match rounds.get(round) {
            Some(requests) => {
                let state = format!("SECRET{}", round + 1);
                heard.result(json!({"resultType": "input_required", "requestState": state, "inputRequests": requests}))
            }
            None => heard.text(&heard.params()["inputResponses"].to_string()),
        }]
    }
}

pub fn red() -> [Answer; 1] {
    [Answer::raw(json!({"action": "accept", "content": {"colour": "r"}, "x": 1}))]
}

#[tokio::test]
async fn they_reach_every_client_on_any_replica_and_the_state_and_resends_stay_with_the_proxy() {
    let (redis, rounds) =
        (Redis::start(&[]).await, vec![json!({"approval": form("One?")}), json!({"approval": form("Two?")})]);
    let server = shelf(MODERN).on("tools/call", asking(rounds));
    let settings = format!("store = '{}'\n{}", redis.url(), at_url(&server).await);
    let (one, other) = (Proxy::start(&settings).await, Proxy::start(&settings).await);
    for (nth, version) in ProtocolVersion::ASKABLE.iter().enumerate() {
        let client = fleet(&[&one, &other], *version).connect().await.unwrap();
        let ours = call(&client, "write").await;
        let first = answer(&ours, "yes").await;
        let second = first.answer(red()).await.unwrap();
        assert_eq!([message(&first), message(&second)], ["One?", "Two?"]);
        assert_eq!(first.questions()[0].options("colour"), [("r", "Red")]);
        assert_eq!(first.questions()[0].request().text().contains("x-widget"), *version >= LEGACY);
        assert_lacks(format!("{first:?} {:?}", first.handle()), &["SECRET"]);
        let told = r#"{"approval":{"action":"accept","content":{"colour":"r"},"x":1}}"#;
        assert_eq!(success(&second.answer(red()).await.unwrap()), told);
        assert_eq!(message(&answer(&ours, "yes").await), "One?");
        assert_eq!(message(&first.answer(red()).await.unwrap()), "Two?");
        assert_eq!(success(&second.answer([Answer::decline()]).await.unwrap()), told);
        assert_eq!(server.heard("tools/call").len(), 3 * (nth + 1));
    }
}

#[tokio::test]
async fn several_keep_their_keys_and_a_refusal_is_the_upstreams_to_judge() {
    let sample = json!({"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 5}});
    let params = json!({"mode": "url", "message": "Go", "url": "https://example.com/"});
    let page = json!({"method": "elicitation/create", "params": params});
    let script = asking(vec![json!({"a": form("A?"), "proxy_approval": page, "upstream": sample})]);
    let server =
        shelf(MODERN).on("tools/call", script.clone()).on("prompts/get", script.clone()).on("resources/read", script);
    let proxy = Proxy::start(&as_child(&server).await).await;
    let methods = [
        ("tools/call", json!({"name": "read"})),
        ("prompts/get", json!({"name": "p"})),
        ("resources/read", json!({"uri": "a://b"})),
    ];
    for (version, (method, params)) in ERAS.into_iter().flat_map(|version| methods.iter().map(move |it| (version, it)))
    {
        let mut round = proxy.client(version).await.request(method, params).await.unwrap();
        assert!(version.is_legacy() || (round.questions().len(), round.questions()[0].name()) == (3, Some("a")));
        while round.is_waiting() {
            let answers = round.questions().iter().map(|question| match (question.url(), question.schema()) {
                (Some(_), _) => {
                    assert_eq!(question.url_id().is_some(), version.is_legacy());
                    Answer::open()
                }
                (_, Some(_)) => Answer::decline(),
                _ => Answer::raw(json!({"model": "m"})),
            });
            round = round.answer(answers).await.unwrap();
        }
        let told =
            json!({"a": {"action": "decline"}, "proxy_approval": {"action": "accept"}, "upstream": {"model": "m"}});
        assert_eq!(serde_json::from_str::<Value>(&success(&round)).unwrap(), told);
    }
}

#[tokio::test]
async fn a_forged_state_or_answer_never_reaches_the_upstream() {
    let server = shelf(MODERN).on("tools/call", asking(vec![json!({"q": form("Sure?")})]));
    let proxy = Proxy::start(&as_child(&server).await).await;
    let forged = json!({"name": "read", "requestState": "SECRET1", "inputResponses": {"q": {"action": "accept"}}});
    assert_eq!(proxy.client(MODERN).await.request("tools/call", &forged).await.unwrap().error_code(), Some(-32602));
    assert_eq!(message(&proxy.client(LEGACY).await.request("tools/call", &forged).await.unwrap()), "Sure?");
    assert_lacks(&server.heard("tools/call")[0].text, &["SECRET", "accept"]);
}

#[tokio::test]
async fn an_upstream_that_only_wants_to_be_asked_again_is_asked_again() {
    let server = shelf(MODERN).on("tools/call", asking(vec![Value::Null, json!({}), json!({"q": form("Sure?")})]));
    let proxy = Proxy::start(&as_child(&server).await).await;
    assert_eq!(message(&call(&proxy.client(MODERN).await, "read").await), "Sure?");
}

#[tokio::test]
async fn a_modern_upstream_learns_what_each_client_can_be_asked_and_nothing_of_tasks() {
    let server = shelf(MODERN).on("tools/call", asking(vec![json!({"q": form("Sure?")})]));
    let proxy = Proxy::start(&at_url(&server).await).await;
    let declared =
        json!({"elicitation": {}, "tasks": {}, "extensions": {"x/ui": {}, "io.modelcontextprotocol/tasks": {}}});
    for (version, can_be_asked) in [(MODERN, true), (LEGACY, true), (ProtocolVersion::V2025_03_26, false)] {
        let client =
            proxy.connector(version).raw_capabilities(declared.clone()).name("desk", "7").connect().await.unwrap();
        let round = call(&client, "read").await;
        assert!(if can_be_asked { round.is_waiting() } else { failure(&round).contains("cannot be asked") });
        let meta = server.heard("tools/call").pop().unwrap().params()["_meta"].clone();
        let told =
            RawJson::from(json!({"extensions": {"x/ui": {}}})).with("elicitation", can_be_asked.then(|| json!({})));
        assert_eq!(meta["io.modelcontextprotocol/clientCapabilities"], told.read::<Value>().unwrap());
        assert_eq!(meta["io.modelcontextprotocol/clientInfo"], json!({"name": "desk", "version": "7"}));
    }
}
