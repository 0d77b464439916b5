//! Who a request to the console is from: by a bearer token, a sign-in proxy's header, or a cookie.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, header};
use mrtr::{
    Principal,
    auth::{TokenError, Verifier},
    store::AnyStore,
};

use super::{People, sessions::Sessions};

/// A browser has one for each path that it was given one for. Each costs a read of the store.
const MOST_COOKIES: usize = 4;

pub struct Visitors {
    pub people: Arc<People>,
    sessions: Sessions,
    /// The cookie's name.
    pub cookie: String,
}

impl Visitors {
    pub fn new(people: Arc<People>, store: AnyStore, cookie: String) -> Self {
        Self { people, sessions: Sessions(store), cookie }
    }

    /// It is `None` if the request has no credential, or only a session that has ended.
    pub async fn find(&self, headers: &HeaderMap) -> Result<Option<Principal>, TokenError> {
        match (self.token_in(headers), &self.people.sign_on) {
            (Some(token), Some(sign_on)) => {
                let visitor = sign_on.verifier.verify(token).await?;
                match self.sessions.has_jwt_ended(token).await.map_err(TokenError::unavailable)? {
                    true => Err(TokenError::invalid("You have signed out, so this token no longer counts")),
                    false => Ok(Some(visitor)),
                }
            }
            (Some(token), None) => self.owner_of(token).map(Some),
            (None, _) => {
                for cookie in self.cookies_in(headers) {
                    let found = self.sessions.find(cookie, &self.people.visitors).await;
                    if let Some(visitor) = found.map_err(TokenError::unavailable)? {
                        return Ok(Some(visitor));
                    }
                }
                Ok(None)
            }
        }
    }

    /// Opens a session in place of any that the browser has, and gives its cookie's value.
    pub async fn sign_in(&self, token: &str, headers: &HeaderMap) -> Result<(Principal, String), TokenError> {
        let visitor = self.owner_of(token)?;
        self.end_sessions(headers).await?;
        Ok((visitor, self.sessions.open(token).await.map_err(TokenError::unavailable)?))
    }

    pub async fn sign_out(&self, headers: &HeaderMap) -> Result<(), TokenError> {
        if let Some((token, sign_on)) = self.token_in(headers).zip(self.people.sign_on.as_ref()) {
            match sign_on.verifier.verify(token).await {
                Ok(_) => self.sessions.end_jwt(token).await.map_err(TokenError::unavailable)?,
                Err(error) if error.is_unavailable() => return Err(error),
                Err(_) => {}
            }
        }
        self.end_sessions(headers).await
    }

    async fn end_sessions(&self, headers: &HeaderMap) -> Result<(), TokenError> {
        for cookie in self.cookies_in(headers) {
            self.sessions.end(cookie).await.map_err(TokenError::unavailable)?;
        }
        Ok(())
    }

    fn owner_of(&self, token: &str) -> Result<Principal, TokenError> {
        let People { visitors, agents, .. } = &*self.people;
        visitors.owner_of(token).cloned().ok_or_else(|| {
            TokenError::invalid(match agents.owner_of(token) {
                Some(_) => "That token is for MCP, and the console takes only a console_token",
                None => "That token is not known",
            })
        })
    }

    fn token_in<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        let text = |name: &HeaderName| headers.get(name)?.to_str().ok().map(str::trim);
        let forwarded = self.people.sign_on.as_ref().and_then(|sign_on| text(sign_on.header.as_ref()?));
        let forwarded = forwarded.map(|value| without_scheme(value).unwrap_or(value));
        forwarded.or_else(|| without_scheme(text(&header::AUTHORIZATION)?))
    }

    fn cookies_in<'a>(&self, headers: &'a HeaderMap) -> Vec<&'a str> {
        let all = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let own =
            all.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(&self.cookie)?.strip_prefix('='));
        own.take(MOST_COOKIES).collect()
    }
}

fn without_scheme(credentials: &str) -> Option<&str> {
    let (scheme, token) = credentials.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
