use std::str::FromStr;

use reqwest::Url;

use super::WebhookError;

/// The shape of a [`Webhook`](super::Webhook)'s body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WebhookFormat {
    /// An event for programs, with a `text` that Slack shows.
    Standard,
    /// A message for Discord.
    Discord,
    /// A message for Google Chat.
    GoogleChat,
    /// An Adaptive Card for a workflow of Microsoft Teams.
    Teams,
    /// A message for Mattermost, whose URLs do not give it away.
    Mattermost,
}

impl WebhookFormat {
    /// The host says nothing, since a relay or a sovereign cloud has another.
    pub(super) fn of(url: &Url) -> Self {
        let path = url.path().to_lowercase();
        let is_number = |text: &str| text.parse::<u64>().is_ok();
        match Vec::from_iter(path.split('/').filter(|segment| !segment.is_empty()))[..] {
            [.., "api", "webhooks", id, _] if is_number(id) => Self::Discord,
            [.., "api", version, "webhooks", id, _]
                if is_number(id) && version.strip_prefix('v').is_some_and(is_number) =>
            {
                Self::Discord
            }
            [.., "v1", "spaces", _, "messages"] => Self::GoogleChat,
            [.., "triggers", "manual", "paths", "invoke"] | [.., "webhookb2", _, "incomingwebhook", _, _] => {
                Self::Teams
            }
            [.., "webhookb2", _, "incomingwebhook", _, _, _] => Self::Teams,
            _ => Self::Standard,
        }
    }
}

/// Reads `standard` or `slack`, `discord`, `google-chat`, `teams` or `mattermost`, in any case.
impl FromStr for WebhookFormat {
    type Err = WebhookError;

    fn from_str(name: &str) -> Result<Self, WebhookError> {
        Ok(match &*name.to_lowercase().replace([' ', '-', '_'], "") {
            "standard" | "slack" => Self::Standard,
            "discord" => Self::Discord,
            "googlechat" => Self::GoogleChat,
            "teams" => Self::Teams,
            "mattermost" => Self::Mattermost,
            _ => {
                return Err(WebhookError(
                    "a format is standard, slack, discord, google-chat, teams or mattermost".into(),
                ));
            }
        })
    }
}
