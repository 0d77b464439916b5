//! An agent asks for a large refund, and two managers decide in their browsers. The server is in `server.rs`;
//! this file is the demonstration.

mod server;

use std::time::Duration;

use axum::{Extension, Router};
use mrtr::{HttpService, Principal, ProtocolVersion, Result};
use mrtr_console::Console;
use mrtr_testing::{Client, Round};
use serde_json::json;
use tokio::net::TcpListener;
use tower::Layer;
use uuid::Uuid;

use self::server::{Ledger, MANAGERS, server};

const MANAGER_NAMES: [&str; 2] = ["maria", "noor"];
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The shop, served on loopback.
struct Shop {
    ledger: Ledger,
    agent: Client,
    /// Each manager's address for the console.
    links: Vec<String>,
}

/// A secret path for each principal stands in for your own sign-in. Unlike a cookie, it lets one browser be
/// both managers.
async fn open_shop() -> Result<Shop> {
    let ledger = Ledger::default();
    let server = server(ledger.clone()).build()?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let site = format!("http://{}", listener.local_addr()?);
    let secret_path = || format!("/{}", Uuid::new_v4().simple());

    let path = secret_path();
    let mcp = Extension(Principal::new("support-agent")).layer(HttpService::new(server.clone()));
    let mut routes = Router::new().route_service(&path, mcp);
    let agent = Client::http([format!("{site}{path}")], ProtocolVersion::V2026_07_28).with_tasks();

    let mut links = Vec::new();
    for name in MANAGER_NAMES {
        let (path, manager) = (secret_path(), Principal::new(name).with_groups([MANAGERS]));
        routes = routes.nest_service(&path, Extension(manager).layer(Console::new(server.clone()).path(&path)));
        links.push(format!("{site}{path}"));
    }
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(Shop { ledger, agent, links })
}

async fn ask_for_refund(agent: &Client) -> Round {
    let reason =
        "The espresso machine arrived with a cracked boiler.\nThe customer sent photos, and wants no replacement.";
    agent.begin("refund", json!({"order": "A-1042", "cents": 184_900, "reason": reason})).await
}

/// Polls the task, as an agent would. The first poll after the last approval is what runs the tool.
async fn result_of(task: &Round) -> String {
    loop {
        match task.poll().await {
            polled if polled.is_waiting() => tokio::time::sleep(POLL_INTERVAL).await,
            ended if ended.is_success() => return ended.text(),
            ended => return ended.failure(),
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let shop = open_shop().await?;
    let task = ask_for_refund(&shop.agent).await;
    println!("An agent asks for a large refund, which needs the approval of two managers.");
    println!("\nOpen each manager's link. Approve as both, or reject as either.");
    for (name, link) in MANAGER_NAMES.iter().zip(&shop.links) {
        println!("  {name:5}  {link}");
    }
    println!();

    println!("The agent is told: {}", result_of(&task).await);
    println!("It asks for the result again: {}", result_of(&task).await);
    println!("Refunds paid: {}.", shop.ledger.lock().len());

    let stop = mrtr::shutdown_signal()?;
    println!("\nThe pages stay up until Ctrl-C.");
    stop.await;
    Ok(())
}

#[cfg(test)]
mod tests {
    use mrtr_testing::Answer;
    use serde_json::Value;

    use super::*;

    async fn vote(link: &str, verb: &str, body: Value) {
        let inbox = reqwest::get(format!("{link}/api/reviews")).await.unwrap().text().await.unwrap();
        let inbox: Value = serde_json::from_str(&inbox).unwrap();
        let url = format!("{link}/api/reviews/{}/{verb}", inbox["reviews"][0]["id"].as_str().unwrap());
        assert_eq!(reqwest::Client::new().post(url).body(body.to_string()).send().await.unwrap().status(), 200);
    }

    #[tokio::test]
    async fn a_large_refund_is_paid_once_after_both_managers_approve() {
        let shop = open_shop().await.unwrap();
        let task = ask_for_refund(&shop.agent).await;
        vote(&shop.links[0], "approve", json!({})).await;
        assert_eq!((task.poll().await.status(), shop.ledger.lock().len()), (Some("working"), 0));

        vote(&shop.links[1], "approve", json!({})).await;
        let report = r#"Refunded $1849.00 for order "A-1042", approved by maria and noor."#;
        assert_eq!([result_of(&task).await, result_of(&task).await], [report; 2]);
        assert_eq!(shop.ledger.lock().len(), 1);
    }

    #[tokio::test]
    async fn one_rejection_pays_nothing_and_its_reason_reaches_the_agent() {
        let shop = open_shop().await.unwrap();
        let task = ask_for_refund(&shop.agent).await;
        vote(&shop.links[0], "approve", json!({})).await;
        vote(&shop.links[1], "reject", json!({"reason": "Offer a repair first"})).await;
        assert!(result_of(&task).await.contains("Offer a repair first"));
        assert!(shop.ledger.lock().is_empty());
    }

    #[tokio::test]
    async fn a_small_refund_needs_no_manager() {
        let shop = open_shop().await.unwrap();
        let refund = json!({"order": "A-7", "cents": 450, "reason": "It came late."});
        assert!(shop.agent.call("refund", refund, [Answer::yes()]).await.is_success());
        assert_eq!(shop.ledger.lock().len(), 1);
    }
}
