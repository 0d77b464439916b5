//! What each case sends, and how often the effect should then have happened.

use mrtr::ProtocolVersion;
use mrtr_testing::{Answer, Client, Question, Round, Verdict};
use serde_json::Value;

use super::Checker;
use crate::{Stop, form, target::describe};

/// The official clients' own limit.
const MOST_ROUNDS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    Accept,
    Decline,
    Cancel,
    NoCapability,
    Resend,
    DeclineThenAccept,
    UnaskedAnswer,
    ChangedArguments,
    OtherReplica,
    Form,
}

impl Case {
    pub fn of(version: ProtocolVersion, urls: usize) -> Vec<Self> {
        let mut cases = vec![Self::Accept, Self::Decline, Self::Cancel, Self::NoCapability];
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
            Self::Decline => "decline",
            Self::Cancel => "cancel",
            Self::NoCapability => "no-capability",
            Self::Resend => "resend",
            Self::DeclineThenAccept => "decline-then-accept",
            Self::UnaskedAnswer => "unasked-answer",
            Self::ChangedArguments => "changed-arguments",
            Self::OtherReplica => "other-replica",
            Self::Form => "form",
        }
    }

    fn expected_effects(self) -> i64 {
        matches!(self, Self::Accept | Self::Resend | Self::OtherReplica).into()
    }
}

/// A case ends early with a verdict, or the whole check with a `Stop`.
enum Early {
    Verdict(Verdict, String),
    Stop(Stop),
}

impl From<Stop> for Early {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

fn replied(round: Round) -> Result<Round, Early> {
    match round.fault() {
        Some(fault) => Err(Early::Verdict(Verdict::Fail, fault.to_string())),
        None => Ok(round),
    }
}

/// An HTTP refusal is a reply too, where the request deserved one.
fn replied_or_refused(round: Round) -> Result<Round, Early> {
    match round.fault() {
        Some(mrtr_testing::Fault::Http(400..500, _)) => Ok(round),
        _ => replied(round),
    }
}

async fn refuse(mut round: Round, refusal: Answer) -> Result<Round, Early> {
    for _ in 0..MOST_ROUNDS {
        if !round.is_waiting() {
            break;
        }
        round = replied(round.answer(vec![refusal.clone(); round.questions().len()]).await)?;
    }
    Ok(round)
}

impl Checker<'_> {
    pub(super) async fn run(&self, case: Case, version: ProtocolVersion) -> Result<(Verdict, String), Stop> {
        if case == Case::ChangedArguments && self.other_arguments.is_none() {
            return Ok((Verdict::Skipped, "changed-arguments needs --other".into()));
        }
        self.reset().await?;
        let before = self.count().await?;
        let client = self.base.with_version(version);
        let client = if case == Case::NoCapability { client.with_capabilities([]) } else { client };
        let played = self.play(case, version, &client).await;
        client.close().await;
        let evidence = match played {
            Ok(evidence) => evidence,
            Err(Early::Verdict(verdict, detail)) => return Ok((verdict, detail)),
            Err(Early::Stop(stop)) => return Err(stop),
        };
        let expected = case.expected_effects();
        Ok(match self.count().await?.zip(before).map(|(after, before)| after - before) {
            None => (Verdict::Unknown, "only --count can tell how often the effect happened".into()),
            Some(times) if times == expected => (Verdict::Pass, evidence),
            Some(times) => {
                let should = if expected == 0 { "never" } else { "once" };
                (
                    Verdict::Fail,
                    format!("the effect should happen {should}, and the count changed by {times}; {evidence}"),
                )
            }
        })
    }

    async fn play(&self, case: Case, version: ProtocolVersion, client: &Client) -> Result<String, Early> {
        // The list tells the client which arguments to mirror into headers.
        client.list_tools().await.or_else(|round| replied(round).map(|_| Vec::new()))?;
        let begin = || client.begin(&self.options.invocation.tool, &self.arguments);
        if case == Case::NoCapability {
            return self.without_capability(replied_or_refused(begin().await)?, version).await;
        }
        let asked = self.first_question(begin().await).await?;
        self.asks_on.borrow_mut().push(version);
        let end = match case {
            Case::Decline => refuse(asked, Answer::decline()).await?,
            Case::Cancel => refuse(asked, Answer::cancel()).await?,
            Case::Form => return Err(self.check_forms(asked, version).await?),
            Case::Accept | Case::NoCapability => self.succeeded(self.accept(asked, &mut Vec::new()).await?)?,
            Case::OtherReplica => self.succeeded(self.accept(asked.on(1), &mut Vec::new()).await?)?,
            Case::Resend => {
                let mut rounds = Vec::new();
                let end = self.succeeded(self.accept(asked, &mut rounds).await?)?;
                let mut again = end.clone();
                for round in rounds.iter().rev() {
                    again = replied_or_refused(round.answer(self.answers(round)?).await)?;
                }
                return Ok(format!("the approval gave {}, and its resend {}", describe(&end), describe(&again)));
            }
            Case::DeclineThenAccept => {
                let approval = self.answers(&asked)?;
                replied(asked.answer(vec![Answer::decline(); approval.len()]).await)?;
                self.follow(&asked, replied_or_refused(asked.answer(approval).await)?).await?
            }
            Case::UnaskedAnswer => {
                let stateless = asked.with_param("requestState", Value::Null);
                self.follow(&asked, replied_or_refused(stateless.answer(self.answers(&asked)?).await)?).await?
            }
            Case::ChangedArguments => {
                let changed = asked.with_param("arguments", &self.other_arguments);
                let end = self.follow(&asked, replied_or_refused(changed.answer(self.answers(&asked)?).await)?).await?;
                // --count may watch only the first target.
                if end.is_success() && self.options.count.is_none() {
                    return Err(Early::Verdict(
                        Verdict::Unknown,
                        format!("the changed call was not refused: {}", describe(&end)),
                    ));
                } else if end.is_success() {
                    return Err(Early::Verdict(
                        Verdict::Fail,
                        format!("the approval was taken for other arguments: {}", describe(&end)),
                    ));
                }
                end
            }
        };
        Ok(format!("the server's last reply was {}", describe(&end)))
    }

    async fn first_question(&self, mut round: Round) -> Result<Round, Early> {
        for _ in 0..MOST_ROUNDS {
            round = replied(round)?;
            if !round.questions().is_empty() {
                return Ok(round);
            } else if round.is_waiting() {
                round = round.answer([]).await;
            }
        }
        Err(Early::Verdict(Verdict::Unknown, format!("no question came: {}", describe(&round))))
    }

    /// Nothing is learnt from a tool that would not have asked a capable client either.
    async fn without_capability(&self, mut round: Round, version: ProtocolVersion) -> Result<String, Early> {
        if round.is_waiting() {
            // It asks all the same, so do as a client without the capability would.
            round = replied(round.answer(vec![Answer::fail("Method not found"); round.questions().len()]).await)?;
        }
        if !self.asks_on.borrow().contains(&version) {
            return Err(Early::Verdict(Verdict::Unknown, format!("no question came: {}", describe(&round))));
        }
        Ok(format!("the server's reply was {}", describe(&round)))
    }

    fn answer(&self, question: &Question) -> Result<Answer, Early> {
        let mut content = form::from_flags(question, &self.options.invocation.set)?;
        if question.is_confirmation() {
            content.entry("confirm").or_insert("yes".into());
        }
        if question.schema().is_none() {
            Err(Early::Verdict(Verdict::Skipped, "the tool asks something that is not a form".into()))
        } else if form::missing(question, &content).is_empty()
            && (!content.is_empty() || question.fields().next().is_none())
        {
            Ok(Answer::accept(content))
        } else {
            Err(Early::Verdict(Verdict::Skipped, format!("the form needs {}", form::flags_for(question, &content))))
        }
    }

    fn answers(&self, round: &Round) -> Result<Vec<Answer>, Early> {
        round.questions().iter().map(|question| self.answer(question)).collect()
    }

    /// Answers until the call ends, and adds each round that it answers to `rounds`.
    async fn accept(&self, mut round: Round, rounds: &mut Vec<Round>) -> Result<Round, Early> {
        while round.is_waiting() {
            if rounds.len() == MOST_ROUNDS {
                return Err(Early::Verdict(
                    Verdict::Fail,
                    format!("still asking after {MOST_ROUNDS} rounds: {}", describe(&round)),
                ));
            }
            rounds.push(round.clone());
            round = replied(round.answer(self.answers(&round)?).await)?;
        }
        Ok(round)
    }

    /// After an approval that should not count. To be asked for it again is right, and that is
    /// left unanswered. Any other question means that the call went on, so it is followed.
    async fn follow(&self, asked: &Round, mut round: Round) -> Result<Round, Early> {
        let is_first = |question: &Question| {
            asked.questions().iter().any(|first| first.name() == question.name() || first.schema() == question.schema())
        };
        for _ in 0..MOST_ROUNDS {
            if !round.is_waiting() || round.questions().iter().any(is_first) {
                break;
            }
            round = replied(round.answer(self.answers(&round)?).await)?;
        }
        Ok(round)
    }

    /// With --count, the count has the last word.
    fn succeeded(&self, end: Round) -> Result<Round, Early> {
        match end.is_success() || self.options.count.is_some() {
            true => Ok(end),
            false => Err(Early::Verdict(Verdict::Unknown, format!("the approved call ended with {}", describe(&end)))),
        }
    }

    async fn check_forms(&self, asked: Round, version: ProtocolVersion) -> Result<Early, Stop> {
        let mut rounds = Vec::new();
        if let Err(Early::Stop(stop)) = self.accept(asked, &mut rounds).await {
            return Err(stop);
        }
        let forms: Vec<_> =
            rounds.iter().flat_map(Round::questions).filter(|question| question.schema().is_some()).collect();
        let mut faults: Vec<_> = forms.iter().flat_map(|form| form.form_faults(version)).collect();
        faults.dedup();
        Ok(match (forms.len(), faults.is_empty()) {
            (0, _) => Early::Verdict(Verdict::Unknown, "no form came".into()),
            (count, true) => Early::Verdict(Verdict::Pass, format!("forms checked: {count}")),
            _ => Early::Verdict(Verdict::Fail, format!("{version} does not allow this: {}", faults.join("; "))),
        })
    }
}
