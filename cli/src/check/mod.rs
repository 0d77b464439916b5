//! `mrtr check`: every case on every version, judged by counting effects.

mod cases;

use std::{cell::RefCell, process::Stdio};

use mrtr::ProtocolVersion;
use mrtr_testing::{Client, Report, Verdict};
use serde_json::{Map, Value, json};

use self::cases::Case;
use crate::{Stop, options::Check, target, terminal, values};

struct Checker<'a> {
    options: &'a Check,
    /// Pinned to the first replica.
    base: Client,
    arguments: Map<String, Value>,
    /// The arguments with the values of `--other`.
    other_arguments: Option<Map<String, Value>>,
    /// The versions on which the tool has been seen to ask.
    asks_on: RefCell<Vec<ProtocolVersion>>,
}

pub async fn run(options: &Check) -> Result<bool, Stop> {
    let checker = Checker::new(options).await?;
    consent(options)?;
    let mut report = Report::default();
    for &version in ProtocolVersion::ASKABLE {
        let offered = target::speaking(&checker.base, version).await;
        let refusal = match offered {
            Ok(Ok(client)) => {
                client.close().await;
                None
            }
            Ok(Err(why)) | Err(Stop::Failed(why) | Stop::Usage(why)) => {
                Some(format!("the server does not offer {version}: {why}"))
            }
        };
        for case in Case::of(version, options.target.url.len()) {
            let verdict = match &refusal {
                Some(why) => (Verdict::Skipped, why.clone()),
                None => checker.run(case, version).await?,
            };
            report.push(case.name(), version, verdict);
        }
    }
    show(&report, options.target.json);
    Ok(report.failures().next().is_none())
}

fn consent(options: &Check) -> Result<(), Stop> {
    terminal::note(&format!(
        "This really runs {}, many times, with whatever effect it has.",
        mrtr::quote(&options.invocation.tool)
    ));
    if options.yes {
        return Ok(());
    } else if !terminal::is_interactive() {
        return Err(Stop::Usage("there is no terminal to ask in; add --yes to go ahead".into()));
    }
    let asking = dialoguer::Confirm::new().with_prompt("Go ahead?").default(false).wait_for_newline(true);
    match tokio::task::block_in_place(|| asking.interact_opt()) {
        Ok(Some(true)) => Ok(()),
        _ => Err(Stop::Usage("nothing was run".into())),
    }
}

fn show(report: &Report, as_json: bool) {
    if as_json {
        let cases = report.cases().iter().map(|case| {
            json!({
                "case": case.name(),
                "protocol": case.version().as_str(),
                "verdict": case.verdict().to_string(),
                "detail": case.detail(),
            })
        });
        return terminal::print_json(&json!({"cases": cases.collect::<Value>()}));
    }
    terminal::print(report.to_string().trim_end());
    let mut notes: Vec<_> = report
        .cases()
        .iter()
        .filter(|case| matches!(case.verdict(), Verdict::Skipped | Verdict::Unknown))
        .map(|case| format!("{}: {}", case.verdict(), case.detail()))
        .collect();
    notes.sort();
    notes.dedup();
    if !notes.is_empty() {
        terminal::print(&format!("\n{}", notes.join("\n")));
    }
}

impl<'a> Checker<'a> {
    async fn new(options: &'a Check) -> Result<Self, Stop> {
        let base = options.target.client(false)?;
        let mut schema = Value::Null;
        // Every replica is tried, so that a wrong URL is not reported as a failed case.
        for replica in (0..options.target.url.len().max(1)).rev() {
            let client = target::negotiate(&base.on(replica)).await?;
            let found = target::input_schema(&client, &options.invocation.tool).await;
            client.close().await;
            schema = found?;
        }
        let arguments = values::arguments(&options.invocation.arguments, &schema).map_err(Stop::Usage)?;
        let mut other = arguments.clone();
        other.extend(values::arguments(&options.other, &schema).map_err(Stop::Usage)?);
        if other == arguments && !options.other.is_empty() {
            return Err(Stop::Usage("--other gives the same values as the arguments".into()));
        }
        Ok(Self {
            options,
            base: base.on(0),
            other_arguments: (other != arguments).then_some(other),
            arguments,
            asks_on: RefCell::default(),
        })
    }

    async fn shell(&self, flag: &str, command: &str) -> Result<std::process::Output, Stop> {
        let (shell, option) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        let running = tokio::process::Command::new(shell)
            .args([option, command])
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output();
        let output = tokio::time::timeout(self.options.target.timeout, running).await;
        output
            .map_err(|_| Stop::Usage(format!("{flag} did not end within --timeout")))?
            .map_err(|error| Stop::Usage(format!("{flag} cannot be run: {error}")))
    }

    async fn reset(&self) -> Result<(), Stop> {
        let Some(command) = &self.options.reset else { return Ok(()) };
        let output = self.shell("--reset", command).await?;
        match output.status.success() {
            true => Ok(()),
            false => Err(Stop::Usage(format!(
                "--reset failed ({}): {}",
                output.status,
                String::from_utf8_lossy(&output.stderr).trim()
            ))),
        }
    }

    /// The exit status is not looked at, since `grep -c` fails when it prints 0.
    async fn count(&self) -> Result<Option<i64>, Stop> {
        let Some(command) = &self.options.count else { return Ok(None) };
        let output = self.shell("--count", command).await?;
        let (printed, complaint) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        // `wc -l FILE` prints the file's name after the number.
        match (printed.split_whitespace().next().map(str::parse), printed.trim().lines().count()) {
            (Some(Ok(count)), 1) => Ok(Some(count)),
            _ => Err(Stop::Usage(format!(
                "--count must print one whole number, and printed {}. {}",
                mrtr::quote(printed.trim()),
                complaint.trim()
            ))),
        }
    }
}
