//! What carries the client's HTTP requests: reqwest, or something of the user's.

#[cfg(feature = "http")]
mod urls;

use std::{fmt, pin::Pin};

use bytes::Bytes;
use futures::{Stream, StreamExt, stream::BoxStream};
use http::{Request, Response};

#[cfg(feature = "http")]
pub(crate) use self::urls::Urls;
use crate::Error;

/// The body of a response from an [`Endpoint`].
pub struct Body(BoxStream<'static, Result<Bytes, Error>>);

impl Body {
    /// A body that arrives in these chunks. One that breaks off gives [`Error::Closed`].
    pub fn new(chunks: impl Stream<Item = Result<Bytes, Error>> + Send + 'static) -> Self {
        Self(chunks.boxed())
    }

    pub(crate) async fn next(&mut self) -> Option<Result<Bytes, Error>> {
        self.0.next().await
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}

/// Carries HTTP requests to a server's MCP endpoint: through a client with your own TLS settings, say, or to a service
/// in this process. It must never send one twice.
pub trait Endpoint: Send + Sync + 'static {
    /// Sends a request, which has no URI yet, to the replica that [`Client::on`](crate::Client::on) has named, or to
    /// any.
    ///
    /// It fails with [`Error::Unreachable`] only if nothing was sent, and otherwise with [`Error::Closed`].
    fn send(
        &self,
        request: Request<Bytes>,
        replica: Option<usize>,
    ) -> Pin<Box<dyn Future<Output = Result<Response<Body>, Error>> + Send>>;
}
