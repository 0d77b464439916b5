//! A legacy request, which stays open while its server asks.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::Round;
use crate::{Answer, Error, RawJson, link::Exchange};

pub(super) struct OpenRequest {
    cancellation: RawJson,
    exchange: Mutex<Option<Exchange>>,
    /// The round that follows. An answer that is sent again has no reply of its own, so it gets this round too.
    next: OnceCell<Result<Round, Error>>,
}

impl OpenRequest {
    pub fn new(exchange: Exchange) -> Arc<Self> {
        let cancellation = exchange.cancellation();
        Arc::new(Self { cancellation, exchange: Mutex::new(Some(exchange)), next: OnceCell::new() })
    }
}

impl Round {
    pub(super) async fn answer_in_place(&self, request: &OpenRequest, answer: &Answer) -> Result<Self, Error> {
        request.exchange.lock().iter().for_each(Exchange::come_forward);
        if let Some(response) = answer.response_to(self.questions[0].request()) {
            self.client.channel().tell(response).await?;
        }
        self.read_on(request).await
    }

    pub(super) async fn cancel_in_place(&self, request: &OpenRequest) -> Result<Self, Error> {
        let channel = self.client.channel();
        channel.tell(request.cancellation.clone()).await?;
        // A server sends no response to a cancelled request. Only on HTTP is there a stream whose end can be seen.
        if self.client.assists() || channel.http().is_none() {
            request.exchange.lock().iter_mut().for_each(Exchange::finish);
        }
        match self.read_on(request).await {
            _ if self.task.is_some() && self.client.assists() => self.cancel_task().await,
            ending => ending,
        }
    }

    async fn read_on(&self, request: &OpenRequest) -> Result<Self, Error> {
        let reading = async || {
            let mut exchange = request.exchange.lock().take().ok_or(Error::Closed)?;
            self.after(self.client.wait(&mut exchange).await?, exchange)
        };
        request.next.get_or_init(reading).await.clone().map(|next| next.by(&self.client))
    }
}
