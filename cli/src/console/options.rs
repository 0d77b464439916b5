//! What these commands take on the command line.

use std::time::Duration;

use clap::{
    ArgGroup, Args, Subcommand, ValueHint,
    builder::{NonEmptyStringValueParser, PossibleValuesParser},
};
use mrtr::oversight::{CallOutcome, CallState};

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
    /// End a call or all the calls of a filter, or ask those that are running to stop
    Revoke(Revoke),
    /// Say what became of a call whose outcome is unknown
    Settle(Settle),
    /// List the remembered approvals, or revoke one
    Grants(Grants),
    /// List the users and tools that are blocked
    Blocks(Console),
    /// Deny a user's or a tool's calls on every replica
    Block(Block),
    /// Lift a block
    Unblock(Unblock),
}

impl Command {
    pub fn is_json(&self) -> bool {
        match self {
            Self::Reviews(Reviews { console, .. })
            | Self::Approve(Approve { console, .. })
            | Self::Reject(Reject { console, .. })
            | Self::Calls(Calls { console, .. })
            | Self::Revoke(Revoke { console, .. })
            | Self::Grants(Grants { console, .. })
            | Self::Blocks(console)
            | Self::Block(Block { console, .. })
            | Self::Unblock(Unblock { console, .. })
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
    #[arg(conflicts_with_all = ["decided", "own", "search"])]
    pub id: Option<String>,
    /// List the closed reviews of your groups, with what came of their calls
    #[arg(long, conflicts_with = "own")]
    pub decided: bool,
    /// List the reviews of your own calls
    #[arg(long)]
    pub own: bool,
    /// List only those with all these words in their tool, caller, message or arguments
    #[arg(long, value_name = "WORDS")]
    pub search: Option<String>,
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
    /// A comment, which is kept with your vote
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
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
#[group(id = "filter", conflicts_with = "id")]
pub struct Filter {
    /// Only the calls in this state
    #[arg(long, ignore_case = true, value_parser = words(CallState::ALL, CallState::as_str))]
    state: Option<String>,
    /// Only the calls of this tool
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    tool: Option<String>,
    /// Only this user's calls
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    user: Option<String>,
    /// Only the calls of this tenant's users
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    tenant: Option<String>,
    /// Only the calls that have used this remembered approval
    #[arg(long, value_name = "ID", allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
    grant: Option<String>,
}

impl Filter {
    pub fn fields(&self) -> Vec<(&str, &str)> {
        let Self { state, tool, user, tenant, grant } = self;
        let all = [("state", state), ("tool", tool), ("user", user), ("tenant", tenant), ("grant", grant)];
        all.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))).collect()
    }
}

#[derive(Args)]
pub struct Calls {
    /// The id of a call, or of its task or review, or the URL of a page of it
    #[arg(conflicts_with = "outcome")]
    pub id: Option<String>,
    #[command(flatten)]
    pub filter: Filter,
    /// Only the calls with this outcome; `unknown` gives all that await an operator
    #[arg(long, ignore_case = true, value_parser = words(CallOutcome::ALL, CallOutcome::as_str))]
    pub outcome: Option<String>,
    #[command(flatten)]
    pub console: Console,
}

#[derive(Args)]
pub struct Revoke {
    /// The call's id, or the URL of its page; without one, every waiting or running call of the filter is revoked
    #[arg(required_unless_present = "filter")]
    pub id: Option<String>,
    #[command(flatten)]
    pub filter: Filter,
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

#[derive(Args)]
pub struct Grants {
    /// List only this user's
    #[arg(long, conflicts_with = "revoke")]
    pub user: Option<String>,
    /// Revoke the one with this id, so that its user is asked again
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    pub revoke: Option<String>,
    #[command(flatten)]
    pub console: Console,
}

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true))]
pub struct Block {
    /// The user to block
    #[arg(long, group = "target")]
    pub user: Option<String>,
    /// The tool to block
    #[arg(long, group = "target")]
    pub tool: Option<String>,
    /// Block only in this tenant; otherwise in your own or, if you have none, in all
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub tenant: Option<String>,
    /// Why, which the model reads
    #[arg(long, value_name = "TEXT")]
    pub reason: String,
    #[command(flatten)]
    pub console: Console,
}

#[derive(Args)]
pub struct Unblock {
    /// The block's id, which `mrtr blocks` lists
    pub id: String,
    #[command(flatten)]
    pub console: Console,
}

fn words<T: Copy>(all: &[T], word: fn(T) -> &'static str) -> PossibleValuesParser {
    PossibleValuesParser::new(all.iter().copied().map(word))
}
