//! Making the tables, or checking those that are there.

use tokio_postgres::error::SqlState;

use super::{
    failure::Failure,
    pool::{Pool, Statement},
};
use crate::StoreError;

const SCHEMA: &str = include_str!("schema.sql");
const VERSION: i32 = 1;

/// It asks the catalog first, so that a role with no right to create tables never tries to.
async fn version(pool: &Pool) -> Result<Option<i32>, Failure> {
    let select = async |what: &str| {
        let query = format!("SELECT current_setting('transaction_read_only')::boolean, {what}");
        pool.read(Statement::new(query).unhurried()).await
    };
    if !select("to_regclass('mrtr_schema') IS NOT NULL").await?[0].try_get(1)? {
        return Ok(None);
    }
    Ok(Some(select("coalesce(max(version), 0) FROM mrtr_schema").await?[0].try_get(1)?))
}

pub async fn prepare(pool: &Pool) -> Result<(), StoreError> {
    let found = match version(pool).await? {
        Some(found) => found,
        // There is no `IF NOT EXISTS`, which would adopt someone else's table of the same name, and
        // can fail in a race anyway. A replica that loses the race waits for the winner's commit,
        // fails, and then finds the winner's tables.
        None => match pool.write_script(format!("SET LOCAL lock_timeout = 0; {SCHEMA}")).await {
            Ok(()) => VERSION,
            Err(failure) => version(pool).await?.ok_or_else(|| cannot_create(failure))?,
        },
    };
    if found != VERSION {
        return Err(StoreError::lasting(format!(
            "the Postgres store has schema {found}, and this version of mrtr knows only schema {VERSION}; upgrade mrtr"
        )));
    }
    warn_of_losses(pool).await
}

fn cannot_create(failure: Failure) -> StoreError {
    let advice = match failure.rejection() {
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => "connect once with a role that may create tables",
        Some(&SqlState::DUPLICATE_TABLE | &SqlState::UNDEFINED_SCHEMA) => {
            "give mrtr a schema of its own in `search_path`"
        }
        _ => return failure.into(),
    };
    StoreError::lasting(format!("cannot create mrtr's tables; {advice}. {failure}"))
}

async fn warn_of_losses(pool: &Pool) -> Result<(), StoreError> {
    let query = "SELECT current_setting('transaction_read_only')::boolean, current_setting('fsync')::boolean";
    if !pool.read(Statement::new(query).unhurried()).await?[0].try_get(1).map_err(Failure::from)? {
        tracing::warn!(
            "Postgres runs with fsync off, so a crash of its machine can lose a claim and let a tool run twice"
        );
    }
    Ok(())
}
