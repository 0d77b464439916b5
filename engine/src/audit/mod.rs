//! The record of who approved what, and where it goes.
//!
//! A [`Sink`] gets one [`Record`] for each answer or review that counted, and the handler gets that answer only
//! after the sink has taken it. Refusals, denials, endings and operators' acts are recorded too, and never hold
//! anything up.
//!
//! ```no_run
//! # fn main() -> mrtr::Result<()> {
//! let server = mrtr::Server::builder("shop", "1.0").audit(mrtr::audit::JsonLines::open("audit.jsonl")?);
//! # Ok(()) }
//! ```
//!
//! A sink gets at most 256 of the records that no call waits for at once, from each principal in turn. One that fails
//! is tried again after 1, 4, 15, 60 and 240 seconds, and then every 15 minutes.
//! It can ask for a pause with the error `RetryAfter`.

mod chain;
mod json_lines;
mod record;

#[doc(hidden)]
pub use self::chain::{Unverified, Verifier};
pub(crate) use self::record::Details;
pub use self::{
    json_lines::JsonLines,
    record::{Record, RecordKind},
};
use crate::error::Result;

/// Takes audit records. A closure that takes a [`Record`] is a sink too.
///
/// Return only once the record is safe. It may be given again, with the same [id](Record::id), and records can
/// come in any order. A sink that panics, or takes more than 10 seconds, has failed.
///
/// ```
/// use mrtr::audit::Record;
///
/// # async fn insert_unless_present(id: &str, json: String) -> mrtr::Result<()> { Ok(()) }
/// let server = mrtr::Server::builder("shop", "1.0").audit(|record: Record| async move {
///     insert_unless_present(record.id(), serde_json::to_string(&record)?).await
/// });
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an audit sink",
    note = "implement `audit::Sink`, or write `|record: Record| async move {{ … }}`, giving `mrtr::Result<()>`"
)]
pub trait Sink: Send + Sync + 'static {
    /// Keeps one record.
    fn record(&self, record: Record) -> impl Future<Output = Result<()>> + Send;
}

impl<F, Recording> Sink for F
where
    F: Fn(Record) -> Recording + Send + Sync + 'static,
    Recording: Future<Output = Result<()>> + Send,
{
    fn record(&self, record: Record) -> impl Future<Output = Result<()>> + Send {
        self(record)
    }
}
