//! `[[user]]`, and whether the people whom the settings name can do what the settings ask of them.

use std::collections::{BTreeSet, HashSet};

use mrtr::{Principal, quote};
use toml::Spanned;

use super::{
    credentials, invisible, jwt,
    shape::{self, File, Text, Texts},
    source::Source,
};
use crate::{
    Error,
    policy::HOST,
    sign_in::{People, Shortfall},
};

const NEEDS_AUDIENCE: &str = "nobody could reach the console, which takes no token that MCP takes. Add \
    `console_audience` and `user_claim` to [jwt]";

pub fn read(source: &Source, file: &File) -> Result<Option<People>, Error> {
    let people = match (&file.jwt, &file.user[..]) {
        (None, []) => return Ok(None),
        (None, users) => users_of(source, users, file.listen.is_none())?,
        (Some(jwt), []) => jwt::read(source, jwt.get_ref(), file)?,
        (Some(jwt), _) => return Err(source.mistake(jwt, "write [[user]] or [jwt], not both")),
    };
    if let Some(operators) = &file.operators {
        check_operators(source, operators, &people)?;
    }
    Ok(Some(people))
}

fn users_of(source: &Source, written: &[shape::User], is_on_stdio: bool) -> Result<People, Error> {
    let mut people = People::default();
    for shape::User { name, token, console_token, groups, tenant } in written {
        let mut user = Principal::new(source.filled(name)?).with_groups(groups.0.iter().map(|group| group.trim()));
        if is_on_stdio && user.user() == HOST {
            return Err(source.mistake(name, "on stdio that is the caller's name, so this user could review nothing"));
        } else if token.is_none() && console_token.is_none() {
            return Err(source.mistake(name, "this user needs a `token` for MCP, a `console_token`, or both"));
        }
        if let Some(hidden) = user.groups().find_map(invisible::first_in) {
            source.warn(name, format!("one of this user's groups has {hidden}"));
        }
        if let Some(tenant) = source.optional(tenant.as_ref())? {
            user = user.with_tenant(tenant);
        }
        for (written, is_for_console) in [(token, false), (console_token, true)] {
            let Some(written) = written else { continue };
            let text = source.filled(written)?;
            let token = credentials::token(&text).map_err(|why| source.mistake(written, why))?;
            let (own, other) = match is_for_console {
                true => (&mut people.visitors, &people.agents),
                false => (&mut people.agents, &people.visitors),
            };
            if own.owner_of(token).is_some() {
                return Err(source.mistake(written, "an earlier user has the same token"));
            } else if other.owner_of(token).is_some() {
                return Err(
                    source.mistake(written, "a `token` and a `console_token` are the same, so an agent could vote")
                );
            }
            own.add(token, user.clone());
        }
    }
    Ok(people)
}

fn check_operators(source: &Source, written: &Text, people: &People) -> Result<(), Error> {
    let group = source.filled(written)?;
    let is_member = |user: &Principal| user.is_in_group(&group);
    if people.issuer.is_some() {
        people.sign_on.as_ref().ok_or_else(|| source.mistake(written, NEEDS_AUDIENCE))?;
    } else if !people.visitors.owners().any(is_member) {
        if people.agents.owners().any(is_member) {
            return Err(
                source.mistake(written, "nobody in this group has a `console_token`, and a `token` is only for MCP")
            );
        }
        source.warn(written, "nobody is in this group");
    }
    Ok(())
}

/// Refuses a review that could be decided for no caller, and warns of each caller for whom it could not.
pub fn check_reviewers(
    source: &Source,
    file: &File,
    people: Option<&People>,
    written: &Spanned<Texts>,
    quorum_of_each: u32,
) -> Result<(), Error> {
    let (groups, mistake) = (source.names(written)?, |why: &str| Err(source.mistake(written, why)));
    if groups.iter().any(|group| group == mrtr::THE_CALLER) {
        return mistake("to ask the caller, write action = \"confirm\" and ask_in = \"console\"");
    }
    let needed = groups.len().saturating_mul(quorum_of_each as usize);
    let people = match people {
        None if file.listen.is_some() => {
            return mistake("a review must know who calls and who votes, so add [[user]] or [jwt]");
        }
        // On stdio with nobody named, the person at this machine is in every group.
        None if needed == 1 => return Ok(()),
        None => {
            return mistake(&format!(
                "it needs {needed} approvals, and only the person at this machine could vote. Add a [[user]] with a \
                 `console_token` for each reviewer"
            ));
        }
        Some(People { issuer: Some(_), sign_on: None, .. }) => return mistake(NEEDS_AUDIENCE),
        Some(People { issuer: Some(_), .. }) => return Ok(()),
        Some(people) => people,
    };
    let host = Principal::new(HOST);
    let callers: HashSet<_> = if file.listen.is_some() { people.agents.owners().collect() } else { [&host].into() };
    // With no caller yet, one who is no reviewer stands for those to come.
    let nobody = people
        .visitors
        .owners()
        .map(|visitor| visitor.tenant().into_iter().fold(Principal::new(""), Principal::with_tenant));
    let callers: Vec<_> = if callers.is_empty() {
        nobody.chain([host.clone()]).collect()
    } else {
        callers.into_iter().cloned().collect()
    };
    let lacking: Vec<_> = callers
        .iter()
        .filter_map(|caller| Some((caller, people.shortfall(caller, &groups, quorum_of_each)?)))
        .collect();
    let names = BTreeSet::from_iter(
        lacking
            .iter()
            .filter(|_| !people.agents.is_empty() || file.listen.is_none())
            .map(|(caller, _)| quote(caller.user())),
    );
    match lacking
        .iter()
        .map(|(_, shortfall)| shortfall)
        .max_by_key(|shortfall| (shortfall.groups.len(), shortfall.voters))
    {
        Some(Shortfall { groups, needed, voters }) if lacking.len() == callers.len() => {
            let groups = Vec::from_iter(groups.iter().map(quote)).join(" and ");
            return mistake(&format!(
                "it needs {needed} of {groups} to approve, and at most {voters} could. A reviewer is a [[user]] with a \
                 `console_token`, in the caller's tenant, who is not the caller and counts for one group"
            ));
        }
        _ if names.is_empty() => {}
        _ => {
            source.warn(written, format!("too few others could approve a call by {}", Vec::from_iter(names).join(", ")))
        }
    }
    Ok(())
}
