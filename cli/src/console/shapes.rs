//! The parts of the API's documents that are shown. States are text, so that a newer console can add one.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::terminal::text;

#[derive(Deserialize)]
pub struct Review {
    pub id: String,
    pub state: String,
    pub call: String,
    pub server: Option<String>,
    pub tool: String,
    pub user: String,
    pub client: Option<String>,
    pub tenant: Option<String>,
    /// The question, and then any note.
    pub message: String,
    /// The question without the arguments that it lists.
    pub question: String,
    pub call_state: String,
    pub outcome: Option<String>,
    pub waiting_for: Option<String>,
    pub note: Option<String>,
    /// Kept as text, since arguments can be nested too deep to parse, and parsing could change a number.
    pub arguments: Box<RawValue>,
    pub groups: Vec<Group>,
    pub votes: Vec<Vote>,
    pub replaced_by: Option<String>,
    pub opened_at: Option<String>,
    pub expires_at: Option<String>,
}

impl Review {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    /// What has come of its call.
    pub fn result(&self) -> String {
        text::name(self.outcome.as_ref().unwrap_or(&self.call_state))
    }

    pub fn approvals_needed(&self) -> usize {
        self.groups.iter().map(|group| group.quorum.saturating_sub(group.approvals)).fold(0, usize::saturating_add)
    }

    pub fn tally(&self) -> String {
        let of_group = |Group { name, quorum, approvals }: &Group| {
            format!("{approvals} of {} from {}", text::count(*quorum, "approval"), text::name(name))
        };
        Vec::from_iter(self.groups.iter().map(of_group)).join(", ")
    }

    /// The tally as a table's cell, which names the groups only if there are several.
    pub fn brief_tally(&self) -> String {
        let of_group = |Group { name, quorum, approvals }: &Group| match self.groups.len() {
            1 => format!("{approvals}/{quorum}"),
            _ => format!("{approvals}/{quorum} {}", text::name(name)),
        };
        Vec::from_iter(self.groups.iter().map(of_group)).join(", ")
    }

    /// Its state and what follows from that, to complete "the review is".
    pub fn standing(&self) -> String {
        match (self.state.as_str(), &self.replaced_by) {
            ("approved", _) => "approved: it has all the approvals that it needs".into(),
            ("rejected", _) => "rejected: one rejection is final".into(),
            ("expired", _) => "expired: its time ran out, and the caller can ask again".into(),
            ("withdrawn", _) => "withdrawn: its call was cancelled or revoked, has ended, or no longer asks".into(),
            ("replaced", Some(successor)) => {
                format!("replaced by {}: something changed, so its votes no longer count", text::name(successor))
            }
            (other, _) => text::name(other),
        }
    }
}

#[derive(Deserialize)]
pub struct Group {
    name: String,
    quorum: usize,
    /// Those that count for it, which can be fewer than its members have given.
    approvals: usize,
}

#[derive(Deserialize)]
pub struct Vote {
    pub user: String,
    pub approved: bool,
    pub reason: Option<String>,
    pub at: Option<String>,
}

#[derive(Deserialize)]
pub struct Call {
    pub id: String,
    pub server: Option<String>,
    pub tool: String,
    pub user: Option<String>,
    pub client: Option<String>,
    pub tenant: Option<String>,
    pub state: String,
    pub outcome: Option<String>,
    pub waiting_for: Option<String>,
    pub failure: Option<String>,
    pub rule: Option<String>,
    pub task: bool,
    pub in_doubt: bool,
    pub revoked: bool,
    pub created_at: Option<String>,
    pub arguments: Option<Box<RawValue>>,
    // The rest come only with a call that is asked for by its id.
    pub progress: Option<String>,
    #[serde(default)]
    pub questions: Vec<Question>,
    #[serde(default)]
    pub steps: Vec<Step>,
    #[serde(default)]
    pub can_be_undone: bool,
    #[serde(default)]
    pub reviews: Vec<Review>,
    #[serde(default)]
    pub history: Vec<Happening>,
}

impl Call {
    /// Its state, with its outcome and whatever else an operator must not miss.
    pub fn standing(&self) -> String {
        let was_asked_to_stop = self.revoked && self.outcome.as_deref() != Some("revoked");
        let parts = [
            Some(text::name(&self.state)),
            self.outcome.as_deref().filter(|_| self.state == "done").map(text::name),
            was_asked_to_stop.then(|| "asked to stop".into()),
            self.in_doubt.then(|| "in doubt".into()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

#[derive(Deserialize)]
pub struct Question {
    pub name: String,
    pub kind: String,
    pub message: Option<String>,
}

#[derive(Deserialize)]
pub struct Step {
    pub name: String,
    pub state: String,
}

#[derive(Deserialize)]
pub struct Happening {
    pub headline: String,
    pub words: Option<String>,
    pub at: Option<String>,
}

#[derive(Deserialize)]
pub struct Grant {
    pub id: String,
    pub server: Option<String>,
    pub tool: String,
    pub key: String,
    pub user: String,
    pub expires_at: Option<String>,
}

#[derive(Deserialize)]
pub struct Block {
    pub id: String,
    pub user: Option<String>,
    pub tool: Option<String>,
    pub tenant: Option<String>,
    pub reason: String,
    pub by: String,
    pub created_at: Option<String>,
}

impl Block {
    pub fn target(&self) -> String {
        let parts = [("user", &self.user), ("tool", &self.tool), ("in", &self.tenant)].into_iter();
        Vec::from_iter(parts.filter_map(|(word, name)| Some(format!("{word} {}", text::name(name.as_ref()?)))))
            .join(" ")
    }
}

/// What a list holds.
pub trait Item: serde::de::DeserializeOwned {
    fn id(&self) -> &str;
}

impl Item for Review {
    fn id(&self) -> &str {
        &self.id
    }
}

impl Item for Call {
    fn id(&self) -> &str {
        &self.id
    }
}

impl Item for Grant {
    fn id(&self) -> &str {
        &self.id
    }
}

impl Item for Block {
    fn id(&self) -> &str {
        &self.id
    }
}
