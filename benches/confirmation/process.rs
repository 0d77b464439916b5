//! Server processes, and what they cost.

use std::{
    fs,
    io::Write,
    net::{SocketAddr, TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    time::Duration,
};

use mrtr::Result;
use test_servers::postgres::Postgres;

/// A path that scripts/bench puts in the environment.
pub fn setting(name: &str) -> Result<String> {
    std::env::var(name).map_err(|_| format!("{name} is not set; run scripts/bench").into())
}

/// The settings of an upstream that is this program, on stdio.
pub fn child_upstream() -> Result<String> {
    Ok(format!("[upstream]\ncommand = {}", serde_json::json!([std::env::current_exe()?, "stdio"])))
}

pub struct Process {
    pub address: SocketAddr,
    child: Child,
    _folder: tempfile::TempDir,
}

impl Process {
    /// `ADDRESS` and `PORT` among the arguments are filled in, and the first is in its environment too.
    pub fn start(program: &str, arguments: &[&str]) -> Result<Self> {
        let (address, folder) = (TcpListener::bind("127.0.0.1:0")?.local_addr()?, tempfile::tempdir()?);
        let arguments = arguments
            .iter()
            .map(|word| word.replace("ADDRESS", &address.to_string()).replace("PORT", &address.port().to_string()));
        let mut command = Command::new(program);
        command.args(arguments).env("TOKIO_WORKER_THREADS", "1").current_dir(&folder).stdout(Stdio::null());
        command.env("ADDRESS", address.to_string());
        let child = command.spawn().map_err(|error| format!("cannot start {program}: {error}"))?;
        let mut process = Self { address, child, _folder: folder };
        while TcpStream::connect(address).is_err() {
            if let Some(status) = process.child.try_wait()? {
                return Err(format!("{program} ended with {status}").into());
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(process)
    }

    /// This program, in one of its roles.
    pub fn role(arguments: &[&str]) -> Result<Self> {
        Self::start(&std::env::current_exe()?.to_string_lossy(), arguments)
    }

    /// `mrtr proxy` on HTTP, with these settings.
    pub fn proxy(settings: &str) -> Result<Self> {
        let mut file = tempfile::NamedTempFile::new()?;
        write!(file, "listen = \"${{ADDRESS}}\"\n{settings}")?;
        Self::start(&setting("MRTR_COMMAND")?, &["proxy", "--config", &file.path().to_string_lossy()])
    }

    /// With an append-only file, as docs/operations/stores.md recommends.
    pub fn redis() -> Result<Self> {
        Self::start("redis-server", &["--bind", "127.0.0.1", "--port", "PORT", "--appendonly", "yes", "--save", ""])
    }

    pub fn redis_url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// User and system time of all its threads, in microseconds.
    pub fn cpu(&self) -> Result<f64> {
        cpu_of(&self.child.id().to_string())
    }

    /// Resident bytes.
    pub fn memory(&self) -> Result<f64> {
        Ok(number_after("VmRSS:", &fs::read_to_string(format!("/proc/{}/status", self.child.id()))?)? * 1024.0)
    }

    /// The bytes that Redis itself counts.
    pub fn redis_memory(&self) -> Result<f64> {
        let info: String = redis::cmd("INFO").arg("memory").query(&mut redis::Client::open(self.redis_url())?)?;
        number_after("used_memory:", &info)
    }
}

pub fn cpu_of(process_id: &str) -> Result<f64> {
    let mut nanoseconds = 0.0;
    for thread in fs::read_dir(format!("/proc/{process_id}/task"))? {
        let statistics = fs::read_to_string(thread?.path().join("schedstat"))?;
        nanoseconds += statistics.split(' ').next().unwrap_or_default().parse::<f64>()?;
    }
    Ok(nanoseconds / 1000.0)
}

/// As [`Process::cpu`], for the processes that do Postgres's work. One that ends just then is left out.
pub fn cpu_of_postgres(postgres: &Postgres) -> Result<f64> {
    let ids = fs::read_to_string(postgres.folder().join("postmaster.pid"))?;
    let parent = ids.lines().next().unwrap_or_default();
    let children = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"))?;
    Ok(children.split_whitespace().flat_map(cpu_of).sum())
}

fn number_after(label: &str, text: &str) -> Result<f64> {
    Ok(text
        .split(label)
        .nth(1)
        .and_then(|rest| rest.split_whitespace().next())
        .ok_or(format!("no {label}"))?
        .parse()?)
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
