//! Who a request is from. Agents call at `/mcp` and people vote in the console, and no credential does both.

mod door;
mod links;
mod sessions;
mod tokens;
mod visitors;

use std::collections::{HashMap, HashSet};

use http::{HeaderName, HeaderValue};
use mrtr::{
    Principal,
    auth::{Jwt, TokenError, Verifier},
};
use uuid::Uuid;

pub use self::{door::Door, links::Links, tokens::Tokens, visitors::Visitors};

#[derive(Clone, Default)]
pub struct People {
    /// By each `token`.
    pub agents: Tokens,
    /// By each `console_token`.
    pub visitors: Tokens,
    /// The verifier at `/mcp`, if the people are an issuer's and not `[[user]]`s.
    pub issuer: Option<Jwt>,
    /// The same at each `/mcp/NAME`, which also takes a token for that URL alone.
    pub of_upstreams: HashMap<String, Jwt>,
    /// What clients are told to ask that issuer for.
    pub scopes: Vec<String>,
    pub sign_on: Option<SignOn>,
}

/// Single sign-on to the console.
#[derive(Clone)]
pub struct SignOn {
    pub verifier: Jwt,
    /// The header in which a sign-in proxy puts its tokens, if that is not `Authorization`.
    pub header: Option<HeaderName>,
    /// A `Refresh` header that leads to where the sign-in proxy ends its own session.
    pub after_sign_out: Option<HeaderValue>,
}

/// How many of these groups must approve a call, and how many could.
pub struct Shortfall<'a> {
    pub groups: &'a [String],
    pub needed: usize,
    pub voters: usize,
}

impl People {
    /// Why a review of this caller's could not be approved. An issuer's groups are taken to be large enough.
    pub fn shortfall<'a>(
        &self,
        caller: &Principal,
        groups: &'a [String],
        quorum_of_each: u32,
    ) -> Option<Shortfall<'a>> {
        let may_vote = |user: &&Principal| user.tenant() == caller.tenant() && user.user() != caller.user();
        let of = |groups: &'a [String]| {
            let is_member = |user: &&Principal| groups.iter().any(|group| user.is_in_group(group));
            let voters = HashSet::<_>::from_iter(self.visitors.owners().filter(may_vote).filter(is_member)).len();
            Shortfall { groups, needed: groups.len().saturating_mul(quorum_of_each as usize), voters }
        };
        // Each group needs its quorum, and since nobody counts for two, all together need that many different people.
        groups.chunks(1).chain([groups]).map(of).find(|it| it.voters < it.needed && self.sign_on.is_none())
    }

    pub fn has_console(&self) -> bool {
        self.sign_on.is_some() || !self.visitors.is_empty()
    }

    /// Whether the person behind this caller has a way into the console. An issuer's users are all taken to have one.
    pub fn lets_in(&self, caller: &Principal) -> bool {
        let is_theirs = |visitor: &Principal| visitor.tenant() == caller.tenant() && visitor.is_person(caller.user());
        self.sign_on.is_some() || self.visitors.owners().any(is_theirs)
    }

    /// Who calls MCP with this token. `upstream` is the name of the one that they call, if it has one.
    pub async fn caller(&self, upstream: Option<&str>, token: &str) -> Result<Principal, TokenError> {
        let issuer = upstream.and_then(|name| self.of_upstreams.get(name)).or(self.issuer.as_ref());
        match (issuer, self.agents.owner_of(token)) {
            (Some(issuer), _) => issuer.verify(token).await,
            (None, Some(agent)) => Ok(agent.clone()),
            (None, None) if self.visitors.owner_of(token).is_some() => {
                Err(TokenError::invalid("That is a console_token, and MCP takes only a token"))
            }
            (None, None) => Err(TokenError::invalid("The token is not known")),
        }
    }

    pub fn issuers(&self) -> Vec<String> {
        self.issuer.iter().flat_map(Jwt::issuers).collect()
    }
}

fn secret() -> String {
    Uuid::new_v4().simple().to_string()
}
