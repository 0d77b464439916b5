//! Golden bytes. If one of these changes, stored logs no longer open: add a variant instead.

use std::fmt::Debug;

use super::*;

const GOLDEN: &str = include_str!("golden.txt");
const ATTEMPT: Attempt = 0x0102_0304_0506_0708;

/// A line of hexadecimal for each event, which must also decode to itself.
fn lines<E: Encode + Decode<()> + Debug>(events: impl IntoIterator<Item = E>) -> String {
    let mut text = String::new();
    for event in events {
        let entry = encode(ATTEMPT, &event);
        assert_eq!(format!("{:?}", decode::<E>(&entry).unwrap()), format!("{:?}", (ATTEMPT, Some(event))));
        text += &hexadecimal(&entry);
    }
    text
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).chain(["\n".into()]).collect()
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
    let outcomes = [FinalOutcome::Accepted(json()), FinalOutcome::Unsupported, FinalOutcome::Invalid("e".into())];
    events.extend(outcomes.map(|outcome| CallEvent::MadeFinal { name: name(), outcome }));
    events.extend(
        [Kept::Result(json()), Kept::Error(json()), Kept::Marker { failed: true }].map(CallEvent::Format1Finished),
    );
    events
}

fn review_events() -> Vec<CallEvent> {
    let terms = (1, "g".into(), 2, "t".into(), vec!["n".into()], 3, 4);
    let open =
        Open { name: "n".into(), kind: OpenKind::Format1Review(terms.into()), required: true, fingerprint: [5; 16] };
    let task = TaskHeader { arguments: "{}".into(), ttl_ms: 1, slot: None, created_unix_ms: 3 };
    vec![
        CallEvent::BecameTaskAtReviews(task, vec![open]),
        CallEvent::Format1Voted { review: 1, vote: ("u".into(), Some("r".into()), 2) },
        CallEvent::Expired { review: 1 },
        CallEvent::Joined { sealed_secret: [1; 16] },
        CallEvent::Answered { name: "n".into(), answer: Answered::PageRefused("r".into()) },
    ]
}

fn endings() -> Vec<CallEvent> {
    use CallOutcome::*;
    let account = Account { denial: Some("d".into()), error: Some("e".into()), digest: Some([1; 32]) };
    let end =
        End { kept: Kept::Marker { failed: true }, outcome: Unknown, is_cancelled: true, is_returned: false, account };
    let outcomes = [Succeeded, Failed, Refused, Cancelled, Revoked, Settled, Joined, Unknown, Abandoned, Denied];
    let events = [CallEvent::Ended(end), CallEvent::Interrupted { is_final: true }, CallEvent::Format1Sealed(Some(1))];
    events.into_iter().chain(outcomes.map(CallEvent::EndedLate)).collect()
}

fn steps_reviews_and_waits() -> Vec<CallEvent> {
    let (name, error) = (|| "n".to_owned(), || StoredError { code: -1, message: "e".into() });
    let (groups, text, notes) = (vec![("g".into(), 2)], "t".into(), vec!["n".into()]);
    let terms = ReviewTerms {
        number: 1,
        groups,
        text,
        notes,
        open_ms: 3,
        lasts_ms: 4,
        opened_unix_ms: 5,
        offer: Some(("k".into(), 6)),
    };
    let open = Open { name: name(), kind: OpenKind::Review(terms.into()), required: true, fingerprint: [5; 16] };
    let wait = |kind| Wait { name: name(), kind, lasts_ms: Some(1), since_ms: 2 };
    let mut events = vec![
        CallEvent::Suspended { open: vec![open], requests: String::new() },
        CallEvent::Voted {
            review: 1,
            vote: Vote {
                user: "u".into(),
                groups: vec![2],
                rejects: false,
                reason: "r".into(),
                remembers: true,
                unix_ms: 3,
            },
        },
        CallEvent::Waits([WaitKind::Sleep, WaitKind::Event, WaitKind::Question].map(wait).into()),
        CallEvent::WaitOver { name: name() },
        CallEvent::Delivered { event: [1; 8], value: "{}".into() },
    ];
    let faults = [StepFault::Retryable, StepFault::OutcomeUnknown, StepFault::ValueLost];
    events.extend(faults.map(|fault| CallEvent::StepFaulted { name: name(), fault, error: error() }));
    let finished = UndoEvent::Finished { step: name(), error: Some("e".into()) };
    events.extend([UndoEvent::Asked, UndoEvent::Started, finished, UndoEvent::GivenUp].map(CallEvent::Undo));
    let open = vec![Open { name: name(), kind: OpenKind::Request, required: false, fingerprint: [5; 16] }];
    events.push(CallEvent::AskedInPlace { open, requests: "{}".into() });
    events
}

fn happenings() -> Vec<Happened> {
    use Fate::*;
    let (question, step, text, by) = (|| "q".to_owned(), || "s".to_owned(), || "t".to_owned(), || "b".to_owned());
    let fates = [Accepted, Consented, Declined, Refused, Cancelled, TimedOut, Failed];
    let mut all = vec![
        Happened::Asked { question: question(), text: text() },
        Happened::AwaitedPage { question: question() },
        Happened::Expired { question: question() },
        Happened::Remembered { question: question(), text: text(), grant: [1; 16] },
        Happened::Reopened { question: question(), changed: true },
        Happened::RoundStarted,
        Happened::StepStarted { step: step() },
        Happened::StepFinished { step: step(), succeeded: Some(true) },
        Happened::Paused,
        Happened::Interrupted { is_final: true },
        Happened::CameBack,
        Happened::TakenOver,
        Happened::Warned,
        Happened::Adopted,
        Happened::InDoubt,
        Happened::BecameTask,
        Happened::ReviewOpened { number: 1, question: question(), groups: vec![("g".into(), 2)], text: text() },
        Happened::Voted { review: 1, user: by(), rejects: true, reason: text() },
        Happened::ReviewExpired { review: 1 },
        Happened::Cancelled,
        Happened::Revoked { by: by(), reason: text() },
        Happened::Settled { by: by(), note: text() },
        Happened::Ended(CallOutcome::Unknown),
        Happened::EndedLate(CallOutcome::Succeeded),
        Happened::Waited { name: step(), kind: WaitKind::Event },
        Happened::WaitOver { name: step() },
        Happened::EventDelivered,
        Happened::UndosAsked,
        Happened::UndoFinished { step: step(), error: Some(text()) },
        Happened::UndosGivenUp,
        Happened::Denied { reason: text() },
        Happened::Failed { error: text() },
        Happened::Cut { count: 1, digest: [2; 16] },
    ];
    all.extend(fates.map(|fate| Happened::Answered { question: question(), fate }));
    all
}

/// A line for a card with every part, and one for each other stage.
fn cards() -> String {
    use ReviewState::*;
    let progress = Some(Progress { done: 1.0, total: Some(2.0), message: Some("m".into()) });
    let review = |state| ReviewSummary {
        number: 1,
        state,
        groups: vec![("g".into(), 2, 3)],
        opened_ms: 4,
        closes_ms: 5,
        changed_ms: 6,
        replaced_by: Some(7),
    };
    let outbox = |receiver| Outbox { receiver, from: 1, until: 2, at_ms: 3, failures: 4 };
    let task = TaskSummary {
        created_ms: 1,
        is_ready: true,
        is_stopping: false,
        caller: Some([2; 8]),
        questions: vec!["q".into()],
        is_at_doubt: true,
        awaits_pages: false,
        waits_for: Some("w".into()),
        has_waited: true,
        reviews: [Open, Approved, Rejected, Expired, Replaced, Withdrawn].map(review).into(),
        has_live_reviews: true,
        reply_at: 6,
        activity: Activity { progress, steps: "s".into(), changed_ms: 7 },
    };
    let state = LogSummary {
        stage: Stage::Running,
        round: crate::log::RoundId { number: 1, branch: Some(2) },
        written_in: Some(3),
        due_ms: Some(4),
        is_revoked: true,
        operators_words: Some("w".into()),
        may_have_run: false,
        can_be_continued: true,
        has_personal_answers: false,
        is_asking: true,
        log_bytes: 5,
        task: Some(task.into()),
        undos: Some(
            UndoSummary { is_owed: true, is_asked: false, is_running: false, is_delayed: true, report: "r".into() }
                .into(),
        ),
    };
    let whole = Summary {
        server: [1; 8],
        method: Method::CallTool,
        name: "n".into(),
        revision: Some("r".into()),
        owner: owner(),
        arguments: "{}".into(),
        created_us: 2,
        updated_ms: 3,
        expires_ms: 4,
        ttl_ms: 5,
        lease: Some(Lease { until_ms: 6, renewed_in: Some(7) }),
        undo_at_ms: 8,
        identity: Some(Identity { digest: [8; 16], sealed_secret: Some([9; 16]) }),
        is_delivered: true,
        is_large: false,
        is_forgotten: true,
        rule: Some("r".into()),
        outboxes: [ReceiverId::Sink(1), ReceiverId::Notifier(2)].map(outbox).into(),
        history: History((1..).zip(happenings()).collect()),
        state,
    };
    let at = |stage| Summary {
        history: History::default(),
        state: LogSummary { stage, ..Default::default() },
        ..whole.clone()
    };
    let others = [Stage::Waiting, Stage::Interrupted, Stage::Done(CallOutcome::Failed)].map(at);
    let line = |summary: &Summary| {
        let card = summary.encode();
        assert_eq!(format!("{:?}", Summary::decode(&card).unwrap()), format!("{summary:?}"));
        hexadecimal(&card)
    };
    [&whole].into_iter().chain(&others).map(line).collect()
}

fn blocks_and_outgoing() -> String {
    let (by, reason) = (|| "b".to_owned(), || "r".to_owned());
    let set = |target| {
        BlockEvent::Set(StoredBlock {
            id: [1; 16],
            target,
            tenant: Some("t".into()),
            by: by(),
            reason: reason(),
            unix_ms: 2,
        })
    };
    let notice = StoredNotice {
        server: "s".into(),
        review: reason(),
        tool: "t".into(),
        caller: owner().unwrap(),
        group: "g".into(),
        quorum: 1,
        opened_ms: 2,
        expires_ms: 3,
        state: ReviewState::Approved,
        since_ms: 4,
        by: vec![by()],
    };
    lines([set(Blocked::User("u".into())), set(Blocked::Tool("t".into())), BlockEvent::Lifted([1; 16])])
        + &lines([Outgoing::Record("{}".into()), Outgoing::Notice(notice.into())])
}

fn owner() -> Option<Owner> {
    Some(Owner { user: "u".into(), client: None, tenant: Some("t".into()) })
}

#[test]
fn every_event_and_card_keeps_its_bytes() {
    let changes = [Change::Tools, Change::Prompts, Change::Resources, Change::Resource("u".into())];
    let all = [
        lines(call_events()),
        lines([UrlEvent::Opened { owner: owner(), message: "m".into() }, UrlEvent::Completed("1".into())]),
        lines([SwitchEvent::Set { tool: "t".into(), on: true }]),
        lines([
            Signal::Wake("k".into()),
            Signal::Cancel("k".into()),
            Signal::Subscription { connection: "c".into(), uri: "u".into(), subscribed: true },
            Signal::Relayed { key: "k".into(), method: "m".into(), params: "{}".into() },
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
            CallEvent::BecameTask(TaskHeader { arguments: "{}".into(), ttl_ms: 1, slot: Some(2), created_unix_ms: 3 }),
            CallEvent::Answered { name: "n".into(), answer: Answered::Declined },
            CallEvent::Cancelled,
            CallEvent::Format1Ended { kept: Kept::Result("{}".into()), knows_outcome: true, is_cancelled: false },
        ]),
        lines(review_events()),
        lines([UrlEvent::Refused("r".into())]),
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
        lines(endings()),
        lines(steps_reviews_and_waits()),
        cards(),
        blocks_and_outgoing(),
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
        (Note::MemoMadeFinal("n".into()), "memo-settled", "n"),
        (Note::LeaseGivenUp, "lease-given-up", ""),
        (Note::Epoch(0x0201), "epoch", "\x01\x02\0\0\0\0\0\0\0\0\0\0\0\0\0\0"),
        (Note::Resumable, "resumable", ""),
        (Note::Warning("w".into()), "repeats", "w"),
        (Note::Adopted, "adopted", ""),
        (Note::Allowed, "allowed", ""),
        (Note::Outgoing(Outgoing::Record("r".into())), "outgoing", &["\0\0\0\0".into(), text("r")].concat()),
        (Note::Shown { question: "q".into(), message: "m".into() }, "shown", &[text("q"), text("m")].concat()),
        (Note::Counted { question: "q".into(), fingerprint: [1; 16] }, "counted", &(text("q") + &"\x01".repeat(16))),
        (Note::Revoked(intervention.clone()), "revoked", &of_intervention),
        (Note::Settled(intervention), "settled", &of_intervention),
        (Note::Extras("{}".into()), "extras", "{}"),
        (Note::Secrets("{}".into()), "secrets", "{}"),
        (Note::Wording { question: "q".into(), message: "m".into() }, "wording", &[text("q"), text("m")].concat()),
        (Note::Undoable("s".into()), "undoable", "s"),
        (Note::Arguments("a".into(), Some("e".into())), "arguments", &[text("a"), "\x01".into(), text("e")].concat()),
        (Note::Caller(caller), "caller", &[number(1), text("s"), number(0), text("v"), text("c")].concat()),
    ] {
        let note = Entry::Note(note);
        let entry = note.encode(ATTEMPT);
        assert_eq!(entry, seal((VERSION, ATTEMPT, 1_u32, tag, data)));
        assert_eq!(format!("{:?}", Entry::decode(&entry).unwrap()), format!("{:?}", (ATTEMPT, Some(note))));
        assert!(matches!(decode::<CallEvent>(&entry), Ok((ATTEMPT, None))));
    }
}
