//! The file as it is written. The other modules here check what a type cannot.

use std::{
    collections::BTreeMap,
    fmt,
    num::{NonZeroU16, NonZeroU32},
    time::Duration,
};

use serde::{Deserialize, Deserializer, de};
use serde_json::{Number, Value};
use toml::Spanned;

use crate::policy::Kind;

pub type Text = Spanned<String>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub name: Option<Text>,
    pub listen: Option<Text>,
    pub public_url: Option<Text>,
    #[serde(default)]
    pub origins: Texts,
    #[serde(default)]
    pub allow_anonymous: bool,
    pub store: Option<Text>,
    pub keys: Option<Spanned<Texts>>,
    pub audit: Option<Text>,
    pub audit_key: Option<Text>,
    pub wait: Option<Time>,
    pub question_ttl: Option<Time>,
    pub review_ttl: Option<Time>,
    pub operators: Option<Text>,
    pub mode: Option<Spanned<Mode>>,
    pub max_resolvers: Option<NonZeroU16>,
    pub upstream: Option<Spanned<Upstream>>,
    #[serde(default)]
    pub upstreams: BTreeMap<String, Spanned<Upstream>>,
    #[serde(default)]
    pub test: Vec<Trial>,
    #[serde(default)]
    pub rule: Vec<Spanned<Rule>>,
    #[serde(default)]
    pub user: Vec<User>,
    pub jwt: Option<Spanned<Jwt>>,
    #[serde(default)]
    pub webhook: Webhooks,
}

/// The keys above that are not sections.
pub const TOP_KEYS: &[&str] = &[
    "name",
    "listen",
    "public_url",
    "origins",
    "allow_anonymous",
    "store",
    "keys",
    "audit",
    "audit_key",
    "wait",
    "question_ttl",
    "review_ttl",
    "operators",
    "mode",
    "max_resolvers",
];

/// The keys that a reload takes up.
pub const RELOADED_KEYS: &[&str] = &["rule", "test", "mode", "max_resolvers", "user", "jwt", "operators"];

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Enforce,
    Observe,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a section [upstream]")]
pub struct Upstream {
    pub command: Option<Spanned<Texts>>,
    pub env: Option<Spanned<BTreeMap<String, String>>>,
    pub url: Option<Text>,
    pub headers: Option<Spanned<BTreeMap<String, Text>>>,
    pub token_command: Option<Spanned<Texts>>,
    pub user_header: Option<Text>,
    pub tenant_header: Option<Text>,
    pub protocol: Option<Text>,
    pub trust_annotations: Option<bool>,
    #[serde(default)]
    pub shared: bool,
    pub max_connections: Option<NonZeroU32>,
    pub idle: Option<Time>,
    pub timeout: Option<Time>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a section [[rule]]")]
pub struct Rule {
    pub name: Option<Text>,
    pub upstreams: Option<Spanned<Texts>>,
    pub tools: Spanned<Texts>,
    pub when: Option<Spanned<BTreeMap<String, Spanned<Test>>>>,
    pub action: Option<Spanned<Kind>>,
    pub resolver: Option<Spanned<Texts>>,
    pub resolver_env: Option<Spanned<BTreeMap<String, String>>>,
    pub resolver_timeout: Option<Spanned<Time>>,
    pub reviewers: Option<Spanned<Texts>>,
    pub quorum: Option<Spanned<NonZeroU32>>,
    pub remember: Option<Spanned<Time>>,
    pub remember_by: Option<Spanned<Texts>>,
    pub ask_in: Option<Spanned<AskIn>>,
    pub reason: Option<Text>,
    pub task: Option<Spanned<bool>>,
    pub secrets: Option<Spanned<Texts>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a section [[test]]")]
pub struct Trial {
    pub upstreams: Option<Spanned<Texts>>,
    pub tool: Text,
    #[serde(default)]
    pub arguments: serde_json::Map<String, Value>,
    pub user: Option<Text>,
    pub groups: Option<Texts>,
    pub expect: Spanned<Kind>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum AskIn {
    Client,
    Console,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a test, such as { above = 5 } or { equals = \"prod\" }")]
pub struct Test {
    pub above: Option<Number>,
    pub below: Option<Number>,
    pub equals: Option<Spanned<Value>>,
    pub one_of: Option<Spanned<Vec<Value>>>,
    pub matches: Option<Text>,
    pub under: Option<Text>,
    pub not: Option<Box<Spanned<Test>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a section [[user]]")]
pub struct User {
    pub name: Text,
    pub token: Option<Text>,
    pub console_token: Option<Text>,
    #[serde(default)]
    pub groups: Texts,
    pub tenant: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a section [jwt]")]
pub struct Jwt {
    pub issuer: Text,
    pub audience: Text,
    pub jwks_url: Option<Text>,
    pub user_claim: Option<Text>,
    pub groups_claim: Option<Text>,
    pub tenant_claim: Option<Text>,
    #[serde(default)]
    pub scopes: Texts,
    #[serde(default)]
    pub require_at_jwt: bool,
    pub console_audience: Option<Text>,
    pub console_issuer: Option<Text>,
    pub console_jwks_url: Option<Text>,
    pub console_header: Option<Text>,
    pub console_user_claim: Option<Text>,
    pub console_groups_claim: Option<Text>,
    pub console_tenant_claim: Option<Text>,
    pub console_sign_out_url: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a section [webhook]")]
pub struct Webhook {
    pub url: Text,
    pub secret: Option<Text>,
    pub format: Option<Text>,
    pub groups: Option<Spanned<Texts>>,
}

/// One `[webhook]`, or any number of `[[webhook]]`. An untagged enum would lose the places of their mistakes.
#[derive(Default)]
pub struct Webhooks(pub Vec<Webhook>);

impl<'de> Deserialize<'de> for Webhooks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Webhooks {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a section [webhook]")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, one: A) -> Result<Self, A::Error> {
        Ok(Self(vec![Webhook::deserialize(de::value::MapAccessDeserializer::new(one))?]))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, many: A) -> Result<Self, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(many)).map(Self)
    }
}

/// A list of texts, or one without its brackets.
#[derive(Default, Deserialize)]
#[serde(from = "OneOrMany")]
pub struct Texts(pub Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "write a list of texts in quotes, such as [\"a\", \"b\"]")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl From<OneOrMany> for Texts {
    fn from(written: OneOrMany) -> Self {
        match written {
            OneOrMany::One(text) => Self(vec![text]),
            OneOrMany::Many(texts) => Self(texts),
        }
    }
}

pub struct Time(pub Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const YEAR: Duration = Duration::from_secs(366 * 24 * 60 * 60);
        let time = String::deserialize(deserializer).ok().and_then(|text| humantime::parse_duration(text.trim()).ok());
        let time = time.filter(|time| (Duration::from_millis(1)..=YEAR).contains(time)).map(Self);
        time.ok_or_else(|| {
            de::Error::custom("write a time from \"1ms\" to a year, with its unit, such as \"25s\" or \"1h 30m\"")
        })
    }
}
