mod content;
mod delivery;
mod formats;
mod receiver;
mod setup;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::StatusCode;
use mrtr::{
    Principal, ProtocolVersion, Webhook,
    oversight::{Notice, Notifier},
};
use mrtr_testing::{Fleet, Round};
use serde_json::json;
use tokio::sync::mpsc;

use self::receiver::{Post, Receiver};
use crate::support::{eventually, shop};

const CONSOLE: &str = "https://shop.example.com/console";
const KEY: &[u8] = b"thirty-two bytes of a signing ke";

fn secret() -> String {
    format!("whsec_{}", STANDARD.encode(KEY))
}

async fn ask_to_pay(fleet: &Fleet<'_>, caller: Principal) -> Round {
    fleet.client(ProtocolVersion::V2025_11_25).with_principal(caller).begin("pay", json!({"iban": "DE89"})).await
}

/// The notice of a real review, for a test that hands it to a webhook itself.
async fn notice_from(caller: Principal) -> Notice {
    let (sender, mut notices) = mpsc::unbounded_channel();
    let keep = move |notice: Notice| std::future::ready(sender.send(notice).map_err(Into::into));
    let fleet = Fleet::new(1, || shop().notify(keep.clone()));
    ask_to_pay(&fleet, caller).await;
    eventually(notices.recv()).await.unwrap()
}

impl Receiver {
    /// Has the webhook post a notice, and takes it.
    async fn take(&mut self, webhook: &Webhook, notice: &Notice) -> Post {
        let taking = async {
            let mut post = self.next().await;
            post.answer(StatusCode::NO_CONTENT);
            post
        };
        let (sent, post) = tokio::join!(webhook.notify(notice.clone()), taking);
        sent.unwrap();
        post
    }
}
