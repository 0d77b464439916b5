//! A server in a child process: its start, its input and its end.

pub mod group;
mod output;

use std::{io, process::Stdio, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, Command},
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::timeout,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};

use self::{group::Group, output::Output};
use crate::{Connector, Error, RawJson, Traffic, router::Router};

/// How long a child gets to exit once its input has closed, and how long again after SIGTERM.
const TIME_TO_EXIT: Duration = Duration::from_secs(2);
const TIME_TO_TERMINATE: Duration = Duration::from_secs(1);

const MOST_UNWRITTEN: usize = 1024;
/// Past this many unwritten bytes, a request waits with its caller, and so is dropped with it if the child hangs.
const MOST_UNWRITTEN_BYTES: usize = 256 << 10;

type Line = (String, Option<OwnedSemaphorePermit>);

/// When it is dropped, the child is ended as by [`end`](Self::end).
pub struct Child {
    input: Input,
    closing: CancellationToken,
    ended: CancellationToken,
    _closes: DropGuard,
}

/// A task does the writing, so that a caller that is dropped leaves no half of a line.
#[derive(Clone)]
struct Input {
    lines: mpsc::Sender<Line>,
    room: Arc<Semaphore>,
    settings: Arc<Connector>,
}

impl Child {
    pub fn start(command: std::process::Command, settings: Arc<Connector>, router: Arc<Router>) -> Result<Self, Error> {
        let program = mrtr_engine::__private::quote_briefly(command.get_program().to_string_lossy());
        let mut command = Command::from(command);
        // Its standard error is not inherited, since that would put its bytes on the terminal.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let cannot_start =
            |what: &str, error: io::Error| Error::Unreachable(format!("{what} cannot be started: {error}"));
        let group = Group::for_child(&mut command)
            .map_err(|error| cannot_start("/bin/sh, which ends its process group,", error))?;
        let process = command.spawn().map_err(|error| cannot_start(&program, error))?;

        let (lines, unwritten) = mpsc::channel(MOST_UNWRITTEN);
        let input = Input { lines, room: Semaphore::new(MOST_UNWRITTEN_BYTES).into(), settings: settings.clone() };
        let (closing, ended) = (CancellationToken::new(), CancellationToken::new());
        let output = Arc::new(Output::new(settings, router, input.clone()));
        let supervising = supervise(process, group, output, unwritten, closing.clone());
        tokio::spawn(supervising.map({
            let says_so = ended.clone().drop_guard();
            move |()| drop(says_so)
        }));
        Ok(Self { input, _closes: closing.clone().drop_guard(), closing, ended })
    }

    /// A failed write is not reported: the process is ending, and the router will say how.
    pub async fn write(&self, message: &RawJson) -> Result<(), Error> {
        let bytes = message.text().len().min(MOST_UNWRITTEN_BYTES) as u32;
        let room = self.input.room.clone().acquire_many_owned(bytes).await.ok();
        if let Ok(place) = self.input.lines.reserve().await {
            place.send((self.input.line(message), room));
        }
        Ok(())
    }

    pub fn try_write(&self, message: &RawJson) {
        self.input.try_write(message);
    }

    /// Closes its input, and returns once its whole group has gone.
    pub async fn end(&self) {
        self.closing.cancel();
        self.ended.cancelled().await;
    }
}

impl Input {
    fn try_write(&self, message: &RawJson) {
        if let Ok(place) = self.lines.try_reserve() {
            place.send((self.line(message), None));
        }
    }

    /// JSON has line breaks only between its tokens, where a space means the same.
    fn line(&self, message: &RawJson) -> String {
        let line = message.text().replace(['\n', '\r'], " ");
        self.settings.show(|text| Traffic::Sent(text), line.as_bytes());
        line + "\n"
    }
}

/// What is already waiting when the client closes, such as a cancellation, is still written.
async fn write(mut stdin: ChildStdin, mut lines: mpsc::Receiver<Line>, closing: CancellationToken) -> io::Result<()> {
    loop {
        tokio::select! {
            biased;
            Some((line, _room)) = lines.recv() => stdin.write_all(line.as_bytes()).await?,
            () = closing.cancelled() => return Ok(()),
        }
    }
}

async fn supervise(
    mut process: tokio::process::Child,
    mut group: Group,
    output: Arc<Output>,
    unwritten: mpsc::Receiver<Line>,
    closing: CancellationToken,
) {
    let (Some(stdin), Some(stdout), Some(stderr)) =
        (process.stdin.take(), process.stdout.take(), process.stderr.take())
    else {
        unreachable!("all three are piped");
    };
    let _writing = AbortOnDropHandle::new(tokio::spawn(write(stdin, unwritten, closing.clone())));
    let messages = AbortOnDropHandle::new(tokio::spawn(output.clone().read_messages(stdout))).map(drop).shared();
    let errors = AbortOnDropHandle::new(tokio::spawn(output.clone().read_errors(stderr))).map(drop).shared();
    // Either can end first: a process that the child started may hold its output open, and a child may close its output
    // and go on running.
    tokio::select! {
        () = messages.clone() => {}
        _ = process.wait() => {}
        () = closing.cancelled() => {}
    }
    closing.cancel();
    let status = timeout(TIME_TO_EXIT, process.wait()).await.ok().and_then(Result::ok);
    group.terminate().await;
    _ = timeout(TIME_TO_TERMINATE, async { tokio::join!(process.wait(), messages, errors) }).await;
    group.kill().await;
    _ = process.kill().await;
    output.end(status);
}
