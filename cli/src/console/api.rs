//! Requests to a console. Each is sent once, and only to the address that the user gave.

use std::{error::Error, time::Duration};

use http::{
    HeaderMap,
    header::{ACCEPT, CONTENT_TYPE},
};
use reqwest::{Client, RequestBuilder, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    address::{Address, Kind, encode},
    options::Console,
    reply::{Document, Reply, Setback},
};
use crate::{Stop, options, terminal::text};

/// Idle connections are dropped this soon. One that lay idle while a person read a review may be dead, and a POST on it
/// would have an unknown outcome.
const LONGEST_IDLE: Duration = Duration::from_secs(1);

pub struct Api {
    client: Client,
    headers: HeaderMap,
    timeout: Duration,
    address: Address,
    pub kind: Kind,
}

impl Api {
    pub fn for_list(console: &Console, kind: Kind) -> Result<Self, Stop> {
        Self::new(console, kind, Address::parse(console.url.as_deref())?)
    }

    /// Also gives the bare id, since a page's URL may have been typed.
    pub fn for_item(console: &Console, kind: Kind, typed: &str) -> Result<(Self, String), Stop> {
        let (address, id) = Address::with_id(console.url.as_deref(), kind, typed)?;
        Ok((Self::new(console, kind, address)?, id))
    }

    fn new(console: &Console, kind: Kind, address: Address) -> Result<Self, Stop> {
        let headers = HeaderMap::from_iter(options::headers(&console.header)?);
        let client = mrtr_web::client_for(address.url())
            .pool_idle_timeout(LONGEST_IDLE)
            .timeout(console.timeout)
            .build()
            .map_err(|error| Stop::Usage(format!("cannot make an HTTP client: {}", cause(&error))))?;
        Ok(Self { client, headers, timeout: console.timeout, address, kind })
    }

    pub async fn page<T: DeserializeOwned>(&self, query: &[(&str, &str)]) -> Result<T, Stop> {
        let mut url = self.address.route(&[self.kind.list()])?;
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let reply = self.send(self.client.get(url.clone()), &url).await?;
        Ok(reply.list()?)
    }

    pub async fn get<T: DeserializeOwned>(&self, id: &str) -> Result<Document<T>, Stop> {
        let url = self.address.route(&[self.kind.list(), id])?;
        let reply = self.send(self.client.get(url.clone()), &url).await?;
        Ok(reply.read()?)
    }

    /// Posts to a route within the list: an id and an action, an action on the whole list, or the list itself.
    pub async fn post<T: DeserializeOwned>(&self, route: &[&str], body: &Value) -> Result<Document<T>, Stop> {
        let url = self.address.route(&[&[self.kind.list()], route].concat())?;
        let item = match (self.kind, route) {
            (Kind::Review | Kind::Call, [id, _]) => format!(" {}", encode(id)),
            _ => String::new(),
        };
        let request = self.client.post(url.clone()).header(CONTENT_TYPE, "application/json").body(body.to_string());
        let outcome = self.send(request, &url).await.and_then(|reply| reply.read());
        outcome.map_err(|setback| match setback {
            Setback::Unclear(why) => Stop::Usage(format!(
                "{why}\nThe outcome is unknown: the request may have taken effect, and was not sent again. \
                 Look with `mrtr {}{item}`.",
                self.kind.list(),
            )),
            certain => certain.into(),
        })
    }

    async fn send(&self, request: RequestBuilder, url: &Url) -> Result<Reply, Setback> {
        let request = request.header(ACCEPT, "application/json").headers(self.headers.clone());
        let exchange = async { Reply::receive(request.send().await?).await };
        exchange.await.map_err(|error| {
            let url = mrtr_web::shown(url);
            if error.is_connect() || error.is_builder() {
                Setback::NotReached(format!("cannot reach {url}: {}", cause(&error)))
            } else if error.is_timeout() {
                Setback::Unclear(format!("{url} did not reply within --timeout, which is {:?}", self.timeout))
            } else {
                Setback::Unclear(format!("the connection to {url} broke: {}", cause(&error)))
            }
        })
    }
}

/// The innermost error, since the outer ones say only that a request failed, and to which URL.
fn cause(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    text::line(&innermost.to_string())
}
