//! A server in a child process.

use std::{process::Stdio as Pipe, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, Command},
    sync::mpsc,
    time::timeout,
};

use super::{Fault, Watcher};

const TIME_TO_EXIT: Duration = Duration::from_secs(2);

pub struct Stdio {
    child: tokio::sync::Mutex<Child>,
    input: tokio::sync::Mutex<Option<ChildStdin>>,
    last_words: Arc<Mutex<String>>,
}

impl Stdio {
    /// Runs `command` in the shell. All that it sends goes to `messages`, and then why it ended.
    pub fn start(
        command: &str,
        messages: mpsc::Sender<Result<Value, Fault>>,
        watcher: Option<Watcher>,
    ) -> Result<Self, Fault> {
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        let mut starting = Command::new(shell);
        starting
            .args([flag, command])
            .stdin(Pipe::piped())
            .stdout(Pipe::piped())
            .stderr(Pipe::piped())
            .kill_on_drop(true);
        let mut child = starting.spawn().map_err(|error| Fault::Unreachable(error.to_string()))?;
        let mut output = BufReader::new(child.stdout.take().expect("piped")).split(b'\n');
        let mut errors = BufReader::new(child.stderr.take().expect("piped")).split(b'\n');

        // Its standard error is not inherited, since that would put its bytes on the terminal.
        let last_words = Arc::new(Mutex::new(String::new()));
        let words = last_words.clone();
        let reading_errors = tokio::spawn(async move {
            while let Ok(Some(line)) = errors.next_segment().await {
                let line: String = String::from_utf8_lossy(&line).chars().take(1000).collect();
                if let Some(watcher) = &watcher {
                    watcher("stderr", &line.as_str().into());
                }
                if !line.trim().is_empty() {
                    *words.lock() = line;
                }
            }
        });
        let words = last_words.clone();
        tokio::spawn(async move {
            let mut has_spoken = false;
            while let Ok(Some(line)) = output.next_segment().await {
                if let Ok(message @ Value::Object(_)) = serde_json::from_slice(&line) {
                    has_spoken = true;
                    messages.send(Ok(message)).await.ok();
                }
            }
            timeout(TIME_TO_EXIT, reading_errors).await.ok();
            let fault = if has_spoken { Fault::Closed } else { ended(&words) };
            while messages.send(Err(fault.clone())).await.is_ok() {}
        });
        Ok(Self { input: child.stdin.take().into(), child: child.into(), last_words })
    }

    /// A failed write is not reported: the process has ended, and its reader says how.
    pub async fn send(&self, message: &Value) -> Result<(), Fault> {
        let mut input = self.input.lock().await;
        input.as_mut().ok_or_else(|| ended(&self.last_words))?.write_all(format!("{message}\n").as_bytes()).await.ok();
        Ok(())
    }

    pub async fn close(&self) {
        self.input.lock().await.take();
        let mut child = self.child.lock().await;
        if timeout(TIME_TO_EXIT, child.wait()).await.is_err() {
            child.kill().await.ok();
        }
    }
}

fn ended(last_words: &Mutex<String>) -> Fault {
    Fault::Unreachable(format!("the command ended without speaking MCP. {}", last_words.lock()).trim_end().into())
}
