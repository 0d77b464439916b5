//! `/mcp`, `/console`, `/metrics` and `/ready`.

use axum::{Router, routing::get};
use http::{StatusCode, header};
use metrics_exporter_prometheus::PrometheusBuilder;
use mrtr::{Console, HttpService, Server, auth::Authorization, store::AnyStore};
use tokio::net::TcpListener;

use super::{build, prepare};
use crate::{
    Error,
    gateway::{Gateway, Party},
    settings::{Listen, Settings},
    sign_in::{Door, Visitors},
};

pub async fn serve(settings: &Settings, listen: &Listen, gateway: &Gateway, store: &AnyStore) -> Result<(), Error> {
    let unusable = |error| listen.place.mistake(format!("the proxy cannot listen on {}: {error}", listen.address));
    let listener = TcpListener::bind(listen.address).await.map_err(unusable)?;
    let address = listener.local_addr().map_err(unusable)?;
    let metrics = PrometheusBuilder::new().install_recorder().map_err(Error::new)?;
    let server = build(prepare(settings, gateway, store, Party::able()).await?, gateway)?;
    let metrics = async move || ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], metrics.render());
    let probed = (server.clone(), gateway.clone());
    let routes = console(settings, listen, &server, store)
        .route("/metrics", get(metrics))
        .route("/ready", get(async move || ready(&probed.0, &probed.1).await))
        .fallback(async || (StatusCode::NOT_FOUND, "There is nothing here. MCP is at /mcp."));
    let (mcp, stop) = (mcp(settings, listen, server)?, mrtr::shutdown_signal().map_err(Error::new)?);
    tracing::info!("serving MCP at http://{address}/mcp");
    mcp.serve_with(routes, listener, stop).await.map_err(Error::new)
}

fn mcp(settings: &Settings, listen: &Listen, server: Server) -> Result<HttpService, Error> {
    let mut mcp =
        HttpService::new(server).allow_host(&listen.public_url.origin).allow_host(listen.address.ip().to_string());
    mcp = listen.origins.iter().fold(mcp, HttpService::allow_origin);
    if listen.has_any_host {
        mcp = mcp.allow_any_host();
    }
    match &settings.people {
        Some(people) => {
            let authorization = Authorization::new(listen.public_url.of("/mcp"), people.clone()).map_err(Error::new)?;
            Ok(mcp.authorize(authorization.scopes(&people.scopes)))
        }
        None => Ok(mcp),
    }
}

fn console(settings: &Settings, listen: &Listen, server: &Server, store: &AnyStore) -> Router {
    let people = settings.people.clone().unwrap_or_default();
    let door = Door {
        has_form: !people.visitors.is_empty(),
        visitors: Visitors::new(people, store.clone(), "mrtr_console".into()),
        links: None,
        origin: listen.public_url.origin.clone(),
        prefix: listen.public_url.path.clone(),
    };
    door.before(settings.operators.iter().fold(Console::new(server.clone()), Console::operators))
}

/// The reasons are only traced, since this route needs no token.
async fn ready(server: &Server, gateway: &Gateway) -> (StatusCode, &'static str) {
    if let Err(error) = server.ready().await {
        tracing::warn!("not ready: {error}");
        return (
            StatusCode::SERVICE_UNAVAILABLE,
            "The store is unavailable, the audit is failing, or the proxy is shutting down.",
        );
    }
    match gateway.is_ready().await {
        true => (StatusCode::OK, "Ready."),
        false => (StatusCode::SERVICE_UNAVAILABLE, "The upstream cannot be started or reached, or refuses the proxy."),
    }
}
