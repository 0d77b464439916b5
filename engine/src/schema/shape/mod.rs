//! What a schema may allow at each place in a value, with its references and combinators worked out.
//!
//! A shape allows everything that its schema allows, and more where a keyword such as `not` or `if` is ignored. So a
//! value that a shape refuses is certainly invalid. A walk over a value tracks all the cases of a place at once and
//! never backtracks, so it visits each value once however many branches the schema has.

mod compile;

use std::{
    collections::HashMap,
    ops::{BitAnd, BitOr},
    sync::OnceLock,
};

use jsonschema::Validator;
use regex::Regex;
use serde_json::Value;

use super::{boolean_of, number_of};
use crate::json::whole;

/// A set of JSON's types.
#[derive(Clone, Copy, PartialEq)]
pub struct Kinds(u8);

impl Kinds {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(2);
    pub const INTEGER: Self = Self(4);
    pub const FRACTION: Self = Self(8);
    pub const NUMBER: Self = Self(Self::INTEGER.0 | Self::FRACTION.0);
    pub const STRING: Self = Self(16);
    pub const ARRAY: Self = Self(32);
    pub const OBJECT: Self = Self(64);
    pub const ALL: Self = Self(127);

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(number) if number.as_f64().is_some_and(|float| float.fract() != 0.0) => Self::FRACTION,
            Value::Number(_) => Self::INTEGER,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    pub fn has(self, other: Self) -> bool {
        self & other != Self::NONE
    }

    /// The number or boolean of these kinds that the text spells.
    pub fn scalar_of(self, text: &str) -> Option<Value> {
        let number = self.has(Self::NUMBER).then(|| number_of(text, !self.has(Self::FRACTION))).flatten();
        let number = number.map(|number| whole(&number).unwrap_or(number).into());
        number.or_else(|| boolean_of(text).filter(|_| self.has(Self::BOOLEAN)).map(Value::Bool))
    }
}

impl BitOr for Kinds {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Kinds {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// An index into [`Shapes`].
type ShapeId = usize;

/// One way to satisfy a schema: a branch of each of its unions, with all that applies beside them.
pub struct Case {
    pub kinds: Kinds,
    /// The only values that it allows, if it lists them and they are scalars.
    pub values: Option<Vec<Value>>,
    pub required: Vec<String>,
    properties: HashMap<String, ShapeId>,
    patterns: Vec<(Regex, ShapeId)>,
    other_properties: ShapeId,
    first_items: Vec<ShapeId>,
    other_items: ShapeId,
    /// A schema of its bounds, patterns and so on, which look at no member. It is compiled at the first fault.
    pub bounds: Option<(Value, OnceLock<Option<Validator>>)>,
}

impl Case {
    fn property(&self, name: &str) -> ShapeId {
        let by_pattern = || self.patterns.iter().find(|(pattern, _)| pattern.is_match(name)).map(|(_, shape)| shape);
        *self.properties.get(name).or_else(by_pattern).unwrap_or(&self.other_properties)
    }

    /// Whether it allows the value, going by its type and any list of values.
    pub fn allows(&self, value: &Value) -> bool {
        self.kinds.has(Kinds::of(value)) && self.values.as_ref().is_none_or(|values| values.contains(value))
    }
}

/// A shape is a list of cases, one of which a value must fit. Shapes refer to each other by index, since they can form
/// cycles.
pub struct Shapes {
    all: Vec<Vec<Case>>,
    root: ShapeId,
}

/// The cases that can apply at one place in a value.
#[derive(Clone)]
pub struct Place<'a> {
    shapes: &'a Shapes,
    pub cases: Vec<&'a Case>,
}

impl Shapes {
    pub fn root(&self) -> Place<'_> {
        Place { shapes: self, cases: self.all[self.root].iter().collect() }
    }
}

impl Place<'_> {
    pub fn kinds(&self) -> Kinds {
        self.cases.iter().fold(Kinds::NONE, |kinds, case| kinds | case.kinds)
    }

    pub fn allows(&self, value: &Value) -> bool {
        self.cases.iter().any(|case| case.allows(value))
    }

    /// Whether anything at all may be here, so that there is nothing to look for inside.
    pub fn is_open(&self) -> bool {
        self.cases.iter().any(|case| std::ptr::eq(*case, &self.shapes.all[compile::ANYTHING][0]))
    }

    pub fn property(&self, name: &str) -> Self {
        self.inner(|case| case.property(name))
    }

    pub fn item(&self, index: usize) -> Self {
        self.inner(|case| *case.first_items.get(index).unwrap_or(&case.other_items))
    }

    fn inner(&self, shape_in: impl Fn(&Case) -> ShapeId) -> Self {
        let mut ids: Vec<_> = self.cases.iter().map(|case| shape_in(case)).collect();
        // Without this, each level of a recursive union would multiply the cases.
        ids.sort_unstable();
        ids.dedup();
        Self { shapes: self.shapes, cases: ids.into_iter().flat_map(|id| &self.shapes.all[id]).collect() }
    }

    /// Keeps the cases that a list or object can be meant for.
    ///
    /// No test here may come out differently once the value is cleaned, or a second cleaning would do more.
    pub fn narrow_to(&mut self, value: &Value) {
        self.cases.retain(|case| case.kinds.has(Kinds::of(value)));
        let Value::Object(members) = value else { return };
        let shapes = self.shapes;
        let cases_of = |case: &Case, name: &str| &shapes.all[case.property(name)];
        // A tag has a list of values, and tells an enum's variants apart.
        self.prefer(|case| {
            case.properties.iter().all(|(name, shape)| {
                let (cases, member) = (&shapes.all[*shape], &value[name]);
                let is_tag = !cases.is_empty() && cases.iter().all(|case| case.values.is_some());
                !is_tag || member.is_null() || cases.iter().any(|case| allows_in_any_spelling(case, member))
            })
        });
        self.prefer(|case| {
            let is_given = |name: &String| match members.get(name) {
                Some(Value::Null) => cases_of(case, name).iter().any(|case| case.allows(&Value::Null)),
                member => member.is_some(),
            };
            case.required.iter().all(is_given)
                && members.iter().all(|(name, member)| member.is_null() || !cases_of(case, name).is_empty())
        });
    }

    /// Keeps the cases that pass, unless none does.
    fn prefer(&mut self, passes: impl Fn(&Case) -> bool) {
        if self.cases.len() > 1 {
            let passing: Vec<_> = self.cases.iter().copied().filter(|case| passes(case)).collect();
            if !passing.is_empty() {
                self.cases = passing;
            }
        }
    }
}

fn allows_in_any_spelling(case: &Case, value: &Value) -> bool {
    // Cleaning reads text by the kinds of all the cases that remain, which are not known yet. So this tries every kind.
    let read = || Kinds::ALL.scalar_of(value.as_str().filter(|_| case.kinds != Kinds::STRING)?);
    case.allows(value) || read().is_some_and(|scalar| case.allows(&scalar))
}
