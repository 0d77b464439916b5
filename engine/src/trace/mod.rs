//! The client's trace, which MCP carries in a request's `_meta` in the formats of W3C Trace Context.
//!
//! A round's parent comes from the request that starts it, which for a task can be a poll. An invalid `traceparent` is
//! ignored, and an invalid `tracestate` is dropped alone. `baggage` and HTTP headers are not read.

#[cfg(feature = "opentelemetry-0_33")]
mod otel;
mod parent;

use std::sync::Arc;

use serde_json::Value;
use tracing::Span;

use self::parent::Parent;
use crate::json::Lazy;

/// The `_meta` of a request that seems to name a parent span. It stays text until a span wants it.
#[derive(Clone)]
pub struct TraceContext(Arc<Lazy>);

impl TraceContext {
    /// Only searches the text, so that a request without a trace pays for no parsing.
    pub fn in_meta(meta: &Lazy) -> Option<Self> {
        meta.text().contains("\"traceparent\"").then(|| Self(Arc::new(Lazy::new(meta.text()))))
    }

    /// Puts a span under the client's. It must not have been entered, since that fixes its parent.
    pub fn adopt(&self, span: &Span) {
        if span.is_disabled() {
            return;
        }
        let Some(parent) = self.member("traceparent").and_then(Parent::parse) else { return };
        #[cfg(feature = "opentelemetry-0_33")]
        otel::set_parent(span, &parent, self.member("tracestate"));
        span.record("trace_id", format_args!("{:032x}", parent.trace_id));
        span.record("parent_id", format_args!("{:016x}", parent.span_id));
    }

    fn member(&self, key: &str) -> Option<&str> {
        self.0.get().get(key).and_then(Value::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What has been parsed shows in `Debug`.
    fn is_unparsed(meta: &Lazy) -> bool {
        format!("{meta:?}") == format!("{:?}", Lazy::new(meta.text()))
    }

    #[test]
    fn nothing_is_parsed_without_the_key_or_for_a_disabled_span() {
        let untraced = Lazy::new(r#"{"progressToken": 1}"#);
        assert!(TraceContext::in_meta(&untraced).is_none() && is_unparsed(&untraced));

        let traced = Lazy::new(r#"{"traceparent": "00"}"#);
        let context = TraceContext::in_meta(&traced).unwrap();
        context.adopt(&Span::none());
        assert!(is_unparsed(&traced) && is_unparsed(&context.0));
        assert_eq!(context.member("traceparent"), Some("00"));
        assert!(!is_unparsed(&context.0));
    }
}
