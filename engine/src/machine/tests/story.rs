//! Plays a table against the machine. A row is what comes, and what follows from it.
//!
//! What comes can start with a time that passes first, as in `+15s` or `+2d`. What follows is what has happened, the
//! decision, and in brackets the letters of the call's labels if they have changed.

use serde_json::json;

use crate::{
    ending::Ran,
    limits::Limits,
    log::{
        Address, RoundId,
        format::{
            Attempt, CallOutcome, Caller, End, Happened, Header, Identity, Kept, Method, Note, Open, OpenKind, Owner,
            ReviewTerms, TaskHeader,
        },
    },
    machine::{card::Keeping, *},
    principal::Principal,
    replay::Suspension,
    subject::Terms,
};

const LEASE_MS: u64 = 15_000;
const TTL_MS: u64 = 15 * 60 * 1000;
const HOUR_MS: u64 = 60 * 60 * 1000;

pub struct Story {
    pub call: CallRecord,
    pub now_ms: u64,
    code: Terms,
    attempts: Attempt,
    /// The attempts that have run a round, of which the last is the runner.
    runners: Vec<Attempt>,
    /// The round that the client has a handle for.
    handle: RoundId,
    labels: String,
}

impl Story {
    /// A call of ada's in its first round.
    pub fn new() -> Self {
        let principal = Some(Owner { user: "ada".into(), client: None, tenant: None });
        let (id, seed, arguments, revision, created_unix_ms) = Default::default();
        let (server, method, name) = ("s".into(), Method::CallTool, "t".into());
        let header = Header { id, seed, created_unix_ms, server, principal, method, name, revision, arguments };
        let identity = Some(Identity { digest: [0; 16], sealed_secret: None });
        let (address, arguments) = (Address([0; 16]), "{}".into());
        let new = NewCall { address, header, arguments, created_us: 0, ttl_ms: TTL_MS, identity };
        let call = CallRecord::new(new, 1, Some(1));
        let (code, labels) = (Terms::of_stored(&call.summary), String::new());
        Self { call, now_ms: 0, code, attempts: 1, runners: vec![1], handle: RoundId::default(), labels }
    }

    pub fn resumable(mut self) -> Self {
        self.code.resumable = true;
        self
    }

    #[track_caller]
    pub fn play(mut self, table: &[(&str, &str)]) -> Self {
        let played: Vec<_> = table.iter().map(|(comes, _)| (*comes, self.row(comes))).collect();
        let played: Vec<_> = played.iter().map(|(comes, follows)| (*comes, follows.as_str())).collect();
        assert!(played == table, "it went:\n{}", played.iter().map(|row| format!("{row:?},\n")).collect::<String>());
        self
    }

    pub fn keeping(&self) -> Keeping {
        Labels::new("s").keeping(&self.call, self.now_ms, Retention { history_ms: 7 * 24 * HOUR_MS, history_calls: 1 })
    }

    fn row(&mut self, mut comes: &str) -> String {
        if let Some((time, rest)) = comes.strip_prefix('+').and_then(|rest| rest.split_once(' ')) {
            let (count, unit) = time.split_at(time.len() - 1);
            let unit = [("s", 1000), ("m", 60_000), ("h", HOUR_MS), ("d", 24 * HOUR_MS)].iter().find(|it| it.0 == unit);
            (self.now_ms, comes) = (self.now_ms + count.parse::<u64>().unwrap() * unit.unwrap().1, rest);
        }
        if let Some(rest) = comes.strip_prefix("a failover, then ") {
            (self.call.read_in, comes) = (self.call.read_in.map(|epoch| epoch + 1), rest);
        }
        let mut follows = self.come(comes);
        let letter = |(label, _): &(std::sync::Arc<str>, u64)| label.trim_start_matches("0:")[..1].to_owned();
        let labels: String = self.keeping().labels.iter().map(letter).collect();
        if labels != self.labels {
            follows += &format!(" [{labels}]");
        }
        self.labels = labels;
        follows
    }

    fn come(&mut self, comes: &str) -> String {
        let (person, runner) =
            (Principal::new(comes.split(' ').next().unwrap()).with_groups(["g"]), self.runners[self.runners.len() - 1]);
        let own = |word: &str| {
            let action = json!({"action": "accept", "content": {"confirm": word}});
            let open = self.call.log.iter().flat_map(|log| log.open());
            let responses = open.map(|question| (question.name.clone(), Response::Result(action.clone()))).collect();
            Visit { round: Some(self.handle), responses, ..Visit::default() }
        };
        let visit = match comes {
            "yes" | "no" => own(comes),
            "cancel" => Visit { cancels: true, ..Visit::default() },
            _ => Visit::default(),
        };
        let (questions, task) = questions_of(comes);
        let outcome = match comes.rsplit(' ').next() {
            Some("succeeds" | "unheard") => CallOutcome::Succeeded,
            Some("fails") => CallOutcome::Failed,
            _ => CallOutcome::Unknown,
        };
        let end = End {
            kept: Kept::Marker { failed: false },
            outcome,
            is_cancelled: false,
            is_returned: false,
            account: Default::default(),
        };
        let ended = |is_delivered| Input::Round(&[], News::Ended { end: &end, is_delivered });
        let ballot = Ballot { rejects: comes.ends_with("rejects"), ..Ballot::default() };
        let (input, attempt) = match comes {
            "yes" | "no" | "poll" | "cancel" => (Input::Visit(&visit), None),
            "time" | "time, with the code" => (Input::Time, None),
            "revoke" => (Input::Revoke { by: "ops", reason: "r" }, None),
            "settle" => (Input::Settle { by: "ops", note: "n", undoes: false }, None),
            "its legacy client leaves" => (Input::Abandon(self.handle), None),
            "its result is fetched" => (Input::Delivered(true), None),
            "it is crowded out" => (Input::Forget, None),
            _ if comes.ends_with(" approves") || comes.ends_with(" rejects") => {
                let review = self.call.log.as_ref().unwrap().reviews().all().last().unwrap().terms.number;
                (Input::Vote { review, voter: &person, ballot: &ballot }, None)
            }
            "it beats" => (Input::Round(&[], News::Alive { activity: None, also: None, asking: None }), Some(runner)),
            "it is halted" => (Input::Round(&[], News::Halted), Some(runner)),
            "it succeeds" | "it fails" | "it cannot tell" => (ended(true), Some(runner)),
            "it succeeds unheard" => (ended(false), Some(runner)),
            "the earlier runner succeeds" => (ended(true), Some(self.runners[self.runners.len() - 2])),
            _ => {
                assert!(comes.starts_with("it asks") || comes.starts_with("it becomes"), "{comes}");
                let news = News::Suspended { questions: &questions, ran: &Ran::Nothing, task: task.as_ref() };
                (Input::Round(&[], news), Some(runner))
            }
        };
        self.give(input, attempt, comes != "time")
    }

    /// Does as the driver does, in a store that takes every write.
    fn give(&mut self, input: Input<'_>, runner: Option<Attempt>, has_code: bool) -> String {
        let (limits, mut story) = (Limits::default(), Vec::new());
        loop {
            self.attempts += 1;
            let attempt = runner.unwrap_or(self.attempts);
            let with = Abilities {
                attempt,
                limits: &limits,
                lease_ms: LEASE_MS,
                code: Some(&self.code).filter(|_| has_code),
                no_room: None,
                is_proxy: false,
                rule: None,
                runs_here: false,
                client_is_legacy: false,
                client_can_confirm: true,
                has_seen_identical_calls: false,
                identical_tasks_seen: 0,
                may_have_landed_in: None,
            };
            let mut decision = next(&self.call, self.now_ms, input, with);
            if decision.writes() {
                story.extend(self.call.apply(&mut decision, attempt, self.now_ms).unwrap().1.iter().map(name_of));
            }
            if self.call.summary.state.stage == crate::log::format::Stage::Waiting {
                self.handle = self.call.summary.state.round;
            }
            match decision.then {
                Then::Again => continue,
                Then::Run => self.runners.push(attempt),
                _ => {}
            }
            let then = format!("{:?}", decision.then);
            let then = if let Then::Lost(_) = decision.then { &then } else { then.split('(').next().unwrap() };
            return format!("{} → {then}", story.join(", ")).trim().into();
        }
    }
}

fn name_of(happened: &Happened) -> String {
    match happened {
        Happened::Interrupted { is_final: true } => "Interrupted for good".into(),
        other => format!("{other:?}").split(' ').next().unwrap().into(),
    }
}

/// What a round suspends at. A review needs two votes, and lasts for an hour.
fn questions_of(comes: &str) -> (Suspension, Option<NewTask>) {
    let (groups, text, notes) = (vec![("g".into(), 2)], "t".into(), Vec::new());
    let terms = ReviewTerms {
        number: 1,
        groups,
        text,
        notes,
        open_ms: HOUR_MS,
        lasts_ms: HOUR_MS,
        opened_unix_ms: 0,
        offer: None,
    };
    let kind = match comes {
        "it asks" => Some(OpenKind::Confirmation),
        _ => comes.ends_with("at a review").then(|| OpenKind::Review(terms.into())),
    };
    let open = kind.map(|kind| Open { name: "q".into(), kind, required: true, fingerprint: [1; 16] });
    let task = comes.starts_with("it becomes").then(|| {
        let (scopes, groups, version, capabilities) = Default::default();
        let caller =
            comes.contains("unattended").then_some(Note::Caller(Caller { scopes, groups, version, capabilities }));
        let header = TaskHeader { arguments: "{}".into(), ttl_ms: 24 * HOUR_MS, slot: None, created_unix_ms: 0 };
        NewTask { header, notes: caller.into_iter().map(Into::into).collect(), sealed_secret: None }
    });
    (Suspension { open: open.into_iter().collect(), ..Suspension::default() }, task)
}
