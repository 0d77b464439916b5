//! Tokens and headers, as people write them in the file and on the command line. No error quotes one.

use http::{HeaderName, HeaderValue};

use super::{invisible, variables};

const UNFILLED: &str = "that would be the token itself; write a variable as ${NAME}";

fn check_visible(text: &str) -> Result<(), String> {
    invisible::first_in(text).map_or(Ok(()), |hidden| Err(format!("it has {hidden}")))
}

/// The name in `$NAME` or `%NAME%`, which nothing fills in.
fn unfilled_name(word: &str) -> Option<&str> {
    let name = word.strip_prefix('$').or_else(|| word.strip_prefix('%')?.strip_suffix('%'));
    name.filter(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
}

pub fn token(text: &str) -> Result<&str, String> {
    check_visible(text)?;
    if unfilled_name(text).is_some() {
        return Err(UNFILLED.into());
    }
    let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic());
    is_plain.then_some(text).ok_or_else(|| "a token has only visible ASCII characters, and no space".into())
}

pub fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let (name, value) = (name.trim(), value.trim());
    check_visible(name).and(check_visible(value))?;
    // A header's key is another service's choice, and some do start with a dollar.
    let is_variable = |name: &str| {
        let looks_random = name.contains(char::is_lowercase) && name.contains(char::is_numeric);
        !looks_random && name.starts_with(|c: char| !c.is_ascii_digit())
    };
    if [name, value].iter().filter_map(|text| unfilled_name(text.rsplit(' ').next()?)).any(is_variable) {
        return Err(UNFILLED.into());
    }
    let (name, mut value): (HeaderName, HeaderValue) =
        name.parse().ok().zip(value.parse().ok()).ok_or("it has a character that a header cannot have")?;
    if name == http::header::AUTHORIZATION && (value.is_empty() || value.as_bytes().eq_ignore_ascii_case(b"bearer")) {
        return Err("it has no token; if that comes from a variable, the variable is empty".into());
    }
    value.set_sensitive(true);
    Ok((name, value))
}

/// Reads a flag's `Name: value`, and fills in its variables, since a host starts its servers with no shell.
pub fn header_flag(text: &str) -> Result<(HeaderName, HeaderValue), String> {
    let read = || {
        let text = variables::fill(text)?;
        let (name, value) = text.split_once([':', '=']).ok_or_else(|| "it has no colon".to_owned())?;
        header(name, value)
    };
    read().map_err(|why| format!("write --header as 'Name: value', on one line: {why}"))
}
