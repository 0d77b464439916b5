//! Responses, and the headers that all of them have.

use http::{
    HeaderName, HeaderValue, Response, StatusCode,
    header::{
        CACHE_CONTROL, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, LOCATION, REFERRER_POLICY,
        X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS,
    },
};

const PROTECTIONS: [(HeaderName, &str); 5] = [
    (CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    // Under `no-referrer`, browsers would post the console's own forms with `Origin: null`.
    (REFERRER_POLICY, "same-origin"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (X_FRAME_OPTIONS, "DENY"),
];

pub fn new(status: StatusCode, media_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

/// The redirect that follows a form, so that reloading the page does not post it again.
pub fn see_other(link: String) -> Response<String> {
    let mut response = new(StatusCode::SEE_OTHER, "text/plain; charset=utf-8", String::new());
    response.headers_mut().insert(LOCATION, link.try_into().expect("links are percent-encoded"));
    response
}

/// The policy allows the one style sheet that has this nonce, and forms that post to the console's origin.
pub fn protect(response: &mut Response<String>, nonce: &str) {
    let policy = format!(
        "default-src 'none'; style-src 'nonce-{nonce}'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    );
    let headers = response.headers_mut();
    headers.insert(CONTENT_SECURITY_POLICY, policy.try_into().expect("a nonce is hexadecimal"));
    headers.extend(PROTECTIONS.map(|(name, value)| (name, HeaderValue::from_static(value))));
}

pub fn drop_body(response: &mut Response<String>) {
    let length = std::mem::take(response.body_mut()).len();
    response.headers_mut().insert(CONTENT_LENGTH, length.into());
}
