//! Merges the plain branches of a union into as few schemas as possible, while a model can still tell the branches
//! apart.

use serde_json::{Map, Value, json};

use super::merge::{add_note, merge, take, take_wording};
use crate::schema::walk::list;

/// Unit variants become one `enum`, and tagged variants one object. Whatever else there is stays in an `anyOf`.
pub fn union(branches: Vec<Value>) -> Value {
    let mut distinct: Vec<Value> = Vec::new();
    for branch in branches.into_iter().flat_map(branches_of).filter(|branch| branch["type"] != "null") {
        match distinct.iter_mut().find(|known| unworded(known) == unworded(&branch)) {
            Some(known) => merge(known, branch),
            None => distinct.push(branch),
        }
    }
    let (units, others): (Vec<_>, Vec<_>) =
        distinct.into_iter().partition(|branch| branch["type"] == "string" && branch["enum"].is_array());
    let (objects, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|branch| branch["type"] == "object");
    let is_tagged = objects.len() > 1 && (tag_of(&objects).is_some() || objects.iter().all(is_wrapper));
    let objects = if is_tagged { vec![one_object(objects)] } else { objects };
    let mut all: Vec<_> = one_enum(units).into_iter().chain(objects).chain(others).collect();
    match all.len() {
        0 => json!({"type": "null"}),
        1 => all.remove(0),
        _ => json!({"anyOf": all}),
    }
}

/// Flattens a nested union into its branches, each of which inherits the union's description.
fn branches_of(mut plain: Value) -> Vec<Value> {
    let has_only_branches = unworded(&plain).as_object().is_some_and(|keywords| keywords.keys().eq(["anyOf"]));
    let Some(Value::Array(branches)) = has_only_branches.then(|| take(&mut plain, "anyOf")).flatten() else {
        return vec![plain];
    };
    let with_wording = |branch| {
        let mut worded = plain.clone();
        merge(&mut worded, branch);
        worded
    };
    branches.into_iter().map(with_wording).collect()
}

fn unworded(plain: &Value) -> Value {
    let mut plain = plain.clone();
    take_wording(&mut plain);
    plain
}

fn one_enum(mut units: Vec<Value>) -> Option<Value> {
    if units.len() < 2 {
        return units.pop();
    }
    let (mut values, mut lines) = (Vec::new(), Vec::new());
    for mut unit in units {
        let wording = take_wording(&mut unit);
        if !wording.is_empty() {
            lines.push(format!("- {}: {wording}", either(list(&unit, "enum"))));
        }
        let new: Vec<_> = list(&unit, "enum").iter().filter(|value| !values.contains(*value)).cloned().collect();
        values.extend(new);
    }
    let mut plain = json!({"type": "string", "enum": values});
    add_note(&mut plain, &lines.join("\n"));
    Some(plain)
}

/// One object with the properties of all the variants, whose descriptions say which go together.
pub fn one_object(mut variants: Vec<Value>) -> Value {
    variants.retain(|variant| variant.get("type").is_none_or(|name| name == "object"));
    // A flattened `Option` has a branch that demands nothing.
    let is_optional = variants.contains(&json!({}));
    variants.retain(|variant| *variant != json!({}));
    let mut object = if variants.len() == 1 { variants.remove(0) } else { join(variants) };
    if is_optional {
        take(&mut object, "required");
    }
    object
}

fn join(mut variants: Vec<Value>) -> Value {
    let tag = tag_of(&variants);
    let are_wrappers = tag.is_none() && variants.iter().all(is_wrapper);
    let mut lines = Vec::new();
    for variant in &mut variants {
        let wording = take_wording(variant);
        match &tag {
            Some(tag) => {
                lines.push(format!("- {}: {}", tag_values(variant, tag), summary(variant, &wording, Some(tag))))
            }
            None if are_wrappers => {
                let only = variant["properties"].as_object_mut().and_then(|only| only.values_mut().next());
                only.into_iter().for_each(|only| put_first(only, &wording));
            }
            None => lines.push(format!("- {}", summary(variant, &wording, None))),
        }
    }
    let mut object = json!({"type": "object", "properties": joined_properties(&variants, tag.as_deref())});
    let required = variants.first().map_or(&[][..], |first| list(first, "required")).iter();
    let required: Vec<_> =
        required.filter(|name| variants.iter().all(|one| list(one, "required").contains(name))).collect();
    if !required.is_empty() {
        object["required"] = json!(required);
    }
    let others: Vec<_> = variants.iter().filter_map(|variant| variant.get("additionalProperties")).collect();
    if others.iter().any(|others| others.is_object()) {
        object["additionalProperties"] =
            union(others.into_iter().filter(|others| others.is_object()).cloned().collect());
    } else if !others.is_empty() && others.len() == variants.len() {
        object["additionalProperties"] = false.into();
    }
    match &tag {
        _ if variants.is_empty() => {}
        Some(tag) => add_note(&mut object["properties"][tag], &lines.join("\n")),
        None if are_wrappers => {
            let note = format!("Give exactly one of {}.", quoted(names_in(&object)));
            add_note(&mut object, &note);
        }
        None => add_note(&mut object, &format!("Give one of these:\n{}", lines.join("\n"))),
    }
    object
}

fn joined_properties(variants: &[Value], tag: Option<&str>) -> Map<String, Value> {
    let mut properties = Map::new();
    for name in variants.iter().flat_map(names_in) {
        if properties.contains_key(name) {
            continue;
        }
        let uses: Vec<_> = variants.iter().filter_map(|one| Some((one, one["properties"].get(name)?))).collect();
        let differs = uses.iter().any(|(_, property)| *property != uses[0].1);
        let labelled = uses.into_iter().map(|(variant, property)| {
            let mut property = property.clone();
            if let Some(tag) = tag.filter(|tag| differs && *tag != name) {
                let wording = take(&mut property, "description");
                let wording = wording.as_ref().and_then(Value::as_str).map_or(".".into(), |text| format!(": {text}"));
                add_note(&mut property, &format!("When `{tag}` is {}{wording}", tag_values(variant, tag)));
            }
            property
        });
        properties.insert(name.into(), union(labelled.collect()));
    }
    properties
}

/// A property that every variant requires, and whose values tell them apart.
fn tag_of(variants: &[Value]) -> Option<String> {
    let is_tag = |name: &&str| {
        let mut seen = Vec::new();
        variants.iter().all(|variant| {
            let values = list(&variant["properties"][name], "enum");
            let is_new = !values.is_empty() && !values.iter().any(|value| seen.contains(&value));
            seen.extend(values);
            is_new && list(variant, "required").iter().any(|required| required == name)
        })
    };
    names_in(variants.first()?).find(is_tag).map(Into::into)
}

/// Whether it is a variant as serde tags them by default: an object with the one key that names it.
fn is_wrapper(variant: &Value) -> bool {
    names_in(variant).count() == 1 && list(variant, "required").len() == 1
}

fn names_in(object: &Value) -> impl Iterator<Item = &str> {
    object["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str)
}

/// A variant's own words, and the properties that it has.
fn summary(variant: &Value, wording: &str, tag: Option<&str>) -> String {
    let names = names_in(variant).filter(|name| Some(*name) != tag);
    let (needed, optional): (Vec<_>, Vec<_>) = names.partition(|name| list(variant, "required").contains(&json!(name)));
    let mut sentences = Vec::new();
    if !wording.is_empty() {
        sentences.push(format!("{wording}{}", if wording.ends_with(['.', '!', '?']) { "" } else { "." }));
    }
    for (verb, names) in [("Needs", needed), ("May have", optional)].into_iter().filter(|(_, names)| !names.is_empty())
    {
        sentences.push(format!("{verb} {}.", quoted(names)));
    }
    if sentences.is_empty() { "Needs nothing more.".into() } else { sentences.join(" ") }
}

fn put_first(plain: &mut Value, note: &str) {
    let rest = take(plain, "description");
    add_note(plain, note);
    add_note(plain, rest.as_ref().and_then(Value::as_str).unwrap_or_default());
}

fn tag_values(variant: &Value, tag: &str) -> String {
    either(list(&variant["properties"][tag], "enum"))
}

fn either(values: &[Value]) -> String {
    values.iter().map(Value::to_string).collect::<Vec<_>>().join(" or ")
}

fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
