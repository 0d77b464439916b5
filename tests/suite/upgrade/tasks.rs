//! Stories of tasks.

use super::{
    reviews::{approve, open_review},
    *,
};

/// Gives the task of `migrate`, once it has run its first step and asks.
async fn asking(replica: &Replica, name: &str) -> Round {
    let task = approved(replica, "migrate", id(name)).await.follow().await;
    assert_eq!(names(&task), ["size"]);
    task
}

/// Finds a task by its id alone, and follows it.
pub async fn found(task: &Round, replica: &Replica) -> Round {
    replica.client().task(task.task_id().unwrap()).await.follow().await
}

pub async fn an_asking_task_is_answered(before: Before<'_>) {
    let task = asking(before.old, "asking").await;
    let (site, new) = before.upgrade().await;
    assert_eq!(task.by(&new.client()).finish([Answer::accept(3)]).await.text(), "migrated 3");
    assert_eq!(steps(&site.effects("asking")), ["copy", "switch"]);
}

pub async fn a_finished_task_gives_its_result(before: Before<'_>) {
    let task = approved(before.old, "export", id("exported")).await;
    assert_eq!(task.follow().await.text(), "exported");
    let (site, new) = before.upgrade().await;
    assert_eq!(found(&task, new).await.text(), "exported");
    assert_eq!(site.effects("exported"), ["begin", "done"]);
}

pub async fn a_cancelled_task_stays_cancelled(before: Before<'_>) {
    let task = approved(before.old, "export", slow("cancelled", Duration::from_hours(1))).await;
    before.site.has_effects("cancelled", 1).await;
    assert_eq!(task.cancel_task().await.status(), Some("cancelled"));
    let (site, new) = before.upgrade().await;
    assert_eq!(found(&task, new).await.status(), Some("cancelled"));
    assert_eq!(site.effects("cancelled"), ["begin", "stopped"]);
}

pub async fn a_killed_task_has_an_unknown_outcome(before: Before<'_>) {
    let task = before.interrupt_task("export", "killed").await;
    let (site, new) = before.upgrade().await;
    assert_has(found(&task, new).await.failure(), &["outcome is unknown"]);
    assert_eq!(site.effects("killed"), ["begin"]);
}

pub async fn a_killed_resumable_task_is_taken_over(before: Before<'_>) {
    let task = before.interrupt_task("migrate", "resumed").await;
    let (site, new) = before.upgrade().await;
    assert_eq!(found(&task, new).await.finish([Answer::accept(3)]).await.text(), "migrated 3");
    assert_eq!(steps(&site.effects("resumed")), ["copy", "copy", "switch"]);
}

pub async fn an_unattended_task_goes_on_with_no_client(before: Before<'_>) {
    let task = approved(before.old, "refund", id("unattended")).await;
    let review = open_review(before.old, "unattended").await;
    let (site, new) = before.upgrade().await;
    approve(new, "bea", &review).await;
    site.has_effects("unattended", 1).await;
    assert_eq!(found(&task, new).await.text(), "refunded");
    assert_eq!(site.effects("unattended"), ["refunded"]);
}

pub async fn a_repeat_joins_its_task(before: Before<'_>) {
    let task = asking(before.old, "joined").await;
    let (site, new) = before.upgrade().await;
    let repeat = new.client().begin("migrate", id("joined")).await;
    assert_eq!(repeat.task_id(), task.task_id());
    assert_has(repeat.finish([Answer::accept(3)]).await.text(), &["migrated 3"]);
    assert_eq!(steps(&site.effects("joined")), ["copy", "switch"]);
}
