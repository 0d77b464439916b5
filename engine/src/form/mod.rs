//! Forms: read from a JSON schema, lowered to a client's version, and checked against answers.

mod check;
mod checkboxes;
mod lower;
mod parse;
mod rules;

use std::{
    any::TypeId,
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use parking_lot::RwLock;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Serialize;
use serde_json::{Map, Number, Value, json, value::RawValue};

pub use self::check::Invalid;
use self::rules::Rule;
use crate::{
    json::{Digest, Hasher},
    protocol::ProtocolVersion,
};

/// The one field of a form for a type that is not a struct.
pub const SINGLE_FIELD: &str = "value";

#[derive(Debug)]
pub struct Form {
    fields: Vec<Field>,
    /// Constraints across fields, such as `dependentRequired`.
    rules: Vec<Arc<Rule>>,
    /// Whether the answer is the one field's value, and not an object.
    pub single: bool,
    /// `shape` is a digest of what can be answered, and `wording` is a digest of the titles and descriptions. Neither
    /// includes defaults.
    pub shape: Digest,
    pub wording: Digest,
    /// The lowered schema, cached for later versions at index 0 and for 2025-06-18 at index 1.
    lowered: [OnceLock<Arc<RawValue>>; 2],
}

#[derive(Clone, Debug)]
struct Field {
    name: String,
    title: Option<String>,
    description: Option<String>,
    required: bool,
    default: Option<Value>,
    kind: FieldKind,
    /// Formats, and constraints that no form can carry, such as `pattern`.
    rules: Vec<Arc<Rule>>,
    /// For a multi-select, the name of each option's checkbox.
    checkboxes: Vec<String>,
}

#[derive(Clone, Debug)]
enum FieldKind {
    Text { min: Option<u64>, max: Option<u64>, format: Option<&'static str> },
    Number { integer: bool, min: Option<Number>, max: Option<Number> },
    Boolean,
    One(Options),
    Many { options: Options, min: Option<u64>, max: Option<u64> },
}

#[derive(Clone, Debug)]
struct Options {
    values: Vec<String>,
    titles: Option<Vec<String>>,
    /// Whether the author wrote `enumNames`, which is then kept on every version.
    enum_names: bool,
    /// What each value stands for in an answer, if the options are ids.
    ids: Option<Vec<Value>>,
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

impl Form {
    fn new(mut fields: Vec<Field>, rules: Vec<Arc<Rule>>, single: bool) -> Arc<Self> {
        checkboxes::name(&mut fields);
        let (mut shape, mut wording) = (Hasher::new("shape"), Hasher::new("wording"));
        let mut by_name: Vec<_> = fields.iter().collect();
        by_name.sort_by_key(|field| &field.name);
        for field in by_name {
            let (bounds, options) = match &field.kind {
                FieldKind::Text { min, max, format } => (json!(["text", min, max, format]), None),
                FieldKind::Number { integer, min, max } => (json!(["number", integer, min, max]), None),
                FieldKind::Boolean => (json!(["boolean"]), None),
                FieldKind::One(options) => (json!(["one"]), Some(options)),
                FieldKind::Many { options, min, max } => (json!(["many", min, max]), Some(options)),
            };
            shape.json(&json!([field.name, field.required, bounds, options.map(|options| &options.values)]));
            wording.json(&json!([field.title, field.description, options.map(|options| &options.titles)]));
        }
        Arc::new(Self {
            fields,
            rules,
            single,
            shape: shape.finish(),
            wording: wording.finish(),
            lowered: Default::default(),
        })
    }

    /// The form of a type, derived once.
    pub fn of<T: JsonSchema + 'static>() -> Result<Arc<Self>, String> {
        static DERIVED: RwLock<BTreeMap<TypeId, Result<Arc<Form>, String>>> = RwLock::new(BTreeMap::new());
        if let Some(form) = DERIVED.read().get(&TypeId::of::<T>()) {
            return form.clone();
        }
        let form =
            parse::derived(&schema_of::<T>()).map_err(|why| format!("`{}` cannot be a form: {why}", T::schema_name()));
        DERIVED.write().insert(TypeId::of::<T>(), form.clone());
        form
    }

    /// Fails for a type that no form can fill. Maps, lists of ids and JSON values have no form
    /// of their own, but can hold the answer to one that is made at run time.
    pub fn can_fill<T: JsonSchema + 'static>() -> Result<(), String> {
        let Err(why) = Self::of::<T>() else { return Ok(()) };
        let schema = schema_of::<T>();
        let open_ended = match schema["type"].as_str() {
            Some("object") => schema["properties"].is_null(),
            Some("array") => schema["items"]["type"] != "object",
            Some(_) => false,
            None => ["type", "oneOf", "anyOf"].iter().all(|keyword| schema[keyword].is_null()),
        };
        if open_ended { Ok(()) } else { Err(why) }
    }

    pub fn from_schema(schema: &Value) -> Result<Arc<Self>, String> {
        parse::raw(schema).map_err(|why| format!("its schema cannot be a form: {why}"))
    }

    /// A form whose answer is a list of some of `ids`.
    pub fn multi_select(ids: &[impl Serialize], titles: Option<Vec<String>>) -> Result<Arc<Self>, String> {
        let options = Options::of_ids(ids, titles).map_err(|why| format!("field `{SINGLE_FIELD}` {why}"))?;
        let field = Field::new(SINGLE_FIELD, FieldKind::Many { options, min: None, max: None });
        Ok(Self::new(vec![Field { required: true, ..field }], Vec::new(), true))
    }

    fn edit(&self, name: &str, edit: impl FnOnce(&mut Field) -> Result<(), String>) -> Result<Arc<Self>, String> {
        let mut fields = self.fields.clone();
        let field =
            fields.iter_mut().find(|field| field.name == name).ok_or(format!("its form has no field `{name}`"))?;
        edit(field).map_err(|why| format!("field `{name}` {why}"))?;
        Ok(Self::new(fields, self.rules.clone(), self.single))
    }

    pub fn with_default(&self, name: &str, value: &Value) -> Result<Arc<Self>, String> {
        self.edit(name, |field| {
            field.default = field.clean(value).map_err(|why| format!("cannot be filled with that value: it {why}"))?;
            Ok(())
        })
    }

    pub fn with_options(
        &self,
        name: &str,
        values: Vec<String>,
        titles: Option<Vec<String>>,
    ) -> Result<Arc<Self>, String> {
        self.edit(name, |field| {
            let options = Options::new(values, titles, false)?;
            field.kind = match field.kind {
                FieldKind::Text { .. } | FieldKind::One(_) => FieldKind::One(options),
                FieldKind::Many { min, max, .. } => FieldKind::Many { options, min, max },
                _ => return Err("is not text, so it cannot have options".into()),
            };
            field.drop_unusable_default();
            Ok(())
        })
    }

    /// A form that shows this form's fields and then those of `other`. It is only for display: answers are checked
    /// against the two original forms.
    pub fn followed_by(&self, other: &Self) -> Arc<Self> {
        Self::new([&self.fields[..], &other.fields].concat(), Vec::new(), false)
    }

    pub fn has_field(&self, name: &str) -> bool {
        self.fields.iter().any(|field| field.name == name)
    }

    /// The same form, filled in with what was valid in an earlier answer.
    pub fn keeping(&self, valid: &Map<String, Value>) -> Arc<Self> {
        let keep = |field: &Field| Field {
            default: valid.get(&field.name).or(field.default.as_ref()).cloned(),
            ..field.clone()
        };
        Self::new(self.fields.iter().map(keep).collect(), self.rules.clone(), self.single)
    }

    /// The form of the other fields, for display. `None` if a multi-select is required.
    pub fn without_multi_selects(&self) -> Option<Arc<Self>> {
        let (lists, others): (Vec<_>, _) =
            self.fields.iter().cloned().partition(|field| matches!(field.kind, FieldKind::Many { .. }));
        lists.iter().all(|list| !list.required).then(|| Self::new(others, Vec::new(), false))
    }

    /// What a client of this version is sent.
    pub fn schema(&self, version: ProtocolVersion) -> &Arc<RawValue> {
        let simple = is_simple(version);
        self.lowered[usize::from(simple)].get_or_init(|| lower::schema(&self.fields, simple).into())
    }
}

/// 2025-06-18 has no multi-select, no `oneOf`, and defaults only for booleans.
fn is_simple(version: ProtocolVersion) -> bool {
    version < ProtocolVersion::V2025_11_25
}

impl Field {
    /// An optional field with no wording, default or rule.
    fn new(name: &str, kind: FieldKind) -> Self {
        Self {
            name: name.into(),
            title: None,
            description: None,
            required: false,
            default: None,
            kind,
            rules: Vec::new(),
            checkboxes: Vec::new(),
        }
    }

    /// A host would submit the default untouched, so it has to be a valid answer.
    fn drop_unusable_default(&mut self) {
        self.default = self.default.take().and_then(|default| self.clean(&default).ok().flatten());
    }
}

impl Options {
    fn new(values: Vec<String>, titles: Option<Vec<String>>, enum_names: bool) -> Result<Self, String> {
        let mut seen = std::collections::HashSet::new();
        if values.is_empty() {
            Err("has no options".into())
        } else if let Some(twice) = values.iter().find(|value| !seen.insert(*value)) {
            Err(format!("has the option {} twice", crate::quote::quote_briefly(twice)))
        } else if titles.as_ref().is_some_and(|titles| titles.len() != values.len()) {
            Err("does not have one title for each option".into())
        } else {
            Ok(Self { values, titles, enum_names, ids: None })
        }
    }

    /// An option's value must be text, so an id of another type is sent as its JSON.
    fn of_ids(ids: &[impl Serialize], titles: Option<Vec<String>>) -> Result<Self, String> {
        let ids: Result<Vec<_>, _> = ids.iter().map(serde_json::to_value).collect();
        let ids = ids.map_err(|error| format!("has an option that is not JSON: {error}"))?;
        let values = ids.iter().map(|id| id.as_str().map_or_else(|| id.to_string(), Into::into)).collect();
        Ok(Self { ids: Some(ids), ..Self::new(values, titles, false)? })
    }
}
