use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{self, SHORTEST, shortened, shortened_arguments};

/// The most bytes of a record that precedes no run. With the fields of a file's chain, its line is within 16 KiB.
const LONGEST: usize = (16 << 10) - 256;

/// One line of the audit trail. It serializes as a JSON object whose keys are the names of these methods. Absent values
/// are left out, except that `call`, `user` and `by` are always written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub(crate) id: String,
    #[serde(with = "rfc_3339")]
    pub(crate) time: SystemTime,
    pub(crate) kind: RecordKind,
    pub(crate) server: String,
    pub(crate) call: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    pub block: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// What a [`Record`] is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// A guard denied the call or failed, or a block stopped it.
    Denied,
    /// A call has ended, or has been interrupted and will not be taken over.
    Ended,
    /// An operator revoked a call or a grant.
    Revoked,
    /// An operator settled a call whose outcome was unknown.
    Settled,
    /// A tool is about to run with no approval, and [every call](crate::ServerBuilder::audit_every_call) is audited.
    Allowed,
    /// An operator blocked a user or a tool.
    Blocked,
    /// An operator lifted a block.
    Unblocked,
    /// The sink had failed, and a [check of readiness](crate::Server::ready) has tried it again.
    Probe,
}

mod rfc_3339 {
    use std::time::SystemTime;

    use jiff::Timestamp;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub fn serialize<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.3}", Timestamp::try_from(*time).map_err(ser::Error::custom)?))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
        let time: Timestamp = String::deserialize(deserializer)?.parse().map_err(de::Error::custom)?;
        Ok(crate::timing::system_time(time.as_millisecond().try_into().map_err(de::Error::custom)?))
    }
}

impl Record {
    /// The record as JSON, which is cut unless it precedes a run. Otherwise calls that are denied could fill a disk.
    pub(crate) fn into_text(self) -> String {
        let whole = json::text(&self);
        if whole.len() <= LONGEST
            || matches!(self.kind, RecordKind::Approved | RecordKind::Answered | RecordKind::Allowed)
        {
            return whole;
        }
        // Escapes can make a text six times as long.
        let cut = [6000, 1000].into_iter().map(|most| self.cut_to(most)).find(|text| text.len() <= LONGEST);
        cut.unwrap_or_else(|| self.cut_to(SHORTEST))
    }

    fn cut_to(&self, most: usize) -> String {
        let Value::Object(mut fields) = serde_json::json!(self) else { unreachable!("a record is an object") };
        for (name, value) in &mut fields {
            match value {
                _ if name == "arguments" => {
                    *value = serde_json::from_str(&shortened_arguments(json::text(value), most)).unwrap_or_default()
                }
                Value::String(text) => *text = shortened(text, most),
                _ => {}
            }
        }
        json::text(&fields)
    }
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

    /// The call's id, if the record is of a call.
    pub fn call_id(&self) -> Option<&str> {
        self.call.as_deref()
    }

    /// The name of the tool, prompt or resource. It is empty in a probe, and for a block of a user.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The calling user, or the one who is blocked.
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

    /// The call's arguments, with [secrets](crate::Tool::secret_argument) masked. Every approval, answer, denial and
    /// allowed call has them.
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

    /// The users who approved, answered, voted or refused, or the operator who acted.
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

    /// The id of the block that was set or lifted.
    pub fn block_id(&self) -> Option<&str> {
        self.details.block.as_deref()
    }

    /// The [rule](crate::Verdict::rule) by which a guard decided the call, or `block` and the id of the one that
    /// stopped it.
    pub fn rule(&self) -> Option<&str> {
        self.details.rule.as_deref()
    }

    /// In an `ended` record, `blake3:` and the hash of the JSON of the call's result or error, unless that is secret.
    pub fn result_digest(&self) -> Option<&str> {
        self.details.result_digest.as_deref()
    }

    /// A word for what came of it.
    ///
    /// | Kind | Words |
    /// |---|---|
    /// | `approved` | `confirmed`, `reviewed`, `remembered` (a grant was used) |
    /// | `refused` | `declined`, `cancelled`, `timed_out`, `failed`, `rejected`, `expired` |
    /// | `ended` | `succeeded`, `failed`, `declined`, `denied`, `revoked`, `cancelled`, `abandoned`, `joined`, `unknown` |
    pub fn outcome(&self) -> Option<&str> {
        self.details.outcome.as_deref()
    }

    /// A reviewer's, a page's, a guard's or an operator's own words.
    pub fn reason(&self) -> Option<&str> {
        self.details.reason.as_deref()
    }
}
