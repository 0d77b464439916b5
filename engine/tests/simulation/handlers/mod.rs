//! The server: a guard, resolvers and one handler, which follow the scripts through the public API.

mod in_place;
mod steps;
mod waits;

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use mrtr::{
    Args, Completed, Confirmed, Context, Elicit, Error, Outcome, Resolve, Resource, Result, Reviewers, Server,
    ServerBuilder, State, Tool, ToolOutput, Verdict,
};
use serde_json::Value;
use tokio::time::Instant;

pub use self::{
    in_place::IN_PLACE,
    steps::{BUSY, DECLINED, MOST_TRIES},
    waits::WAIT,
};
use crate::{
    World,
    clients::PRINCIPALS,
    faults::Process,
    record::{Basis, Ground, Handover, Reading, Run, Tick},
    reviewers::GROUP,
    scripts::{Move, Question, Resolver, Script, UNDOABLE},
};

/// The fact under this name denies the call while it is 0.
pub const PERMIT: &str = "permit";
pub const GUARD: &str = "guard";
pub const PLAN: &str = "plan";
/// While this fact is 2, a review that needs fewer than three approvals needs one more.
pub const STRICTNESS: &str = "strictness";
/// What the name of the second of two questions at once starts with.
pub const BESIDE: &str = "beside";
/// The tool error that a handler returns inside an `Ok`.
pub const SOLD_OUT: &str = "Sold out.";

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
    is_unattended: bool,
    began: Tick,
    /// The plan's question when the round began.
    plan: Reading,
}

/// An answer, and its question as this round made it.
type Given = (Ground, Reading);

impl World {
    fn read(&self, tool: usize, call: usize, name: &str, question: Question) -> Reading {
        let mut record = self.record.lock();
        let fact = if question.varies { record.fact(tool, name) } else { 1 };
        let quorum = question.quorum.map(|least| (least + u8::from(record.fact(tool, STRICTNESS) == 2)).min(3));
        Reading {
            call,
            tick: record.tick(),
            at: Instant::now(),
            question: name.into(),
            fact,
            quorum,
            is_required: !question.optional,
        }
    }
}

/// The kind of question that a guard and a resolver ask.
fn required(quorum: Option<u8>) -> Question {
    Question { is_page: false, optional: false, varies: true, quorum }
}

impl Scene {
    fn script(&self) -> &Script {
        &self.world.scripts[self.tool]
    }

    fn fact(&self, question: &str) -> u8 {
        self.world.record.lock().fact(self.tool, question)
    }

    /// Notes that code has come to the question, and returns its message.
    fn come_to(&self, reading: &Reading) -> String {
        let mut record = self.world.record.lock();
        let reading = Reading { tick: record.tick(), ..reading.clone() };
        let message = format!("{} {} {}", reading.question, reading.fact, self.call);
        record.readings.push(reading);
        message
    }

    fn confirm<F: serde::Serialize>(&self, reading: &Reading, facts: F) -> Elicit<Confirmed<F>> {
        let confirmation = Elicit::confirm_facts(self.come_to(reading), facts);
        match reading.quorum {
            Some(quorum) => confirmation.reviewed_by(Reviewers::group(GROUP).quorum(quorum.into())),
            None => confirmation,
        }
    }

    fn receive(&self, reading: &Reading, fact: Option<u8>, approvers: Option<&[String]>) {
        let mut record = self.world.record.lock();
        let (reading, request, approvers) = (reading.clone(), self.request, approvers.map(Into::into));
        let handover = Handover { reading, request, tick: record.tick(), at: Instant::now(), fact, approvers };
        record.handovers.push(handover);
    }

    /// `None` after a refusal.
    async fn ask(&self, ctx: &Context, name: String, question: Question) -> Result<Option<Given>> {
        let reading = self.world.read(self.tool, self.call, &name, question);
        let ground = if question.is_page {
            let page =
                Elicit::<Completed<Value>>::url(self.come_to(&reading), |id| format!("https://example.com/{id}"));
            let completed = outcome(ctx, &name, page, question.optional).await?;
            completed
                .map(|Completed(value)| (value["fact"].as_u64().unwrap() as u8, value["sender"].as_u64(), Vec::new()))
        } else {
            let confirmed = outcome(ctx, &name, self.confirm(&reading, reading.fact), question.optional).await?;
            confirmed.map(|confirmed| (*confirmed.facts(), None, confirmed.approvers().to_vec()))
        };
        let Some((fact, completion, approvers)) = ground.accepted() else { return Ok(None) };
        self.receive(&reading, Some(fact), Some(&approvers));
        Ok(Some((Ground { question: name, fact, completion: completion.map(|index| index as usize) }, reading)))
    }
}

async fn outcome<T: mrtr::Answerable>(ctx: &Context, name: &str, ask: Elicit<T>, optional: bool) -> Result<Outcome<T>> {
    if optional { ctx.ask_outcome(name, ask).await } else { ctx.ask(name, ask).await.map(Outcome::Accepted) }
}

async fn scene(State(process): State<Arc<Process>>, ctx: Context) -> Result<Scene> {
    let (world, id) = (process.world(), ctx.call_id().unwrap());
    let mut record = world.record.lock();
    // A round that no client asked for has no `_meta`.
    let named = ctx.meta().get("tool").map(|tool| tool.as_u64().unwrap() as usize);
    let tool = named.unwrap_or_else(|| record.calls.iter().find(|(known, _)| known == id).unwrap().1);
    let (call, asked) = (record.call_with(id, tool), named.map(|_| ctx.request_id().as_u64().unwrap() as Tick));
    let began = asked.max(record.last_claims.get(&(process.number, call)).map(|(tick, _)| *tick)).unwrap();
    let request = asked.unwrap_or_else(|| record.tick());
    drop(record);
    let plan = world.read(tool, call, PLAN, required(world.scripts[tool].plan_quorum));
    Ok(Scene { world, process, tool, call, request, is_unattended: asked.is_none(), began, plan })
}

async fn user(ctx: Context) -> Result<User> {
    Ok(User(ctx.principal().unwrap().user().into()))
}

async fn guard(Resolve(scene): Resolve<Scene>, Resolve(User(user)): Resolve<User>) -> Result<Verdict> {
    let allowed = scene.fact(PERMIT) > 0 && (!scene.script().admins_only || user == PRINCIPALS[0]);
    let read = || scene.world.read(scene.tool, scene.call, GUARD, required(scene.script().guard_quorum));
    let question = scene.script().guard_asks.then(read);
    scene.world.record.lock().runs.push(Run {
        call: scene.call,
        request: scene.request,
        is_unattended: scene.is_unattended,
        began: scene.began,
        guard: question.clone(),
        allowed,
        started_handler: false,
    });
    Ok(match question {
        _ if !allowed => Verdict::deny("Denied."),
        Some(question) => Verdict::ask(scene.confirm(&question, question.fact)),
        None => Verdict::allow(),
    })
}

/// The approved fact, if there was a question.
async fn plan(Resolve(scene): Resolve<Scene>) -> Result<Elicit<Confirmed<Option<u8>>>> {
    Ok(match (scene.script().resolver, scene.plan.fact) {
        (Resolver::NeverAsks, _) | (Resolver::AsksUnlessItsFactIsZero, 0) => Elicit::ready(Confirmed::unasked(None)),
        (_, fact) => scene.confirm(&scene.plan, Some(fact)),
    })
}

async fn handler(
    Resolve(scene): Resolve<Scene>,
    Resolve(plan): Resolve<Confirmed<Option<u8>>>,
    _: Resolve<User>,
    ctx: Context,
) -> Result<ToolOutput> {
    let mut basis = start_handler(&scene);
    let mut answer = plan.facts().map(|fact| {
        scene.receive(&scene.plan, Some(fact), Some(plan.approvers()));
        (Ground { question: PLAN.into(), fact, completion: None }, scene.plan.clone())
    });
    let heeds_cancellation =
        scene.script().heeds_cancellation && (scene.script().is_task || scene.world.weather.is_overseen);
    for (index, next) in scene.script().moves.iter().enumerate() {
        let name = |kind: &str| format!("{kind}{index}");
        take_in(&mut basis, answer.take());
        if heeds_cancellation && ctx.is_cancelled() {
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
            Move::TwoQuestions(first, second) => {
                let first = scene.ask(&ctx, name("question"), first).boxed();
                let (first, second) = futures::try_join!(first, scene.ask(&ctx, name(BESIDE), second).boxed())?;
                take_in(&mut basis, first);
                answer = second;
            }
            Move::Read => {
                scene.reach_a_step(&basis);
                ctx.read_resource(&format!("effect://{}", name("read"))).await?;
            }
            Move::RetriedStep { is_caught: true } => _ = scene.retried_step(&ctx, name("retried"), &basis).await,
            Move::RetriedStep { is_caught: false } => scene.retried_step(&ctx, name("retried"), &basis).await?,
            Move::AskInPlace { is_hurried } => scene.ask_in_place(&ctx, name(IN_PLACE), is_hurried, &basis).await?,
            Move::Sleep => scene.sleep(&ctx, name("sleep")).await?,
            Move::Event { has_deadline } => {
                scene.event(&ctx, name("event"), name("step"), has_deadline, &basis).await?
            }
        }
    }
    take_in(&mut basis, answer);
    if scene.script().bare_effect {
        scene.act("bare", None, &basis).await?;
    }
    let mut record = scene.world.record.lock();
    let returned = (scene.call, record.tick());
    if scene.script().returns_a_failure {
        record.returned_failures.push(returned);
        return Ok(ToolOutput::new([SOLD_OUT]).error());
    }
    record.successes.push(returned);
    Ok(ToolOutput::new([scene.call.to_string()]))
}

fn take_in(basis: &mut Basis, answer: Option<Given>) {
    let Some((ground, reading)) = answer else { return };
    basis.reviewed.extend(reading.quorum.map(|_| reading.question));
    basis.used.push(ground.clone());
    basis.given.push((ground, reading.fact));
}

fn start_handler(scene: &Scene) -> Basis {
    let mut record = scene.world.record.lock();
    let mut guard = None;
    match record.runs.iter_mut().rfind(|run| run.request == scene.request) {
        Some(run) if run.allowed && !run.started_handler => (run.started_handler, guard) = (true, run.guard.clone()),
        _ => record.wrongs.push("a handler ran in a round that the guard had not allowed".into()),
    }
    let started_at = record.tick();
    drop(record);
    guard.iter().for_each(|guard| scene.receive(guard, None, None));
    let reviewed = guard.filter(|guard| guard.quorum.is_some()).map(|guard| guard.question);
    Basis { started_at, round_began: scene.began, reviewed: reviewed.into_iter().collect(), ..Basis::default() }
}

async fn resource(Args(uri): Args<Value>, Resolve(scene): Resolve<Scene>, ctx: Context) -> Result<&'static str> {
    let (name, basis) = (uri["name"].as_str().unwrap(), Basis::default());
    ctx.step(name, |step| scene.act(name, Some(step.key()), &basis)).await.map(|_| "")
}

pub fn server(process: Arc<Process>, scripts: &[Script], has_tool: impl Fn(usize) -> bool) -> ServerBuilder {
    let server = Server::builder("simulated", "1")
        .state(process)
        .resolver("scene", scene)
        .resolver("user", user)
        .resolver(PLAN, plan)
        .guard(GUARD, guard)
        .resource(Resource::template("effect://{name}", "effect", resource));
    scripts.iter().enumerate().filter(|(index, _)| has_tool(*index)).fold(server, |server, (index, script)| {
        let mut tool = Tool::new(index.to_string(), handler);
        if !script.notices_repeats {
            tool = tool.notice_repeats(false);
        }
        if script.is_unattended {
            tool = tool.unattended();
        }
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
        if script.has_undos {
            tool = UNDOABLE.into_iter().fold(tool, |tool, start| tool.undo_each(start, steps::undo));
        }
        server.tool(tool)
    })
}
