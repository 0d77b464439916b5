//! A scratch SQLite database that counts its deletions.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use mrtr::{Error, Result, quote};
use parking_lot::Mutex;
use rusqlite::Connection;

#[derive(Clone)]
pub struct Database {
    connection: Arc<Mutex<Connection>>,
    deletions: Arc<AtomicUsize>,
}

impl Database {
    pub fn scratch() -> Result<Self> {
        let connection = Connection::open_in_memory()?;
        connection.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY)", [])?;
        let database = Self { connection: Arc::new(Mutex::new(connection)), deletions: Arc::default() };
        database.refill()?;
        Ok(database)
    }

    /// Puts ten rows in `orders`, and counts deletions from 0 again.
    pub fn refill(&self) -> Result<()> {
        for id in 1..=10 {
            self.connection.lock().execute("INSERT OR IGNORE INTO orders VALUES (?1)", [id])?;
        }
        self.deletions.store(0, Ordering::SeqCst);
        Ok(())
    }

    /// The name comes from a model, and SQL has no placeholder for one: check it, then quote it.
    fn identifier(&self, table: &str) -> Result<String> {
        let query = "SELECT count(*) FROM sqlite_schema WHERE type = 'table' AND name = ?1 COLLATE NOCASE";
        match self.connection.lock().query_row(query, [table], |row| row.get::<_, i64>(0))? {
            0 => Err(Error::new(format!("There is no table {}.", quote(table)))),
            _ => Ok(format!("\"{}\"", table.replace('"', "\"\""))),
        }
    }

    pub fn count(&self, table: &str) -> Result<i64> {
        let query = format!("SELECT count(*) FROM {}", self.identifier(table)?);
        Ok(self.connection.lock().query_row(&query, [], |row| row.get(0))?)
    }

    pub fn delete_all(&self, table: &str) -> Result<usize> {
        let statement = format!("DELETE FROM {}", self.identifier(table)?);
        self.deletions.fetch_add(1, Ordering::SeqCst);
        Ok(self.connection.lock().execute(&statement, [])?)
    }

    pub fn deletions(&self) -> usize {
        self.deletions.load(Ordering::SeqCst)
    }
}
