//! The testbed over HTTP: bearer tokens, MCP, the console, and the routes for URL questions and events.

use std::{collections::HashMap, future::ready, net::SocketAddr};

use axum::{
    Extension, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::post,
};
use mrtr::{
    EventError, HttpService, Principal, Result, Server, UrlError,
    auth::{Authorization, TokenError},
};
use mrtr_console::Console;
use tokio::net::TcpListener;

/// A name, and what a flag gives it.
pub type Assignment = (String, String);

pub fn parse_assignment(text: &str) -> Result<Assignment, &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// The principal of each secret.
pub fn principals(tokens: &[Assignment], roles: &[Assignment]) -> HashMap<String, Principal> {
    let principal = |name: &str| {
        let identity = match name.split_once('@') {
            Some((user, tenant)) => Principal::new(user).with_tenant(tenant),
            None => Principal::new(name),
        };
        let roles = roles.iter().filter(|(holder, _)| holder == name).flat_map(|(_, roles)| roles.split(','));
        identity.with_scopes(roles.clone()).with_groups(roles)
    };
    tokens.iter().map(|(name, secret)| (secret.clone(), principal(name))).collect()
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

async fn deliver(
    State(server): State<Server>,
    Path(token): Path<String>,
    value: String,
) -> Result<(), (StatusCode, String)> {
    server.deliver_event(&token, value).await.map_err(|error| {
        let status = match error {
            EventError::Unknown => StatusCode::NOT_FOUND,
            EventError::AlreadyDelivered | EventError::Closed => StatusCode::CONFLICT,
            EventError::Invalid(_) => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, error.to_string())
    })
}

pub async fn serve(server: Server, address: SocketAddr, principals: HashMap<String, Principal>) -> Result<()> {
    let mut routes = Router::new()
        .route("/connect/{id}", post(complete))
        .route("/event/{token}", post(deliver))
        .with_state(server.clone());
    let mut mcp =
        HttpService::new(server.clone()).allow_host(address.to_string()).allow_origin("http://localhost:3000");
    if !principals.is_empty() {
        let verify = move |secret: String| {
            ready(
                principals.get(&secret).cloned().ok_or_else(|| TokenError::invalid("It is not one of the testbed's.")),
            )
        };
        let authorization = Authorization::new(format!("http://{address}/mcp"), verify)?;
        routes = routes.nest_service("/console", Console::new(server).operators("operator"));
        (routes, mcp) = (routes.route_layer(authorization.clone()), mcp.authorize(authorization));
    }
    let stop = mrtr::shutdown_signal()?;
    Ok(mcp.serve_with(routes, TcpListener::bind(address).await?, stop).await?)
}
