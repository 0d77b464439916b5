//! What a guard sees, and that it always has its say.

use crate::support::*;

#[derive(Clone, Deserialize, JsonSchema)]
struct User(String);

#[derive(Clone)]
struct IsAdmin(bool);

async fn guest() -> Result<User> {
    Ok(User("guest".into()))
}

async fn admin() -> Result<User> {
    Ok(User("admin".into()))
}

async fn admins_only(Resolve(User(name)): Resolve<User>) -> Result<Verdict> {
    Ok(if name == "admin" { Verdict::allow() } else { Verdict::deny("Admins only.") })
}

async fn whoami(Resolve(User(name)): Resolve<User>) -> String {
    name
}

async fn freeze(State(world): State<World>) -> Result<Verdict> {
    Ok(match world.rows() {
        0 => Verdict::deny("There is a change freeze."),
        rows => Verdict::ask(Elicit::confirm(format!("Touch {rows} rows?"))),
    })
}

async fn step_then_ask(State(world): State<World>, ctx: Context) -> Result<String> {
    ctx.memo("quote", || async { Ok(5) }).await?;
    ctx.step("reserve", |_| world.act("reserve")).await?;
    let note = ctx.elicit("note", "Note?").await?;
    world.log("ship");
    Ok(note)
}

on_every_store!(
    async fn a_guard_whose_answer_is_final_can_still_deny_and_says_what_had_run(backend: &Backend) {
        let fleet = backend.fleet(|server| server.guard("freeze", freeze).tool(Tool::new("t", step_then_ask)));
        let world = &backend.world;
        for version in BOTH_ERAS {
            world.set_rows(10);
            let note = fleet.client(version).begin("t", none()).await.answer([Answer::yes()]).await;
            world.set_rows(0);
            let denial = note.answer([Answer::accept("ok")]).await.failure();
            assert_has(&denial, &["There is a change freeze.", "`reserve`"]);
            assert_lacks(&denial, &["quote"]);
            assert_eq!(world.take_effects(), ["reserve"]);
        }
    }

    async fn a_guards_final_answer_is_reused_though_its_question_has_changed(backend: &Backend) {
        let fleet = backend.fleet(|server| server.guard("freeze", freeze).tool(Tool::new("t", step_then_ask)));
        let note = fleet.client(MODERN).begin("t", none()).await.answer([Answer::yes()]).await;
        backend.world.set_rows(9);
        assert_eq!(note.answer([Answer::accept("ok")]).await.text(), "ok");
    }

    async fn a_guard_judges_the_servers_value_and_the_handler_gets_the_tools(backend: &Backend) {
        for name in ["user", "acting_user"] {
            let strict = backend.fleet(move |server| {
                let server = server.resolver("user", guest).guard("admins", admins_only);
                server
                    .tool(Tool::new("t", whoami).resolver(name, admin))
                    .tool(Tool::new("unused", || async {}).resolver(name, admin))
            });
            for tool in ["t", "unused"] {
                assert_eq!(strict.client(MODERN).call(tool, none(), []).await.failure(), "Admins only.");
            }
            let open = backend.fleet(move |server| {
                server
                    .resolver("user", admin)
                    .guard("admins", admins_only)
                    .tool(Tool::new("t", whoami).resolver(name, guest))
            });
            assert_eq!(open.client(MODERN).call("t", none(), []).await.text(), "guest");
        }
    }
);

#[tokio::test]
async fn so_do_the_resolvers_that_a_guard_takes() {
    let is_admin = |Resolve(User(name)): Resolve<User>| async move { Ok(IsAdmin(name == "admin")) };
    let guard = |Resolve(IsAdmin(is)): Resolve<IsAdmin>| async move {
        Ok(if is { Verdict::allow() } else { Verdict::deny("Admins only.") })
    };
    let handler = |Resolve(IsAdmin(is)): Resolve<IsAdmin>| async move { is.to_string() };
    let backend = Backend::memory();
    let shared = move |server: ServerBuilder| server.resolver("is_admin", is_admin).guard("admins", guard);
    let strict = backend.fleet(move |server| {
        shared(server).resolver("user", guest).tool(Tool::new("t", handler).resolver("user", admin))
    });
    assert_eq!(strict.client(MODERN).call("t", none(), []).await.failure(), "Admins only.");
    let open = backend.fleet(move |server| {
        shared(server).resolver("user", admin).tool(Tool::new("t", handler).resolver("user", guest))
    });
    assert_eq!(open.client(MODERN).call("t", none(), []).await.text(), "false");
}

#[tokio::test]
async fn a_resolver_and_its_override_ask_under_names_of_their_own() {
    let who = || async { Ok(Elicit::<User>::form("Who?")) };
    let backend = Backend::memory();
    let fleet = backend.fleet(move |server| {
        server.resolver("user", who).guard("admins", admins_only).tool(Tool::new("t", whoami).resolver("user", who))
    });
    let for_the_guard = fleet.client(MODERN).begin("t", none()).await;
    assert_eq!(names(&for_the_guard), ["guard:user"]);
    let for_the_tool = for_the_guard.answer([Answer::accept("admin")]).await;
    assert_eq!(names(&for_the_tool), ["user"]);
    assert_eq!(for_the_tool.answer([Answer::accept("guest")]).await.text(), "guest");
}

#[tokio::test]
async fn a_guard_takes_the_tools_resolver_where_the_server_has_none() {
    let fleet = Fleet::new(1, || {
        Server::builder("test", "1").guard("admins", admins_only).tool(Tool::new("t", whoami).resolver("user", admin))
    });
    assert_eq!(fleet.client(MODERN).call("t", none(), []).await.text(), "admin");
}

#[tokio::test]
async fn a_name_that_guards_no_tool_is_warned_of_at_start() {
    let (traces, world) = (Traces::capture(), World::default());
    let server = world.server().guard("listed", confirm_tools(["delete", "misspelt", "added"])).build().unwrap();
    server.add_tool(Tool::new("added", || async {})).await.unwrap();
    server.start().await.unwrap();
    let text = traces.text();
    let warnings: Vec<_> = text.lines().filter(|line| line.contains("WARN")).collect();
    assert_eq!(warnings.len(), 1, "{text}");
    assert_has(warnings[0], &["misspelt", "listed"]);
}
