//! Seeded property: whatever is sent in whatever order, an approval runs its tool at most once.

use std::collections::HashMap;

use futures::future::join_all;

use crate::support::*;

const SEEDS: u64 = 60;
const CALLS: usize = 3;

async fn two_questions(Args(args): Args<Table>, State(world): State<World>, ctx: Context) -> Result<String> {
    ctx.confirm("first", "First?").await?;
    ctx.step("prepare", |_| world.act(format!("prepare {}", args.table))).await?;
    ctx.confirm("second", "Second?").await?;
    tokio::task::yield_now().await;
    world.log(format!("finish {}", args.table));
    Ok(args.table)
}

on_every_store!(
    async fn answers_duplicates_and_stale_handles_in_any_order(backend: &Backend) {
        let fleet = backend.with_tool(|| Tool::new("t", two_questions));
        let mut finished = 0;
        for seed in 0..SEEDS {
            let (mut random, client) = (fastrand::Rng::with_seed(seed), fleet.client(MODERN));
            let arguments = |call: usize| json!({"table": call.to_string()});
            let mut open = Vec::new();
            for call in 0..CALLS {
                open.push((call, client.begin("t", arguments(call)).await));
            }
            let mut replies = HashMap::new();
            for _ in 0..6 {
                let batch: Vec<_> = (0..random.usize(1..6))
                    .map(|_| {
                        let answers = [
                            Answer::yes(),
                            Answer::yes(),
                            Answer::yes(),
                            Answer::no(),
                            Answer::cancel(),
                            Answer::silent(),
                        ];
                        let (call, round) = random.choice(&open).unwrap().clone();
                        let target = if random.u8(..6) == 0 { random.usize(..CALLS) } else { call };
                        (
                            call,
                            target,
                            round.on(random.usize(..2)).with_param("arguments", arguments(target)),
                            random.choice(answers).unwrap(),
                        )
                    })
                    .collect();
                let sent = join_all(batch.iter().map(|(.., round, answer)| round.answer([answer.clone()]))).await;
                for ((call, target, round, _), reply) in batch.into_iter().zip(sent) {
                    if target != call {
                        assert_eq!(reply.error_code(), Some(-32602), "seed {seed}");
                        continue;
                    }
                    let seen = (call, format!("{reply:?}"), reply.handle().map(String::from));
                    assert_eq!(
                        *replies.entry(round.handle().unwrap().to_owned()).or_insert(seen.clone()),
                        seen,
                        "seed {seed}"
                    );
                    open.extend(reply.is_waiting().then_some((call, reply)));
                }
            }
            let effects = backend.world.take_effects();
            for call in 0..CALLS {
                let got = |part: &str| {
                    usize::from(replies.values().any(|(of, reply, _)| *of == call && reply.contains(part)))
                };
                let count =
                    |effect: &str| effects.iter().filter(|logged| **logged == format!("{effect} {call}")).count();
                assert_eq!(
                    (count("prepare"), count("finish")),
                    (got("Second?"), got("<- result")),
                    "seed {seed}, call {call}"
                );
                finished += count("finish");
            }
        }
        assert!(finished > 10, "only {finished} calls came to their end");
    }
);
