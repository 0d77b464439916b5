//! `audit` and `[webhook]`.

use std::path::PathBuf;

use mrtr::{Webhook, audit::JsonLines, quote};

use super::{
    Place, PublicUrl,
    shape::{self, File},
    source::Source,
};
use crate::{Error, policy::Rule};

pub struct Audit {
    path: PathBuf,
    place: Place,
    key: Option<(String, Place)>,
}

impl Audit {
    pub(super) fn read(source: &Source, file: &File) -> Result<Option<Self>, Error> {
        let key = file.audit_key.as_ref().map(|key| Ok((source.filled(key)?, source.place(key)))).transpose()?;
        match (&file.audit, key) {
            (Some(path), key) => {
                Ok(Some(Self { path: source.folder().join(source.filled(path)?), place: source.place(path), key }))
            }
            (None, Some((_, place))) => Err(place.mistake("it goes with `audit`, the path of a file")),
            (None, None) => Ok(None),
        }
    }

    pub fn open(&self) -> Result<JsonLines, Error> {
        let plain = JsonLines::open(&self.path).map_err(|error| self.place.mistake(error))?;
        match &self.key {
            Some((key, place)) => JsonLines::open_with_key(&self.path, key).map_err(|error| place.mistake(error)),
            None => Ok(plain),
        }
    }
}

pub fn webhooks(
    source: &Source,
    file: &File,
    console: Option<&PublicUrl>,
    rules: &[Rule],
) -> Result<Vec<Webhook>, Error> {
    let read = |shape::Webhook { url, secret, format, groups }: &shape::Webhook| {
        let console =
            console.ok_or_else(|| source.mistake(url, "a notice links to the console, so it needs `public_url`"))?;
        let mut webhook =
            Webhook::new(url.get_ref(), console.of("/console")).map_err(|error| source.mistake(url, error))?;
        if let Some(secret) = secret {
            webhook = webhook.signed_with(secret.get_ref()).map_err(|error| source.mistake(secret, error))?;
        }
        if let Some(format) = format {
            webhook = webhook.format(format.get_ref().parse().map_err(|error| source.mistake(format, error))?);
        }
        if let Some(written) = groups {
            let groups = source.names(written)?;
            let may_name =
                |rule: &Rule, group| rule.resolver.is_some() || rule.action.iter().any(|it| it.groups.contains(group));
            for group in groups.iter().filter(|group| !rules.iter().any(|rule| may_name(rule, *group))) {
                source.warn(written, format!("no rule has {} among its `reviewers`", quote(group)));
            }
            webhook = webhook.for_groups(groups);
        }
        Ok(webhook)
    };
    file.webhook.0.iter().map(read).collect()
}
