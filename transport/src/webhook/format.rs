use std::str::FromStr;

use reqwest::Url;

use super::WebhookError;

/// The shape of a [`Webhook`](super::Webhook)'s body.
///
/// Unless it is set, it goes by the URL's path, on any host.
///
/// | `WebhookFormat` | In the proxy | Is chosen for a path that has | The body is |
/// |---|---|---|---|
/// | `Standard` | `standard`, `slack` | Anything else | The payload, whose `text` Slack shows |
/// | `Discord` | `discord` | `/api/webhooks/ID/TOKEN`, with or without a version | `content`, with mentions and previews off |
/// | `GoogleChat` | `google-chat` | `/v1/spaces/SPACE/messages` | `text` |
/// | `Teams` | `teams` | `/triggers/manual/paths/invoke`, as for any Logic App, or `/webhookb2/…` | An Adaptive Card |
/// | `Mattermost` | `mattermost` | Never, since its paths are not distinctive | `text`, in Markdown |
///
/// Each name is inline code or, in Teams, plain text in quotes:
///
/// | In a name | Is sent as | So that |
/// |---|---|---|
/// | `&`, `<`, `>` | `&amp;`, `&lt;`, `&gt;` for Slack. Elsewhere `<` is `\u{3c}` | `<!channel>` and `<url>` stay text |
/// | A backtick, a line break, an invisible character | `\u{60}` and the like | The code cannot end, so `*`, `_` and `~` format nothing |
/// | `@channel`, `#general` | `[@]channel`, `[#]general` | Nobody is mentioned |
/// | `https://example.com` | `https[:]//example[.]com` | The only link is the one to the review |
/// | More than 100 characters | The first 100, and `…` | The link stays in sight |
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
