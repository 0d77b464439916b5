//! What surrounds every page: the style sheet, the navigation and the visitor's name.

use askama::Template;
use http::{Response, StatusCode};
use mrtr_engine::{Principal, is_invisible, oversight::Count};
use uuid::Uuid;

use crate::{html::Text, links::Links, response, route::Route, visit::Settings};

/// The style sheet is inlined in each page, so that a page takes one request, and is styled even for someone who is
/// refused.
const STYLE: &str = include_str!("../../templates/style.css");

pub struct Frame<'a> {
    settings: &'a Settings,
    visitor: Option<&'a Principal>,
    section: &'static str,
    nonce: String,
    /// The calls that await the visitor, if they are an operator and there are any.
    awaiting: Option<Count>,
}

#[derive(Template)]
#[template(path = "frame.html")]
struct Framed<'a> {
    frame: &'a Frame<'a>,
    title: &'a str,
    content: String,
}

impl<'a> Frame<'a> {
    pub fn new(settings: &'a Settings, visitor: Option<&'a Principal>, route: Option<&Route>) -> Self {
        let section = match route {
            Some(Route::Reviews | Route::Review(_) | Route::Approve(_) | Route::Reject(_)) => "reviews",
            Some(Route::Calls | Route::Call(_) | Route::Revoke(_) | Route::Settle(_) | Route::RevokeAll) => "calls",
            Some(Route::Blocks | Route::Block | Route::Lift(_)) => "blocks",
            Some(Route::Grants | Route::RevokeGrant(_)) => "grants",
            None => "",
        };
        Self { settings, visitor, section, nonce: Uuid::new_v4().simple().to_string(), awaiting: None }
    }

    /// If the store cannot say, the page's own content tells of that.
    pub async fn count_what_awaits(&mut self) {
        if let Some(operator) = self.visitor.and_then(|visitor| self.settings.operator(visitor)) {
            self.awaiting = operator.awaiting().await.ok().filter(|count| count.at_least() > 0);
        }
    }

    pub fn nonce(&self) -> &str {
        &self.nonce
    }

    /// The console's links, unless the visitor is not signed in and could follow none of them.
    pub(super) fn links_for_visitor(&self) -> Option<&Links> {
        self.visitor.map(|_| &self.settings.links)
    }

    pub(super) fn links(&self) -> &Links {
        &self.settings.links
    }

    /// The path and the label of each section that the visitor may open.
    fn sections(&self) -> &'static [(&'static str, &'static str)] {
        match self.visitor {
            Some(visitor) if self.settings.is_operator(visitor) => {
                &[("reviews", "Inbox"), ("calls", "Calls"), ("grants", "Grants"), ("blocks", "Blocks")]
            }
            Some(_) => &[("reviews", "Inbox")],
            None => &[],
        }
    }

    pub(super) fn page(&self, status: StatusCode, title: &str, content: impl Template) -> Response<String> {
        // A browser's tab cannot show marks.
        let title = &title.replace(is_invisible, "\u{fffd}");
        let html = content.render().and_then(|content| Framed { frame: self, title, content }.render());
        response::new(status, "text/html; charset=utf-8", html.expect("nothing in a template can fail"))
    }
}
