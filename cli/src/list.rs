use serde_json::json;

use crate::{
    Stop,
    options::Target,
    target,
    terminal::{self, safe_line},
    values,
};

pub async fn run(options: &Target) -> Result<bool, Stop> {
    let client = target::negotiate(&options.client(false)?).await?;
    let tools = client.list_tools().await;
    client.close().await;
    let tools = tools.map_err(|round| target::stop(&round))?;
    if options.json {
        terminal::print_json(&json!({"tools": tools}));
        return Ok(true);
    }
    for tool in &tools {
        let schema = &tool["inputSchema"];
        let usage = schema["properties"].as_object().into_iter().flatten().map(|(name, property)| {
            let kind = property["type"].as_str().or(property["type"][0].as_str()).unwrap_or("value").to_uppercase();
            if values::required(schema).any(|required| required == name) {
                format!(" {name}={kind}")
            } else {
                format!(" [{name}={kind}]")
            }
        });
        terminal::print(&safe_line(&(values::plain(&tool["name"]) + &usage.collect::<String>())));
        if let Some(summary) = tool["description"].as_str().and_then(|text| text.trim().lines().next()) {
            terminal::print(&format!("    {summary}"));
        }
    }
    Ok(true)
}
