//! A story takes one call through an upgrade: it sets the call up on the old release, waits in [`Before::upgrade`],
//! and goes on with the new one. Many stories share one site and one upgrade, which so meets all of their states at
//! once.

use std::panic::AssertUnwindSafe;

use futures::{
    FutureExt,
    future::{LocalBoxFuture, join_all},
};
use tokio::sync::{SetOnce, mpsc};

use super::*;

/// Long enough to kill a replica in, and short enough to wait for after a takeover.
pub const TIME_TO_KILL: Duration = Duration::from_secs(3);

pub type Story = for<'a> fn(Before<'a>) -> LocalBoxFuture<'a, ()>;

pub struct Before<'a> {
    pub site: &'a Site,
    pub old: &'a Replica,
    new: &'a SetOnce<Replica>,
    /// The upgrade begins when every story has dropped this, be it in a panic.
    hold: mpsc::Sender<()>,
}

impl<'a> Before<'a> {
    pub async fn upgrade(self) -> (&'a Site, &'a Replica) {
        drop(self.hold);
        (self.site, self.new.wait().await)
    }

    /// Approves a call on an old replica of its own, and kills that once the call has had this many effects. Gives the
    /// round that asked.
    pub async fn interrupt(&self, user: &str, tool: &str, id: &str, effects: usize) -> Round {
        let doomed = self.site.start(Release::Old).await;
        let asked = doomed.client_of(user, MODERN).begin(tool, slow(id, TIME_TO_KILL)).await;
        let running = in_background(&asked, Answer::yes());
        self.kill_after(doomed, id, effects).await;
        assert!(running.await.unwrap().fault().is_some());
        asked
    }

    /// The same for a task, which it gives.
    pub async fn interrupt_task(&self, tool: &str, id: &str) -> Round {
        let doomed = self.site.start(Release::Old).await;
        let task = approved(&doomed, tool, slow(id, TIME_TO_KILL)).await;
        self.kill_after(doomed, id, 1).await;
        task
    }

    async fn kill_after(&self, doomed: Replica, id: &str, effects: usize) {
        self.site.has_effects(id, effects).await;
        drop(doomed);
        assert_eq!(self.site.effects(id).len(), effects, "the kill came too late");
    }
}

pub async fn tell(site: Site, stories: &[(&str, Story)]) {
    let (old, new) = (site.start(Release::Old).await, SetOnce::new());
    let (hold, mut holds) = mpsc::channel(1);
    let told = join_all(stories.iter().map(|(name, story)| {
        let telling = story(Before { site: &site, old: &old, new: &new, hold: hold.clone() });
        AssertUnwindSafe(before_long(telling)).catch_unwind().map(move |ending| ending.is_err().then_some(*name))
    }));
    drop(hold);
    let upgrading = async {
        holds.recv().await;
        old.kill();
        // The testbed puts its own address in a URL question, so its successor must have the same one.
        assert!(new.set(site.launch(Release::New, old.port, &[]).serving().await).is_ok());
    };
    let failed: Vec<_> = tokio::join!(told, upgrading).0.into_iter().flatten().collect();
    assert!(failed.is_empty(), "these stories failed: {failed:#?}");
}
