//! `call` and `check` on mrtr's tasks.

use std::time::Duration;

use test_servers::{
    scripted::{Scripted, status},
    until,
};

use super::*;

const VERSIONS: [&str; 2] = ["2026-07-28", "2025-11-25"];

async fn migrate(mrtr::State(file): mrtr::State<PathBuf>, ctx: Context) -> Result<String> {
    ctx.confirm("approval", "Migrate?").await?;
    let size: u8 = ctx.elicit("size", "Which size?").await?;
    log(&file);
    Ok(format!("migrated {size}"))
}

/// Logs when it begins, and again when it is cancelled.
async fn watch(mrtr::State(file): mrtr::State<PathBuf>, ctx: Context) -> Result<String> {
    ctx.report_progress(1.0, None, Some("copying")).await;
    log(&file);
    ctx.cancelled().await;
    log(&file);
    Err(Error::new("Stopped."))
}

async fn tasks(world: &World) -> String {
    let server = Server::builder("test", "1").state(world.file()).task_wait(Duration::from_secs(50));
    World::serve_mrtr(server.tool(Tool::new("migrate", migrate).task()).tool(Tool::new("watch", watch).task())).await
}

#[tokio::test]
async fn call_follows_a_task_in_either_way_and_answers_its_questions() {
    let world = World::new();
    let target = tasks(&world).await;
    for version in VERSIONS {
        let ran = world
            .run(&format!("call {target} migrate --set confirm=yes --set value=4 --protocol {version} --trace"))
            .await;
        assert_eq!((ran.status, ran.out.as_str()), (0, "migrated 4\n"), "{}", ran.err);
        assert_eq!(ran.err.contains("tasks/update"), version == VERSIONS[0]);
    }
    assert_eq!(world.effects(), 2);
}

#[tokio::test]
async fn a_task_whose_question_nothing_answers_can_be_gone_on_with() {
    for version in VERSIONS {
        let world = World::new();
        let call = format!("call {} --protocol {version}", tasks(&world).await);
        let left = world.run(&format!("{call} migrate --set confirm=yes")).await;
        left.is(2, "The task is not cancelled");
        let id = left.err.rsplit("task_id=").next().unwrap().split(' ').next().unwrap();
        world.run(&format!("{call} wait_for_task task_id={id} --set value=5")).await.is(0, "migrated 5");
    }
}

#[tokio::test]
async fn ctrl_c_cancels_a_running_task_whose_status_is_shown() {
    for version in VERSIONS {
        let world = World::new();
        let running = world.start(&format!("call {} watch --protocol {version} 2>said", tasks(&world).await));
        let said = || std::fs::read_to_string(world.folder.path().join("said")).unwrap_or_default();
        until(async || said().contains("copying") && said().contains("Ctrl-C cancels it") && world.effects() == 1)
            .await;
        send("INT", &running);
        assert_eq!((Ran::of(running).await.status, world.effects()), (130, 2), "{}", said());
        assert!(said().contains("cancelled") && !said().contains("wait_for_task"), "{}", said());
    }
}

#[tokio::test]
async fn ctrl_c_at_a_tasks_prompt_cancels_it_too() {
    for version in VERSIONS {
        let world = World::new();
        let call = format!("call {} migrate --set confirm=yes --protocol {version}", tasks(&world).await);
        let screen = world.in_terminal(&call, &[("Which size?", ""), (": ", "\x03")]).await;
        assert!(screen.contains("was cancelled") && screen.contains("status 130"), "{screen}");
        assert_eq!(world.effects(), 0);
    }
}

#[tokio::test]
async fn a_poll_that_fails_is_tried_again_and_the_call_is_not() {
    let server = Scripted::modern()
        .on("tools/call", |heard| {
            vec![heard.result(json!({"resultType": "task", "taskId": "job", "status": "working"}))]
        })
        .on("tasks/get", |heard| match heard.earlier {
            0 => status(502, &[], "Bad Gateway"),
            1 => vec![heard.error(-32603, Value::Null)],
            _ => vec![
                heard.result(json!({"status": "completed", "result": {"content": [{"type": "text", "text": "done"}]}})),
            ],
        });
    World::new().run(&format!("call --url {} t", server.url().await)).await.is(0, "done");
    assert_eq!(server.heard("tools/call").len(), 1);
}

#[tokio::test]
async fn check_follows_a_task() {
    let world = World::new();
    let check =
        format!("check {} migrate --set value=4 --count 'wc -l log' --yes --strict --json", tasks(&world).await);
    let ran = world.run(&check).await;
    assert_eq!((ran.status, ran.cases("skipped")), (0, vec!["changed-arguments".into()]), "{}", ran.out);
}

#[tokio::test]
async fn check_leaves_no_task_for_its_next_case_to_join() {
    let world = World::new();
    let ran = world.run(&format!("check {} migrate --count 'wc -l log' --yes --json", tasks(&world).await)).await;
    assert!(ran.cases("skipped").contains(&"accept".into()) && !ran.out.contains("joined"), "{}", ran.out);
    assert!(ran.cases("pass").contains(&"no".into()) && ran.cases("unknown").is_empty(), "{}", ran.out);
}
