//! The conformance suite passes sound stores, and names what is wrong with broken ones.

mod support;

use mrtr_store::{Card, MemoryStore, Store, Write, conformance};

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
async fn the_memory_store_passes() {
    let memory = MemoryStore::new();
    conformance::check_store(&memory).await;
    conformance::check_shared_store(&memory, &memory.clone()).await;
}

#[tokio::test]
async fn what_a_store_with_shards_could_not_keep_is_refused_in_memory_too() {
    let labelled = |label: &str| Write::append_at(0, [], None).with_card(Card::new("", None).label(label, 0));
    let long = "l".repeat(256);
    for (key, write, rule) in [
        ("call:k", labelled("l"), "starts with a group"),
        ("A:k", Write::append_at(0, [], None).if_fewer_than(1, "l"), "starts with a group"),
        ("1:k", labelled("2:l"), "only for that group"),
        ("1:k", labelled("l").if_fewer_than(1, "2:l"), "only for that group"),
        ("1:k", labelled(&long), "255 bytes"),
        (&format!("1:{long}"), labelled("l"), "255 bytes"),
    ] {
        let refusal = MemoryStore::new().write(key, &write).await.unwrap_err();
        assert!(refusal.to_string().contains(rule) && !refusal.is_worth_retrying(), "{refusal}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_flaw_is_caught_by_the_rule_that_it_breaks() {
    for (flaw, rule) in [
        (Flaw::IgnoresTheEpoch, "a wrong epoch is refused"),
        (Flaw::ComparesHalfTheEpoch, "a wrong epoch is refused"),
        (Flaw::KeepsItsEpoch, "a write in the old epoch is refused"),
        (Flaw::ComparesOnlyLengths, "a wrong nonce is refused"),
        (Flaw::CountsVersionsFromOne, "even after a removal"),
        (Flaw::IgnoresDeadlines, "a late write is refused"),
        (Flaw::HasAClockThatStands, "the clock moves"),
        (Flaw::RenewsWhenItRefuses, "a log expires at its own time"),
        (Flaw::LocksOnlyItsOwnHandle, "exactly one write at a version"),
        (Flaw::LocksOnlyTheKey, "racing writes fill a limit, and do not pass it"),
        (Flaw::CountsTheRecordItself, "its own limit"),
        (Flaw::CountsTheExpired, "the expired count toward no limit"),
        (Flaw::FindsTheExpired, "the total counts"),
        (Flaw::KeepsOldLabels, "dropping a label frees a place"),
        (Flaw::KeepsALogWithItsCard, "a log's expiry changes the version"),
        (Flaw::DropsACardWithItsLog, "labels last as long as either part"),
        (Flaw::KeepsLabelsThatItForgot, "lost together"),
        (Flaw::RoundsRanks, "labels and their ranks"),
        (Flaw::PagesByRankAlone, "pages have the ranks"),
        (Flaw::LooksItsCursorUp, "while others come and go"),
        (Flaw::TotalsOnlyThePage, "the total is of the whole label"),
        (Flaw::CutsLongChannels, "long names"),
        (Flaw::DropsRepeats, "repeats"),
        (Flaw::TakesAPrefixForAPattern, "is literal text"),
        (Flaw::ListsOnlyOnePage, "a listing gives every record"),
    ] {
        let complaint = complaint(check(Model::new(Some(flaw)))).await;
        assert!(complaint.contains(rule), "{flaw:?}: {complaint}");
    }
}

#[tokio::test(start_paused = true)]
async fn handles_that_share_nothing_are_caught() {
    let logs = complaint(async { conformance::check_shared_store(&MemoryStore::new(), &MemoryStore::new()).await });
    assert!(logs.await.contains("a handle sees another's write"));
    let bus = complaint(async { conformance::check_shared_bus(&MemoryStore::new(), &MemoryStore::new()).await });
    assert!(bus.await.contains("a message arrives"));
}

#[tokio::test(start_paused = true)]
async fn a_store_that_forgets_needs_an_epoch() {
    let forgetting = complaint(async { conformance::check_forgetting(&MemoryStore::new(), async || ()).await });
    assert!(forgetting.await.contains("reports an epoch"));
}
