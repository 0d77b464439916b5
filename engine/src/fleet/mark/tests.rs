use futures::future::join_all;
use mrtr_store::MemoryStore;

use super::*;
use crate::subject::Terms;

fn mark(store: &(impl Store + Clone), argument: u8) -> Mark {
    let terms = Terms { revision: Some("r".into()), ..Terms::plain() };
    let subject = Subject { terms: terms.into(), target: "t".into(), arguments: json!({"a": argument}), params: None };
    let marks = Marks::new("s".into(), Arc::new(store.clone()), Duration::ZERO);
    marks.of(Some(&Principal::new("u").with_tenant("t")), &subject)
}

async fn secrets(mark: &Mark) -> Vec<[u8; 16]> {
    mark.calls(deadline()).await.unwrap().iter().map(|call| call.secret).collect()
}

/// Replicas of different versions must derive the same key and the same seal.
#[test]
fn a_mark_keeps_its_key_and_its_seal() {
    let mark = mark(&MemoryStore::new(), 1);
    assert_eq!(
        (mark.key.as_str(), log::printable(&mark.toggle_seal(&[1; 16], [2; 16])).as_str()),
        ("mark:KuD6vhVOWKYpj47jBh7O0Q", "4hhXoU6-hUCNIxqe8fayzQ")
    );
}

#[tokio::test]
async fn only_the_same_arguments_unseal_a_secret() {
    let (store, secret) = (MemoryStore::new(), log::random());
    let right = mark(&store, 1);
    right.enter(&CallId::fresh(), secret).await.unwrap();
    assert!(store.read(&right.key, 0).await.unwrap().entries().concat().windows(16).all(|stored| stored != secret));
    assert_eq!(secrets(&right).await, [secret]);
    assert_ne!(secrets(&Mark { key: right.key.clone(), ..mark(&store, 2) }).await, [secret]);
}

#[tokio::test(start_paused = true)]
async fn a_busy_mark_stays_short_and_keeps_just_the_calls_that_have_not_left() {
    let store = MemoryStore::new();
    let (mark, stayer) = (mark(&store, 1), CallId::fresh());
    mark.enter(&stayer, [7; 16]).await.unwrap();
    let come_and_go = async |pause_ms| {
        // Each is on a replica of its own.
        let mark = self::mark(&store, 1);
        for _ in 0..100 {
            let id = CallId::fresh();
            mark.enter(&id, [0; 16]).await.unwrap();
            sleep(Duration::from_millis(pause_ms)).await;
            mark.leave(&id).await.unwrap();
        }
    };
    join_all((0..10).map(come_and_go)).await;
    assert_eq!(secrets(&mark).await, [[7; 16]]);
    assert!(store.read(&mark.key, 0).await.unwrap().entries().len() <= LONGEST);
    mark.leave(&stayer).await.unwrap();
    sleep(KEPT_EMPTY).await;
    assert!(store.read(&mark.key, 0).await.unwrap().entries().is_empty());
}
