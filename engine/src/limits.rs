/// The most characters in a reason or a note, which a person writes and a model reads.
const LONGEST_REASON: usize = 2000;

/// A reason or a note as it is kept, or what is wrong with it.
pub fn clean_reason(text: &str) -> Result<String, String> {
    let text = text.trim().replace("\r\n", "\n");
    match text.chars().count() {
        ..=LONGEST_REASON => Ok(text),
        count => Err(format!("has {count} characters, over the limit of {LONGEST_REASON}")),
    }
}

/// Bounds on what clients and tools can make a replica hold. The memory store has its own.
///
/// ```
/// # use mrtr::{Limits, Server};
/// let server = Server::builder("shop", "1.0").limits(Limits::default().value_bytes(8 << 20).rounds(20));
/// ```
///
/// | Setting | Default | Past it |
/// |---|---|---|
/// | `request_bytes` | 4 MiB | HTTP 413, or a JSON-RPC error on stdio |
/// | `request_values` | 250,000 JSON values in a message, where a list or object counts as 4 | The same. A value takes up to about 150 bytes of memory, however short its text |
/// | `handshake_bytes` | 8 KiB of a client's name, version and capabilities | `initialize` is refused. The rest of `clientInfo`, such as icons, is not kept and does not count |
/// | `subscriptions` | 10,000 URIs for a listener or a session | The request is refused |
/// | `session_bytes` | 2 MiB of changes to a session's subscriptions and log level | Any change but an unsubscription is refused, until the client opens another session |
/// | `value_bytes` | 1 MiB | A step's value ends its call, and a memo is recorded as failed. An answer is refused before the claim, and an event's value at its delivery. A result goes to its first caller, and is not kept |
/// | `log_bytes` | 16 MiB | The same, for whatever would take a call's log past it; no further step starts |
/// | `rounds` | 100, besides those that end at a sleep or an event | The call ends with an error |
/// | `running_rounds` | 10,000 a replica | The request is refused before the claim. A legacy call that has been answered first waits a lease for room. A task keeps its answers, and a later poll starts its round |
/// | `streams` | 10,000 a replica | A listener gets HTTP 503, and a legacy call that would ask ends with an error. A request that would wait for a duplicate's round or for a URL question is told to send again. One that would wait for a task is told to call `wait_for_task` |
/// | `share_of_replica` | 0.25 of each of those two, for one principal | The same, for that principal alone |
/// | `open_calls` | 10,000 waiting or running calls a principal, on all replicas together | A call that would be stored ends with an error, and asks nothing |
/// | `large_calls` | 64 of those that have waited with over 64 KiB stored | The call ends with an error, where it would ask or become a task |
/// | `open_tasks` | 1,000 of those that are tasks | The request is refused before any question, or before the claim of an approval |
/// | `task_arguments_bytes` | 1 MiB of JSON, for a task or a tool with an undo | A tool error, before any question |
/// | `MemoryStore::with_limit` | 1 GiB | New calls and sessions are refused. Live ones go on, and none is evicted |
#[derive(Clone, Debug)]
#[must_use]
pub struct Limits {
    pub(crate) request_bytes: usize,
    pub(crate) request_values: usize,
    pub(crate) handshake_bytes: usize,
    pub(crate) session_bytes: usize,
    pub(crate) subscriptions: usize,
    pub(crate) value_bytes: usize,
    pub(crate) log_bytes: usize,
    pub(crate) rounds: u32,
    pub(crate) streams: usize,
    pub(crate) running_rounds: usize,
    pub(crate) share_of_replica: f64,
    pub(crate) open_calls: usize,
    pub(crate) open_tasks: usize,
    pub(crate) large_calls: usize,
    pub(crate) task_arguments_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_bytes: 4 << 20,
            request_values: 250_000,
            handshake_bytes: 8 << 10,
            session_bytes: 2 << 20,
            subscriptions: 10_000,
            value_bytes: 1 << 20,
            log_bytes: 16 << 20,
            rounds: 100,
            streams: 10_000,
            running_rounds: 10_000,
            share_of_replica: 0.25,
            open_calls: 10_000,
            open_tasks: 1000,
            large_calls: 64,
            task_arguments_bytes: 1 << 20,
        }
    }
}

impl Limits {
    /// One message from a client. The default is 4 MiB.
    pub fn request_bytes(self, request_bytes: usize) -> Self {
        Self { request_bytes, ..self }
    }

    /// The JSON values in one message from a client, where a list or an object counts as four. Each
    /// takes up to about 150 bytes of memory, however short its text. The default is 250,000.
    pub fn request_values(self, request_values: usize) -> Self {
        Self { request_values, ..self }
    }

    /// What a legacy session keeps of its handshake: the client's name, version and capabilities. The
    /// default is 8 KiB.
    pub fn handshake_bytes(self, handshake_bytes: usize) -> Self {
        Self { handshake_bytes, ..self }
    }

    /// A legacy session's log, which holds each change of its subscriptions and log level. The default
    /// is 2 MiB.
    pub fn session_bytes(self, session_bytes: usize) -> Self {
        Self { session_bytes, ..self }
    }

    /// The URIs that one listener or legacy session is subscribed to. The default is 10,000.
    pub fn subscriptions(self, subscriptions: usize) -> Self {
        Self { subscriptions, ..self }
    }

    /// One recorded value as JSON: of a step, memo, question, answer or result. The default is 1 MiB.
    pub fn value_bytes(self, value_bytes: usize) -> Self {
        Self { value_bytes, ..self }
    }

    /// The whole log of a call. The default is 16 MiB.
    pub fn log_bytes(self, log_bytes: usize) -> Self {
        Self { log_bytes, ..self }
    }

    /// Rounds in a call, the first included. The default is 100.
    pub fn rounds(self, rounds: u32) -> Self {
        Self { rounds, ..self }
    }

    /// Requests that only wait, on a replica: listeners, legacy calls that have asked, duplicates, and
    /// those that wait for a URL question or a task. The default is 10,000.
    pub fn streams(self, streams: usize) -> Self {
        Self { streams, ..self }
    }

    /// Rounds running at once on a replica. The default is 10,000.
    pub fn running_rounds(self, running_rounds: usize) -> Self {
        Self { running_rounds, ..self }
    }

    /// The part of a replica's [streams](Self::streams), and of its [running rounds](Self::running_rounds), that one
    /// principal may hold, which is at least one of each. Callers with no principal are not counted. The default is
    /// 0.25.
    pub fn share_of_replica(self, share_of_replica: f64) -> Self {
        Self { share_of_replica, ..self }
    }

    /// The stored calls of one principal that are waiting or running, tasks included, on all replicas together.
    /// Callers with no principal are not counted. The default is 10,000.
    pub fn open_calls(self, open_calls: usize) -> Self {
        Self { open_calls, ..self }
    }

    /// How many of a principal's [open calls](Self::open_calls) may wait with more than 64 KiB stored. The default is
    /// 64.
    pub fn large_calls(self, large_calls: usize) -> Self {
        Self { large_calls, ..self }
    }

    /// The [tasks](crate::Tool::task) of one principal that have not ended, on all replicas together.
    /// Callers with no principal are not counted. The default is 1,000.
    pub fn open_tasks(self, open_tasks: usize) -> Self {
        Self { open_tasks, ..self }
    }

    /// The arguments as JSON of a task, or of a tool with undos, which are stored. The default is 1 MiB.
    pub fn task_arguments_bytes(self, task_arguments_bytes: usize) -> Self {
        Self { task_arguments_bytes, ..self }
    }

    /// Why a value of `bytes` cannot be added to a log of `log_bytes`, worded to follow the value's name. `None` if it
    /// can.
    pub(crate) fn excess(&self, bytes: usize, log_bytes: usize) -> Option<String> {
        if bytes > self.value_bytes {
            Some(format!(
                "has {bytes} bytes, over the limit of {} for one value (Limits::value_bytes)",
                self.value_bytes
            ))
        } else if log_bytes + bytes > self.log_bytes {
            Some(format!("would take the log over its limit of {} bytes (Limits::log_bytes)", self.log_bytes))
        } else {
            None
        }
    }
}
