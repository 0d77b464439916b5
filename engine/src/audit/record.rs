use std::time::SystemTime;

use serde::{Serialize, Serializer};
use serde_json::Value;

/// One line of the audit trail. It serializes as a JSON object whose keys are the names of these methods. Absent values
/// are left out, except that `call`, `user` and `by` are always written.
#[derive(Clone, Debug, Serialize)]
pub struct Record {
    pub(crate) id: String,
    #[serde(serialize_with = "rfc_3339")]
    pub(crate) time: SystemTime,
    pub(crate) kind: RecordKind,
    pub(crate) server: String,
    pub(crate) call: Option<String>,
    pub(crate) tool: String,
    pub(crate) user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) client: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tenant: Option<String>,
    #[serde(flatten)]
    pub(crate) details: Details,
}

/// What depends on the record's kind.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub facts: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Value>,
    pub by: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// What a [`Record`] is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RecordKind {
    /// A confirmation or a review counted, or a grant stood in for one.
    Approved,
    /// The answer to any other question counted.
    Answered,
    /// A reviewer approved. That counts only if a quorum does, and the question is then still the same.
    Voted,
    /// A question got a refusal, or no answer in time.
    Refused,
    /// A guard denied the call, or failed.
    Denied,
    /// A stored call has ended, or has been interrupted and will not be taken over.
    Ended,
    /// An operator revoked a call or a grant.
    Revoked,
    /// An operator settled a call whose outcome was unknown.
    Settled,
}

fn rfc_3339<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{:.3}", jiff::Timestamp::try_from(*time).map_err(serde::ser::Error::custom)?))
}

impl Record {
    /// The record's id, which is the same each time that this record is sent, from any replica.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// When it was made, by its replica's clock.
    pub fn time(&self) -> SystemTime {
        self.time
    }

    /// What kind of record it is.
    pub fn kind(&self) -> RecordKind {
        self.kind
    }

    /// The server's name.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The call's id. Only a grant's revocation has none.
    pub fn call_id(&self) -> Option<&str> {
        self.call.as_deref()
    }

    /// The name of the tool, prompt or resource.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The calling user.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// The application that acts for that user.
    pub fn client(&self) -> Option<&str> {
        self.client.as_deref()
    }

    /// That user's tenant.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// The call's arguments, with [secrets](crate::Tool::secret_argument) masked. Every approval, answer and denial has
    /// them.
    pub fn arguments(&self) -> Option<&Value> {
        self.details.arguments.as_ref()
    }

    /// The question's name.
    pub fn question(&self) -> Option<&str> {
        self.details.question.as_deref()
    }

    /// The exact text that was shown, with any notes. If a grant stood in for the answer, it is the text that would
    /// have been shown.
    pub fn message(&self) -> Option<&str> {
        self.details.message.as_deref()
    }

    /// The [facts](crate::Elicit::confirm_facts) that were approved.
    pub fn facts(&self) -> Option<&Value> {
        self.details.facts.as_ref()
    }

    /// What was filled in, in a form or beside a confirmation. A URL's completion is never recorded.
    pub fn fields(&self) -> Option<&Value> {
        self.details.fields.as_ref()
    }

    /// The users who approved, answered, voted, refused, revoked or settled.
    pub fn by(&self) -> &[String] {
        &self.details.by
    }

    /// The review's id.
    pub fn review_id(&self) -> Option<&str> {
        self.details.review.as_deref()
    }

    /// The id of the grant that was given, used or revoked.
    pub fn grant_id(&self) -> Option<&str> {
        self.details.grant.as_deref()
    }

    /// A word for what came of it.
    ///
    /// | Kind | Words |
    /// |---|---|
    /// | `approved` | `confirmed`, `reviewed`, `remembered` (a grant was used) |
    /// | `refused` | `declined`, `cancelled`, `timed_out`, `failed`, `rejected`, `expired` |
    /// | `ended` | `succeeded`, `failed`, `cancelled`, `abandoned`, `joined`, `unknown` |
    pub fn outcome(&self) -> Option<&str> {
        self.details.outcome
    }

    /// A reviewer's, a page's, a guard's or an operator's own words.
    pub fn reason(&self) -> Option<&str> {
        self.details.reason.as_deref()
    }
}
