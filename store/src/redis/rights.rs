//! The check at the start that Redis allows all that the store does, and the command that allows it.

use futures::future::join_all;
use redis::RedisConnectionInfo;

use super::{
    failure::Failure,
    layout::{Layout, Space, literal},
    request::{Request, parse},
    scripts,
    topology::Topology,
    warnings::Report,
};
use crate::StoreError;

/// What `start.lua` asks about, with `eval` for running it, and the sections of `INFO`, which may be withheld.
const COMMANDS: &str = "+ping +eval +evalsha +time +get +getrange +set +del +pexpire +persist +pttl +llen +lrange \
    +rpush +zadd +zrem +zcard +zcount +zrange +scan +publish +subscribe +info|replication +info|persistence \
    +info|memory";

/// Who connects, and what they need beyond [`COMMANDS`].
pub struct Account {
    user: String,
    extra_rights: String,
    /// Who asks the sentinels.
    pub watcher: String,
}

#[derive(Debug)]
pub enum Refusal {
    /// The prefix's keys or channels are denied, which another prefix may mend.
    OfThePrefix(StoreError),
    Other(StoreError),
}

impl From<Refusal> for StoreError {
    fn from(refusal: Refusal) -> Self {
        let (Refusal::OfThePrefix(error) | Refusal::Other(error)) = refusal;
        error
    }
}

/// `USER` stands for a name that is not known beforehand.
pub fn user_of(settings: Option<&RedisConnectionInfo>) -> String {
    settings.map_or("USER", |settings| settings.username().unwrap_or("default")).into()
}

impl Account {
    pub fn new(settings: Option<&RedisConnectionInfo>, extra_rights: &str) -> Self {
        let select = if settings.is_none_or(|settings| settings.db() != 0) { " +select" } else { "" };
        Self { user: user_of(settings), extra_rights: [extra_rights, select].concat(), watcher: user_of(None) }
    }

    /// Adds the cure to an error that is a denial.
    pub fn explain(&self, error: StoreError) -> StoreError {
        match error.to_string() {
            text if text.contains("'sentinel") && is_denial(&text) => StoreError::lasting(format!(
                "{text}. Run this on each sentinel: ACL SETUSER {} +sentinel|masters",
                self.watcher
            )),
            text if is_denial(&text) => self.cure(&text, ""),
            _ => error,
        }
    }

    fn cure(&self, cause: &str, patterns: &str) -> StoreError {
        let Self { user, extra_rights, .. } = self;
        StoreError::lasting(format!(
            "{cause}. Run this on every primary and replica: ACL SETUSER {user} {patterns}{COMMANDS}{extra_rights}"
        ))
    }

    /// Asks every shard. One that does not answer is left out, unless all of them are.
    pub async fn check(&self, topology: &Topology, layout: &Layout) -> Result<Vec<Option<Report>>, Refusal> {
        let ask = async |space: Space| {
            let reply = topology.send(space.as_str(), Request::new(scripts::eval(scripts::START, &space))).await?;
            let (missing, epoch_is_hidden, info, may_read_config): (Vec<String>, _, _, _) = parse(reply)?;
            Ok::<_, Failure>((missing, Report { space, epoch_is_hidden, info, may_read_config }))
        };
        let pattern = |kind| format!("{kind}{}* ", literal(&layout.prefix));
        let (mut reports, mut failure) = (Vec::new(), None);
        for reply in join_all(topology.a_space_in_each_shard(layout).into_iter().map(ask)).await {
            match reply {
                Ok((missing, report)) if missing.is_empty() => reports.push(Some(report)),
                Ok((missing, _)) => {
                    let cause = format!("Redis denies this user {}, or has renamed that", missing.join(", "));
                    return Err(match missing == ["publish", "subscribe"] {
                        true => Refusal::OfThePrefix(self.cure(&cause, &pattern('&'))),
                        false => Refusal::Other(self.cure(&cause, "")),
                    });
                }
                Err(denial) if is_denial(&denial.to_string()) => {
                    return Err(Refusal::Other(self.explain(denial.into())));
                }
                Err(denial) if denial.code() == Some("NOPERM") => {
                    return Err(Refusal::OfThePrefix(self.cure(&denial.to_string(), &pattern('~'))));
                }
                Err(other) => {
                    failure = Some(other);
                    reports.push(None);
                }
            }
        }
        match failure.filter(|_| reports.iter().all(Option::is_none)) {
            Some(failure) => Err(Refusal::Other(failure.into())),
            None => Ok(reports),
        }
    }
}

/// Whether a command was denied, and not a key. The `redis` crate keeps only the text of an error that it meets while
/// it connects.
fn is_denial(text: &str) -> bool {
    text.contains("no permissions to run")
}
