//! Fixtures that ask.

use mrtr::{Args, Capability, Context, Elicit, Outcome, Prompt, Result, Sampling, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize, JsonSchema)]
struct WithMessage {
    message: String,
}

#[derive(Deserialize, JsonSchema)]
struct WithPrompt {
    prompt: String,
}

/// A form of required fields of one type.
pub fn fields(message: &str, kind: &str, names: &[&str]) -> Elicit<Value> {
    let properties: Value = names.iter().map(|name| (*name, json!({"type": kind}))).collect();
    Elicit::schema(message, &json!({"type": "object", "properties": properties, "required": names}))
}

async fn report(ctx: Context, question: Elicit<Value>) -> Result<String> {
    Ok(match ctx.ask_outcome("form", question).await? {
        Outcome::Accepted(content) => format!("Elicitation completed: action=accept, content={content}"),
        other => format!("Elicitation completed: {other:?}"),
    })
}

fn defaults() -> Elicit<Value> {
    let properties = json!({
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": true},
    });
    Elicit::schema("Check these.", &json!({"type": "object", "properties": properties}))
}

fn enums() -> Elicit<Value> {
    let plain = json!({"type": "string", "enum": ["option1", "option2", "option3"]});
    let titled = |noun: &str| -> Value {
        let ordinals = ["First", "Second", "Third"].iter().zip(1..);
        ordinals
            .map(|(ordinal, n)| json!({"const": format!("value{n}"), "title": format!("{ordinal} {noun}")}))
            .collect()
    };
    let properties = json!({
        "untitledSingle": plain,
        "titledSingle": {"type": "string", "oneOf": titled("Option")},
        "legacyEnum": {
            "type": "string",
            "enum": ["opt1", "opt2", "opt3"],
            "enumNames": ["Option One", "Option Two", "Option Three"],
        },
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled("Choice")}},
    });
    Elicit::schema("Choose.", &json!({"type": "object", "properties": properties}))
}

async fn name(ctx: Context) -> Result<String> {
    let answer = ctx.ask("user_name", fields("What is your name?", "string", &["name"])).await?;
    Ok(format!("Hello, {}!", answer["name"].as_str().unwrap_or_default()))
}

async fn sample(ctx: &Context, name: &str, prompt: &str) -> Result<String> {
    Ok(format!("LLM response: {}", ctx.ask(name, Elicit::sample(Sampling::new(prompt, 100))).await?.text()))
}

async fn capital(ctx: Context) -> Result<String> {
    sample(&ctx, "capital_question", "What is the capital of France?").await
}

async fn roots(ctx: Context) -> Result<String> {
    let roots = ctx.ask("client_roots", Elicit::roots()).await?;
    Ok(format!("Roots: {}", roots.as_slice().iter().map(|root| root.uri()).collect::<Vec<_>>().join(", ")))
}

async fn state(ctx: Context) -> Result<String> {
    Ok(format!("state-ok: {}", ctx.ask("confirm", fields("Please confirm", "boolean", &["ok"])).await?))
}

async fn all_three(ctx: Context) -> Result<String> {
    let (name, greeting, roots) =
        tokio::try_join!(name(ctx.clone()), sample(&ctx, "greeting", "Generate a greeting"), roots(ctx.clone()))?;
    Ok([name, greeting, roots].join("\n"))
}

async fn two_rounds(ctx: Context) -> Result<String> {
    let name = ctx.ask("step1", fields("Step 1: What is your name?", "string", &["name"])).await?;
    let color = ctx.ask("step2", fields("Step 2: What is your favorite color?", "string", &["color"])).await?;
    Ok(format!("{name} {color}"))
}

async fn whichever(ctx: Context) -> Result<String> {
    if ctx.client_supports(Capability::Form) { name(ctx).await } else { capital(ctx).await }
}

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new("test_elicitation", |Args(args): Args<WithMessage>, ctx: Context| {
            report(ctx, fields(&args.message, "string", &["username", "email"]))
        }),
        Tool::new("test_elicitation_sep1034_defaults", |ctx: Context| report(ctx, defaults())),
        Tool::new("test_elicitation_sep1330_enums", |ctx: Context| report(ctx, enums())),
        Tool::new("test_sampling", |Args(args): Args<WithPrompt>, ctx: Context| async move {
            sample(&ctx, "reply", &args.prompt).await
        }),
        Tool::new("test_streaming_elicitation", name),
        Tool::new("test_missing_capability", capital),
        Tool::new("test_input_required_result_elicitation", name),
        Tool::new("test_input_required_result_sampling", capital),
        Tool::new("test_input_required_result_list_roots", roots),
        Tool::new("test_input_required_result_request_state", state),
        Tool::new("test_input_required_result_tampered_state", state),
        Tool::new("test_input_required_result_multiple_inputs", all_three),
        Tool::new("test_input_required_result_multi_round", two_rounds),
        Tool::new("test_input_required_result_capabilities", whichever),
    ]
}

pub fn prompt() -> Prompt {
    Prompt::new("test_input_required_result_prompt", |ctx: Context| async move {
        let answer =
            ctx.ask("user_context", fields("What context should the prompt use?", "string", &["context"])).await?;
        Ok(format!("Use this context: {}", answer["context"]))
    })
}
