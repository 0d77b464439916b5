//! What is measured of calls. Each function prints a Markdown table.

use mrtr::Result;

use crate::{
    contestant::{Contestant, TURNS, median, quantile},
    load::Load,
    process::{Process, setting},
};

async fn take_turns(contestants: &mut [Contestant]) -> Result<()> {
    for _ in 0..TURNS {
        for contestant in &mut *contestants {
            contestant.turn(Load::confirm).await?;
        }
    }
    Ok(())
}

/// A confirmation against hand-written rmcp, in both builds, on a busy server and on one that is nearly idle.
pub async fn compare() -> Result<()> {
    println!(
        "| Build | Connections | rmcp | mrtr on memory | mrtr on Redis | Redis's own CPU |\n|---|---|---|---|---|---|"
    );
    let plain = std::env::current_exe()?.to_string_lossy().into_owned();
    for (build, program) in [("Default", plain), ("LTO", setting("MRTR_WITH_LTO")?)] {
        for connections in [16, 1] {
            let mrtr = |store: &str| Process::start(&program, &["mrtr", "ADDRESS", store]);
            let mut all = [
                Contestant::new("rmcp", false, |_| Process::start(&program, &["rmcp", "ADDRESS"]))?,
                Contestant::new("Memory", false, mrtr)?,
                Contestant::new("Redis", true, mrtr)?,
            ];
            for contestant in &mut all {
                (contestant.load.connections, contestant.per_turn) =
                    (connections, if connections == 1 { 1000 } else { 3000 });
                contestant.load.confirm(contestant.per_turn).await?;
            }
            take_turns(&mut all).await?;
            let [rmcp, memory, redis] = &all;
            let cost = |each: &Contestant| format!("{:.0} µs ({:.2}×)", median(&each.cpu), each.times(rmcp));
            let (least, own) = (median(&rmcp.cpu), redis.database_cpu());
            println!("| {build} | {connections} | {least:.0} µs | {} | {} | {own} |", cost(memory), cost(redis));
        }
    }
    Ok(())
}

/// A confirmation on every store, and on other servers.
pub async fn servers() -> Result<()> {
    let (testbed, python) = (setting("MRTR_TESTBED")?, setting("MRTR_PYTHON")?);
    let testbed = |store: &str| Process::start(&testbed, &["--listen", "ADDRESS", "--store", store]);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../interop/python_server.py");
    let encrypted = |store: &str| Process::role(&["mrtr", "ADDRESS", store, "--encrypt"]);
    let plain = |store: &str| Process::role(&["mrtr", "ADDRESS", store]);
    let on_sqlite = |_: &str| Process::role(&["mrtr", "ADDRESS", "sqlite:calls.db"]);
    let mut all = [
        Contestant::new("Hand-written rmcp", false, |_| Process::role(&["rmcp", "ADDRESS"]))?,
        Contestant::mrtr("mrtr, memory", false)?,
        Contestant::mrtr("mrtr, Redis", true)?,
        Contestant::new("mrtr, Redis, encrypted", true, encrypted)?,
        Contestant { per_turn: 600, ..Contestant::new("mrtr, SQLite", false, on_sqlite)? },
        Contestant { per_turn: 600, ..Contestant::on_postgres("mrtr, Postgres", plain).await? },
        Contestant::new("Testbed, memory", false, testbed)?,
        Contestant::new("Testbed, Redis", true, testbed)?,
        Contestant {
            per_turn: 200,
            ..Contestant::new("Python SDK", false, |_| Process::start(&python, &[script, "--port", "PORT"]))?
        },
    ];
    for contestant in &all {
        contestant.load.confirm(contestant.per_turn).await?;
    }
    take_turns(&mut all).await?;
    println!(
        "\n| Server | CPU per confirmation | Against rmcp | The database's own CPU | Per second | Median | 99th percentile |"
    );
    println!("|---|---|---|---|---|---|---|");
    for each in &all {
        let (cpu, ratios) = (median(&each.cpu), format!("{:.2}×", each.times(&all[0])));
        let latency = format!("{:.1} ms | {:.1} ms", median(&each.latencies), quantile(&each.latencies, 0.99));
        println!(
            "| {} | {cpu:.0} µs | {ratios} | {} | {:.0} | {latency} |",
            each.name,
            each.database_cpu(),
            median(&each.rates)
        );
    }
    Ok(())
}

pub async fn waiting_modern() -> Result<()> {
    println!(
        "\n| Store | Waiting calls | Bytes each on the replica | Bytes each in Redis \
         | CPU per confirmation | Against 10,000 |"
    );
    println!("|---|---|---|---|---|---|");
    for (name, on_redis) in [("Memory", false), ("Redis", true)] {
        let (mut pair, mut sizes) = (Vec::new(), Vec::new());
        for waiting in [10_000, 100_000] {
            let contestant = Contestant { per_turn: 600, ..Contestant::mrtr(name, on_redis)? };
            let memory = || -> Result<_> {
                Ok((contestant.server.memory()?, contestant.redis.as_ref().map(Process::redis_memory).transpose()?))
            };
            contestant.load.confirm(500).await?;
            let before = memory()?;
            contestant.load.leave_waiting(waiting).await?;
            let (after, count) = (memory()?, waiting as f64);
            let in_redis =
                after.1.zip(before.1).map_or("-".into(), |(after, before)| format!("{:.0}", (after - before) / count));
            sizes.push(format!("{waiting} | {:.0} | {in_redis}", (after.0 - before.0) / count));
            pair.push(contestant);
        }
        take_turns(&mut pair).await?;
        for (contestant, sizes) in pair.iter().zip(sizes) {
            println!("| {name} | {sizes} | {:.0} µs | {:.2}× |", median(&contestant.cpu), contestant.times(&pair[0]));
        }
    }
    Ok(())
}

pub async fn waiting_legacy() -> Result<()> {
    // Each holds a socket, and 1,024 is a common limit.
    const WAITING: usize = 900;
    println!("\n| Store | KiB on its replica for a waiting legacy call |\n|---|---|");
    for (name, on_redis) in [("Memory", false), ("Redis", true)] {
        let Contestant { server, load, redis: _redis, .. } = Contestant::mrtr(name, on_redis)?;
        let mut streams = vec![load.leave_legacy_waiting().await?];
        let before = server.memory()?;
        for _ in 0..WAITING {
            streams.push(load.leave_legacy_waiting().await?);
        }
        println!("| {name} | {:.1} |", (server.memory()? - before) / WAITING as f64 / 1024.0);
    }
    Ok(())
}

pub async fn long_calls() -> Result<()> {
    println!("\n| Store | Steps | Questions | CPU per call | CPU per round | Redis's own CPU per call |");
    println!("|---|---|---|---|---|---|");
    for (name, on_redis) in [("Memory", false), ("Redis", true)] {
        let mut pair = Vec::new();
        for questions in [2, 20] {
            pair.push((questions, Contestant { per_turn: 1280 / questions, ..Contestant::mrtr(name, on_redis)? }));
        }
        for _ in 0..TURNS {
            for (questions, contestant) in &mut pair {
                contestant.turn(async |load, count| load.long(count, *questions).await).await?;
            }
        }
        for (questions, contestant) in &pair {
            let (cpu, rounds) = (median(&contestant.cpu), *questions as f64 + 1.0);
            println!(
                "| {name} | {} | {questions} | {cpu:.0} µs | {:.0} µs | {} |",
                questions * 10,
                cpu / rounds,
                contestant.database_cpu()
            );
        }
    }
    Ok(())
}
