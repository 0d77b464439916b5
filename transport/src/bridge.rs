//! Plays the modern client's part for a legacy one: runs a round, asks each question on the call's
//! own stream, and resumes with the answers. So one engine loop serves both eras.

use std::{pin::pin, sync::Arc};

use futures::FutureExt;
use mrtr_engine::{
    __private::{Failure, KEEP_ALIVE, LocalLog, Output, Replica, Reply, Request, Response, Resume, Target},
    ProtocolVersion,
};
use rmcp::{
    ErrorData, Peer, RoleServer, ServiceError,
    model::{CustomRequest, InputRequest, InputRequests, ServerRequest},
    service::PeerRequestOptions,
};
use serde_json::json;

use crate::exchange::Client;

/// Why a question is withdrawn.
#[derive(Clone, Copy)]
pub enum Interruption {
    Cancelled,
    Closing,
    TimedOut,
}

impl Interruption {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Cancelled => "The call was cancelled",
            Self::Closing => "The server is shutting down",
            Self::TimedOut => "The question timed out",
        }
    }

    fn response(self) -> Result<Response, Failure> {
        match self {
            Self::TimedOut => Ok(Response::TimedOut),
            _ => Err(Failure::new(format!("{} while a question was open, so the call stopped there.", self.reason()))),
        }
    }
}

pub async fn call(
    replica: &Arc<Replica>,
    request: &Arc<Request>,
    client: &Client,
    target: Target,
) -> Result<Output, ErrorData> {
    let log = Arc::new(LocalLog::default());
    let (mut resume, mut stream, mut asked) = (None, None, Vec::new());
    let mut url_timeout = None;
    loop {
        let (handle, requests) = match replica.round(request.clone(), target.clone(), resume, Some(log.clone())).await?
        {
            Reply::Done(output) => return Ok(output),
            Reply::Input { handle, requests } => (handle, requests),
        };
        let responses = async {
            if stream.is_none() {
                stream = Some(replica.admit_stream()?);
            }
            if !requests.is_empty() {
                asked.extend(requests.keys().cloned());
                let responses = ask_in_turn(replica, request, client, requests).await;
                url_timeout = Some(Box::pin(replica.question_timeout()));
                return responses;
            }
            // Only URLs' completions are awaited, and the engine does the waiting.
            let timeout = url_timeout.as_mut().expect("a URL is asked before it is awaited");
            match interruption(replica, request, timeout).now_or_never() {
                Some(why) => asked.iter().map(|name| Ok((name.clone(), why.response()?))).collect(),
                None => {
                    request.report_waiting().await;
                    Ok(Vec::new())
                }
            }
        };
        match responses.await {
            Ok(responses) => resume = Some(Resume { handle, responses }),
            Err(failure) => return Output::of_failure(target.method, failure),
        }
    }
}

async fn interruption(replica: &Replica, request: &Request, timeout: impl Future<Output = ()>) -> Interruption {
    tokio::select! {
        biased;
        () = request.cancel.cancelled() => Interruption::Cancelled,
        () = replica.closing().cancelled() => Interruption::Closing,
        () = timeout => Interruption::TimedOut,
    }
}

/// One at a time, since many hosts show one dialog, and no further after a refusal: if the call
/// goes on, the engine asks the rest again.
async fn ask_in_turn(
    replica: &Replica,
    request: &Request,
    client: &Client,
    requests: InputRequests,
) -> Result<Vec<(String, Response)>, Failure> {
    let mut responses = Vec::new();
    for (name, question) in requests {
        let timeout = replica.question_timeout();
        let waiting = pin!(async {
            let keeping_alive = async {
                loop {
                    tokio::time::sleep(KEEP_ALIVE).await;
                    request.report_waiting().await;
                }
            };
            tokio::select! {
                biased;
                why = interruption(replica, request, timeout) => why,
                never = keeping_alive => never,
            }
        });
        let question = synchronous(&question, request.version);
        let response = match client {
            Client::Peer(peer) => ask_peer(peer, question, waiting).await,
            #[cfg(feature = "http")]
            Client::Relayed(relay) => relay.ask(question, waiting).await?,
        };
        let response = if request.cancel.is_cancelled() { Err(Interruption::Cancelled) } else { response };
        let response = response.or_else(Interruption::response)?;
        let goes_on = matches!(&response, Response::Result(result)
            if result["action"] != "decline" && result["action"] != "cancel");
        responses.push((name, response));
        if !goes_on {
            break;
        }
    }
    Ok(responses)
}

fn synchronous(question: &InputRequest, version: ProtocolVersion) -> ServerRequest {
    let mut question = json!(question);
    let mut params = question.get_mut("params").map(serde_json::Value::take);
    if let Some(params) = params.as_mut().and_then(|params| params.as_object_mut())
        && version < ProtocolVersion::V2025_11_25
    {
        params.retain(|key, _| key != "mode");
    }
    ServerRequest::CustomRequest(CustomRequest::new(question["method"].as_str().unwrap_or_default(), params))
}

async fn ask_peer(
    peer: &Peer<RoleServer>,
    question: ServerRequest,
    interruption: impl Future<Output = Interruption>,
) -> Result<Response, Interruption> {
    let Ok(mut asking) = peer.send_cancellable_request(question, PeerRequestOptions::no_options()).await else {
        return Err(Interruption::Cancelled);
    };
    tokio::select! {
        biased;
        response = &mut asking.rx => match response {
            Ok(Ok(result)) => Ok(Response::Result(json!(result))),
            Ok(Err(ServiceError::McpError(error))) => Ok(Response::Error(error.message.into())),
            Ok(Err(_)) | Err(_) => Err(Interruption::Cancelled),
        },
        // Second, so that an answer which came just before the input closed still counts.
        why = interruption => {
            asking.cancel(Some(why.reason().into())).await.ok();
            Err(why)
        }
    }
}
