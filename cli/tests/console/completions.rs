//! The scripts for shells.

use super::*;

#[tokio::test]
async fn completions_know_the_commands_in_each_shell() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        run(&["completions", shell]).await.has(0, ["approve", "settle", "check", "reason"]);
    }
    run(&["completions", "dos"]).await.has(2, ["bash"]);
}

#[tokio::test]
async fn zsh_is_not_given_part_of_a_values_name_as_a_command() {
    run(&["completions", "zsh"]).await.has(0, [":HEADER:"]).lacks(":NAME: VALUE:");
}

#[test]
fn completions_survive_a_closed_pipe() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = std::process::Command::new(MRTR).args(["completions", "bash"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8(output.stderr).unwrap()), (Some(0), String::new()));
}
