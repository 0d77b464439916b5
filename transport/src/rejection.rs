//! A request that gets an error in place of a result.

use mrtr_engine::{__private::serving::Failure, ProtocolVersion};
use rmcp::model::{ErrorCode, ErrorData};

use serde_json::json;

#[derive(Clone, Debug)]
pub struct Rejection {
    pub error: ErrorData,
    #[cfg_attr(not(feature = "http"), expect(dead_code, reason = "stdio has no statuses"))]
    pub status: Status,
}

/// The HTTP status that goes with an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The usual status of an error. Legacy clients take any other for a fault of the whole session.
    Ok = 200,
    BadRequest = 400,
    #[cfg_attr(not(feature = "http"), expect(dead_code, reason = "stdio has no statuses"))]
    Forbidden = 403,
    NotFound = 404,
    TooLarge = 413,
    Unavailable = 503,
}

impl Rejection {
    pub fn new(status: Status, code: ErrorCode, message: impl Into<String>) -> Self {
        Self { error: ErrorData::new(code, message.into(), None), status }
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(Status::BadRequest, ErrorCode::INVALID_REQUEST, message)
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(Status::Ok, ErrorCode::INVALID_PARAMS, message)
    }

    pub fn unavailable(failure: Failure) -> Self {
        Self { error: failure.into(), status: Status::Unavailable }
    }

    pub fn too_long(limit: usize) -> Self {
        let message = format!("The message is over the limit of {limit} bytes (Limits::request_bytes).");
        Self::invalid_request(message).with_status(Status::TooLarge)
    }

    pub fn unsupported_version(requested: &str, supported: &[ProtocolVersion]) -> Self {
        let (requested, supported) = (excerpt(requested), supported.iter().map(|version| version.as_str()));
        let message = format!("Unsupported protocol version {requested:?}.");
        let data = json!({"requested": requested, "supported": supported.collect::<Vec<_>>()});
        let error = ErrorData::new(ErrorCode::UNSUPPORTED_PROTOCOL_VERSION, message, Some(data));
        Self { error, status: Status::BadRequest }
    }

    /// The error that a call is given when its client's answer was rejected in this way.
    pub fn of_an_answer(&self) -> String {
        format!("its answer could not be read: {}", self.error.message.trim_end_matches('.'))
    }

    pub fn with_status(self, status: Status) -> Self {
        Self { status, ..self }
    }
}

impl From<ErrorData> for Rejection {
    fn from(error: ErrorData) -> Self {
        let status = match error.code {
            ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY | ErrorCode::HEADER_MISMATCH => Status::BadRequest,
            ErrorCode::METHOD_NOT_FOUND => Status::NotFound,

            _ => Status::Ok,
        };
        Self { error, status }
    }
}

/// The start of a client's text, short enough to quote in an error.
pub fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}
