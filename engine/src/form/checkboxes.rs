//! A multi-select as one boolean for each option, since a form of 2025-06-18 has no lists.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Field, FieldKind, SINGLE_FIELD};

/// Names the checkboxes of each multi-select: `tags_1`, `tags_2` and so on, with more underscores if a name is taken.
///
/// An option's text could be anything, so it is no part of the name. Its position is safe to use, because an answer
/// counts only while the options and their order are unchanged.
pub fn name(fields: &mut [Field]) {
    let mut taken: HashSet<_> = fields.iter().map(|field| field.name.clone()).collect();
    for field in fields {
        let FieldKind::Many { options, .. } = &field.kind else { continue };
        let (count, mut stem) = (options.values.len(), field.name.clone());
        // Numbers of one width stay in order where fields are sorted by name.
        let width = count.to_string().len();
        field.checkboxes = loop {
            stem.push('_');
            let names: Vec<_> = (1..=count).map(|number| format!("{stem}{number:0width$}")).collect();
            if !names.iter().any(|name| taken.contains(name)) {
                break names;
            }
        };
        taken.extend(field.checkboxes.iter().cloned());
    }
}

impl Field {
    /// Each option's value, with the field that stands for it. `None` unless this is a multi-select.
    pub(super) fn as_checkboxes(&self) -> Option<impl Iterator<Item = (&str, Field)>> {
        let FieldKind::Many { options, .. } = &self.kind else { return None };
        let titles = options.titles.as_ref().unwrap_or(&options.values);
        let heading = self.title.as_ref().or(Some(&self.name).filter(|name| *name != SINGLE_FIELD));
        let ticked = self.default.as_ref().and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        Some(options.values.iter().enumerate().map(move |(index, value)| {
            let title = &titles[index];
            // It is optional, since a host may take a required checkbox for one that must be ticked.
            let checkbox = Field {
                title: Some(heading.map_or_else(|| title.clone(), |heading| format!("{heading}: {title}"))),
                description: self.description.clone().filter(|_| index == 0),
                default: Some(ticked.iter().any(|option| option == value).into()),
                ..Field::new(&self.checkboxes[index], FieldKind::Boolean)
            };
            (value.as_str(), checkbox)
        }))
    }

    /// The list that an answer's checkboxes stand for, or `None` if it has a value for this field itself, or for none
    /// of them. They count on every version, since one client can answer a task's question that was made for another.
    pub(super) fn ticked_in(&self, content: &Value, simple: bool) -> Result<Option<Value>, String> {
        let Some(checkboxes) = self.as_checkboxes().filter(|_| content[&self.name].is_null()) else { return Ok(None) };
        // A host may leave out every checkbox that is not ticked.
        let (mut is_answered, mut ticked) = (simple && self.required, Vec::new());
        for (value, checkbox) in checkboxes {
            let state = checkbox.read(content, simple)?;
            is_answered |= state.is_some();
            ticked.extend((state == Some(true.into())).then_some(value));
        }
        Ok(is_answered.then(|| json!(ticked)))
    }
}
