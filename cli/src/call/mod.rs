//! `mrtr call`: one call, from its first request to its end or to Ctrl-C.

mod asking;
mod showing;

use std::time::Duration;

use mrtr_client::{Client, Error, Round};
use serde_json::{Value, json};
use tokio::{
    signal::ctrl_c,
    time::{Instant, sleep, timeout},
};

use self::asking::Answerer;
use crate::{
    Stop,
    options::Call,
    target,
    terminal::{self, safe_line},
    values,
};

const MOST_ROUNDS: usize = 100;
/// The pause between retries, for a server that is waiting and does not hold the request open meanwhile.
const PAUSE: Duration = Duration::from_millis(250);
/// How long a cancelled task is watched, to say how it ended.
const TIME_TO_STOP: Duration = Duration::from_secs(10);
const INTERNAL_ERROR: i64 = -32603;

pub async fn run(options: &Call) -> Result<bool, Stop> {
    let client = target::connect(&options.target.connector()?.tasks(), options.protocol).await?;
    let client = client.notifying(showing::progress);
    let mut caller = Caller {
        options,
        answerer: Answerer::new(options, &client),
        client,
        has_called: false,
        task: None,
        status: String::new(),
    };
    let mut end = tokio::select! {
        end = caller.call() => end,
        Ok(()) = ctrl_c() => Err(Stop::Interrupted),
    };
    if let Some(id) = caller.task.clone() {
        end = match end {
            Err(Stop::Interrupted) => caller.cancel(&id).await,
            Err(stop) => Err(stop.adding(&format!("The task is not cancelled. {}", how_to_go_on(&id)))),
            ended => ended,
        };
    }
    // The result comes first, since a server can take seconds to exit.
    let shown = end.and_then(|end| showing::end(&end, options.target.json));
    if caller.has_called && !matches!(shown, Err(Stop::Interrupted)) {
        caller.answerer.flags.report_unused();
    }
    caller.client.close().await;
    shown
}

fn how_to_go_on(task: &str) -> String {
    format!("On an mrtr server, call wait_for_task task_id={} to go on with it.", safe_line(task))
}

struct Caller<'a> {
    options: &'a Call,
    client: Client,
    answerer: Answerer<'a>,
    has_called: bool,
    /// The task's id, once there is one.
    task: Option<String>,
    /// The status that was last shown, so that it is not shown twice in a row.
    status: String,
}

impl Caller<'_> {
    async fn call(&mut self) -> Result<Round, Stop> {
        let mut round = self.begin().await?;
        let (mut rounds, mut last_question) = (0, Instant::now());
        while round.is_waiting() {
            self.show_status(&round);
            let answers = round.questions().iter().map(|question| self.answerer.answer(question));
            let answers = tokio::task::block_in_place(|| answers.collect::<Result<Vec<_>, _>>())?;
            if !answers.is_empty() {
                (rounds, last_question) = (rounds + 1, Instant::now());
            } else if round.is_pending_task() {
                round = self.poll(&round).await?;
                continue;
            } else if last_question.elapsed() < self.options.target.timeout {
                sleep(PAUSE).await;
            } else {
                return Err(Stop::Failed("the call is still waiting, and --timeout is over".into()));
            }
            if rounds > MOST_ROUNDS {
                return Err(Stop::Failed(format!(
                    "the server is still asking after the limit of {MOST_ROUNDS} rounds"
                )));
            }
            round = round.answer(answers).await.map_err(lost)?;
        }
        Ok(round)
    }

    async fn begin(&mut self) -> Result<Round, Stop> {
        let (tool, tools) = (&self.options.invocation.tool, self.client.list_tools().await?);
        let schema = target::input_schema(&tools, tool)?;
        let arguments = values::arguments(&self.options.invocation.arguments, &schema).map_err(Stop::Usage)?;
        if tool == "wait_for_task" {
            self.task = arguments.get("task_id").and_then(Value::as_str).map(Into::into);
        }
        let mut params = json!({"name": tool, "arguments": arguments});
        // Without the extension, an mrtr server gives a task's id only when its wait is over, and Ctrl-C needs it.
        if tools.get("wait_for_task").is_some() {
            params["_meta"] = json!({"mrtr/waitMs": 0});
        }
        self.has_called = true;
        self.client.request("tools/call", params).await.map_err(lost)
    }

    /// A task outlives a replica, or its store's failover, so a poll that fails is tried again until --timeout is over.
    async fn poll(&self, round: &Round) -> Result<Round, Stop> {
        let mut failing_since = None;
        loop {
            let polled = round.answer([]).await;
            let may_pass = match &polled {
                Ok(next) => next.error_code() == Some(INTERNAL_ERROR) && next.status().is_none(),
                Err(Error::Http(refusal)) => matches!(refusal.status(), 408 | 429 | 500..),
                Err(error) => matches!(error, Error::Unreachable(_) | Error::Closed | Error::SessionEnded),
            };
            if !may_pass || failing_since.is_some_and(|since: Instant| since.elapsed() >= self.options.target.timeout) {
                return Ok(polled?);
            }
            if failing_since.is_none() {
                terminal::note("The task cannot be reached; trying again.");
                failing_since = Some(Instant::now());
            }
            sleep(PAUSE).await;
        }
    }

    fn show_status(&mut self, round: &Round) {
        if let Some(id) = round.task_id().filter(|_| self.task.is_none()) {
            terminal::note(&format!("The call has become the task {}. Ctrl-C cancels it.", safe_line(id)));
            self.task = Some(id.into());
        }
        if let Some(status) = showing::status(round).filter(|status| *status != self.status) {
            terminal::note(&status);
            self.status = status;
        }
    }

    /// Cancels the task, and watches it end. If it succeeds all the same, its result is shown. A second Ctrl-C stops
    /// the watching.
    async fn cancel(&self, id: &str) -> Result<Round, Stop> {
        terminal::note("Cancelling the task.");
        let cancelling = async {
            let mut round = self.client.task(id).cancel().await?;
            while round.is_pending_task() && round.questions().is_empty() {
                round = round.answer([]).await?;
            }
            Ok::<_, Error>(round)
        };
        let ending = tokio::select! {
            ending = timeout(TIME_TO_STOP, cancelling) => ending.ok(),
            // Ctrl-C at a prompt raises its signal just before this point. The pause keeps that from counting as the
            // second Ctrl-C.
            Ok(()) = async { sleep(PAUSE).await; ctrl_c().await } => None,
        };
        match ending {
            Some(Ok(round)) if round.is_success() => return Ok(round),
            Some(Ok(round)) if !round.is_waiting() => terminal::note(&showing::failure(&round)),
            Some(Err(error)) => {
                terminal::note(&format!("The task may not have been cancelled: {error}. {}", how_to_go_on(id)))
            }
            _ => terminal::note(&format!("The task was not seen to stop. {}", how_to_go_on(id))),
        }
        Err(Stop::Interrupted)
    }
}

fn lost(error: Error) -> Stop {
    match error.may_have_run() {
        true => Stop::from(error).adding("The tool may have run. It was not called again."),
        false => error.into(),
    }
}
