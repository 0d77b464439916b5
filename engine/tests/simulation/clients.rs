//! Clients that answer every question several times, differently, and keep trying.

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use mrtr::ProtocolVersion;
use mrtr_engine::__private::{Link, Method, Output, Reply, Request, Response, Resume, Target};
use rmcp::model::{RequestId, ServerNotification};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{
    World,
    faults::{Host, TTL},
    tools::TOOLS,
};

/// Far longer than any request should take, however unlucky.
const FOR_EVER: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq)]
pub enum Heard {
    /// The next question's name and message, and its handle.
    Question(String, String, String),
    Done(String),
    Declined,
    OutcomeUnknown,
    BadHandle,
    TryAgain,
    ConnectionLost,
}

#[derive(Debug)]
pub struct Exchange {
    pub tool: &'static str,
    pub call: String,
    pub question: String,
    pub said_yes: bool,
    pub heard: Heard,
}

struct Nowhere;

impl Link for Nowhere {
    fn notify(&self, _: ServerNotification) -> BoxFuture<'_, ()> {
        async {}.boxed()
    }
}

async fn send(world: &Arc<World>, tool: &str, resume: Option<Resume>) -> Heard {
    let meta = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
    let meta = meta.as_object().unwrap().clone();
    let request = Request::new(RequestId::Number(1), ProtocolVersion::V2026_07_28, meta, Default::default(), Nowhere);
    let target = Target { method: Method::CallTool, name: tool.into(), arguments: Default::default() };
    let host = Host::pick(world);
    let serving = host.run(world, host.server.__replica().round(Arc::new(request), target, resume, None));
    match timeout(FOR_EVER, serving).await.expect("a request never ended") {
        None => Heard::ConnectionLost,
        Some(Ok(Reply::Input { handle, requests })) => {
            let (name, request) = requests.into_iter().next().unwrap();
            Heard::Question(name, json!(request)["params"]["message"].as_str().unwrap().into(), handle)
        }
        Some(Ok(Reply::Done(Output::Tool(result)))) => match &result.content[0].as_text().unwrap().text {
            text if result.is_error != Some(true) => Heard::Done(text.clone()),
            text if text.contains("declined") => Heard::Declined,
            text if text.contains("outcome is unknown") => Heard::OutcomeUnknown,
            text => panic!("unexpected tool error: {text}"),
        },
        Some(Err(error)) if error.code.0 == -32602 => Heard::BadHandle,
        Some(Err(error)) if error.message.contains("store is unavailable") => Heard::TryAgain,
        Some(other) => panic!("unexpected reply: {other:?}"),
    }
}

/// Several senders answer one question. Whoever first hears the next one has it answered in turn.
fn answer<'a>(
    world: &'a Arc<World>,
    tool: &'static str,
    call: &'a str,
    question: String,
    handle: String,
) -> BoxFuture<'a, ()> {
    async move {
        let sender = async |delay_ms: u64, said_yes: bool| {
            sleep(Duration::from_millis(delay_ms)).await;
            for _ in 0..4 {
                let response = json!({"action": "accept", "content": {"confirm": if said_yes { "yes" } else { "no" }}});
                let resume =
                    Resume { handle: handle.clone(), responses: vec![(question.clone(), Response::Result(response))] };
                let heard = send(world, tool, Some(resume)).await;
                let is_news = !world.exchanges.lock().iter().any(|earlier| earlier.heard == heard);
                world.exchanges.lock().push(Exchange {
                    tool,
                    call: call.into(),
                    question: question.clone(),
                    said_yes,
                    heard: heard.clone(),
                });
                match heard {
                    Heard::TryAgain | Heard::ConnectionLost => sleep(Duration::from_millis(300)).await,
                    Heard::Question(next, _, handle) if is_news => {
                        return answer(world, tool, call, next, handle).await;
                    }
                    _ => return,
                }
            }
        };
        let senders: Vec<_> = world.roll(|random| {
            let around_expiry = TTL.as_millis() as u64;
            let longest = [10, 10, 3000, 12_000, 2 * around_expiry];
            (0..random.usize(1..=5)).map(|nth| (random.u64(..longest[nth]), random.u8(..6) > 0)).collect()
        });
        join_all(senders.into_iter().map(|(delay_ms, said_yes)| sender(delay_ms, said_yes))).await;
    }
    .boxed()
}

pub async fn run(world: &Arc<World>) {
    let calls = TOOLS.map(|tool| {
        let world = world.clone();
        tokio::spawn(async move {
            if let Heard::Question(question, call, handle) = send(&world, tool, None).await {
                answer(&world, tool, &call, question, handle).await;
            }
        })
    });
    for call in calls {
        call.await.unwrap();
    }
}
