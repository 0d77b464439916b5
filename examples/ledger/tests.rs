use mrtr::ProtocolVersion;
use mrtr_testing::{Answer, Crash, Fleet, Round};
use serde_json::json;
use tempfile::TempDir;

use super::*;

/// Two replicas over one database, in which Ada has 1,000 cents.
struct Bank {
    fleet: Fleet<'static>,
    database: Database,
    _folder: TempDir,
}

impl Bank {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let database = Database::open(folder.path().join("ledger.db")).unwrap();
        let shared = database.clone();
        Self { fleet: Fleet::new(2, move || server(shared.clone())), database, _folder: folder }
    }

    fn balance(&self) -> i64 {
        let query = "SELECT cents FROM accounts WHERE name = 'ada'";
        self.database.connect().unwrap().query_row(query, [], |row| row.get(0)).unwrap()
    }

    fn execute(&self, statement: &str) -> usize {
        self.database.connect().unwrap().execute(statement, []).unwrap()
    }

    async fn begin(&self, replica: usize, cents: u32) -> Round {
        let client = self.fleet.client(ProtocolVersion::V2026_07_28);
        client.on(replica).begin("withdraw", json!({"account": "ada", "cents": cents})).await
    }

    /// Approves a withdrawal on a replica that dies at this point. Returns the question, as the other replica has it.
    async fn crash_in_withdrawal(&self, cents: u32, crash: Crash) -> Round {
        let asked = self.begin(0, cents).await;
        self.fleet.kill_at("debit", crash);
        assert!(asked.on(0).answer([Answer::yes()]).await.fault().is_some());
        asked.on(1)
    }
}

#[tokio::test]
async fn the_money_is_taken_once_wherever_the_replica_dies() {
    for (crash, left) in [(Crash::BeforeEffect, 1000), (Crash::BeforeRecord, 700), (Crash::AfterRecord, 700)] {
        let bank = Bank::new();
        let asked = bank.crash_in_withdrawal(300, crash).await;
        assert_eq!(bank.balance(), left, "at {crash:?}");
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "700 cents are left");
        assert_eq!(bank.balance(), 700, "after {crash:?}");
    }
}

#[tokio::test]
async fn calling_again_finishes_the_call_that_died_after_its_commit_and_a_later_call_is_new() {
    let bank = Bank::new();
    bank.crash_in_withdrawal(300, Crash::BeforeRecord).await;
    assert!(bank.begin(1, 300).await.text().starts_with("700 cents are left"));
    assert_eq!(bank.balance(), 700);
    assert_eq!(bank.begin(1, 300).await.answer([Answer::yes()]).await.text(), "400 cents are left");
}

#[tokio::test]
async fn a_key_that_is_deleted_too_soon_lets_the_money_be_taken_twice() {
    let bank = Bank::new();
    let asked = bank.crash_in_withdrawal(300, Crash::BeforeRecord).await;
    bank.execute("DELETE FROM steps");
    assert_eq!(asked.answer([Answer::yes()]).await.text(), "400 cents are left");
}

#[tokio::test]
async fn a_refusal_stands_although_the_money_has_come_since() {
    let bank = Bank::new();
    let asked = bank.crash_in_withdrawal(5000, Crash::BeforeRecord).await;
    bank.execute("UPDATE accounts SET cents = 9000");
    assert!(asked.answer([Answer::yes()]).await.failure().contains("No such account has that much"));
    assert_eq!(bank.balance(), 9000);
}

fn take_300(transaction: &Transaction<'_>) -> Result<Option<i64>> {
    debit(transaction, Withdrawal { account: "ada".into(), cents: 300 })
}

#[tokio::test]
async fn two_runs_of_one_step_at_once_share_one_commit() {
    let bank = Bank::new();
    let both = tokio::try_join!(bank.database.once("key", take_300), bank.database.once("key", take_300));
    assert_eq!((both.unwrap(), bank.balance()), ((Some(700), Some(700)), 700));
}

#[tokio::test]
async fn an_error_commits_neither_the_effect_nor_the_key() {
    let bank = Bank::new();
    let failed = bank.database.once::<()>("key", |transaction| take_300(transaction).and(Err(Error::new("No."))));
    assert!(failed.await.is_err());
    assert_eq!(bank.database.once("key", take_300).await.unwrap(), Some(700));
}

#[tokio::test]
async fn a_key_is_kept_for_31_days() {
    let bank = Bank::new();
    bank.execute("INSERT INTO steps VALUES ('old', '1', unixepoch('now', '-32 days'))");
    bank.execute("INSERT INTO steps VALUES ('recent', '2', unixepoch('now', '-30 days', '-23 hours'))");
    bank.database.once("new", take_300).await.unwrap();
    assert_eq!(bank.execute("DELETE FROM steps WHERE key = 'old'"), 0);
    assert_eq!(bank.database.once("recent", take_300).await.unwrap(), Some(2));
}
