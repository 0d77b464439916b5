//! The names of the store's keys in Redis, as docs/format.md describes them.

use std::sync::Arc;

use crate::{StoreError, record::group_of};

/// The store's own keys in one slot of a cluster, or all of them elsewhere. It is what their names start with.
#[derive(Clone, PartialEq)]
pub struct Space(Arc<str>);

impl Space {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn name(&self, kind: &str, rest: &str) -> String {
        [&self.0, kind, rest].concat()
    }

    pub fn absent_key(&self) -> String {
        self.name("absent", "")
    }

    #[cfg(feature = "redis-cluster")]
    pub fn label_key(&self, label: &str) -> String {
        self.name("label:", label)
    }
}

/// Where a record is.
pub struct Place {
    pub space: Space,
    pub log: String,
    /// The string that has its nonce, labels and card.
    pub header: String,
}

pub struct Layout {
    pub prefix: String,
    /// The only space, unless the keys are spread over a cluster.
    pub whole: Space,
    /// Each group's space if they are, and otherwise none.
    pub groups: Vec<Space>,
}

impl Layout {
    /// A prefix that has a hash tag keeps the whole store in one slot of a cluster.
    #[cfg_attr(not(feature = "redis-cluster"), expect(unused_variables, unused_mut))]
    pub fn new(prefix: &str, is_on_cluster: bool) -> Self {
        let mut layout = Self { prefix: prefix.into(), whole: Space(format!("{prefix}#").into()), groups: Vec::new() };
        #[cfg(feature = "redis-cluster")]
        if is_on_cluster && !prefix.contains('{') {
            layout.groups = super::cluster::slots::of_groups().map(|slot| layout.in_slot(slot)).collect();
        }
        layout
    }

    /// Refuses a prefix whose braces would scatter a record's keys over a cluster.
    pub fn check_for_cluster(&self) -> Result<(), StoreError> {
        match self.prefix.split_once('{').map(|(_, rest)| rest.find('}')) {
            None | Some(Some(1..)) => Ok(()),
            Some(_) => Err(StoreError::lasting("on a Redis cluster, a `{` in the prefix must start a hash tag")),
        }
    }

    #[cfg(feature = "redis-cluster")]
    pub fn in_slot(&self, slot: redis::cluster_routing::Slot) -> Space {
        Space(format!("{}#{{{}}}", self.prefix, super::cluster::slots::tag_of(slot)).into())
    }

    /// A key with no group keeps its log where format 1 had it, unless that would be among the store's own keys.
    pub fn place(&self, key: &str) -> Place {
        let in_format_1 = || [&self.prefix, key].concat();
        let space = match group_of(key) {
            Some(group) => self.groups.get(group).unwrap_or(&self.whole).clone(),
            #[cfg(feature = "redis-cluster")]
            None if !self.groups.is_empty() => self.in_slot(redis::cluster_routing::Slot::for_key(in_format_1())),
            None => self.whole.clone(),
        };
        match group_of(key).is_some() || key.starts_with('#') {
            true => Place { log: space.name("log:", key), header: space.name("card:", key), space },
            false => Place { log: in_format_1(), header: space.name("version:", key), space },
        }
    }

    /// The key of the record that a name in Redis stands for. Each record has one such name.
    pub fn key_of<'a>(&self, name: &'a str) -> Option<&'a str> {
        let name = name.strip_prefix(&self.prefix)?;
        let Some(own) = name.strip_prefix('#') else { return Some(name) };
        let untagged = if self.groups.is_empty() { own } else { own.split_once('}')?.1 };
        untagged.strip_prefix("card:")
    }
}

/// A pattern of `SCAN` or of an ACL that matches only this text.
pub fn literal(text: &str) -> String {
    let escape = |character| matches!(character, '*' | '?' | '[' | ']' | '\\').then_some('\\');
    text.chars().flat_map(|character| escape(character).into_iter().chain([character])).collect()
}
