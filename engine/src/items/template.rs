//! Matching URIs against the templates of RFC 6570 that have one reading: `{name}` and `{+name}`.

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::{Map, Value};

pub struct Template {
    pub variables: Vec<String>,
    /// Where several templates match, the one with the most fixed text serves.
    pub fixed_len: usize,
    pattern: Regex,
    /// For each variable before any query, whether it stands for a whole path, which starts with `/`.
    is_whole_path: Vec<bool>,
}

impl Template {
    pub fn parse(template: &str) -> Result<Self, String> {
        let (mut variables, mut fixed_len, mut pattern) = (Vec::new(), 0, String::from("^"));
        let (mut is_in_query, mut is_whole_path, mut fixed) = (false, Vec::new(), "");
        for (index, part) in template.split('{').enumerate() {
            let before = std::mem::replace(&mut fixed, part);
            if index > 0 {
                let (expression, rest) = part.split_once('}').ok_or("its template has a `{` with no `}`")?;
                let (name, group) = match expression.strip_prefix('+') {
                    Some(name) => (name, "(.+)"),
                    // In a query `&` starts the next parameter, and one in a value is percent-encoded.
                    None if is_in_query => (expression, "([^/?#&]+)"),
                    None => (expression, "([^/?#]+)"),
                };
                if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                    return Err(format!(
                        "its template has `{{{expression}}}`; only `{{name}}` and `{{+name}}` are supported"
                    ));
                }
                if variables.iter().any(|earlier| earlier == name) {
                    return Err(format!("its template has the variable `{name}` twice"));
                }
                if !is_in_query && is_whole_path.len() == variables.len() {
                    is_whole_path.push(name != expression && (before == "file://" || !before.ends_with('/')));
                }
                variables.push(name.to_owned());
                pattern.push_str(group);
                fixed = rest;
            }
            if let Some(last) = fixed.rfind(['?', '#']) {
                is_in_query = fixed[last..].starts_with('?');
            }
            fixed_len += fixed.len();
            pattern.push_str(&regex::escape(fixed));
        }
        let pattern = Regex::new(&(pattern + "$")).map_err(|error| error.to_string())?;
        Ok(Self { variables, fixed_len, pattern, is_whole_path })
    }

    /// A handler may join a value to a folder, so none in the path can lead out of one.
    pub fn matches(&self, uri: &str) -> Option<Map<String, Value>> {
        let groups = self.pattern.captures(uri)?;
        let decode = |(name, group): (&String, Option<regex::Match<'_>>)| {
            Some((name.clone(), percent_decode_str(group?.as_str()).decode_utf8().ok()?.into()))
        };
        let values: Vec<(String, Value)> =
            self.variables.iter().zip(groups.iter().skip(1)).map(decode).collect::<Option<_>>()?;
        let leads_out = |((_, value), is_whole_path): (&(String, Value), &bool)| {
            let parts = value.as_str().unwrap_or_default().split(['/', '\\']);
            parts.enumerate().any(|(index, part)| part == ".." || (index == 0 && part.is_empty() && !is_whole_path))
        };
        (!values.iter().zip(&self.is_whole_path).any(leads_out)).then(|| values.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_value_leads_out_of_a_folder() {
        let matches = |template, uri: &str| Template::parse(template).unwrap().matches(uri).is_some();
        for value in ["..", "%2E%2e", "..%2Fsecret", "a%2F..%2F..", "..%5Csecret", "%2Fsecret", "/secret", "%5Csecret"]
        {
            let uri = format!("notes://{value}");
            assert!(!matches("notes://{name}", &uri) && !matches("notes://{+name}", &uri), "{uri}");
        }
        assert!(!matches("file:///{+path}", "file:////secret") && !matches("notes:{name}", "notes:%2Fsecret"));
        assert!(matches("file://{+path}", "file:///a/b") && matches("https://host{+path}", "https://host/a"));
        assert!(!matches("notes://{+path}", "notes://a/../../secret"));
        assert!(matches("notes://{name}", "notes://v1..v2") && matches("notes://{+path}", "notes://a/.../.b"));
        assert!(matches("notes://{name}?q={words}", "notes://a?q=.."));
    }
}
