//! Questions as authors write them, and what comes of them.

mod answer;
mod arguments;
mod choices;
mod confirm;
mod confirmation;
mod confirmed;
mod doubt;
mod elicit;
mod headline;
mod outcome;
mod question;
mod request;
mod reviewers;
mod sampling;

pub use self::{
    answer::{AnswerJson, Answerable, Completed, Decode, Root, Roots},
    arguments::{with_arguments, without_arguments},
    confirmation::{Confirmation, Remembering, chose_no, chose_yes},
    confirmed::Confirmed,
    doubt::{DOUBT, doubt, doubt_name},
    elicit::{Elicit, Source},
    headline::with_headline,
    outcome::Outcome,
    question::{Question, QuestionKind},
    request::{InputRequest, InputRequests},
    reviewers::{Reviewers, THE_CALLER, votes_for},
    sampling::{Sampled, Sampling},
};
