//! The one place that decides a request's era, and with it the version and capabilities that the request is served
//! under.

use mrtr_engine::{
    __private::serving::{Declared, Introduction, Lazy, Link, Replica, Request},
    LogLevel, ProtocolVersion,
};
use tokio_util::sync::CancellationToken;

use crate::{
    message::{Call, INITIALIZE},
    operation::{DISCOVER, Operation, PING},
    rejection::Rejection,
    terms::Terms,
};

/// What the transport knows about a request before its parameters are read.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub replica: &'a Replica,
    /// The protocol versions that define this transport.
    pub versions: &'static [ProtocolVersion],
    /// The request's session. The transport has already checked that it belongs to the sender.
    pub session: Option<&'a Terms>,
}

impl Gate<'_> {
    /// Checks a request, and reads it into the engine's terms.
    pub fn admit(
        self,
        call: &Call<'_>,
        cancel: CancellationToken,
        link: impl Link,
    ) -> Result<(Request, Operation), Rejection> {
        let (version, introduction, log_level) = self.standing(call)?;
        let takes_tasks =
            !version.is_legacy() && matches!(introduction, Introduction::Inline(declared) if declared.has_tasks());
        let operation = Operation::read(&call.method, &call.params, version, takes_tasks, self.replica)?;
        let mut request = Request::new(call.id.clone(), version, introduction, cancel, link);
        (request.meta, request.log_level) = (Lazy::new(call.meta.json), log_level);
        request.takes_tasks = takes_tasks;
        request.params = self.replica.takes_raw_params().then(|| call.raw_params()).flatten();
        Ok((request, operation))
    }

    fn standing(self, call: &Call<'_>) -> Result<(ProtocolVersion, Introduction, Option<LogLevel>), Rejection> {
        let before_any_session = Ok((ProtocolVersion::V2025_11_25, Introduction::Inline(Declared::default()), None));
        if call.is_handshake() {
            return before_any_session;
        }
        let parse = |named| parse_version(named, self.versions);
        let named = call.meta.version.as_deref().map(parse).transpose()?;
        let stands_alone = call.method == DISCOVER || named.is_some_and(|version| !version.is_legacy());
        match (self.session.filter(|_| !stands_alone), named) {
            (Some(Terms { handshake, log_level }), _) => {
                Ok((handshake.version, Introduction::Handshake(handshake.hello.clone()), *log_level))
            }
            (None, Some(named)) => Ok((named, Introduction::Inline(call.meta.capabilities()?), call.meta.log_level()?)),
            (None, None) if stands_alone => Err(call.meta.lack()),
            // The legacy versions allow a ping before the handshake has ended.
            (None, None) if call.method == PING => before_any_session,
            (None, None) => {
                let mut rejection = call.meta.lack();
                rejection.error.message += " A client of an earlier version than 2026-07-28 sends `initialize` first.";
                Err(rejection)
            }
        }
    }

    /// Refuses a batch outside a session of 2025-03-26, the only version that has batches.
    pub fn admit_batch(self) -> Result<(), Rejection> {
        match self.session.map(|session| session.handshake.version) {
            Some(ProtocolVersion::V2025_03_26) => Ok(()),
            _ => Err(Rejection::invalid_request(
                "A batch needs a session of 2025-03-26, the only version that has them. Send each message by itself.",
            )),
        }
    }
}

/// Refuses a request that cannot belong to its batch's session: a handshake, or one that names another version.
pub fn check_batched(call: &Call<'_>) -> Result<(), Rejection> {
    let names_another_version = call.meta.version.as_ref().is_some_and(|named| named != "2025-03-26");
    match call.method == INITIALIZE || names_another_version {
        true => Err(Rejection::invalid_request("A batch cannot hold `initialize`, or a request of another version.")),
        false => Ok(()),
    }
}

/// Reads the version that a request names. The refusal of an unknown one lists those that are `supported`.
pub fn parse_version(named: &str, supported: &[ProtocolVersion]) -> Result<ProtocolVersion, Rejection> {
    named.parse().map_err(|_| Rejection::unsupported_version(named, supported))
}
