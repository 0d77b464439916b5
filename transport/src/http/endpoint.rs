//! What all the requests to one MCP endpoint share.

use std::sync::Arc;

use http::request::Parts;
use mrtr_engine::Server;

use super::{
    SESSION_HEADER,
    access::Access,
    mirrors::single,
    response::Refusal,
    session::{self, Session, Sessions},
};
use crate::{auth::Authorization, rejection::Rejection};

#[derive(Clone)]
pub struct Endpoint {
    pub server: Server,
    pub sessions: Sessions,
    pub access: Access,
    pub authorization: Option<Authorization>,
}

impl Endpoint {
    /// The session that a request names. To anyone but its principal, a session does not exist.
    pub async fn session(&self, parts: &Parts) -> Result<Option<Arc<Session>>, Refusal> {
        let Some(id) = single(&parts.headers, &SESSION_HEADER)? else { return Ok(None) };
        let session = Box::pin(self.sessions.attach(id.as_bytes(), parts.extensions.get())).await?;
        Ok(Some(session.ok_or_else(session::not_found)?))
    }
}

pub fn lacks_a_session() -> Rejection {
    Rejection::invalid_request("The request has no Mcp-Session-Id. Send `initialize` first, whose response has one.")
}
