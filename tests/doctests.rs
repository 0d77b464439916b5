//! The code in docs/ is compiled and run.

#[cfg(doctest)]
#[doc = include_str!("../docs/operations/stores.md")]
#[doc = include_str!("../docs/rust/handlers.md")]
#[doc = include_str!("../docs/rust/questions.md")]
#[doc = include_str!("../docs/rust/reviews.md")]
#[doc = include_str!("../docs/rust/serving.md")]
#[doc = include_str!("../docs/rust/steps.md")]
#[doc = include_str!("../docs/rust/tasks.md")]
#[doc = include_str!("../docs/rust/testing.md")]
#[doc = include_str!("../docs/rust/tutorial.md")]
struct Manual;
