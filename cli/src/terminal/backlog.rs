//! Standard error for a command that must go on serving while nobody reads it.
//!
//! tracing-appender does the same, but bounds its queue in lines, and writes to the blocked stream as it ends.

use std::{
    io::{self, Write},
    sync::{Condvar, Mutex},
    time::Duration,
};

/// Past this many unwritten bytes, lines are dropped.
const MOST_UNWRITTEN: usize = 4 << 20;
const LAST_WRITES: Duration = Duration::from_secs(1);

struct Unwritten {
    bytes: Vec<u8>,
    dropped_lines: usize,
    is_started: bool,
    is_writing: bool,
}

static UNWRITTEN: Mutex<Unwritten> =
    Mutex::new(Unwritten { bytes: Vec::new(), dropped_lines: 0, is_started: false, is_writing: false });
static CHANGED: Condvar = Condvar::new();
const SOUND: &str = "nothing panics under this lock";

/// Takes whole lines, and never waits.
pub struct Backlog;

impl Write for Backlog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut unwritten = UNWRITTEN.lock().expect(SOUND);
        match unwritten.bytes.len() < MOST_UNWRITTEN {
            true => unwritten.bytes.extend_from_slice(line),
            false => unwritten.dropped_lines += 1,
        }
        if !std::mem::replace(&mut unwritten.is_started, true) {
            std::thread::spawn(keep_writing);
        }
        CHANGED.notify_all();
        Ok(line.len())
    }

    /// Gives a reader a moment to take the rest.
    fn flush(&mut self) -> io::Result<()> {
        let is_pending = |unwritten: &mut Unwritten| unwritten.is_writing || !unwritten.bytes.is_empty();
        drop(CHANGED.wait_timeout_while(UNWRITTEN.lock().expect(SOUND), LAST_WRITES, is_pending));
        Ok(())
    }
}

fn keep_writing() {
    loop {
        let mut unwritten = UNWRITTEN.lock().expect(SOUND);
        unwritten.is_writing = false;
        CHANGED.notify_all();
        let mut unwritten = CHANGED.wait_while(unwritten, |unwritten| unwritten.bytes.is_empty()).expect(SOUND);
        let (mut bytes, dropped) = (std::mem::take(&mut unwritten.bytes), std::mem::take(&mut unwritten.dropped_lines));
        unwritten.is_writing = true;
        drop(unwritten);
        if dropped > 0 {
            bytes.extend(
                format!("warning: {dropped} lines were dropped here, since standard error was not read\n").bytes(),
            );
        }
        io::stderr().write_all(&bytes).ok();
    }
}
