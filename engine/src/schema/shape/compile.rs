//! From a schema to its shapes.

use std::collections::HashMap;

use regex::Regex;
use serde_json::{Map, Value, json};

use super::{Case, Kinds, ShapeId, Shapes};
use crate::{
    json::drop_zero_fractions,
    schema::walk::{list, referred},
};

/// The shape of an empty list of schemas, which is compiled first.
pub const ANYTHING: ShapeId = 0;

/// Unions that apply together multiply. Past these counts, the rest of a schema is left to the validator.
const MOST_CASES: usize = 1024;
const MOST_SHAPES: usize = 20_000;

const BOUNDS: [&str; 15] = [
    "dependentRequired",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "pattern",
    "uniqueItems",
];

/// Schemas that all apply to one value.
type Together<'a> = Vec<&'a Value>;

struct Compiler<'a> {
    root: &'a Value,
    /// The schemas of each shape, by id. This is also the work queue: the entries past the last compiled shape have yet
    /// to be compiled.
    wanted: Vec<Together<'a>>,
    ids: HashMap<Vec<*const Value>, ShapeId>,
    ways: HashMap<*const Value, Vec<Together<'a>>>,
}

impl Shapes {
    pub fn of(schema: &Value) -> Self {
        let mut compiler = Compiler { root: schema, wanted: Vec::new(), ids: HashMap::new(), ways: HashMap::new() };
        compiler.shape(Vec::new());
        let (root, mut all) = (compiler.shape(vec![schema]), Vec::new());
        while let Some(schemas) = compiler.wanted.get(all.len()).cloned() {
            let ways = schemas.into_iter().fold(vec![Vec::new()], |ways, schema| both(ways, &compiler.ways(schema)));
            all.push(ways.iter().filter_map(|parts| compiler.case(parts)).collect());
        }
        Self { all, root }
    }
}

impl<'a> Compiler<'a> {
    fn shape(&mut self, mut schemas: Together<'a>) -> ShapeId {
        schemas.retain(|schema| **schema != true);
        let mut key: Vec<_> = schemas.iter().map(|schema| std::ptr::from_ref(*schema)).collect();
        key.sort_unstable();
        key.dedup();
        if self.wanted.len() == MOST_SHAPES {
            return self.ids.get(&key).copied().unwrap_or(ANYTHING);
        }
        *self.ids.entry(key).or_insert_with(|| {
            self.wanted.push(schemas);
            self.wanted.len() - 1
        })
    }

    /// The ways to satisfy a schema, each as the schemas whose own keywords then apply.
    fn ways(&mut self, schema: &'a Value) -> Vec<Together<'a>> {
        if let Some(known) = self.ways.get(&std::ptr::from_ref(schema)) {
            return known.clone();
        }
        // This placeholder, which demands nothing, ends a cycle of references that never descends into the value.
        self.ways.insert(schema, vec![Vec::new()]);
        let mut ways = vec![vec![schema]];
        for part in referred(schema, self.root).into_iter().chain(list(schema, "allOf")) {
            ways = both(ways, &self.ways(part));
        }
        for branches in [list(schema, "anyOf"), list(schema, "oneOf")].into_iter().filter(|list| !list.is_empty()) {
            let either: Vec<_> = branches.iter().flat_map(|branch| self.ways(branch)).collect();
            ways = both(ways, &either);
        }
        self.ways.insert(schema, ways.clone());
        ways
    }

    /// `None` if nothing can satisfy all the parts.
    fn case(&mut self, parts: &[&'a Value]) -> Option<Case> {
        let mut kinds = parts.iter().fold(Kinds::ALL, |kinds, part| kinds & kinds_of(part));
        let mut values = parts.iter().flat_map(|part| listed_values(part)).reduce(|mut values, others| {
            values.retain(|value| others.contains(value));
            values
        });
        if let Some(values) = &mut values {
            values.retain(|value| kinds.has(Kinds::of(value)));
            kinds = values.iter().fold(Kinds::NONE, |kinds, value| kinds | Kinds::of(value));
        }
        if kinds == Kinds::NONE {
            return None;
        }
        let names = parts.iter().flat_map(|part| members(part, "properties")).map(|(name, _)| name);
        let properties = names
            .map(|name| (name.clone(), self.shape(parts.iter().filter_map(|part| property_in(part, name)).collect())));
        let properties = properties.collect();
        let (patterns, other_properties) = self.unnamed_properties(parts);
        let tuple_len = parts.iter().map(|part| items_of(part).0.len()).max().unwrap_or(0);
        let mut item = |index: usize| {
            let in_part = |(first, others): (&'a [Value], _)| first.get(index).or(others);
            self.shape(parts.iter().filter_map(|part| in_part(items_of(part))).collect())
        };
        let required = parts.iter().flat_map(|part| list(part, "required")).filter_map(Value::as_str);
        Some(Case {
            kinds,
            values: values.filter(|_| !kinds.has(Kinds::ARRAY | Kinds::OBJECT)),
            required: required.map(Into::into).collect(),
            properties,
            patterns,
            other_properties,
            first_items: (0..tuple_len).map(&mut item).collect(),
            other_items: item(tuple_len),
            bounds: self.bounds(parts).map(|bounds| (bounds, Default::default())),
        })
    }

    /// The shapes of the properties that match a pattern, and of the rest.
    fn unnamed_properties(&mut self, parts: &[&'a Value]) -> (Vec<(Regex, ShapeId)>, ShapeId) {
        let patterns = parts.iter().flat_map(|part| members(part, "patternProperties"));
        let patterns = patterns.map(|(pattern, schema)| Some((Regex::new(pattern).ok()?, self.shape(vec![schema]))));
        let Some(patterns) = patterns.collect() else { return (Vec::new(), ANYTHING) };
        let all = |keyword: &str| -> Together<'a> { parts.iter().filter_map(|part| part.get(keyword)).collect() };
        let mut others = all("additionalProperties");
        // Each of these can evaluate a property that no part names.
        if others.is_empty() && ["if", "dependentSchemas", "$dynamicRef"].iter().all(|keyword| all(keyword).is_empty())
        {
            others = all("unevaluatedProperties");
        }
        (patterns, self.shape(others))
    }

    fn bounds(&self, parts: &[&Value]) -> Option<Value> {
        let of_part = |part: &&Value| -> Map<_, _> {
            BOUNDS.iter().filter_map(|keyword| Some((keyword.to_string(), part.get(keyword)?.clone()))).collect()
        };
        let all: Vec<_> = parts.iter().map(of_part).filter(|bounds| !bounds.is_empty()).collect();
        match self.root.get("$schema") {
            _ if all.is_empty() => None,
            Some(dialect) => Some(json!({"$schema": dialect, "allOf": all})),
            None => Some(json!({"allOf": all})),
        }
    }
}

/// The ways to satisfy two things at once.
fn both<'a>(ways: Vec<Together<'a>>, others: &[Together<'a>]) -> Vec<Together<'a>> {
    if ways.len() * others.len() > MOST_CASES {
        return ways;
    }
    let join = |way: &Together<'a>, other: &Together<'a>| {
        let new = other.iter().filter(|part| !way.iter().any(|known| std::ptr::eq(*known, **part)));
        way.iter().chain(new).copied().collect()
    };
    ways.iter().flat_map(|way| others.iter().map(move |other| join(way, other))).collect()
}

fn kinds_of(schema: &Value) -> Kinds {
    let named = |name: &Value| match name.as_str() {
        Some("null") => Kinds::NULL,
        Some("boolean") => Kinds::BOOLEAN,
        Some("integer") => Kinds::INTEGER,
        Some("number") => Kinds::NUMBER,
        Some("string") => Kinds::STRING,
        Some("array") => Kinds::ARRAY,
        Some("object") => Kinds::OBJECT,
        _ => Kinds::ALL,
    };
    match &schema["type"] {
        _ if *schema == false => Kinds::NONE,
        Value::Array(names) => names.iter().fold(Kinds::NONE, |kinds, name| kinds | named(name)),
        name => named(name),
    }
}

/// The values of its `enum`, and those of its `const`.
fn listed_values(schema: &Value) -> impl Iterator<Item = Vec<Value>> {
    let lists = [schema["enum"].as_array().cloned(), schema.get("const").map(|only| vec![only.clone()])];
    lists.into_iter().flatten().map(|mut values| {
        values.iter_mut().for_each(drop_zero_fractions);
        values
    })
}

fn members<'a>(schema: &'a Value, keyword: &str) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    schema[keyword].as_object().into_iter().flatten()
}

fn property_in<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    let additional = schema.get("additionalProperties").filter(|_| schema.get("patternProperties").is_none());
    schema["properties"].get(name).or(additional)
}

/// The schemas of a tuple's members, and that of the items after them.
fn items_of(schema: &Value) -> (&[Value], Option<&Value>) {
    match schema.get("items") {
        // This is how drafts before 2020-12 write a tuple.
        Some(Value::Array(first)) => (first, schema.get("additionalItems")),
        others => (list(schema, "prefixItems"), others),
    }
}
