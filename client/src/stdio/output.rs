//! What a child writes: its messages, and its last words.

use std::{
    collections::VecDeque,
    io,
    process::ExitStatus,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{ChildStderr, ChildStdout},
};

use super::Input;
use crate::{Connector, Exit, Traffic, message::Incoming, router::Router};

/// How many of a child's last lines are kept. Node prints an error's message up to this far above the end of its stack.
const LAST_LINES: usize = 20;
const LONGEST_REMARK: usize = 4096;

pub struct Output {
    settings: Arc<Connector>,
    router: Arc<Router>,
    input: Input,
    last_words: Mutex<VecDeque<String>>,
    has_spoken: AtomicBool,
}

impl Output {
    pub(super) fn new(settings: Arc<Connector>, router: Arc<Router>, input: Input) -> Self {
        Self { settings, router, input, last_words: Mutex::default(), has_spoken: AtomicBool::new(false) }
    }

    pub async fn read_messages(self: Arc<Self>, stdout: ChildStdout) -> io::Result<()> {
        let (mut reader, limit) = (BufReader::with_capacity(64 << 10, stdout), self.settings.message_bytes);
        while let Some(line) = start_of_line(&mut reader, limit).await? {
            if line.is_whole {
                self.take(line.bytes.trim_ascii());
            } else {
                self.router.deliver(Incoming::too_long(&line.bytes, limit));
                skip_line(&mut reader).await?;
            }
            // One read can bring many lines, whose requests need a turn to take them.
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    fn take(&self, line: &[u8]) {
        if line.is_empty() {
            return;
        }
        let messages = self.settings.messages_in(line);
        match messages.iter().any(Incoming::is_json_rpc) {
            true => self.has_spoken.store(true, Ordering::Relaxed),
            false => self.remember(line),
        }
        for response in messages.into_iter().filter_map(|message| self.router.deliver(message)) {
            self.input.try_write(&response);
        }
    }

    pub async fn read_errors(self: Arc<Self>, stderr: ChildStderr) -> io::Result<()> {
        let mut reader = BufReader::new(stderr);
        while let Some(line) = start_of_line(&mut reader, LONGEST_REMARK).await? {
            let text = line.bytes.trim_ascii_end();
            self.settings.show(|text| Traffic::Stderr(text), text);
            self.remember(text);
            if !line.is_whole {
                skip_line(&mut reader).await?;
            }
        }
        Ok(())
    }

    fn remember(&self, line: &[u8]) {
        let mut last_words = self.last_words.lock();
        if !line.is_empty() {
            last_words.push_back(String::from_utf8_lossy(&line[..line.len().min(LONGEST_REMARK)]).into());
        }
        if last_words.len() > LAST_LINES {
            last_words.pop_front();
        }
    }

    pub fn end(&self, status: Option<ExitStatus>) {
        let last_words = self.last_words.lock().make_contiguous().join("\n");
        self.router.end(Exit {
            status,
            last_words,
            has_spoken: self.has_spoken.load(Ordering::Relaxed),
            was_asked: true,
        });
    }
}

struct Line {
    bytes: Vec<u8>,
    is_whole: bool,
}

/// Reads no more of a line than `limit` and its end.
async fn start_of_line(reader: &mut (impl AsyncBufRead + Unpin), limit: usize) -> io::Result<Option<Line>> {
    let mut bytes = Vec::new();
    reader.take((limit as u64).saturating_add(1)).read_until(b'\n', &mut bytes).await?;
    Ok((!bytes.is_empty()).then(|| Line { is_whole: bytes.len() <= limit || bytes.ends_with(b"\n"), bytes }))
}

async fn skip_line(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<()> {
    while start_of_line(reader, 64 << 10).await?.is_some_and(|rest| !rest.is_whole) {}
    Ok(())
}
