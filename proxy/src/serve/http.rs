//! `/mcp` or each `/mcp/NAME`, `/console`, `/metrics` and `/ready`.

use std::convert::identity;

use axum::{Router, routing::get};
use futures::future::join_all;
use http::{StatusCode, header};
use metrics_exporter_prometheus::PrometheusBuilder;
use mrtr::{Console, HttpService, Server, auth::Authorization};
use tokio::net::TcpListener;

use super::{Site, reload::Agents};
use crate::{
    Error,
    gateway::{Gateway, Party},
    settings::{Listen, Upstream},
    sign_in::{Door, Visitors},
};

pub async fn serve(site: &Site, listen: &Listen) -> Result<(), Error> {
    let unusable = |error| listen.place.mistake(format!("the proxy cannot listen on {}: {error}", listen.address));
    let listener = TcpListener::bind(listen.address).await.map_err(unusable)?;
    let address = listener.local_addr().map_err(unusable)?;
    let metrics = PrometheusBuilder::new().install_recorder().map_err(Error::new)?;
    let servers = site.servers(Party::able(), identity).await?;
    let metrics = async move || ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], metrics.render());
    let probe = |gateways: &[Gateway]| {
        let (server, gateways) = (servers[0].clone(), gateways.to_vec());
        get(async move || ready(&server, &gateways).await)
    };
    let mut routes =
        console(site, listen, &servers).route("/metrics", get(metrics)).route("/ready", probe(&site.gateways));
    let mut services = Vec::new();
    for (gateway, server) in site.gateways.iter().zip(&servers) {
        let upstream = gateway.settings();
        routes = upstream
            .name
            .iter()
            .fold(routes, |routes, name| routes.route(&format!("/ready/{name}"), probe(std::slice::from_ref(gateway))));
        services.push((upstream.path(), mcp(site, listen, server.clone(), upstream)?));
    }
    let stop = mrtr::shutdown_signal().map_err(Error::new)?;
    services.iter().for_each(|(path, _)| tracing::info!("serving MCP at http://{address}{path}"));
    HttpService::serve_each(services, routes, listener, stop).await.map_err(Error::new)
}

fn mcp(site: &Site, listen: &Listen, server: Server, upstream: &Upstream) -> Result<HttpService, Error> {
    let mut mcp =
        HttpService::new(server).allow_host(&listen.public_url.origin).allow_host(listen.address.ip().to_string());
    mcp = listen.origins.iter().fold(mcp, HttpService::allow_origin);
    if listen.has_any_host {
        mcp = mcp.allow_any_host();
    }
    match &site.settings.people {
        Some(people) => {
            let agents = Agents { current: site.current.clone(), upstream: upstream.name.clone() };
            let authorization =
                Authorization::new(listen.public_url.of(&upstream.path()), agents).map_err(Error::new)?;
            Ok(mcp.authorize(authorization.scopes(&people.scopes)))
        }
        None => Ok(mcp),
    }
}

/// It also answers for every path that nothing else takes.
fn console(site: &Site, listen: &Listen, servers: &[Server]) -> Router {
    let (console, store, url) =
        (Console::new(servers[0].clone()).beside(&servers[1..]), site.store.clone(), listen.public_url.clone());
    let paths = Vec::from_iter(site.gateways.iter().map(|gateway| gateway.settings().path())).join(", ");
    site.current.routes(move |settings| {
        let (people, nothing) =
            (settings.people.clone().unwrap_or_default(), format!("There is nothing here. MCP is at {paths}."));
        let door = Door {
            has_form: !people.visitors.is_empty(),
            visitors: Visitors::new(people, store.clone(), "mrtr_console".into()),
            links: None,
            origin: url.origin.clone(),
            prefix: url.path.clone(),
        };
        door.before(settings.operators.iter().fold(console.clone(), Console::operators))
            .fallback((StatusCode::NOT_FOUND, nothing))
    })
}

/// One upstream that can be used is enough, or a load balancer would stop them all for the sake of one. The reasons are
/// only traced, since this route needs no token.
async fn ready(server: &Server, gateways: &[Gateway]) -> (StatusCode, &'static str) {
    if let Err(error) = server.ready().await {
        tracing::warn!("not ready: {error}");
        return (
            StatusCode::SERVICE_UNAVAILABLE,
            "The store is unavailable, the audit is failing, or the proxy is shutting down.",
        );
    }
    match join_all(gateways.iter().map(Gateway::is_ready)).await.contains(&true) {
        true => (StatusCode::OK, "Ready."),
        false => (StatusCode::SERVICE_UNAVAILABLE, "The upstream cannot be started or reached, or refuses the proxy."),
    }
}
