//! The engine's values as JSON. Programs depend on these names, so they are spelled out here.

use std::time::SystemTime;

use mrtr_engine::{
    Principal,
    oversight::{
        Block, Call, CallDetails, CallOutcome, Grant, Happening, OpenQuestion, Page, Review, ReviewGroup, StepSummary,
        Vote,
    },
};
use serde_json::{Value, json};

pub fn page<T>(name: &str, page: &Page<T>, shape: impl Fn(&T) -> Value) -> Value {
    let mut shape = json!({name: list(page.items(), shape), "next": page.next()});
    if page.is_partial() {
        shape["partial"] = true.into();
    }
    shape
}

pub fn list<T>(items: &[T], shape: impl Fn(&T) -> Value) -> Value {
    items.iter().map(shape).collect()
}

pub fn review(review: &Review) -> Value {
    let approvers: Vec<_> = review.votes().iter().filter(|vote| vote.is_approval()).map(Vote::user).collect();
    json!({
        "id": review.id(),
        "state": review.state().as_str(),
        "server": review.call().server(),
        "call": review.call_id(),
        "call_state": review.call().state().as_str(),
        "outcome": review.call().outcome().map(CallOutcome::as_str),
        "waiting_for": review.call().waiting_for(),
        "tool": review.tool(),
        "user": review.caller().user(),
        "client": review.caller().client(),
        "tenant": review.caller().tenant(),
        "message": review.message(),
        "question": review.question_without_arguments(),
        "note": review.note(),
        "arguments": review.arguments(),
        "whole": review.is_whole(),
        "group": review.group(),
        "quorum": review.quorum(),
        "groups": list(review.groups(), group),
        "approved_by": approvers,
        "votes": list(review.votes(), vote),
        "replaced_by": review.replaced_by(),
        "opened_at": time(review.opened_at()),
        "expires_at": time(review.expires_at()),
    })
}

fn group(group: &ReviewGroup) -> Value {
    json!({"name": group.name(), "quorum": group.quorum(), "approvals": group.approvals()})
}

fn vote(vote: &Vote) -> Value {
    json!({"user": vote.user(), "approved": vote.is_approval(), "reason": vote.reason(), "at": time(vote.at())})
}

pub fn call(call: &Call) -> Value {
    json!({
        "id": call.id(),
        "server": call.server(),
        "tool": call.tool(),
        "user": call.caller().map(Principal::user),
        "client": call.caller().and_then(Principal::client),
        "tenant": call.caller().and_then(Principal::tenant),
        "arguments": call.arguments(),
        "state": call.state().as_str(),
        "outcome": call.outcome().map(|outcome| outcome.as_str()),
        "waiting_for": call.waiting_for(),
        "failure": call.failure(),
        "rule": call.rule(),
        "task": call.is_task(),
        "in_doubt": call.is_in_doubt(),
        "revoked": call.is_revoked(),
        "created_at": time(call.created_at()),
    })
}

pub fn call_details(details: &CallDetails) -> Value {
    let mut shape = call(details.call());
    shape["arguments"] = details.arguments().cloned().into();
    shape["progress"] = details.progress().into();
    shape["questions"] = list(details.questions(), question);
    shape["steps"] = list(details.steps(), step);
    shape["can_be_undone"] = details.can_be_undone().into();
    shape["reviews"] = list(details.reviews(), review);
    shape["history"] = list(details.history(), happening);
    shape
}

fn question(question: &OpenQuestion) -> Value {
    json!({"name": question.name(), "kind": question.kind().as_str(), "message": question.message()})
}

fn step(step: &StepSummary) -> Value {
    json!({"name": step.name(), "state": step.state().as_str()})
}

fn happening(happening: &Happening) -> Value {
    json!({
        "text": happening.text(),
        "headline": happening.headline(),
        "words": happening.words(),
        "at": happening.at().and_then(time),
    })
}

pub fn block(block: &Block) -> Value {
    json!({
        "id": block.id(),
        "user": block.user(),
        "tool": block.tool(),
        "tenant": block.tenant(),
        "reason": block.reason(),
        "by": block.by(),
        "created_at": time(block.created_at()),
    })
}

pub fn grant(grant: &Grant) -> Value {
    json!({
        "id": grant.id(),
        "server": grant.server(),
        "tool": grant.tool(),
        "question": grant.question(),
        "key": grant.key(),
        "user": grant.principal().user(),
        "client": grant.principal().client(),
        "tenant": grant.principal().tenant(),
        "given_at": time(grant.given_at()),
        "expires_at": time(grant.expires_at()),
    })
}

/// RFC 3339 in UTC, which has no way to write a year after 9999.
fn time(time: SystemTime) -> Option<String> {
    jiff::Timestamp::try_from(time).ok().map(|time| format!("{time:.0}"))
}
