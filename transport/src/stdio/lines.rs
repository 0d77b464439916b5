//! rmcp's stdio transport, fed by a thread that refuses lines over the limit by name.
//!
//! The thread is our own because tokio's `stdin` keeps the runtime from ending while its read blocks.

use std::io::{self, BufRead, BufReader, Read};

use bytes::Bytes;
use rmcp::{
    ErrorData, RoleServer,
    model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::{Transport, async_rw::AsyncRwTransport},
};
use serde::{Deserialize, de::IgnoredAny};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::{io::StreamReader, sync::DropGuard};

type Input = StreamReader<ReceiverStream<io::Result<Bytes>>, Bytes>;

pub struct Lines {
    rmcp: AsyncRwTransport<RoleServer, Input, tokio::io::Stdout>,
    limit: usize,
    too_long: mpsc::Receiver<Envelope>,
    at_end: Option<DropGuard>,
}

#[derive(Default, Deserialize)]
struct Envelope {
    id: Option<RequestId>,
    method: Option<IgnoredAny>,
}

impl Lines {
    /// `at_end` is dropped when the input has ended and all of it has been received.
    pub fn new(limit: usize, at_end: DropGuard) -> Self {
        let ((line_sender, lines), (too_long_sender, too_long)) = (mpsc::channel(4), mpsc::channel(4));
        std::thread::spawn(move || {
            let mut input = io::stdin().lock();
            loop {
                let mut line = Vec::new();
                let read = input.by_ref().take((limit as u64).saturating_add(1)).read_until(b'\n', &mut line);
                let sent = match read {
                    Ok(0) | Err(_) => false,
                    Ok(len) if len <= limit || line.ends_with(b"\n") => {
                        line_sender.blocking_send(Ok(line.into())).is_ok()
                    }
                    Ok(_) => too_long_sender.blocking_send(skim(line.chain(RestOfLine(Some(&mut input))))).is_ok(),
                };
                if !sent {
                    return;
                }
            }
        });
        let input = StreamReader::new(ReceiverStream::new(lines));
        Self {
            rmcp: AsyncRwTransport::new_server(input, tokio::io::stdout()).with_max_line_length(usize::MAX),
            limit,
            too_long,
            at_end: Some(at_end),
        }
    }
}

/// Finds a message's id, which may come last, without holding the message.
fn skim(line: impl Read) -> Envelope {
    let mut line = BufReader::new(line);
    let envelope = serde_json::from_reader(&mut line).unwrap_or_default();
    io::copy(&mut line, &mut io::sink()).ok();
    envelope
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

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.rmcp.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let Envelope { id, method } = tokio::select! {
                biased;
                Some(envelope) = self.too_long.recv() => envelope,
                message = self.rmcp.receive() => {
                    self.at_end.take_if(|_| message.is_none());
                    return message;
                }
            };
            let message = format!("The message is over the limit of {} bytes (Limits::request_bytes).", self.limit);
            let error = ErrorData::invalid_request(message, None);
            match (id, method) {
                // It was an answer, so its question fails.
                (id @ Some(_), None) => return Some(ClientJsonRpcMessage::error(error, id)),
                (None, Some(_)) => tracing::warn!(self.limit, "a notification over the limit was dropped"),
                (id, _) => _ = tokio::spawn(self.rmcp.send(ServerJsonRpcMessage::error(error, id))),
            }
        }
    }

    fn close(&mut self) -> impl Future<Output = io::Result<()>> + Send {
        self.rmcp.close()
    }
}
