//! Bearer tokens: the resource server's side of OAuth, as MCP specifies it.
//!
//! A [`Verifier`] turns a token into a [`Principal`](mrtr_engine::Principal). An [`Authorization`] puts one in
//! front of an endpoint, and tells the clients that it refuses where to get a token.

mod authorization;
mod bearer;
mod challenge;
#[cfg(feature = "jwt")]
mod jwt;
mod layer;
#[cfg(test)]
mod tests;
mod url;
mod verifier;

#[cfg(feature = "jwt")]
pub use self::jwt::Jwt;
pub use self::{
    authorization::Authorization,
    layer::Authorized,
    url::SetupError,
    verifier::{TokenError, Verifier},
};
pub(crate) use self::{authorization::insufficient_scope, challenge::Challenge};
