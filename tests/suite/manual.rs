//! The manual, checked against the code.

use std::{collections::BTreeSet, fs, path::Path};

use regex::Regex;

/// The Rust source under a folder, but for what was built or installed there.
fn source_under(folder: &Path) -> String {
    let source_of = |entry: fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name == "target" || name == "node_modules" || name.starts_with('.') {
            String::new()
        } else if entry.file_type().unwrap().is_dir() {
            source_under(&entry.path())
        } else if name.ends_with(".rs") {
            fs::read_to_string(entry.path()).unwrap()
        } else {
            String::new()
        }
    };
    fs::read_dir(folder).unwrap().map(Result::unwrap).map(source_of).collect()
}

/// The rows of a page's tables, without each table's heading and the rule under it.
fn rows(page: &str) -> Vec<&str> {
    let lines: Vec<_> = page.lines().collect();
    let tables = lines.split(|line| !line.starts_with('|'));
    tables.flat_map(|table| table.iter().skip(2).copied()).collect()
}

#[test]
fn every_row_of_the_page_on_faults_names_tests_that_exist() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let (source, definition) = (source_under(workspace), Regex::new(r"(?m)^ *(?:async )?fn (\w+)\(").unwrap());
    let functions: BTreeSet<_> = definition.captures_iter(&source).map(|found| found.extract::<1>().1[0]).collect();

    let page = fs::read_to_string(workspace.join("docs/faults.md")).unwrap();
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
