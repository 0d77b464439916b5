//! The settings in docs/proxy/, as they stand there. interop/ runs the recipes that need real servers.

use super::*;

const PAGES: &str = concat!(
    include_str!("../../../docs/proxy/start.md"),
    include_str!("../../../docs/proxy/recipes.md"),
    include_str!("../../../docs/proxy/sign-in.md")
);

fn settings_under(heading: &str) -> &'static str {
    let section = PAGES.split_once(heading).unwrap().1;
    section.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0
}

#[tokio::test]
async fn those_for_a_laptop_load_and_do_what_they_say() {
    let with_path = |name| json!({"name": name, "inputSchema": {"properties": {"path": {}}}});
    let server = shelf(LEGACY).listing(json!([
        with_path("write_file"),
        with_path("edit_file"),
        tool("move_file"),
        tool("create_directory")
    ]));
    let setup = Arc::new(Setup::new(settings_under("## Add rules")));
    setup.script("npx", &server.command().await);
    let home = setup.path("home").display().to_string();
    fs::create_dir_all(setup.path("home/notes/drafts")).unwrap();
    let used = setup.clone();
    let (connector, written) = on_stdio(move || {
        let mut command = used.command();
        command
            .env("HOME", used.path("home"))
            .env("PATH", format!("{}:{}", used.path("").display(), std::env::var("PATH").unwrap()));
        command
    });
    let client = connector.capabilities([Capability::Form]).connect().await.unwrap();
    success(&call(&client, "create_directory").await);
    assert_has(failure(&call(&client, "move_file").await), &["deny"]);
    success(&client.call("write_file", json!({"path": format!("{home}/notes/drafts/a.md")})).await.unwrap());
    success(
        &answer(
            &client.call("write_file", json!({"path": format!("{home}/notes/drafts/../a.md")})).await.unwrap(),
            "yes",
        )
        .await,
    );
    assert_has(setup.read("audit.jsonl"), &["approved"]);
    assert_lacks(written.errors.lock(), &["warning"]);
}

#[tokio::test]
async fn those_for_a_fleet_load_and_do_what_they_say() {
    let refund = json!({"name": "refund", "inputSchema": {"properties": {"cents": {}}}});
    let (redis, hook) = (Redis::start(&[]).await, Scripted::modern());
    let server = shelf(MODERN).listing(json!([refund, tool("drop_table"), tool("export_all")]));
    let (upstream, hook_url) = (server.url().await, hook.url().await);
    // The tests listen on loopback alone.
    let settings = settings_under("## Run it for a team").strip_prefix("listen = \"0.0.0.0:8000\"").unwrap();
    let proxy = Proxy::start_with(settings, |command| {
        command.envs([
            ("REDIS_URL", redis.url()),
            ("STORE_KEY", "ab".repeat(32)),
            ("AUDIT_KEY", "cd".repeat(32)),
            ("DB_URL", upstream),
            ("SLACK_WEBHOOK_URL", hook_url),
        ]);
        command.envs([("DB_TOKEN", "db"), ("ADA_TOKEN", "ada"), ("BEA_CONSOLE_TOKEN", "bea-web")]);
        command.envs([("CAL_CONSOLE_TOKEN", "cal-web")]);
    })
    .await;
    let ada = signed_in(proxy.connector(MODERN), "ada").tasks().connect().await.unwrap();
    success(&answer(&ada.call("refund", json!({"cents": 100})).await.unwrap(), "yes").await);
    assert_eq!(server.heard("tools/call")[0].header("authorization"), Some("Bearer db"));
    assert!(call(&ada, "export_all").await.task_id().is_some());
    let task = call(&ada, "drop_table").await;
    hook.hears("response").await;
    assert_eq!([proxy.vote("bea-web", "approve").await, proxy.vote("cal-web", "approve").await], [200, 200]);
    success(&finish(task).await);
    assert_lacks(proxy.said(), &["line "]);
}

#[tokio::test]
async fn those_for_signing_in_load() {
    let block = settings_under("## Tokens");
    let setup = Setup::new(format!("operators = 'dba'\n{}{block}", at_url(&shelf(LEGACY)).await));
    let mut command = setup.command();
    let names = ["BEA_TOKEN", "BEA_CONSOLE_TOKEN"];
    command.arg("--explain").envs(names.map(|name| (name, name)));
    let (status, _, errors) = run(command).await;
    assert_eq!((status, &*errors), (0, ""));
}
