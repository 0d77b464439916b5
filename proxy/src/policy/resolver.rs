//! A rule's resolver: a program that looks at a call, and says what is to happen to it.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use mrtr::{Principal, RawJson};
use serde::Deserialize;
use tokio::{sync::Semaphore, time::timeout};

use super::{Action, Kind};
use crate::settings::{Program, Texts};

const MOST_PRINTED: usize = 4 << 20;

#[derive(Clone)]
pub struct Resolver {
    pub program: Program,
    /// For its run, and as long again for its turn.
    pub time: Duration,
    /// All the rules' resolvers share these.
    pub turns: Arc<Semaphore>,
}

/// What a resolver is told.
pub struct Case<'a> {
    pub upstream: Option<&'a str>,
    pub tool: &'a str,
    /// As the client wrote them, so that no digit is lost.
    pub arguments: RawJson,
    pub caller: Option<&'a Principal>,
}

/// What it has printed. A misspelt key is a failure, since to pass over it could let a call through.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Finding {
    action: Option<Kind>,
    reviewers: Option<Texts>,
    quorum: Option<NonZeroU32>,
    reason: Option<String>,
    pub message: Option<String>,
    pub preview: Option<String>,
}

impl Resolver {
    /// An error is for the operator, and follows the words "its resolver".
    pub async fn run(&self, Case { upstream, tool, arguments, caller }: Case<'_>) -> Result<Finding, String> {
        let text = |text: Option<&str>| RawJson::from(text.map(RawJson::from));
        let input = RawJson::object([
            ("upstream", text(upstream)),
            ("tool", tool.into()),
            ("arguments", arguments),
            ("user", text(caller.map(Principal::user))),
            ("groups", serde_json::Value::from_iter(caller.into_iter().flat_map(Principal::groups)).into()),
            ("tenant", text(caller.and_then(Principal::tenant))),
        ]);
        let _turn = timeout(self.time, self.turns.acquire()).await.map_err(|_| "got no turn; raise `max_resolvers`")?;
        let printed = self.program.run(&format!("{input}\n"), self.time, MOST_PRINTED).await?;
        match printed.trim_start().starts_with('{') {
            true => serde_json::from_str(&printed).map_err(|error| format!("printed what cannot be used: {error}")),
            false => Err("printed no JSON object".into()),
        }
    }
}

impl Finding {
    /// The rule's action, with all that was printed in place of the rule's own.
    pub fn over(&self, rule: &Action) -> Result<Action, String> {
        let mut action = rule.clone();
        action.kind = self.action.unwrap_or(rule.kind);
        action.quorum_of_each = self.quorum.map_or(rule.quorum_of_each, NonZeroU32::get);
        action.reason = self.reason.clone().or(action.reason);
        if let Some(Texts(groups)) = &self.reviewers {
            action.groups = groups.iter().map(|group| group.trim().to_owned()).collect();
            action.groups.sort();
            action.groups.dedup();
        }
        match action.kind == Kind::Review && (action.groups.is_empty() || action.groups.contains(&String::new())) {
            true => Err("asked for a review, and neither it nor the rule names `reviewers`".into()),
            false => Ok(action),
        }
    }
}
