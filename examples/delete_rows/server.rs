//! The server: the part to copy.

use mrtr::{Args, Confirmed, Elicit, Resolve, Result, Server, ServerBuilder, State, Tool, quote};

use crate::database::Database;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Table {
    /// The table to empty.
    table: String,
}

/// Runs in every round. If the count has changed since the yes, the person is asked again.
async fn approval(Args(args): Args<Table>, State(database): State<Database>) -> Result<Elicit<Confirmed>> {
    let rows = database.count(&args.table)?;
    Ok(Elicit::confirm(format!("Delete {rows} rows from {}?", quote(&args.table))))
}

async fn delete_rows(
    Args(args): Args<Table>,
    _: Resolve<Confirmed>,
    State(database): State<Database>,
) -> Result<String> {
    Ok(format!("Deleted {} rows", database.delete_all(&args.table)?))
}

pub fn server(database: Database) -> ServerBuilder {
    let tool = Tool::new("delete_rows", delete_rows)
        .description("Deletes every row of a table, such as `orders`")
        .destructive(true)
        .resolver("approval", approval);
    Server::builder("delete-rows", "1.0").state(database).tool(tool)
}

#[cfg(test)]
mod tests {
    use mrtr_testing::{Answer, Matrix};
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn one_approval_deletes_once_under_every_fault() {
        let report = Matrix::new("delete_rows", json!({"table": "orders"}), [Answer::yes()])
            .run(
                async || Database::scratch().unwrap(),
                |database| server(database.clone()),
                async |database| vec!["delete"; database.deletions()],
            )
            .await;
        report.assert_passed();
        let (page, report) = (include_str!("../../docs/rust/testing.md"), report.to_string());
        let start: String = report.split_inclusive('\n').take(4).collect();
        assert!(page.contains(&start), "docs/rust/testing.md should show:\n{start}");
    }

    #[test]
    fn a_tables_name_is_never_sql() {
        let database = Database::scratch().unwrap();
        let error = database.delete_all("orders\"; DROP TABLE orders; --").unwrap_err();
        assert!(error.to_string().starts_with("There is no table"));
        assert_eq!(database.count("orders").unwrap(), 10);
    }
}
