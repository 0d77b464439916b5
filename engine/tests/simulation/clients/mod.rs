//! Clients that change the facts. Some answer each question several times and differently, and keep
//! trying. Others answer once, as the official clients do. Either kind may follow a task, with the
//! extension or without, cancel it, and call again.

mod tasks;

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use mrtr::{Principal, ProtocolVersion, UrlError};
use mrtr_engine::__private::serving::{
    Final, Hello, Interruption, Introduction, Lazy, Link, Method, Offer, Reply, Request, Response, Resume, Target,
};
use mrtr_engine::RawJson;
use mrtr_transport::__private::{self as transport, Askable};
use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    TOOLS, World,
    faults::{Host, TTL},
    handlers::IN_PLACE,
    record::{Answer, Asking, Exchange, Heard, Opening, OwnQuestion, Tick},
};

pub const PRINCIPALS: [&str; 2] = ["ada", "bob"];
/// That of both.
pub const TENANT: &str = "acme";

/// Far longer than any request should take, however unlucky.
const FOR_EVER: Duration = Duration::from_secs(3600);

struct Nowhere;

impl Link for Nowhere {
    fn notify(&self, _: &str, _: RawJson) -> BoxFuture<'_, ()> {
        async {}.boxed()
    }
}

/// The client of one first request, and of what follows from it.
struct Client {
    world: Arc<World>,
    tool: usize,
    is_legacy: bool,
    has_extension: bool,
    /// Whether it declares any capability.
    can_be_asked: bool,
    resends: bool,
    /// Its first request, and when that was sent.
    start: (Tick, Instant),
    /// Of the requests that are open.
    cancel: Mutex<CancellationToken>,
}

pub fn owner_of(tool: usize) -> &'static str {
    PRINCIPALS[tool % 2]
}

fn asking(name: Option<&String>, params: &Value) -> Asking {
    let message = params["message"].as_str().unwrap();
    if message.contains("or been refused") {
        return Asking::Doubt(name.cloned());
    }
    let words: Vec<_> = message.split_whitespace().collect();
    Asking::Own(OwnQuestion {
        name: words[0].into(),
        key: name.cloned(),
        fact: words[1].parse().unwrap(),
        call: words[2].parse().unwrap(),
        page: params["elicitationId"].as_str().map(Into::into),
        warning: message.split_once("Note: ").map(|(_, warning)| warning.into()),
    })
}

fn hear(reply: Reply) -> Heard {
    match reply {
        Reply::InputRequired { handle, requests } => Heard::Question {
            handle,
            asking: requests.iter().next().map(|(name, request)| asking(Some(name), &json!(request)["params"])),
        },
        Reply::Task(task) => tasks::hear(*task),
        Reply::Final(Final::Result(result)) => {
            let texts = result.texts();
            match result.meta("mrtr/task").and_then(|id| id.string()) {
                Some(id) => Heard::Task(id, texts.join(" ")),
                None if result.is_error => Heard::ToolError(texts.join(" ")),
                None => Heard::Done(texts[0].clone(), texts.len() > 1),
            }
        }
        Reply::Final(Final::Error(error)) if error.code.0 == -32602 => Heard::BadHandle,
        Reply::Final(Final::Error(error)) => Heard::Error(error.message.into()),
    }
}

impl Client {
    fn principal(&self, by_owner: bool) -> Principal {
        Principal::new(owner_of(self.tool + usize::from(!by_owner))).with_tenant(TENANT)
    }

    /// One request: a round of a modern call, the whole of a legacy one, or a look at a task.
    async fn send(&self, visit: Option<tasks::Visit>, resume: Option<Resume>, by_owner: bool) -> Heard {
        let (world, task) = (&self.world, visit.as_ref().map(|visit| visit.id.clone()));
        let id = if resume.is_some() || task.is_some() { world.record.lock().tick() } else { self.start.0 };
        let version = match (self.is_legacy, self.can_be_asked) {
            (false, _) => ProtocolVersion::V2026_07_28,
            (true, true) => ProtocolVersion::V2025_11_25,
            (true, false) => ProtocolVersion::V2024_11_05,
        };
        let capabilities = if self.can_be_asked { r#"{"elicitation": {"form": {}, "url": {}}}"# } else { "{}" };
        let hello = Introduction::Handshake(Hello::new("{}", capabilities).into());
        let cancel = self.cancel.lock().child_token();
        let mut request = Request::new(RequestId::Number(id as i64), version, hello, cancel, Nowhere);
        request.takes_tasks = self.has_extension;
        request.meta = Lazy::new(&json!({"tool": self.tool}).to_string());
        request.principal = Some(self.principal(by_owner));
        let own_tool = Target { method: Method::CallTool, name: self.tool.to_string(), arguments: Default::default() };
        let target = visit.as_ref().map_or(own_tool, tasks::Visit::waiting);
        let (host, request, handle) =
            (Host::pick_for(world, self.tool), Arc::new(request), resume.as_ref().map(|r| r.handle.clone()));
        let offer = Offer { replica: host.server.__replica(), request: &request };
        let serving = async {
            match visit.filter(|_| self.has_extension) {
                Some(visit) => visit.by_extension(offer, resume, &world.record).await,
                None if self.is_legacy => transport::bridge(offer, self, target).await.into(),
                None => offer.call(target, resume).await,
            }
        };
        // Some requests are dropped midway, as when their connection breaks.
        let patience =
            if world.chance(0.05) { Duration::from_millis(world.roll(|random| random.u64(..80))) } else { FOR_EVER };
        let heard = match timeout(patience, host.unless_killed(serving)).await {
            Ok(Some(reply)) => hear(reply),
            Err(_) if patience == FOR_EVER => {
                world.record.lock().wrongs.push("a request never ended".into());
                Heard::ConnectionLost
            }
            Ok(None) | Err(_) => Heard::ConnectionLost,
        };
        let exchange = Exchange {
            tool: self.tool,
            request: id,
            is_legacy: self.is_legacy,
            by_owner,
            handle,
            task,
            has_extension: self.has_extension,
            heard: heard.clone(),
        };
        let call = world.record.lock().call_of(&exchange);
        world.record.lock().exchanges.push(exchange);
        if matches!(&heard, Heard::Done(..) | Heard::ToolError(_) | Heard::Cancelled(_))
            && by_owner
            && world.weather.is_calm()
        {
            self.see_that_pages_are_closed(call).await;
        }
        heard
    }

    async fn see_that_pages_are_closed(&self, ended: Option<usize>) {
        // A duplicate can have the reply a moment before the runner has closed them.
        sleep(Duration::from_millis(100)).await;
        let pages = self.world.record.lock().pages.clone();
        for (_, id, _) in pages.iter().filter(|(call, ..)| Some(*call) == ended) {
            if Host::pick(&self.world).server.url_question(id, Some(&self.principal(true))).await.is_ok() {
                self.world.record.lock().wrongs.push("a page was still open after its call had ended".into());
            }
        }
    }

    /// The person reads a question, and meanwhile the world may change. Returns when it was first put.
    fn read(&self, asking: &Asking) -> Tick {
        self.world.change_while_someone_reads(self.tool);
        let mut record = self.world.record.lock();
        let now = record.tick();
        let Asking::Own(OwnQuestion { call, name, page, warning, .. }) = asking else { return now };
        // A question in place is another server's, and gets no warning.
        if !name.starts_with(IN_PLACE) && record.openings.iter().all(|opening| opening.call != *call) {
            let (request, sent) = self.start;
            record.openings.push(Opening { call: *call, request, sent, warning: warning.clone() });
        }
        let Some(page) = page else { return now };
        let first_heard = record.pages.iter().find(|(_, id, _)| id == page).map(|(.., tick)| *tick);
        first_heard.unwrap_or_else(|| {
            record.pages.push((*call, page.clone(), now));
            now
        })
    }

    fn enter_answer(&self, asking: &OwnQuestion, asked_at: Tick, by_owner: bool) -> usize {
        let (answers, OwnQuestion { call, name, fact, .. }) = (&mut self.world.record.lock().answers, asking.clone());
        answers.push(Answer { call, question: name, fact, asked_at, by_owner, won_at: None });
        answers.len() - 1
    }

    /// The response to send.
    fn respond(&self, asking: &Asking, asked_at: Tick, by_owner: bool) -> Value {
        match (self.world.roll(|random| random.u8(..24)), asking) {
            (0, _) | (2..8, Asking::Doubt(_)) => json!({"action": "decline"}),
            (_, Asking::Own(OwnQuestion { page: Some(_), .. })) => json!({"action": "accept"}),
            (1, _) => json!({"action": "accept", "content": {"confirm": "no"}}),
            (_, Asking::Own(own)) => {
                let sender = self.enter_answer(own, asked_at, by_owner);
                json!({"action": "accept", "content": {"confirm": "yes", "sender": sender}})
            }
            (_, Asking::Doubt(name)) => {
                let (approved, doubt) = (&mut self.world.record.lock().doubts_approved, (self.tool, name.clone()));
                if by_owner && (name.is_none() || !approved.contains(&doubt)) {
                    approved.push(doubt);
                }
                json!({"action": "accept", "content": {"confirm": "yes"}})
            }
        }
    }

    /// Someone goes to the page, before or after the client has answered, or never.
    fn visit(&self, asking: &Asking, asked_at: Tick) {
        let Asking::Own(asking @ OwnQuestion { page: Some(page), .. }) = asking else { return };
        for by_owner in
            [false, true].into_iter().filter(|by_owner| self.world.chance(if *by_owner { 0.95 } else { 0.1 }))
        {
            let (world, visitor) = (self.world.clone(), self.principal(by_owner));
            let sender = self.enter_answer(asking, asked_at, by_owner);
            let (page, value) = (page.clone(), json!({"sender": sender, "fact": asking.fact}));
            let delay = Duration::from_millis(world.roll(|random| random.choice([0, 0, 200, 4000]).unwrap()));
            tokio::spawn(async move {
                sleep(delay).await;
                for _ in 0..3 {
                    let host = Host::pick(&world);
                    let completing =
                        async { host.server.url_question(&page, Some(&visitor)).await?.complete(&value).await };
                    if !matches!(completing.await, Err(UrlError::Store(_))) {
                        break;
                    }
                }
            });
        }
    }

    fn is_new(&self, heard: &Heard) -> bool {
        self.world.record.lock().exchanges.iter().filter(|other| other.heard == *heard).count() == 1
    }

    /// Several senders answer one round. Whoever first hears the next has that answered in turn.
    /// `task` is the id of the task that the question was fetched from.
    fn answer(&self, task: Option<String>, handle: String, asking: Option<Asking>) -> BoxFuture<'_, ()> {
        async move {
            let asked_at = asking.as_ref().map(|asking| self.read(asking));
            let asked = asking.as_ref().zip(asked_at);
            asked.inspect(|(asking, at)| self.visit(asking, *at));
            let sender = async |nth: usize, delay_ms: u64, by_owner: bool| {
                sleep(Duration::from_millis(delay_ms)).await;
                let response = asked.filter(|_| self.world.chance(0.96));
                let response = response.map(|(asking, at)| (asking.name(), self.respond(asking, at, by_owner)));
                for _ in 0..4 {
                    let responses =
                        response.iter().map(|(name, result)| (name.to_string(), Response::Result(result.clone())));
                    let resume = Resume { handle: handle.clone(), responses: responses.collect(), times_out: false };
                    let heard = self.send(task.clone().map(tasks::Visit::to), Some(resume), by_owner).await;
                    let is_new = self.is_new(&heard);
                    match heard {
                        Heard::Error(_) | Heard::ConnectionLost if self.resends => {
                            sleep(Duration::from_millis(300)).await
                        }
                        Heard::Question { handle: next, .. } if next == handle => {}
                        Heard::Question { handle, asking } if is_new => {
                            return self.answer(task.clone(), handle, asking).await;
                        }
                        Heard::Task(id, _) if nth == 0 => return self.follow(id).await,
                        _ => return,
                    }
                }
            };
            let senders: Vec<_> = self.world.roll(|random| {
                let longest = [10, 10, 3000, 12_000, 2 * TTL.as_millis() as u64];
                let count = if self.resends { random.choice([1, 1, 2, 2, 3, 5]).unwrap() } else { 1 };
                (0..count).map(|nth| (random.u64(..longest[nth]), nth == 0 || random.u8(..8) > 0)).collect()
            });
            let senders = senders.into_iter().enumerate();
            join_all(senders.map(|(nth, (delay_ms, by_owner))| sender(nth, delay_ms, by_owner))).await;
        }
        .boxed()
    }
}

impl Askable for Client {
    async fn ask(
        &self,
        question: transport::Question,
        interruption: impl Future<Output = Interruption> + Send,
    ) -> transport::Heard {
        let asking = asking(None, &question.params);
        let asked_at = self.read(&asking);
        self.visit(&asking, asked_at);
        let answering = async {
            sleep(Duration::from_millis(self.world.roll(|random| random.u64(..2000)))).await;
            match self.world.roll(|random| random.u8(..40)) {
                0 => std::mem::take(&mut *self.cancel.lock()).cancel(),
                1 => {}
                _ => return self.respond(&asking, asked_at, true),
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            why = interruption => transport::Heard::Nothing(why),
            result = answering => transport::Heard::Response(Response::Result(result), None),
        }
    }

    async fn session_lost(&self) {
        std::future::pending().await
    }
}

/// Calls a tool, and then perhaps again: most often if that gave no result.
async fn use_tool(world: Arc<World>, tool: usize) {
    for _ in 0..3 {
        let start = (world.record.lock().tick(), Instant::now());
        let (is_legacy, resends, cancel) = (world.chance(0.3), world.chance(0.6), Mutex::default());
        let has_extension = !is_legacy && world.chance(0.5);
        let can_be_asked = !world.scripts[tool].asks_only_reviewers() || world.chance(0.6);
        let client =
            Client { world: world.clone(), tool, is_legacy, has_extension, can_be_asked, resends, start, cancel };
        match client.send(None, None, true).await {
            Heard::Question { handle, asking } => client.answer(None, handle, asking).await,
            Heard::Task(id, _) => client.follow(id).await,
            _ => {}
        }
        let is_result = |exchange: &Exchange| {
            exchange.tool == tool && exchange.request >= start.0 && matches!(exchange.heard, Heard::Done(..))
        };
        let has_result = world.record.lock().exchanges.iter().any(is_result);
        let patience = if world.scripts[tool].has_reviews() { 0.4 } else { 0.7 };
        if !world.chance(if has_result { 0.15 } else { patience }) {
            return;
        }
        sleep(Duration::from_millis(world.roll(|random| random.choice([0, 300, 5000]).unwrap()))).await;
    }
}

pub async fn run(world: &Arc<World>) {
    for user in (0..TOOLS).map(|tool| tokio::spawn(use_tool(world.clone(), tool))).collect::<Vec<_>>() {
        user.await.unwrap();
    }
}
