//! The protocol's vocabulary, in types that outlive rmcp's.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json, value::RawValue};

use crate::json::RawJson;

/// A version of MCP. Later versions compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ProtocolVersion {
    /// Has no elicitation.
    V2024_11_05,
    /// Has no elicitation.
    V2025_03_26,
    /// Asks synchronously, with simple forms.
    V2025_06_18,
    /// Asks synchronously, with every form and with URLs.
    V2025_11_25,
    /// Asks over several rounds.
    V2026_07_28,
}

impl ProtocolVersion {
    /// Every version that a server speaks, newest first.
    pub const ALL: &[Self] =
        &[Self::V2026_07_28, Self::V2025_11_25, Self::V2025_06_18, Self::V2025_03_26, Self::V2024_11_05];

    /// The versions that have elicitation, newest first.
    pub const ASKABLE: &[Self] = &[Self::V2026_07_28, Self::V2025_11_25, Self::V2025_06_18];

    #[doc(hidden)]
    pub const MODERN: Self = Self::V2026_07_28;
    #[doc(hidden)]
    pub const NEWEST_LEGACY: Self = Self::V2025_11_25;

    /// The version as it is written on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    /// Whether it has a handshake and synchronous questions: every version before 2026-07-28.
    pub fn is_legacy(self) -> bool {
        self < Self::V2026_07_28
    }
}

impl fmt::Display for ProtocolVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for ProtocolVersion {
    type Err = UnknownVersion;

    fn from_str(text: &str) -> Result<Self, UnknownVersion> {
        Self::ALL.iter().copied().find(|version| version.as_str() == text).ok_or_else(|| UnknownVersion(text.into()))
    }
}

/// Text that names no [`ProtocolVersion`].
#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not one of the protocol versions {all}",
    all = ProtocolVersion::ALL.iter().map(|version| version.as_str()).collect::<Vec<_>>().join(", ")
)]
pub struct UnknownVersion(String);

/// A kind of question that a client may be able to answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Capability {
    /// Forms and confirmations.
    Form,
    /// Sending the person to a page.
    Url,
    /// Asking the client's model.
    Sampling,
    /// Listing the client's roots.
    Roots,
}

impl Capability {
    pub(crate) const ALL: [Self; 4] = [Self::Form, Self::Url, Self::Sampling, Self::Roots];

    pub(crate) fn is_in(self, declared: Declared, version: ProtocolVersion) -> bool {
        match self {
            Self::Form | Self::Url if version < ProtocolVersion::V2025_06_18 => false,
            Self::Form if version == ProtocolVersion::V2025_06_18 => declared.elicitation,
            // A capability that names no mode means forms.
            Self::Form => declared.form || (declared.elicitation && !declared.url),
            Self::Url => version >= ProtocolVersion::V2025_11_25 && declared.url,
            Self::Sampling => declared.sampling,
            Self::Roots => declared.roots,
        }
    }

    /// What a client needs to be sent this request.
    pub(crate) fn for_request(request: &Value) -> Option<Self> {
        match request["method"].as_str()? {
            "sampling/createMessage" => Some(Self::Sampling),
            "roots/list" => Some(Self::Roots),
            "elicitation/create" if request["params"]["mode"] == "url" => Some(Self::Url),
            "elicitation/create" => Some(Self::Form),
            _ => None,
        }
    }

    /// How a client declares these. For `mrtr-client`; no promise.
    #[doc(hidden)]
    pub fn declare(capabilities: &[Self]) -> Value {
        let mut declared = json!({});
        for capability in capabilities {
            match capability {
                Self::Form => declared["elicitation"]["form"] = json!({}),
                Self::Url => declared["elicitation"]["url"] = json!({}),
                Self::Sampling => declared["sampling"] = json!({}),
                Self::Roots => declared["roots"] = json!({}),
            }
        }
        declared
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Form => "form elicitation",
            Self::Url => "URL elicitation",
            Self::Sampling => "sampling",
            Self::Roots => "roots",
        }
    }
}

/// Those of a client's `declared` capabilities that hold through a proxy, as JSON. Equal ones give equal text.
pub fn relayable(declared: &Value, is_supported: impl Fn(Capability) -> bool) -> Arc<str> {
    let mut relayable =
        Capability::declare(&Vec::from_iter(Capability::ALL.into_iter().filter(|each| is_supported(*each))));
    for part in ["context", "tools"].into_iter().filter(|part| declared["sampling"][part].is_object()) {
        relayable.get_mut("sampling").into_iter().for_each(|sampling| sampling[part] = json!({}));
    }
    // A client's polls of tasks are the proxy's to answer, so the upstream must not hand any out.
    let extensions = declared["extensions"].as_object().into_iter().flatten().filter(|(name, _)| *name != TASKS);
    let extensions: Map<_, _> = extensions.map(|(name, settings)| (name.clone(), settings.clone())).collect();
    if !extensions.is_empty() {
        relayable["extensions"] = extensions.into();
        relayable["extensions"].sort_all_objects();
    }
    relayable.to_string().into()
}

/// The same for a client of this version that has yet to make a request.
#[doc(hidden)]
pub fn relayable_on(version: ProtocolVersion, declared: &Value) -> Arc<str> {
    let members = Declared::of(&declared.to_string());
    relayable(declared, |each| each.is_in(members, version))
}

/// The members of a client's capabilities that mrtr heeds. Each counts only if it is an object.
#[derive(Clone, Copy, Debug, Default)]
#[doc(hidden)]
pub struct Declared {
    elicitation: bool,
    form: bool,
    url: bool,
    sampling: bool,
    roots: bool,
    tasks: bool,
}

impl Declared {
    /// From the capabilities' JSON.
    pub fn of(capabilities: &str) -> Self {
        #[derive(Default, Deserialize)]
        struct Members<'a> {
            #[serde(borrow)]
            elicitation: Option<&'a RawValue>,
            form: Option<&'a RawValue>,
            url: Option<&'a RawValue>,
            sampling: Option<&'a RawValue>,
            roots: Option<&'a RawValue>,
            extensions: Option<&'a RawValue>,
            #[serde(rename = "io.modelcontextprotocol/tasks")]
            tasks: Option<&'a RawValue>,
        }

        fn object(member: Option<&RawValue>) -> Option<&str> {
            member.map(RawValue::get).filter(|text| text.starts_with('{'))
        }

        let members = |text| serde_json::from_str::<Members<'_>>(text).unwrap_or_default();
        let Members { elicitation, sampling, roots, extensions, .. } = members(capabilities);
        let Members { form, url, .. } = object(elicitation).map(members).unwrap_or_default();
        let Members { tasks, .. } = object(extensions).map(members).unwrap_or_default();
        let [elicitation, form, url, sampling, roots, tasks] =
            [elicitation, form, url, sampling, roots, tasks].map(|member| object(member).is_some());
        Self { elicitation, form, url, sampling, roots, tasks }
    }

    pub fn has_tasks(self) -> bool {
        self.tasks
    }
}

/// The name of the Tasks extension.
#[doc(hidden)]
pub const TASKS: &str = "io.modelcontextprotocol/tasks";

pub const PROGRESS: &str = "notifications/progress";
pub const LOG: &str = "notifications/message";

/// The severity of a log message for the client, as in RFC 5424.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl LogLevel {
    /// Whether another server's log message passes a client's level. A legacy client that has set none gets all, as
    /// it would from that server.
    pub(crate) fn admits(least: Option<Self>, params: &RawJson) -> bool {
        let level = params.get("level").and_then(|level| level.read::<Self>().ok());
        least.zip(level).is_none_or(|(least, level)| level >= least)
    }
}
