//! The options of `list`, `call` and `check`, and the parsers of values that all subcommands share.

use std::time::Duration;

use clap::{ArgGroup, Args};
use http::{HeaderName, HeaderValue};
use mrtr::ProtocolVersion;
use mrtr_web::Url;

use crate::Stop;

pub type Pair = (String, String);

#[derive(Args)]
#[command(group = ArgGroup::new("server").required(true).args(["stdio", "url"]))]
pub struct Target {
    /// A shell command that starts the server
    #[arg(long, value_name = "COMMAND")]
    pub stdio: Option<String>,
    /// The server's URL; repeat it for replicas, which requests go to in turn
    #[arg(long, value_parser = mrtr_proxy::url_flag)]
    pub url: Vec<Url>,
    /// An HTTP header, such as 'Authorization: Bearer ${TOKEN}', in which variables are filled in
    #[arg(long, value_name = "NAME: VALUE", conflicts_with = "stdio")]
    pub header: Vec<String>,
    /// How long the server may go without a reply or progress
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub timeout: Duration,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    /// Show every message on standard error
    #[arg(long)]
    pub trace: bool,
}

#[derive(Args)]
pub struct List {
    /// Speak this version, and do not negotiate
    #[arg(long, value_name = "VERSION")]
    pub protocol: Option<ProtocolVersion>,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Args)]
pub struct Invocation {
    /// The tool's name
    pub tool: String,
    /// Its arguments, which take their types from its schema; NAME:=JSON gives an exact value
    #[arg(value_name = "NAME=VALUE", value_parser = pair)]
    pub arguments: Vec<Pair>,
    /// Fill in this field in any form that has it, and accept
    #[arg(long, value_name = "FIELD=VALUE", value_parser = pair)]
    pub set: Vec<Pair>,
}

#[derive(Args)]
pub struct Call {
    #[command(flatten)]
    pub invocation: Invocation,
    /// Accept a form that needs nothing more, such as one with no fields, and agree to open a URL
    #[arg(long, alias = "yes")]
    pub accept: bool,
    /// Decline every question that --set and --accept do not answer
    #[arg(long)]
    pub decline: bool,
    /// Speak this version, and do not negotiate
    #[arg(long, value_name = "VERSION")]
    pub protocol: Option<ProtocolVersion>,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub invocation: Invocation,
    /// Another value for an argument, with which the approval is also sent; it may be acted on
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    pub other: Vec<Pair>,
    /// A shell command that prints how many times the effect has happened
    #[arg(long, value_name = "COMMAND")]
    pub count: Option<String>,
    /// A shell command to run before each case
    #[arg(long, value_name = "COMMAND")]
    pub reset: Option<String>,
    /// Do not refuse this question, counted from 1, since the call is meant to go on without it
    #[arg(long, value_name = "NUMBER", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    pub optional: Vec<usize>,
    /// Fail if a case is unknown, as when the tool never asks
    #[arg(long)]
    pub strict: bool,
    /// Do not ask before running the tool
    #[arg(long)]
    pub yes: bool,
    #[command(flatten)]
    pub target: Target,
}

fn pair(text: &str) -> Result<Pair, &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().into(), value.into()))
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().trim_end_matches('s').parse().ok().filter(|seconds| (0.001..1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("write a number of seconds above 0")
}

/// Parses the values of `--header`. This is not a clap parser, since clap's errors repeat the value, which may be a
/// token.
pub fn headers(texts: &[String]) -> Result<Vec<(HeaderName, HeaderValue)>, Stop> {
    texts.iter().map(|text| mrtr_proxy::header_flag(text).map_err(Stop::Usage)).collect()
}
