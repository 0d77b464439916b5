//! The people of `[jwt]`.

use http::HeaderName;
use mrtr::{
    Principal,
    auth::{Jwt, TokenError},
};
use serde_json::Value;

#[derive(Clone)]
pub struct Issuer {
    pub for_mcp: Jwt,
    /// Present if a sign-in proxy's tokens have an audience of their own.
    pub for_console: Option<Jwt>,
    /// The header in which the sign-in proxy puts its tokens, if that is not `Authorization`.
    pub console_header: Option<HeaderName>,
}

/// The names of the claims, where they are not the usual ones.
#[derive(Clone)]
pub struct Claims {
    pub user: Option<String>,
    pub groups: Option<String>,
    pub tenant: Option<String>,
}

/// A claim's name can be a URL, with dots of its own, so it is tried whole before it is taken for a path.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |within, key| &within[key]))
}

impl Claims {
    pub fn read_by(self, verifier: Jwt) -> Jwt {
        verifier.map_principal(move |usual, claims| self.principal(&usual, claims))
    }

    /// A token that lacks its tenant is refused, since it would otherwise be in none and see every tenant's calls.
    fn principal(&self, usual: &Principal, claims: &Value) -> Result<Principal, TokenError> {
        let required = |name: &String| match claim(claims, name) {
            Value::String(text) if !text.is_empty() => Ok(text.clone()),
            Value::Number(number) => Ok(number.to_string()),
            _ => Err(TokenError::invalid(format!("The token has no {name}"))),
        };
        let user = self.user.as_ref().map_or_else(|| Ok(usual.user().into()), required)?;
        let groups = claim(claims, self.groups.as_deref().unwrap_or("groups"));
        let groups =
            groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice).iter().filter_map(Value::as_str);
        let mut principal = Principal::new(user).with_groups(groups).with_scopes(usual.scopes());
        if let Some(client) = usual.client() {
            principal = principal.with_client(client);
        }
        if let Some(tenant) = &self.tenant {
            principal = principal.with_tenant(required(tenant)?);
        }
        Ok(principal)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn named_claims_take_the_place_of_the_usual_ones() {
        let claims = Claims {
            user: Some("email".into()),
            groups: Some("realm.roles".into()),
            tenant: Some("https://example.com/org".into()),
        };
        let usual = Principal::new("u1").with_client("desk").with_groups(["admin"]);
        let mut token = json!({
            "email": "a@example.com",
            "groups": ["admin"],
            "realm": {"roles": ["dba"]},
            "https://example.com/org": 7,
        });
        let principal = claims.principal(&usual, &token).unwrap();
        assert_eq!(principal, Principal::new("a@example.com").with_client("desk").with_tenant("7"));
        assert_eq!(principal.groups().collect::<Vec<_>>(), ["dba"]);
        token["https://example.com/org"] = "".into();
        assert!(claims.principal(&usual, &token).is_err());
    }
}
