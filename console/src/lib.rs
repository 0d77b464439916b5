//! Web pages and a JSON API, where reviewers vote and operators see to calls.
//!
//! Depend on the `mrtr` crate, whose feature `console` re-exports [`Console`].
//!
//! | Against | The console |
//! |---|---|
//! | Another site that posts | Refuses a POST whose `Sec-Fetch-Site` is not `same-origin` or `none`, or whose `Origin` is foreign or `null`. A request with neither header is taken to come from a program, and passes. No GET or HEAD votes, revokes, settles or runs anything |
//! | Scripts, frames and caches | Sends a Content-Security-Policy that allows only its own style sheet and forms, `X-Frame-Options`, `nosniff` and `no-store` |
//! | Markup in a call's text | Escapes all of it, and isolates its direction |
//! | Hidden text | Shows invisible and direction characters as coloured marks, which typed text cannot imitate. More than 2 blank lines or 40 spaces become a mark that counts them. The API writes such characters as escapes |
//! | Text that reads as something else | Numbers a long argument's lines, so that a wrapped comment is not taken for a clause, and keeps right-to-left words from moving what is between them |
//! | Text hidden at the end of long arguments | Never cuts or collapses arguments, and puts the buttons after them. Arguments with tens of thousands of parts are shown whole as JSON, so that the page still opens |
//! | A page that outlives its session | Refuses a form whose page was shown under another name. One that comes with no session is kept through the next sign-in. Either leads back to its page, which has what was typed and says that it did not count |
//! | A page that is older than another's vote | Asks again if the approval would now be the deciding one, and keeps the comment |
//! | A slip of the hand | Never approves on Enter in the reason's field, and takes a double tap as one. If a reason is refused, the form keeps what was typed |
//!
//! # The API's objects
//!
//! | Object | Fields |
//! |---|---|
//! | Review | `id`, `state`, `server`, `call`, the call's `call_state`, `outcome` and `waiting_for`, `tool`, `user`, `client`, `tenant`, `message` (the question, then any note), `question` (the same without what repeats the arguments), `note`, `arguments`, `whole` (`false` once only the history is left), `groups`, `group` (the name of the first), `quorum` (of all together), `approved_by`, `votes`, `replaced_by`, `opened_at`, `expires_at` |
//! | Group | `name`, `quorum`, `approvals` (those that count for it, whereas `approved_by` has everyone who approved) |
//! | Vote | `user`, `approved`, `reason`, `at`. Someone who approved and then rejected has two |
//! | Call | `id`, `server`, `tool`, `user`, `client`, `tenant`, `arguments`, `rule`, `state`, `waiting_for`, `outcome`, `failure`, `task`, `in_doubt`, `revoked`, `created_at` |
//! | Question | `name`, `kind` (`confirmation`, `form`, `url`, `review`, `doubt`, `request`, `sleep` or `event`), `message`, which can be `null` |
//! | Step | `name`, `state` (`started`, `succeeded`, `failed` or `undone`) |
//! | History | `text`, the same as a `headline` and someone's `words`, and `at` |
//! | Grant | `id`, `server`, `tool`, `question`, `key`, `user`, `client`, `tenant`, `given_at`, `expires_at` |
//! | Block | `id`, `user` or `tool`, `tenant`, `reason`, `by`, `created_at` |
//!
//! A review's state is `open`, `approved`, `rejected`, `expired`, `replaced` or `withdrawn`. A first page of reviews has
//! `total`, if that is known, and one of calls has `awaiting`: how many await an operator. Times are RFC 3339, in UTC.
//!
//! | Status | When |
//! |---|---|
//! | 400, 405, 413 | The input is invalid, the method is wrong, or the body is over 256 KiB |
//! | 401 | The request has no principal |
//! | 403 | The visitor is not a reviewer of this review, votes on their own call, or is not an operator; or the POST is from another origin |
//! | 404 | The id or the path is unknown |
//! | 409 | The review is closed, the visitor approves a second time or against `approvals_seen`, or the call is in another state |
//! | 503 | The store has failed. The cause is only traced |

mod api;
mod html;
mod input;
mod json;
mod links;
mod pages;
mod problem;
mod response;
mod route;
mod service;
mod sign_in;
mod visit;

pub use self::service::Console;
#[doc(hidden)]
pub use self::{input::LARGEST_BODY, sign_in::SignIn};
