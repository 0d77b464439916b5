//! What reviewers and operators wait for: the console's pages and the command, against a proxy with much to show.

use std::{path::PathBuf, process::Command, time::Instant};

use mrtr::Result;
use serde_json::Value;

use crate::{
    contestant::median,
    features::text_of,
    load::Load,
    process::{Process, child_upstream, setting},
};

const TURNS: usize = 9;
const REVIEWER: &str = "the-reviewers-token";

/// What each is, and its path or its command's arguments. `REVIEW`, `CALL` and the like are filled in.
const ACTS: [(&str, &str); 15] = [
    ("The inbox", "/reviews"),
    ("A search that finds nothing", "/reviews?search=nothing"),
    ("The large review's page", "/reviews/REVIEW"),
    ("The list of calls", "/calls"),
    ("The large call's page", "/calls/CALL"),
    ("`mrtr reviews`", "reviews --url CONSOLE --header PERSON"),
    ("`mrtr reviews ID`", "reviews REVIEW --url CONSOLE --header PERSON"),
    ("`mrtr calls`", "calls --url CONSOLE --header PERSON"),
    ("`mrtr calls ID`", "calls CALL --url CONSOLE --header PERSON"),
    ("`mrtr audit`", "audit AUDIT"),
    ("`mrtr audit --verify`", "audit AUDIT --verify"),
    ("`mrtr list`", "list --stdio SERVER"),
    ("`mrtr call`, with the large text", "call --stdio SERVER write id=a TEXT --set confirm=yes"),
    ("`mrtr check`, with the large text", "check --stdio SERVER write id=a TEXT --yes"),
    ("`mrtr proxy --explain`", "proxy --config RULES --explain"),
];

/// A proxy with 50 reviews, one review of 10 KB, 2,000 audit records and 20 rules, all times its scale.
struct Site {
    proxy: Process,
    http: reqwest::Client,
    /// What stands for each word in capitals.
    words: Vec<(&'static str, String)>,
    _folder: tempfile::TempDir,
}

impl Site {
    async fn at_scale(scale: usize) -> Result<Self> {
        let (folder, upstream) = (tempfile::tempdir()?, child_upstream()?);
        let [audit, rules]: [PathBuf; 2] = ["audit.jsonl", "rules.toml"].map(|name| folder.path().join(name));
        let rule = |nth| format!("[[rule]]\ntools = 'append'\nwhen.id.matches = '^{nth}-\\d+$'\naction = 'deny'\n");
        std::fs::write(&rules, format!("{upstream}\n{}", String::from_iter((0..20 * scale).map(rule))))?;
        let proxy = Process::proxy(&format!(
            "audit = '{}'\noperators = 'dba'\n{upstream}
            [[rule]]\ntools = 'append'\naction = 'review'\nreviewers = 'dba'
            [[user]]\nname = 'ada'\ntoken = 'the-callers-token'
            [[user]]\nname = 'bea'\nconsole_token = '{REVIEWER}'\ngroups = ['dba']",
            audit.display()
        ))?;
        let (load, large) = (Load::new(proxy.address), text_of(10_000 * scale));
        load.read_as(1000 * scale, "the-callers-token").await?;
        load.leave_in_review(50 * scale, &text_of(1000), "the-callers-token").await?;
        load.leave_in_review(1, &large, "the-callers-token").await?;
        let words = vec![
            ("CONSOLE", format!("http://{}/console", proxy.address)),
            ("PERSON", format!("Authorization: Bearer {REVIEWER}")),
            ("AUDIT", audit.display().to_string()),
            ("RULES", rules.display().to_string()),
            ("SERVER", format!("'{}' stdio", std::env::current_exe()?.display())),
            ("TEXT", format!("text={large}")),
        ];
        let mut site = Self { proxy, http: reqwest::Client::new(), words, _folder: folder };
        let inbox: Value = serde_json::from_slice(&site.page("/api/reviews").await?)?;
        let newest =
            inbox["reviews"].as_array().into_iter().flatten().max_by_key(|it| it["arguments"].to_string().len());
        let id = |field| newest.and_then(|it| Some(it[field].as_str()?.to_owned())).ok_or("there is no review");
        site.words.extend([("REVIEW", id("id")?), ("CALL", id("call")?)]);
        Ok(site)
    }

    fn fill(&self, word: &str) -> String {
        self.words.iter().find(|(name, _)| *name == word).map_or(word, |(_, value)| value).into()
    }

    async fn page(&self, path: &str) -> Result<Vec<u8>> {
        let path = Vec::from_iter(path.split('/').map(|part| self.fill(part))).join("/");
        let request = self.http.get(format!("http://{}/console{path}", self.proxy.address)).bearer_auth(REVIEWER);
        Ok(request.send().await?.error_for_status()?.bytes().await?.into())
    }

    fn run(&self, arguments: &str) -> Result<()> {
        let output =
            Command::new(setting("MRTR_COMMAND")?).args(arguments.split(' ').map(|it| self.fill(it))).output()?;
        let failure = || format!("`mrtr {arguments}` has failed: {}", String::from_utf8_lossy(&output.stderr)).into();
        if output.status.success() { Ok(()) } else { Err(failure()) }
    }

    async fn milliseconds(&self, act: &str) -> Result<f64> {
        let mut times = Vec::new();
        for _ in 0..TURNS {
            let since = Instant::now();
            if act.starts_with('/') {
                _ = self.page(act).await?
            } else {
                self.run(act)?
            }
            times.push(since.elapsed().as_secs_f64() * 1000.0);
        }
        Ok(median(&times))
    }
}

pub async fn waits() -> Result<()> {
    let (small, large) = (Site::at_scale(1).await?, Site::at_scale(10).await?);
    println!("\n| Page or command | Small | Ten times that |\n|---|---|---|");
    for (what, act) in ACTS {
        println!("| {what} | {:.1} ms | {:.1} ms |", small.milliseconds(act).await?, large.milliseconds(act).await?);
    }
    Ok(())
}
