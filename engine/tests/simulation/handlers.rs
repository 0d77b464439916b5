//! The server: a guard, resolvers and one handler, which follow the scripts through the public API.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use mrtr::{
    Args, Completed, Confirmed, Context, Elicit, Error, Outcome, Resolve, Resource, Result, Server, ServerBuilder,
    State, Tool, Verdict,
};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    World,
    clients::PRINCIPALS,
    faults::Process,
    record::{Basis, Effect, Ground, Run, Tick},
    scripts::{Move, Question, Resolver, Script},
};

/// The fact under this name denies the call while it is 0.
pub const PERMIT: &str = "permit";
pub const GUARD: &str = "guard";
pub const PLAN: &str = "plan";

#[derive(Clone)]
struct User(String);

/// One request's view of the world.
#[derive(Clone)]
struct Scene {
    world: Arc<World>,
    process: Arc<Process>,
    tool: usize,
    call: usize,
    request: Tick,
    /// The plan's fact when the round began.
    plan: u8,
}

impl Scene {
    fn script(&self) -> &Script {
        &self.world.scripts[self.tool]
    }

    fn fact(&self, question: &str) -> u8 {
        self.world.record.lock().fact(self.tool, question)
    }

    fn message(&self, question: &str, fact: u8) -> String {
        format!("{question} {fact} {}", self.call)
    }

    async fn act(&self, name: &str, key: Option<&str>, basis: &Basis) -> Result<()> {
        self.process.live_on().await;
        {
            let mut record = self.world.record.lock();
            let (call, tick, is_hurried) = (self.call, record.tick(), name.starts_with("hurried"));
            let key = key.map(Into::into);
            record.effects.push(Effect {
                call,
                request: self.request,
                tick,
                name: name.into(),
                key,
                is_hurried,
                at: Instant::now(),
                basis: basis.clone(),
            });
        }
        let ms = self.world.roll(|random| random.choice([0, 0, 30, 700, 4000]).unwrap());
        tokio::time::sleep(Duration::from_millis(ms)).await;
        self.process.live_on().await;
        Ok(())
    }

    fn reach_a_step(&self, basis: &Basis) {
        let mut record = self.world.record.lock();
        let reached = (self.call, record.tick(), basis.given.iter().map(|(ground, _)| ground.clone()).collect());
        record.steps_reached.push(reached);
    }

    async fn step(&self, ctx: &Context, name: String, basis: &Basis) -> Result<()> {
        self.reach_a_step(basis);
        ctx.step(&name, |step| self.act(&name, Some(step.key()), basis)).await
    }

    /// The answer, with the fact that was read for its question. `None` after a refusal.
    async fn ask(&self, ctx: &Context, name: String, question: Question) -> Result<Option<(Ground, u8)>> {
        let fact = if question.varies { self.fact(&name) } else { 1 };
        let message = self.message(&name, fact);
        let ground = if question.is_page {
            let page = Elicit::<Completed<Value>>::url(message, |id| format!("https://example.com/{id}"));
            let completed = outcome(ctx, &name, page, question.optional).await?;
            completed.map(|Completed(value)| (value["fact"].as_u64().unwrap() as u8, value["sender"].as_u64()))
        } else {
            let confirmed = outcome(ctx, &name, Elicit::confirm_facts(message, fact), question.optional).await?;
            confirmed.map(|confirmed| (confirmed.into_facts(), None))
        };
        let ground = ground.accepted().map(|(fact, completion)| Ground {
            question: name,
            fact,
            completion: completion.map(|index| index as usize),
        });
        Ok(ground.map(|ground| (ground, fact)))
    }
}

async fn outcome<T: mrtr::Answerable>(ctx: &Context, name: &str, ask: Elicit<T>, optional: bool) -> Result<Outcome<T>> {
    if optional { ctx.ask_outcome(name, ask).await } else { ctx.ask(name, ask).await.map(Outcome::Accepted) }
}

async fn scene(State(process): State<Arc<Process>>, ctx: Context) -> Result<Scene> {
    let (world, tool) = (process.world(), ctx.meta()["tool"].as_u64().unwrap() as usize);
    let call = world.record.lock().call_with(ctx.call_id().unwrap(), tool);
    let plan = world.record.lock().fact(tool, PLAN);
    Ok(Scene { world, process, tool, call, request: ctx.request_id().as_u64().unwrap() as Tick, plan })
}

async fn user(ctx: Context) -> Result<User> {
    Ok(User(ctx.principal().unwrap().user().into()))
}

async fn guard(Resolve(scene): Resolve<Scene>, Resolve(User(user)): Resolve<User>) -> Result<Verdict> {
    let allowed = scene.fact(PERMIT) > 0 && (!scene.script().admins_only || user == PRINCIPALS[0]);
    scene.world.record.lock().runs.push(Run {
        call: scene.call,
        request: scene.request,
        allowed,
        started_handler: false,
    });
    Ok(match allowed {
        false => Verdict::deny("Denied."),
        true if scene.script().guard_asks => Verdict::ask(Elicit::confirm(scene.message(GUARD, scene.fact(GUARD)))),
        true => Verdict::allow(),
    })
}

/// The approved fact, if there was a question.
async fn plan(Resolve(scene): Resolve<Scene>) -> Result<Elicit<Confirmed<Option<u8>>>> {
    Ok(match (scene.script().resolver, scene.plan) {
        (Resolver::NeverAsks, _) | (Resolver::AsksUnlessItsFactIsZero, 0) => Elicit::ready(Confirmed::unasked(None)),
        (_, fact) => Elicit::confirm_facts(scene.message(PLAN, fact), Some(fact)),
    })
}

async fn handler(
    Resolve(scene): Resolve<Scene>,
    Resolve(plan): Resolve<Confirmed<Option<u8>>>,
    _: Resolve<User>,
    ctx: Context,
) -> Result<String> {
    let mut basis = Basis { started_at: start_handler(&scene), ..Basis::default() };
    let mut answer =
        plan.into_facts().map(|fact| (Ground { question: PLAN.into(), fact, completion: None }, scene.plan));
    for (index, next) in scene.script().moves.iter().enumerate() {
        let name = |kind: &str| format!("{kind}{index}");
        take_in(&mut basis, answer.take());
        if scene.script().is_task && scene.script().heeds_cancellation && ctx.is_cancelled() {
            return Err(Error::new("Stopped."));
        }
        ctx.report_progress(index as f64, None, None).await;
        match *next {
            Move::Ask(question) => answer = scene.ask(&ctx, name("question"), question).await?,
            Move::Memo => {
                let make = || async {
                    scene.world.record.lock().memos_made.push((scene.call, name("memo")));
                    Ok(basis.used.clone())
                };
                basis.used = ctx.memo(name("memo"), make).await?;
            }
            Move::Step => scene.step(&ctx, name("step"), &basis).await?,
            Move::ConcurrentSteps => {
                let steps = ["left", "right"].map(|side| scene.step(&ctx, name(side), &basis).boxed());
                futures::future::try_join_all(steps).await?;
            }
            Move::HurriedStep => {
                tokio::time::timeout(Duration::from_millis(300), scene.step(&ctx, name("hurried"), &basis)).await.ok();
            }
            Move::StepBesideQuestion(question) => {
                let step = scene.step(&ctx, name("step"), &basis).boxed();
                answer = futures::try_join!(step, scene.ask(&ctx, name("question"), question).boxed())?.1;
            }
            Move::Read => {
                scene.reach_a_step(&basis);
                ctx.read_resource(&format!("effect://{}", name("read"))).await?;
            }
        }
    }
    take_in(&mut basis, answer);
    if scene.script().bare_effect {
        scene.act("bare", None, &basis).await?;
    }
    scene.world.record.lock().successes.push(scene.call);
    Ok(scene.call.to_string())
}

fn take_in(basis: &mut Basis, answer: Option<(Ground, u8)>) {
    basis.used.extend(answer.iter().map(|(ground, _)| ground.clone()));
    basis.given.extend(answer);
}

fn start_handler(scene: &Scene) -> Tick {
    let mut record = scene.world.record.lock();
    match record.runs.iter_mut().rfind(|run| run.request == scene.request) {
        Some(run) if run.allowed && !run.started_handler => run.started_handler = true,
        _ => record.wrongs.push("a handler ran in a round that the guard had not allowed".into()),
    }
    record.tick()
}

async fn resource(Args(uri): Args<Value>, Resolve(scene): Resolve<Scene>, ctx: Context) -> Result<&'static str> {
    let (name, basis) = (uri["name"].as_str().unwrap(), Basis::default());
    ctx.step(name, |step| scene.act(name, Some(step.key()), &basis)).await.map(|()| "")
}

pub fn server(process: Arc<Process>, scripts: &[Script]) -> ServerBuilder {
    let server = Server::builder("simulated", "1")
        .state(process)
        .resolver("scene", scene)
        .resolver("user", user)
        .resolver(PLAN, plan)
        .guard(GUARD, guard)
        .resource(Resource::template("effect://{name}", "effect", resource));
    scripts.iter().enumerate().fold(server, |server, (index, script)| {
        let mut tool = Tool::new(index.to_string(), handler).notice_repeats(script.notices_repeats);
        if script.resumable {
            tool = tool.resumable();
        }
        if script.is_task {
            tool = tool.task();
        }
        if script.secret_result {
            tool = tool.secret_result();
        }
        if script.admins_only {
            tool = tool.resolver("user", || async { Ok(User(PRINCIPALS[0].into())) });
        }
        server.tool(tool)
    })
}
