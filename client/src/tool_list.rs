//! The list of a server's tools.

use std::{collections::HashSet, time::Duration};

use serde_json::json;

use crate::{Client, Error, RawJson, Tool, error::start_of, message::Reply};

const MOST_PAGES: usize = 1000;
/// A server that ignores the cursor, and gives a new one each time, is found out after this many pages.
const MOST_PAGES_WITH_NOTHING_NEW: usize = 20;

/// What [`Client::list_tools`] has found.
#[derive(Clone, Debug, Default)]
pub struct Tools {
    usable: Vec<Tool>,
    rejected: Vec<(String, String)>,
    is_whole: bool,
    fresh_for: Option<Duration>,
}

impl Tools {
    /// Those that can be called, in the server's order. Of two with one name, the first counts.
    pub fn usable(&self) -> &[Tool] {
        &self.usable
    }

    /// The usable tool with this name.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.usable.iter().find(|tool| tool.name() == name)
    }

    /// The others' names, each with the reason: it has an invalid `x-mcp-header`, or no name at all.
    pub fn rejected(&self) -> impl Iterator<Item = (&str, &str)> {
        self.rejected.iter().map(|(name, reason)| (name.as_str(), reason.as_str()))
    }

    /// False if the pages did not end, so that there may be more.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// How long the list may be used without being read again: the least `ttlMs` of its pages, or zero if one has none.
    /// A server of a version before 2026-07-28 gives no such hint.
    #[doc(hidden)]
    pub fn fresh_for(&self) -> Option<Duration> {
        self.fresh_for
    }
}

/// # Tools
impl Client {
    /// Reads every page of `tools/list`.
    ///
    /// A cursor that comes a second time ends the list. It is cut short after 1,000 pages, 20 in a row with nothing
    /// new, or more bytes than [one message](crate::Connector::message_bytes) may have.
    pub async fn list_tools(&self) -> Result<Tools, Error> {
        let (mut tools, mut names, mut cursors) = (Tools::default(), HashSet::new(), HashSet::new());
        let (mut params, mut bytes, mut stale_pages) = (RawJson::from(json!({})), 0, 0);
        for _ in 0..MOST_PAGES {
            let page = match self.fetch("tools/list", params.clone()).await? {
                Reply::Result(page) => page,
                Reply::Error(error) => return Err(Error::Refused(error)),
            };
            let listed = page.get("tools").filter(RawJson::is_array);
            let listed =
                listed.ok_or_else(|| Error::Unusable(format!("it has no list of tools: {}", start_of(page.text()))))?;
            if !self.version().is_legacy() {
                let hint = Duration::from_millis(page.get("ttlMs").and_then(|ttl| ttl.read().ok()).unwrap_or(0));
                tools.fresh_for = Some(tools.fresh_for.map_or(hint, |earlier| earlier.min(hint)));
            }
            let known = names.len();
            for definition in listed.items() {
                match Tool::of(definition) {
                    Some(tool) if names.insert(tool.name().to_owned()) => self.admit(tool, &mut tools),
                    None if names.insert(String::new()) => {
                        tools.rejected.push((String::new(), "it has no name".into()))
                    }
                    _ => {}
                }
            }
            match page.get("nextCursor") {
                Some(cursor) if cursors.insert(cursor.text().to_owned()) => params = params.with("cursor", cursor),
                _ => return Ok(Tools { is_whole: true, ..tools }),
            }
            bytes += page.text().len();
            stale_pages = if names.len() == known { stale_pages + 1 } else { 0 };
            if bytes > self.channel().settings().message_bytes || stale_pages == MOST_PAGES_WITH_NOTHING_NEW {
                break;
            }
        }
        Ok(tools)
    }

    fn admit(&self, tool: Tool, tools: &mut Tools) {
        match self.mirrors().and_then(|_| tool.annotations().faults.into_iter().next()) {
            Some(reason) => {
                tracing::warn!(tool = ?tool.name(), ?reason, "a tool is left out of the list");
                tools.rejected.push((tool.name().into(), reason));
            }
            None => tools.usable.push(tool),
        }
    }

    /// Lists the tools before a call, if this one is not known yet, since only its entry says which arguments go in
    /// headers too.
    pub(crate) async fn prepare_call(&self, params: &RawJson) -> Result<(), Error> {
        let Some(mirrors) = self.mirrors().filter(|_| self.assists()) else { return Ok(()) };
        let Some(name) = params.get("name").and_then(|name| name.string()) else { return Ok(()) };
        // If the list fails, the call is tried without those headers, and so any error is the call's own.
        if !mirrors.knows(&name) {
            _ = Box::pin(self.list_tools()).await;
        }
        match mirrors.fault(&name) {
            Some(reason) => Err(Error::Invalid(format!(
                "the tool {} cannot be called: {reason}",
                mrtr_engine::__private::quote_briefly(&name)
            ))),
            None => Ok(()),
        }
    }
}
