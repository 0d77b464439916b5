//! A server under measurement, and what its turns have cost.

use std::time::Instant;

use mrtr::Result;
use test_servers::postgres::Postgres;

use crate::{
    load::Load,
    process::{Process, cpu_of_postgres},
};

/// Contestants take turns, so that the machine's drift falls on all alike.
pub const TURNS: usize = 15;

pub struct Contestant {
    pub name: &'static str,
    pub server: Process,
    pub redis: Option<Process>,
    pub postgres: Option<Postgres>,
    pub load: Load,
    pub per_turn: usize,
    pub cpu: Vec<f64>,
    pub database_cpu: Vec<f64>,
    pub rates: Vec<f64>,
    pub latencies: Vec<f64>,
}

pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

pub fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}

/// The tests' Postgres is set to start quickly. This one has its defaults back.
pub async fn postgres() -> Postgres {
    Postgres::start(&["fsync = on", "shared_buffers = 128MB"]).await
}

impl Contestant {
    pub fn new(name: &'static str, on_redis: bool, start: impl FnOnce(&str) -> Result<Process>) -> Result<Self> {
        let redis = on_redis.then(Process::redis).transpose()?;
        let server = start(&redis.as_ref().map_or("memory".into(), Process::redis_url))?;
        let (cpu, database_cpu, rates, latencies) = Default::default();
        Ok(Self {
            name,
            load: Load::new(server.address),
            server,
            redis,
            postgres: None,
            per_turn: 3000,
            cpu,
            database_cpu,
            rates,
            latencies,
        })
    }

    pub fn mrtr(name: &'static str, on_redis: bool) -> Result<Self> {
        Self::new(name, on_redis, |store| Process::role(&["mrtr", "ADDRESS", store]))
    }

    pub async fn on_postgres(name: &'static str, start: impl FnOnce(&str) -> Result<Process>) -> Result<Self> {
        let postgres = postgres().await;
        let contestant = Self::new(name, false, |_| start(&postgres.url()))?;
        Ok(Self { postgres: Some(postgres), ..contestant })
    }

    fn database_cpu_so_far(&self) -> Result<Option<f64>> {
        self.redis.as_ref().map(Process::cpu).or(self.postgres.as_ref().map(cpu_of_postgres)).transpose()
    }

    pub async fn turn(&mut self, work: impl AsyncFnOnce(&Load, usize) -> Result<Vec<f64>>) -> Result<()> {
        let (before, database_before) = (self.server.cpu()?, self.database_cpu_so_far()?);
        let (since, count) = (Instant::now(), self.per_turn as f64);
        self.latencies.extend(work(&self.load, self.per_turn).await?);
        self.rates.push(count / since.elapsed().as_secs_f64());
        self.cpu.push((self.server.cpu()? - before) / count);
        let of_database = self.database_cpu_so_far()?.zip(database_before);
        self.database_cpu.extend(of_database.map(|(after, before)| (after - before) / count));
        Ok(())
    }

    pub fn database_cpu(&self) -> String {
        if self.database_cpu.is_empty() { "-".into() } else { format!("{:.0} µs", median(&self.database_cpu)) }
    }

    /// The median of the ratios turn by turn.
    pub fn times(&self, other: &Self) -> f64 {
        median(&self.cpu.iter().zip(&other.cpu).map(|(own, other)| own / other).collect::<Vec<_>>())
    }
}
