//! A notice as a sentence in a chat's markup, in which names stay text.

use mrtr_engine::{
    is_invisible,
    oversight::{Notice, ReviewState},
};

/// Longer names are cut, so that none pushes the link out of sight. Escapes make some longer, and with all its names a
/// message must stay within Discord's 2,000 characters.
const LONGEST_NAME: usize = 100;
const LONGEST_SHOWN: usize = 160;
const MOST_VOTERS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Markup {
    /// Slack's, which has escapes for `&`, `<` and `>`.
    Slack,
    /// Any that has inline code between backticks, and no escapes inside that.
    Backticks,
    Plain,
}

pub fn sentence(notice: &Notice, markup: Markup) -> String {
    let name = |text: &str| name(text, markup);
    let (user, tool) = (name(notice.caller().user()), name(notice.tool()));
    let (server, group) = (name(notice.server()), name(notice.group()));
    let tenant = notice.caller().tenant().map(|tenant| format!(" of {}", name(tenant))).unwrap_or_default();
    let (named, others) = notice.decided_by().split_at(notice.decided_by().len().min(MOST_VOTERS));
    let others = (!others.is_empty()).then(|| format!("{} more", others.len()));
    let voters = Vec::from_iter(named.iter().map(|voter| name(voter)).chain(others)).join(" and ");
    let request = format!("the request by {user}{tenant} to run {tool} on {server}");
    match (notice.state(), notice.quorum()) {
        (ReviewState::Open, quorum) => {
            let approvals = if quorum == 1 { "1 approval".into() } else { format!("{quorum} approvals") };
            format!("{user}{tenant} asks to run {tool} on {server}. It needs {approvals} from {group}.")
        }
        (ReviewState::Expired, _) => format!("Time has run out for {request}."),
        (decision, _) => format!("{voters} {decision} {request}."),
    }
}

/// These three are all that Slack has escapes for. They keep out `<!channel>`, `<@user>` and `<url|label>`.
pub fn escape_for_slack(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Sets a name as inline code, which is the only way to keep a chat from reading `*`, `_`, `~` and `:emoji:`.
///
/// Chats also find addresses and mentions in bare text, and a webhook cannot rely on switching that off. So the
/// character that would make one is put in brackets, as in `example[.]com`.
fn name(name: &str, markup: Markup) -> String {
    let (mut shown, mut follows_word) = (String::new(), false);
    for (count, (at, c)) in name.char_indices().enumerate() {
        if count == LONGEST_NAME || shown.encode_utf16().count() >= LONGEST_SHOWN {
            shown.push('…');
            break;
        }
        let rest = &name[at + c.len_utf8()..];
        let is_active = match c {
            // Host names may be written with any of these dots.
            '.' | '。' | '．' | '｡' => rest.starts_with(|next: char| next != ' '),
            ':' => rest.starts_with('/'),
            '@' | '#' => !follows_word,
            _ => false,
        };
        // A backtick or a line break would end the code. `<` starts a mention, and `{{` a date in Teams.
        let is_escaped = match c {
            '`' | '\n' | '\t' => true,
            '<' => markup != Markup::Slack,
            '{' | '"' => markup == Markup::Plain,
            _ => is_invisible(c),
        };
        match (is_active, is_escaped) {
            (true, _) => shown.extend(['[', c, ']']),
            (_, true) => shown.extend(c.escape_unicode()),
            _ => shown.push(c),
        }
        follows_word = c.is_ascii_alphanumeric();
    }
    match markup {
        // Two backticks with nothing between them could pair with those of the next name.
        _ if shown.trim().is_empty() => "(no name)".into(),
        Markup::Slack => format!("`{}`", escape_for_slack(&shown)),
        Markup::Backticks => format!("`{shown}`"),
        Markup::Plain => format!("\"{shown}\""),
    }
}
