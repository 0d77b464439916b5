//! Who a request is from: at `/mcp` by its token, and in the console also by a cookie or a sign-in proxy's header.

mod door;
mod issuer;
mod links;
mod page;
mod users;

use mrtr::{
    Principal,
    auth::{TokenError, Verifier},
};

pub use self::{
    door::Door,
    issuer::{Claims, Issuer},
    links::Links,
    users::Users,
};

#[derive(Clone)]
pub enum People {
    Users(Users),
    Issuer(Box<Issuer>),
}

impl Verifier for People {
    async fn verify(&self, token: &str) -> Result<Principal, TokenError> {
        match self {
            Self::Users(users) => users.with_token(token).ok_or_else(|| TokenError::invalid("The token is not known")),
            Self::Issuer(issuer) => issuer.for_mcp.verify(token).await,
        }
    }

    fn issuers(&self) -> Vec<String> {
        match self {
            Self::Users(_) => Vec::new(),
            Self::Issuer(issuer) => issuer.for_mcp.issuers(),
        }
    }
}
