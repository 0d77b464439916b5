//! Runs a plan: guards, then the other resolvers, each once and as early as it can, then the handler.

use std::{future::pending, sync::Arc};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};

use super::Round;
use crate::{
    ask::Outcome,
    error::{Failure, Result},
    handler::{Node, Produced, Resolved, Scope},
    items::Returned,
};

impl Round {
    pub(super) async fn resolve_and_handle(self: &Arc<Self>) -> Result<Returned> {
        let endpoint = &self.call.endpoint;
        let mut resolved = vec![None; endpoint.plan.nodes.len()];
        if !resolved.is_empty() {
            self.resolve(&mut resolved).await;
        }
        if resolved.iter().any(Option::is_none) {
            // A question is open or the call is ending; the driver takes it from here.
            return pending().await;
        }
        let handling = endpoint.handler.call(&Scope { round: self, resolved: &resolved, in_resolver: false })?;
        handling.await
    }

    async fn resolve(self: &Arc<Self>, resolved: &mut [Option<Resolved>]) {
        let _working = self.work();
        let nodes = &self.call.endpoint.plan.nodes;
        let mut started = vec![false; nodes.len()];
        let mut running = FuturesUnordered::new();
        loop {
            // Nodes come after those that they wait for, so one pass starts all that can start.
            for (index, node) in nodes.iter().enumerate() {
                let waits = node.after.iter().any(|&earlier| resolved[earlier].is_none());
                if started[index] || waits || self.progress.lock().ending.is_some() {
                    continue;
                }
                started[index] = true;
                let outcome = match self.final_outcome_of(node) {
                    Ok(None) => {
                        match node.resolver.function.call(&Scope { round: self, resolved, in_resolver: true }) {
                            Ok(resolving) => {
                                running.push(resolving.map(move |produced| (index, produced)));
                                continue;
                            }
                            Err(error) => Err(self.call.expose(&self.id, error)),
                        }
                    }
                    recalled => recalled,
                };
                resolved[index] = outcome.map_err(|failure| self.end(failure)).unwrap_or(None);
            }
            let Some((index, produced)) = running.next().await else { return };
            resolved[index] =
                self.outcome_of(&nodes[index], produced).map_err(|failure| self.end(failure)).unwrap_or(None);
        }
    }

    fn final_outcome_of(&self, node: &Node) -> Result<Option<Resolved>, Failure> {
        node.resolver
            .asks
            .as_ref()
            .map_or(Ok(None), |asks| self.recall(&node.resolver.name, node.required, asks.decode))
    }

    fn outcome_of(&self, node: &Node, produced: Result<Produced>) -> Result<Option<Resolved>, Failure> {
        match produced.map_err(|error| self.call.expose(&self.id, error))? {
            Produced::Value(value) => Ok(Some(Outcome::Accepted(value))),
            Produced::Question(question, decode) => self.settle(&node.resolver.name, question, node.required, decode),
        }
    }
}
