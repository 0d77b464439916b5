type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A store or bus could not do what it was asked. The text goes to traces, so keep passwords out.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct StoreError {
    kind: ErrorKind,
    cause: Cause,
}

#[derive(Debug, PartialEq)]
enum ErrorKind {
    Uncertain,
    Refused,
    Full,
    Unsupported,
    Lasting,
}

impl StoreError {
    /// The operation may have taken effect, or may yet: a timeout, a broken connection.
    /// Use this one when in doubt.
    pub fn uncertain(cause: impl Into<Cause>) -> Self {
        Self { kind: ErrorKind::Uncertain, cause: cause.into() }
    }

    /// The operation has not taken effect and never will: it was not sent, or was turned down.
    pub fn refused(cause: impl Into<Cause>) -> Self {
        Self { kind: ErrorKind::Refused, cause: cause.into() }
    }

    /// Refused for want of room. It is not retried, and clients are shown the text, which should
    /// name the limit.
    pub fn full(cause: impl Into<Cause>) -> Self {
        Self { kind: ErrorKind::Full, cause: cause.into() }
    }

    /// The store cannot do this at all, or is not allowed to. It is not retried. If a setting would
    /// allow it, the text should name that.
    pub fn unsupported(cause: impl Into<Cause>) -> Self {
        Self { kind: ErrorKind::Unsupported, cause: cause.into() }
    }

    /// A cursor can be any text from outside, so it is not quoted.
    pub(crate) fn bad_cursor() -> Self {
        Self::lasting("this cursor is not one that the store gave; start the listing again with none")
    }

    /// Refused in a way that is not worth a second try.
    #[doc(hidden)]
    pub fn lasting(cause: impl Into<Cause>) -> Self {
        Self { kind: ErrorKind::Lasting, cause: cause.into() }
    }

    #[doc(hidden)]
    pub fn is_worth_retrying(&self) -> bool {
        matches!(self.kind, ErrorKind::Uncertain | ErrorKind::Refused)
    }

    /// Whether the operation may have taken effect.
    pub fn is_uncertain(&self) -> bool {
        self.kind == ErrorKind::Uncertain
    }

    /// Whether the store is out of room.
    pub fn is_full(&self) -> bool {
        self.kind == ErrorKind::Full
    }

    /// Whether the store cannot do this at all, or is not allowed to.
    pub fn is_unsupported(&self) -> bool {
        self.kind == ErrorKind::Unsupported
    }
}
