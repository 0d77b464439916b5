use std::fmt;

use mrtr::ProtocolVersion;

/// What became of one [`Case`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The effect was seen to happen as often as it should.
    Pass,
    /// It was not, or the call went wrong.
    Fail,
    /// The case does not apply, or could not be run.
    Skipped,
    /// It ran, and nothing could tell.
    Unknown,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Skipped => "skipped",
            Self::Unknown => "unknown",
        })
    }
}

/// One cell of a [`Report`].
#[derive(Clone, Debug)]
pub struct Case {
    name: String,
    version: ProtocolVersion,
    verdict: Verdict,
    detail: String,
}

impl Case {
    /// What was tried.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// On which version.
    pub fn version(&self) -> ProtocolVersion {
        self.version
    }

    /// What became of it.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The evidence.
    pub fn detail(&self) -> &str {
        &self.detail
    }
}

/// Cases by protocol version. It displays as a table, with the evidence for each failure.
#[derive(Clone, Debug, Default)]
#[must_use = "call `assert_passed`, or look at its cases"]
pub struct Report(Vec<Case>);

impl Report {
    pub(crate) fn push(
        &mut self,
        name: impl Into<String>,
        version: ProtocolVersion,
        (verdict, detail): (Verdict, String),
    ) {
        self.0.push(Case { name: name.into(), version, verdict, detail });
    }

    /// Every case, in the order in which it ran.
    pub fn cases(&self) -> &[Case] {
        &self.0
    }

    /// The cases that failed.
    pub fn failures(&self) -> impl Iterator<Item = &Case> {
        self.0.iter().filter(|case| case.verdict == Verdict::Fail)
    }

    /// Panics with the report if a case failed.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.failures().next().is_none(), "\n{self}");
    }
}

pub fn distinct<T: PartialEq>(all: impl Iterator<Item = T>) -> Vec<T> {
    all.fold(Vec::new(), |mut seen, item| {
        if !seen.contains(&item) {
            seen.push(item);
        }
        seen
    })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = distinct(self.0.iter().map(Case::name));
        let versions: Vec<_> =
            ProtocolVersion::ALL.iter().filter(|version| self.0.iter().any(|case| case.version == **version)).collect();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).max("case".len());
        let mut row = |name: &str, cell: &dyn Fn(ProtocolVersion) -> String| {
            let cells: String = versions.iter().map(|version| format!("  {:10}", cell(**version))).collect();
            writeln!(f, "{}", format!("{name:width$}{cells}").trim_end())
        };
        row("case", &|version| version.to_string())?;
        for name in names {
            row(name, &|version| {
                let case = self.0.iter().find(|case| case.name == name && case.version == version);
                case.map_or("-".into(), |case| case.verdict.to_string())
            })?;
        }
        for detail in distinct(self.failures().map(Case::detail)) {
            let cases = self.failures().filter(|case| case.detail == detail);
            let cases: Vec<_> = cases.map(|case| format!("{} on {}", case.name, case.version)).collect();
            writeln!(f, "\nFailed: {}\n  {}", cases.join("; "), detail.trim_end().replace('\n', "\n  "))?;
        }
        Ok(())
    }
}
