//! Each table is one call. A row is a round: the answers that its claim records, what the code comes
//! to and in what order, and what the replay makes of each.
//!
//! In the code, `confirm a 10` asks `a` about the fact 10, and `known a` has its value without asking.
//! `resolver`, `guard`, `maybe` (for an `Outcome`), `form`, `page` and `review` ask in their ways. `drop s` starts
//! a step and drops it. Pages are numbered in the order in which they open.

use serde_json::json;

use super::*;
use crate::{
    ask::{Completed, Elicit, Outcome, Reviewers, Source},
    log::format::{Answered, OpenKind},
    subject::Terms,
};

type Table = &'static [(&'static str, &'static str, &'static str)];

#[derive(Default)]
struct Call {
    resumable: bool,
    is_audited: bool,
    log: Vec<Bytes>,
    pages: Vec<String>,
}

fn answer(word: &str) -> Answered {
    match word {
        "yes" => Answered::Accepted(json!({"confirm": "yes"}).to_string()),
        "text" => Answered::Accepted(json!({"value": "text"}).to_string()),
        "junk" => Answered::Accepted("{}".into()),
        "done" => Answered::Accepted("null".into()),
        "open" => Answered::Consented,
        "no" => Answered::ChoseNo,
        "approved" => Answered::Approved { review: 0, approvers: vec!["bea".into()], taken_offer: None },
        "rejected" => Answered::Rejected { by: "bea".into(), reason: String::new() },
        _ => panic!("no such answer: {word}"),
    }
}

fn untyped<T>(elicit: Elicit<T>) -> Source<()> {
    match elicit.0 {
        Source::Ready(_) => Source::Ready(()),
        Source::Ask(question) => Source::Ask(question),
    }
}

fn name_of(cause: &Cause) -> String {
    format!("{cause:?}").split([' ', '(']).next().unwrap().into()
}

impl Call {
    fn write(&mut self, event: CallEvent) {
        self.log.push(Entry::Event(event).encode(0));
    }

    /// Through the log's bytes, so that a round knows only what another replica would.
    fn memory(&self) -> Memory {
        let mut memory = Memory::default();
        self.log.iter().for_each(|entry| memory.apply(Entry::decode(entry).unwrap().1.unwrap()).unwrap());
        memory
    }

    fn replay(&self) -> Replay {
        let terms = Terms {
            resumable: self.resumable,
            reserved_names: vec!["r".into()],
            review_ttl: Some(std::time::Duration::from_secs(1)),
            ..Terms::plain()
        };
        let (version, capabilities) = (ProtocolVersion::V2026_07_28, Capability::ALL.into());
        let setting = Setting {
            subject: Subject::bare(terms.into(), "t".into()).into(),
            limits: Limits::default(),
            client: Client { version, capabilities, may_open_pages: true, has_principal: true, relayed: None },
            is_audited: self.is_audited,
            seed: [7; 16],
            attempt: 0,
            writes_as_it_goes: self.resumable,
        };
        Replay::new(setting, self.memory(), 0)
    }

    fn page_number(&mut self, id: &str) -> usize {
        if !self.pages.iter().any(|known| known == id) {
            self.pages.push(id.into());
        }
        self.pages.iter().position(|known| known == id).unwrap() + 1
    }

    fn work(replay: &mut Replay, verb: &str, name: &str) -> Result<String, Cause> {
        let work = match verb {
            "memo" => Work::Memo,
            "resolver-memo" => Work::MemoOfResolver,
            _ => Work::Step,
        };
        Ok(match replay.start(name, work)? {
            Start::Reuse(Ok(_)) => "kept",
            Start::Reuse(Err(_)) => "unknown",
            Start::Run { .. } if verb == "drop" => {
                replay.abandon(name);
                "dropped"
            }
            Start::Run { .. } => replay.finish(name, work, Finished::Value("0".into())).map(|_| "ran").unwrap(),
        }
        .into())
    }

    fn ask(&mut self, replay: &mut Replay, verb: &str, name: &str, fact: &str) -> Result<String, Cause> {
        let source = match verb {
            "known" | "guard-allows" => Source::Ready(()),
            "form" => untyped(Elicit::text(fact)),
            "page" => untyped(Elicit::<Completed>::url(fact, |id| format!("https://example.com/{id}"))),
            "review" => untyped(Elicit::confirm(fact).reviewed_by(Reviewers::group("g"))),
            "review-by-two" => untyped(Elicit::confirm(fact).reviewed_by(Reviewers::group("g").quorum(2))),
            _ => untyped(Elicit::confirm(fact)),
        };
        let asker = match verb {
            "resolver" => Asker::Resolver,
            "guard" | "guard-allows" => Asker::Guard,
            _ => Asker::Handler,
        };
        let asking = Asking { name, asker, required: verb != "maybe", decode: |_| Ok(()) };
        Ok(match replay.ask(&asking, source)? {
            Standing::Decided(Outcome::Accepted(())) => "yes".into(),
            Standing::Decided(other) => format!("{other:?}").split('(').next().unwrap().to_lowercase(),
            Standing::Counting((), receipt) => {
                replay.acknowledge(*receipt);
                "yes, on record".into()
            }
            Standing::Open => match replay.open.last().unwrap().open.kind.clone() {
                OpenKind::Url { id, consented: true } => format!("awaits page {}", self.page_number(&id)),
                OpenKind::Url { id, .. } => format!("opens page {}", self.page_number(&id)),
                OpenKind::Review(review) => format!("review with {} notes", review.notes.len()),
                _ => "asks".into(),
            },
        })
    }

    fn round(&mut self, answers: &str, code: &str, dies: bool) -> String {
        match answers {
            "" => {}
            "takeover" => self.write(CallEvent::TakenOver { lease_ms: 0 }),
            _ => {
                let answers = answers.split(' ').filter_map(|pair| pair.split_once('='));
                let answers = answers.map(|(name, word)| (name.into(), answer(word))).collect();
                self.write(CallEvent::Claimed { answers, resumable: self.resumable, lease_ms: 0 });
            }
        }
        let (mut replay, mut story) = (self.replay(), Vec::new());
        for line in code.split("; ").filter(|line| !line.is_empty()) {
            let mut words = line.split(' ');
            let (verb, name, fact) = (words.next().unwrap(), words.next().unwrap(), words.next().unwrap_or(""));
            let result = match verb {
                "step" | "drop" | "memo" | "resolver-memo" => Self::work(&mut replay, verb, name),
                _ => self.ask(&mut replay, verb, name, fact),
            };
            story.push(result.unwrap_or_else(|cause| name_of(&cause)));
        }
        let Suspension { open, pages, .. } = match replay.halt() {
            Halt::Ended(cause) => {
                story.push(format!("ends: {}", name_of(&cause)));
                Suspension::default()
            }
            Halt::Suspended(suspension) => suspension,
        };
        let kept: Vec<_> = pages.into_iter().map(|page| page.id).collect();
        let closed = [replay.take_outdated_pages(), replay.take_pages_except(&kept)].concat();
        story.extend(closed.iter().map(|id| format!("closes page {}", self.page_number(id))));
        self.log.extend(replay.take_unwritten());
        if !dies {
            self.write(CallEvent::Suspended { open, requests: String::new() });
        }
        story.join("; ")
    }

    #[track_caller]
    fn play(mut self, table: Table) -> Self {
        for (index, (answers, code, expected)) in table.iter().enumerate() {
            let dies = table.get(index + 1).is_some_and(|(answers, ..)| *answers == "takeover");
            assert_eq!(self.round(answers, code, dies), *expected, "in round {index}");
        }
        self
    }
}

fn resumable() -> Call {
    Call { resumable: true, ..Call::default() }
}

fn audited() -> Call {
    Call { is_audited: true, ..Call::default() }
}

macro_rules! tables {
    ($($name:ident $(in $call:ident)? { $($answers:literal | $code:literal => $expected:literal,)* })*) => {$(
        #[test]
        fn $name() {
            None$(.or(Some($call())))?.unwrap_or_else(Call::default).play(&[$(($answers, $code, $expected)),*]);
        }
    )*};
}

tables! {
    an_answer_counts_while_its_question_is_unchanged {
        ""      | "confirm a 10"         => "asks",
        "none"  | "confirm a 10"         => "asks",
        "a=yes" | "confirm a 10; form b" => "yes; asks",
        "none"  | "confirm a 5000"       => "asks",
        "a=yes" | "confirm a 5000"       => "yes",
    }
    a_review_is_pinned_like_any_accept_and_to_its_quorum {
        ""           | "review a 10"        => "review with 0 notes",
        "a=approved" | "review a 50"        => "review with 1 notes",
        "a=approved" | "review-by-two a 50" => "review with 1 notes",
        "a=approved" | "confirm a 50"       => "asks",
        "a=yes"      | "review a 50"        => "ChangedTooOften",
    }
    a_review_waits_for_the_clients_questions_and_a_rejection_ends_the_call {
        ""           | "review a; form b" => "review with 0 notes; asks",
        "b=text"     | "review a; form b" => "review with 0 notes; yes",
        "a=rejected" | ""                 => "ends: Refused",
    }
    each_answer_goes_on_record_once in audited {
        ""           | "confirm a 10"           => "asks",
        "a=yes"      | "confirm a 10; review b" => "yes, on record; review with 0 notes",
        "b=approved" | "confirm a 10; review b" => "yes; yes, on record",
        "none"       | "confirm a 50"           => "asks",
        "a=yes"      | "confirm a 50; review b" => "yes, on record; review with 0 notes",
    }
    a_question_may_change_three_times {
        ""      | "confirm a 0" => "asks",
        "a=yes" | "confirm a 1" => "asks",
        "a=yes" | "confirm a 2" => "asks",
        "a=yes" | "confirm a 3" => "asks",
        "a=yes" | "confirm a 4" => "ChangedTooOften",
    }
    an_invalid_answer_is_asked_again_three_times {
        ""              | "maybe a; confirm b" => "asks; asks",
        "a=junk b=junk" | "maybe a; confirm b" => "asks; asks",
        "a=junk b=junk" | "maybe a; confirm b" => "asks; asks",
        "a=junk b=junk" | "maybe a; confirm b" => "asks; asks",
        "a=junk b=junk" | "maybe a; confirm b" => "invalid; NoValidAnswer",
    }
    a_required_questions_refusal_ends_the_call_before_any_code {
        ""     | "confirm a 10" => "asks",
        "a=no" | ""             => "ends: Refused",
    }
    a_refusal_stands_through_any_change {
        ""      | "confirm a 10"            => "asks",
        "a=yes" | "confirm a 10; maybe b 1" => "yes; asks",
        "b=no"  | "confirm a 99"            => "asks",
        "a=yes" | "confirm a 99; maybe b 2" => "yes; declined",
    }
    a_name_is_used_once_a_round {
        "" | "step s; memo s; confirm s; step r" => "ran; NameUsedTwice; NameUsedTwice; NameUsedTwice",
    }
    a_step_makes_final_the_answers_handed_over_and_a_memo_does_not {
        ""              | "form a 10; form b 10"                 => "asks; asks",
        "a=text b=text" | "form a 10; step s; form b 10; memo m" => "yes; ran; yes; ran",
        "none"          | "form a 99; step s; form b 99"         => "yes; kept; asks",
    }
    a_final_confirmation_of_the_handler_is_asked_again_if_it_changes_and_other_final_answers_stay {
        ""       | "confirm a 10"                            => "asks",
        "a=yes"  | "confirm a 10; form b"                    => "yes; asks",
        "b=text" | "confirm a 10; form b; step s; form c"    => "yes; yes; ran; asks",
        "c=text" | "confirm a 99"                            => "asks",
        "a=yes"  | "confirm a 99; form b; step s; form c"    => "yes; yes; kept; asks",
    }
    a_change_drops_later_answers_and_memos_and_no_earlier_one {
        ""                  | "memo early; confirm a 10; form beside"       => "ran; asks; asks",
        "a=yes beside=text" | "memo early; confirm a 10; memo late; form b" => "kept; yes; ran; asks",
        "b=text"            | "memo early; confirm a 99; form beside"       => "kept; asks; yes",
        "a=yes"             | "memo early; confirm a 99; memo late; form b" => "kept; yes; ran; asks",
        "b=text"            | "memo early; confirm a 99; memo late; form b" => "kept; yes; kept; yes",
    }
    a_change_drops_no_step {
        ""      | "confirm a 10"                 => "asks",
        "a=yes" | "step s; confirm a 10; form b" => "ran; yes; asks",
        "none"  | "step s; confirm a 99"         => "kept; asks",
        "a=yes" | "step s; confirm a 99"         => "kept; yes",
    }
    a_memo_that_a_step_has_had_is_final {
        ""      | "confirm a 10"                         => "asks",
        "a=yes" | "memo m; step s; confirm a 10; form b" => "ran; ran; yes; asks",
        "none"  | "memo m; step s; confirm a 99"         => "kept; kept; asks",
        "a=yes" | "memo m; step s; confirm a 99"         => "kept; kept; yes",
    }
    a_memo_that_a_step_has_not_had_is_not {
        ""      | "confirm a 10"                 => "asks",
        "a=yes" | "confirm a 10; memo m; form b" => "yes; ran; asks",
        "none"  | "step s; confirm a 99"         => "ran; asks",
        "a=yes" | "confirm a 99; memo m"         => "yes; ran",
    }
    a_memo_from_the_run_that_finds_the_change_stays {
        ""      | "confirm a 10"         => "asks",
        "a=yes" | "memo m; confirm a 99" => "ran; asks",
        "a=yes" | "memo m; confirm a 99" => "kept; yes",
    }
    unless_it_follows_an_answer_that_fell_in_that_run {
        ""       | "confirm a 10"                 => "asks",
        "a=yes"  | "confirm a 10; form b"         => "yes; asks",
        "b=text" | "form b; memo m; confirm a 99" => "yes; ran; asks",
        "a=yes"  | "form b; confirm a 99"         => "asks; yes",
        "b=text" | "form b; memo m; confirm a 99" => "yes; ran; yes",
    }
    even_if_that_answers_question_is_not_asked_again {
        ""      | "confirm a 10"                    => "asks",
        "a=yes" | "confirm a 10; confirm b"         => "yes; asks",
        "b=yes" | "confirm b; memo m; confirm a 99" => "yes; ran; asks",
        "a=yes" | "known b; memo m; confirm a 99"   => "yes; ran; yes",
    }
    a_memo_of_an_interrupted_run_falls_too in resumable {
        ""         | "confirm a 10"         => "asks",
        "a=yes"    | "confirm a 10; memo m" => "yes; ran",
        "takeover" | "confirm a 99"         => "asks",
        "a=yes"    | "confirm a 99; memo m" => "yes; ran",
    }
    a_confirmation_that_is_no_longer_asked_is_dropped {
        ""       | "confirm a 10"                 => "asks",
        "a=yes"  | "confirm a 10; memo m; form b" => "yes; ran; asks",
        "b=text" | "known a; memo m; form b"      => "yes; ran; asks",
        "b=text" | "known a; memo m; form b"      => "yes; kept; yes",
    }
    a_form_or_guard_that_no_longer_asks_drops_nothing {
        ""             | "guard g; form a"                         => "asks; asks",
        "g=yes a=text" | "guard g; form a; memo m; form b"         => "yes; yes; ran; asks",
        "b=text"       | "guard-allows g; known a; memo m; form b" => "yes; yes; kept; yes",
    }
    a_resolvers_new_answer_outdates_the_handlers_memos_alone {
        ""      | "resolver-memo own; memo m; form b"        => "ran; ran; asks",
        "none"  | "resolver r 10"                            => "asks",
        "r=yes" | "resolver r 10; resolver-memo own; memo m" => "yes; kept; ran",
    }
    a_guards_final_answer_is_reused {
        ""      | "guard g 10"                 => "asks",
        "g=yes" | "guard g 10; step s; form b" => "yes; ran; asks",
        "none"  | "guard g 99; step s"         => "yes; kept",
    }
    a_dropped_step_is_unknown {
        ""     | "drop s; step s; form b" => "dropped; unknown; asks",
        "none" | "step s"                 => "unknown",
    }
    a_dropped_step_of_a_resumable_tool_runs_again in resumable {
        ""     | "drop s; form b" => "dropped; asks",
        "none" | "step s"         => "ran",
    }
    a_page_keeps_its_id_while_it_is_open {
        ""       | "page p 10" => "opens page 1",
        "none"   | "page p 10" => "opens page 1",
        "p=open" | "page p 10" => "awaits page 1",
        "p=done" | "page p 10" => "yes",
    }
    a_page_that_changes_closes_and_never_reopens {
        ""       | "page p 10" => "opens page 1",
        "p=open" | "page p 99" => "opens page 2; closes page 1",
        "none"   | "page p 10" => "opens page 3; closes page 2",
        "p=done" | "page p 99" => "opens page 4",
    }
    a_page_closes_when_it_is_refused_known_or_not_reached {
        ""       | "page p; page q; page z" => "opens page 1; opens page 2; opens page 3",
        "q=open" | "known p; page z"        => "yes; opens page 3; closes page 1; closes page 2",
        "none"   | "page q; page z"         => "opens page 4; opens page 3",
        "z=no"   | ""                       => "ends: Refused; closes page 3; closes page 4",
    }
    a_later_completion_falls_and_its_question_gets_a_new_page {
        ""       | "confirm a 10"         => "asks",
        "a=yes"  | "confirm a 10; page p" => "yes; opens page 1",
        "p=done" | "confirm a 99"         => "asks",
        "a=yes"  | "confirm a 99; page p" => "yes; opens page 2",
        "p=open" | "confirm a 10; page p" => "asks; opens page 3; closes page 2",
    }
    a_page_that_opened_beside_the_answer_does_not_fall {
        ""             | "confirm a 10; page p" => "asks; opens page 1",
        "a=yes p=open" | "confirm a 10; page p" => "yes; awaits page 1",
        "p=done"       | "confirm a 99; page p" => "asks; yes",
    }
}

#[test]
fn what_ran_is_the_steps_in_their_order_and_no_memo() {
    let call = Call::default().play(&[("", "memo m; form b", "ran; asks")]);
    assert_eq!(call.memory().ran(), Ran::Nothing);
    let call = call.play(&[("none", "step z; drop d; step a; form b", "ran; dropped; ran; asks")]);
    assert_eq!(
        call.memory().ran(),
        Ran::Steps { finished: vec!["z".into(), "a".into()], unfinished: vec!["d".into()] }
    );
}

#[test]
fn a_first_page_has_the_id_that_format_1_gives_it() {
    let call = Call::default().play(&[("", "page p 10", "opens page 1")]);
    let fingerprint = call.memory().pages["p"].fingerprint;
    assert_eq!(call.pages, [log::printable(&Hasher::keyed("url", &[7; 16]).part("p").part(fingerprint).finish())]);
}
