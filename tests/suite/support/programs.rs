//! The programs that `scripts/test` builds before it runs the tests.

use std::path::PathBuf;

/// `path` starts from the profile's folder, such as target/debug.
pub fn built(path: &str) -> PathBuf {
    let path = std::env::current_exe().unwrap().parent().unwrap().with_file_name(path);
    assert!(path.exists(), "{} is not built; scripts/test builds it", path.display());
    path
}

pub fn example(name: &str) -> PathBuf {
    built(&format!("examples/{name}"))
}
