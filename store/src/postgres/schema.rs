//! Making the tables, bringing them up to date, and checking the rights to them.

use tokio_postgres::{Row, error::SqlState};

use super::{
    failure::Failure,
    pool::{Pool, Statement},
};
use crate::StoreError;

/// Each makes a schema from the one before.
const SCHEMAS: [&str; 2] = [include_str!("schema-1.sql"), include_str!("schema-2.sql")];

const TABLES: &str = "mrtr_logs, mrtr_entries, mrtr_labels, mrtr_counts, mrtr_channels, mrtr_messages";
const FUNCTIONS: &str = "mrtr_recount, mrtr_count, mrtr_epoch, mrtr_read, mrtr_find, mrtr_write";

async fn select(pool: &Pool, what: &str) -> Result<Row, Failure> {
    let query = format!("SELECT current_setting('transaction_read_only')::boolean, {what}");
    Ok(pool.read(Statement::new(query).unhurried()).await?.remove(0))
}

/// The schema's number, which is 0 if there are no tables. It asks the catalog first, so that a role with no right to
/// create tables never tries to.
async fn version(pool: &Pool) -> Result<usize, StoreError> {
    let may_read = select(pool, "has_table_privilege(to_regclass('mrtr_schema'), 'SELECT')").await?;
    match may_read.try_get(1).map_err(Failure::from)? {
        None => Ok(0),
        Some(false) => Err(missing_rights(pool).await?),
        Some(true) => {
            let found = select(pool, "coalesce(max(version), 0) FROM mrtr_schema").await?;
            Ok(found.try_get::<_, i32>(1).map_err(Failure::from)?.cast_unsigned() as usize)
        }
    }
}

pub async fn prepare(pool: &Pool) -> Result<(), StoreError> {
    let mut found = version(pool).await?;
    while found < SCHEMAS.len() {
        // There is no `IF NOT EXISTS`, which would adopt someone else's table of the same name, and can fail in a race
        // anyway. A replica that loses the race waits for the winner's commit, fails, and then finds the winner's work.
        let script = SCHEMAS[found..].concat();
        let outcome = pool.write_script(format!("SET LOCAL lock_timeout = '10s'; {script}")).await;
        match (outcome, version(pool).await?) {
            (Err(failure), now) if now == found => return Err(cannot_run(&script, failure)),
            (_, now) => found = now,
        }
    }
    if found > SCHEMAS.len() {
        return Err(StoreError::lasting(format!(
            "the Postgres store has schema {found}, and this version of mrtr knows none after {}; upgrade mrtr",
            SCHEMAS.len()
        )));
    }
    check_rights(pool).await?;
    warn_of_losses(pool).await
}

fn cannot_run(script: &str, failure: Failure) -> StoreError {
    let advice = match failure.rejection() {
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => format!(
            "Connect once with a role that may create tables and owns any that mrtr has, or run this as that role, in \
             the same `search_path`:\n\nBEGIN;\n{script}COMMIT;"
        ),
        Some(&SqlState::DUPLICATE_TABLE | &SqlState::DUPLICATE_FUNCTION | &SqlState::UNDEFINED_SCHEMA) => {
            "Give mrtr a schema of its own in `search_path`".into()
        }
        _ => return failure.into(),
    };
    StoreError::lasting(format!("cannot create or upgrade mrtr's tables. {failure}. {advice}"))
}

async fn check_rights(pool: &Pool) -> Result<(), StoreError> {
    let has_all = format!(
        "(SELECT bool_and(has_table_privilege(name, action))
            FROM unnest('{{{TABLES}}}'::text[]) AS name, unnest('{{SELECT, INSERT, UPDATE, DELETE}}'::text[]) AS action)
        AND (SELECT bool_and(has_function_privilege(name::regproc, 'EXECUTE'))
            FROM unnest('{{{FUNCTIONS}}}'::text[]) AS name)"
    );
    match select(pool, &has_all).await?.try_get(1).map_err(Failure::from)? {
        true => Ok(()),
        false => Err(missing_rights(pool).await?),
    }
}

async fn missing_rights(pool: &Pool) -> Result<StoreError, Failure> {
    let role: String = select(pool, "quote_ident(current_user)").await?.try_get(1)?;
    Ok(StoreError::lasting(format!(
        "this role lacks rights to mrtr's tables. Run this as their owner:\n\nGRANT SELECT ON mrtr_schema TO {role};\n\
         GRANT SELECT, INSERT, UPDATE, DELETE ON {TABLES} TO {role};\nGRANT EXECUTE ON FUNCTION {FUNCTIONS} TO {role};"
    )))
}

async fn warn_of_losses(pool: &Pool) -> Result<(), StoreError> {
    if !select(pool, "current_setting('fsync')::boolean").await?.try_get(1).map_err(Failure::from)? {
        tracing::warn!(
            "Postgres runs with fsync off, so a crash of its machine can lose a claim and let a tool run twice"
        );
    }
    Ok(())
}
