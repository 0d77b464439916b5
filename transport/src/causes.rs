//! The text of an error that another library or the user's code has returned.

use std::error::Error;

/// An error and its sources on one line, since the outermost seldom says what went wrong.
pub fn with_sources(error: &dyn Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
