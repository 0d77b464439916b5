//! Tools, prompts and resources: as authors describe them, and as a server holds them.

mod completion;
mod endpoint;
mod headers;
mod output;
mod prompt;
mod resource;
mod returned;
mod template;
mod tool;
mod tool_output;
mod undo;

pub use self::{
    completion::Completion,
    endpoint::{Draft, Endpoint},
    headers::{Annotations, HeaderArgument},
    prompt::{IntoMessages, Prompt},
    resource::{IntoResourceContents, Resource},
    returned::Returned,
    tool::Tool,
    tool_output::{IntoToolOutput, Json, ToolOutput},
    undo::Undo,
};

/// The builder methods that tools, prompts and resources share.
macro_rules! common_methods {
    () => {
        /// Sets the name that people see.
        pub fn title(self, title: impl Into<String>) -> Self {
            Self(self.0.list("title", title.into()))
        }

        /// Says what it is for, to the model and to people.
        pub fn description(self, description: impl Into<String>) -> Self {
            Self(self.0.list("description", description.into()))
        }

        /// Adds an icon.
        pub fn icon(self, icon: crate::content::Icon) -> Self {
            Self(self.0.icon(icon))
        }

        /// Adds an entry to its `_meta`, which clients see.
        pub fn meta(self, key: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
            Self(self.0.list_under("_meta", key.into(), value))
        }

        /// Adds a resolver of its own, which overrides the server's for the same type. If it asks,
        /// `name` is the question's name. `build()` fails if nothing uses it.
        pub fn resolver<P, H>(mut self, name: impl Into<String>, resolver: H) -> Self
        where
            H: crate::handler::Handler<P>,
            H::Output: crate::handler::ResolverOutput,
            P: crate::handler::Extractors,
        {
            self.0.resolvers.push(crate::handler::Resolver::new(name.into(), resolver).into());
            self
        }

        /// Binds handles to this revision. Change it when new code must not resume old calls.
        ///
        /// A tool can be registered in several revisions, oldest first. New calls get the last, and those that have
        /// begun get their own.
        pub fn revision(mut self, revision: impl Into<String>) -> Self {
            self.0.revision = Some(revision.into());
            self
        }
    };
}
use common_methods;
