//! A URL question, with the real page that completes it.
//!
//! ```sh
//! cargo run --example connect_account
//! mrtr call --url http://127.0.0.1:8000/mcp --header 'Authorization: Basic YWRhOnNlc2FtZQ==' connect_account
//! ```
//!
//! Sign in on the page as `ada`, with the password `sesame`.
//!
//! Secrets never go in a form, whose answer passes through the client and perhaps the model. They
//! go from the browser to your own route. What the route passes to `complete` is kept in the store,
//! as plain JSON, for the time to live; so are the question's message and its user. This route
//! therefore puts the key in a vault, and completes with its last characters alone.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Extension, Form, Router,
    extract::{Path, Request, State},
    http::{StatusCode, header},
    middleware::{self, Next},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use mrtr::{Context, HttpService, Principal, Result, Server, ServerBuilder, Tool, UrlError};
use parking_lot::Mutex;

const ADDRESS: &str = "127.0.0.1:8000";
const PAGE: &str = r#"<!doctype html><title>Connect your account</title><h1>Connect your account</h1>
<form method="post"><label>API key <input name="key" type="password" required minlength="8"></label>
<button>Connect</button></form>"#;

type Vault = Arc<Mutex<HashMap<String, String>>>;

#[derive(serde::Deserialize)]
struct Submission {
    key: String,
}

async fn connect_account(ctx: Context) -> Result<String> {
    let page = |id: &str| format!("http://{ADDRESS}/connect/{id}");
    let ending: String = ctx.elicit_url("connect", "Enter your API key on our page.", page).await?;
    Ok(format!("Connected with the key that ends in {ending}"))
}

fn server() -> ServerBuilder {
    Server::builder("accounts", "1.0")
        .tool(Tool::new("connect_account", connect_account).description("Connects an account"))
}

fn refusal(error: UrlError) -> (StatusCode, String) {
    let status = match error {
        UrlError::Unknown => StatusCode::NOT_FOUND,
        UrlError::Forbidden => StatusCode::FORBIDDEN,
        UrlError::AlreadyCompleted => StatusCode::CONFLICT,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, error.to_string())
}

async fn show(
    State((server, _)): State<(Server, Vault)>,
    Path(id): Path<String>,
    Extension(visitor): Extension<Principal>,
) -> Result<Html<&'static str>, (StatusCode, String)> {
    server.url_question(&id, Some(&visitor)).await.map_err(refusal)?;
    Ok(Html(PAGE))
}

async fn submit(
    State((server, vault)): State<(Server, Vault)>,
    Path(id): Path<String>,
    Extension(visitor): Extension<Principal>,
    Form(Submission { key }): Form<Submission>,
) -> Result<&'static str, (StatusCode, String)> {
    // This refuses anyone but the call's user, so a forwarded link is of no use.
    let question = server.url_question(&id, Some(&visitor)).await.map_err(refusal)?;
    let ending: String = key.chars().skip(key.chars().count().saturating_sub(4).max(4)).collect();
    vault.lock().insert(visitor.user().into(), key);
    question.complete(ending).await.map_err(refusal)?;
    Ok("Connected. You can close this page.")
}

/// Stands in for your own sign-in, of the MCP client and of the browser alike.
async fn authenticate(mut request: Request, next: Next) -> Response {
    if request.headers().get(header::AUTHORIZATION).is_none_or(|credentials| credentials != "Basic YWRhOnNlc2FtZQ==") {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"accounts\"")]).into_response();
    }
    request.extensions_mut().insert(Principal::new("ada"));
    next.run(request).await
}

fn app(server: Server, vault: Vault) -> Router {
    Router::new()
        .route("/connect/{id}", get(show).post(submit))
        .with_state((server.clone(), vault))
        .route_service("/mcp", HttpService::new(server))
        .layer(middleware::from_fn(authenticate))
}

#[tokio::main]
async fn main() -> Result<()> {
    let listener = tokio::net::TcpListener::bind(ADDRESS).await?;
    println!("Serving http://{ADDRESS}/mcp");
    Ok(axum::serve(listener, app(server().build()?, Vault::default())).await?)
}

#[cfg(test)]
mod tests {
    use mrtr::ProtocolVersion;
    use mrtr_testing::{Answer, Client, Matrix};
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn the_page_completes_the_call_and_the_key_stays_in_the_vault() {
        let (listener, vault) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Vault::default());
        let site = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, app(server().build().unwrap(), vault.clone())).into_future());
        let client = Client::http([format!("{site}/mcp")], ProtocolVersion::V2026_07_28)
            .with_header(header::AUTHORIZATION, "Basic YWRhOnNlc2FtZQ==".parse().unwrap());

        let asked = client.begin("connect_account", json!({})).await;
        let (browser, page) =
            (reqwest::Client::new(), format!("{site}/connect/{}", asked.question().url_id().unwrap()));
        assert_eq!(browser.get(&page).send().await.unwrap().status(), 401);
        assert_eq!(
            browser.get(&page).basic_auth("ada", Some("sesame")).send().await.unwrap().text().await.unwrap(),
            PAGE
        );
        let posting = browser
            .post(&page)
            .basic_auth("ada", Some("sesame"))
            .header("content-type", "application/x-www-form-urlencoded");
        assert_eq!(posting.body("key=very-secret-1234").send().await.unwrap().status(), 200);

        assert_eq!(asked.answer([Answer::accept(())]).await.text(), "Connected with the key that ends in 1234");
        assert_eq!(vault.lock()["ada"], "very-secret-1234");
    }

    #[tokio::test]
    async fn it_works_on_each_version_that_has_urls() {
        let matrix =
            Matrix::new("connect_account", json!({}), [Answer::complete("1234")]).principal(Principal::new("ada"));
        matrix.run(async || (), |()| server(), async |()| Vec::<String>::new()).await.assert_passed();
    }
}
