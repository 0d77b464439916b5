//! Hands things to the user's async code, which can fail, panic or hang.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture, future::try_join_all};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use crate::{
    admission::Admission,
    error::{Error, Result},
};

const LONGEST_TRY: Duration = Duration::from_secs(10);

/// The pauses, in seconds, between the tries of a background delivery.
const PAUSES: [u64; 6] = [1, 4, 15, 60, 240, 900];

/// The most background deliveries at once. Further ones are given up, so that a recipient that is down cannot fill the
/// memory.
const MOST_PENDING: usize = 10_000;

pub type Recipient<T> = Arc<dyn Fn(T) -> BoxFuture<'static, Result<()>> + Send + Sync>;

pub struct DeliveryQueue<T> {
    recipients: Vec<Recipient<T>>,
    admission: Arc<Admission>,
    pending: Arc<Semaphore>,
}

async fn try_once<T>(recipient: &Recipient<T>, parcel: T) -> Result<()> {
    let taking = AssertUnwindSafe(async { recipient(parcel).await }).catch_unwind();
    match timeout(LONGEST_TRY, taking).await {
        Ok(taken) => taken.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))),
        Err(_) => Err(format!("it took longer than {LONGEST_TRY:?}").into()),
    }
}

/// A shutdown cuts the pause short, for one last try.
async fn keep_trying<T: Clone>(recipient: &Recipient<T>, parcel: T, admission: &Admission) -> Result<()> {
    for pause in PAUSES.map(Duration::from_secs) {
        if try_once(recipient, parcel.clone()).await.is_ok() {
            return Ok(());
        }
        if admission.closing().run_until_cancelled(sleep(pause)).await.is_none() {
            break;
        }
    }
    try_once(recipient, parcel).await
}

impl<T: Clone + Send + 'static> DeliveryQueue<T> {
    pub fn new(recipients: Vec<Recipient<T>>, admission: Arc<Admission>) -> Self {
        Self { recipients, admission, pending: Arc::new(Semaphore::new(MOST_PENDING)) }
    }

    pub fn has_recipients(&self) -> bool {
        !self.recipients.is_empty()
    }

    /// Tries each recipient once, and succeeds if all have taken it.
    pub async fn deliver(&self, parcel: T) -> Result<()> {
        let tries: Vec<_> = self.recipients.iter().map(|recipient| try_once(recipient, parcel.clone())).collect();
        try_join_all(tries).await.map(drop)
    }

    /// Returns at once. `lost` is called for each recipient that never takes it.
    pub fn send(&self, parcel: T, lost: impl Fn(Error) + Clone + Send + 'static) {
        for recipient in &self.recipients {
            let Ok(place) = self.pending.clone().try_acquire_owned() else {
                lost(format!("{MOST_PENDING} others are still waiting").into());
                continue;
            };
            let (recipient, parcel, admission, lost) =
                (recipient.clone(), parcel.clone(), self.admission.clone(), lost.clone());
            self.admission.spawn(async move {
                keep_trying(&recipient, parcel, &admission).await.unwrap_or_else(lost);
                drop(place);
            });
        }
    }
}
