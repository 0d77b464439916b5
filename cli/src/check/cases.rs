//! What each case sends, and how often the effect should then have happened.

use mrtr_client::{Answer, Client, Error, Question, Round};
use serde_json::{Value, json};

use super::{
    answers,
    case::{Case, Refusal},
    hooks,
    report::{Early, Verdict},
    trial::{MOST_ROUNDS, Trial, describe},
};
use crate::distinct::distinct;

/// What came of a request that the server ought to refuse. An HTTP refusal is then an outcome, and not a failure of the
/// case.
enum Outcome {
    Replied(Box<Round>),
    Refused(Error),
}

impl Outcome {
    fn describe(&self) -> String {
        match self {
            Self::Replied(round) => describe(round),
            Self::Refused(error) => error.to_string(),
        }
    }
}

const TO_THE_END: usize = usize::MAX;

impl Trial<'_> {
    /// Plays one case, and returns the evidence for its verdict.
    pub async fn play(&mut self, case: Case, refused: usize, client: &Client) -> Result<String, Early> {
        let begun = self.begin(client).await;
        if case == Case::NoCapability {
            return self.without_capability(self.outcome(begun).await?).await;
        }
        let asked = self.first_question(begun?).await?;
        let last_reply = match case {
            Case::Refuse(refusal) => describe(&self.refuse(asked, refusal, refused).await?),
            Case::Form => return Err(self.check_forms(asked).await),
            Case::Accept | Case::NoCapability => describe(&self.succeed(asked, &mut Vec::new()).await?),
            Case::OtherReplica => describe(&self.succeed(asked.by(&client.on(1)), &mut Vec::new()).await?),
            Case::Resend => {
                let mut rounds = Vec::new();
                let end = describe(&self.succeed(asked, &mut rounds).await?);
                let mut again = end.clone();
                for round in rounds.iter().rev() {
                    again = self.outcome(round.answer(self.approvals(round)?).await).await?.describe();
                }
                return Ok(format!("the approval gave {end}, and its resend {again}"));
            }
            Case::DeclineThenAccept => {
                let questions = self.approvals(&asked)?.len();
                self.answer(&asked, vec![Answer::decline(); questions]).await?;
                self.approve_in_vain(&asked).await?.describe()
            }
            Case::UnaskedAnswer => {
                self.approve_in_vain(&asked.with_param("requestState", Value::Null)).await?.describe()
            }
            Case::ChangedArguments => self.change_arguments(asked).await?,
        };
        Ok(format!("the server's last reply was {last_reply}"))
    }

    async fn outcome(&self, sent: Result<Round, Error>) -> Result<Outcome, Early> {
        match sent {
            Err(Error::Http(refusal)) if (400..500).contains(&refusal.status()) => {
                Ok(Outcome::Refused(Error::Http(refusal)))
            }
            sent => Ok(Outcome::Replied(Box::new(self.settle(sent?).await?))),
        }
    }

    async fn first_question(&self, round: Round) -> Result<Round, Early> {
        let mut round = self.settle(round).await?;
        for _ in 0..MOST_ROUNDS {
            if !round.questions().is_empty() {
                return Ok(round);
            } else if round.is_waiting() {
                round = self.answer(&round, Vec::new()).await?;
            }
        }
        Err(Early::Found(Verdict::Unknown, format!("no question came: {}", describe(&round))))
    }

    /// Approves the call to its end. With --count, the count decides the verdict even if the call ends in an error.
    async fn succeed(&mut self, asked: Round, rounds: &mut Vec<Round>) -> Result<Round, Early> {
        match self.approve(asked, TO_THE_END, rounds).await? {
            end if end.is_success() || self.count_before.is_some() => Ok(end),
            end => Err(Early::Found(Verdict::Unknown, format!("the approved call ended with {}", describe(&end)))),
        }
    }

    /// Approves the questions before the one with this index, and refuses that and all that follow.
    async fn refuse(&mut self, asked: Round, refusal: Refusal, index: usize) -> Result<Round, Early> {
        let mut round = self.approve(asked, index, &mut Vec::new()).await?;
        if !round.is_waiting() {
            return Err(Early::Found(Verdict::Unknown, format!("the question did not come: {}", describe(&round))));
        }
        // Effects of the earlier approvals are no fault, so count afresh from here. Before the first question there
        // should be none, so the first count stands.
        if !self.questions.is_empty() {
            self.count_before = hooks::count(self.checker.options).await?;
        }
        let flags = &self.checker.flags;
        for _ in 0..MOST_ROUNDS {
            let answer = |(position, question): (usize, &Question)| match refusal {
                _ if position < index => answers::approval(question, flags),
                Refusal::No if position == index => answers::no(question, flags),
                Refusal::Cancel => Ok(Answer::cancel()),
                Refusal::Decline | Refusal::No => Ok(Answer::decline()),
            };
            let answers = (self.questions.len()..).zip(round.questions()).map(answer).collect::<Result<_, _>>()?;
            self.questions.extend_from_slice(round.questions());
            round = self.answer(&round, answers).await?;
            if !round.is_waiting() {
                break;
            }
        }
        Ok(round)
    }

    /// Finishes the call as a client that cannot be asked. The verdict is unknown unless the tool has been seen to ask
    /// a capable client.
    async fn without_capability(&self, mut outcome: Outcome) -> Result<String, Early> {
        if let Outcome::Replied(round) = &mut outcome
            && round.is_waiting()
        {
            // The server asks all the same, so refuse as a client without the capability would.
            **round =
                self.answer(round, vec![Answer::fail(-32601, "Method not found"); round.questions().len()]).await?;
        }
        match self.is_known_to_ask {
            true => Ok(format!("the server's reply was {}", outcome.describe())),
            false => Err(Early::Found(Verdict::Unknown, format!("no question came: {}", outcome.describe()))),
        }
    }

    /// Sends an approval that should not count. If the server asks the same question again it is right, and that is
    /// left unanswered. Any other question means that the call went on, so it is approved too.
    async fn approve_in_vain(&self, asked: &Round) -> Result<Outcome, Early> {
        let is_first = |question: &Question| {
            asked.questions().iter().any(|first| first.name() == question.name() || first.schema() == question.schema())
        };
        let mut outcome = self.outcome(asked.answer(self.approvals(asked)?).await).await?;
        for _ in 0..MOST_ROUNDS {
            match &mut outcome {
                Outcome::Replied(round) if round.is_waiting() && !round.questions().iter().any(is_first) => {
                    **round = self.answer(round, self.approvals(round)?).await?;
                }
                _ => break,
            }
        }
        Ok(outcome)
    }

    async fn change_arguments(&self, asked: Round) -> Result<String, Early> {
        let changed = asked.with_param("arguments", json!(self.checker.other_arguments));
        // --count may see only the effects of the original arguments, so a success is judged without it.
        match (self.approve_in_vain(&changed).await?, self.count_before) {
            (Outcome::Replied(end), None) if end.is_success() => {
                Err(Early::Found(Verdict::Unknown, format!("the changed call was not refused: {}", describe(&end))))
            }
            (Outcome::Replied(end), Some(_)) if end.is_success() => Err(Early::Found(
                Verdict::Fail,
                format!("the approval was taken for other arguments: {}", describe(&end)),
            )),
            (outcome, _) => Ok(outcome.describe()),
        }
    }

    async fn check_forms(&mut self, asked: Round) -> Early {
        if let Err(stop @ Early::Stop(_)) = self.approve(asked, TO_THE_END, &mut Vec::new()).await {
            return stop;
        }
        let forms = self.questions.iter().filter(|question| question.schema().is_some()).count();
        let faults: Vec<_> = self.questions.iter().flat_map(|question| question.faults(self.version)).collect();
        let [forbidden, risky] = [true, false].map(|is_forbidden| {
            let faults = faults.iter().filter(|fault| fault.is_forbidden() == is_forbidden);
            distinct(faults.map(ToString::to_string)).join("; ")
        });
        let remark = format!("the specification allows this, and some hosts refuse it: {risky}");
        let breach = format!("the specification of {} forbids this: {forbidden}", self.version);
        match (forbidden.is_empty(), risky.is_empty()) {
            _ if forms == 0 => Early::Found(Verdict::Unknown, "no form came".into()),
            (true, true) => Early::Found(Verdict::Pass, format!("forms checked: {forms}")),
            (true, false) => Early::Found(Verdict::Remark, remark),
            (false, true) => Early::Found(Verdict::Fail, breach),
            (false, false) => Early::Found(Verdict::Fail, format!("{breach}\n{remark}")),
        }
    }
}
