//! The steps of a call, in words.

use super::Ran;
use crate::{
    log::undo::{UndoState, Undos},
    quote::quote_briefly,
};

const MOST_NAMES: usize = 20;

impl Ran {
    pub(super) fn steps_at_its_end(&self) -> Vec<String> {
        self.steps("had run", "had started, and whose outcome is unknown")
    }

    /// The steps of a call that is still going on, in words.
    pub fn steps_so_far(&self) -> String {
        match self {
            Self::Nothing => "No step has run.".into(),
            Self::Steps { .. } => self.steps("have run", "have started").join(" "),
            Self::AtLeast(recorded) => {
                format!("{} The server's store may have lost the record of more.", recorded.steps_so_far())
            }
            Self::Everything { .. } | Self::Unknown => String::new(),
        }
    }

    fn steps(&self, finished_words: &str, unfinished_words: &str) -> Vec<String> {
        let Self::Steps { finished, unfinished } = self else { return Vec::new() };
        sentences([(finished_words, finished), (unfinished_words, unfinished)])
    }
}

/// What has been undone of a call that has ended, and what has not.
pub fn undo_report(Undos { pending, undone, state, .. }: &Undos) -> String {
    let rest = match state {
        UndoState::Owed => "are still being undone",
        UndoState::GivenUp => "could not be undone, and are left to an operator",
        UndoState::NotOwed => "were not undone",
    };
    sentences([("were undone", undone), (rest, pending)]).join(" ")
}

fn sentences(kinds: [(&str, &Vec<String>); 2]) -> Vec<String> {
    let kinds = kinds.into_iter().filter(|(_, names)| !names.is_empty());
    kinds.map(|(kind, names)| format!("Steps that {kind}: {}.", list(names))).collect()
}

/// Lists steps by name. The names are escaped, since they often hold an id that the model chose.
pub fn list(names: &[String]) -> String {
    let shown = names.iter().take(MOST_NAMES).map(|name| {
        let quoted = quote_briefly(name);
        format!("`{}`", quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(&quoted))
    });
    let more = (names.len() > MOST_NAMES).then(|| format!("and {} more", names.len() - MOST_NAMES));
    shown.chain(more).collect::<Vec<_>>().join(", ")
}
