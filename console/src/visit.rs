//! Who is visiting, and what they may reach of the engine.

use std::time::SystemTime;

use mrtr_engine::{
    Principal, Server,
    oversight::{
        Approval, Block, BlockTarget, Call, CallFilter, Count, Inbox, Operator, Page, Review, ReviewError, ReviewFilter,
    },
    quote,
};
use mrtr_web::Origin;

use crate::{
    html::{Moment, Text},
    input::{CALL_FILTERS, Fields},
    links::Links,
    problem::Problem,
};

#[derive(Clone)]
pub struct Settings {
    pub server: Server,
    /// Those that a proxy has beside it.
    pub others: Vec<Server>,
    pub operators: Option<String>,
    pub links: Links,
    /// The prefix with which requests arrive, if the console has been told.
    pub mount: Option<Links>,
    pub origin: Option<Origin>,
    pub sign_out: Option<String>,
    pub is_for_one_person: bool,
}

impl Settings {
    pub fn is_operator(&self, visitor: &Principal) -> bool {
        self.operator(visitor).is_some()
    }

    /// The engine trusts whoever asks it for an operator, so this is the only place that may ask.
    pub fn operator(&self, visitor: &Principal) -> Option<Operator> {
        self.operators
            .as_deref()
            .filter(|group| visitor.is_in_group(group))
            .map(|_| self.server.operator_with(&self.others, visitor))
    }

    pub fn name(&self) -> String {
        Vec::from_iter([&self.server].into_iter().chain(&self.others).map(Server::name)).join(", ")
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
        self.settings.server.inbox_with(&self.settings.others, self.visitor)
    }

    pub fn operator(&self) -> Result<Operator, Problem> {
        self.settings.operator(self.visitor).ok_or_else(Problem::not_an_operator)
    }

    /// Whether the visitor has tenants to choose among.
    pub fn has_every_tenant(&self) -> bool {
        self.visitor.tenant().is_none() && !self.settings.is_for_one_person
    }

    /// A user's name, as it starts a sentence.
    pub fn name<'a>(&self, user: &'a str) -> Text<'a> {
        Text::name(match self.settings.is_for_one_person {
            true if self.visitor.is_person(user) => "You",
            true => "Your agent",
            false => user,
        })
    }

    /// A page of the reviews that the fields ask for. The first has the number of all, unless that would take a search
    /// through every page.
    pub async fn reviews(&self) -> Result<(Page<Review>, Option<Count>), Problem> {
        let filter = match &*self.fields.text("state").to_lowercase() {
            "" | "open" => ReviewFilter::default(),
            "decided" => ReviewFilter::default().decided(),
            "own" => ReviewFilter::default().own(),
            _ => return Err(Problem::invalid("The reviews' state is open, decided or own.")),
        };
        let (inbox, filter) = (self.inbox(), filter.search(self.fields.text("search")));
        let page = inbox.find(&filter, self.cursor()).await?;
        let total = match (self.cursor(), page.next(), self.fields.get("search")) {
            (None, None, _) => Some(page.count()),
            (None, Some(_), None) => Some(inbox.count(&filter).await?),
            _ => None,
        };
        Ok((page, total))
    }

    pub async fn approve(&self, id: &str) -> Result<Result<Review, ReviewError>, Problem> {
        let approval = Approval::default().reason(self.fields.text("reason"));
        let approval = self.fields.number("approvals_seen")?.into_iter().fold(approval, Approval::approvals_seen);
        let approval = if self.fields.flag("remember")? { approval.remembering() } else { approval };
        Ok(self.inbox().approve_with(id, approval).await)
    }

    pub async fn block(&self) -> Result<Block, Problem> {
        let operator = self.operator()?;
        let target = match (self.fields.get("user"), self.fields.get("tool")) {
            (Some(user), None) => BlockTarget::user(user),
            (None, Some(tool)) => BlockTarget::tool(tool),
            _ => return Err(Problem::invalid("A block is of a user or of a tool, so name one of the two.")),
        };
        let target = self.fields.get("tenant").into_iter().fold(target, BlockTarget::in_tenant);
        Ok(operator.block(target, self.fields.text("reason")).await?)
    }

    /// A filter that is misspelt or empty is refused, since to pass over it would revoke more than was meant.
    pub async fn revoke_all(&self) -> Result<usize, Problem> {
        let operator = self.operator()?;
        let filters: Vec<_> =
            self.fields.all().filter(|(name, _)| !["reason", "shown_to", "token"].contains(name)).collect();
        let fault = match filters.iter().find(|(name, value)| !CALL_FILTERS.contains(name) || value.trim().is_empty()) {
            Some((name, _)) if CALL_FILTERS.contains(name) => format!("The filter {} is empty", quote(name)),
            Some((name, _)) => format!("There is no filter {}", quote(name)),
            None if filters.is_empty() => "Name a state, a tool, a user or a tenant".into(),
            None => return Ok(operator.revoke_all(&self.call_filter()?, self.fields.text("reason")).await?),
        };
        Err(Problem::invalid(format!("{fault}. Nothing was revoked.")))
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
        let named = |name| self.fields.get(name).map(str::trim).into_iter();
        filter = named("tool").fold(filter, CallFilter::tool);
        filter = named("user").fold(filter, CallFilter::user);
        filter = named("tenant").fold(filter, CallFilter::tenant);
        Ok(named("grant").fold(filter, CallFilter::grant))
    }
}
