//! The console, through its tower service, on a real server.

mod blocks;
mod calls;
mod grants;
mod groups;
mod inbox;
mod mounting;
mod protections;
mod reviews;
mod sessions;
mod support;
mod text;
