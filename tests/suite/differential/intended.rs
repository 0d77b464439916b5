//! Where mrtr and rmcp differ on purpose.

use super::Intended;

pub const INTENDED: &[Intended] = &[
    Intended {
        reason: "A handshake that lacks something is told what, and not that it lacks a session.",
        cases: &[
            ("handshake without protocolVersion", "200 -32602", "400"),
            ("handshake with a number for protocolVersion", "200 -32602", "400"),
            ("handshake without capabilities", "200 -32602", "400"),
            ("handshake with a number for capabilities", "200 -32602", "400"),
            ("handshake without clientInfo", "200 -32602", "400"),
            ("handshake with a number for clientInfo", "200 -32602", "400"),
            ("handshake without params", "200 -32602", "400"),
            ("handshake without the client's version", "200 -32602", "400"),
        ],
    },
    Intended {
        reason: "A method that exists and has bad parameters is not an unknown method.",
        cases: &[
            ("2026-07-28: prompt without a name", "200 -32602", "404 -32601"),
            ("2025-11-25: prompt without a name", "200 -32602", "200 -32601"),
            ("2026-07-28: resource without a URI", "200 -32602", "404 -32601"),
            ("2025-11-25: resource without a URI", "200 -32602", "200 -32601"),
            ("2026-07-28: completion for an unknown kind", "200 -32602", "404 -32601"),
            ("2025-11-25: completion for an unknown kind", "200 -32602", "200 -32601"),
            ("2026-07-28: completion without params", "200 -32602", "404 -32601"),
            ("2025-11-25: completion without params", "200 -32602", "200 -32601"),
            ("2025-11-25: unknown log level", "200 -32602", "200 -32601"),
            ("2025-11-25: subscription without a URI", "200 -32602", "200 -32601"),
            ("2026-07-28: listen without a filter", "200 -32602", "404 -32601"),
        ],
    },
    Intended {
        reason: "A fault inside `params` is named as one, with the request's id.",
        cases: &[
            ("both: params []", "400 -32602", "400 -32600"),
            ("both: params 1", "400 -32602", "400 -32600"),
            ("both: a number for _meta", "400 -32602", "400 -32600"),
            ("both: half an emoji", "200 -32602", "400 -32700"),
        ],
    },
    Intended {
        reason: "Of two members with one name a proxy may have acted on the other, so this is refused as a mismatch \
                 is.",
        cases: &[("both: two names", "400 -32602", "200 -32602")],
    },
    Intended {
        reason: "An error has its request's id wherever that can be read, so that the client stops waiting.",
        cases: &[("both: invalid UTF-8", "400 -32700 id=7", "400 -32700 id=null")],
    },
    Intended {
        reason: "Deep nesting is JSON, and is refused for its limit.",
        cases: &[("both: 128 levels", "400 -32600", "400 -32700")],
    },
    Intended {
        reason: "Some programs on Windows write a byte order mark, and RFC 8259 lets a parser ignore it.",
        cases: &[("both: a byte order mark", "200 result", "400 -32700")],
    },
    Intended {
        reason: "The specification has a bad cursor or log level refused.",
        cases: &[
            ("both: cursor 1", "200 -32602", "200 result"),
            ("2026-07-28: loud in _meta", "400 -32602", "200 result"),
        ],
    },
    Intended {
        reason: "Some clients start with an empty cursor.",
        cases: &[(r#"both: cursor """#, "200 result", "200 -32602")],
    },
    Intended {
        reason: "Arguments are taken as models send them: see docs/reference/values.md.",
        cases: &[
            ("both: call with null arguments", "200 isError", "200 -32602"),
            ("both: call with a number as text", "200 result", "200 isError"),
            ("both: call with arguments as JSON text", "200 result", "200 -32602"),
        ],
    },
    Intended {
        reason: "A handshake is where versions are agreed, so a wish for an unknown one gets an offer, and the body \
                 decides.",
        cases: &[
            ("handshake for 2099-01-01 with its header", "200 result", "400"),
            ("handshake for one with its header", "200 result", "400"),
            ("handshake with another version's header", "200 result", "400 -32600"),
        ],
    },
    Intended {
        reason: "Each handshake opens a new session, since a client that starts again may still send its old id.",
        cases: &[
            ("handshake with an unknown session", "200 result", "404"),
            ("2025-11-25: second handshake", "200 result session=true", "200 result session=false"),
        ],
    },
    Intended {
        reason: "A bad version header gets the specification's code for it, by which a client knows a modern server.",
        cases: &[
            ("handshake with an unknown version's header", "400 -32022", "400"),
            ("2025-11-25: the header of 2099-01-01", "400 -32022", "400"),
            ("2026-07-28: a byte over 127 in mcp-protocol-version", "400 -32020", "400"),
        ],
    },
    Intended {
        reason: "2024-11-05 has an HTTP transport of its own, which neither server has.",
        cases: &[
            (
                "2026-07-28: server/discover",
                "200 result supportedVersions=[2025-03-26,2025-06-18,2025-11-25,2026-07-28]",
                "200 result supportedVersions=[2024-11-05,2025-03-26,2025-06-18,2025-11-25,2026-07-28]",
            ),
            (
                "2099-01-01 in _meta and its header",
                "400 -32022 supported=[2025-03-26,2025-06-18,2025-11-25,2026-07-28]",
                "400 -32022 supported=[2024-11-05,2025-03-26,2025-06-18,2025-11-25,2026-07-28]",
            ),
        ],
    },
    Intended {
        reason: "A method that is not served has no rules for its headers.",
        cases: &[("2026-07-28: tasks/get", "404 -32601", "400 -32020")],
    },
    Intended {
        reason: "2026-07-28 says that it requires no header of a notification.",
        cases: &[
            ("2026-07-28: notification", "202", "400 -32020"),
            ("2026-07-28: unknown notification", "202", "400 -32020"),
            ("2026-07-28: stray cancellation", "202", "400 -32020"),
        ],
    },
    Intended {
        reason: "A proxy may have acted on a mirror, so it must be true on any version.",
        cases: &[
            ("2025-11-25: another mcp-method", "400 -32020", "200 result"),
            ("2025-11-25: another mcp-name", "400 -32020", "200 result"),
        ],
    },
    Intended {
        reason: "No part of a Host or an Origin is skipped, and one that is malformed is not an allowed one.",
        cases: &[
            ("Host ''", "403 -32600", "400"),
            ("Host 'localhost:x'", "403 -32600", "200 result"),
            ("Host 'localhost/x'", "403 -32600", "400"),
            ("Host 'other.example@localhost'", "403 -32600", "200 result"),
            ("a second Host", "400 -32600", "200 result"),
            ("Origin 'https://app.example/x'", "403 -32600", "200 result"),
            ("Origin 'https://other.example@app.example'", "403 -32600", "200 result"),
            ("a second Origin", "400 -32600", "200 result"),
        ],
    },
    Intended {
        reason: "A page on a named origin gets CORS.",
        cases: &[("preflight from https://app.example", "200", "405")],
    },
    Intended {
        reason: "People with curl send less than the specification's Accept, and get what they can read.",
        cases: &[
            ("both: Accept '*/*'", "200 result", "406"),
            ("both: Accept 'application/json'", "200 result", "406"),
            ("both: Accept 'text/event-stream'", "200 result", "406"),
            ("2026-07-28: no Accept", "200 result", "406"),
        ],
    },
    Intended { reason: "The Python client takes 202 for a failure.", cases: &[("2025-11-25: DELETE", "200", "202")] },
    Intended {
        reason: "2025-03-26 requires a server to take batches.",
        cases: &[
            ("2025-03-26: batch", "200 result result", "400 -32600"),
            ("2025-03-26: batch of notifications", "202", "400 -32600"),
            ("2025-03-26: batch with an invalid member", "200 -32600 result", "400 -32600"),
            ("2025-03-26: batch with a handshake", "200 -32600", "400 -32600"),
            ("2025-03-26: batch of 257", "413 -32600", "400 -32600"),
        ],
    },
];
