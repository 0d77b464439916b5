//! Numbers and booleans that were written as text, in arguments and in answers.

use serde_json::Number;

use crate::json::whole;

/// The number that the text spells, if that is unambiguous. An integer that is written in digits must keep all of them.
pub fn number_of(text: &str, must_be_whole: bool) -> Option<Number> {
    let text = text.trim();
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    if is_digits(text.trim_start_matches(['+', '-'])) {
        return Number::from_i128(text.parse().ok()?);
    }
    let number = Number::from_f64(text.parse().ok()?)?;
    if !must_be_whole {
        return Some(number);
    }
    let fraction = text.rsplit_once('.').map_or("", |(_, fraction)| fraction);
    // As a whole number, "1.000" is one in some countries and a thousand in others.
    let is_ambiguous = fraction.len() == 3;
    // A float rounds a small enough fraction away.
    let has_fraction = is_digits(fraction) && fraction.bytes().any(|digit| digit != b'0');
    if is_ambiguous || has_fraction { None } else { whole(&number) }
}

pub fn boolean_of(text: &str) -> Option<bool> {
    let words = [("true", true), ("yes", true), ("false", false), ("no", false)];
    let text = text.trim();
    words.into_iter().find(|(word, _)| text.eq_ignore_ascii_case(word)).map(|(_, truth)| truth)
}
