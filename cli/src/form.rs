//! Filling in a form, from `--set` and from the terminal.

use dialoguer::{Input, MultiSelect, Select};
use mrtr_testing::{Answer, Question};
use serde_json::{Map, Value, json};

use crate::{
    Stop,
    options::Pair,
    terminal::{self, safe_line},
    values,
};

/// The fields of this form that `--set` names.
pub fn from_flags(question: &Question, set: &[Pair]) -> Result<Map<String, Value>, Stop> {
    let mut content = Map::new();
    for (name, schema) in question.fields() {
        if let Some((_, text)) = set.iter().rfind(|(field, _)| field == name) {
            let value = values::parse(text, schema, question.schema().unwrap_or(schema));
            content.insert(name.into(), value.map_err(|why| Stop::Usage(format!("the field `{name}` {why}")))?);
        }
    }
    Ok(content)
}

pub fn missing<'a>(question: &'a Question, content: &Map<String, Value>) -> Vec<&'a str> {
    question.schema().into_iter().flat_map(values::required).filter(|name| !content.contains_key(*name)).collect()
}

/// The flags that would answer a question.
pub fn flags_for(question: &Question, content: &Map<String, Value>) -> String {
    let mut fields = missing(question, content);
    if fields.is_empty() {
        fields.extend(question.fields().map(|(name, _)| name));
    }
    let flag = |name: &&str| {
        let options: Vec<_> = question.options(name).into_iter().map(|(value, _)| value).take(10).collect();
        safe_line(&format!("--set {name}={}", if options.is_empty() { "VALUE".into() } else { options.join("|") }))
    };
    fields.iter().map(flag).collect::<Vec<_>>().join(" ")
}

fn terminal_failed(error: dialoguer::Error) -> Stop {
    Stop::Usage(format!("the terminal failed: {error}"))
}

/// Nothing is preselected, so that a stray Enter agrees to nothing.
pub fn decide(prompt: &str, accept: &str, accepted: Answer) -> Result<Answer, Stop> {
    let choice = Select::new()
        .with_prompt(prompt)
        .items(["Decline", accept, "Cancel"])
        .interact_opt()
        .map_err(terminal_failed)?;
    Ok(match choice {
        Some(0) => Answer::decline(),
        Some(1) => accepted,
        _ => Answer::cancel(),
    })
}

/// Asks for each field that `content` lacks. Escape cancels.
pub fn prompt(question: &Question, mut content: Map<String, Value>) -> Result<Answer, Stop> {
    let required = missing(question, &content);
    for (name, schema) in question.fields() {
        if content.contains_key(name) {
            continue;
        }
        if let Some(description) = schema["description"].as_str() {
            terminal::note(description);
        }
        match prompt_field(question, name, schema, required.contains(&name)).map_err(terminal_failed)? {
            None => return Ok(Answer::cancel()),
            Some(Value::Null) => {}
            Some(value) => _ = content.insert(name.into(), value),
        }
    }
    let accepted = Answer::accept(content);
    // Its one choice is the decision already.
    if question.is_confirmation() { Ok(accepted) } else { decide("Send this answer?", "Send", accepted) }
}

/// `Null` for a field that is left out, and `None` for Escape.
fn prompt_field(question: &Question, name: &str, schema: &Value, required: bool) -> dialoguer::Result<Option<Value>> {
    let label = safe_line(schema["title"].as_str().unwrap_or(name)) + if required { "" } else { " (optional)" };
    let default = &schema["default"];
    let mut options: Vec<_> =
        question.options(name).into_iter().map(|(value, title)| (json!(value), safe_line(title))).collect();
    if schema["type"] == "array" && !options.is_empty() {
        let ticked = options
            .iter()
            .map(|(value, title)| (title, default.as_array().is_some_and(|ticked| ticked.contains(value))));
        let picked = MultiSelect::new().with_prompt(label + " (Space ticks)").items_checked(ticked).interact_opt()?;
        return Ok(picked.map(|picked| picked.into_iter().map(|index| options[index].0.clone()).collect()));
    }
    if schema["type"] == "boolean" {
        options = vec![(json!(false), "No".into()), (json!(true), "Yes".into())];
    }
    if !options.is_empty() {
        options.extend((!required).then(|| (Value::Null, "(leave out)".into())));
        let mut select = Select::new().with_prompt(label).items(options.iter().map(|(_, title)| title));
        if let Some(index) = options.iter().position(|(value, _)| value == default) {
            select = select.default(index);
        }
        return Ok(select.interact_opt()?.map(|index| options[index].0.clone()));
    }
    let parse = |text: &String| match text.is_empty() {
        true => Ok(Value::Null),
        false => values::parse(text, schema, question.schema().unwrap_or(schema))
            .map_err(|why| safe_line(&format!("It {why}."))),
    };
    let mut input = Input::<String>::new()
        .with_prompt(label)
        .allow_empty(!required)
        .validate_with(|text: &String| parse(text).map(drop));
    if !default.is_null() {
        input = input.with_initial_text(safe_line(&values::plain(default)));
    }
    Ok(parse(&input.interact_text()?).ok())
}
