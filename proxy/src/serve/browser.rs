//! Opening a link for the person at this machine. The browser gets neither standard stream, which carry the protocol.

use std::{env, io, path::Path, process::Stdio, time::Duration};

use tokio::{process::Command, task::spawn_blocking, time::timeout};

/// A program that still runs after this long is taken to be the browser itself.
const HANDED_OVER: Duration = Duration::from_secs(2);

/// The link is printed only if nothing opens it, since a host's log is a file that a model may be able to read.
pub async fn open(link: String) {
    let opened = match env::var("BROWSER").ok().filter(|browsers| !browsers.trim().is_empty()) {
        Some(browsers) => with_any(&browsers, &link).await,
        None => {
            let link = link.clone();
            spawn_blocking(|| open::that_detached_with_timeout(link, HANDED_OVER))
                .await
                .unwrap_or_else(|error| Err(error.into()))
        }
    };
    if let Err(error) = opened {
        tracing::warn!("no browser could be opened ({error}). This link signs in once: {link}");
    }
}

/// `BROWSER` is a list like `PATH`, of commands in which `%s` stands for the link.
async fn with_any(browsers: &str, link: &str) -> io::Result<()> {
    let mut outcome = Ok(());
    for browser in env::split_paths(browsers) {
        outcome = with(&words(&browser, link)).await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// The words of a browser's command, which no shell reads. A path can have spaces, so the command is split only if it
/// names no file.
fn words(browser: &Path, link: &str) -> Vec<String> {
    let command = browser.to_string_lossy();
    let words = if browser.is_file() { vec![&*command] } else { command.split_whitespace().collect() };
    let words = words.into_iter().map(|word| word.trim_matches(['"', '\'']).replace("%s", link));
    words.chain((!command.contains("%s")).then(|| link.into())).collect()
}

async fn with(words: &[String]) -> io::Result<()> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // A host that ends the proxy's whole group must not end the person's browser.
    #[cfg(unix)]
    command.process_group(0);
    let mut browser = command.spawn()?;
    match timeout(HANDED_OVER, browser.wait()).await {
        Ok(Ok(status)) if !status.success() => Err(io::Error::other(format!("BROWSER ended with {status}"))),
        _ => Ok(()),
    }
}
