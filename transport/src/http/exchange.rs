//! Admitting and starting each request of a POST, whether it came alone or in a batch.

use std::sync::Arc;

use http::{HeaderValue, StatusCode, header::WWW_AUTHENTICATE, request::Parts};
use mrtr_engine::__private::serving::{Offer, Request, lack_of_scopes};
use rmcp::model::ErrorData;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{
    delivery::{Way, Work},
    endpoint::Endpoint,
    media::Accepts,
    mirrors::Mirrors,
    relay::{Relay, VERSIONS},
    response::{Outbox, Refusal},
    session::Session,
};
use crate::{admit::Gate, auth::insufficient_scope, message::Call, operation::Operation};

/// What the requests of one POST share.
pub struct Exchange<'a> {
    pub endpoint: &'a Endpoint,
    pub is_modern: bool,
    pub accepts: Accepts,
    pub session: Option<Arc<Session>>,
    pub outbox: Outbox,
}

impl Exchange<'_> {
    pub fn through_gate<T>(&self, pass: impl FnOnce(Gate<'_>) -> T) -> T {
        let terms = self.session.as_deref().map(Session::terms);
        pass(Gate { replica: self.endpoint.server.__replica(), versions: VERSIONS, session: terms.as_ref() })
    }

    pub fn admit(
        &self,
        call: &Call<'_>,
        mut parts: Parts,
        cancel: CancellationToken,
    ) -> Result<(Arc<Request>, Operation), Refusal> {
        let (mut request, operation) = self.through_gate(|gate| gate.admit(call, cancel, self.outbox.clone()))?;
        if let Some(session) = &self.session {
            (request.connection, request.called_off) = (Some(session.key.clone()), Some(CancellationToken::new()));
            unshare(&mut parts);
        }
        // A legacy question needs a stream to go out on, and a session for its answer to come back in.
        request.answerable = self.is_modern || (self.session.is_some() && self.accepts != Accepts::Json);
        request.principal = parts.extensions.get().cloned();
        (request.http, request.check_mirrors) = (Some(parts), check_mirrors);
        let request = Arc::new(request);
        self.check(&request, &operation)?;
        Ok((request, operation))
    }

    /// The checks that only HTTP makes: the mirrored headers, `Accept`, and the scopes whose lack is a 403.
    fn check(&self, request: &Arc<Request>, operation: &Operation) -> Result<(), Refusal> {
        let mirrors = Mirrors::checked(&request.http.as_ref().expect("it came by HTTP").headers, self.is_modern);
        let target = match operation {
            Operation::Call(target, _) => target,
            Operation::Task(id, _) => return Ok(mirrors.check_name(id)?),
            Operation::Listen(_) => return self.accepts.require_events(),
            _ => return Ok(()),
        };
        mirrors.check_name(&target.name)?;
        let demands = Offer { replica: self.endpoint.server.__replica(), request }.demands(target);
        if !demands.scopes.is_empty() {
            let challenge = insufficient_scope(self.endpoint.authorization.as_ref(), &demands.scopes);
            let refusal = Refusal::of(StatusCode::FORBIDDEN, lack_of_scopes(&target.name, &demands.scopes).into());
            return Err(refusal.with_header(WWW_AUTHENTICATE, challenge));
        }
        Ok(mirrors.check_arguments(&demands.headers)?)
    }

    pub fn way(&self, operation: &Operation) -> Way {
        match (self.accepts, operation) {
            (Accepts::Json, _) => Way::Json,
            // A legacy call may wait long, and its stream carries keep-alives from the start.
            (_, Operation::Call(..)) if !self.is_modern => Way::Events,
            (Accepts::Events, _) => Way::EventsUnlessRefused,
            (Accepts::Both, _) => Way::JsonUnlessMore,
        }
    }

    pub fn start(&self, request: Arc<Request>, operation: Operation) -> Work {
        Relay::new(self.endpoint.sessions.clone(), request, self.session.clone(), self.outbox.clone()).serve(operation)
    }
}

fn check_mirrors(request: &Request, mirrored: &[(String, Value)]) -> Result<(), ErrorData> {
    let headers = &request.http.as_ref().expect("it came by HTTP").headers;
    Mirrors::checked(headers, !request.version.is_legacy()).check_arguments(mirrored).map_err(|why| why.error)
}

/// Copies the headers' values and the URI. They are slices of the buffer that the request was read into, and would keep
/// all of it alive while a call waits.
fn unshare(parts: &mut Parts) {
    for value in parts.headers.values_mut() {
        let mut copy = HeaderValue::from_bytes(value.as_bytes()).expect("it is a header's value");
        copy.set_sensitive(value.is_sensitive());
        *value = copy;
    }
    if let Ok(uri) = parts.uri.to_string().parse() {
        parts.uri = uri;
    }
}
