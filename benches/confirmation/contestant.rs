//! A server under measurement, and what its turns have cost.

use std::time::Instant;

use mrtr::Result;

use crate::{load::Load, process::Process};

/// Contestants take turns, so that the machine's drift falls on all alike.
pub const TURNS: usize = 15;

pub struct Contestant {
    pub name: &'static str,
    pub server: Process,
    pub redis: Option<Process>,
    pub load: Load,
    pub per_turn: usize,
    pub cpu: Vec<f64>,
    pub redis_cpu: Vec<f64>,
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

pub fn setting(name: &str) -> Result<String> {
    std::env::var(name).map_err(|_| format!("{name} is not set; run scripts/bench").into())
}

impl Contestant {
    pub fn new(name: &'static str, on_redis: bool, start: impl FnOnce(&str) -> Result<Process>) -> Result<Self> {
        let redis = on_redis.then(Process::redis).transpose()?;
        let server = start(&redis.as_ref().map_or("memory".into(), Process::redis_url))?;
        let (cpu, redis_cpu, rates, latencies) = Default::default();
        Ok(Self {
            name,
            load: Load::new(server.address),
            server,
            redis,
            per_turn: 3000,
            cpu,
            redis_cpu,
            rates,
            latencies,
        })
    }

    pub fn mrtr(name: &'static str, on_redis: bool) -> Result<Self> {
        Self::new(name, on_redis, |store| Process::role(&["mrtr", "ADDRESS", store]))
    }

    fn cpu_so_far(&self) -> Result<(f64, f64)> {
        Ok((self.server.cpu()?, self.redis.as_ref().map_or(Ok(0.0), Process::cpu)?))
    }

    pub async fn turn(&mut self, work: impl AsyncFnOnce(&Load, usize) -> Result<Vec<f64>>) -> Result<()> {
        let (before, since, count) = (self.cpu_so_far()?, Instant::now(), self.per_turn as f64);
        self.latencies.extend(work(&self.load, self.per_turn).await?);
        self.rates.push(count / since.elapsed().as_secs_f64());
        let after = self.cpu_so_far()?;
        self.cpu.push((after.0 - before.0) / count);
        self.redis_cpu.push((after.1 - before.1) / count);
        Ok(())
    }

    pub fn redis_cpu(&self) -> String {
        self.redis.as_ref().map_or("-".into(), |_| format!("{:.0} µs", median(&self.redis_cpu)))
    }

    /// The median of the ratios turn by turn.
    pub fn times(&self, other: &Self) -> f64 {
        median(&self.cpu.iter().zip(&other.cpu).map(|(own, other)| own / other).collect::<Vec<_>>())
    }
}
