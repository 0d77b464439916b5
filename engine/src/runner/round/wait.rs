//! A sleep or an event that the handler waits for.

use std::time::Duration;

use super::{Round, worker::Place};
use crate::{
    ending::Cause,
    error::Result,
    item::ItemKind,
    log::{EventToken, event_id, format::WaitKind, waits::Came},
    timing,
};

impl Round {
    /// Takes the name of a sleep or an event. `obstacle` is any reason why its context cannot wait.
    pub async fn name_a_wait(&self, name: &str, obstacle: Option<&str>) -> Result<()> {
        let is_tool = self.job.subject.terms.item.kind == ItemKind::Tool;
        let named = match if is_tool { obstacle } else { Some("only a tool can become a task") } {
            Some(why) => Err(Cause::CannotWait { name: name.into(), why: why.into() }),
            None => self.replay(|replay| replay.take_name(name)),
        };
        self.unless_open(name, named.map(Some)).await
    }

    /// The call is stored first, since the token may be used as soon as the handler has it.
    pub async fn token_of(&self, name: &str) -> Result<String> {
        let why = "the server's store has not taken the call".into();
        let stored = self.save_call(None).await.then_some(Some(())).ok_or(Cause::CannotWait { name: name.into(), why });
        self.unless_open(name, stored).await?;
        Ok(EventToken::new(self.address, event_id(name), &self.id.seed).to_string())
    }

    pub async fn wait(&self, name: &str, kind: WaitKind, time: Option<Duration>) -> Result<Came> {
        let cannot = |why| Cause::CannotWait { name: name.into(), why };
        let time = time.map(|time| time.max(Duration::from_millis(1)));
        let standing = match (self.place(), time.map(|time| timing::check("time", time))) {
            (Place::Worker(_), _) => Err(cannot("a resolver, step or memo cannot be suspended".into())),
            (_, Some(Err(why))) => Err(cannot(why)),
            _ => self.replay(|replay| replay.wait(name, kind, time)),
        };
        self.unless_open(name, standing).await
    }
}
