use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::{
    Record, Sink,
    chain::{Key, LONGEST_TRAILER, Link},
};
use crate::error::Result;

/// How many bytes of records can wait for a disk that has stalled.
const ROOM: usize = 64 << 20;

struct Waiting {
    record: Vec<u8>,
    done: oneshot::Sender<Result<(), Arc<io::Error>>>,
    _room: OwnedSemaphorePermit,
}

/// A [`Sink`] that appends each record to a file as a line of JSON, and returns once that is on the disk.
///
/// Each line has the hash of the one before, so `mrtr audit --verify` finds one that has been changed or removed.
/// Processes on one machine can share the file. To rotate it, rename it: the next record starts another, and the chain
/// goes on there. On Unix, a file that this creates can be read by its owner alone, since records hold arguments.
#[derive(Clone, Debug)]
pub struct JsonLines {
    waiting: mpsc::Sender<Waiting>,
    room: Arc<Semaphore>,
}

impl JsonLines {
    /// Creates the file if there is none, and checks that it can be appended to.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::start(path.as_ref(), Key::default())
    }

    /// The same, with hashes that cannot be made without this secret, which has at least 32 characters. Otherwise
    /// whoever can change a line can also chain the rest anew.
    pub fn open_with_key(path: impl AsRef<Path>, secret: impl AsRef<str>) -> io::Result<Self> {
        Self::start(path.as_ref(), Key::of(secret.as_ref())?)
    }

    fn start(given: &Path, key: Key) -> io::Result<Self> {
        let named = |error: io::Error| {
            io::Error::new(error.kind(), format!("the audit file {given:?} cannot be opened: {error}"))
        };
        let path = std::path::absolute(given).map_err(named)?;
        let is_file = open(&path, true).and_then(|file| file.metadata()).map_err(named)?.is_file();
        let name = OsString::from_iter([".".as_ref(), path.file_name().unwrap_or_default(), ".chain".as_ref()]);
        let bookmark = is_file.then(|| path.with_file_name(name)).filter(|bookmark| {
            let unusable =
                |error: &_| tracing::warn!(?bookmark, %error, "the audit's chain will not outlast a rotation");
            open(bookmark, false).inspect_err(unusable).is_ok()
        });
        let (writer, (waiting, coming)) = (Writer { path, bookmark, key, last: None }, mpsc::channel());
        std::thread::Builder::new().name("mrtr-audit".into()).spawn(move || writer.write_all(&coming))?;
        Ok(Self { waiting, room: Semaphore::new(ROOM).into() })
    }
}

impl Sink for JsonLines {
    async fn record(&self, record: Record) -> Result<()> {
        let (record, (done, written)) = (serde_json::to_vec(&{ record })?, oneshot::channel());
        let _room = self.room.clone().acquire_many_owned(record.len().min(ROOM) as u32).await?;
        self.waiting.send(Waiting { record, done, _room }).or(Err("the audit's thread has ended"))?;
        Ok(written.await??)
    }
}

struct Writer {
    path: PathBuf,
    /// A file beside it that has the end of the last line, and stays when the audit file is rotated.
    bookmark: Option<PathBuf>,
    key: Key,
    /// The last line that has been written to a pipe or a device.
    last: Option<Link>,
}

impl Writer {
    /// Records that arrive during one write are written together in the next, and so share one wait for the disk.
    fn write_all(mut self, coming: &mpsc::Receiver<Waiting>) {
        while let Ok(first) = coming.recv() {
            let batch: Vec<_> =
                [first].into_iter().chain(coming.try_iter()).filter(|it| !it.done.is_closed()).collect();
            if !batch.is_empty() {
                let outcome = self.append(&batch).map_err(Arc::new);
                batch.into_iter().for_each(|waiting| _ = waiting.done.send(outcome.clone()));
            }
        }
    }

    fn chained(&self, batch: &[Waiting], link: &mut Link, mut offset: Option<u64>, mut lines: Vec<u8>) -> Vec<u8> {
        batch.iter().for_each(|waiting| link.extend(&mut lines, &waiting.record, offset.take(), self.key));
        lines
    }

    fn append(&mut self, batch: &[Waiting]) -> io::Result<()> {
        // Its lock orders the writers even while they have different files under the audit's name.
        let mut bookmark = self.bookmark.as_ref().map(|path| open(path, false)).transpose()?;
        bookmark.iter().try_for_each(File::lock)?;
        let mut file = open(&self.path, true)?;
        // A pipe or a device, such as standard error, has no end to look at and no disk to wait for.
        if !file.metadata()?.is_file() {
            let mut link = self.last.unwrap_or_else(Link::start);
            file.write_all(&self.chained(batch, &mut link, self.last.is_none().then_some(0), Vec::new()))?;
            self.last = Some(link);
            return Ok(());
        }
        file.lock()?;
        let len = file.metadata()?.len();
        let end = bytes_before(&mut file, len, LONGEST_TRAILER)?;
        // A crash can leave half a line, which must not swallow the next.
        let line_break = if end.last().is_some_and(|last| *last != b'\n') { b"\n".to_vec() } else { Vec::new() };
        let in_file = match Link::at_end_of(&end) {
            None if !line_break.is_empty() => link_before_half_line(&mut file, len)?,
            link => link,
        };
        let marked =
            bookmark.as_mut().map(|it| bytes_before(it, LONGEST_TRAILER as u64, LONGEST_TRAILER)).transpose()?;
        // The bookmark is not synced, so it can be behind. It is ahead if the file has been rotated, or cut short.
        let mut link = match (in_file, marked.as_deref().and_then(Link::at_end_of)) {
            (Some(own), Some(marked)) if marked.chain == own.chain && marked.seq > own.seq => marked,
            (own, marked) => own.or(marked).unwrap_or_else(Link::start),
        };
        let offset = in_file.is_none().then_some(len + line_break.len() as u64);
        let lines = self.chained(batch, &mut link, offset, line_break);
        // What a full disk has taken of the lines would only keep it full.
        file.write_all(&lines).and_then(|()| file.sync_data()).inspect_err(|_| _ = file.set_len(len))?;
        // A new file survives a crash only once its folder has been synced too.
        if let Some(folder) = self.path.parent().filter(|_| cfg!(unix) && len == 0) {
            File::open(folder)?.sync_all()?;
        }
        let mark = |mut it: File| {
            it.rewind().and_then(|()| it.write_all(&lines[lines.len().saturating_sub(LONGEST_TRAILER)..]))
        };
        bookmark.map_or(Ok(()), mark)
    }
}

fn open(path: &Path, appends: bool) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).append(appends).create(true).open(path)
}

fn bytes_before(file: &mut File, end: u64, most: usize) -> io::Result<Vec<u8>> {
    let (start, mut bytes) = (end.saturating_sub(most as u64), Vec::with_capacity(most));
    file.seek(SeekFrom::Start(start))?;
    file.take(end - start).read_to_end(&mut bytes).map(|_| bytes)
}

fn link_before_half_line(file: &mut File, mut end: u64) -> io::Result<Option<Link>> {
    const PIECE: usize = 64 << 10;
    while end > 0 {
        let piece = bytes_before(file, end, PIECE)?;
        end = end.saturating_sub(PIECE as u64);
        if let Some(at) = memchr::memrchr(b'\n', &piece) {
            return Ok(Link::at_end_of(&bytes_before(file, end + at as u64, LONGEST_TRAILER)?));
        }
    }
    Ok(None)
}
