//! Turns what a handler has returned into the result of its request, with a resource's cache hints.

use rmcp::model::{CacheScope, GetPromptResult, ReadResourceResult};

use crate::{
    content::ResourceContent,
    items::{Endpoint, Returned},
    json::RawMembers,
    log::format::Method,
    reply::{CallResult, Final},
    subject::Subject,
};

pub fn complete_contents(contents: Vec<ResourceContent>, subject: &Subject) -> impl Iterator<Item = ResourceContent> {
    contents.into_iter().map(|content| content.or(&subject.target, subject.terms.item.mime_type()))
}

pub fn to_wire(
    returned: Returned,
    endpoint: &Endpoint,
    subject: &Subject,
    is_first_round: bool,
    is_same_for_all: bool,
) -> Final {
    match returned {
        Returned::Tool(result) => Final::Result(result.into()),
        Returned::Raw(result) if subject.terms.method() == Method::ReadResource => {
            let members = result.members();
            let is_public = is_first_round && is_same_for_all && members.text("cacheScope") == Some(r#""public""#);
            let ttl_ms = members.get("ttlMs").filter(|_| is_first_round).unwrap_or_else(|| 0.into());
            let members =
                members.with("ttlMs", ttl_ms).with("cacheScope", if is_public { "public" } else { "private" });
            Final::Result(members.to_json().into())
        }
        Returned::Raw(result) if result.is_object() => Final::Result(result.into()),
        Returned::Raw(_) => Final::Result(RawMembers::default().to_json().into()),
        Returned::Prompt(messages) => {
            let mut result = GetPromptResult::new(messages.into_iter().map(|message| message.0).collect());
            result.description = subject.terms.item.description().map(Into::into);
            Final::Result(CallResult::success(&result))
        }
        Returned::Resource(contents) => {
            let contents = complete_contents(contents, subject).map(ResourceContent::into_wire);
            let mut result = ReadResourceResult::new(contents.collect());
            // After the first round the contents depend on someone's answer, so they may not be cached.
            let is_public = is_first_round && is_same_for_all && !endpoint.plan.sees_caller;
            result.cache_scope = Some(if is_public { CacheScope::Public } else { CacheScope::Private });
            result.ttl_ms = Some(if is_first_round { endpoint.cache_ms } else { 0 });
            Final::Result(CallResult::success(&result))
        }
    }
}
