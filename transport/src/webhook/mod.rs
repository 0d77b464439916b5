//! Notices of reviews, posted as Standard Webhooks.

mod format;
mod message;
mod payload;
mod refusal;
mod secret;

use std::{error::Error, fmt};

use jiff::Timestamp;
use mrtr_engine::oversight::{Notice, Notifier};
use reqwest::{Client, Url, header::CONTENT_TYPE};

pub use self::format::WebhookFormat;
use self::{payload::Console, secret::Secret};
use crate::outbound;

/// Posts JSON to a URL for each group of each review, when that opens and when it is decided, with a link to its page.
/// Slack shows it, and other chats get [their own shape](WebhookFormat).
///
/// It has neither the call's arguments nor the review's message. Any answer but 2xx is a failure, which is
/// [tried again](Notifier), and no answer can decide a review.
///
/// ```
/// # fn main() -> Result<(), mrtr::WebhookError> {
/// # let secret = "whsec_c2VjcmV0IG9mIHR3ZW50eS1mb3VyIGJ5dGVz";
/// let webhook = mrtr::Webhook::new("https://hooks.example.com/reviews", "https://shop.example.com/console")?
///     .signed_with(secret)?;
/// let server = mrtr::Server::builder("shop", "1.0").reviews().notify(webhook);
/// # Ok(()) }
/// ```
///
/// | Header | Value |
/// |---|---|
/// | `webhook-id` | `msg_`, the review's id, `_` and a digest of the group's name, and for a decision `_` and the state. It is the same on every try |
/// | `webhook-timestamp` | The time of this try, in Unix seconds |
/// | `webhook-signature` | `v1,` and the base64 of the HMAC-SHA256 of `id.timestamp.body`. Absent without a secret |
///
/// A try succeeds on a 2xx within 10 seconds. A redirect is a failure, and is not followed. A failure is traced as a
/// warning, with the first 300 characters of the receiver's reason. What follows holds for any `Notifier`.
///
/// | When | Then |
/// |---|---|
/// | A try fails | Any replica tries again, after 1, 4, 15, 60 and 240 seconds and then every 15 minutes, each with up to a quarter more. After about a day the notice is given up, which is traced as an error. The review is still listed in the console |
/// | The response has `Retry-After`, or a notifier returns `RetryAfter` | That replica sends the receiver nothing for that time, of a second to an hour, and then one notice at a time for a minute. A bare 429 counts as 5 seconds. Such a try is no failure |
/// | Many notices wait | A replica sends a receiver 16 at once, from each principal in turn. A call's own come in order |
/// | A replica dies | No notice is lost, since they are in their calls' logs |
#[derive(Clone)]
pub struct Webhook {
    client: Client,
    url: Url,
    console: Console,
    secrets: Vec<Secret>,
    format: WebhookFormat,
    groups: Option<Vec<String>>,
}

/// A [`Webhook`] cannot be set up as asked. The message quotes neither a URL nor a secret.
#[derive(Debug)]
pub struct WebhookError(String);

impl Webhook {
    /// Posts to `url`, unsigned, with links to `reviews/ID` under `console_url`.
    ///
    /// # Errors
    ///
    /// If either is no HTTP URL, `url` has plain `http` and is not on loopback, or `console_url` has a user name
    /// or password.
    pub fn new(url: impl AsRef<str>, console_url: impl AsRef<str>) -> Result<Self, WebhookError> {
        let url =
            outbound::destination(url.as_ref()).map_err(|fault| WebhookError(format!("the webhook's URL {fault}")))?;
        let console =
            Console::at(console_url.as_ref()).map_err(|fault| WebhookError(format!("the console's URL {fault}")))?;
        let client =
            outbound::client_for(&url).map_err(|fault| WebhookError(format!("webhooks cannot be sent: {fault}")))?;
        Ok(Self { client, format: WebhookFormat::of(&url), url, console, secrets: Vec::new(), groups: None })
    }

    /// Sets the body's shape. Otherwise that goes by the URL's path.
    #[must_use]
    pub fn format(self, format: WebhookFormat) -> Self {
        Self { format, ..self }
    }

    /// Posts only the notices for these groups.
    #[must_use]
    pub fn for_groups(self, groups: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { groups: Some(groups.into_iter().map(Into::into).collect()), ..self }
    }

    /// Signs each request as in Standard Webhooks. Each further secret adds a signature, so that a receiver can
    /// move from one to the next.
    ///
    /// # Errors
    ///
    /// If the secret is not the base64 of at least 24 bytes. The prefix `whsec_`, padding and whitespace are optional.
    pub fn signed_with(mut self, secret: impl AsRef<str>) -> Result<Self, WebhookError> {
        let secret = Secret::parse(secret.as_ref()).map_err(|fault| {
            WebhookError(format!("the webhook's secret {fault}; `openssl rand -base64 32` makes one"))
        })?;
        self.secrets.push(secret);
        Ok(self)
    }

    async fn post(&self, notice: &Notice) -> mrtr_engine::Result<()> {
        if self.groups.as_ref().is_some_and(|groups| groups.iter().all(|group| group != notice.group())) {
            return Ok(());
        }
        let id = payload::id_of(notice);
        let (sent_at, body) = (Timestamp::now().as_second(), payload::of(notice, &self.console, self.format));
        let mut request = self
            .client
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", &id)
            .header("webhook-timestamp", sent_at);
        if !self.secrets.is_empty() {
            let signatures: Vec<_> = self.secrets.iter().map(|secret| secret.sign(&id, sent_at, &body)).collect();
            request = request.header("webhook-signature", signatures.join(" "));
        }
        let response = request.body(body).send().await.map_err(outbound::describe)?;
        if response.status().is_success() { Ok(()) } else { Err(refusal::error_of(response).await) }
    }
}

impl Notifier for Webhook {
    async fn notify(&self, notice: Notice) -> mrtr_engine::Result<()> {
        self.post(&notice).await
    }

    async fn notify_of_decision(&self, notice: Notice) -> mrtr_engine::Result<()> {
        self.post(&notice).await
    }
}

/// The URL is left out, since for Slack it is the secret.
impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhook").field("is_signed", &!self.secrets.is_empty()).finish_non_exhaustive()
    }
}

impl fmt::Display for WebhookError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for WebhookError {}
