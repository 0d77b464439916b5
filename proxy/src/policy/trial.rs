//! `[[test]]`: calls that the rules are tried on. Resolvers run for them, and nothing is sent.

use mrtr::{Principal, quote};
use serde_json::Value;

use super::{
    Call, Kind, Subject,
    explain::{Listed, Stage},
};
use crate::settings::Place;

pub struct Trial {
    pub place: Place,
    /// Empty if it is for each upstream that has its tool.
    pub upstreams: Vec<String>,
    pub tool: String,
    pub arguments: Value,
    pub caller: Option<Principal>,
    pub expected: Kind,
}

#[derive(Default)]
pub struct Results {
    pub passed: usize,
    pub failures: Vec<String>,
    pub warnings: Vec<String>,
}

/// `has_all` says that the stages are all of the file's upstreams.
pub async fn run(trials: &[Trial], stages: &[Stage<'_>], has_all: bool) -> Results {
    let mut results = Results::default();
    for trial in trials {
        let is_meant = |stage: &&Stage<'_>| {
            trial.upstreams.is_empty() || stage.name.is_some_and(|name| trial.upstreams.contains(name))
        };
        let (is_alone, mut is_known) = ((has_all && stages.len() == 1) || !trial.upstreams.is_empty(), false);
        for stage in stages.iter().filter(is_meant) {
            let listed = stage.tools.into_iter().flatten().find(|tool| tool.name == trial.tool);
            is_known |= listed.is_some() || stage.tools.is_none();
            if listed.is_some() || is_alone {
                trial.judge(stage, listed, &mut results).await;
            } else if stage.tools.is_none() {
                results.warnings.push(trial.unchecked(stage));
            }
        }
        if !is_known && has_all {
            results.warnings.push(format!("{}: no upstream lists {}", trial.place, quote(&trial.tool)));
        }
    }
    results
}

impl Trial {
    async fn judge(&self, stage: &Stage<'_>, listed: Option<&Listed>, results: &mut Results) {
        let tool =
            Subject { name: &self.tool, is_marked_read_only: listed.is_some_and(|tool| tool.is_marked_read_only) };
        let decision = stage
            .policy
            .decide(&Call { tool, arguments: &self.arguments, params: None, caller: self.caller.as_ref() })
            .await;
        let by = decision.branch.rule.map_or("the default".into(), |rule| format!("the rule at line {}", rule.line));
        let (name, on, expected) =
            (quote(&self.tool), stage.name.map(|name| format!(" on {name}")).unwrap_or_default(), self.expected.word());
        let failure = match &decision.action {
            // The default depends on the tool's annotations.
            _ if stage.tools.is_none() && decision.branch.rule.is_none() => {
                return results.warnings.push(self.unchecked(stage));
            }
            Ok(action) if action.kind == self.expected => return results.passed += 1,
            Ok(action) => format!("{by} gives {}", action.kind.word()),
            Err(why) => format!("the resolver of {by} {why}"),
        };
        results
            .failures
            .push(self.place.mistake(format!("it expects {expected} for {name}{on}, and {failure}")).to_string());
    }

    fn unchecked(&self, stage: &Stage<'_>) -> String {
        format!(
            "{}: it is not checked on {}, whose tools are not known",
            self.place,
            stage.name.map_or("the upstream", |name| name)
        )
    }
}
