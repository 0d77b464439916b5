//! The user's own commands, `--reset` and `--count`.

use std::process::{Output, Stdio};

use crate::{Stop, options::Check};

async fn shell(options: &Check, flag: &str, command: &str) -> Result<Output, Stop> {
    let mut shell = tokio::process::Command::from(mrtr_client::shell_command(command));
    let running = shell.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(options.target.timeout, running).await;
    output
        .map_err(|_| Stop::Usage(format!("{flag} did not end within --timeout")))?
        .map_err(|error| Stop::Usage(format!("{flag} cannot be run: {error}")))
}

pub async fn reset(options: &Check) -> Result<(), Stop> {
    let Some(command) = &options.reset else { return Ok(()) };
    let output = shell(options, "--reset", command).await?;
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
pub async fn count(options: &Check) -> Result<Option<i64>, Stop> {
    let Some(command) = &options.count else { return Ok(None) };
    let output = shell(options, "--count", command).await?;
    let (printed, complaint) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    // `wc -l FILE` prints the file's name after the number.
    match (printed.split_whitespace().next().map(str::parse), printed.trim().lines().count()) {
        (Some(Ok(count)), 1) => Ok(Some(count)),
        _ => Err(Stop::Usage(format!(
            "--count must print one whole number, and printed {}. {}",
            mrtr::quote_briefly(printed.trim()),
            complaint.trim()
        ))),
    }
}
