//! How one client reaches a fleet: each replica in turn, through the real HTTP service.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use bytes::Bytes;
use futures::{StreamExt, future::BoxFuture};
use http::{Extensions, HeaderValue, Request, Response, header::HOST};
use http_body_util::{BodyExt, Full};
use mrtr::Server;
use mrtr_client::{Body, Endpoint, Error};
use tower_service::Service;

use super::{FleetState, Replica};

#[derive(Clone)]
pub struct Balancer {
    fleet: Arc<FleetState>,
    /// What the layers in front of a real server would have put in each request.
    extensions: Extensions,
    turn: Arc<AtomicUsize>,
}

impl Balancer {
    pub fn new(fleet: Arc<FleetState>) -> Self {
        Self { fleet, extensions: Extensions::new(), turn: Arc::default() }
    }

    /// For a new client, which starts at the first replica.
    pub fn with_extensions(&self, extensions: Extensions) -> Self {
        Self { extensions, ..Self::new(self.fleet.clone()) }
    }

    /// The server of this replica, or of the one whose turn it is.
    pub fn server(&self, replica: Option<usize>) -> Server {
        self.fleet.replica(replica.unwrap_or_else(|| self.next_replica())).server
    }

    /// Makes the legacy questions that are open time out now.
    pub fn hurry(&self) {
        self.fleet.questions_time_out.notify_waiters();
    }

    /// Lets the fleet's time pass until this call is due.
    pub async fn pass_until_due(&self, call: &str) {
        self.fleet.pass_until_due(call).await;
    }

    /// A load balancer passes over a replica that is down.
    fn next_replica(&self) -> usize {
        let count = self.fleet.count();
        let mut turns = (0..count).map(|_| self.turn.fetch_add(1, Ordering::Relaxed) % count);
        turns.find(|replica| self.fleet.is_up(*replica)).unwrap_or(0)
    }
}

impl Endpoint for Balancer {
    fn send(
        &self,
        mut request: Request<Bytes>,
        replica: Option<usize>,
    ) -> BoxFuture<'static, Result<Response<Body>, Error>> {
        let replica = replica.unwrap_or_else(|| self.next_replica());
        let Replica { mut service, life, .. } = self.fleet.replica(replica);
        request.headers_mut().entry(HOST).or_insert(HeaderValue::from_static("localhost"));
        request.extensions_mut().extend(self.extensions.clone());
        Box::pin(async move {
            if life.ended.is_cancelled() {
                return Err(Error::Unreachable(format!("replica {replica} is dead")));
            }
            let Ok(response) = tokio::select! {
                biased;
                () = life.ended.cancelled() => return Err(Error::Closed),
                response = service.call(request.map(Full::new)) => response,
            };
            Ok(response.map(|body| {
                let chunks = body.map_err(|never| match never {}).into_data_stream();
                Body::new(chunks.take_until(life.ended.clone().cancelled_owned()))
            }))
        })
    }
}
