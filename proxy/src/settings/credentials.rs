//! Tokens and headers, as people write them in the file and on the command line. No error quotes one.

use http::{HeaderName, HeaderValue};

use super::{invisible, variables};

/// Refuses text that would be sent or compared as it stands, though its author meant something else.
fn check(text: &str) -> Result<(), String> {
    let last = text.rsplit(' ').next().unwrap_or_default();
    let name = last.strip_prefix('$').or_else(|| last.strip_prefix('%')?.strip_suffix('%')).unwrap_or_default();
    // Some services' keys do start with a dollar.
    let looks_random = name.contains(char::is_lowercase) && name.contains(char::is_numeric);
    let is_name = !looks_random
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match invisible::first_in(text) {
        Some(hidden) => Err(format!("it has {hidden}")),
        None if is_name => Err("that would be the token itself; write a variable as ${NAME}".into()),
        None => Ok(()),
    }
}

pub fn token(text: &str) -> Result<&str, String> {
    check(text)?;
    let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic());
    is_plain.then_some(text).ok_or_else(|| "a token has only visible ASCII characters, and no space".into())
}

pub fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let (name, value) = (name.trim(), value.trim());
    check(name).and(check(value))?;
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
