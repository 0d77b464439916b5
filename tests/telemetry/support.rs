//! A shop to call, and the subscriber that keeps what every test traces.

use std::{
    io,
    sync::{LazyLock, Once},
    time::Duration,
};

use mrtr::{Context, Elicit, Result, Reviewers, Server, ServerBuilder, Tool};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tokio::sync::watch;
use tracing_subscriber::prelude::*;

pub static SPANS: LazyLock<watch::Sender<Vec<SpanData>>> = LazyLock::new(Default::default);
pub static LOG: LazyLock<watch::Sender<String>> = LazyLock::new(Default::default);

/// Keeps spans and log lines in memory, where a test can wait for them.
#[derive(Debug)]
struct Memory;

impl SpanExporter for Memory {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        SPANS.send_modify(|spans| spans.extend(batch));
        Ok(())
    }
}

impl io::Write for Memory {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.send_modify(|log| log.push_str(&String::from_utf8_lossy(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The subscriber is global, since scoped ones race with other tests over which call sites are enabled.
fn subscribe() {
    static SUBSCRIBE: Once = Once::new();
    SUBSCRIBE.call_once(|| {
        let tracer = SdkTracerProvider::builder().with_simple_exporter(Memory).build().tracer("tests");
        tracing_subscriber::registry()
            .with(tracing_opentelemetry::layer().with_tracer(tracer))
            .with(tracing_subscriber::fmt::layer().with_ansi(false).with_writer(|| Memory))
            .init();
    });
}

/// Waits for an event. The limit only turns a hang into a failure.
pub async fn eventually<T>(event: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), event).await.expect("it never happened")
}

pub async fn confirm(ctx: Context) -> Result<&'static str> {
    ctx.ask("order-17", Elicit::confirm("Go on?")).await?;
    tracing::info!("confirmed");
    Ok("Done")
}

async fn pay(ctx: Context) -> Result<String> {
    let review = Elicit::confirm("Pay the confidential sum?").reviewed_by(Reviewers::group("finance").quorum(2));
    Ok(format!("Approved by {}", ctx.ask("approval", review).await?.approvers().join(" and ")))
}

/// Has the tools `confirm`, which asks its caller, and `pay`, which needs two reviewers.
pub fn shop() -> ServerBuilder {
    subscribe();
    Server::builder("shop", "1.0").reviews().tool(Tool::new("confirm", confirm)).tool(Tool::new("pay", pay))
}
