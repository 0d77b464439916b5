//! `mrtr audit`: the records of audit files, merged and filtered, or a check of their chains.

use std::{
    collections::HashSet,
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use clap::{Args, ValueHint};
use jiff::{SignedDuration, Timestamp};
use mrtr::audit::{Unverified, Verifier};
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::{
    Stop,
    terminal::{self, table::table, text},
};

/// More of a record's arguments than a table's cell shows.
const ARGUMENTS_IN_ROW: usize = 200;

#[derive(Args)]
pub struct Options {
    /// The files, such as those of several machines or of several rotations
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,
    /// Only the records of this user's calls, votes and acts
    #[arg(long)]
    user: Option<String>,
    /// Only the records of this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only the records of this server, which behind the proxy is an upstream
    #[arg(long)]
    server: Option<String>,
    /// Only the calls that a proxy in observe mode would have treated in this way
    #[arg(long, value_name = "ACTION", value_parser = ["allow", "confirm", "review", "deny"])]
    would: Option<String>,
    /// Only the records of the call with this id
    #[arg(long, value_name = "ID")]
    call: Option<String>,
    /// Only those from this time on: 2027-01-04, 2027-01-04T09:30 (in UTC, without an offset), or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = |text: &str| moment(text, false))]
    since: Option<Timestamp>,
    /// Only those before this time, or up to the end of this day
    #[arg(long, value_name = "TIME", value_parser = |text: &str| moment(text, true))]
    until: Option<Timestamp>,
    /// Check that no line has been changed or removed, and exit with 1 at the first that has
    #[arg(long, conflicts_with_all = ["user", "tool", "server", "would", "call", "since", "until"])]
    verify: bool,
    /// The key that the files were written under, such as '${AUDIT_KEY}', in which variables are filled in
    #[arg(long, requires = "verify")]
    key: Option<String>,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

/// Reads a time as people type one. A day stands for its start, or for its end.
fn moment(text: &str, is_end: bool) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    let in_utc = |rest: &str| format!("{text}{rest}").parse::<Timestamp>().ok();
    let day = || in_utc("T00:00Z")?.checked_add(SignedDuration::from_hours(if is_end { 24 } else { 0 })).ok();
    let ago = || Timestamp::now().checked_sub(humantime::parse_duration(text.trim_end_matches(" ago")).ok()?).ok();
    let time = in_utc("").or_else(|| in_utc("Z")).or_else(day).or_else(ago);
    time.ok_or("write a day, a time or an age, such as 2027-01-04, 2027-01-04T09:30:00+01:00 or 2h")
}

/// What is filtered by and shown. Kinds are text, so that a newer server can add one.
#[derive(Deserialize)]
struct Record<'a> {
    id: String,
    time: String,
    kind: String,
    call: Option<String>,
    tool: Option<String>,
    user: Option<String>,
    #[serde(default)]
    by: Vec<String>,
    server: Option<String>,
    would: Option<String>,
    rule: Option<String>,
    outcome: Option<String>,
    reason: Option<String>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
    #[serde(borrow)]
    fields: Option<&'a RawValue>,
}

impl Record<'_> {
    fn matches(&self, time: Timestamp, options: &Options) -> bool {
        let is_of = |user: &String| {
            let person = mrtr::Principal::new(user.trim());
            self.user.iter().chain(&self.by).any(|name| person.is_person(name))
        };
        let is = |wanted: &Option<String>, own: &Option<String>| {
            wanted.as_ref().is_none_or(|it| own.as_deref() == Some(it.trim()))
        };
        options.user.as_ref().is_none_or(is_of)
            && is(&options.tool, &self.tool)
            && is(&options.server, &self.server)
            && is(&options.would, &self.would)
            && is(&options.call, &self.call)
            && options.since.is_none_or(|since| since <= time)
            && options.until.is_none_or(|until| time < until)
    }

    fn row(&self, time: Timestamp) -> [String; 9] {
        let name = |name: &Option<String>| name.as_deref().map_or_else(|| "-".into(), text::name);
        let values = self.fields.or(self.arguments).map(RawValue::get);
        let detail = self.reason.as_deref().or(values).unwrap_or_default();
        let by = (!self.by.is_empty()).then(|| Vec::from_iter(self.by.iter().map(|by| text::name(by))).join(", "));
        [
            format!("{time:.0}"),
            name(&self.call),
            name(&self.user),
            name(&self.server),
            name(&self.tool),
            text::name(&self.kind),
            self.would.as_ref().map_or_else(|| name(&self.outcome), |would| format!("would {}", text::name(would))),
            by.or(self.rule.as_deref().map(|rule| format!("rule: {}", text::line(rule)))).unwrap_or_else(|| "-".into()),
            text::line(&detail[..detail.floor_char_boundary(ARGUMENTS_IN_ROW)]),
        ]
    }
}

fn shown(path: &Path) -> String {
    terminal::safe_line(&path.display().to_string())
}

fn unreadable(path: &Path, error: std::io::Error) -> Stop {
    Stop::Usage(format!("{} cannot be read: {error}", shown(path)))
}

fn open(path: &Path) -> Result<BufReader<File>, Stop> {
    File::open(path).map(BufReader::new).map_err(|error| unreadable(path, error))
}

pub fn run(options: &Options) -> Result<bool, Stop> {
    if options.verify {
        verify(options)?;
    } else if options.json {
        let lines = gather(options, |_, _, line| String::from_utf8_lossy(line).trim().to_owned())?;
        terminal::print(&format!("{{\"records\": [\n{}\n]}}", lines.join(",\n")));
    } else {
        let rows = gather(options, |record, time, _| record.row(time))?;
        let headings = ["TIME", "CALL", "USER", "SERVER", "TOOL", "KIND", "OUTCOME", "BY", "DETAIL"];
        terminal::print(&if rows.is_empty() { "No record matches.".into() } else { table(headings, rows.into_iter()) });
    }
    Ok(true)
}

/// What `keep` makes of each record that matches, oldest first. One that was delivered twice comes once.
fn gather<T>(options: &Options, keep: impl Fn(&Record<'_>, Timestamp, &[u8]) -> T) -> Result<Vec<T>, Stop> {
    let (mut kept, mut ids) = (Vec::new(), HashSet::new());
    for path in &options.files {
        let (mut has_records, mut others) = (false, Vec::new());
        for (line, number) in open(path)?.split(b'\n').zip(1..) {
            let line = line.map_err(|error| unreadable(path, error))?;
            let record = serde_json::from_slice::<Record<'_>>(&line).ok();
            let Some((time, record)) = record.and_then(|record| Some((record.time.parse().ok()?, record))) else {
                others.extend((!line.trim_ascii().is_empty()).then_some(number));
                continue;
            };
            has_records = true;
            if record.matches(time, options) && ids.insert(record.id.clone()) {
                kept.push((time, keep(&record, time, &line)));
            }
        }
        match others.first() {
            Some(_) if !has_records => {
                return Err(Stop::Usage(format!(
                    "{} has no audit record; if it is compressed, unpack it",
                    shown(path)
                )));
            }
            Some(first) => terminal::note(&format!(
                "warning: {}:{first} is no record, and is left out ({} in all)",
                shown(path),
                text::count(others.len(), "line")
            )),
            None => {}
        }
    }
    kept.sort_by_key(|(time, _)| *time);
    Ok(kept.into_iter().map(|(_, kept)| kept).collect())
}

fn verify(options: &Options) -> Result<(), Stop> {
    let key = options.key.as_ref().map(|key| mrtr_proxy::secret_flag("--key", key)).transpose().map_err(Stop::Usage)?;
    let verifier = key.map(|key| Verifier::with_key(&key)).transpose();
    let mut verifier = verifier.map_err(|error| Stop::Usage(error.to_string()))?.unwrap_or_default();
    let stop = |why| match why {
        Unverified::Broken { .. } => Stop::Failed(why.to_string()),
        Unverified::NeedsKey(_) => Stop::Usage(format!("{why}; give that with --key")),
        Unverified::Unreadable(..) => Stop::Usage(why.to_string()),
    };
    for path in &options.files {
        verifier.read(&shown(path), open(path)?).map_err(stop)?;
    }
    let chains = verifier.finish().map_err(stop)?;
    verifier.remarks.iter().for_each(|remark| terminal::note(&format!("warning: {remark}")));
    match options.json {
        true => terminal::print_json(&json!({"chains": chains, "warnings": verifier.remarks})),
        false if chains.is_empty() => terminal::print("There is no chained line to check."),
        false => terminal::print(&chains.join("\n")),
    }
    Ok(())
}
