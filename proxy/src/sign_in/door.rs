//! Signs visitors in and out, before their requests reach the console, which has no sign-in of its own.

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Redirect, Response},
};
use http::{HeaderName, HeaderValue, Method, StatusCode, header, request::Parts};
use mrtr::{Console, auth::TokenError};
use mrtr_console::{LARGEST_BODY, SignIn};
use mrtr_web::{Origin, is_from_own_page};

use super::{Links, Visitors};

const CONSOLE: &str = "/console";
const SIGN_IN: &str = "/sign-in";
const SIGN_OUT: &str = "/sign-out";

pub struct Door {
    pub visitors: Visitors,
    /// Present on stdio, for the person at this machine.
    pub links: Option<Arc<Links>>,
    /// Whether anyone has a token that they could type.
    pub has_form: bool,
    /// Where browsers find the proxy, and what comes between that and `/console`.
    pub origin: String,
    pub prefix: String,
}

impl Door {
    /// The address of a link that leads to `page`, within the console.
    pub fn link(origin: &str, code: &str, page: &str) -> String {
        format!("{origin}{CONSOLE}{SIGN_IN}?code={code}&{}", query_for(page))
    }

    /// A router that serves every path under `/console` through this door.
    pub fn before(self, console: Console) -> Router {
        let console = console.path(self.path("")).mounted_at("").origin(&self.origin).sign_out(self.path(SIGN_OUT));
        let guarded =
            Router::new().fallback_service(console).layer(middleware::from_fn_with_state(Arc::new(self), admit));
        Router::new().nest_service(CONSOLE, guarded)
    }

    fn path(&self, page: &str) -> String {
        format!("{}{CONSOLE}{page}", self.prefix)
    }

    /// The header that sets the cookie, or with no value removes it.
    fn cookie(&self, value: Option<&str>) -> [(HeaderName, String); 1] {
        let (name, path) = (&self.visitors.cookie, self.path(""));
        let secure = if self.origin.starts_with("https:") { "; Secure" } else { "" };
        let (value, expiry) = value.map_or(("", "; Max-Age=0"), |value| (value, ""));
        // Lax, so that a notice's link works from a chat. The console refuses another site's POST by itself.
        [(header::SET_COOKIE, format!("{name}={value}; Path={path}; HttpOnly; SameSite=Lax{secure}{expiry}"))]
    }

    fn lead_to(&self, page: &str) -> Response {
        let is_safe = page.starts_with('/') && !page.contains("..") && page.bytes().all(|byte| byte.is_ascii_graphic());
        let address = self.path(if is_safe { page } else { "" });
        ([(header::CACHE_CONTROL, "no-store")], Redirect::to(&address)).into_response()
    }

    async fn sign_out(&self, head: &Parts) -> Response {
        if let Err(error) = self.visitors.sign_out(&head.headers).await {
            tracing::warn!("a visitor cannot be signed out: {error}");
            let message = "You are still signed in, since that could not be changed just now. Try again in a moment.";
            return (StatusCode::SERVICE_UNAVAILABLE, message).into_response();
        }
        let response = match self.visitors.people.sign_on.as_ref().and_then(|it| it.after_sign_out.clone()) {
            // A redirect would count as the form's own target, which the pages' policy keeps to this origin.
            Some(refresh) => ([(header::REFRESH, refresh)], "You have signed out.").into_response(),
            None => self.lead_to(&format!("{SIGN_IN}?out")),
        };
        (self.cookie(None), response).into_response()
    }

    /// Has the console ask for a sign-in, which leads on to `page`. It keeps any form that was posted.
    async fn turn_away(&self, mut request: Request, page: &str, fault: Option<TokenError>, console: Next) -> Response {
        let is_unavailable = fault.as_ref().is_some_and(TokenError::is_unavailable);
        let fault = match fault {
            Some(cause) if is_unavailable => {
                tracing::warn!("a visitor cannot be signed in: {cause}");
                Some("Nobody can be signed in just now, so try again in a moment".into())
            }
            None if request.uri().query() == Some("out") => Some("You have signed out".into()),
            fault => fault.as_ref().map(ToString::to_string),
        };
        let advice = if self.has_form {
            "The console takes your console_token, and not the token that your agent calls with."
        } else if self.links.is_some() {
            "This browser is not signed in, and each link signs in only once. Have the tool called again, and the \
             proxy opens a new one."
        } else if self.visitors.people.sign_on.is_some() {
            "Come through your organisation's sign-in."
        } else {
            "Nobody can sign in, since the settings have no [[user]] with a console_token, and no [jwt] with a \
             console_audience."
        };
        let form = self.has_form.then(|| self.path(&format!("{SIGN_IN}?{}", query_for(page))));
        request.extensions_mut().insert(SignIn { fault, advice, form });
        let mut response = console.run(request).await;
        match response.status() {
            StatusCode::UNAUTHORIZED if is_unavailable => *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE,
            StatusCode::UNAUTHORIZED => {
                response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            _ => {}
        }
        response
    }
}

async fn admit(State(door): State<Arc<Door>>, request: Request, console: Next) -> Response {
    let (mut head, mut body) = request.into_parts();
    let (is_sign_in, query) = (head.uri.path() == SIGN_IN, head.uri.query().unwrap_or_default().as_bytes());
    let code = field(query, "code").filter(|_| is_sign_in && head.method == Method::GET);
    let page = match head.uri.path_and_query() {
        _ if is_sign_in => field(query, "page").unwrap_or_default(),
        page => page.filter(|_| head.method == Method::GET).map(ToString::to_string).unwrap_or_default(),
    };
    let mut token = code.as_deref().and_then(|code| door.links.as_ref()?.redeem(code)).map(str::to_owned);

    // Another site must not sign a visitor in or out. Its POST goes on to the console, which refuses it.
    if head.method == Method::POST && is_from_own_page(&head, Origin::parse(&door.origin).as_ref()) {
        if head.uri.path() == SIGN_OUT {
            return door.sign_out(&head).await;
        }
        // Any form can have a token: one that came after its session had ended is posted again with it.
        if door.has_form && !head.uri.path().starts_with("/api/") {
            let Ok(form) = to_bytes(body, LARGEST_BODY).await else {
                return (StatusCode::PAYLOAD_TOO_LARGE, "The form is too long, so nothing was changed.")
                    .into_response();
            };
            (token, body) = (field(&form, "token"), Body::from(form));
        }
    }

    let found = match token {
        Some(token) => {
            door.visitors.sign_in(token.trim(), &head.headers).await.map(|(who, new)| (Some(who), Some(new)))
        }
        None if is_sign_in && code.is_none() => Ok((None, None)),
        None => door.visitors.find(&head.headers).await.map(|visitor| (visitor, None)),
    };
    let (visitor, session) = match found {
        Ok((Some(visitor), session)) => (visitor, session),
        refused => return door.turn_away(Request::from_parts(head, body), &page, refused.err(), console).await,
    };
    head.extensions.insert(visitor);
    let response = if is_sign_in { door.lead_to(&page) } else { console.run(Request::from_parts(head, body)).await };
    (session.map(|session| door.cookie(Some(&session))), response).into_response()
}

fn field(form: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(form).find(|(key, _)| key == name).map(|(_, value)| value.into())
}

fn query_for(page: &str) -> String {
    form_urlencoded::Serializer::new(String::new()).append_pair("page", page).finish()
}
