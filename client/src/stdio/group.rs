//! A child's process group, which ends with the client or with this process.
//!
//! A shell leads the group, and signals it when told to. It holds the group's id, so that no signal can reach a later
//! group with that number. And its input closes when this process dies in any way, even of SIGKILL.

use std::{io, process::Stdio};

use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

/// The script of the shell that leads the group. The first line that it reads means SIGTERM, and the second SIGKILL.
/// The end of its input means both, a second apart.
const KEEPER: &str =
    "trap '' HUP INT TERM PIPE TTIN TTOU; read -r _; kill -s TERM 0; read -r _ || sleep 1; kill -s KILL 0";

/// Dropping it ends the group too.
#[derive(Debug)]
pub struct Group {
    /// The shell that leads the group. There is one only on Unix.
    keeper: Option<Child>,
}

impl Group {
    /// Makes a group, which `child` will start in.
    #[cfg(unix)]
    pub fn for_child(child: &mut Command) -> io::Result<Self> {
        let mut keeper = Command::new("/bin/sh");
        keeper.args(["-c", KEEPER]).env_clear().process_group(0);
        let keeper = keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        child.process_group(keeper.id().and_then(|id| id.try_into().ok()).ok_or(io::ErrorKind::NotFound)?);
        Ok(Self { keeper: Some(keeper) })
    }

    #[cfg(not(unix))]
    pub fn for_child(_: &mut Command) -> io::Result<Self> {
        Ok(Self { keeper: None })
    }

    /// Sends SIGTERM.
    pub async fn terminate(&mut self) {
        self.tell_keeper().await;
    }

    /// Sends SIGKILL, and must come after `terminate`. The keeper dies with its group, so its exit shows that the
    /// signal has been sent.
    pub async fn kill(mut self) {
        self.tell_keeper().await;
        if let Some(keeper) = &mut self.keeper {
            _ = tokio::time::timeout(super::TIME_TO_TERMINATE, keeper.wait()).await;
        }
    }

    /// A failed write is ignored, since it means that the group has been killed already.
    async fn tell_keeper(&mut self) {
        if let Some(input) = self.keeper.as_mut().and_then(|keeper| keeper.stdin.as_mut()) {
            _ = input.write_all(b"\n").await;
        }
    }
}
