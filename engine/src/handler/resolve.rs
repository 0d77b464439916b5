//! Runs a plan: guards, then the other resolvers, each once and as early as it can, then the handler.

use std::{
    future::{pending, poll_fn},
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
};

use super::{AnyValue, Function, Plan, Produced, Resolved, Scope, Type, Verdict, plan::Node};
use crate::{
    ask::{Outcome, Source},
    context::Context,
    ending::Cause,
    error::{Error, Result},
    item::ItemKind,
    replay::{Asker, Asking},
    runner::Round,
    subject::Subject,
};

impl Plan {
    pub async fn run<O: 'static>(&self, handler: &Function<O>, context: &Context, subject: &Arc<Subject>) -> Result<O> {
        let resolved = self.resolve_first(self.nodes.len(), context, subject).await?;
        // A resource that a tool reads is run here too.
        if let Ok(round) = context.round()
            && round.is_always_audited()
            && subject.terms.item.kind == ItemKind::Tool
        {
            Box::pin(round.record_allowance()).await;
        }
        let handling = handler.call(&Scope { context, subject, inputs: &self.handler_inputs, resolved: &resolved })?;
        handling.await
    }

    pub async fn run_guards(&self, context: &Context, subject: &Arc<Subject>) -> Result<()> {
        self.resolve_first(self.guard_nodes, context, subject).await.map(drop)
    }

    pub async fn run_resolvers(&self, context: &Context, subject: &Arc<Subject>) -> Result<()> {
        self.resolve_first(self.nodes.len(), context, subject).await.map(drop)
    }

    async fn resolve_first(
        &self,
        nodes: usize,
        context: &Context,
        subject: &Arc<Subject>,
    ) -> Result<Vec<Option<Resolved>>> {
        let mut resolved = vec![None; nodes];
        if !resolved.is_empty() {
            let resolving = Resolving { plan: self, context: context.for_resolver(), round: context.round()?, subject };
            resolving.resolve(&mut resolved).await;
        }
        if resolved.iter().any(Option::is_none) {
            // A question is open or the call is ending, and this future is about to be dropped.
            return pending().await;
        }
        Ok(resolved)
    }
}

struct Resolving<'a> {
    plan: &'a Plan,
    context: Context,
    round: &'a Round,
    subject: &'a Arc<Subject>,
}

impl Resolving<'_> {
    async fn resolve(&self, resolved: &mut [Option<Resolved>]) {
        let mut started = vec![false; resolved.len()];
        let mut running = Vec::new();
        loop {
            // Nodes come after those that they wait for, so one pass starts all that can start.
            for (index, node) in self.plan.nodes[..resolved.len()].iter().enumerate() {
                if started[index] || !self.can_start(index, resolved) {
                    continue;
                }
                started[index] = true;
                let spared = asking(node).filter(|asking| asking.asker != Asker::Guard);
                match spared.map_or(Ok(None), |asking| self.context.final_outcome(self.round, &asking)) {
                    Ok(None) => {}
                    Ok(outcome) => {
                        resolved[index] = outcome;
                        continue;
                    }
                    Err(cause) => {
                        self.context.stop(self.round, cause);
                        continue;
                    }
                }
                let scope = Scope { context: &self.context, subject: self.subject, inputs: &node.inputs, resolved };
                let resolver = node.resolver.function.call(&scope);
                // The worker is registered now and not at its first poll, so that the round cannot suspend before this
                // resolver has asked its question.
                let at_work = self.round.start_resolver(self.context.name_in_call(node.name.clone()));
                running.push(Box::pin(async move {
                    let resolving = pin!(async { self.outcome(index, async { resolver?.await }.await).await });
                    (index, at_work.attend(resolving).await)
                }));
            }
            match first_of(&mut running).await {
                None => return,
                Some((index, Some(Ok(outcome)))) => resolved[index] = outcome,
                Some((_, Some(Err(cause)))) => self.context.stop(self.round, cause),
                Some((_, None)) => {}
            }
        }
    }

    fn can_start(&self, index: usize, resolved: &[Option<Resolved>]) -> bool {
        let guards = if index < self.plan.guard_nodes { &[] } else { &resolved[..self.plan.guard_nodes] };
        let inputs = self.plan.nodes[index].inputs.iter().map(|(_, input)| &resolved[*input]);
        guards.iter().chain(inputs).all(Option::is_some) && !self.context.is_stopped(self.round)
    }

    /// The outcome of a resolver that has run, or `None` if its question is open.
    async fn outcome(&self, index: usize, produced: Result<Produced>) -> Result<Option<Resolved>, Cause> {
        let produced = produced.map_err(|error| self.cause_of(index, error))?;
        match (asking(&self.plan.nodes[index]), produced) {
            (Some(asking), source) => self.context.ask_for_resolver(self.round, &asking, source).await,
            (None, Source::Ready(value)) => Ok(Some(Outcome::Accepted(value))),
            (None, Source::Ask(_)) => unreachable!("a resolver that returns an `Elicit` can ask"),
        }
    }

    fn cause_of(&self, index: usize, error: Error) -> Cause {
        let mut failure = self.round.expose(error);
        if index >= self.plan.guard_nodes {
            return Cause::ResolverFailed(failure);
        }
        // The audit records a denial's reason.
        self.subject.scrub_text(&mut failure.message);
        Cause::Denied(failure)
    }
}

/// Takes out the first future that finishes. A plan has few resolvers, so each is polled at every wake-up.
async fn first_of<F: Future + Unpin>(running: &mut Vec<F>) -> Option<F::Output> {
    poll_fn(|context| {
        for index in 0..running.len() {
            if let Poll::Ready(output) = Pin::new(&mut running[index]).poll(context) {
                drop(running.remove(index));
                return Poll::Ready(Some(output));
            }
        }
        if running.is_empty() { Poll::Ready(None) } else { Poll::Pending }
    })
    .await
}

fn asking(node: &Node) -> Option<Asking<'_, AnyValue>> {
    let asker = if node.resolver.provides.id == Type::of::<Verdict>().id { Asker::Guard } else { Asker::Resolver };
    Some(Asking { name: &node.name, asker, required: node.required, decode: node.resolver.asks.as_ref()?.decode })
}
