//! As much of JSON Schema as it takes to know what a value can be.

use serde_json::{Value, json};

/// A recursive schema, or a hostile one, could otherwise have any number of variants.
const MOST_VARIANTS: usize = 256;
const DEEPEST: usize = 16;

fn referred<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

fn listed<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema[keyword].as_array().map_or(&[], Vec::as_slice)
}

pub fn required(schema: &Value) -> impl Iterator<Item = &str> {
    listed(schema, "required").iter().filter_map(Value::as_str)
}

/// One way to satisfy a schema: the schemas that all hold for it.
#[derive(Clone, Default)]
pub struct Variant<'a>(Vec<&'a Value>);

/// Every variant of a schema, found by following its references and unions.
pub fn variants<'a>(schema: &'a Value, root: &'a Value) -> Vec<Variant<'a>> {
    let mut steps = 16 * MOST_VARIANTS;
    Variant::default().with(schema, root, 0, &mut steps)
}

impl<'a> Variant<'a> {
    fn with(mut self, schema: &'a Value, root: &'a Value, depth: usize, steps: &mut usize) -> Vec<Self> {
        if depth == DEEPEST || *steps == 0 || self.0.iter().any(|known| std::ptr::eq(*known, schema)) {
            return vec![self];
        }
        *steps -= 1;
        self.0.push(schema);
        let all = referred(schema, root).into_iter().chain(listed(schema, "allOf")).map(std::slice::from_ref);
        let unions = ["anyOf", "oneOf"].map(|keyword| listed(schema, keyword));
        let mut variants = vec![self];
        for choices in all.chain(unions).filter(|choices| !choices.is_empty()) {
            let combinations = variants.iter().flat_map(|variant| choices.iter().map(move |choice| (variant, choice)));
            let extended =
                combinations.flat_map(|(variant, choice)| variant.clone().with(choice, root, depth + 1, steps));
            variants = extended.take(MOST_VARIANTS).collect();
        }
        variants
    }

    /// The keyword's value in the most specific of the variant's schemas that has it.
    pub fn keyword(&self, keyword: &str) -> Option<&'a Value> {
        self.0.iter().rev().find_map(|schema| schema.get(keyword))
    }

    pub fn types(&self) -> Vec<&'a str> {
        let types = self.keyword("type").map(|kind| kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice));
        let implied = [("properties", "object"), ("items", "array")]
            .into_iter()
            .filter(|(keyword, _)| self.keyword(keyword).is_some());
        types.map_or_else(
            || implied.map(|(_, kind)| kind).collect(),
            |types| types.iter().filter_map(Value::as_str).collect(),
        )
    }

    /// Each value that it allows, with its title. None if it does not list them.
    pub fn options(&self) -> Vec<(&'a Value, Option<&'a str>)> {
        let of = |schema: &&'a Value| {
            let schema: &'a Value = schema;
            let only = schema.get("const").map(|value| vec![(value, schema["title"].as_str())]);
            let titled = |(index, value)| (value, schema["enumNames"].get(index).and_then(Value::as_str));
            only.or_else(|| Some(schema["enum"].as_array()?.iter().enumerate().map(titled).collect()))
        };
        self.0.iter().rev().find_map(of).unwrap_or_default()
    }

    /// The properties, in the schema's order. Of two schemas for one name the more specific counts, unless it only
    /// describes the property and does not constrain it.
    pub fn properties(&self) -> Vec<(&'a str, &'a Value)> {
        let constrains = |schema: &Value| {
            ["type", "const", "enum", "$ref", "anyOf", "oneOf"].iter().any(|keyword| schema.get(keyword).is_some())
        };
        let mut properties: Vec<(&str, &Value)> = Vec::new();
        for (name, schema) in self.0.iter().filter_map(|schema| schema["properties"].as_object()).flatten() {
            match properties.iter_mut().find(|(known, _)| known == name) {
                Some(known) if constrains(schema) => known.1 = schema,
                Some(_) => {}
                None => properties.push((name, schema)),
            }
        }
        properties
    }

    pub fn required(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().flat_map(|schema| required(schema))
    }
}

/// Whether a part of `root` allows this value. One that cannot be compiled allows all.
pub fn allows(schema: &Value, root: &Value, value: &Value) -> bool {
    let mut alone = json!({"allOf": [schema]});
    for keyword in ["$schema", "$defs", "definitions"] {
        root.get(keyword).into_iter().for_each(|kept| alone[keyword] = kept.clone());
    }
    validator(&alone).is_none_or(|validator| validator.is_valid(value))
}

/// A validator that checks formats too, and fetches no remote reference.
pub fn validator(schema: &Value) -> Option<jsonschema::Validator> {
    jsonschema::options().offline().should_validate_formats(true).build(schema).ok()
}
