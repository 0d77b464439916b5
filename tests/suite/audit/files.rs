//! `JsonLines`, and the chain of its lines.

use std::{fs, path::Path};

use futures::future::join_all;
use mrtr::audit::{JsonLines, Sink, Verifier};

use super::*;

const KEY: &str = "a key that has thirty-two letters";

fn lines(path: &Path) -> Vec<String> {
    fs::read_to_string(path).unwrap().lines().map(Into::into).collect()
}

#[tokio::test]
async fn json_lines_are_whole_from_two_writers_after_half_a_line_and_after_a_rotation() {
    let folder = tempfile::tempdir().unwrap();
    let (path, backend) = (folder.path().join("audit.jsonl"), Backend::memory());
    fs::write(&path, "{\"cut").unwrap();
    let only_approvals = || {
        let file = JsonLines::open(&path).unwrap();
        move |record: Record| {
            let file = file.clone();
            async move { if record.message().is_some() { file.record(record).await } else { Ok(()) } }
        }
    };
    let fleet = backend.fleet(|server| server.audit(only_approvals()));
    let (client, large) = (fleet.client(MODERN), json!({"table": "a\n".repeat(50_000)}));
    join_all((0..20).map(|_| client.call("delete", &large, [Answer::yes()]))).await;
    let written = lines(&path);
    assert_eq!((written.len(), &*written[0]), (21, "{\"cut"));
    assert!(written[1..].iter().all(|line| serde_json::from_str::<Value>(line).unwrap()["arguments"] == large));
    assert_has(verdict(None, &[&written]), &["whole from 1 to 20"]);

    fs::rename(&path, folder.path().join("old.jsonl")).unwrap();
    client.call("delete", table(), [Answer::yes()]).await;
    assert_eq!(lines(&path).len(), 1);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::PermissionsExt::mode(&path.metadata().unwrap().permissions()) & 0o077, 0);

    drop(folder);
    assert_has(client.call("delete", table(), [Answer::yes()]).await.failure(), &["audit failed"]);
    assert_has(JsonLines::open(&path).unwrap_err().to_string(), &["audit.jsonl", "cannot be opened"]);
}

/// Writes a record for each name, each through a sink of its own, as processes that come and go would.
async fn write(path: &Path, key: Option<&str>, users: &[&str]) {
    for user in users {
        let record = json!({
            "id": user, "time": "2027-01-04T09:00:00Z", "kind": "denied", "server": "s", "user": user, "by": [],
        });
        let file = key.map_or_else(|| JsonLines::open(path), |key| JsonLines::open_with_key(path, key));
        file.unwrap().record(serde_json::from_value(record).unwrap()).await.unwrap();
    }
}

/// What is said of these files' chains, or of the first fault.
fn verdict(key: Option<&str>, files: &[&[String]]) -> String {
    let mut verifier = key.map(|key| Verifier::with_key(key).unwrap()).unwrap_or_default();
    let read = files
        .iter()
        .zip(["a", "b", "c"])
        .try_for_each(|(lines, name)| verifier.read(name, (lines.join("\n") + "\n").as_bytes()));
    read.and_then(|()| verifier.finish()).map_or_else(|fault| fault.to_string(), |chains| chains.concat())
}

#[tokio::test]
async fn any_line_that_is_changed_removed_moved_or_added_is_found_at_its_place() {
    let folder = tempfile::tempdir().unwrap();
    for key in [None, Some(KEY)] {
        let path = folder.path().join(key.unwrap_or("plain"));
        write(&path, key, &["ada", "bea", "cal", "dov"]).await;
        let whole = lines(&path);
        assert_has(verdict(key, &[&whole]), &["whole from 1 to 4"]);
        let after = |edit: &dyn Fn(&mut Vec<String>)| {
            let mut edited = whole.clone();
            edit(&mut edited);
            verdict(key, &[&edited])
        };
        for at in 0..3 {
            let place = format!("a:{}: ", at + 1);
            assert_has(after(&|all| all[at] = all[at].replace("denied", "allowed")), &[&place, "changed"]);
            assert_has(after(&|all| drop(all.remove(at))), &[&place]);
            assert_has(after(&|all| all.swap(at, at + 1)), &[&place]);
            assert_has(after(&|all| all.insert(at + 1, all[at].clone())), &["repeated"]);
            assert_has(after(&|all| all[at].truncate(40)), &[&format!("a:{}: ", at + 2)]);
            assert_has(after(&|all| all.insert(at, r#"{"kind":"approved"}"#.into())), &["changed"]);
        }
    }
}

#[tokio::test]
async fn a_chain_goes_on_after_old_lines_half_a_line_and_each_rotation() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.jsonl");
    fs::write(&path, "{\"kind\":\"approved\"}\n").unwrap();
    write(&path, None, &["ada"]).await;
    fs::write(&path, fs::read_to_string(&path).unwrap() + "{\"arguments\":\"" + &"x".repeat(200_000)).unwrap();
    fs::remove_file(folder.path().join(".audit.jsonl.chain")).unwrap();
    let mut files = Vec::new();
    for user in ["bea", "cal", "dov"] {
        write(&path, None, &[user]).await;
        files.push(lines(&path));
        fs::rename(&path, folder.path().join(user)).unwrap();
    }
    let [first, second, third] = [0, 1, 2].map(|at| &files[at][..]);
    assert_has(verdict(None, &[third, first, second]), &["whole from 1 to 4"]);
    assert_has(verdict(None, &[third]), &["whole from 4 to 4"]);
    assert_eq!(verdict(None, &[first, third]), "b:1: a line is missing before this one");
    assert_eq!(verdict(None, &[&first[..1]]), "");
}

#[tokio::test]
async fn the_loss_of_a_files_end_shows_once_another_line_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.jsonl");
    write(&path, None, &["ada", "bea", "cal"]).await;
    fs::write(&path, lines(&path)[0].clone() + "\n").unwrap();
    write(&path, None, &["dov"]).await;
    assert_eq!(verdict(None, &[&lines(&path)]), "a:2: 2 lines are missing before this one");
}

#[tokio::test]
async fn under_a_key_no_chain_passes_that_was_made_without_it() {
    let folder = tempfile::tempdir().unwrap();
    let [keyed, forged] = ["keyed", "forged"].map(|name| folder.path().join(name));
    write(&keyed, Some(KEY), &["ada"]).await;
    write(&forged, None, &["eve"]).await;
    assert_has(verdict(None, &[&lines(&keyed)]), &["under a key"]);
    assert_has(verdict(Some(&KEY.to_uppercase()), &[&lines(&keyed)]), &["the key is another"]);
    assert_has(verdict(Some(KEY), &[&lines(&forged)]), &["not under a key"]);
    assert_has(verdict(Some(KEY), &[&["{}".into()]]), &["no chain"]);
    assert_has(JsonLines::open_with_key(&keyed, "short").unwrap_err().to_string(), &["32 characters"]);
}
