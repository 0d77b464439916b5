//! The conformance suite passes sound stores, and names what is wrong with broken ones.

mod support;

use std::time::Duration;

use mrtr_store::{Append, Bytes, MemoryStore, Store, StoreError, async_trait, conformance};

use self::support::{Flaw, Model};

async fn check(model: Model) {
    conformance::check_store(&model).await;
    conformance::check_bus(&model).await;
    conformance::check_shared_store(&model, &model.other_handle()).await;
    conformance::check_shared_bus(&model, &model.other_handle()).await;
    conformance::check_forgetting(&model, async || model.forget()).await;
}

async fn complaint(check: impl Future<Output = ()> + 'static) -> String {
    let outcome = tokio::task::LocalSet::new().run_until(async { tokio::task::spawn_local(check).await }).await;
    outcome.expect_err("the suite found nothing").to_string()
}

#[tokio::test(start_paused = true)]
async fn a_sound_store_with_an_epoch_passes() {
    check(Model::new(None)).await;
}

#[tokio::test(start_paused = true)]
async fn a_store_with_only_the_required_methods_passes() {
    struct Bare(MemoryStore);

    #[async_trait]
    impl Store for Bare {
        async fn read(&self, key: &str, from: u64) -> Result<Vec<Bytes>, StoreError> {
            self.0.read(key, from).await
        }

        async fn append(
            &self,
            key: &str,
            len: u64,
            new: &[Bytes],
            ttl: Option<Duration>,
        ) -> Result<Append, StoreError> {
            self.0.append(key, len, new, ttl).await
        }

        async fn remove(&self, key: &str) -> Result<(), StoreError> {
            self.0.remove(key).await
        }
    }

    let memory = MemoryStore::new();
    conformance::check_store(&Bare(memory.clone())).await;
    conformance::check_shared_store(&Bare(memory.clone()), &Bare(memory.clone())).await;
    let refusal = Bare(memory).list("", None).await.unwrap_err();
    assert!(refusal.is_unsupported() && !refusal.is_worth_retrying());
}

#[tokio::test(start_paused = true)]
async fn each_flaw_is_caught_by_the_rule_that_it_breaks() {
    for (flaw, rule) in [
        (Flaw::IgnoresTheEpoch, "a wrong epoch gets the right one"),
        (Flaw::ComparesHalfTheEpoch, "a wrong epoch gets the right one"),
        (Flaw::ChecksTheEpochAfterward, "a wrong epoch adds nothing"),
        (Flaw::ChecksTheLengthFirst, "whatever the length"),
        (Flaw::SetsTheExpiryInAnyEpoch, "a wrong epoch does not renew it"),
        (Flaw::LacksAppendIn, "the right epoch"),
        (Flaw::KeepsItsEpoch, "an append in the old epoch is refused"),
        (Flaw::LocksOnlyItsOwnHandle, "whichever handle it came through"),
        (Flaw::CutsLongChannels, "long names"),
        (Flaw::DropsRepeats, "repeats"),
        (Flaw::TakesAPrefixForAPattern, "is literal text"),
        (Flaw::ListsOnlyOnePage, "a listing gives every log"),
        (Flaw::RepeatsAPage, "a listing moves on"),
        (Flaw::TakesMillisecondsForSeconds, "the time left is about"),
    ] {
        let complaint = complaint(check(Model::new(Some(flaw)))).await;
        assert!(complaint.contains(rule), "{flaw:?}: {complaint}");
    }
}

#[tokio::test(start_paused = true)]
async fn handles_that_share_nothing_are_caught() {
    let logs = complaint(async { conformance::check_shared_store(&MemoryStore::new(), &MemoryStore::new()).await });
    assert!(logs.await.contains("a handle sees another's append"));
    let bus = complaint(async { conformance::check_shared_bus(&MemoryStore::new(), &MemoryStore::new()).await });
    assert!(bus.await.contains("a message arrives"));
}

#[tokio::test(start_paused = true)]
async fn a_store_that_forgets_needs_an_epoch() {
    let forgetting = complaint(async { conformance::check_forgetting(&MemoryStore::new(), async || ()).await });
    assert!(forgetting.await.contains("reports an epoch"));
}
