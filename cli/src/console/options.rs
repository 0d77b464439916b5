//! What these commands take on the command line.

use std::time::Duration;

use clap::{Args, Subcommand, ValueHint};

use crate::options::seconds;

#[derive(Subcommand)]
pub enum Command {
    /// List the open reviews that you may vote on, or show one
    Reviews(Reviews),
    /// Show a review, ask, and vote for it
    Approve(Approve),
    /// Vote against a review, even one that you have approved; this is final
    Reject(Reject),
    /// List the stored calls, or show one
    Calls(Calls),
    /// End a call, or ask one that is running to stop
    Revoke(Revoke),
    /// Say what became of a call whose outcome is unknown
    Settle(Settle),
}

impl Command {
    pub fn is_json(&self) -> bool {
        match self {
            Self::Reviews(Reviews { console, .. })
            | Self::Approve(Approve { console, .. })
            | Self::Reject(Reject { console, .. })
            | Self::Calls(Calls { console, .. })
            | Self::Revoke(Revoke { console, .. })
            | Self::Settle(Settle { console, .. }) => console.json,
        }
    }
}

#[derive(Args)]
pub struct Console {
    /// The console's URL, which usually ends in /console; not needed if ID is the URL of a page
    #[arg(long, value_hint = ValueHint::Url)]
    pub url: Option<String>,
    /// An HTTP header, such as 'Authorization: Bearer ${TOKEN}', in which variables are filled in
    #[arg(long, value_name = "NAME: VALUE")]
    pub header: Vec<String>,
    /// How long each wait for the console may take
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub timeout: Duration,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Reviews {
    /// A review's id, or the URL of its page
    pub id: Option<String>,
    #[command(flatten)]
    pub console: Console,
}

#[derive(Args)]
pub struct Approve {
    /// The review's id, or the URL of its page
    pub id: String,
    /// Do not ask before approving
    #[arg(long)]
    pub yes: bool,
    #[command(flatten)]
    pub console: Console,
}

#[derive(Args)]
pub struct Reject {
    /// The review's id, or the URL of its page
    pub id: String,
    /// Why, which the model reads
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    #[command(flatten)]
    pub console: Console,
}

#[derive(Args)]
pub struct Calls {
    /// A call's id, or the URL of its page
    #[arg(conflicts_with_all = ["state", "outcome", "tool", "user"])]
    pub id: Option<String>,
    /// List only the calls in this state
    #[arg(long, ignore_case = true, value_parser = ["waiting", "running", "interrupted", "done"])]
    pub state: Option<String>,
    /// List only the calls with this outcome; `unknown` gives all that await an operator
    #[arg(long, ignore_case = true, value_parser = [
        "unknown", "succeeded", "failed", "refused", "cancelled", "revoked", "abandoned", "settled", "joined",
    ])]
    pub outcome: Option<String>,
    /// List only the calls of this tool
    #[arg(long)]
    pub tool: Option<String>,
    /// List only this user's calls
    #[arg(long)]
    pub user: Option<String>,
    #[command(flatten)]
    pub console: Console,
}

#[derive(Args)]
pub struct Revoke {
    /// The call's id, or the URL of its page
    pub id: String,
    /// Why, which the model reads
    #[arg(long, value_name = "TEXT")]
    pub reason: String,
    #[command(flatten)]
    pub console: Console,
}

#[derive(Args)]
pub struct Settle {
    /// The call's id, or the URL of its page
    pub id: String,
    /// What really happened, which the model reads
    #[arg(long, value_name = "TEXT")]
    pub note: String,
    /// Also have the tool's undos run, for the steps that succeeded
    #[arg(long)]
    pub undo: bool,
    #[command(flatten)]
    pub console: Console,
}
