//! The manual, checked against the code.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The path and text of each such file under a folder, but for what was built or installed there.
fn files_under(folder: &Path, extension: &str) -> Vec<(PathBuf, String)> {
    let files_of = |entry: fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name == "target" || name == "node_modules" || name.starts_with('.') {
            vec![]
        } else if entry.file_type().unwrap().is_dir() {
            files_under(&entry.path(), extension)
        } else if name.ends_with(extension) {
            vec![(entry.path(), fs::read_to_string(entry.path()).unwrap())]
        } else {
            vec![]
        }
    };
    fs::read_dir(folder).unwrap().map(Result::unwrap).flat_map(files_of).collect()
}

/// The rows of a page's tables, without each table's heading and the rule under it.
fn rows(page: &str) -> Vec<&str> {
    let lines: Vec<_> = page.lines().collect();
    let tables = lines.split(|line| !line.starts_with('|'));
    tables.flat_map(|table| table.iter().skip(2).copied()).collect()
}

#[test]
fn every_row_of_the_page_on_faults_names_tests_that_exist() {
    let source: String = files_under(workspace(), ".rs").into_iter().map(|(_, text)| text).collect();
    let definition = Regex::new(r"(?m)^ *(?:async )?fn (\w+)\(").unwrap();
    let functions: BTreeSet<_> = definition.captures_iter(&source).map(|found| found.extract::<1>().1[0]).collect();

    let page = fs::read_to_string(workspace().join("docs/faults.md")).unwrap();
    let (rows, comment) = (rows(&page), Regex::new(r"<!-- (\w+(?: \w+)*) --> \|$").unwrap());
    assert!(!rows.is_empty(), "docs/faults.md has no table");
    for row in rows {
        let Some(tests) = comment.captures(row) else {
            panic!("this row of docs/faults.md names no test; end its last cell with `<!-- test_name -->`:\n{row}");
        };
        for test in tests[1].split(' ') {
            assert!(
                functions.contains(test),
                "there is no test `{test}`, which this row of docs/faults.md names:\n{row}"
            );
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let link = Regex::new(r"\]\(([^:)#]*)(?:#([^)]+))?\)").unwrap();
    let anchor_of = |line: &str| {
        let heading = line.strip_prefix('#')?.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        Some(heading.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', ""))
    };
    let mut broken = vec![];
    for (page, text) in files_under(workspace(), ".md") {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.parent().unwrap().join(&found[1]) };
            let has =
                |anchor| fs::read_to_string(&target).unwrap().lines().filter_map(anchor_of).any(|it| it == anchor);
            if !target.exists() || found.get(2).is_some_and(|anchor| !has(anchor.as_str())) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_manual_stays_short() {
    let pages = files_under(&workspace().join("docs"), ".md");
    let words: usize = pages.iter().map(|(_, text)| text.split_whitespace().count()).sum();
    assert!(words <= 32_000, "docs/ has {words} words");
}
