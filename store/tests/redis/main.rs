//! The Redis store against real servers.

mod acl;
mod cluster;
mod credentials;
mod epochs;
mod keys;
#[path = "../support/listing.rs"]
mod listing;
mod one_server;
mod records;
mod sentinel;
mod slow_links;
mod support;
mod urls;
