//! The terms of a legacy session, under which its requests are served on either transport.

use std::sync::Arc;

use mrtr_engine::{__private::serving::Hello, LogLevel, ProtocolVersion};

/// What a legacy client and the server have agreed.
#[derive(Clone, Debug)]
pub struct Handshake {
    pub version: ProtocolVersion,
    pub hello: Arc<Hello>,
}

/// A legacy session's handshake, and the log level that its client last set.
#[derive(Clone, Debug)]
pub struct Terms {
    pub handshake: Handshake,
    pub log_level: Option<LogLevel>,
}
