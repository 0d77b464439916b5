//! A resumable payment. If a replica dies mid-call, a resend or the same call again takes it over:
//! finished steps are skipped, and the interrupted one runs again under the same idempotency key.
//! A busy bank is tried again. Nobody ships a piano, so buying one is undone.
//!
//! ```sh
//! cargo run --example checkout
//! mrtr call --url http://127.0.0.1:8000/mcp checkout item=kettle
//! ```

use std::{collections::HashSet, sync::Arc};

use clap::Parser;
use mrtr::{
    Args, Confirmed, Context, Elicit, Error, Json, Resolve, Result, Retries, Server, ServerBuilder, State, Tool, Undo,
    quote,
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
struct Order {
    /// What to buy.
    item: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Price {
    cents: usize,
}

#[derive(Serialize, JsonSchema)]
struct Receipt {
    payment: String,
    parcel: String,
}

/// Stands in for services that honour idempotency keys: a repeated key gets the first reply.
#[derive(Clone, Default)]
struct Provider {
    requests: Arc<Mutex<Vec<(String, String)>>>,
    turned_away: Arc<Mutex<HashSet<String>>>,
}

impl Provider {
    async fn send(&self, request: String, key: &str) -> Result<String> {
        if request.starts_with("charge") && self.turned_away.lock().insert(key.into()) {
            return Err(Error::retryable("The bank is busy."));
        } else if request == "ship piano" {
            return Err(Error::new("No carrier takes a piano."));
        }
        let mut requests = self.requests.lock();
        let first = requests.iter().position(|(_, earlier)| earlier == key).unwrap_or(requests.len());
        requests.push((request, key.into()));
        Ok(format!("ref-{first}"))
    }
}

async fn approval(Args(order): Args<Order>) -> Result<Elicit<Confirmed<Price>>> {
    let price = Price { cents: 250 * order.item.chars().count() };
    Ok(Elicit::confirm_facts(format!("Pay {} cents for {}?", price.cents, quote(&order.item)), price))
}

async fn checkout(
    Args(order): Args<Order>,
    Resolve(approved): Resolve<Confirmed<Price>>,
    State(provider): State<Provider>,
    ctx: Context,
) -> Result<Json<Receipt>> {
    // The price that the person saw, whatever it is by now.
    let cents = approved.facts().cents;
    ctx.step("reserve", |step| provider.send(format!("reserve {}", order.item), step.key())).await?;
    let payment = ctx
        .step_with_retries("charge", Retries::tries(4), |step| provider.send(format!("charge {cents}"), step.key()))
        .await?;
    let parcel = ctx.step("ship", |step| provider.send(format!("ship {}", order.item), step.key())).await?;
    Ok(Json(Receipt { payment, parcel }))
}

/// Releases the reservation, or refunds the payment, whose reference the step gave.
async fn take_back(undo: Undo<String>, State(provider): State<Provider>) -> Result<()> {
    provider.send(format!("undo {} {}", undo.step(), undo.value()), undo.key()).await.map(drop)
}

fn server(provider: Provider) -> ServerBuilder {
    let tool = Tool::new("checkout", checkout)
        .description("Buys an item")
        .resolver("approval", approval)
        .resumable()
        .undo("reserve", take_back)
        .undo("charge", take_back);
    Server::builder("checkout", "1.0").state(provider).tool(tool)
}

#[derive(Parser)]
struct Options {
    /// Serve HTTP here, with MCP at /mcp
    #[arg(long, default_value = "127.0.0.1:8000")]
    listen: String,
    /// A store to share with other replicas, such as redis://localhost
    #[arg(long, value_name = "URL", default_value = "memory")]
    store: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let builder = server(Provider::default()).store(mrtr::store::open(options.store).await?);
    println!("Serving http://{}/mcp", options.listen);
    Ok(mrtr::serve_http(builder.build()?, options.listen).await?)
}

#[cfg(test)]
mod tests {
    use mrtr_testing::{Answer, Effect, Fleet, Matrix};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn what_cannot_be_shipped_is_refunded_and_released() {
        let provider = Provider::default();
        let fleet = Fleet::new(2, || server(provider.clone()));
        let client = fleet.client(mrtr::ProtocolVersion::V2026_07_28);
        let failure = client.call("checkout", serde_json::json!({"item": "piano"}), [Answer::yes()]).await.failure();
        assert!(failure.contains("Steps that were undone: `charge`, `reserve`."), "{failure}");
        let requests: Vec<_> = provider.requests.lock().iter().map(|(request, _)| request.clone()).collect();
        assert_eq!(requests, ["reserve piano", "charge 1250", "undo charge ref-1", "undo reserve ref-0"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_crash_repeats_only_a_step_and_only_under_its_key() {
        let report = Matrix::new("checkout", serde_json::json!({"item": "kettle"}), [Answer::yes()])
            .run(
                async || Provider::default(),
                |provider| server(provider.clone()),
                async |provider| {
                    provider.requests.lock().iter().map(|(request, key)| Effect::keyed(request, key)).collect()
                },
            )
            .await;
        report.assert_passed();
        for name in ["crash before charge is recorded", "repeat after a crash in charge"] {
            let case = report.cases().iter().find(|case| case.name() == name).unwrap();
            assert!(case.detail().contains("ref-1"), "the payment is the first one: {case:?}");
        }
    }
}
