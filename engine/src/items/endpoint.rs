//! From what an author described to something that a server can serve.

use std::{fmt, sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{HeaderArgument, Returned, completion::Completer, headers::Annotations, output, template::Template};
use crate::{
    content::Icon,
    error::BuildError,
    handler::{Arguments, Function, Need, Plan, Provisions, Reading, Resolver},
    item::{Item, ItemKind},
    json::RawJson,
    quote::quote_briefly,
    schema::plain_input,
    secrets::Secrets,
    subject::{StepNames, Tasking, Terms},
    timing::{self, Timing},
};

pub struct Draft {
    pub item: Item,
    /// The item's entry in a list, as it was written. Only a raw item has one.
    pub definition: Option<RawJson>,
    pub handler: Function<Returned>,
    pub resolvers: Vec<Arc<Resolver>>,
    pub undos: Vec<(StepNames, Function<()>)>,
    pub completers: Vec<(String, Completer)>,
    pub input_schema: Option<Value>,
    pub secret_names: Vec<String>,
    pub scopes: Vec<String>,
    pub revision: Option<String>,
    pub resumable: bool,
    pub notices_repeats: Option<bool>,
    pub keeps_result: bool,
    pub ttl: Option<Duration>,
    pub tasking: Tasking,
    pub is_unattended: bool,
    pub switched: bool,
    pub cache_ms: u64,
}

pub struct Endpoint {
    pub terms: Arc<Terms>,
    /// Its entry in a list.
    pub listing: RawJson,
    pub handler: Function<Returned>,
    pub plan: Plan,
    /// In the order of those in its terms.
    pub undos: Vec<Function<()>>,
    pub arguments: Arguments,
    pub template: Option<Template>,
    pub completers: Vec<(String, Completer)>,
    /// Whether it is off until the fleet's switch turns it on.
    pub switched: bool,
    pub cache_ms: u64,
    /// The arguments that clients mirror into HTTP headers, which the transport must check.
    pub header_arguments: Vec<HeaderArgument>,
    /// A caller needs all of these. Each is a scope-token, so it can stand in a challenge unescaped.
    pub scopes: Vec<String>,
}

impl Endpoint {
    /// Whether its handler, one of its resolvers or a guard could ask anything.
    pub fn can_ask(&self) -> bool {
        let may_ask = |resolver: &Resolver| {
            resolver.asks.is_some()
                && (resolver.named_tools.is_empty() || resolver.named_tools.contains(&self.terms.item.name))
        };
        self.handler.needs.iter().any(|need| matches!(need, Need::Context))
            || self.plan.nodes.iter().any(|node| may_ask(&node.resolver))
    }
}

impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.item.fmt(f)
    }
}

impl Draft {
    pub fn new(kind: ItemKind, name: String, handler: Function<Returned>) -> Self {
        Self {
            item: Item { kind, listing: json!({"name": name}), name, is_proxied: false },
            definition: None,
            handler,
            resolvers: Vec::new(),
            undos: Vec::new(),
            completers: Vec::new(),
            input_schema: None,
            secret_names: Vec::new(),
            scopes: Vec::new(),
            revision: None,
            resumable: false,
            notices_repeats: None,
            keeps_result: true,
            ttl: None,
            tasking: Tasking::No,
            is_unattended: false,
            switched: false,
            cache_ms: 0,
        }
    }

    pub fn list(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.item.listing[key] = value.into();
        self.relist(key)
    }

    pub fn list_under(mut self, group: &str, key: String, value: impl Into<Value>) -> Self {
        if !self.item.listing[group].is_object() {
            self.item.listing[group] = json!({});
        }
        self.item.listing[group][key] = value.into();
        self.relist(group)
    }

    fn relist(mut self, key: &str) -> Self {
        self.definition = self.definition.map(|definition| definition.with(key, self.item.listing[key].clone()));
        self
    }

    pub fn icon(self, icon: Icon) -> Self {
        let mut icons = self.item.listing["icons"].as_array().cloned().unwrap_or_default();
        icons.push(icon.0);
        self.list("icons", icons)
    }

    pub fn compile(self, server: &Provisions, timing: &Timing) -> Result<Endpoint, BuildError> {
        let subject = self.item.to_string();
        self.try_compile(server, timing).map_err(|why| BuildError(format!("{subject}: {why}")))
    }

    fn try_compile(self, server: &Provisions, timing: &Timing) -> Result<Endpoint, String> {
        let Self { mut item, mut handler, .. } = self;
        let is_tool = item.kind == ItemKind::Tool;
        if item.name.is_empty() {
            return Err("its name is empty".into());
        }
        self.scopes.iter().try_for_each(|scope| check_scope(scope))?;
        self.ttl.into_iter().try_for_each(|ttl| timing::check("ttl", ttl))?;
        let (plan, wanted) = Plan::new(server, &self.resolvers, &handler.needs, is_tool)?;
        let mut types: Vec<_> = handler
            .needs
            .iter()
            .filter_map(|need| if let Need::Arguments(own) = need { Some(own.clone()) } else { None })
            .collect();
        if types.len() > 1 {
            return Err("it takes `Args` twice; put all its arguments in one struct".into());
        }
        let template = (item.kind == ItemKind::ResourceTemplate).then(|| Template::parse(&item.name)).transpose()?;
        let variables = template.as_ref().map_or(&[][..], |template| &template.variables);
        let implied =
            || json!({"properties": variables.iter().map(|name| (name.clone(), json!({}))).collect::<Value>()});
        let is_derived = self.input_schema.is_none();
        let schema = self.input_schema.or_else(|| types.first().map(|own| (own.schema)())).unwrap_or_else(implied);
        for (_, other) in &wanted {
            if !types.iter().any(|known| known.of.id == other.of.id) {
                types.push(other.clone());
            }
        }
        let reading = match self.definition {
            Some(_) => Reading::Raw,
            None if is_tool => server.tool_reading(),
            None => Reading::Text,
        };
        let arguments = Arguments::new(schema, types, reading)?;
        if let Some((name, lack)) = wanted.iter().find_map(|(name, other)| Some((name, arguments.lack_for(other)?))) {
            return Err(format!("the resolver `{name}` wants {lack}, which this lacks"));
        }
        check_undos(&self.undos, server, &arguments)?;
        let (undone_steps, undos) = self.undos.into_iter().unzip();
        let schema = &arguments.schema;
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let is_known = |name: &String| schema["properties"].get(name).is_some() || variables.contains(name);
        if let Some((name, _)) = self.completers.iter().find(|(name, _)| !is_known(name)) {
            return Err(format!("it completes `{name}`, which is not one of its arguments"));
        }
        match item.kind {
            _ if self.definition.is_some() => {}
            ItemKind::Tool => {
                match item.listing.get("outputSchema") {
                    Some(schema @ Value::Object(_)) => handler = output::checked(handler, &item, schema),
                    Some(_) => return Err("its output schema must be a JSON object".into()),
                    None => {}
                }
                item.listing["inputSchema"] = if is_derived { plain_input(schema) } else { schema.clone() };
                item.listing["inputSchema"]["type"] = "object".into();
                warn_of_name(&item);
            }
            ItemKind::Prompt => {
                let describe = |(name, property): (&String, &Value)| {
                    let is_required = required.iter().any(|field| field == name);
                    json!({"name": name, "description": property["description"], "required": is_required})
                };
                item.listing["arguments"] =
                    schema["properties"].as_object().into_iter().flatten().map(describe).collect();
            }
            ItemKind::Resource | ItemKind::ResourceTemplate => {
                if let Some(name) = required.iter().find(|name| !variables.iter().any(|variable| *name == variable)) {
                    return Err(format!("its `Args` require {name}, which is not a variable of its URI"));
                }
            }
        }
        let annotations = Annotations::of(&item.listing["inputSchema"]);
        for fault in &annotations.faults {
            tracing::warn!("clients on HTTP will drop {item} from their lists: {fault}");
        }
        let Self { revision, resumable, keeps_result, tasking, .. } = self;
        let is_task = tasking != Tasking::No;
        // A tool that is no task, takes no context and has no resolver that asks has nothing to store.
        let notices_repeats = is_tool
            && (plan.sees_caller || is_task)
            && self.notices_repeats.unwrap_or(resumable || is_task || !server.ignores_repeats);
        Ok(Endpoint {
            listing: self.definition.clone().unwrap_or_else(|| item.listed()),
            header_arguments: annotations.arguments,
            scopes: self.scopes,
            terms: Arc::new(Terms {
                item,
                revision,
                is_raw: self.definition.is_some(),
                resumable,
                notices_repeats,
                keeps_result,
                ttl: self.ttl.unwrap_or(timing.ttl),
                tasking,
                task_ttl: self.ttl.unwrap_or(timing.task_ttl),
                is_unattended: self.is_unattended,
                review_ttl: server.has_reviews.then_some(timing.review_ttl),
                reserved_names: plan.question_names(),
                secrets: Secrets::new(self.secret_names, schema),
                undos: undone_steps,
            }),
            handler,
            plan,
            undos,
            arguments,
            template,
            completers: self.completers,
            switched: self.switched,
            cache_ms: self.cache_ms,
        })
    }
}

/// The specification only advises these rules, but hosts and model APIs refuse a tool, or a whole list, over them.
fn warn_of_name(tool: &Item) {
    const LONGEST: usize = 128;
    let name = &tool.name;
    if let Some(other) = name.chars().find(|c| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '-' | '.')) {
        tracing::warn!(
            "clients may drop the tool {name:?}: its name has {other:?}, and should have only ASCII letters, digits, \
             `_`, `-` and `.`"
        );
    } else if name.len() > LONGEST {
        tracing::warn!("clients may drop the tool {name:?}: its name is longer than {LONGEST} characters");
    }
}

/// A scope-token of RFC 6749, section 3.3.
fn check_scope(scope: &str) -> Result<(), String> {
    match scope.chars().find(|c| !c.is_ascii_graphic() || matches!(c, '"' | '\\')) {
        None if scope.is_empty() => Err("one of its scopes is empty".into()),
        None => Ok(()),
        Some(' ') => Err(format!("its scope {scope:?} has a space, which separates scopes; call `.scope` for each")),
        Some(other) => Err(format!("its scope {scope:?} has {other:?}, which OAuth does not allow in a scope")),
    }
}

/// Says what is wrong with a tool's undos.
fn check_undos(undos: &[(StepNames, Function<()>)], server: &Provisions, arguments: &Arguments) -> Result<(), String> {
    for (at, (steps, undo)) in undos.iter().enumerate() {
        let (StepNames::Exactly(name) | StepNames::StartingWith(name)) = steps;
        let fault = |why: String| format!("its undo of {} is wrong: {why}", quote_briefly(name));
        if undos[..at].iter().any(|(earlier, _)| earlier == steps) {
            return Err(fault("it is given twice".into()));
        }
        for need in &undo.needs {
            match need {
                Need::Resolved { .. } => {
                    Err("it takes a resolver's value, and no resolver runs once a call has ended".into())
                }
                Need::Arguments(wanted) => arguments
                    .lack_for(wanted)
                    .map_or(Ok(()), |lack| Err(format!("it wants {lack}, which the tool lacks"))),
                Need::State(_) => Plan::new(server, &[], std::slice::from_ref(need), false).map(drop),
                Need::Context | Need::ToolCall | Need::Undo => Ok(()),
            }
            .map_err(fault)?;
        }
    }
    Ok(())
}
