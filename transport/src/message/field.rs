//! Reading one member of a message, with an error that names it.

use std::{borrow::Cow, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};
use serde_json::value::RawValue;

use crate::rejection::{Rejection, excerpt};

/// A member's JSON, unless it is absent or `null`.
pub type Raw<'a> = Option<&'a RawValue>;

pub fn optional<'a, T: Deserialize<'a>>(member: Raw<'a>, path: &str) -> Result<Option<T>, Rejection> {
    let parse = |json| serde_json::from_str(json).map_err(|_| Rejection::invalid_params(explain::<T>(json, path)));
    member.map(RawValue::get).map(parse).transpose()
}

pub fn required<'a, T: Deserialize<'a>>(member: Raw<'a>, path: &str) -> Result<T, Rejection> {
    optional(member, path)?.ok_or_else(|| Rejection::invalid_params(format!("`{path}` is missing.")))
}

/// Why the JSON at `path` is not a `T`.
pub fn explain<'a, T: Deserialize<'a>>(json: &'a str, path: &str) -> String {
    let Err(error) = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json)) else {
        return "The message cannot be read.".into();
    };
    let path = format!("{path}.{}", error.path()).replace(".[", "[");
    let place = match excerpt(path.trim_matches('.')) {
        "" => "The message".into(),
        path => format!("`{path}`"),
    };
    let why = error.inner().to_string();
    // The line and column count from the member's start, and would mislead.
    match why.rsplit_once(" at line ").map_or(&*why, |(why, _)| why) {
        // The text is known to be JSON, so these are the only faults of syntax that are left.
        _ if error.inner().is_syntax() => format!(
            "{place} has half of a surrogate pair, as when text is cut inside an emoji, or a number out of range."
        ),
        why => match why.rsplit_once(", expected ") {
            Some((found, expected)) => format!("{place}: {}, expected {}.", excerpt(found), excerpt(expected)),
            None => format!("{place}: {}.", excerpt(why)),
        },
    }
}

/// A string, which is copied only if it has escapes.
#[derive(Debug, Deserialize)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// A struct that must come as an object. By itself, serde also takes a list of its members.
#[derive(Debug)]
pub struct Object<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Members<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(members))
            }
        }

        deserializer.deserialize_map(Members(PhantomData)).map(Self)
    }
}

/// Any JSON that a `Value` can hold, checked without making one. `IgnoredAny` will not do, since it accepts half of a
/// surrogate pair, and a number that is out of range.
pub struct Readable;

impl<'de> Deserialize<'de> for Readable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! take_scalars {
    ($($visit:ident($($type:ty)?)),*) => {$(
        fn $visit<E>(self, $(_: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Readable {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    take_scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self, A::Error> {
        while members.next_entry::<Self, Self>()?.is_some() {}
        Ok(self)
    }
}

/// The JSON of a member that must be an object, and that is parsed later, if ever.
pub fn readable_object<'a>(member: &'a RawValue, path: &str) -> Result<&'a str, Rejection> {
    optional::<Object<Readable>>(Some(member), path).map(|_| member.get())
}
