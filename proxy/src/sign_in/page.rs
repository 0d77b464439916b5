//! The page for a visitor who is not signed in.

use axum::response::{Html, IntoResponse, Response};
use http::{StatusCode, header};
use uuid::Uuid;

const STYLE: &str = "main{font:1rem/1.5 system-ui,sans-serif;max-width:26rem;margin:15vh auto;padding:0 1rem}\
    label,input,button{display:block;box-sizing:border-box;width:100%;font:inherit}\
    input,button{margin:.25rem 0 1rem;padding:.5rem}[role=alert]{color:light-dark(#b5232b,#ff9494)}";

/// `action` must be percent-encoded, and nothing else on the page is a visitor's text.
pub fn form(action: &str, has_failed: bool) -> Response {
    let alert = if has_failed { "<p role=\"alert\">That token is not known.</p>" } else { "" };
    page(&format!(
        "{alert}<form method=\"post\" action=\"{action}\"><label for=\"token\">Your token</label>\
         <input id=\"token\" name=\"token\" type=\"password\" autocomplete=\"current-password\" required autofocus>\
         <button>Sign in</button></form>"
    ))
}

pub fn notice(text: &'static str) -> Response {
    page(&format!("<p>{text}</p>"))
}

fn page(content: &str) -> Response {
    let nonce = Uuid::new_v4().simple();
    let policy = format!("default-src 'none'; style-src 'nonce-{nonce}'; form-action 'self'; frame-ancestors 'none'");
    let headers = [
        (header::CONTENT_SECURITY_POLICY, policy.as_str()),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::WWW_AUTHENTICATE, "Bearer"),
    ];
    let html = format!(
        "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
         <meta name=\"color-scheme\" content=\"light dark\"><title>Sign in</title>\
         <style nonce=\"{nonce}\">{STYLE}</style><main><h1>Sign in</h1>{content}</main></html>"
    );
    (StatusCode::UNAUTHORIZED, headers, Html(html)).into_response()
}
