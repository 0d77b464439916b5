//! `[[user]]` and `[jwt]`.

use mrtr::{Principal, auth::Jwt};

use super::{
    credentials,
    shape::{self, File, Text},
    source::Source,
};
use crate::{
    Error,
    policy::HOST,
    sign_in::{Claims, Issuer, People, Users},
};

pub fn read(source: &Source, file: &File) -> Result<Option<People>, Error> {
    match (&file.jwt, &file.user[..]) {
        (None, []) => Ok(None),
        (None, users) => users_of(source, users, file.listen.is_none()).map(|users| Some(People::Users(users))),
        (Some(jwt), []) => issuer_of(source, jwt.get_ref()).map(|issuer| Some(People::Issuer(issuer.into()))),
        (Some(jwt), _) => Err(source.mistake(jwt, "write [[user]] or [jwt], not both")),
    }
}

fn users_of(source: &Source, written: &[shape::User], is_on_stdio: bool) -> Result<Users, Error> {
    let mut users = Users::default();
    for shape::User { name, token, groups, tenant } in written {
        let mut user = Principal::new(source.filled(name)?).with_groups(groups.0.iter().map(|group| group.trim()));
        if is_on_stdio && user.user() == HOST {
            return Err(source.mistake(name, "on stdio that is the caller's name, so this user could review nothing"));
        }
        if let Some(tenant) = source.optional(tenant.as_ref())? {
            user = user.with_tenant(tenant);
        }
        if !users.add(&token_of(source, token)?, user) {
            return Err(source.mistake(token, "an earlier user has the same token"));
        }
    }
    Ok(users)
}

fn token_of(source: &Source, written: &Text) -> Result<String, Error> {
    credentials::token(&source.filled(written)?).map(Into::into).map_err(|why| source.mistake(written, why))
}

fn issuer_of(source: &Source, jwt: &shape::Jwt) -> Result<Issuer, Error> {
    let claims = Claims {
        user: source.optional(jwt.user_claim.as_ref())?,
        groups: source.optional(jwt.groups_claim.as_ref())?,
        tenant: source.optional(jwt.tenant_claim.as_ref())?,
    };
    let verifier = |audience: &Text| {
        let verifier = Jwt::new(source.filled(&jwt.issuer)?, source.filled(audience)?);
        let mut verifier = verifier.map_err(|error| source.mistake(&jwt.issuer, error))?;
        if let Some(url) = &jwt.jwks_url {
            verifier = verifier.jwks_url(url.get_ref().trim()).map_err(|error| source.mistake(url, error))?;
        }
        Ok::<_, Error>(claims.clone().read_by(verifier))
    };
    let header =
        |name: &Text| name.get_ref().trim().parse().map_err(|_| source.mistake(name, "it is no header's name"));
    Ok(Issuer {
        for_mcp: verifier(&jwt.audience)?,
        for_console: jwt.console_audience.as_ref().map(verifier).transpose()?,
        console_header: jwt.console_header.as_ref().map(header).transpose()?,
    })
}
