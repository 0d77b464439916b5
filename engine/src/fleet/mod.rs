//! What replicas share besides calls. Each thing is a small log in the store, and the bus only
//! says when to look.

pub mod blocks;
pub mod followed;
pub mod grants;
pub mod hub;
pub mod listener;
pub mod pages;
pub mod registry;
pub mod switches;
pub mod watchers;

use std::time::Duration;

/// How often a log is read again in case a message about it was lost.
pub const POLL: Duration = Duration::from_secs(3);
