//! A notice in Slack's markup, in which names stay text.

use mrtr_engine::{is_invisible, oversight::Notice};

/// Longer names are cut, so that none pushes the link out of sight.
const LONGEST_NAME: usize = 100;

pub fn text(notice: &Notice, page: &str) -> String {
    let (user, tool) = (name(notice.caller().user()), name(notice.tool()));
    let (server, group) = (name(notice.server()), name(notice.group()));
    let tenant = notice.caller().tenant().map(|tenant| format!(" of {}", name(tenant))).unwrap_or_default();
    let approvals = match notice.quorum() {
        1 => "1 approval".into(),
        quorum => format!("{quorum} approvals"),
    };
    // A bar would end the link's address.
    let page = escape(page).replace('|', "%7C");
    format!(
        "{user}{tenant} asks to run {tool} on {server}. It needs {approvals} from {group}. <{page}|Open the review>"
    )
}

/// These three are all that Slack has escapes for. They keep out `<!channel>`, `<@user>` and `<url|label>`.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Sets a name as inline code, which is the only way to keep Slack from reading `*`, `_`, `~` and `:emoji:`.
///
/// Slack also finds addresses and mentions in bare text, and a webhook cannot rely on switching that off. So the
/// character that would make one is put in brackets, as in `example[.]com`.
fn name(name: &str) -> String {
    let (mut shown, mut follows_word) = (String::new(), false);
    for (at, c) in name.char_indices().take(LONGEST_NAME) {
        let rest = &name[at + c.len_utf8()..];
        let is_active = match c {
            // Host names may be written with any of these dots.
            '.' | '。' | '．' | '｡' => rest.starts_with(|next: char| next != ' '),
            ':' => rest.starts_with('/'),
            '@' | '#' => !follows_word,
            _ => false,
        };
        // A backtick or a line break would end the code.
        let is_escaped = matches!(c, '`' | '\n' | '\t') || is_invisible(c);
        match (is_active, is_escaped) {
            (true, _) => shown.extend(['[', c, ']']),
            (_, true) => shown.extend(c.escape_unicode()),
            _ => shown.push(c),
        }
        follows_word = c.is_ascii_alphanumeric();
    }
    if name.chars().nth(LONGEST_NAME).is_some() {
        shown.push('…');
    }
    // Two backticks with nothing between them could pair with those of the next name.
    if shown.trim().is_empty() { "(no name)".into() } else { format!("`{}`", escape(&shown)) }
}
