//! Lines from standard input, none of which takes more memory than the limit.
//!
//! They are read on a thread of our own, because tokio's `stdin` keeps the runtime from ending while it blocks.

use std::io::{self, BufRead, BufReader, Read};

use tokio::sync::mpsc;

use crate::message::{Outline, Received};

/// How far a line that is too long is searched for its id, as a multiple of the limit.
const SEARCHED: u64 = 16;

/// The channel closes when the input ends.
pub fn from_stdin(limit: usize) -> mpsc::Receiver<Received> {
    let (sender, lines) = mpsc::channel(4);
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        while !sender.is_closed() {
            match read_line(&mut input, limit) {
                Ok(Some(line)) => drop(sender.blocking_send(line)),
                Ok(None) => return,
                Err(error) => return tracing::error!(%error, "standard input cannot be read"),
            }
        }
    });
    lines
}

/// The last line needs no line break.
fn read_line(input: &mut impl BufRead, limit: usize) -> io::Result<Option<Received>> {
    let (mut line, past_limit) = (Vec::new(), (limit as u64).saturating_add(1));
    match input.take(past_limit).read_until(b'\n', &mut line)? {
        0 => Ok(None),
        len if len <= limit || line.ends_with(b"\n") => Ok(Some(Received::Whole(line))),
        _ => {
            let mut whole = BufReader::new(line.chain(RestOfLine(Some(input))));
            let outline = Outline::of(whole.by_ref().take(past_limit.saturating_mul(SEARCHED)));
            io::copy(&mut whole, &mut io::sink())?;
            Ok(Some(Received::TooLong(outline)))
        }
    }
}

struct RestOfLine<R>(Option<R>);

impl<R: BufRead> Read for RestOfLine<R> {
    fn read(&mut self, mut buffer: &mut [u8]) -> io::Result<usize> {
        let Some(input) = &mut self.0 else { return Ok(0) };
        let mut chunk = Vec::new();
        input.take(buffer.len() as u64).read_until(b'\n', &mut chunk)?;
        self.0.take_if(|_| chunk.ends_with(b"\n"));
        io::Write::write(&mut buffer, &chunk)
    }
}
