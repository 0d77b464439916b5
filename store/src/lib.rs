//! Expiring records ([`Store`]) and best-effort messages ([`Bus`]): all that the replicas of an mrtr
//! server share. Nothing here knows of MCP or of calls.
//!
//! Depend on the `mrtr` crate, which re-exports this one as `mrtr::store`.

pub mod conformance;
mod contract;
#[cfg(feature = "encryption")]
mod encrypted;
mod error;
mod keys;
mod memory;
mod moment;
#[cfg(any(feature = "postgres", feature = "redis", feature = "sqlite"))]
mod numbers;
mod open;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "postgres", feature = "redis"))]
mod queue;
mod record;
#[cfg(feature = "redis")]
mod redis;
mod search;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sorted;
#[cfg(feature = "sqlite")]
mod sqlite;
mod write;

pub use async_trait::async_trait;
pub use bytes::Bytes;

#[cfg(feature = "encryption")]
pub use self::encrypted::{Encrypted, EncryptionKey, InvalidKey, Plaintext};
#[cfg(feature = "postgres")]
pub use self::postgres::PostgresStore;
#[cfg(feature = "redis-1")]
pub use self::redis::glue as redis_1;
#[cfg(feature = "redis")]
pub use self::redis::{RedisConnector, RedisStore};
#[cfg(feature = "sqlite")]
pub use self::sqlite::SqliteStore;
pub use self::{
    contract::{Bus, Store, Subscription},
    error::StoreError,
    keys::Keys,
    memory::MemoryStore,
    moment::{Epoch, Moment},
    open::{AnyStore, open},
    record::{Card, Label, Record, Version},
    search::{Cursor, Found, Hit, Search},
    write::{Limit, Write, WriteOutcome},
};
