//! The testbed's own router: bearer tokens, MCP, and the route that completes URL questions.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    extract::{Path, Request, State},
    http::{StatusCode, header::AUTHORIZATION},
    middleware::{self, Next},
    response::Response,
    routing::post,
    serve::ListenerExt,
};
use mrtr::{HttpService, Principal, Result, Server, UrlError};
use tokio::net::TcpListener;

#[derive(Clone)]
pub struct Token {
    name: String,
    secret: String,
}

pub fn parse_token(text: &str) -> Result<Token, &'static str> {
    let (name, secret) = text.split_once('=').ok_or("write it as NAME=SECRET")?;
    Ok(Token { name: name.into(), secret: secret.into() })
}

async fn authenticate(
    State(tokens): State<Arc<[Token]>>,
    mut request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    let bearer = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let token = tokens.iter().find(|token| Some(token.secret.as_str()) == bearer).ok_or(StatusCode::UNAUTHORIZED)?;
    request.extensions_mut().insert(Principal::new(&token.name));
    Ok(next.run(request).await)
}

async fn complete(
    State(server): State<Server>,
    Path(id): Path<String>,
    visitor: Option<Extension<Principal>>,
    value: String,
) -> Result<(), (StatusCode, String)> {
    let completing = async { server.url_question(&id, visitor.as_deref()).await?.complete(value).await };
    completing.await.map_err(|error| {
        let status = match error {
            UrlError::Unknown => StatusCode::NOT_FOUND,
            UrlError::Forbidden => StatusCode::FORBIDDEN,
            UrlError::AlreadyCompleted => StatusCode::CONFLICT,
            UrlError::Value(_) => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, error.to_string())
    })
}

pub async fn serve(server: Server, address: SocketAddr, tokens: Vec<Token>) -> Result<()> {
    let mut app = Router::new()
        .route("/connect/{id}", post(complete))
        .with_state(server.clone())
        .route_service("/mcp", HttpService::new(server.clone()).allow_host(address.to_string()));
    if !tokens.is_empty() {
        app = app.layer(middleware::from_fn_with_state(Arc::from(tokens), authenticate));
    }
    let (stop_accepting, stop) = (mrtr::shutdown_signal()?, mrtr::shutdown_signal()?);
    server.start().await?;
    let listener = TcpListener::bind(address).await?.tap_io(|stream| _ = stream.set_nodelay(true));
    let serving = tokio::spawn(axum::serve(listener, app).with_graceful_shutdown(stop_accepting).into_future());
    stop.await;
    server.shutdown().await;
    // The last replies are still on their way out.
    tokio::time::timeout(Duration::from_secs(1), serving).await.ok();
    Ok(())
}
