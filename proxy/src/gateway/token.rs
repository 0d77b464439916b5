//! The upstream's token, from `token_command`.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use http::HeaderValue;
use mrtr_client::Connector;
use tokio::{sync::Mutex, time::Instant};

use crate::settings::{Program, token};

const RUNS_WITHIN: Duration = Duration::from_secs(15);
const LONGEST_TOKEN: usize = 64 << 10;
/// The pause after a run that has failed, or has given the refused token again.
const REST: Duration = Duration::from_secs(1);

struct Run {
    outcome: Result<HeaderValue, String>,
    rests_until: Instant,
}

/// All the connector's clients share the token, so that requests which are refused together run the command once.
pub fn taking_tokens(connector: Connector, program: Program) -> Connector {
    let shared = Arc::new((program, Mutex::new(None::<Run>)));
    connector.tokens(move |refused| {
        let shared = shared.clone();
        async move {
            let mut last = shared.1.lock().await;
            let is_of_use =
                |outcome: &Result<_, _>| outcome.as_ref().is_ok_and(|token| Some(token) != refused.as_ref());
            if let Some(run) = last.as_ref().filter(|run| is_of_use(&run.outcome) || Instant::now() < run.rests_until) {
                return run.outcome.clone();
            }
            let outcome = run(&shared.0).await.map_err(|why| format!("`token_command` {why}"));
            let rests_until = Instant::now() + if is_of_use(&outcome) { Duration::ZERO } else { REST };
            last.insert(Run { outcome, rests_until }).outcome.clone()
        }
        .boxed()
    })
}

/// No error quotes what the command has printed on standard output.
async fn run(program: &Program) -> Result<HeaderValue, String> {
    let printed = program.run("", RUNS_WITHIN, LONGEST_TOKEN).await?;
    let printed = printed.trim();
    let printed = token(printed.strip_prefix("Bearer ").unwrap_or(printed))
        .map_err(|why| format!("must print only a token: {why}"))?;
    let mut value = HeaderValue::try_from(format!("Bearer {printed}")).expect("a token is visible ASCII");
    value.set_sensitive(true);
    (!printed.is_empty()).then_some(value).ok_or_else(|| "printed no token".into())
}
