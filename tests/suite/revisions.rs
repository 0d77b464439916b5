//! Revisions of one tool, side by side.

use std::time::Duration;

use crate::support::*;

fn revision(name: &'static str) -> Tool {
    let handler = move |State(world): State<World>, ctx: Context| async move {
        ctx.step("hold", |_| world.act(format!("hold {name}"))).await?;
        let question = Elicit::confirm("Go?");
        ctx.ask("approval", if ctx.principal().is_some() { question.reviewed_by(finance(1)) } else { question })
            .await?;
        Ok(format!("revision {name}"))
    };
    let undo = move |State(world): State<World>| async move { world.act(format!("undo {name}")).await };
    let tool = Tool::new("t", handler).description(format!("Revision {name}")).undo("hold", undo);
    if name == "none" { tool } else { tool.revision(name) }
}

fn serving<'a>(backend: &'a Backend, names: &'static [&'static str]) -> Fleet<'a> {
    backend.fleet(|server| names.iter().fold(server.reviews(), |server, name| server.tool(revision(name))))
}

on_every_store!(
    async fn new_calls_get_the_newest_and_waiting_ones_their_own(backend: &Backend) {
        let (old, new) = (serving(backend, &["none"]), serving(backend, &["none", "2", "10"]));
        let (client, ada) = (new.client(MODERN), ada_on(&new, MODERN).with_tasks());
        let asked = old.client(MODERN).begin("t", none()).await;
        let refused = old.client(MODERN).begin("t", json!({"other": 1})).await;
        let task = at_review(&ada_on(&old, MODERN).with_tasks(), "t").await;

        assert_eq!(asked.by(&client).answer([Answer::yes()]).await.text(), "revision none");
        assert_has(refused.by(&client).answer([Answer::no()]).await.failure(), &["were undone"]);
        assert_eq!(backend.world.effects().last().unwrap(), "undo none");
        assert_eq!(inbox_of(&new, 0, "bea").approve(task.review().id()).await.unwrap().note(), None);
        assert_eq!(task.by(&ada).poll().await.follow().await.text(), "revision none");
        assert_eq!(client.call("t", none(), [Answer::yes()]).await.text(), "revision 10");
        let tools = client.list_tools().await.unwrap();
        let listed: Vec<_> = tools.iter().filter(|tool| tool["name"] == "t").map(|tool| &tool["description"]).collect();
        assert_eq!(listed, ["Revision 10"]);
    }
);

#[tokio::test]
async fn a_legacy_call_keeps_its_revision_when_another_is_added_and_none_outlasts_the_tool() {
    let backend = Backend::memory();
    let fleet = serving(&backend, &["1"]);
    let [legacy, modern] = [LEGACY, MODERN].map(|version| fleet.client(version).on(0));
    let (asked, waiting) = (legacy.begin("t", none()).await, modern.begin("t", table()).await);
    fleet.server(0).add_tool(revision("2")).await.unwrap();
    assert_eq!(asked.answer([Answer::yes()]).await.text(), "revision 1");
    assert!(fleet.server(0).remove_tool("t").await);
    assert_has(waiting.answer([Answer::yes()]).await.failure(), &["Unknown tool"]);
}

#[tokio::test]
async fn a_scope_that_the_newest_revision_adds_holds_for_a_waiting_call() {
    let backend = Backend::memory();
    let fleet = serving(&backend, &["1"]);
    let asked = fleet.client(MODERN).on(0).begin("t", none()).await;
    fleet.server(0).add_tool(revision("2").scope("admin")).await.unwrap();
    assert_has(asked.answer([Answer::yes()]).await.fault().unwrap().to_string(), &["403", "`admin`"]);
}

#[tokio::test(start_paused = true)]
async fn a_sleeping_task_wakes_in_its_own_revision() {
    let tool = |name: &'static str| {
        let handler = move |State(world): State<World>, ctx: Context| async move {
            ctx.sleep("nap", Duration::from_secs(60)).await.map(|()| world.log(name))
        };
        Tool::new("t", handler).task().revision(name)
    };
    let world = World::default();
    let fleet = Fleet::new(1, || world.server().tool(tool("a")));
    fleet.client(MODERN).with_tasks().begin("t", none()).await;
    fleet.server(0).add_tool(tool("b")).await.unwrap();
    tokio::time::sleep(Duration::from_secs(62)).await;
    assert_eq!(world.effects(), ["a"]);
}

#[tokio::test]
async fn reviewers_are_told_if_the_calls_revision_has_gone() {
    let backend = Backend::memory();
    let (old, new) = (serving(&backend, &["1"]), serving(&backend, &["2"]));
    at_review(&ada_on(&old, MODERN).with_tasks(), "t").await;
    assert_has(open_reviews(&inbox_of(&new, 0, "bea")).await[0].note().unwrap(), &["revision", "will run nothing"]);
}

#[test]
fn build_rejects_revisions_that_are_the_same_or_plainly_out_of_order() {
    for (names, why) in [(["1", "1"], "twice"), (["10", "9"], "oldest first"), (["v2", "none"], "oldest first")] {
        let server = names.into_iter().fold(World::default().server(), |server, name| server.tool(revision(name)));
        assert_has(server.build().unwrap_err().to_string(), &[why]);
    }
}
