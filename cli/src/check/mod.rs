//! `mrtr check`: every case on every version, judged by counting effects.

mod answers;
mod case;
mod cases;
mod hooks;
mod report;
mod trial;

use mrtr_client::{Connector, ProtocolVersion, Question};
use serde_json::{Map, Value};

use self::{
    case::{Case, Refusal},
    report::{Finding, Report, Verdict},
    trial::Trial,
};
use crate::{Stop, form::Flags, options::Check, target, terminal, values};

struct Checker<'a> {
    options: &'a Check,
    /// Pinned to the first replica.
    connector: Connector,
    flags: Flags<'a>,
    arguments: Map<String, Value>,
    /// The arguments with the values of `--other`.
    other_arguments: Option<Map<String, Value>>,
}

pub async fn run(options: &Check) -> Result<bool, Stop> {
    let checker = Checker::new(options).await?;
    consent(options)?;
    let mut report = Report::default();
    for &version in ProtocolVersion::ASKABLE {
        checker.run_on(version, &mut report).await?;
    }
    if options.target.json {
        report.print_json()
    } else {
        report.print()
    }
    checker.flags.report_unused();
    let is_unproven = options.strict && report.has(Verdict::Unknown);
    if is_unproven {
        terminal::note("error: with --strict, an unknown case is a failure");
    }
    Ok(!report.has(Verdict::Fail) && !is_unproven)
}

fn consent(options: &Check) -> Result<(), Stop> {
    terminal::note(&format!(
        "This really runs {}, many times, with whatever effect it has.",
        mrtr::quote(&options.invocation.tool)
    ));
    if options.yes {
        Ok(())
    } else if !terminal::is_interactive() {
        Err(Stop::Usage("there is no terminal to ask in; add --yes to go ahead".into()))
    } else if terminal::says_yes("Go ahead?") {
        Ok(())
    } else {
        Err(Stop::Usage("nothing was run".into()))
    }
}

impl<'a> Checker<'a> {
    async fn new(options: &'a Check) -> Result<Self, Stop> {
        let connector = options.target.connector()?;
        let mut schema = Value::Null;
        // Every replica is tried, so that a wrong URL is not reported as a failed case.
        for replica in (0..options.target.url.len().max(1)).rev() {
            let client = connector.clone().on(replica).connect().await?;
            let tools = client.list_tools().await;
            client.close().await;
            schema = target::input_schema(&tools?, &options.invocation.tool)?;
        }
        let arguments = values::arguments(&options.invocation.arguments, &schema).map_err(Stop::Usage)?;
        // The values of --other are parsed together with the remaining arguments, since a union's tag decides the types
        // of the rest.
        let is_kept = |(name, _): &&(String, _)| {
            options.other.iter().all(|(other, _)| other.trim_end_matches(':') != name.trim_end_matches(':'))
        };
        let other: Vec<_> =
            options.invocation.arguments.iter().filter(is_kept).chain(&options.other).cloned().collect();
        let other = values::arguments(&other, &schema).map_err(Stop::Usage)?;
        if other == arguments && !options.other.is_empty() {
            return Err(Stop::Usage("--other gives the same values as the arguments".into()));
        }
        Ok(Self {
            options,
            connector: connector.on(0),
            flags: Flags::new(&options.invocation.set),
            other_arguments: (other != arguments).then_some(other),
            arguments,
        })
    }

    async fn run_on(&self, version: ProtocolVersion, report: &mut Report) -> Result<(), Stop> {
        let refusal = match target::speaking(&self.connector, version).await {
            Ok(Ok(client)) => {
                client.close().await;
                None
            }
            Ok(Err(why)) | Err(Stop::Failed(why) | Stop::Usage(why)) => {
                Some(format!("the server does not offer {version}: {why}"))
            }
            Err(stop) => return Err(stop),
        };
        // The first case approves, and so shows the others which questions there are.
        let mut questions = Vec::new();
        for case in Case::of(version, self.options.target.url.len()) {
            let finding = match (&refusal, case) {
                (Some(why), _) => (Verdict::Skipped, why.clone()),
                (_, Case::Refuse(refusal)) => self.refuse_each(refusal, version, &questions).await?,
                (_, Case::ChangedArguments) if self.other_arguments.is_none() => {
                    (Verdict::Skipped, "changed-arguments needs --other".into())
                }
                _ => {
                    let mut trial = Trial::new(self, version, !questions.is_empty());
                    let finding = trial.run(case, 0).await?;
                    if case == Case::Accept {
                        questions = trial.questions;
                    }
                    finding
                }
            };
            report.push(case.name(), version, finding);
        }
        Ok(())
    }

    /// Runs the call once for each of its questions, approving those before it.
    async fn refuse_each(
        &self,
        refusal: Refusal,
        version: ProtocolVersion,
        questions: &[Question],
    ) -> Result<Finding, Stop> {
        let mut findings = Vec::new();
        for index in (0..questions.len().max(1)).filter(|index| !self.options.optional.contains(&(index + 1))) {
            if refusal == Refusal::No && questions.get(index).is_some_and(|question| !answers::offers_no(question)) {
                continue;
            }
            let (verdict, detail) = Trial::new(self, version, true).run(Case::Refuse(refusal), index).await?;
            findings.push(match questions.get(index).filter(|_| questions.len() > 1) {
                Some(question) => {
                    let advice =
                        format!(". If the call is meant to go on without this answer, add --optional {}", index + 1);
                    let advice = if verdict == Verdict::Fail { advice.as_str() } else { "" };
                    (
                        verdict,
                        format!(
                            "at question {} of {}, {}: {detail}{advice}",
                            index + 1,
                            questions.len(),
                            mrtr::quote_briefly(question.message())
                        ),
                    )
                }
                None => (verdict, detail),
            });
        }
        let Some(worst) = findings.iter().map(|(verdict, _)| *verdict).max() else {
            let why =
                if refusal == Refusal::No { "no form has a \"No\" to choose" } else { "every question is optional" };
            return Ok((Verdict::Skipped, why.into()));
        };
        let details: Vec<_> =
            findings.into_iter().filter(|(verdict, _)| *verdict == worst).map(|(_, detail)| detail).collect();
        Ok((worst, details.join("\n")))
    }
}
