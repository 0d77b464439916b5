//! The console's own addresses, as browsers see them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    input::{CALL_FILTERS, Fields},
    route::Route,
};

const DEFAULT_PREFIX: &str = "/console";

/// All but the unreserved characters of RFC 3986.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What cannot stand in a path. A percent sign can, so that a prefix may be given encoded or not.
const NOT_IN_A_PATH: &AsciiSet =
    &RESERVED.remove(b'/').remove(b'%').remove(b'@').remove(b':').remove(b'+').remove(b'=').remove(b',');

/// Links are absolute. Relative ones would differ between `/console` and `/console/`, and a router that removes
/// the prefix makes those two look alike.
#[derive(Clone)]
pub struct Links {
    prefix: String,
}

impl Default for Links {
    fn default() -> Self {
        Self::under(DEFAULT_PREFIX)
    }
}

impl Links {
    pub fn under(path: &str) -> Self {
        let prefix = match path.trim_matches('/') {
            "" => String::new(),
            path => format!("/{}", utf8_percent_encode(path, NOT_IN_A_PATH)),
        };
        Self { prefix }
    }

    /// Empty, or a slash and what follows it.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn list(&self, name: &str) -> String {
        format!("{}/{name}", self.prefix)
    }

    /// Another page of a list, with the same filters.
    pub fn page(&self, name: &str, fields: &Fields, cursor: Option<&str>) -> String {
        let filters = CALL_FILTERS.into_iter().chain(["search"]).filter_map(|name| Some((name, fields.get(name)?)));
        self.with_query(name, filters.chain(cursor.map(|cursor| ("cursor", cursor))))
    }

    /// A list with one field.
    pub fn filtered(&self, name: &str, field: &str, value: &str) -> String {
        self.with_query(name, [(field, value)])
    }

    pub fn with_query<'a>(&self, name: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
        let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
        match form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish().as_str() {
            "" => self.list(name),
            query => format!("{}?{query}", self.list(name)),
        }
    }

    pub fn review(&self, id: &str) -> String {
        self.item("reviews", id)
    }

    pub fn call(&self, id: &str) -> String {
        self.item("calls", id)
    }

    pub fn grant(&self, id: &str) -> String {
        self.item("grants", id)
    }

    pub fn block(&self, id: &str) -> String {
        self.item("blocks", id)
    }

    /// Where the form of a route that changes something is posted.
    pub fn act(&self, route: &Route) -> Option<String> {
        let object = match route {
            Route::Approve(id) | Route::Reject(id) => self.review(id),
            Route::Revoke(id) | Route::Settle(id) => self.call(id),
            Route::RevokeGrant(id) => self.grant(id),
            Route::RevokeAll => self.list("calls"),
            Route::Lift(id) => self.block(id),
            Route::Block => return Some(self.list("blocks")),
            _ => return None,
        };
        Some(format!("{object}/{}", route.verb()))
    }

    fn item(&self, list: &str, id: &str) -> String {
        format!("{}/{list}/{}", self.prefix, utf8_percent_encode(id, RESERVED))
    }
}
