//! `mrtr completions`: a script with which a shell completes this command.

use clap::{Arg, CommandFactory};
use clap_complete::Shell;

use crate::{command::Options, terminal};

pub fn print(shell: Shell) {
    let mut command = Options::command().mut_subcommands(|subcommand| subcommand.mut_args(without_colon));
    // The generator panics when a write fails, as it does on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "mrtr", &mut script);
    terminal::print(String::from_utf8_lossy(&script).trim_end());
}

/// The generator does not escape the name of a value, so zsh would run the end of `NAME: VALUE` as a command.
fn without_colon(argument: Arg) -> Arg {
    if argument.get_id() == "header" { argument.value_name("HEADER") } else { argument }
}
