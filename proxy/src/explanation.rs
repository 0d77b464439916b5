//! What the rules make of the upstreams' tools and of the file's tests, for `--explain`, a start and a reload.

use std::{fmt, sync::Arc};

use serde_json::{Value, json};

use crate::{
    Error,
    gateway::Gateway,
    policy::{
        Policy,
        explain::{self, Listed, Stage},
        trial::{self, Results},
    },
    settings::Settings,
};

const OBSERVING: &str = "NOTHING IS GUARDED. With mode = \"observe\" every call runs, and nobody is asked. The audit's \
    `would` says what the rules would have done";

/// Its text is that of `--explain`.
pub struct Explanation {
    upstreams: Vec<Explained>,
    only_observes: bool,
    /// Its warnings are those of the settings too.
    results: Results,
    /// Why some upstreams' tools are not known.
    pub(crate) troubles: Vec<String>,
}

struct Explained {
    name: Option<String>,
    label: String,
    policy: Arc<Policy>,
    tools: Option<Vec<Listed>>,
}

impl fmt::Debug for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Explanation").finish_non_exhaustive()
    }
}

impl Explanation {
    /// It goes by the tools that have last been listed. `settings` must have each gateway's upstream.
    pub(crate) async fn of(settings: &Settings, gateways: &[Gateway]) -> Self {
        let explain = |gateway: &Gateway| {
            let name = gateway.settings().name.clone();
            Some(Explained {
                policy: settings.policy_of(&name)?.clone(),
                name,
                label: gateway.label(),
                tools: gateway.tools(),
            })
        };
        let upstreams: Vec<_> = gateways.iter().filter_map(explain).collect();
        let stages = Vec::from_iter(upstreams.iter().map(|it| Stage {
            name: it.name.as_ref(),
            policy: &it.policy,
            tools: it.tools.as_deref(),
        }));
        let has_all = settings.elsewhere.is_empty();
        let mut results = trial::run(&settings.trials, &stages, has_all).await;
        results
            .warnings
            .splice(..0, [settings.warnings.clone(), explain::warnings(&settings.rules, &stages, has_all)].concat());
        Self { upstreams, only_observes: settings.only_observes, results, troubles: Vec::new() }
    }

    /// Reports the warnings, and fails if a test has, if an upstream was not reached, or if it is `strict` and there is
    /// a warning.
    pub fn check(&self, is_strict: bool) -> Result<(), Error> {
        let Results { failures, warnings, .. } = &self.results;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let errors = [&self.troubles[..], failures].concat();
        match errors.is_empty() {
            false => Err(Error::new(errors.join("\n"))),
            true if is_strict && !warnings.is_empty() => Err(Error::new("with --strict, a warning is a mistake")),
            true => Ok(()),
        }
    }

    /// Says in a few lines what is now in force.
    pub(crate) fn announce(&self) {
        for Explained { label, policy, tools, .. } in &self.upstreams {
            let lines = explain::summary(policy, tools.as_deref().unwrap_or_default());
            lines.iter().for_each(|line| tracing::info!("{label}{line}"));
        }
        if self.only_observes {
            tracing::warn!("{OBSERVING}");
        }
    }

    /// The same as one document.
    pub fn to_json(&self) -> Value {
        let upstream = |Explained { name, policy, tools, .. }: &Explained| {
            let tools = tools.as_ref().map(|tools| explain::to_json(policy, tools));
            json!({"name": name, "tools": tools})
        };
        json!({
            "mode": if self.only_observes { "observe" } else { "enforce" },
            "upstreams": Vec::from_iter(self.upstreams.iter().map(upstream)),
            "tests": {"passed": self.results.passed, "failed": self.results.failures},
            "warnings": self.results.warnings,
            "errors": self.troubles,
        })
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = |Explained { name, policy, tools, .. }: &Explained| {
            let heading = name.as_ref().map(|name| format!("[{name}]\n")).unwrap_or_default();
            Some(heading + &explain::table(policy, tools.as_ref()?))
        };
        let (passed, all) = (self.results.passed, self.results.passed + self.results.failures.len());
        let tests = (all > 0).then(|| format!("Tests that pass: {passed} of {all}."));
        let parts = self
            .upstreams
            .iter()
            .filter_map(table)
            .chain(tests)
            .chain(self.only_observes.then(|| format!("{OBSERVING}.")));
        f.write_str(&Vec::from_iter(parts).join("\n\n"))
    }
}
