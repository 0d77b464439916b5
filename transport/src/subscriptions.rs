//! What clients may subscribe to, and announcements of change as each era's notifications.

use bytes::Bytes;
use mrtr_engine::__private::{Change, Filter, Replica};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{
    message::{Object, Raw, required, write},
    rejection::Rejection,
};

/// As long as most web servers take.
const LONGEST_URI: usize = 8 << 10;

const LISTS: [Change; 3] = [Change::Tools, Change::Prompts, Change::Resources];

/// The filter of a `subscriptions/listen`.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Wanted {
    #[serde(skip_serializing_if = "Option::is_none")]
    tools_list_changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompts_list_changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resources_list_changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_subscriptions: Option<Vec<String>>,
    /// Left out of the acknowledgement, which is how a server says that it sends no notifications of tasks.
    #[serde(skip_serializing)]
    task_ids: Option<IgnoredAny>,
}

impl Wanted {
    pub fn read(member: Raw<'_>, replica: &Replica) -> Result<Self, Rejection> {
        let Object::<Self>(wanted) = required(member, "params.notifications")?;
        check_count(wanted.uris().len(), replica)?;
        wanted.uris().iter().try_for_each(|uri| check_uri(uri))?;
        Ok(wanted)
    }

    pub fn has_tasks(&self) -> bool {
        self.task_ids.is_some()
    }

    fn uris(&self) -> &[String] {
        self.resource_subscriptions.as_deref().unwrap_or_default()
    }

    pub fn filter(&self, may_subscribe: impl Fn(&str) -> bool) -> Filter {
        let wishes = [self.tools_list_changed, self.prompts_list_changed, self.resources_list_changed];
        let lists = LISTS.into_iter().zip(wishes).filter(|(_, wish)| *wish == Some(true)).map(|(list, _)| list);
        lists.chain(self.uris().iter().filter(|uri| may_subscribe(uri)).cloned().map(Change::Resource)).collect()
    }
}

pub fn check_uri(uri: &str) -> Result<(), Rejection> {
    match uri.len() {
        ..=LONGEST_URI => Ok(()),
        len => Err(Rejection::invalid_params(format!(
            "A URI of {len} bytes is over the limit of {LONGEST_URI} for a subscription."
        ))),
    }
}

fn check_count(uris: usize, replica: &Replica) -> Result<(), Rejection> {
    match replica.env.limits.wire().subscriptions {
        limit if uris <= limit => Ok(()),
        limit => Err(Rejection::invalid_params(format!(
            "{uris} subscriptions are over the limit of {limit} (Limits::subscriptions)."
        ))),
    }
}

/// Legacy clients hear of every list without asking.
pub fn every_list() -> Filter {
    LISTS.into()
}

/// Whether a request would change a legacy session's filter, if it may.
pub fn changes(filter: &Filter, uri: &str, subscribed: bool, replica: &Replica) -> Result<bool, Rejection> {
    let differs = filter.contains(&Change::Resource(uri.into())) != subscribed;
    if differs && subscribed {
        check_count(filter.len() - LISTS.len() + 1, replica)?;
    }
    Ok(differs)
}

/// `meta` names a modern client's subscription.
pub fn notification(change: Change, meta: Option<&Value>) -> Bytes {
    let (method, mut params) = match change {
        Change::Tools => ("notifications/tools/list_changed", Value::Null),
        Change::Prompts => ("notifications/prompts/list_changed", Value::Null),
        Change::Resources => ("notifications/resources/list_changed", Value::Null),
        Change::Resource(uri) => ("notifications/resources/updated", json!({"uri": uri})),
    };
    if let Some(meta) = meta {
        params["_meta"] = meta.clone();
    }
    write::notification(method, params)
}
