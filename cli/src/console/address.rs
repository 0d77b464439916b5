//! From what a person typed or pasted to the URLs of the API.
//!
//! No error here repeats its input, since a URL can hold a password, and a stray word can be a token.

use mrtr_web::Url;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::Stop;

/// All but the unreserved characters of RFC 3986.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Copy)]
pub enum Kind {
    Review,
    Call,
    Grant,
    Block,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Review => "review",
            Self::Call => "call",
            Self::Grant => "grant",
            Self::Block => "block",
        }
    }

    /// The name of its list, in paths and in replies.
    pub fn list(self) -> &'static str {
        match self {
            Self::Review => "reviews",
            Self::Call => "calls",
            Self::Grant => "grants",
            Self::Block => "blocks",
        }
    }
}

/// Where a console is mounted.
pub struct Address(Url);

impl Address {
    /// Reads `--url`, which may be the console's own URL, its API's, or that of one of its pages.
    pub fn parse(url: Option<&str>) -> Result<Self, Stop> {
        let url = url.ok_or_else(|| usage("add --url with the console's URL, such as https://HOST/console"))?;
        let url = mrtr_proxy::url_flag(url).map_err(usage)?;
        let path = segments(&url);
        // A console can itself be mounted at `/reviews`, so that word alone does not make a URL a page's.
        let mount = match path.as_slice() {
            [.., "console" | "api", "reviews" | "calls" | "grants" | "blocks"] => &path[..path.len() - 1],
            [.., "console" | "api", "reviews" | "calls", _] => &path[..path.len() - 2],
            whole => whole,
        };
        Ok(Self::at(&url, mount))
    }

    /// Reads an ID, which may be a page's URL, and gives the console and the bare id. `--url` takes precedence over the
    /// page's own console, so that a pasted link cannot send the headers anywhere else.
    pub fn with_id(url: Option<&str>, kind: Kind, typed: &str) -> Result<(Self, String), Stop> {
        let Ok(page) = mrtr_web::parse(typed) else { return Ok((Self::parse(url)?, typed.trim().into())) };
        let path = segments(&page);
        let searched = page.query_pairs().find(|(name, _)| name == "id");
        // A review's id finds its call too.
        let leads_to_it = |list: &str| list == kind.list() || matches!((kind, list), (Kind::Call, "reviews"));
        let (mount, id) = match (path.as_slice(), searched) {
            ([mount @ .., list], Some((_, id))) if *list == kind.list() => (mount, id),
            ([mount @ .., list, id], _) if leads_to_it(list) => (mount, percent_decode_str(id).decode_utf8_lossy()),
            _ => {
                let (noun, list) = (kind.noun(), kind.list());
                return Err(usage(format!(
                    "that URL is not a {noun}'s page, which ends in /{list}/ID; a console's own URL goes after --url"
                )));
            }
        };
        let address = if url.is_some() { Self::parse(url)? } else { Self::at(&page, mount) };
        Ok((address, id.trim().into()))
    }

    fn at(url: &Url, mount: &[&str]) -> Self {
        let mut url = url.clone();
        url.set_path(&mount.strip_suffix(&["api"]).unwrap_or(mount).join("/"));
        url.set_query(None);
        url.set_fragment(None);
        Self(url)
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// The URL of a route of the API. Each part stays one segment, whatever it holds.
    pub fn route(&self, parts: &[&str]) -> Result<Url, Stop> {
        let mut path = format!("{}/api", self.0.path().trim_end_matches('/'));
        for part in parts {
            // No encoding keeps these from leading to another route.
            if matches!(*part, "" | "." | "..") {
                return Err(usage("an id cannot be empty, `.` or `..`"));
            }
            path.push('/');
            path += &encode(part);
        }
        let mut url = self.0.clone();
        url.set_path(&path);
        Ok(url)
    }
}

/// Percent-encodes an id. A real id is unchanged, and any other text becomes harmless in a path or a shell.
pub fn encode(id: &str) -> String {
    utf8_percent_encode(id, RESERVED).to_string()
}

fn segments(url: &Url) -> Vec<&str> {
    url.path().split('/').filter(|segment| !segment.is_empty()).collect()
}

fn usage(message: impl Into<String>) -> Stop {
    Stop::Usage(message.into())
}
