//! The Tasks extension on the wire.

use bytes::Bytes;
use jiff::Timestamp;
use mrtr_engine::{
    __private::serving::{InputRequests, Offer, TaskReport, TaskStatus},
    RawJson,
};
use rmcp::model::ErrorData;
use serde::Serialize;
use serde_json::json;

use super::results::Results;
use crate::{operation::TaskVerb, rejection::Rejection};

/// Progress reaches the store twice a second, so a faster poll would learn little.
const POLL_INTERVAL_MS: u64 = 1000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Task {
    task_id: String,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    status_message: Option<String>,
    created_at: String,
    last_updated_at: String,
    ttl_ms: u64,
    poll_interval_ms: u64,
    #[serde(flatten)]
    detail: Option<Detail>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Detail {
    InputRequests(InputRequests),
    Result(RawJson),
    Error(ErrorData),
}

impl From<TaskReport> for Task {
    fn from(report: TaskReport) -> Self {
        let (status, detail) = match report.status {
            TaskStatus::Working => ("working", None),
            TaskStatus::InputRequired(requests) => ("input_required", Some(Detail::InputRequests(requests))),
            TaskStatus::Completed(result) => {
                ("completed", Some(Detail::Result(result.json.with("resultType", "complete"))))
            }
            TaskStatus::Failed(error) => ("failed", Some(Detail::Error(error))),
            TaskStatus::Cancelled => ("cancelled", None),
        };
        Self {
            task_id: report.id,
            status,
            status_message: report.message,
            created_at: time(report.created_unix_ms),
            last_updated_at: time(report.updated_unix_ms),
            ttl_ms: report.ttl_ms,
            poll_interval_ms: POLL_INTERVAL_MS,
            detail,
        }
    }
}

/// In ISO 8601, always with milliseconds, so that times sort as text.
fn time(unix_ms: u64) -> String {
    format!("{:.3}", Timestamp::from_millisecond(unix_ms as i64).unwrap_or(Timestamp::MAX))
}

/// The response to a call that has become this task.
pub fn created(results: Results<'_>, report: TaskReport) -> Bytes {
    results.write("task", Task::from(report))
}

pub async fn serve(offer: Offer<'_>, id: &str, verb: TaskVerb) -> Result<Bytes, Rejection> {
    let results = Results::of(offer);
    match verb {
        TaskVerb::Get => return Ok(results.write("complete", Task::from(offer.get_task(id).await?))),
        TaskVerb::Update(responses) => offer.update_task(id, responses).await?,
        TaskVerb::Cancel => offer.cancel_task(id).await?,
    }
    Ok(results.complete(json!({})))
}
