//! The Redis store against real servers.

mod acl;
mod cluster;
mod credentials;
mod epochs;
mod one_server;
mod sentinel;
mod slow_links;
mod support;
