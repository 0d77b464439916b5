//! `[jwt]`: a verifier for `/mcp`, and another for the console.

use http::HeaderValue;
use mrtr::{
    Principal,
    auth::{Jwt, TokenError},
};
use serde_json::Value;

use super::{
    shape::{self, File, Text},
    source::Source,
};
use crate::{
    Error,
    sign_in::{People, SignOn},
};

const NEEDS_USER_CLAIM: &str = "with two audiences, `user_claim` must name a claim that is the same for a person in \
    both, such as \"oid\" for Entra, or \"email\". Some issuers give a person another `sub` in each application, and a \
    caller could then approve their own call. Write \"sub\" only if yours does not";

pub fn read(source: &Source, jwt: &shape::Jwt, file: &File) -> Result<People, Error> {
    let issuer = Jwt::new(source.filled(&jwt.issuer)?, source.filled(&jwt.audience)?);
    let mut issuer = issuer.map_err(|error| source.mistake(&jwt.issuer, error))?;
    if let Some(url) = &jwt.jwks_url {
        issuer = issuer.jwks_url(url.get_ref()).map_err(|error| source.mistake(url, error))?;
    }
    let issuer =
        with_claims(source, issuer, [&jwt.user_claim, &jwt.groups_claim, &jwt.tenant_claim].map(Option::as_ref))?;
    let issuer = if jwt.require_at_jwt { issuer.require_at_jwt() } else { issuer };
    let of_console = [
        &jwt.console_issuer,
        &jwt.console_jwks_url,
        &jwt.console_header,
        &jwt.console_user_claim,
        &jwt.console_groups_claim,
        &jwt.console_tenant_claim,
        &jwt.console_sign_out_url,
    ];
    // Clients ask for a token for the URL that they call.
    let names = || file.upstreams.keys().map(String::as_str);
    let of_upstreams = names().map(|name| (name.into(), issuer.clone().also_below_audience(name))).collect();
    let of_any = names().fold(issuer.clone(), Jwt::also_below_audience);
    let sign_on = match (&jwt.console_audience, of_console.into_iter().flatten().next()) {
        (Some(audience), _) => Some(sign_on(source, jwt, audience, &of_any, file)?),
        (None, Some(key)) => {
            return Err(
                source.mistake(key, "this goes with `console_audience`, since the console takes no token of MCP's")
            );
        }
        (None, None) => None,
    };
    Ok(People { issuer: Some(issuer), of_upstreams, scopes: jwt.scopes.0.clone(), sign_on, ..People::default() })
}

fn with_claims(source: &Source, verifier: Jwt, [user, groups, tenant]: [Option<&Text>; 3]) -> Result<Jwt, Error> {
    let verifier = source.optional(user)?.into_iter().fold(verifier, Jwt::user_claim);
    let verifier = source.optional(groups)?.into_iter().fold(verifier, Jwt::groups_claim);
    Ok(source.optional(tenant)?.into_iter().fold(verifier, Jwt::tenant_claim))
}

fn sign_on(source: &Source, jwt: &shape::Jwt, audience: &Text, for_mcp: &Jwt, file: &File) -> Result<SignOn, Error> {
    let named = jwt.console_issuer.as_ref().unwrap_or(&jwt.issuer);
    let (issuer, own_audience) = (source.filled(named)?, source.filled(audience)?);
    let has_same_issuer = issuer == source.filled(&jwt.issuer)?;
    if has_same_issuer && own_audience == source.filled(&jwt.audience)? {
        return Err(
            source.mistake(audience, "it is the same as `audience`, so an agent could vote. Give the console its own")
        );
    }
    let of_callers = jwt.user_claim.as_ref().ok_or_else(|| source.mistake(audience, NEEDS_USER_CLAIM))?;
    let user = jwt.console_user_claim.as_ref().unwrap_or(of_callers);
    if let (Some(tenant), None) = (&jwt.console_tenant_claim, &jwt.tenant_claim) {
        return Err(
            source.mistake(tenant, "this goes with `tenant_claim`, since people review only their tenant's calls")
        );
    }
    let verifier = match jwt.console_jwks_url.as_ref().or(jwt.jwks_url.as_ref().filter(|_| has_same_issuer)) {
        Some(url) => Jwt::with_keys_at(issuer, own_audience, url.get_ref()).map_err(|error| source.mistake(url, error)),
        None => Jwt::new(issuer, own_audience)
            .map_err(|error| source.mistake(named, format!("{error}; one that is no URL needs `console_jwks_url`"))),
    };
    let groups = jwt.console_groups_claim.as_ref().or(jwt.groups_claim.as_ref());
    let tenant = jwt.console_tenant_claim.as_ref().or(jwt.tenant_claim.as_ref());
    let mut verifier = with_claims(source, verifier?, [Some(user), groups, tenant])?;
    if source.filled(of_callers)? == "sub" && source.filled(user)? == "sub" {
        verifier = verifier.map_principal(with_the_same_sub);
        if !has_same_issuer {
            source.warn(
                of_callers,
                "unless both issuers give a person the same sub, a caller can approve their own call",
            );
        }
    }
    let mut useful = Vec::from_iter(source.optional(file.operators.as_ref())?);
    for reviewers in file.rule.iter().filter_map(|rule| rule.get_ref().reviewers.as_ref()) {
        useful.extend(source.names(reviewers)?);
    }
    useful.sort();
    useful.dedup();
    let header =
        |name: &Text| name.get_ref().trim().parse().map_err(|_| source.mistake(name, "it is no header's name"));
    Ok(SignOn {
        verifier: verifier.apart_from(for_mcp).useful_groups(useful),
        header: jwt.console_header.as_ref().map(header).transpose()?,
        after_sign_out: jwt.console_sign_out_url.as_ref().map(|url| refresh_to(source, url)).transpose()?,
    })
}

/// Refuses a visitor whose `sub` is known to differ from the one in their agent's token.
fn with_the_same_sub(visitor: Principal, claims: &Value) -> Result<Principal, TokenError> {
    if claims["tid"].is_string() && claims["oid"].is_string() && claims["oid"] != claims["sub"] {
        Err(TokenError::invalid(
            "The token's sub is another in each of Entra's applications, so `user_claim` must be \"oid\"",
        ))
    } else if claims["ver"].is_number() && claims["jti"].as_str().is_some_and(|id| id.starts_with("ID.")) {
        Err(TokenError::invalid(
            "The token's sub is the uid of Okta's access tokens, so `user_claim` must be \"uid\", and \
             `console_user_claim` \"sub\"",
        ))
    } else {
        Ok(visitor)
    }
}

fn refresh_to(source: &Source, written: &Text) -> Result<HeaderValue, Error> {
    let url = Some(source.filled(written)?).filter(|url| url.starts_with('/') || mrtr_web::parse(url).is_ok());
    let refresh = url.and_then(|url| format!("0; url={url}").parse().ok());
    refresh.ok_or_else(|| source.mistake(written, "write a URL, or a path such as \"/oauth2/sign_out\""))
}
