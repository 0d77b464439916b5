//! A rule's `when`, for one argument.

use std::{cmp::Ordering, fmt, mem::discriminant, path::PathBuf};

use regex::Regex;
use serde_json::{Number, Value};

use super::path::is_under;

/// Each costs a look at the file system.
const MOST_PATHS: usize = 256;

#[derive(Clone)]
pub struct Condition {
    /// As it was written: a name, or a JSON Pointer to something inside an argument.
    argument: String,
    path: Vec<String>,
    tests: Vec<Test>,
}

#[derive(Clone)]
pub enum Test {
    Above(Number),
    Below(Number),
    OneOf(Vec<Value>),
    /// `shown` is the pattern as people read it, with nothing in its variables escaped.
    Matches {
        regex: Regex,
        shown: String,
    },
    Under(PathBuf),
    /// Passes unless all of these do.
    Not(Vec<Test>),
}

/// Folds a key as a parser that ignores case might. Go's, for one, takes `Cents` and `centſ` for `cents`.
pub fn fold_case(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

impl Condition {
    pub fn new(argument: &str, tests: Vec<Test>) -> Self {
        let path = match argument.strip_prefix('/') {
            Some(pointer) => pointer.split('/').map(|part| part.replace("~1", "/").replace("~0", "~")).collect(),
            None => vec![argument.into()],
        };
        Self { argument: argument.into(), path, tests }
    }

    /// The name of the argument that it looks at, or into.
    pub fn argument(&self) -> &str {
        &self.path[0]
    }

    pub fn has_path(&self) -> bool {
        self.tests.iter().any(Test::has_path)
    }

    /// Whether the arguments meet the condition. It is `None` if the value is absent, ambiguous or of the wrong type.
    pub fn holds(&self, arguments: &Value) -> Option<bool> {
        all_pass(&self.tests, self.path.iter().try_fold(arguments, |within, key| member(within, key))?)
    }
}

fn all_pass(tests: &[Test], value: &Value) -> Option<bool> {
    tests.iter().try_fold(true, |so_far, test| Some(test.passes(value)? && so_far))
}

/// An object's member or a list's item. It is `None` if a second key differs only in case, since there is no telling
/// which of the two the upstream will read.
pub fn member<'a>(within: &'a Value, key: &str) -> Option<&'a Value> {
    let Value::Object(members) = within else { return within.get(key.parse::<usize>().ok()?) };
    let folded = fold_case(key);
    members.get(key).filter(|_| members.keys().all(|other| other == key || fold_case(other) != folded))
}

/// Compares integers exactly, since large ones that differ can be the same float.
fn compare(left: &Number, right: &Number) -> Option<Ordering> {
    match left.as_i128().zip(right.as_i128()) {
        Some((left, right)) => Some(left.cmp(&right)),
        None => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

impl Test {
    fn has_path(&self) -> bool {
        match self {
            Self::Not(tests) => tests.iter().any(Self::has_path),
            other => matches!(other, Self::Under(_)),
        }
    }

    fn passes(&self, value: &Value) -> Option<bool> {
        match (self, value) {
            (Self::Above(bound), Value::Number(number)) => compare(number, bound).map(Ordering::is_gt),
            (Self::Below(bound), Value::Number(number)) => compare(number, bound).map(Ordering::is_lt),
            (Self::Matches { regex, .. }, Value::String(text)) => Some(regex.is_match(text)),
            (Self::Under(folder), Value::String(path)) => is_under(folder, path),
            // A list of paths is judged only if all are on one side.
            (Self::Under(_), Value::Array(paths))
                if paths.len() <= MOST_PATHS && paths.iter().all(Value::is_string) =>
            {
                let first = self.passes(paths.first()?)?;
                paths[1..].iter().all(|path| self.passes(path) == Some(first)).then_some(first)
            }
            (Self::Not(tests), _) => all_pass(tests, value).map(|passes| !passes),
            (Self::OneOf(options), _) if options.iter().any(|option| discriminant(option) == discriminant(value)) => {
                Some(options.iter().any(|option| match (option, value) {
                    (Value::Number(option), Value::Number(number)) => compare(option, number) == Some(Ordering::Equal),
                    _ => option == value,
                }))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.argument, in_words(&self.tests))
    }
}

fn in_words(tests: &[Test]) -> String {
    let tests = tests.iter().map(|test| match test {
        Test::Above(bound) => format!("is above {bound}"),
        Test::Below(bound) => format!("is below {bound}"),
        Test::OneOf(options) => format!("is {}", options.iter().map(Value::to_string).collect::<Vec<_>>().join(" or ")),
        Test::Matches { shown, .. } => format!("matches /{shown}/"),
        Test::Under(folder) => format!("is under {}", folder.display()),
        Test::Not(tests) => {
            let words = in_words(tests);
            match words.split_once(' ').filter(|_| tests.len() == 1) {
                Some(("is", rest)) => format!("is not {rest}"),
                Some(("matches", rest)) => format!("does not match {rest}"),
                _ => format!("fails the test that it {words}"),
            }
        }
    });
    tests.collect::<Vec<_>>().join(" and ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn judge(argument: &str, test: Test, arguments: Value) -> Option<bool> {
        Condition::new(argument, vec![test]).holds(&arguments)
    }

    #[test]
    fn numbers_are_compared_by_their_values() {
        let above = |bound: u64, cents| judge("cents", Test::Above(bound.into()), json!({"cents": cents}));
        assert_eq!([json!(100), json!(100.0), json!(-1e9)].map(|cents| above(100, cents)), [Some(false); 3]);
        assert_eq!(
            [json!(101), json!(100.5), json!(1e30), json!(u64::MAX)].map(|cents| above(100, cents)),
            [Some(true); 4]
        );
        assert_eq!(above(1 << 60, json!((1_u64 << 60) + 1)), Some(true));
        assert_eq!(judge("n", Test::OneOf(vec![json!(3)]), json!({"n": 3.0})), Some(true));
        assert_eq!(judge("n", Test::Below(3.into()), json!({"n": 3})), Some(false));
    }

    #[test]
    fn what_is_absent_null_or_of_another_type_cannot_be_judged() {
        let tests = [Test::Above(1.into()), Test::Below(1.into()), Test::OneOf(vec![json!(1)])];
        for arguments in [json!({}), json!({"n": null}), json!({"n": "5"}), json!({"n": [5]}), json!({"n": true})] {
            assert!(tests.iter().all(|test| judge("n", test.clone(), arguments.clone()).is_none()), "{arguments}");
        }
        assert_eq!(
            judge(
                "t",
                Test::Matches { regex: Regex::new("^prod").unwrap(), shown: String::new() },
                json!({"t": ["prod"]})
            ),
            None
        );
    }

    #[test]
    fn a_key_that_another_parser_could_take_for_it_leaves_it_unjudged() {
        for twin in ["Cents", "CENTS", "cent\u{17f}"] {
            assert_eq!(judge("cents", Test::Below(5.into()), json!({"cents": 1, twin: 900})), None);
        }
    }

    #[test]
    fn a_test_that_is_turned_round_judges_no_more_than_before() {
        let outside = || Test::Not(vec![Test::Under("/nonesuch".into())]);
        for (paths, judged) in [
            (json!("/elsewhere"), Some(true)),
            (json!(["/nonesuch/a", "/nonesuch/b"]), Some(false)),
            (json!(["/nonesuch/a", "/elsewhere"]), None),
            (json!([]), None),
            (json!("relative"), None),
            (json!(null), None),
        ] {
            assert_eq!(judge("p", outside(), json!({"p": paths})), judged, "{paths}");
        }
    }

    #[test]
    fn a_pointer_reaches_inside_an_argument_and_a_dot_does_not() {
        let (arguments, is_true) =
            (json!({"to": [{"a/b": true}], "o": {"force": true}}), || Test::OneOf(vec![json!(true)]));
        assert_eq!(judge("/to/0/a~1b", is_true(), arguments.clone()), Some(true));
        assert_eq!(judge("/o/force", is_true(), arguments.clone()), Some(true));
        assert_eq!(judge("o.force", is_true(), arguments), None);
    }
}
