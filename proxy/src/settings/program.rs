//! A program that the settings name, which no shell reads.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use mrtr::quote;
use mrtr_client::Group;
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWriteExt},
    time::timeout,
};
use toml::Spanned;

use super::{shape::Texts, source::Source, variables::Secrets};
use crate::Error;

/// How much of the end of a failed program's standard error is reported.
const LAST_WORDS: usize = 600;

#[derive(Clone)]
pub struct Program {
    pub(super) words: Vec<OsString>,
    pub(super) folder: Option<PathBuf>,
    pub(super) added: BTreeMap<String, String>,
    /// The variables that hold the proxy's own secrets.
    withheld: Vec<OsString>,
}

impl Program {
    /// `table` is the dotted key of the upstream whose program it is, if it is one's.
    pub(super) fn of(words: Vec<OsString>, secrets: &Secrets, table: Option<&str>) -> Self {
        let withheld = env::vars_os().filter(|(name, value)| secrets.include(name, value, table)).map(|(name, _)| name);
        Self { words, folder: None, added: BTreeMap::new(), withheld: withheld.collect() }
    }

    /// One from the file, which runs in the file's folder.
    pub(super) fn read(
        source: &Source,
        written: &Spanned<Texts>,
        secrets: &Secrets,
        table: Option<&str>,
    ) -> Result<Self, Error> {
        match &written.get_ref().0[..] {
            [line] if line.trim().contains(' ') && !source.folder().join(line).exists() => {
                Err(source
                    .mistake(written, "no shell reads it, so write each word apart: [\"python3\", \"server.py\"]"))
            }
            words if words.first().is_none_or(|program| program.trim().is_empty()) => {
                Err(source.mistake(written, "it is empty"))
            }
            words => Ok(Self {
                folder: Some(source.folder()),
                ..Self::of(words.iter().map(Into::into).collect(), secrets, table)
            }),
        }
    }

    /// The program is looked for as a shell would, so that on Windows `npx` finds `npx.cmd`.
    pub(super) fn find(&self) -> Option<PathBuf> {
        let path = self.added.get("PATH").map(OsString::from).or_else(|| env::var_os("PATH"));
        std::path::absolute(Path::new(".").join(self.folder.as_deref().unwrap_or("".as_ref())))
            .ok()
            .and_then(|folder| which::which_in(&self.words[0], path, folder).ok())
    }

    pub fn command(&self) -> Command {
        let found = self.find();
        let mut command = Command::new(found.as_deref().map_or(&*self.words[0], Path::as_os_str));
        self.withheld.iter().for_each(|name| _ = command.env_remove(name));
        self.folder.iter().for_each(|folder| _ = command.current_dir(folder));
        command.args(&self.words[1..]).envs(&self.added);
        command
    }

    /// The name of its script or its program, and no other argument, since one may be a secret.
    pub fn title(&self) -> String {
        let is_a_file =
            |word: &&OsString| Path::new(".").join(self.folder.clone().unwrap_or_default()).join(word).is_file();
        let word = self.words[1..].iter().find(is_a_file).unwrap_or(&self.words[0]);
        Path::new(word).file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Runs it to its end, and gives what it has printed. No process that it starts outlives that. An error says what
    /// the program did, and quotes none of its standard output.
    pub async fn run(&self, input: &str, within: Duration, most_bytes: usize) -> Result<String, String> {
        let mut command = tokio::process::Command::from(self.command());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let started = Group::for_child(&mut command).and_then(|group| Ok((group, command.spawn()?)));
        let (mut group, mut child) = started.map_err(|error| format!("cannot be started: {error}"))?;
        let (Some(mut to), Some(from), Some(errors)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        // It need not read its input.
        let writing = async move { to.write_all(input.as_bytes()).await.or(Ok(())) };
        let reading = async {
            let mut printed = Vec::new();
            from.take(most_bytes as u64 + 1).read_to_end(&mut printed).await.map_err(|error| error.to_string())?;
            (printed.len() <= most_bytes)
                .then_some(printed)
                .ok_or_else(|| format!("printed more than {most_bytes} bytes"))
        };
        // A process that it has left behind would hold the pipes open.
        let ending = async {
            let status = child.wait().await.map_err(|error| error.to_string());
            group.terminate().await;
            group.kill().await;
            status
        };
        let running = async { tokio::try_join!(writing, reading, async { Ok(last_words(errors).await) }, ending) };
        let ((), printed, said, status) =
            timeout(within, running).await.map_err(|_| format!("did not end within {within:?}"))??;
        // A byte order mark, as PowerShell writes one, selects UTF-8 or UTF-16.
        match encoding_rs::UTF_8.decode(&printed) {
            _ if !status.success() => Err(format!("failed ({status}): {}", quote(said.trim()))),
            (_, _, true) => Err("printed what is not UTF-8".into()),
            (text, ..) => Ok(text.into()),
        }
    }
}

async fn last_words(mut errors: impl AsyncRead + Unpin) -> String {
    let (mut kept, mut part) = (Vec::new(), [0; 4096]);
    while let io::Result::Ok(size @ 1..) = errors.read(&mut part).await {
        kept.extend(&part[..size]);
        kept.drain(..kept.len().saturating_sub(LAST_WORDS));
    }
    String::from_utf8_lossy(&kept).into()
}
