//! Filling in a form in the terminal.

use std::io::ErrorKind;

use dialoguer::{Input, MultiSelect, Select, console::Term};
use mrtr_client::{Answer, Question};
use serde_json::{Value, json};

use super::{Content, check_field, missing, read_field};
use crate::{
    Stop,
    terminal::{self, safe_line},
    values,
};

/// While a prompt is open the terminal is raw, and Ctrl-C comes as this error.
fn terminal_failed(dialoguer::Error::IO(error): dialoguer::Error) -> Stop {
    _ = Term::stderr().show_cursor();
    match error.kind() {
        ErrorKind::Interrupted => Stop::Interrupted,
        _ => Stop::Usage(format!("the terminal failed: {error}")),
    }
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
pub fn prompt(question: &Question, mut content: Content) -> Result<Answer, Stop> {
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
    let accepted = Answer::accept(Value::from(content));
    match question.fields().next() {
        None => decide("Do you accept?", "Accept", accepted),
        // A confirmation's choice is already the decision, so it needs no second prompt.
        Some(_) if question.is_confirmation() => Ok(accepted),
        Some(_) => decide("Send this answer?", "Send", accepted),
    }
}

/// `Null` for a field that is left out, and `None` for Escape.
fn prompt_field(question: &Question, name: &str, schema: &Value, required: bool) -> dialoguer::Result<Option<Value>> {
    let label = safe_line(schema["title"].as_str().unwrap_or(name)) + if required { "" } else { " (optional)" };
    let complaint = |why| safe_line(&format!("It {why}."));
    let default = &schema["default"];
    let mut options: Vec<_> =
        question.options(name).into_iter().map(|(value, title)| (json!(value), safe_line(title))).collect();
    while schema["type"] == "array" && !options.is_empty() {
        let ticked = options
            .iter()
            .map(|(value, title)| (title, default.as_array().is_some_and(|ticked| ticked.contains(value))));
        let picking = MultiSelect::new().with_prompt(format!("{label} (Space ticks)")).items_checked(ticked);
        let Some(picked) = picking.interact_opt()? else { return Ok(None) };
        let value = picked.iter().map(|index| options[*index].0.clone()).collect();
        match check_field(question, name, &value) {
            Ok(()) => return Ok(Some(value)),
            Err(_) if picked.is_empty() && !required => return Ok(Some(Value::Null)),
            Err(why) => terminal::note(&complaint(why)),
        }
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
        false => read_field(question, name, text).map_err(complaint),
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
