//! The arguments that clients mirror into HTTP headers, as `x-mcp-header` annotations name them.

use serde_json::Value;

use crate::schema::subschemas;

const ANNOTATION: &str = "x-mcp-header";

/// An argument whose value a client must also send as a header.
#[derive(Clone, Debug)]
pub struct HeaderArgument {
    /// `mcp-param-<name>`, in lower case.
    pub header: String,
    /// The keys that lead to the value, from the arguments' root.
    pub path: Vec<String>,
}

/// What one tool's schema says of headers.
#[derive(Debug, Default)]
pub struct Annotations {
    /// In the schema's order.
    pub arguments: Vec<HeaderArgument>,
    /// Each is a reason for clients to drop the tool.
    pub faults: Vec<String>,
}

impl Annotations {
    /// Searches the whole schema, since an annotation in the wrong place is a fault.
    pub fn of(listed_schema: &Value) -> Self {
        let mut found = Self::default();
        found.search(listed_schema, &mut Vec::new(), None);
        found
    }

    /// `detour` is the first keyword on the way here that was not `properties`.
    fn search(&mut self, schema: &Value, path: &mut Vec<String>, detour: Option<&str>) {
        if let Some(name) = schema.get(ANNOTATION)
            && let Err(fault) = self.add(name, schema, path, detour)
        {
            let place = if path.is_empty() { "the root".into() } else { format!("`{}`", path.join(".")) };
            self.faults.push(format!("the {ANNOTATION} {name} at {place} {fault}"));
        }
        for (keyword, name, inner) in subschemas(schema) {
            match name.filter(|_| keyword == "properties") {
                Some(name) => {
                    path.push(name.into());
                    self.search(inner, path, detour);
                    path.pop();
                }
                None => self.search(inner, path, detour.or(Some(keyword))),
            }
        }
    }

    fn add(&mut self, name: &Value, schema: &Value, path: &[String], detour: Option<&str>) -> Result<(), String> {
        if let Some(keyword) = detour {
            return Err(format!("is under `{keyword}`, and only a chain of `properties` may lead to one"));
        }
        if path.is_empty() {
            return Err("is not on a property".into());
        }
        let name = name.as_str().filter(|name| is_token(name)).ok_or("is not a name that an HTTP header can have")?;
        let header = format!("mcp-param-{}", name.to_ascii_lowercase());
        if let Some(earlier) = self.arguments.iter().find(|earlier| earlier.header == header) {
            return Err(format!("names the same header as the one at `{}`", earlier.path.join(".")));
        }
        // A proxy may route by the header whatever the type, so it is checked even where the type is at fault.
        self.arguments.push(HeaderArgument { header, path: path.into() });
        match schema["type"].as_str() {
            Some("string" | "integer" | "boolean") => Ok(()),
            _ => Err("is on a property whose `type` is not \"string\", \"integer\" or \"boolean\"".into()),
        }
    }
}

/// RFC 9110, section 5.6.2.
fn is_token(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn annotations_are_found_along_chains_of_properties_and_not_in_data() {
        let found = Annotations::of(&json!({"properties": {
            "a": {"type": "string", "x-mcp-header": "Region"},
            "b": {"default": {"x-mcp-header": ""}, "properties": {"c": {"type": "integer", "x-mcp-header": "ID"}}},
            "x-mcp-header": {"type": "string"},
        }}));
        let arguments: Vec<_> = found.arguments.iter().map(|each| (&*each.header, each.path.join("."))).collect();
        assert_eq!(arguments, [("mcp-param-region", "a".into()), ("mcp-param-id", "b.c".into())]);
        assert_eq!(found.faults, [""; 0]);
    }

    #[test]
    fn each_broken_rule_is_named_and_only_a_header_with_one_value_is_checked() {
        let text = |name: Value| json!({"type": "string", "x-mcp-header": name});
        for (schema, fault, checked) in [
            (json!({"properties": {"a": text(json!(""))}}), "not a name", 0),
            (json!({"properties": {"a": text(json!("a b"))}}), "not a name", 0),
            (json!({"properties": {"a": text(json!(7))}}), "not a name", 0),
            (json!({"properties": {"a": text(json!("X")), "b": text(json!("x"))}}), "same header", 1),
            (json!({"properties": {"a": {"type": "number", "x-mcp-header": "X"}}}), "`type`", 1),
            (json!({"properties": {"a": {"items": text(json!("X"))}}}), "under `items`", 0),
            (json!({"anyOf": [{"properties": {"a": text(json!("X"))}}]}), "under `anyOf`", 0),
            (json!({"$defs": {"a": text(json!("X"))}}), "under `$defs`", 0),
            (text(json!("X")), "not on a property", 0),
        ] {
            let found = Annotations::of(&schema);
            assert!(matches!(&found.faults[..], [only] if only.contains(fault)), "{schema}: {:?}", found.faults);
            assert_eq!(found.arguments.len(), checked, "{schema}");
        }
    }
}
