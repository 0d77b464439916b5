//! `mrtr list`.

use std::collections::BTreeMap;

use mrtr_client::{RawJson, Tool};
use serde_json::Value;

use crate::{
    Stop,
    options::List,
    target::{self, ENDLESS_LIST},
    terminal::{self, json, safe_line},
    values,
};

pub async fn run(options: &List) -> Result<bool, Stop> {
    let client = target::connect(&options.target.connector()?, options.protocol).await?;
    let tools = client.list_tools().await;
    client.close().await;
    let tools = tools?;
    if options.target.json {
        let definitions: Vec<_> = tools.usable().iter().map(Tool::definition).collect();
        json::print(RawJson::new(BTreeMap::from([("tools", definitions)])).expect("JSON is JSON").text());
    } else {
        tools.usable().iter().for_each(show);
    }
    for (name, reason) in tools.rejected() {
        terminal::note(&format!("warning: the tool {} is left out: {}", mrtr::quote_briefly(name), safe_line(reason)));
    }
    if !tools.is_whole() {
        terminal::note(&format!("error: {ENDLESS_LIST}"));
    }
    Ok(tools.is_whole())
}

fn show(tool: &Tool) {
    let member = |key| tool.definition().get(key).and_then(|member| member.read().ok()).unwrap_or(Value::Null);
    for usage in values::usages(&member("inputSchema")) {
        terminal::print(&safe_line(&format!("{}{usage}", tool.name())));
    }
    if let Some(summary) = member("description").as_str().and_then(|text| text.trim().lines().next()) {
        terminal::print(&format!("    {summary}"));
    }
}
