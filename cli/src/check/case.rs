//! The names of the cases, and the versions that each is for.

use mrtr_client::ProtocolVersion;

#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    Accept,
    Refuse(Refusal),
    NoCapability,
    Resend,
    DeclineThenAccept,
    UnaskedAnswer,
    ChangedArguments,
    OtherReplica,
    Form,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Refusal {
    Decline,
    Cancel,
    /// The form is accepted, with "No" chosen in it.
    No,
}

impl Case {
    pub fn of(version: ProtocolVersion, urls: usize) -> Vec<Self> {
        let mut cases = vec![Self::Accept];
        cases.extend([Refusal::Decline, Refusal::Cancel, Refusal::No].map(Self::Refuse));
        cases.push(Self::NoCapability);
        if !version.is_legacy() {
            cases.extend([Self::Resend, Self::DeclineThenAccept, Self::UnaskedAnswer, Self::ChangedArguments]);
        }
        cases.extend((urls > 1).then_some(Self::OtherReplica));
        cases.push(Self::Form);
        cases
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Accept => "accept",
            Self::Refuse(Refusal::Decline) => "decline",
            Self::Refuse(Refusal::Cancel) => "cancel",
            Self::Refuse(Refusal::No) => "no",
            Self::NoCapability => "no-capability",
            Self::Resend => "resend",
            Self::DeclineThenAccept => "decline-then-accept",
            Self::UnaskedAnswer => "unasked-answer",
            Self::ChangedArguments => "changed-arguments",
            Self::OtherReplica => "other-replica",
            Self::Form => "form",
        }
    }

    pub fn expected_effects(self) -> i64 {
        matches!(self, Self::Accept | Self::Resend | Self::OtherReplica).into()
    }
}
