use crate::principal::Principal;

/// The name that stands for the calling user among a review's groups. Nobody is in it by their credentials.
pub const THE_CALLER: &str = "the caller";

/// Whether `person` votes for a group in the review of this user's call.
pub fn votes_for(person: &Principal, group: &str, caller: &str) -> bool {
    if person.is_person(caller) { group == THE_CALLER } else { group != THE_CALLER && person.is_in_group(group) }
}

/// Who decides a [review](crate::Elicit::reviewed_by): members of one or more groups, in the caller's tenant, and never
/// the calling user.
///
/// ```
/// # use mrtr::Reviewers;
/// let two_of_finance = Reviewers::group("finance").quorum(2);
/// let one_of_each = Reviewers::group("sre").and(Reviewers::group("security"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Reviewers {
    /// Each group's name, and how many of its members must approve.
    pub(crate) groups: Vec<(String, u32)>,
    pub(crate) answer_for_caller: bool,
}

impl Reviewers {
    /// Any one [member](crate::Principal::is_in_group) of this group.
    pub fn group(name: impl Into<String>) -> Self {
        Self { groups: vec![(name.into(), 1)], answer_for_caller: false }
    }

    /// Sets how many of the group that was named last must approve. One rejection is final, whatever the quorum.
    pub fn quorum(mut self, quorum: u32) -> Self {
        self.groups.last_mut().expect("it has a group").1 = quorum;
        self
    }

    /// Needs these reviewers as well, in the same review. Someone who is in several of its groups counts for one.
    pub fn and(mut self, others: Self) -> Self {
        self.groups.extend(others.groups);
        self.answer_for_caller &= others.answer_for_caller;
        self
    }

    /// Says that the reviewer is the person behind the caller, who is asked outside the client. They then get any
    /// [offer to remember](crate::Elicit::offer_to_remember), and its grant stands in for later reviews.
    #[doc(hidden)]
    pub fn answering_for_caller(self) -> Self {
        Self { answer_for_caller: true, ..self }
    }

    /// The calling user alone, for a proxy whose agents cannot sign in to its console. No promise.
    #[doc(hidden)]
    pub fn the_caller() -> Self {
        Self { groups: vec![(THE_CALLER.into(), 1)], answer_for_caller: true }
    }

    /// The same reviewers, with each group named once.
    pub(super) fn checked(self) -> Result<Self, &'static str> {
        let mut groups: Vec<(String, u32)> = Vec::new();
        for (group, quorum) in self.groups {
            match groups.iter_mut().find(|(earlier, _)| *earlier == group) {
                _ if group == THE_CALLER && !self.answer_for_caller => {
                    return Err("the name of its reviewers' group is reserved");
                }
                _ if quorum == 0 => return Err("its quorum is 0, so nobody would have to approve"),
                _ if group.trim().is_empty() => return Err("the name of its reviewers' group is empty"),
                Some((_, earlier)) => *earlier = earlier.saturating_add(quorum),
                None => groups.push((group, quorum)),
            }
        }
        Ok(Self { groups, ..self })
    }
}
