//! What clients may subscribe to, and announcements of change as each era's notifications.

use std::sync::Arc;

use bytes::Bytes;
use mrtr_engine::{
    __private::{
        serving::Replica,
        sharing::{Change, Filter, Listening, News},
    },
    RawJson,
};
use rmcp::model::RequestId;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{
    message::{Object, Raw, required, write},
    rejection::Rejection,
};

/// The longest URI that can be subscribed to, which is about what most web servers take.
const LONGEST_URI: usize = 8 << 10;

pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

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

    pub fn uris(&self) -> &[String] {
        self.resource_subscriptions.as_deref().unwrap_or_default()
    }

    pub fn keep_resources(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.resource_subscriptions.iter_mut().for_each(|uris| uris.retain(|uri| is_kept(uri)));
        self.resource_subscriptions.take_if(|uris| uris.is_empty());
    }

    /// Leaves out the lists whose changes a server with these capabilities does not announce.
    pub fn keep_lists_of(&mut self, capabilities: &RawJson) {
        let wishes = [&mut self.tools_list_changed, &mut self.prompts_list_changed, &mut self.resources_list_changed];
        for (list, wish) in ["tools", "prompts", "resources"].into_iter().zip(wishes) {
            let is_announced = capabilities.get(list).and_then(|list| list.get("listChanged"));
            wish.take_if(|_| is_announced.is_none_or(|flag| flag.text() != "true"));
        }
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
    match replica.settings().subscriptions {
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

/// Whether subscribing or unsubscribing would change a legacy session's filter. Fails if it would exceed the limit on
/// subscriptions.
pub fn changes(filter: &Filter, uri: &str, subscribed: bool, replica: &Replica) -> Result<bool, Rejection> {
    let differs = filter.contains(&Change::Resource(uri.into())) != subscribed;
    if differs && subscribed {
        check_count(filter.len() - LISTS.len() + 1, replica)?;
    }
    Ok(differs)
}

/// Waits for a listener's next [`notification`]. It is `None` once the listener has been closed.
pub async fn next_notification(listening: &Listening, subscription: Option<&RequestId>) -> Option<Bytes> {
    loop {
        if let Some(message) = notification(listening.next().await?, subscription) {
            return Some(message);
        }
    }
}

/// The notification for a piece of news. `subscription` is the id of a modern client's `subscriptions/listen`, whose
/// stream carries only changes, so other news gives `None` there.
pub fn notification(news: News, subscription: Option<&RequestId>) -> Option<Bytes> {
    let (method, params): (Arc<str>, RawJson) = match news {
        News::Changed(Change::Tools) => ("notifications/tools/list_changed".into(), Value::Null.into()),
        News::Changed(Change::Prompts) => ("notifications/prompts/list_changed".into(), Value::Null.into()),
        News::Changed(Change::Resources) => ("notifications/resources/list_changed".into(), Value::Null.into()),
        News::Changed(Change::Resource(uri)) => ("notifications/resources/updated".into(), json!({"uri": uri}).into()),
        News::Relayed { is_a_change: false, .. } if subscription.is_some() => return None,
        News::Relayed { method, params, .. } => (method, params),
    };
    // An upstream's notification names the upstream's own subscription.
    let meta = RawJson::from(params.get("_meta"));
    let meta = meta.members().with(SUBSCRIPTION_ID, subscription.map(|id| json!(id)));
    let params = params.members().with("_meta", (!meta.is_empty()).then(|| meta.to_json()));
    Some(write::notification(&method, (!params.is_empty()).then(|| params.to_json())))
}
