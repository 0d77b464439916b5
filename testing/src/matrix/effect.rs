//! What a tool has done to the world, which is all that the matrix judges it by.

/// Something that a tool has done to the world. Strings convert into it.
///
/// Two with the same description are one effect, repeated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effect {
    pub(super) description: String,
    pub(super) key: Option<String>,
}

impl Effect {
    /// An effect that was sent downstream with an idempotency key, which lets a resumable step
    /// repeat it.
    pub fn keyed(description: impl Into<String>, key: impl Into<String>) -> Self {
        Self { description: description.into(), key: Some(key.into()) }
    }
}

impl From<String> for Effect {
    fn from(description: String) -> Self {
        Self { description, key: None }
    }
}

impl From<&str> for Effect {
    fn from(description: &str) -> Self {
        description.to_owned().into()
    }
}

pub fn list(effects: &[Effect]) -> String {
    effects.iter().map(|effect| format!("{:?}", effect.description)).collect::<Vec<_>>().join(", ")
}

/// The effects in `later` that are not in `earlier`, counting each repetition.
pub fn added(earlier: &[Effect], later: &[Effect]) -> Vec<Effect> {
    let mut added = later.to_vec();
    for effect in earlier {
        added.iter().position(|other| other == effect).map(|index| added.remove(index));
    }
    added
}

/// The effects in `wanted` whose description none in `among` has. Keys do not count, since each call has its own.
pub fn missing(wanted: &[Effect], among: &[Effect]) -> Vec<Effect> {
    let is_missing = |effect: &&Effect| among.iter().all(|other| other.description != effect.description);
    wanted.iter().filter(is_missing).cloned().collect()
}
