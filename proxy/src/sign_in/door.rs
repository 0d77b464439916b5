//! Signs visitors in before their requests reach the console, which has no sign-in of its own.

use std::{sync::Arc, time::SystemTime};

use axum::{
    Router,
    body::to_bytes,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Redirect, Response},
};
use http::{HeaderMap, Method, StatusCode, header};
use mrtr::{
    Console, Principal,
    auth::{TokenError, Verifier},
};

use super::{Links, People, page};

const CONSOLE: &str = "/console";
const SIGN_IN: &str = "/sign-in";
const LONGEST_FORM: usize = 16 << 10;

pub struct Door {
    pub people: People,
    /// Present on stdio, for the person at this machine.
    pub links: Option<Arc<Links>>,
    /// Whether anyone has a token that they could type.
    pub has_form: bool,
    /// What comes before `/console` in a browser's address.
    pub prefix: String,
    /// The cookie's name. Browsers share a cookie among all the ports of a host, so on stdio the name includes the
    /// port.
    pub cookie: String,
    pub is_https: bool,
}

impl Door {
    /// The address of a link that leads to `page`, within the console.
    pub fn link(origin: &str, code: &str, page: &str) -> String {
        format!("{origin}{CONSOLE}{SIGN_IN}?code={code}&{}", query_for(page))
    }

    /// A router that serves every path under `/console` through this door.
    pub fn before(self, console: Console) -> Router {
        let guarded =
            Router::new().fallback_service(console).layer(middleware::from_fn_with_state(Arc::new(self), admit));
        Router::new().nest_service(CONSOLE, guarded)
    }

    async fn visitor(&self, headers: &HeaderMap) -> Result<Option<Principal>, TokenError> {
        let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
        let bearer = text(&header::AUTHORIZATION).and_then(without_scheme);
        match &self.people {
            People::Users(users) if let Some(token) = bearer => Ok(users.with_token(token)),
            People::Users(users) => {
                let cookies =
                    headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
                let mut sessions = cookies.filter_map(|cookie| {
                    str::from_utf8(cookie).ok()?.trim().strip_prefix(&self.cookie)?.strip_prefix('=')
                });
                Ok(sessions.find_map(|session| users.in_session(session, SystemTime::now())))
            }
            People::Issuer(issuer) => {
                let forwarded =
                    issuer.console_header.as_ref().and_then(text).map(|value| without_scheme(value).unwrap_or(value));
                let Some(token) = forwarded.or(bearer) else { return Ok(None) };
                match issuer.for_console.as_ref() {
                    Some(verifier) if let Ok(visitor) = verifier.verify(token).await => Ok(Some(visitor)),
                    _ => issuer.for_mcp.verify(token).await.map(Some),
                }
            }
        }
    }

    /// Signs in the user who has this token, and redirects to `page`. It is `None` if nobody has the token.
    fn let_in(&self, token: Option<&str>, page: &str) -> Option<Response> {
        let People::Users(users) = &self.people else { return None };
        let session = users.open_session(token?.trim(), SystemTime::now())?;
        let (Self { cookie, prefix, .. }, secure) = (self, if self.is_https { "; Secure" } else { "" });
        // Lax, so that a notice's link works from a chat. The console refuses another site's POST by itself.
        let cookie = format!("{cookie}={session}; Path={prefix}{CONSOLE}; HttpOnly; SameSite=Lax{secure}");
        Some(([(header::SET_COOKIE, cookie)], self.lead_to(page)).into_response())
    }

    fn lead_to(&self, page: &str) -> Response {
        let is_safe = page.starts_with('/') && !page.contains("..") && page.bytes().all(|byte| byte.is_ascii_graphic());
        let address = format!("{}{CONSOLE}{}", self.prefix, if is_safe { page } else { "" });
        ([(header::CACHE_CONTROL, "no-store")], Redirect::to(&address)).into_response()
    }

    fn turn_away(&self, page: &str, has_failed: bool) -> Response {
        match &self.people {
            _ if self.has_form => {
                page::form(&format!("{}{CONSOLE}{SIGN_IN}?{}", self.prefix, query_for(page)), has_failed)
            }
            People::Users(_) => page::notice(
                "This browser is not signed in, and each link signs in only once. Have the tool called again, and the \
                 proxy opens a new one.",
            ),
            People::Issuer(_) => {
                page::notice("This request has no valid token. Come through your organisation's sign-in.")
            }
        }
    }

    async fn sign_in(&self, request: Request, is_signed_in: bool) -> Response {
        let (head, body) = request.into_parts();
        let query = head.uri.query().unwrap_or_default().as_bytes();
        let page = field(query, "page").unwrap_or_default();
        if head.method == Method::POST {
            // Another site could otherwise sign a visitor in as someone else.
            if head.headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
                return (StatusCode::FORBIDDEN, "This form came from another site.").into_response();
            }
            let token = to_bytes(body, LONGEST_FORM).await.ok().and_then(|form| field(&form, "token"));
            return self.let_in(token.as_deref(), &page).unwrap_or_else(|| self.turn_away(&page, true));
        }
        let code = field(query, "code");
        match self.let_in(code.as_deref().and_then(|code| self.links.as_ref()?.redeem(code)), &page) {
            Some(welcome) => welcome,
            None if code.is_some() && is_signed_in => self.lead_to(&page),
            None => self.turn_away(&page, false),
        }
    }
}

async fn admit(State(door): State<Arc<Door>>, mut request: Request, console: Next) -> Response {
    let visitor = match door.visitor(request.headers()).await {
        Err(error) if error.is_unavailable() => {
            tracing::warn!("a visitor's token cannot be checked: {error}");
            return (StatusCode::SERVICE_UNAVAILABLE, "The token cannot be checked now.").into_response();
        }
        visitor => visitor.ok().flatten(),
    };
    let (path, is_read) = (request.uri().path(), request.method() == Method::GET);
    match visitor {
        _ if path == SIGN_IN => return door.sign_in(request, visitor.is_some()).await,
        Some(visitor) => _ = request.extensions_mut().insert(visitor),
        // The console refuses these itself, in the form that a program expects.
        None if path.starts_with("/api") => {}
        None => {
            return door
                .turn_away(request.uri().path_and_query().filter(|_| is_read).map_or("", |it| it.as_str()), false);
        }
    }
    console.run(request).await
}

fn without_scheme(credentials: &str) -> Option<&str> {
    credentials
        .split_once(' ')
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim())
}

fn field(form: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(form).find(|(key, _)| key == name).map(|(_, value)| value.into())
}

fn query_for(page: &str) -> String {
    form_urlencoded::Serializer::new(String::new()).append_pair("page", page).finish()
}
