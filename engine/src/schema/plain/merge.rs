//! Editing plain schemas, which are always objects.

use serde_json::Value;

/// Adds a schema that applies as well. Where both have a keyword that cannot hold both, the first keeps its own.
pub fn merge(plain: &mut Value, other: Value) {
    let Value::Object(other) = other else { return };
    for (keyword, value) in other {
        match (keyword.as_str(), plain.get_mut(&keyword), value) {
            ("description", _, Value::String(text)) => add_note(plain, &text),
            (_, None, value) => plain[keyword] = value,
            ("properties", Some(Value::Object(properties)), Value::Object(others)) => {
                for (name, other) in others {
                    match properties.get_mut(&name) {
                        Some(property) => merge(property, other),
                        None => _ = properties.insert(name, other),
                    }
                }
            }
            ("required", Some(Value::Array(required)), Value::Array(mut others)) => {
                others.retain(|name| !required.contains(name));
                required.extend(others);
            }
            _ => {}
        }
    }
}

/// Adds a paragraph to the description, unless it has that one.
pub fn add_note(plain: &mut Value, note: &str) {
    match plain["description"].as_str() {
        _ if note.is_empty() => {}
        Some(text) if format!("\n\n{text}\n\n").contains(&format!("\n\n{note}\n\n")) => {}
        Some(text) => plain["description"] = format!("{text}\n\n{note}").into(),
        None => plain["description"] = note.into(),
    }
}

/// Removes a keyword, and keeps the others in their order.
pub fn take(plain: &mut Value, keyword: &str) -> Option<Value> {
    let keywords = plain.as_object_mut()?;
    let value = keywords.get_mut(keyword)?.take();
    keywords.retain(|other, _| other != keyword);
    Some(value)
}

/// Removes its title and description, and gives them on one line.
pub fn take_wording(plain: &mut Value) -> String {
    let parts = ["title", "description"].map(|keyword| take(plain, keyword));
    let parts = parts.iter().flatten().filter_map(Value::as_str);
    parts.map(|part| part.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>().join(": ")
}
