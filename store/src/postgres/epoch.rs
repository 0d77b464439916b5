//! The epoch, as an expression that is evaluated inside each statement that needs it.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio_postgres::error::SqlState;

use super::{
    failure::Failure,
    pool::{Pool, Statement},
};
use crate::Epoch;

/// A digest of what changes when Postgres may have gone back in time, and not when it recovers from
/// a crash. Replicas compare these, so the expression is part of the stored format.
///
/// - The system identifier tells one cluster from another.
/// - The timeline grows at each promotion and point-in-time recovery. The name of the current WAL
///   file has it at once, while `pg_control_checkpoint()` has it only after the next checkpoint.
/// - The database's id and the table's file are new after a restore from a dump or a template.
///
/// A standby has no current WAL file, and asking for it there is an error.
const EXPRESSION: &str = "CASE WHEN NOT current_setting('transaction_read_only')::boolean THEN
    substring(sha256(convert_to(concat_ws(' ',
        (pg_control_system()).system_identifier,
        left(pg_walfile_name(pg_current_wal_lsn()), 8),
        (SELECT oid FROM pg_database WHERE datname = current_database()),
        pg_relation_filenode('mrtr_logs')
    ), 'UTF8')) FOR 16) END";

pub const NONE: &str = "NULL::bytea";

/// Whether this role may read the epoch on this server.
pub struct Source(AtomicBool);

impl Source {
    pub async fn find(pool: &Pool) -> Result<Self, Failure> {
        let source = Self(AtomicBool::new(true));
        source.probe(pool).await?;
        Ok(source)
    }

    /// Postgres checks the right to each function in a statement, even one that it never calls. So
    /// the choice is made here and not in SQL.
    pub fn expression(&self) -> &'static str {
        if self.0.load(Ordering::Relaxed) { EXPRESSION } else { NONE }
    }

    /// Probes again after a failure that could mean that the right to read the epoch was revoked, so that the caller's
    /// next try succeeds.
    pub async fn reconsider(&self, pool: &Pool, failure: &Failure) {
        if is_denial(failure) && self.0.load(Ordering::Relaxed) {
            self.probe(pool).await.ok();
        }
    }

    async fn probe(&self, pool: &Pool) -> Result<(), Failure> {
        let query = format!("SELECT current_setting('transaction_read_only')::boolean, {EXPRESSION}");
        match pool.read(Statement::new(query).unhurried()).await {
            Err(failure) if is_denial(&failure) => {
                if self.0.swap(false, Ordering::Relaxed) {
                    tracing::warn!(
                        %failure,
                        "cannot read Postgres's epoch, so a failover that loses a claim can let a tool run twice; \
                         allow pg_control_system, pg_current_wal_lsn and pg_walfile_name"
                    );
                }
                Ok(())
            }
            result => result.map(drop),
        }
    }
}

/// Whether the failure means that the epoch cannot be read. Postgres itself gives the first of these codes. The others
/// come from servers that speak its protocol over their own storage.
fn is_denial(failure: &Failure) -> bool {
    let denials = [
        SqlState::INSUFFICIENT_PRIVILEGE,
        SqlState::UNDEFINED_FUNCTION,
        SqlState::FEATURE_NOT_SUPPORTED,
        SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
    ];
    failure.rejection().is_some_and(|code| denials.contains(code))
}

pub fn decode(bytes: Option<&[u8]>) -> Option<Epoch> {
    Some(Epoch::new(u128::from_be_bytes(bytes?.try_into().ok()?)))
}

pub fn encode(epoch: Epoch) -> Vec<u8> {
    epoch.get().to_be_bytes().into()
}
