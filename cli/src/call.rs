use std::time::{Duration, Instant};

use mrtr_testing::{Answer, Client, Question, Round};
use serde_json::{Value, json};

use crate::{
    Stop, form,
    options::Call,
    target,
    terminal::{self, safe_line},
    values,
};

const MOST_ROUNDS: usize = 100;
/// Between retries of a server that is waiting, and does not hold the request to do so.
const PAUSE: Duration = Duration::from_millis(250);

pub async fn run(options: &Call) -> Result<bool, Stop> {
    let base = options.target.client(true)?;
    let client = match options.protocol {
        None => target::negotiate(&base).await?,
        Some(version) => target::speaking(&base, version)
            .await?
            .map_err(|why| Stop::Usage(format!("the server does not speak {version}: {why}")))?,
    };
    let end = call(options, &client).await;
    client.close().await;
    show(&end?, options.target.json)
}

async fn call(options: &Call, client: &Client) -> Result<Round, Stop> {
    let tool = &options.invocation.tool;
    let schema = target::input_schema(client, tool).await?;
    let mut round =
        client.begin(tool, values::arguments(&options.invocation.arguments, &schema).map_err(Stop::Usage)?).await;
    let (mut rounds, mut last_question) = (0, Instant::now());
    while round.is_waiting() {
        let mut answers = Vec::new();
        for question in round.questions() {
            match tokio::task::block_in_place(|| answer(options, question)) {
                Ok(answer) => answers.push(answer),
                Err(stop) => {
                    round.cancel().await;
                    return Err(stop);
                }
            }
        }
        if !answers.is_empty() {
            (rounds, last_question) = (rounds + 1, Instant::now());
        } else if last_question.elapsed() < options.target.timeout {
            tokio::time::sleep(PAUSE).await;
        } else {
            let advice = round.task_id().map(|id| format!("; to go on, call wait_for_task task_id={}", safe_line(id)));
            return Err(Stop::Failed(format!(
                "the call is still waiting, and --timeout is over{}",
                advice.unwrap_or_default()
            )));
        }
        if rounds > MOST_ROUNDS {
            return Err(Stop::Failed(format!("the server is still asking after the limit of {MOST_ROUNDS} rounds")));
        }
        round = round.answer(answers).await;
    }
    Ok(round)
}

fn answer(options: &Call, question: &Question) -> Result<Answer, Stop> {
    if question.method() != "elicitation/create" {
        return Err(Stop::Failed(format!(
            "the server asks for {}, which this client did not offer",
            safe_line(question.method())
        )));
    }
    terminal::note(question.message());
    if let Some(url) = question.url() {
        terminal::note(&format!("The server asks you to open:\n{}", safe_line(url)));
    }
    let content = form::from_flags(question, &options.invocation.set)?;
    if !content.is_empty() && form::missing(question, &content).is_empty() {
        Ok(Answer::accept(content))
    } else if options.decline {
        Ok(Answer::decline())
    } else if !terminal::is_interactive() {
        let remedy = match form::flags_for(question, &content) {
            flags if flags.is_empty() => "run it in a terminal".into(),
            flags => format!("add {flags}"),
        };
        Err(Stop::Usage(format!(
            "nothing answers this question, and there is no terminal to ask in; {remedy}, or use --decline"
        )))
    } else if question.url().is_some() {
        form::decide("Will you open it?", "I will open it", Answer::accept(()))
    } else {
        form::prompt(question, content)
    }
}

fn show(end: &Round, as_json: bool) -> Result<bool, Stop> {
    match (end.result(), end.error()) {
        (Some(result), _) if as_json => terminal::print_json(result),
        (_, Some(error)) if as_json => terminal::print_json(&json!({"error": error})),
        (Some(result), _) => {
            let blocks = result["content"].as_array().map_or(&[][..], Vec::as_slice);
            let print = if end.is_success() { terminal::print } else { terminal::note };
            blocks.iter().for_each(|block| print(&render(block)));
            if let (true, Some(structured)) = (blocks.is_empty(), result.get("structuredContent")) {
                print(&format!("{structured:#}"));
            }
        }
        (_, Some(error)) => {
            return Err(Stop::Failed(format!("{} (code {})", values::plain(&error["message"]), error["code"])));
        }
        _ => return Err(target::stop(end)),
    }
    Ok(end.is_success())
}

fn render(block: &Value) -> String {
    let inner = block.get("resource").unwrap_or(block);
    let about = || {
        [&block["type"], &inner["mimeType"], &inner["uri"]].into_iter().filter_map(Value::as_str).collect::<Vec<_>>()
    };
    inner["text"].as_str().map_or_else(|| format!("[{}; see --json]", about().join(" ")), Into::into)
}
