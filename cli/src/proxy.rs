//! `mrtr proxy`: its flags, and its reports on standard error.

use std::{ffi::OsString, fmt, io::Write, path::PathBuf};

use clap::{ArgGroup, Args};
use mrtr_proxy::Proxy;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    filter::Targets,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    prelude::*,
    registry::LookupSpan,
};

use crate::{
    Stop, options,
    terminal::{self, backlog::Backlog},
};

#[derive(Args)]
#[command(group = ArgGroup::new("server").required(true).multiple(true).args(["command", "url", "config"]))]
pub struct Options {
    /// The server's URL
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// An HTTP header for the server, such as 'Authorization: Bearer ${TOKEN}', in which variables are filled in
    #[arg(long, value_name = "NAME: VALUE", conflicts_with = "command")]
    header: Vec<String>,
    /// A TOML file with rules, people, a store and an address
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Which of the file's [upstreams.NAME] to serve, as stdio needs
    #[arg(long, value_name = "NAME", requires = "config", conflicts_with_all = ["command", "url"])]
    upstream: Option<String>,
    /// Ask in the browser, for a host that declines questions without showing them
    #[arg(long)]
    in_browser: bool,
    /// Print what would happen to each tool, check the file's tests, and exit
    #[arg(long)]
    explain: bool,
    /// With --explain: fail on a warning too
    #[arg(long, requires = "explain")]
    strict: bool,
    /// With --explain: print one JSON document
    #[arg(long, requires = "explain")]
    json: bool,
    /// The program that is the server, and its arguments
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub async fn run(options: &Options) -> Result<bool, Stop> {
    let reported = Targets::new().with_default(Level::WARN).with_target("mrtr_proxy", Level::INFO);
    let reports =
        tracing_subscriber::fmt::layer().event_format(Report).with_writer(|| Backlog).log_internal_errors(false);
    tracing_subscriber::registry().with(reported).with(reports).init();

    let mut proxy = Proxy::new().command(&options.command);
    proxy = options.config.iter().fold(proxy, Proxy::config);
    proxy = options.upstream.iter().fold(proxy, Proxy::upstream);
    proxy = options.url.iter().fold(proxy, Proxy::url);
    proxy =
        options::headers(&options.header)?.into_iter().fold(proxy, |proxy, (name, value)| proxy.header(name, value));
    if options.in_browser {
        proxy = proxy.in_browser();
    }
    let done = match options.explain {
        true => proxy.explain().await.and_then(|explanation| {
            match options.json {
                true => terminal::print_json(&explanation.to_json()),
                false => terminal::print(&explanation.to_string()),
            }
            explanation.check(options.strict)
        }),
        false => proxy.serve().await,
    };
    if let Err(error) = &done {
        tracing::error!("{error}");
    }
    Backlog.flush().ok();
    done.map(|()| true).map_err(|_| Stop::Reported)
}

/// A line with no time, since hosts and supervisors add their own.
struct Report;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Report {
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut text = String::new();
        context.format_fields(Writer::new(&mut text), event)?;
        let level = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        writeln!(writer, "{level}{}", terminal::safe(&text))
    }
}
