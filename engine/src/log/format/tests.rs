//! Golden bytes. If one of these changes, stored logs no longer open: add a variant instead.

use std::fmt::{Debug, Write};

use super::*;

const GOLDEN: &str = include_str!("golden.txt");
const ATTEMPT: Attempt = 0x0102_0304_0506_0708;

/// A line of hexadecimal for each event, which must also decode to itself.
fn lines<E: Encode + Decode<()> + Debug>(events: impl IntoIterator<Item = E>) -> String {
    let mut text = String::new();
    for event in events {
        let entry = encode(ATTEMPT, &event);
        assert_eq!(format!("{:?}", decode::<E>(&entry).unwrap()), format!("{:?}", (ATTEMPT, Some(event))));
        entry.iter().for_each(|byte| write!(text, "{byte:02x}").unwrap());
        text.push('\n');
    }
    text
}

fn call_events() -> Vec<CallEvent> {
    let (name, json) = (|| "n".to_owned(), || "{}".to_owned());
    let created = |method| {
        let (id, seed, arguments, revision) = ([1; 16], [2; 16], [3; 16], Some("r".into()));
        CallEvent::Created(Header {
            id,
            seed,
            created_unix_ms: 4,
            server: "s".into(),
            principal: owner(),
            method,
            name: name(),
            revision,
            arguments,
        })
    };
    let answers = [
        Answered::Accepted(json()),
        Answered::Consented,
        Answered::Malformed,
        Answered::Declined,
        Answered::ChoseNo,
        Answered::Cancelled,
        Answered::TimedOut,
        Answered::ClientError("e".into()),
    ];
    let kinds =
        [OpenKind::Form, OpenKind::Confirmation, OpenKind::Url { id: "i".into(), consented: true }, OpenKind::Request];
    let open = kinds.map(|kind| Open { name: name(), kind, required: true, fingerprint: [5; 16] });
    let mut events = vec![
        CallEvent::Claimed { answers: answers.map(|answer| (name(), answer)).into(), resumable: true, lease_ms: 6 },
        CallEvent::Heartbeat,
        CallEvent::TakenOver { lease_ms: 7 },
        CallEvent::StepStarted { name: name() },
        CallEvent::StepFinished { name: name(), result: Ok(json()) },
        CallEvent::StepFinished { name: name(), result: Err(StoredError { code: -1, message: "e".into() }) },
        CallEvent::Reopened { name: name(), changed: true },
        CallEvent::Suspended { open: open.into(), requests: json() },
    ];
    events.extend([Method::CallTool, Method::GetPrompt, Method::ReadResource].map(created));
    let outcomes = [Settlement::Accepted(json()), Settlement::Unsupported, Settlement::Invalid("e".into())];
    events.extend(outcomes.map(|outcome| CallEvent::Settled { name: name(), outcome }));
    events.extend([Kept::Result(json()), Kept::Error(json()), Kept::Marker { failed: true }].map(CallEvent::Finished));
    events
}

fn review_events() -> Vec<CallEvent> {
    let (group, text, notes) = ("g".into(), "t".into(), vec!["n".into()]);
    let terms = ReviewTerms { number: 1, group, quorum: 2, text, notes, lasts_ms: 3, opened_unix_ms: 4 };
    let open = Open { name: "n".into(), kind: OpenKind::Review(terms.into()), required: true, fingerprint: [5; 16] };
    let task = TaskHeader { arguments: "{}".into(), ttl_ms: 1, slot: None, created_unix_ms: 3 };
    vec![
        CallEvent::BecameTaskAtReviews(task, vec![open]),
        CallEvent::Voted { review: 1, vote: Vote { user: "u".into(), rejection: Some("r".into()), unix_ms: 2 } },
        CallEvent::Expired { review: 1 },
        CallEvent::Joined { sealed_secret: [1; 16] },
        CallEvent::Answered { name: "n".into(), answer: Answered::PageRefused("r".into()) },
    ]
}

fn owner() -> Option<Owner> {
    Some(Owner { user: "u".into(), client: None, tenant: Some("t".into()) })
}

#[test]
fn every_event_keeps_its_bytes() {
    let changes = [Change::Tools, Change::Prompts, Change::Resources, Change::Resource("u".into())];
    let all = [
        lines(call_events()),
        lines([UrlEvent::Opened { owner: owner(), message: "m".into() }, UrlEvent::Completed("1".into())]),
        lines([
            SessionEvent::Opened { owner: owner(), version: "v".into(), client: "1".into(), capabilities: "2".into() },
            SessionEvent::Subscription { uri: "u".into(), subscribed: true },
            SessionEvent::LogLevel("l".into()),
        ]),
        lines([
            MailEvent::Asked { id: "i".into() },
            MailEvent::Answered { id: "i".into(), response: Ok("1".into()) },
            MailEvent::Cancelled,
        ]),
        lines([SwitchEvent::Set { tool: "t".into(), on: true }]),
        lines([
            Signal::Wake("k".into()),
            Signal::Cancel("k".into()),
            Signal::Subscription { connection: "c".into(), uri: "u".into(), subscribed: true },
        ]),
        lines(changes.map(|change| Signal::Changed { change, audience: Some("a".into()) })),
        lines([
            CallEvent::Doubted { branch: 8, answers: vec![("n".into(), Answered::Declined)] },
            CallEvent::Suspended {
                open: vec![Open { name: "n".into(), kind: OpenKind::Doubt, required: true, fingerprint: [0; 16] }],
                requests: String::new(),
            },
        ]),
        lines([
            MarkEvent::Entered(Entrant { call: [1; 16], sealed_secret: [2; 16], answered_unix_ms: 3 }),
            MarkEvent::Left { call: [1; 16] },
        ]),
        lines([TurnEvent::Taken { stream: [1; 16] }]),
        lines([
            CallEvent::BecameTask(TaskHeader { arguments: "{}".into(), ttl_ms: 1, slot: Some(2), created_unix_ms: 3 }),
            CallEvent::Answered { name: "n".into(), answer: Answered::Declined },
            CallEvent::Cancelled,
            CallEvent::Ended { kept: Kept::Result("{}".into()), knows_outcome: true, is_cancelled: false },
        ]),
        lines([PulseEvent::Beat(Beat {
            progress: Some(Progress { done: 1.0, total: Some(2.0), message: Some("m".into()) }),
            steps: "s".into(),
            changed_unix_ms: 3,
        })]),
        lines([SlotEvent::Taken { call: [1; 16] }]),
        lines(review_events()),
        lines([UrlEvent::Refused("r".into())]),
        lines([DeadlineEvent::Set]),
        lines([RosterEvent::Sheet { id: 1, ttl_ms: 2 }, RosterEvent::Entered(Pointer { address: [1; 16], number: 2 })]),
        lines([GrantEvent::Given(StoredGrant {
            server: "s".into(),
            owner: owner().unwrap(),
            tool: "t".into(),
            question: "q".into(),
            key: "k".into(),
            epoch: Some(1),
            given_unix_ms: 2,
            lasts_ms: 3,
        })]),
    ];
    let all = all.join("\n");
    assert!(all == GOLDEN, "the bytes are now:\n{all}");
}

#[test]
fn a_skippable_event_is_skipped_and_any_other_novelty_is_an_error() {
    let skippable = seal((VERSION, ATTEMPT, Body::<CallEvent>::Skippable { tag: "later".into(), data: vec![1] }));
    assert!(matches!(decode::<CallEvent>(&skippable), Ok((ATTEMPT, None))));
    assert!(matches!(decode::<CallEvent>(&encode(ATTEMPT, &999_u32)), Err(Unreadable::UnknownEvent)));
    assert!(matches!(
        decode::<CallEvent>(&encode(ATTEMPT, &(CallEvent::Heartbeat, "a new field"))),
        Err(Unreadable::UnknownEvent)
    ));
    assert!(matches!(decode::<CallEvent>(&encode(ATTEMPT, &(4_u32, u64::MAX))), Err(Unreadable::UnknownEvent)));
    assert!(matches!(decode::<CallEvent>(&seal((VERSION + 1, ATTEMPT))), Err(Unreadable::Version(2))));
}

#[test]
fn every_note_keeps_its_bytes_and_is_skipped_by_a_reader_of_events() {
    let number = |low_byte: u8| format!("{}\0\0\0\0\0\0\0", char::from(low_byte));
    let text = |letter: &str| number(1) + letter;
    let intervention = Intervention { by: "b".into(), text: "t".into(), unix_ms: 2 };
    let of_intervention = [text("b"), text("t"), number(2)].concat();
    let caller = Caller { scopes: vec!["s".into()], groups: Vec::new(), version: "v".into(), capabilities: "c".into() };
    for (note, tag, data) in [
        (Note::Memo("n".into()), "memo", "n"),
        (Note::MemoSettled("n".into()), "memo-settled", "n"),
        (Note::LeaseGivenUp, "lease-given-up", ""),
        (Note::Epoch(0x0201), "epoch", "\x01\x02\0\0\0\0\0\0\0\0\0\0\0\0\0\0"),
        (Note::OutcomeUnknown, "outcome-unknown", ""),
        (Note::Repeats("w".into()), "repeats", "w"),
        (Note::Adopted, "adopted", ""),
        (Note::Time(0x0201), "time", "\x01\x02\0\0\0\0\0\0"),
        (Note::Reprieved(0x0201), "reprieved", "\x01\x02\0\0\0\0\0\0\0\0\0\0\0\0\0\0"),
        (Note::Shown { question: "q".into(), message: "m".into() }, "shown", &[text("q"), text("m")].concat()),
        (Note::Counted { question: "q".into(), fingerprint: [1; 16] }, "counted", &(text("q") + &"\x01".repeat(16))),
        (Note::Revoked(intervention.clone()), "revoked", &of_intervention),
        (Note::Settled(intervention), "settled", &of_intervention),
        (Note::Extras("{}".into()), "extras", "{}"),
        (Note::Secrets("{}".into()), "secrets", "{}"),
        (Note::Caller(caller), "caller", &[number(1), text("s"), number(0), text("v"), text("c")].concat()),
    ] {
        let note = Entry::Note(note);
        let entry = note.encode(ATTEMPT);
        assert_eq!(entry, seal((VERSION, ATTEMPT, 1_u32, tag, data)));
        assert_eq!(format!("{:?}", Entry::decode(&entry).unwrap()), format!("{:?}", (ATTEMPT, Some(note))));
        assert!(matches!(decode::<CallEvent>(&entry), Ok((ATTEMPT, None))));
    }
}

#[test]
fn grants_keep_their_bytes_and_belong_to_the_answer_before_them() {
    let grants = Grants::of(Some(&crate::principal::Principal::new("u").with_scopes(["s"]).with_groups(["g"])));
    let answered = encode(ATTEMPT, &MailEvent::Answered { id: "i".into(), response: Ok("1".into()) });
    let (entry, cancelled) = (grants.encode(ATTEMPT), encode(ATTEMPT, &MailEvent::Cancelled));
    assert_eq!(entry, seal((VERSION, ATTEMPT, 1_u32, "grants", r#"{"scopes":["s"],"groups":["g"]}"#)));
    assert_eq!(Grants::of_last_answer(&[answered.clone(), entry.clone(), cancelled]), grants);
    assert_eq!(Grants::of_last_answer(&[answered.clone(), entry, answered]), Grants::default());
}

#[test]
fn a_pages_time_to_live_keeps_its_bytes() {
    let ttl = std::time::Duration::from_millis(0x0201);
    let entry = PageTtl(ttl).encode(ATTEMPT);
    assert_eq!(entry, seal((VERSION, ATTEMPT, 1_u32, "ttl", "\x01\x02\0\0\0\0\0\0")));
    assert_eq!(PageTtl::among(&[encode(ATTEMPT, &UrlEvent::Completed("1".into())), entry]).unwrap().0, ttl);
}
