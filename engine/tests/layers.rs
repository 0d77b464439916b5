//! The layers of docs/architecture.md, checked against the source.

use std::{fs, path::Path};

use regex::Regex;

/// Each module may use only those before it.
const MODULES: &[&str] = &[
    "json",
    "schema",
    "quote",
    "secrets",
    "error",
    "limits",
    "timing",
    "trace",
    "principal",
    "protocol",
    "content",
    "item",
    "observe",
    "audit",
    "form",
    "ask",
    "request",
    "log",
    "crash",
    "subject",
    "reply",
    "ending",
    "replay",
    "machine",
    "storage",
    "admission",
    "report",
    "fleet",
    "driver",
    "runner",
    "call",
    "oversight",
    "context",
    "handler",
    "items",
    "upstream",
    "upgrade",
    "server",
];

/// A module's code, without comments.
fn code_of(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code_of(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| [line, "\n"]).collect()
}

fn modules() -> Vec<(String, String)> {
    let paths = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap().map(|entry| entry.unwrap().path());
    let modules = paths.map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), code_of(&path)));
    modules.filter(|(name, _)| name != "lib").collect()
}

/// The first name of each path that starts with `crate::`.
fn uses(code: &str) -> Vec<String> {
    let (paths, inner_groups) = (Regex::new(r"crate::(\w+|\{[^;]*)").unwrap(), Regex::new(r"::\{[^{}]*\}").unwrap());
    let first_names = paths.captures_iter(code).flat_map(|path| {
        let mut group = path[1].to_owned();
        while inner_groups.is_match(&group) {
            group = inner_groups.replace_all(&group, "").into();
        }
        let names = group.split([',', '{', '}']).map(|path| path.trim().split("::").next().unwrap().to_owned());
        names.filter(|name| !name.is_empty()).collect::<Vec<_>>()
    });
    first_names.collect()
}

#[test]
fn each_module_uses_only_those_before_it() {
    assert_eq!(uses("use crate::{a::{b, c::{d}}, e::F}; crate::g::h()"), ["a", "e", "g"]);
    for (name, code) in modules() {
        let place = MODULES.iter().position(|module| *module == name).unwrap_or_else(|| panic!("{name} has no layer"));
        for used in uses(&code) {
            assert!(MODULES[..=place].contains(&used.as_str()), "{name} uses {used}");
        }
    }
}

#[test]
fn the_log_the_replay_and_the_machine_are_synchronous_and_a_runner_has_no_request() {
    let impure = ["async ", "Future", "tokio", "Mutex", "RwLock", "mrtr_store", "Instant", "SystemTime"];
    let modules = modules();
    let code = |name: &str| &modules.iter().find(|(module, _)| module == name).unwrap().1;
    for (name, word) in ["log", "replay", "machine"].into_iter().flat_map(|name| impure.map(|word| (name, word))) {
        assert!(!code(name).contains(word), "{name} has `{word}`");
    }
    assert!(!uses(code("runner")).contains(&"request".into()));
}
