use mrtr::ProtocolVersion;
use serde_json::Value;

/// A question as a client receives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub(crate) name: Option<String>,
    /// What its answer is sent under.
    pub(crate) key: Option<String>,
    pub(crate) request: Value,
}

impl Question {
    /// Its key in `inputRequests`, without the round that mrtr adds in a task. On legacy versions the name
    /// does not reach the client.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// `elicitation/create`, `sampling/createMessage` or `roots/list`.
    pub fn method(&self) -> &str {
        self.request["method"].as_str().unwrap_or_default()
    }

    /// The request's parameters.
    pub fn params(&self) -> &Value {
        &self.request["params"]
    }

    /// What the person reads. Sampling and roots have none.
    pub fn message(&self) -> &str {
        self.params()["message"].as_str().unwrap_or_default()
    }

    /// The form's schema.
    pub fn schema(&self) -> Option<&Value> {
        self.params().get("requestedSchema")
    }

    /// The address of a URL question.
    pub fn url(&self) -> Option<&str> {
        self.params()["url"].as_str()
    }

    /// The id with which an mrtr server's web route completes a URL question.
    pub fn url_id(&self) -> Option<&str> {
        self.params()["elicitationId"].as_str()
    }

    /// The form's fields, with their schemas.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Value)> {
        let fields = self.params()["requestedSchema"]["properties"].as_object();
        fields.into_iter().flatten().map(|(name, schema)| (name.as_str(), schema))
    }

    /// The values and titles of a field's options, in any of the five enum shapes.
    pub fn options(&self, field: &str) -> Vec<(&str, &str)> {
        let field = &self.params()["requestedSchema"]["properties"][field];
        let one = field.get("items").unwrap_or(field);
        let titled = one["oneOf"].as_array().or(one["anyOf"].as_array()).into_iter().flatten();
        let titled = titled.map(|option| (&option["const"], &option["title"]));
        let plain = one["enum"]
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(index, value)| (value, &one["enumNames"][index]));
        titled
            .chain(plain)
            .filter_map(|(value, title)| Some((value.as_str()?, title.as_str().or(value.as_str())?)))
            .collect()
    }

    /// Whether it is mrtr's ready-made confirmation.
    pub fn is_confirmation(&self) -> bool {
        matches!(self.options("confirm")[..], [("no", _), ("yes", _)] | [("no", _), ("yes", _), ("remember", _)])
    }

    /// Whether it is the confirmation that mrtr adds when its store may have forgotten.
    pub(crate) fn is_doubt(&self) -> bool {
        self.name().is_some_and(|name| name.starts_with("mrtr-doubt-"))
    }

    /// What the form holds that this version's subset of JSON Schema does not. The official
    /// schemas let a root `title`, a `$ref` and `uint32` through; hosts do not.
    pub fn form_faults(&self, version: ProtocolVersion) -> Vec<String> {
        let Some(schema) = self.schema() else { return Vec::new() };
        let is_rich = version >= ProtocolVersion::V2025_11_25;
        let root: &[_] =
            if is_rich { &["$schema", "type", "properties", "required"] } else { &["type", "properties", "required"] };
        let mut faults: Vec<_> = strangers(schema, root).map(|keyword| format!("the form has `{keyword}`")).collect();
        if schema["type"] != "object" || !schema["properties"].is_object() {
            faults.push("the form is not an object with `properties`".into());
        }
        for (name, field) in self.fields() {
            faults.extend(field_faults(field, is_rich).into_iter().map(|fault| format!("field `{name}` has {fault}")));
        }
        faults
    }
}

fn strangers<'a>(schema: &'a Value, allowed: &'a [&str]) -> impl Iterator<Item = &'a String> {
    schema
        .as_object()
        .into_iter()
        .flat_map(|schema| schema.keys())
        .filter(|keyword| !allowed.contains(&keyword.as_str()))
}

fn field_faults(field: &Value, is_rich: bool) -> Vec<String> {
    let mut faults = Vec::new();
    let own: &[_] = match field["type"].as_str() {
        Some("string") if field.get("enum").is_some() => &["enum", "enumNames"],
        Some("string") if is_rich && field.get("oneOf").is_some() => &["oneOf"],
        Some("string") => &["minLength", "maxLength", "format"],
        Some("number" | "integer") => &["minimum", "maximum"],
        Some("boolean") => &["default"],
        Some("array") if is_rich => &["minItems", "maxItems", "items"],
        _ => {
            faults.push(field.get("type").map_or("no type".into(), |kind| format!("the type {kind}")));
            &[]
        }
    };
    let allowed = [&["type", "title", "description"][..], own, if is_rich { &["default"] } else { &[] }].concat();
    faults.extend(strangers(field, &allowed).map(|keyword| format!("`{keyword}`")));
    if field.get("default").is_some_and(Value::is_null) {
        faults.push("a null default".into());
    }
    let is_known = |format: &&Value| ["email", "uri", "date", "date-time"].iter().any(|known| format == known);
    if let Some(format) = field.get("format").filter(|format| own.contains(&"format") && !is_known(format)) {
        faults.push(format!("the format {format}"));
    }
    if own.contains(&"items") {
        let items = &field["items"];
        let shape: &[_] = if items["anyOf"].is_array() { &["anyOf"] } else { &["type", "enum"] };
        faults.extend(strangers(items, shape).map(|keyword| format!("`{keyword}` in its items")));
        if !items["anyOf"].is_array() && !items["enum"].is_array() {
            faults.push("items that are not options".into());
        }
    }
    let list = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let is_titled = |option: &Value| {
        option["const"].is_string()
            && option["title"].is_string()
            && strangers(option, &["const", "title"]).count() == 0
    };
    if !list(&field["oneOf"]).iter().chain(&list(&field["items"]["anyOf"])).all(is_titled) {
        faults.push("an option that is not a `const` with a `title`".into());
    }
    if !list(&field["enum"]).iter().chain(&list(&field["items"]["enum"])).all(Value::is_string) {
        faults.push("an option that is not a string".into());
    }
    faults
}
