//! Resolvers and questions across rounds: when an answer counts, and when it is final.

use std::sync::Arc;

use crate::support::*;

#[derive(Clone)]
struct User;

#[derive(Clone, Deserialize, JsonSchema)]
struct Left(String);

#[derive(Clone, Deserialize, JsonSchema)]
struct Right(String);

/// Not `Clone`, and holds the context.
struct Connection(World, #[expect(dead_code)] Context);

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.log("closed");
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Plan {
    rows: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct SecondOpinion;

async fn user(State(world): State<World>) -> Result<User> {
    world.log("user");
    if world.rows() == 403 { Err(Error::new("Access revoked.")) } else { Ok(User) }
}

async fn logged_approval(_: Resolve<User>, State(world): State<World>) -> Result<Elicit<Confirmed>> {
    world.log("approval");
    approval(State(world)).await
}

async fn step_then_ask(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> Result<String> {
    ctx.step("halve", |_| async {
        world.set_rows(world.rows() / 2);
        Ok(())
    })
    .await?;
    ctx.elicit("note", "Note?").await
}

async fn ask_twice(_: Resolve<Confirmed>, ctx: Context) -> Result<String> {
    ctx.memo("not a step", || async { Ok(()) }).await?;
    let optional = ctx.elicit_outcome::<String>("optional", "Optional?").await?;
    let (note, _): (String, String) = (ctx.elicit("note", "Note?").await?, ctx.elicit("last", "Last?").await?);
    Ok(format!("{optional:?} {note}"))
}

on_every_store!(
    async fn a_resolver_runs_once_a_round_and_its_value_ends_with_the_round(backend: &Backend) {
        let connect =
            |_: Resolve<User>, State(world): State<World>, ctx: Context| async { Ok(Arc::new(Connection(world, ctx))) };
        let handler = |_: Resolve<Arc<Connection>>, _: Resolve<User>, _: Resolve<Confirmed>| async { "ran" };
        let fleet = backend.with_tool(move || {
            Tool::new("t", handler)
                .resolver("user", user)
                .resolver("connection", connect)
                .resolver("approval", logged_approval)
        });
        for version in BOTH_ERAS {
            assert_eq!(fleet.client(version).call("t", none(), [Answer::yes()]).await.text(), "ran");
            assert_eq!(backend.world.take_effects(), ["user", "approval", "closed"].repeat(2));
        }
    }

    async fn independent_resolvers_run_together_and_share_a_round(backend: &Backend) {
        // Each waits for the other, so running them in turn would hang.
        let barrier = Arc::new(tokio::sync::Barrier::new(2));
        let fleet = backend.fleet(|server| {
            type Barrier = Arc<tokio::sync::Barrier>;
            let left = |State(both): State<Barrier>| async move {
                both.wait().await;
                Ok(Elicit::<Left>::form("Left?"))
            };
            let right = |State(both): State<Barrier>| async move {
                both.wait().await;
                Ok(Elicit::<Right>::form("Right?"))
            };
            let pair = |Resolve(Left(left)): Resolve<Left>, Resolve(Right(right)): Resolve<Right>| async move {
                left + &right
            };
            server.state(barrier.clone()).tool(Tool::new("pair", pair).resolver("left", left).resolver("right", right))
        });
        let both = fleet.client(MODERN).begin("pair", none()).await;
        assert_eq!(names(&both), ["left", "right"]);
        let rest = both.answer([Answer::accept("a"), Answer::silent()]).await;
        assert_eq!(names(&rest), ["right"]);
        assert_eq!(rest.answer([Answer::accept("b")]).await.text(), "ab");
        assert_eq!(both.answer([Answer::accept("x"), Answer::accept("y")]).await.questions(), rest.questions());
        assert_eq!(
            fleet.client(LEGACY).call("pair", none(), [Answer::accept("a"), Answer::accept("b")]).await.text(),
            "ab"
        );
    }

    async fn a_refusal_stands_when_its_question_has_changed_or_would_not_be_asked(backend: &Backend) {
        let inline = |State(world): State<World>, ctx: Context| async move {
            if world.rows() > 0 {
                ctx.confirm("approval", format!("Delete {}?", world.rows())).await.ok();
            }
            world.log("delete");
        };
        let fleet = backend.with_tool(move || Tool::new("inline", inline));
        for (version, tool, rows) in
            [(MODERN, "delete", 0), (MODERN, "inline", 0), (LEGACY, "inline", 7), (LEGACY, "delete", 7)]
        {
            backend.world.set_rows(10);
            let asked = fleet.client(version).begin(tool, table()).await;
            backend.world.set_rows(rows);
            assert_has(asked.answer([Answer::no()]).await.failure(), &["declined"]);
        }
        assert_eq!(backend.world.effects(), NOTHING);
    }

    async fn a_changed_question_is_asked_again_until_it_has_changed_too_often(backend: &Backend) {
        let (fleet, world) = (backend.fleet(|server| server), &backend.world);
        for version in BOTH_ERAS {
            world.set_rows(10);
            let mut round = fleet.client(version).begin("delete", table()).await;
            for rows in 11..=13 {
                world.set_rows(rows);
                round = round.answer([Answer::yes()]).await;
                assert!(round.question().message().starts_with(&format!("Delete {rows} rows?\n\nThings have changed")));
            }
            world.set_rows(14);
            assert_has(round.answer([Answer::yes()]).await.failure(), &["`approval`", "changed"]);
        }
        assert_eq!(world.effects(), NOTHING);
    }

    async fn a_question_can_allow_no_change(backend: &Backend) {
        let strict = |world: State<World>| async { Ok(approval(world).await?.max_changes(0)) };
        let fleet =
            backend.with_tool(move || Tool::new("t", |_: Resolve<Confirmed>| async {}).resolver("strict", strict));
        let asked = fleet.client(MODERN).begin("t", none()).await;
        backend.world.set_rows(11);
        assert_has(asked.answer([Answer::yes()]).await.failure(), &["`strict`", "changed"]);
    }

    async fn a_change_drops_later_accepts_and_keeps_later_refusals(backend: &Backend) {
        let fleet = backend.with_tool(|| Tool::new("t", ask_twice));
        let mut round = fleet.client(MODERN).begin("t", none()).await;
        for answer in [Answer::yes(), Answer::decline(), Answer::accept("stale")] {
            round = round.answer([answer]).await;
        }
        backend.world.set_rows(5000);
        round = round.answer([Answer::accept("stale")]).await;
        assert_eq!(names(&round), ["approval"]);
        let answers = [Answer::yes(), Answer::accept("fresh"), Answer::accept("fresh")];
        assert_eq!(round.finish(answers).await.text(), "Declined fresh");
    }

    async fn facts_pin_an_answer_in_place_of_the_wording(backend: &Backend) {
        let plan = |State(world): State<World>| async move {
            world.log("asked");
            Ok(Elicit::confirm_facts(format!("Delete? ({})", world.effects().len()), Plan { rows: world.rows() }))
        };
        let handler = |Resolve(approved): Resolve<Confirmed<Plan>>| async move { approved.facts().rows.to_string() };
        let fleet = backend.with_tool(move || Tool::new("t", handler).resolver("plan", plan));
        let asked = fleet.client(MODERN).begin("t", none()).await;
        backend.world.set_rows(5000);
        assert_eq!(asked.finish([Answer::yes(), Answer::yes()]).await.text(), "5000");
    }

    async fn a_marker_type_gives_a_second_confirmation_and_pins_nothing(backend: &Backend) {
        let second = |State(world): State<World>| async move {
            Ok(Elicit::confirm_facts(format!("All {}?", world.rows()), SecondOpinion))
        };
        let handler = |_: Resolve<Confirmed>, _: Resolve<Confirmed<SecondOpinion>>| async { "ran" };
        let fleet = backend.with_tool(move || Tool::new("t", handler).resolver("second", second));
        let asked = fleet.client(MODERN).begin("t", none()).await;
        backend.world.set_rows(11);
        let again = asked.answer([Answer::yes(), Answer::yes()]).await;
        assert_eq!(names(&again), ["approval", "second"]);
        assert_has(again.answer([Answer::yes(), Answer::no()]).await.failure(), &["`second`"]);
    }

    async fn a_step_makes_an_answer_final_and_the_resolvers_dependencies_still_run(backend: &Backend) {
        let fleet = backend
            .with_tool(|| Tool::new("t", step_then_ask).resolver("user", user).resolver("approval", logged_approval));
        for version in BOTH_ERAS {
            assert_eq!(
                fleet.client(version).call("t", none(), [Answer::yes(), Answer::accept("ok")]).await.text(),
                "ok"
            );
            assert_eq!(backend.world.take_effects(), ["user", "approval", "user", "approval", "user"]);
        }
        let note = fleet.client(MODERN).begin("t", none()).await.answer([Answer::yes()]).await;
        backend.world.set_rows(403);
        assert_eq!(note.answer([Answer::accept("ok")]).await.failure(), "Access revoked.");
    }

    async fn a_suspension_cannot_be_swallowed(backend: &Backend) {
        let handler = |State(world): State<World>, ctx: Context| async move {
            ctx.confirm("approval", "Sure?").await.ok();
            world.log("went on");
        };
        let fleet = backend.with_tool(move || Tool::new("t", handler));
        assert!(fleet.client(MODERN).begin("t", none()).await.is_waiting());
        assert_eq!(fleet.client(MODERN).with_capabilities([]).begin("t", none()).await.error_code(), Some(-32021));
        assert_eq!(backend.world.effects(), NOTHING);
    }

    async fn asking_inside_a_resolver_step_or_memo_is_an_error_and_no_deadlock(backend: &Backend) {
        let fleet = backend.fleet(|server| {
            let asking = |ctx: Context| async move { ctx.elicit::<Left>("inner", "?").await };
            server
                .tool(Tool::new("resolver", |_: Resolve<Left>| async {}).resolver("left", asking))
                .tool(Tool::new("step", |ctx: Context| async move {
                    ctx.step("s", |_| ctx.elicit::<String>("inner", "?")).await
                }))
                .tool(Tool::new("memo", |ctx: Context| async move {
                    ctx.memo("m", || ctx.elicit::<String>("inner", "?")).await
                }))
        });
        for tool in ["resolver", "step", "memo"] {
            assert_has(
                fleet.client(MODERN).begin(tool, none()).await.failure(),
                &["`inner`", "inside a resolver, step or memo"],
            );
        }
    }

    async fn a_question_that_is_dropped_is_not_asked(backend: &Backend) {
        let handler = |ctx: Context| async move {
            tokio::select! {
                biased;
                _ = ctx.confirm("needless", "Sure?") => {}
                () = async {} => {}
            }
            tokio::task::yield_now().await;
            "never asked"
        };
        let fleet = backend.with_tool(move || Tool::new("t", handler));
        assert_eq!(fleet.client(MODERN).call("t", none(), []).await.text(), "never asked");
    }

    async fn an_outcome_hands_the_handler_every_case(backend: &Backend) {
        let by_resolver = |outcome: Outcome<Confirmed>| async move { format!("{:?}", outcome.map(drop)) };
        let inline = |ctx: Context| async move {
            Ok(format!("{:?}", ctx.confirm_outcome("approval", "Sure?").await?.map(drop)))
        };
        let fleet = backend
            .fleet(move |server| server.tool(Tool::new("resolver", by_resolver)).tool(Tool::new("inline", inline)));
        for tool in ["resolver", "inline"] {
            for (answers, expected) in [
                (vec![Answer::yes()], "Accepted(())"),
                (vec![Answer::no()], "Declined"),
                (vec![Answer::decline()], "Declined"),
                (vec![Answer::cancel()], "Cancelled"),
                (vec![Answer::silent()], "TimedOut"),
                (vec![Answer::fail("no UI")], "ClientError(\"no UI\")"),
                (vec![Answer::accept(none()); 4], "Invalid(\"`confirm` is required\")"),
            ] {
                assert_eq!(fleet.client(LEGACY).call(tool, none(), answers).await.text(), expected);
            }
            assert_eq!(fleet.client(MODERN).with_capabilities([]).call(tool, none(), []).await.text(), "Unsupported");
        }
    }
);
