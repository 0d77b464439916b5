//! A resource that is read through `Context::read_resource`. It runs in the reader's round, with its own names for
//! steps and memos. Whatever would end a call ends only the read.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
};

use futures::FutureExt;
use tokio_util::sync::CancellationToken;

use super::Context;
use crate::{
    ask::{Outcome, Source},
    ending::Cause,
    error::{Error, Failure, Result},
    protocol::ProtocolVersion,
    replay::Asking,
    runner::Round,
    subject::Terms,
};

/// How deep resources may read resources.
const DEEPEST: u8 = 8;

pub struct Reading {
    terms: Arc<Terms>,
    version: ProtocolVersion,
    /// Differs for each read in a call, and is the same in every round.
    id: String,
    depth: u8,
    failure: OnceLock<Failure>,
    over: CancellationToken,
}

impl Reading {
    fn fail(&self, cause: &Cause) -> Failure {
        let failure = self.failure.get_or_init(|| cause.describe(&self.terms.item, self.version)).clone();
        self.over.cancel();
        failure
    }

    fn decide<T>(name: &str, source: Source<T>) -> Result<Outcome<T>, Cause> {
        let Source::Ready(value) = source else {
            let why = "a resource that is read through `Context::read_resource` cannot ask".into();
            return Err(Cause::Unaskable { question: name.into(), why });
        };
        Ok(Outcome::Accepted(value))
    }

    pub(super) async fn ask<T>(&self, name: &str, source: Source<T>) -> Result<Outcome<T>> {
        let failure = match Self::decide(name, source) {
            Ok(outcome) => return Ok(outcome),
            Err(cause) => self.fail(&cause),
        };
        // The read drops the resource's code before polling it again, so only a spawned task gets past this.
        tokio::task::yield_now().await;
        Err(failure.into_error())
    }
}

impl Context {
    /// Runs a resource's code in `round`, with the context that it is given.
    pub(crate) async fn read_in<T, F>(
        &self,
        round: Arc<Round>,
        terms: Arc<Terms>,
        uri: &str,
        code: impl FnOnce(Self) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let depth = self.reading.as_ref().map_or(0, |outer| outer.depth) + 1;
        if depth > DEEPEST {
            return Err(Error::new(format!("Resources read each other past the limit of {DEEPEST} levels.")));
        }
        let (outer, work) = (self.reading.as_ref().map_or("", |outer| &outer.id), round.enclosing_work());
        let id = round.replay(|replay| replay.name_a_read(&[outer, work.as_deref().unwrap_or("")], uri));
        let (failure, over) = Default::default();
        let reading = Arc::new(Reading { terms, version: self.protocol_version(), id, depth, failure, over });
        let context = Self { round: Some(round.clone()), reading: Some(reading.clone()), ..self.clone() };
        let returned = tokio::select! {
            biased;
            () = reading.over.cancelled() => None,
            returned = AssertUnwindSafe(code(context)).catch_unwind() => Some(returned),
        };
        match (reading.failure.get(), returned) {
            (Some(failure), _) => Err(failure.clone()),
            (None, Some(Ok(result))) => result.map_err(|error| round.expose(error)),
            (None, Some(Err(panic))) => Err(round.expose(Error::from_panic(&*panic))),
            (None, None) => unreachable!("a read is stopped only by its failure"),
        }
        .map_err(Failure::into_error)
    }

    /// The name in the call's log of a step, memo or resolver of this context's item.
    pub(crate) fn name_in_call(&self, name: String) -> String {
        match &self.reading {
            Some(reading) => format!("{name} in {} ({})", reading.terms.item.name(), reading.id),
            None => name,
        }
    }

    /// Ends the call, or only the read that this context is in.
    pub(crate) fn stop(&self, round: &Round, cause: Cause) {
        match &self.reading {
            Some(reading) => _ = reading.fail(&cause),
            None => round.end(cause),
        }
    }

    pub(crate) fn is_stopped(&self, round: &Round) -> bool {
        match &self.reading {
            Some(reading) => reading.failure.get().is_some(),
            None => round.replay(|replay| replay.is_ending()),
        }
    }

    /// The final outcome of a resolver's question, with which the resolver need not run again. A read cannot ask, so it
    /// never has one.
    pub(crate) fn final_outcome<T>(&self, round: &Round, asking: &Asking<'_, T>) -> Result<Option<Outcome<T>>, Cause> {
        match &self.reading {
            Some(_) => Ok(None),
            None => round.replay(|replay| replay.final_outcome(asking)),
        }
    }

    /// Decides a resolver's question. Returns `None` if it is left open.
    pub(crate) async fn ask_for_resolver<T>(
        &self,
        round: &Round,
        asking: &Asking<'_, T>,
        source: Source<T>,
    ) -> Result<Option<Outcome<T>>, Cause> {
        match &self.reading {
            Some(_) => Reading::decide(asking.name, source).map(Some),
            None => round.decide(asking, source).await,
        }
    }
}
