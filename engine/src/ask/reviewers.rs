/// Who decides a [review](crate::Elicit::reviewed_by): members of a group, in the caller's tenant, and never
/// the calling user.
///
/// ```
/// let two_of_finance = mrtr::Reviewers::group("finance").quorum(2);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Reviewers {
    pub(crate) group: String,
    pub(crate) quorum: u32,
}

impl Reviewers {
    /// Any one [member](crate::Principal::is_in_group) of this group.
    pub fn group(name: impl Into<String>) -> Self {
        Self { group: name.into(), quorum: 1 }
    }

    /// Sets how many of them must approve. One rejection is final, whatever the quorum.
    pub fn quorum(self, quorum: u32) -> Self {
        Self { quorum, ..self }
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        match self {
            Self { quorum: 0, .. } => Err("its quorum is 0, so nobody would have to approve"),
            Self { group, .. } if group.trim().is_empty() => Err("the name of its reviewers' group is empty"),
            _ => Ok(()),
        }
    }
}
