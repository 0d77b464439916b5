//! Announcements of change, as each era's notifications.

use mrtr_engine::__private::{Change, Filter};
use rmcp::model::{
    ResourceUpdatedNotification, ResourceUpdatedNotificationParam, ServerNotification, SubscriptionFilter,
};

pub fn notification(change: Change) -> ServerNotification {
    match change {
        Change::Tools => ServerNotification::ToolListChangedNotification(Default::default()),
        Change::Prompts => ServerNotification::PromptListChangedNotification(Default::default()),
        Change::Resources => ServerNotification::ResourceListChangedNotification(Default::default()),
        Change::Resource(uri) => ResourceUpdatedNotification::new(ResourceUpdatedNotificationParam::new(uri)).into(),
    }
}

pub fn filter(wanted: &SubscriptionFilter, may_subscribe: impl Fn(&str) -> bool) -> Filter {
    let lists = [
        (wanted.tools_list_changed, Change::Tools),
        (wanted.prompts_list_changed, Change::Prompts),
        (wanted.resources_list_changed, Change::Resources),
    ];
    let lists = lists.into_iter().filter(|(wanted, _)| *wanted == Some(true)).map(|(_, change)| change);
    let uris = wanted.resource_subscriptions.iter().flatten().filter(|uri| may_subscribe(uri));
    lists.chain(uris.cloned().map(Change::Resource)).collect()
}

/// Legacy clients hear of every list without asking.
pub fn every_list() -> Filter {
    [Change::Tools, Change::Prompts, Change::Resources].into()
}
