//! A span's identity as W3C `traceparent` text, which is empty when nothing is traced.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

pub(super) const HEADER: &str = "traceparent";

/// From this call on, the span's trace is fixed, and it can take no other parent.
pub(crate) fn of(span: &Span) -> String {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
    headers.remove(HEADER).unwrap_or_default()
}

/// Malformed text is ignored, as the standard asks.
pub(super) fn parse(text: &str) -> Option<Context> {
    if text.is_empty() {
        return None;
    }
    let headers = HashMap::from([(HEADER.to_owned(), text.to_owned())]);
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
    context.has_active_span().then_some(context)
}

pub(super) fn adopt(span: &Span, parent: Option<Context>) {
    if let Some(parent) = parent {
        // This fails only if the subscriber exports no spans.
        let _ = span.set_parent(parent);
    }
}
