//! What a [`Context`] gets from its server.

use std::{any::Any, sync::Arc};

use futures::future::BoxFuture;

use super::{Offer, Replica, Target, results::complete_contents};
use crate::{
    content::ResourceContent,
    context::{Context, Host},
    error::{Failure, Result},
    fleet::hub::Hub,
    items::Returned,
    log::format::Method,
    protocol::Capability,
    request::Request,
    runner::Round,
};

impl Host for Replica {
    fn states(&self) -> Box<dyn Iterator<Item = &(dyn Any + Send + Sync)> + '_> {
        Box::new(self.states.iter().chain(self.lifecycle.states()).map(|state| &**state))
    }

    fn supports(&self, request: &Request, capability: Capability) -> bool {
        let about = |key| request.client()[key].as_str().unwrap_or_default();
        let mut ignored = self.ignored_capabilities.iter().filter(|(ignored, _)| *ignored == capability);
        request.answerable
            && capability.is_in(request.declared(), request.version)
            && !ignored.any(|(_, applies)| applies(about("name"), about("version")))
    }

    fn hub(&self) -> &Hub {
        &self.env.hub
    }

    fn is_shutting_down(&self) -> bool {
        self.env.admission.closing().is_cancelled()
    }

    fn has_tasks(&self) -> bool {
        Replica::has_tasks(self)
    }

    fn read_resource<'a>(
        self: Arc<Self>,
        reader: &'a Context,
        uri: &'a str,
    ) -> BoxFuture<'a, Result<Vec<ResourceContent>>> {
        Box::pin(async move {
            let offer = Offer { replica: &self, request: &reader.request };
            let target = Target { method: Method::ReadResource, name: uri.into(), arguments: Default::default() };
            let (endpoint, subject) = offer.find(target, None, None).map_err(Failure::into_error)?;
            endpoint.arguments.check(&subject.terms.item, &subject.arguments).map_err(Failure::into_error)?;
            // A completion has no round, so its read gets one that is never stored.
            let unstored = |_| Arc::new(Round::unstored(offer.code(endpoint.clone(), subject.clone(), false), false));
            let round = reader.round().cloned().unwrap_or_else(unstored);
            let (endpoint, subject) = (&endpoint, &subject);
            let code = |context| async move { endpoint.plan.run(&endpoint.handler, &context, subject).await };
            match reader.read_in(round, subject.terms.clone(), uri, code).await? {
                Returned::Resource(contents) => Ok(complete_contents(contents, subject).collect()),
                _ => unreachable!("a resource returns contents"),
            }
        })
    }
}
