//! Questions as authors write them, and what comes of them.

mod answer;
mod confirm;
mod elicit;
mod outcome;
mod question;
mod request;
mod sampling;

pub use self::{
    answer::{AnswerJson, Answerable, Completed, Decode, Root, Roots},
    confirm::{Confirmed, chose_no, chose_yes, confirmation},
    elicit::{Elicit, Source},
    outcome::Outcome,
    question::{Question, QuestionKind},
    request::{InputRequest, InputRequests},
    sampling::{Sampled, Sampling},
};
