//! Plays the client in the official conformance suite's scenarios:
//!
//!     conformance client --command conformance_client --scenario tools_call
//!
//! It uses whatever the server lists, and accepts each form with its defaults. So do not point it at a real server.

use std::env;

use mrtr_client::{Answer, Capability, Client, Connector, Question, RawJson, Round, Tools};
use serde_json::{Map, Value, json};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let url = env::args().nth(1).ok_or("give the server's URL")?;
    let mut connector = Connector::http([url]).capabilities([Capability::Form]);
    if let Ok(version) = env::var("MCP_CONFORMANCE_PROTOCOL_VERSION") {
        connector = connector.version(version.parse()?);
    }
    let client = connector.connect().await?;
    let tools = client.list_tools().await?;
    for (tool, arguments) in calls(&tools)? {
        finish(client.call(&tool, arguments).await?).await?;
    }
    for (kind, method, key) in [("resources", "resources/read", "uri"), ("prompts", "prompts/get", "name")] {
        use_each(&client, kind, method, key).await?;
    }
    client.close().await;
    Ok(())
}

/// The calls that the scenario names, or else one of each tool.
fn calls(tools: &Tools) -> Outcome<Vec<(String, RawJson)>> {
    let context: RawJson = env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or("{}".into()).parse()?;
    if let Some(calls) = context.get("toolCalls") {
        let call = |call: &RawJson| Some((call.get("name")?.read().ok()?, call.get("arguments")?));
        return Ok(calls.items().iter().filter_map(call).collect());
    }
    let schema = tools.get("json_schema_2020_12_tool").and_then(|tool| tool.definition().get("inputSchema"));
    let arguments = |tool: &str| match tool {
        "add_numbers" => json!({"a": 2, "b": 3}).into(),
        "valid_tool" => json!({"region": "eu"}).into(),
        "json_schema_echo" => RawJson::from(json!({})).with("schema", schema.clone()),
        _ => json!({}).into(),
    };
    Ok(tools.usable().iter().map(|tool| (tool.name().into(), arguments(tool.name()))).collect())
}

async fn use_each(client: &Client, kind: &str, method: &str, key: &str) -> Outcome {
    if client.hello().and_then(|hello| hello.get("capabilities")?.get(kind)).is_none() {
        return Ok(());
    }
    let listed = client.request(&format!("{kind}/list"), json!({})).await?;
    for item in listed.result().and_then(|page| page.get(kind)).iter().flat_map(RawJson::items) {
        finish(client.request(method, json!({key: item.get(key)})).await?).await?;
    }
    Ok(())
}

async fn finish(mut round: Round) -> Outcome {
    while round.is_waiting() {
        round = round.answer(round.questions().iter().map(with_defaults)).await?;
    }
    println!("{round:?}");
    Ok(())
}

fn with_defaults(question: &Question) -> Answer {
    let defaults = question.fields().filter_map(|(name, field)| Some((name.into(), field.get("default")?.clone())));
    Answer::accept(Value::from(defaults.collect::<Map<_, _>>()))
}
