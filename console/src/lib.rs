//! Web pages and a JSON API, where reviewers vote and operators see to calls.
//!
//! Depend on the `mrtr` crate, whose feature `console` re-exports [`Console`].

mod api;
mod html;
mod input;
mod json;
mod links;
mod pages;
mod problem;
mod response;
mod route;
mod service;
mod sign_in;
mod visit;

pub use self::service::Console;
#[doc(hidden)]
pub use self::{input::LARGEST_BODY, sign_in::SignIn};
