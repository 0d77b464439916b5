//! A resource that a handler reads is part of the handler's round.

use crate::support::*;

async fn metered(Args(report): Args<Table>, State(world): State<World>, ctx: Context) -> Result<String> {
    ctx.step("meter", |step| world.act(format!("{} {}", report.table, step.key()))).await?;
    Ok(report.table)
}

fn with_report(server: ServerBuilder) -> ServerBuilder {
    server.resource(Resource::template("report://{table}", "report", metered))
}

on_every_store!(
    async fn its_step_runs_once_for_each_read_under_a_key_of_its_own(backend: &Backend) {
        let handler = |State(world): State<World>, ctx: Context| async move {
            ctx.step("meter", |step| world.act(format!("own {}", step.key()))).await?;
            ctx.memo("inside", || async { ctx.read_resource("report://a").await.map(drop) }).await?;
            for uri in ["report://a", "report://b", "report://a"] {
                ctx.read_resource(uri).await?;
            }
            ctx.confirm("first", "Go?").await?;
            ctx.read_resource("report://a").await?;
            ctx.confirm("second", "Sure?").await.map(drop)
        };
        let fleet = backend.fleet(move |server| with_report(server).tool(Tool::new("t", handler)));
        for version in BOTH_ERAS {
            assert!(fleet.client(version).call("t", none(), [Answer::yes(), Answer::yes()]).await.is_success());
            let effects = backend.world.take_effects();
            let (tables, keys): (Vec<_>, std::collections::BTreeSet<_>) =
                effects.iter().map(|effect| effect.split_once(' ').unwrap()).unzip();
            assert_eq!((&tables[..], keys.len()), (&["own", "a", "a", "b", "a", "a"][..], 6));
        }
    }

    async fn a_completion_can_read_one_that_has_steps(backend: &Backend) {
        let fleet = backend.fleet(|server| {
            let suggest = |_, ctx: Context| async move {
                Ok(vec![ctx.read_resource("report://a").await?[0].as_text().unwrap().to_owned()])
            };
            with_report(server).prompt(Prompt::new("p", |_: Args<Table>| async { "" }).complete("table", suggest))
        });
        let request = json!({"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": "table", "value": ""}});
        let completed = fleet.client(MODERN).request("completion/complete", request).await;
        assert_eq!(completed.result().unwrap()["completion"]["values"], json!(["a"]));
    }
);

#[tokio::test]
async fn its_question_fails_the_read_and_neither_goes_on_nor_ends_the_call() {
    let careless = |State(world): State<World>, ctx: Context| async move {
        ctx.confirm("approval", "Sure?").await.ok();
        world.log("went on");
        ""
    };
    let handler = |ctx: Context| async move { ctx.read_resource("x://asks").await.unwrap_err().to_string() };
    let backend = Backend::memory();
    let fleet = backend.fleet(move |server| {
        server.resource(Resource::new("x://asks", "asks", careless)).tool(Tool::new("t", handler))
    });
    assert_has(fleet.client(MODERN).call("t", none(), []).await.text(), &["`approval`", "cannot ask"]);
    assert_eq!(backend.world.effects(), NOTHING);
}
