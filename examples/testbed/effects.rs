use std::{
    fs::{self, OpenOptions},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use mrtr::{Error, Result};

const DEFAULT_ROWS: u64 = 10;

/// The folder that the replicas share.
#[derive(Clone)]
pub struct Effects(pub Arc<Path>);

impl Effects {
    /// A benchmark's ids have no file.
    fn file(&self, id: &str, extension: &str) -> Result<Option<PathBuf>> {
        if id.contains(['/', '\0']) {
            return Err(Error::new("`id` names a file, so it cannot hold a slash or a NUL."));
        }
        Ok((!id.starts_with("bench")).then(|| self.0.join(format!("{id}.{extension}"))))
    }

    pub fn rows(&self, id: &str) -> Result<u64> {
        match self.file(id, "rows")?.map(fs::read_to_string) {
            None => Ok(DEFAULT_ROWS),
            Some(Err(error)) if error.kind() == ErrorKind::NotFound => Ok(DEFAULT_ROWS),
            Some(text) => Ok(text?.trim().parse()?),
        }
    }

    pub fn log(&self, id: &str, line: &str) -> Result<()> {
        if let Some(file) = self.file(id, "log")? {
            // One write, so that replicas' lines do not interleave.
            OpenOptions::new().create(true).append(true).open(file)?.write_all(format!("{line}\n").as_bytes())?;
        }
        Ok(())
    }
}
