//! A withdrawal that happens exactly once, in the application's own SQL transaction. If a replica dies after the commit
//! and before mrtr has recorded the step, the next replica finds the step's key in the database, with the result.
//!
//! ```sh
//! mrtr call --stdio 'cargo run -q --example ledger -- ledger.db' withdraw account=ada cents=300
//! ```

mod database;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use clap::Parser;
use mrtr::{Args, Context, Error, Result, Server, ServerBuilder, State, Tool, quote};
use rusqlite::{OptionalExtension, Transaction};

use self::database::Database;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Withdrawal {
    /// Whose account: `ada` or `bob`.
    account: String,
    cents: u32,
}

/// The new balance, or `None` if no such account has that much. A refusal is a value and not an error, so that it is
/// stored under the key too, and no other run of the step can pay out after the client was told no.
fn debit(transaction: &Transaction<'_>, Withdrawal { account, cents }: Withdrawal) -> Result<Option<i64>> {
    let update = "UPDATE accounts SET cents = cents - ?2 WHERE name = ?1 AND cents >= ?2 RETURNING cents";
    Ok(transaction.query_row(update, (account, cents), |row| row.get(0)).optional()?)
}

async fn withdraw(Args(wanted): Args<Withdrawal>, State(database): State<Database>, ctx: Context) -> Result<String> {
    // No transaction is open while the person thinks.
    ctx.confirm("approval", format!("Withdraw {} cents from {}?", wanted.cents, quote(&wanted.account))).await?;
    let left = ctx.step("debit", |step| database.once(step.key(), |transaction| debit(transaction, wanted))).await?;
    left.map(|cents| format!("{cents} cents are left")).ok_or_else(|| Error::new("No such account has that much."))
}

fn server(database: Database) -> ServerBuilder {
    let tool = Tool::new("withdraw", withdraw).description("Takes money from an account").resumable();
    Server::builder("ledger", "1.0").state(database).tool(tool)
}

#[derive(Parser)]
struct Options {
    /// The SQLite file of the accounts, which is made if it is missing
    database: PathBuf,
    /// A store in which calls outlive this process, such as sqlite:calls.db
    #[arg(long, value_name = "URL", default_value = "memory")]
    store: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let builder = server(Database::open(options.database)?).store(mrtr::store::open(options.store).await?);
    Ok(mrtr::serve_stdio(builder.build()?).await?)
}
