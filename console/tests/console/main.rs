//! The console, through its tower service, on a real server.

mod calls;
mod grants;
mod groups;
mod mounting;
mod protections;
mod reviews;
mod sessions;
mod support;
mod text;
