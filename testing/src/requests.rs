//! The requests that a test sends through its client.

use std::{collections::HashSet, fmt, time::Duration};

use serde::Serialize;
use serde_json::{Value, json};

use crate::{Answer, Client, Fault, Round, client::value};

const MOST_PAGES: usize = 10_000;

/// # Requests
impl Client {
    /// Runs a whole call of a tool with these answers, in the order of its questions. Those of
    /// one round are in the order of their names.
    ///
    /// # Panics
    ///
    /// With the transcript, if a question is unexpected or an answer is left over.
    pub async fn call(
        &self,
        tool: &str,
        arguments: impl Serialize,
        answers: impl IntoIterator<Item = Answer>,
    ) -> Round {
        self.begin(tool, arguments).await.finish(answers).await
    }

    /// Calls a tool, as far as its first question or its end.
    pub async fn begin(&self, tool: &str, arguments: impl Serialize) -> Round {
        self.request("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    /// Sends any request, and follows it as far as its first question or its end.
    pub async fn request(&self, method: &str, params: Value) -> Round {
        Round::start(self, method, params).await
    }

    /// Looks at the task with this id once, as [`Round::poll`] does.
    pub async fn task(&self, id: &str) -> Round {
        Round::of_task(self, id).await
    }

    /// Every tool that the server lists, over all pages. The error is the reply that was no list, or the 10,000th page
    /// of a list that does not end.
    pub async fn list_tools(&self) -> Result<Vec<Value>, Round> {
        let (mut tools, mut cursors, mut params) = (Vec::new(), HashSet::new(), json!({}));
        loop {
            let page = self.request("tools/list", params).await;
            let listed = page.result().and_then(|result| result["tools"].as_array());
            let Some(listed) = listed.filter(|_| cursors.len() + 1 < MOST_PAGES) else { return Err(page) };
            tools.extend_from_slice(listed);
            match page.result().and_then(|result| result["nextCursor"].as_str()) {
                Some(cursor) if cursors.insert(cursor.to_owned()) => params = json!({"cursor": cursor}),
                _ => return Ok(tools),
            }
        }
    }

    /// Opens a stream of the changes that `filter` names, written as for `subscriptions/listen`. A
    /// legacy client subscribes to those resources, and hears of every list.
    pub async fn listen(&self, mut filter: Value) -> Result<Listener, Fault> {
        let connection = self.connection().await?;
        // Subscribe here, and not in the connection's `listen`, so that these requests are in the transcript and a
        // refusal does not fail the test.
        if connection.version().is_legacy() {
            let resources = std::mem::replace(&mut filter, json!({}));
            for uri in resources["resourceSubscriptions"].as_array().into_iter().flatten() {
                self.request("resources/subscribe", json!({"uri": uri})).await.fault().cloned().map_or(Ok(()), Err)?;
            }
        }
        let changes = connection.listen(filter).await.map_err(Fault::of)?;
        Ok(Listener { changes, timeout: self.timeout() })
    }
}

/// A stream of notifications; see [`Client::listen`].
pub struct Listener {
    changes: mrtr_client::Listener,
    timeout: Option<Duration>,
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").finish_non_exhaustive()
    }
}

impl Listener {
    /// The next notification, or `None` once the stream has ended.
    pub async fn next(&mut self) -> Option<Value> {
        let notification = match self.timeout {
            Some(timeout) => tokio::time::timeout(timeout, self.changes.next()).await.ok()?,
            None => self.changes.next().await,
        };
        Some(value(notification?.message()))
    }
}
