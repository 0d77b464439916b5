//! Who is visiting, and what they may reach of the engine.

use std::time::SystemTime;

use mrtr_engine::{
    Principal, Server,
    oversight::{Call, CallFilter, Inbox, Operator},
};
use mrtr_web::Origin;

use crate::{html::Moment, input::Fields, links::Links, problem::Problem};

#[derive(Clone)]
pub struct Settings {
    pub server: Server,
    pub operators: Option<String>,
    pub links: Links,
    pub origin: Option<Origin>,
    pub sign_out: Option<String>,
}

impl Settings {
    pub fn is_operator(&self, visitor: &Principal) -> bool {
        self.operators.as_deref().is_some_and(|group| visitor.is_in_group(group))
    }
}

/// A request that has passed the service's checks.
pub struct Visit<'a> {
    pub settings: &'a Settings,
    pub visitor: &'a Principal,
    pub fields: Fields,
    pub now: SystemTime,
}

impl Visit<'_> {
    pub fn links(&self) -> &Links {
        &self.settings.links
    }

    pub fn moment(&self, at: SystemTime) -> Moment {
        Moment { at, now: self.now }
    }

    pub fn cursor(&self) -> Option<&str> {
        self.fields.get("cursor")
    }

    /// The value of the field `shown_to`, which every form that changes something has.
    pub fn shown_to(&self) -> String {
        let tenant = self.visitor.tenant().map(|tenant| ("tenant", tenant));
        let mut value = form_urlencoded::Serializer::new(String::new());
        value.append_pair("user", self.visitor.user()).extend_pairs(tenant).finish()
    }

    /// Whether the form's page was shown to this visitor. Another can have signed in since, in another tab. A program
    /// that posts without the field has seen no page.
    pub fn is_as_shown(&self) -> bool {
        self.fields.get("shown_to").is_none_or(|shown_to| shown_to == self.shown_to())
    }

    pub fn inbox(&self) -> Inbox {
        self.settings.server.inbox(self.visitor)
    }

    /// The engine trusts whoever asks it for an operator, so this is the only place that may ask.
    pub fn operator(&self) -> Result<Operator, Problem> {
        if self.settings.is_operator(self.visitor) {
            Ok(self.settings.server.operator(self.visitor))
        } else {
            Err(Problem::not_an_operator())
        }
    }

    pub async fn settle(&self, id: &str) -> Result<Call, Problem> {
        let (operator, note) = (self.operator()?, self.fields.text("note"));
        Ok(match self.fields.flag("undo")? {
            true => operator.settle_and_undo(id, note).await?,
            false => operator.settle(id, note).await?,
        })
    }

    pub fn call_filter(&self) -> Result<CallFilter, Problem> {
        let mut filter = CallFilter::default();
        if let Some(state) = self.fields.get("state") {
            let unknown = |_| Problem::invalid("A call's state is waiting, running, interrupted or done.");
            filter = filter.state(state.parse().map_err(unknown)?);
        }
        if let Some(outcome) = self.fields.get("outcome") {
            filter = filter.outcome(outcome.parse()?);
        }
        if let Some(tool) = self.fields.get("tool") {
            filter = filter.tool(tool);
        }
        if let Some(user) = self.fields.get("user") {
            filter = filter.user(user);
        }
        Ok(filter)
    }
}
