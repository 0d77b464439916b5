use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
};

use tokio::sync::oneshot;

use super::{Record, Sink};
use crate::error::Result;

type Line = (Vec<u8>, oneshot::Sender<Result<(), Arc<io::Error>>>);

/// A [`Sink`] that appends each record to a file as a line of JSON, and returns once that is on the disk.
///
/// Processes on one machine can share the file. To rotate it, rename it: the next record starts another. On
/// Unix, a file that this creates can be read by its owner alone, since records hold arguments.
#[derive(Clone, Debug)]
pub struct JsonLines(mpsc::Sender<Line>);

impl JsonLines {
    /// Creates the file if there is none, and checks that it can be appended to.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let named = |error: io::Error| {
            io::Error::new(error.kind(), format!("the audit file {:?} cannot be opened: {error}", path.as_ref()))
        };
        let path = std::path::absolute(&path).map_err(named)?;
        open(&path).map_err(named)?;
        let (lines, waiting) = mpsc::channel();
        std::thread::Builder::new().name("mrtr-audit".into()).spawn(move || write_all(path, &waiting))?;
        Ok(Self(lines))
    }
}

impl Sink for JsonLines {
    async fn record(&self, record: Record) -> Result<()> {
        let (mut line, (done, written)) = (serde_json::to_vec(&record)?, oneshot::channel());
        line.push(b'\n');
        self.0.send((line, done))?;
        Ok(written.await??)
    }
}

/// Lines that arrive during one write are written together in the next, and so share one wait for the disk.
fn write_all(path: PathBuf, waiting: &mpsc::Receiver<Line>) {
    while let Ok(first) = waiting.recv() {
        let (lines, waiters): (Vec<_>, Vec<_>) = [first].into_iter().chain(waiting.try_iter()).unzip();
        let outcome = append(&path, &lines.concat()).map_err(Arc::new);
        waiters.into_iter().for_each(|waiter| _ = waiter.send(outcome.clone()));
    }
}

fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).append(true).create(true).open(path)
}

fn append(path: &Path, lines: &[u8]) -> io::Result<()> {
    let mut file = open(path)?;
    // A pipe or a device, such as standard error, has no end to look at and no disk to wait for.
    if !file.metadata()?.is_file() {
        return file.write_all(lines);
    }
    file.lock()?;
    let len = file.metadata()?.len();
    // A crash or a full disk can leave half a line, which must not swallow the next.
    if len > 0 && last_byte(&mut file)? != b'\n' {
        file.write_all(b"\n")?;
    }
    file.write_all(lines)?;
    file.sync_data()?;
    // A new file survives a crash only once its folder has been synced too.
    if let Some(folder) = path.parent().filter(|_| cfg!(unix) && len == 0) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

fn last_byte(file: &mut File) -> io::Result<u8> {
    let mut byte = [0];
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut byte).map(|()| byte[0])
}
