//! Replicas behind URLs.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture, stream};
use http::{Request, Response, StatusCode};
use reqwest::{
    Url,
    redirect::{Action, Attempt, Policy},
};
#[cfg(feature = "cookies")]
use {
    http::{
        HeaderValue,
        header::{COOKIE, SET_COOKIE},
    },
    reqwest::cookie::{CookieStore, Jar},
};

use super::{Body, Endpoint};
use crate::Error;

const MOST_REDIRECTS: usize = 5;

#[derive(Clone)]
pub struct Urls {
    /// Each has its own client, since one may be on loopback and another behind a web proxy.
    replicas: Vec<Result<(Url, reqwest::Client), Error>>,
    turn: Arc<AtomicUsize>,
    /// A load balancer may keep a session on its replica by a cookie.
    cookies: Arc<Cookies>,
}

/// Without the feature it keeps none, which spares a build a dozen crates.
#[derive(Default)]
struct Cookies(#[cfg(feature = "cookies")] Jar);

#[cfg(feature = "cookies")]
impl Cookies {
    fn add_to(&self, headers: &mut http::HeaderMap, url: &Url) {
        let Some(kept) = self.0.cookies(url) else { return };
        let all =
            Vec::from_iter(headers.get_all(COOKIE).iter().chain([&kept]).map(HeaderValue::as_bytes)).join(&b"; "[..]);
        headers.insert(COOKIE, HeaderValue::from_bytes(&all).expect("each is a header's value"));
    }

    fn keep(&self, headers: &http::HeaderMap, url: &Url) {
        self.0.set_cookies(&mut headers.get_all(SET_COOKIE).iter(), url);
    }
}

#[cfg(not(feature = "cookies"))]
impl Cookies {
    fn add_to(&self, _: &mut http::HeaderMap, _: &Url) {}

    fn keep(&self, _: &http::HeaderMap, _: &Url) {}
}

impl Urls {
    pub fn new(urls: Vec<String>) -> Self {
        let replica = |url: &String| {
            let url = mrtr_web::parse(url).map_err(|fault| Error::Unreachable(format!("the URL {fault}")))?;
            let client = mrtr_web::client_for(&url).redirect(Policy::custom(redirect)).build();
            Ok((url, client.map_err(|error| unreachable(&error))?))
        };
        Self { replicas: urls.iter().map(replica).collect(), turn: Arc::default(), cookies: Arc::default() }
    }

    /// The same replicas and sockets, with no cookie of another connection's.
    pub fn for_connection(&self) -> Self {
        Self { cookies: Arc::default(), ..self.clone() }
    }

    fn prepare(&self, request: Request<Bytes>, replica: Option<usize>) -> Result<reqwest::RequestBuilder, Error> {
        let in_turn = || self.turn.fetch_add(1, Ordering::Relaxed) % self.replicas.len().max(1);
        let replica = replica.unwrap_or_else(in_turn);
        let found = self.replicas.get(replica);
        let found = found.ok_or_else(|| Error::Invalid(format!("there is no URL for replica {replica}")))?;
        let ((url, client), (mut head, body)) = (found.as_ref().map_err(Clone::clone)?, request.into_parts());
        self.cookies.add_to(&mut head.headers, url);
        Ok(client.request(head.method, url.clone()).headers(head.headers).body(body))
    }
}

/// Follows only a 307 or 308 within one origin, which is how Starlette sends `/mcp` on to `/mcp/` without serving it.
/// Another origin must not be shown the headers, and other statuses may come after the request was served.
fn redirect(attempt: Attempt<'_>) -> Action {
    let keeps_the_request = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let stays = attempt.previous().iter().all(|earlier| earlier.origin() == attempt.url().origin());
    if keeps_the_request && stays && attempt.previous().len() <= MOST_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

/// Names only the URL's origin, since the rest may hold a secret.
fn unreachable(error: &reqwest::Error) -> Error {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let place = error.url().map(|url| format!("{}: ", url.origin().ascii_serialization())).unwrap_or_default();
    Error::Unreachable(format!("{place}{}", causes.last().unwrap_or(error)))
}

impl Endpoint for Urls {
    fn send(
        &self,
        request: Request<Bytes>,
        replica: Option<usize>,
    ) -> BoxFuture<'static, Result<Response<Body>, Error>> {
        let (request, cookies) = (self.prepare(request, replica), self.cookies.clone());
        let sending = async move {
            let mut received =
                request?.send().await.map_err(|error| match error.is_connect() || error.is_builder() {
                    true => unreachable(&error),
                    false => Error::Closed,
                })?;
            let (status, headers) = (received.status(), std::mem::take(received.headers_mut()));
            cookies.keep(&headers, received.url());
            let chunks = stream::try_unfold(received, async |mut received| {
                Ok(received.chunk().await.map_err(|_| Error::Closed)?.map(|chunk| (chunk, received)))
            });
            let mut response = Response::new(Body::new(chunks));
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            Ok(response)
        };
        sending.boxed()
    }
}
