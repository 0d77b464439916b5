//! The principal that a token's claims name, in each issuer's spelling.

use mrtr_engine::{__private::quote_briefly, Principal};
use serde_json::Value;

use super::claims::{items, listed, texts};

/// The claims that are read, where they are not the usual ones.
#[derive(Clone, Default)]
pub(super) struct ClaimNames {
    pub user: Option<String>,
    pub groups: Option<String>,
    pub tenant: Option<String>,
}

/// Entra's tokens of version 1 have `appid`, and Okta's `cid`.
const CLIENT: [&str; 4] = ["client_id", "azp", "appid", "cid"];
const GROUPS: [&str; 2] = ["groups", "cognito:groups"];

/// A claim by its name, or by a path with dots. A name can have dots of its own, as a URL does.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    let inside = || name.match_indices('.').find_map(|(dot, _)| claim(claims.get(&name[..dot])?, &name[dot + 1..]));
    claims.get(name).or_else(inside).filter(|value| !value.is_null())
}

fn groups_in(claim: &Value) -> Vec<&str> {
    let mut groups = Vec::new();
    for item in items(claim) {
        match item {
            // Keycloak writes paths, and a group at the top is also known by its name. One further down is not, since
            // several can have that name.
            Value::String(name) => {
                groups.push(name.as_str());
                groups.extend(name.strip_prefix('/').filter(|name| !name.is_empty() && !name.contains('/')));
            }
            // Zitadel writes each role as a key, whose value has the organisations that granted it.
            Value::Object(roles) => {
                let is_granted = |by: &Value| by.as_object().is_some_and(|by| by.values().any(Value::is_string));
                groups.extend(roles.iter().filter(|(_, by)| is_granted(by)).map(|(role, _)| role.as_str()));
            }
            _ => {}
        }
    }
    groups
}

/// The paths of the claims whose names speak of groups or roles, and that have some.
fn claims_with_groups(within: &Value, path: &str, found: &mut Vec<String>) {
    for (name, value) in within.as_object().into_iter().flatten().filter(|(name, _)| !name.starts_with("_claim_")) {
        let is_apt = ["group", "role", "permission"].iter().any(|word| name.to_lowercase().contains(word));
        match is_apt && !groups_in(value).is_empty() {
            true => found.push(format!("{path}{name}")),
            false => claims_with_groups(value, &format!("{path}{name}."), found),
        }
    }
}

impl ClaimNames {
    pub fn principal(&self, claims: &Value) -> Result<Principal, String> {
        let required = |name: &str| match claim(claims, name) {
            Some(Value::String(text)) if !text.is_empty() => Ok(text.clone()),
            Some(Value::Number(number)) if name != "sub" => Ok(number.to_string()),
            _ => {
                let present = claims.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
                Err(format!("The token has no valid {name}: its claims are {}", listed(present)))
            }
        };
        let user = self.user.as_deref().unwrap_or("sub");
        // Some issuers let people give any address, and so take another's name. Some write this claim as text.
        if user == "email" && (claims["email_verified"] == false || claims["email_verified"] == "false") {
            return Err("The token's email_verified is false, so its email names nobody".into());
        }
        let scopes = if claims["scope"].is_null() { &claims["scp"] } else { &claims["scope"] };
        let mut principal = Principal::new(required(user)?)
            .with_scopes(texts(scopes).flat_map(str::split_ascii_whitespace))
            .with_groups(self.groups_claim(claims).1.map(groups_in).unwrap_or_default());
        if let Some(client) = CLIENT.iter().find_map(|name| claims[name].as_str().filter(|text| !text.is_empty())) {
            principal = principal.with_client(client);
        }
        // A token that lacks its tenant is refused, since it would otherwise be in none and see every tenant's calls.
        if let Some(tenant) = &self.tenant {
            principal = principal.with_tenant(required(tenant)?);
        }
        Ok(principal)
    }

    fn groups_claim<'a>(&'a self, claims: &'a Value) -> (&'a str, Option<&'a Value>) {
        let usual = || GROUPS.into_iter().find(|name| claim(claims, name).is_some()).unwrap_or(GROUPS[0]);
        let name = self.groups.as_deref().unwrap_or_else(usual);
        (name, claim(claims, name))
    }

    /// Why the token's groups are lost, if it plainly has some that cannot be read.
    pub fn loss_of_groups(&self, claims: &Value) -> Option<String> {
        match self.groups_claim(claims) {
            (name, None)
                if !claims["_claim_names"][name].is_null() || (name == "groups" && claims["hasgroups"] == true) =>
            {
                Some(format!(
                    "the token's claim {} was left out, as Entra does for someone in too many groups. Have it send \
                     only the groups that are assigned to the application, or use app roles and the claim \"roles\"",
                    quote_briefly(name)
                ))
            }
            (name, Some(value)) if groups_in(value).is_empty() && value != &serde_json::json!([]) => {
                Some(format!("the token's claim {} is neither a name nor a list of names", quote_briefly(name)))
            }
            _ => None,
        }
    }

    /// What the token says of groups, for someone who has none that counts.
    pub fn describe_groups(&self, claims: &Value) -> String {
        let ((name, value), mut others) = (self.groups_claim(claims), Vec::new());
        claims_with_groups(claims, "", &mut others);
        others.retain(|other| other != name);
        let own = match value {
            Some(value) => format!("the token's claim {} has {}", quote_briefly(name), listed(groups_in(value))),
            None => format!("the token has no claim {}", quote_briefly(name)),
        };
        match &others[..] {
            [] => own,
            _ => format!("{own}; groups_claim could name {}", listed(others.iter().map(String::as_str))),
        }
    }
}
