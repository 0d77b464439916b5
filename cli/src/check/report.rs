//! The cases' verdicts, as a table or as JSON.

use std::fmt;

use mrtr::ProtocolVersion;
use serde_json::{Value, json};

use crate::{
    Stop,
    distinct::distinct,
    terminal::{self, table::aligned},
};

/// The variants are ordered so that, of several runs in one case, the greatest verdict counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Skipped,
    Pass,
    /// A pass, with something that the user should hear of.
    Remark,
    Unknown,
    Fail,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Skipped => "skipped",
            Self::Pass | Self::Remark => "pass",
            Self::Unknown => "unknown",
            Self::Fail => "fail",
        })
    }
}

/// A verdict, with its evidence.
pub type Finding = (Verdict, String);

struct Cell {
    case: &'static str,
    version: ProtocolVersion,
    verdict: Verdict,
    detail: String,
}

#[derive(Default)]
pub struct Report(Vec<Cell>);

impl Report {
    pub fn push(&mut self, case: &'static str, version: ProtocolVersion, (verdict, detail): Finding) {
        self.0.push(Cell { case, version, verdict, detail });
    }

    pub fn has(&self, verdict: Verdict) -> bool {
        self.0.iter().any(|cell| cell.verdict == verdict)
    }

    pub fn print_json(&self) {
        let case = |cell: &Cell| {
            json!({
                "case": cell.case,
                "protocol": cell.version.as_str(),
                "verdict": cell.verdict.to_string(),
                "detail": cell.detail,
            })
        };
        terminal::print_json(&json!({"cases": self.0.iter().map(case).collect::<Value>()}));
    }

    pub fn print(&self) {
        terminal::print(self.table().trim_end());
        let failures = || self.0.iter().filter(|cell| cell.verdict == Verdict::Fail);
        for detail in distinct(failures().map(|cell| &cell.detail)) {
            let cases = failures()
                .filter(|cell| cell.detail == *detail)
                .map(|cell| format!("{} on {}", cell.case, cell.version));
            let cases: Vec<_> = cases.collect();
            terminal::print(&format!("\nFailed: {}\n  {}", cases.join("; "), detail.trim_end().replace('\n', "\n  ")));
        }
        let noted = self.0.iter().filter(|cell| !matches!(cell.verdict, Verdict::Pass | Verdict::Fail));
        let mut notes = distinct(noted.map(|cell| format!("{}: {}", cell.verdict, cell.detail)));
        notes.sort();
        if !notes.is_empty() {
            terminal::print(&format!("\n{}", notes.join("\n")));
        }
    }

    fn table(&self) -> String {
        let versions = distinct(self.0.iter().map(|cell| cell.version));
        let mut table = String::new();
        let mut row = |name: &str, cell: &dyn Fn(ProtocolVersion) -> String| {
            let cells: Vec<_> = versions.iter().map(|version| cell(*version)).collect();
            table += &format!("{name}\t{}\n", cells.join("\t"));
        };
        row("case", &|version| version.to_string());
        for case in distinct(self.0.iter().map(|cell| cell.case)) {
            row(case, &|version| {
                let cell = self.0.iter().find(|cell| cell.case == case && cell.version == version);
                cell.map_or("-".into(), |cell| cell.verdict.to_string())
            });
        }
        aligned(&table)
    }
}

/// A case ends early with a verdict, or the whole check with a `Stop`.
pub enum Early {
    Found(Verdict, String),
    Stop(Stop),
}

impl From<Stop> for Early {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}
