//! The page for a visitor who is not signed in, which keeps a form that they have posted.

use askama::Template;
use http::{Response, StatusCode};

use super::Frame;
use crate::{
    SignIn,
    html::Text,
    input::{CALL_FILTERS, Fields},
    route::Route,
};

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    sign_in: &'a SignIn,
    unsent: Option<Unsent<'a>>,
}

/// A form that came after its session had ended. The page posts it again as one that was shown to nobody. So it is
/// refused whoever has signed in by then, and they get its own page with what was typed.
struct Unsent<'a> {
    action: String,
    fields: Vec<(&'a str, &'a str)>,
    typed: &'a str,
}

pub fn sign_in(frame: &Frame<'_>, sign_in: &SignIn, posted: Option<(&Route, &Fields)>) -> Response<String> {
    let unsent = posted.and_then(|(route, fields)| {
        let kept =
            fields.all().filter(|(name, _)| *name == route.typed_field() || CALL_FILTERS.contains(name)).collect();
        Some(Unsent { action: frame.links().act(route)?, fields: kept, typed: fields.text(route.typed_field()) })
    });
    frame.page(StatusCode::UNAUTHORIZED, "Sign in", SignInPage { sign_in, unsent })
}
