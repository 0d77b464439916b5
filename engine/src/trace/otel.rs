//! Makes the client's span the parent that OpenTelemetry exports.

use opentelemetry::{
    Context,
    trace::{SpanContext, TraceContextExt, TraceFlags, TraceState},
};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::Parent;

/// The most that W3C Trace Context allows in `tracestate`.
const MOST_MEMBERS: usize = 32;

pub fn set_parent(span: &Span, parent: &Parent, state: Option<&str>) {
    // An invalid `tracestate` is dropped, and must not cost the span its parent.
    let state = state.and_then(parse_state).unwrap_or_default();
    let (flags, is_remote) = (TraceFlags::new(parent.flags), true);
    let remote = SpanContext::new(parent.trace_id.into(), parent.span_id.into(), flags, is_remote, state);
    // This fails where no layer exports the span, and then nothing needs its parent.
    span.set_parent(Context::new().with_remote_span_context(remote)).ok();
}

/// The state goes on into the headers of the tool's own requests, so it is held to printable ASCII and to its size.
fn parse_state(text: &str) -> Option<TraceState> {
    let members = text.split(',').map(|member| member.trim_matches([' ', '\t'])).filter(|member| !member.is_empty());
    let is_printable = |member: &str| member.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    let pairs = members.take(MOST_MEMBERS + 1).map(|member| member.split_once('=').filter(|_| is_printable(member)));
    let pairs = pairs.collect::<Option<Vec<_>>>().filter(|pairs| pairs.len() <= MOST_MEMBERS)?;
    TraceState::from_key_value(pairs).ok()
}
