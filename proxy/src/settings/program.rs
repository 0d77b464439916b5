//! A program that the settings name, which no shell reads.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use toml::Spanned;

use super::{shape::Texts, source::Source, variables::Secrets};
use crate::Error;

#[derive(Clone)]
pub struct Program {
    pub(super) words: Vec<OsString>,
    pub(super) folder: Option<PathBuf>,
    pub(super) added: BTreeMap<String, String>,
    /// The variables that hold the proxy's own secrets.
    withheld: Vec<OsString>,
}

impl Program {
    pub(super) fn of(words: Vec<OsString>, secrets: &Secrets) -> Self {
        let withheld = env::vars_os().filter(|(name, value)| secrets.include(name, value)).map(|(name, _)| name);
        Self { words, folder: None, added: BTreeMap::new(), withheld: withheld.collect() }
    }

    /// One from the file, which runs in the file's folder.
    pub(super) fn read(source: &Source, written: &Spanned<Texts>, secrets: &Secrets) -> Result<Self, Error> {
        match &written.get_ref().0[..] {
            [line] if line.trim().contains(' ') && !source.folder().join(line).exists() => {
                Err(source
                    .mistake(written, "no shell reads it, so write each word apart: [\"python3\", \"server.py\"]"))
            }
            words if words.first().is_none_or(|program| program.trim().is_empty()) => {
                Err(source.mistake(written, "it is empty"))
            }
            words => {
                Ok(Self { folder: Some(source.folder()), ..Self::of(words.iter().map(Into::into).collect(), secrets) })
            }
        }
    }

    /// The program is looked for as a shell would, so that on Windows `npx` finds `npx.cmd`.
    pub fn command(&self) -> Command {
        let path = self.added.get("PATH").map(OsString::from).or_else(|| env::var_os("PATH"));
        let found = std::path::absolute(Path::new(".").join(self.folder.as_deref().unwrap_or("".as_ref())))
            .ok()
            .and_then(|folder| which::which_in(&self.words[0], path, folder).ok());
        let mut command = Command::new(found.as_deref().map_or(&*self.words[0], Path::as_os_str));
        self.withheld.iter().for_each(|name| _ = command.env_remove(name));
        self.folder.iter().for_each(|folder| _ = command.current_dir(folder));
        command.args(&self.words[1..]).envs(&self.added);
        command
    }
}
