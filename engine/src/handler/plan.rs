//! Which resolvers a handler needs and in what order, worked out and checked once.

use std::{any::TypeId, sync::Arc};

use super::{ArgumentsType, Need, Resolver, Type};

/// What a server offers to every handler.
#[derive(Default)]
pub struct Provisions {
    pub states: Vec<Type>,
    pub resolvers: Vec<Arc<Resolver>>,
    pub guards: Vec<Arc<Resolver>>,
    /// A test's stand-ins, which win over both the server's resolvers and a handler's own.
    pub replacements: Vec<Arc<Resolver>>,
}

#[derive(Default)]
pub struct Plan {
    /// Each node comes after those that it waits for.
    pub nodes: Vec<Node>,
    /// Whether the result can depend on who asks.
    pub sees_caller: bool,
}

pub struct Node {
    pub resolver: Arc<Resolver>,
    pub after: Vec<usize>,
    /// Whether anything takes it as `Resolve<T>`, so that a refusal ends the call.
    pub required: bool,
}

struct Planner<'a> {
    server: &'a Provisions,
    own: &'a [Arc<Resolver>],
    is_tool: bool,
    plan: Plan,
    /// The guards' nodes, once they are all planned.
    guards: Vec<usize>,
    path: Vec<Arc<Resolver>>,
    wanted_arguments: Vec<(String, ArgumentsType)>,
}

fn provider<'a>(resolvers: &'a [Arc<Resolver>], value: &Type) -> Option<&'a Arc<Resolver>> {
    resolvers.iter().find(|resolver| resolver.provides.id == value.id)
}

impl Provisions {
    pub fn check_distinct(resolvers: &[Arc<Resolver>]) -> Result<(), String> {
        for (index, resolver) in resolvers.iter().enumerate() {
            let (earlier, name) = (&resolvers[..index], &resolver.name);
            if earlier.iter().any(|other| other.name == *name) {
                return Err(format!("two resolvers are named `{name}`"));
            }
            if let Some(other) = provider(earlier, &resolver.provides) {
                return Err(format!(
                    "the resolvers `{}` and `{name}` both provide `{}`; \
                     give one a type of its own, such as `Confirmed<Plan>`",
                    other.name, resolver.provides.name
                ));
            }
            if let Some(asks) = &resolver.asks {
                (asks.check)().map_err(|why| format!("the resolver `{name}` cannot ask: {why}"))?;
            }
        }
        Ok(())
    }

    /// Finds a cycle among the server's resolvers, even if no handler uses them yet.
    pub fn check_acyclic(&self) -> Result<(), String> {
        fn visit(all: &[Arc<Resolver>], resolver: &Arc<Resolver>, path: &mut Vec<Arc<Resolver>>) -> Result<(), String> {
            enter(path, resolver)?;
            for need in &resolver.function.needs {
                if let Need::Resolved { value, .. } = need
                    && let Some(next) = provider(all, value)
                {
                    visit(all, next, path)?;
                }
            }
            path.pop();
            Ok(())
        }
        self.resolvers.iter().try_for_each(|resolver| visit(&self.resolvers, resolver, &mut Vec::new()))
    }
}

fn enter(path: &mut Vec<Arc<Resolver>>, resolver: &Arc<Resolver>) -> Result<(), String> {
    let start = path.iter().position(|earlier| Arc::ptr_eq(earlier, resolver));
    path.push(resolver.clone());
    let Some(start) = start else { return Ok(()) };
    let names: Vec<_> = path[start..].iter().map(|resolver| resolver.name.as_str()).collect();
    Err(format!("resolvers depend on each other in a cycle: {}", names.join(" -> ")))
}

impl Plan {
    /// Also returns each resolver's name and `Args`.
    pub fn new(
        server: &Provisions,
        own: &[Arc<Resolver>],
        needs: &[Need],
        is_tool: bool,
    ) -> Result<(Self, Vec<(String, ArgumentsType)>), String> {
        Provisions::check_distinct(own)?;
        let mut planner = Planner {
            server,
            own,
            is_tool,
            plan: Self::default(),
            guards: Vec::new(),
            path: Vec::new(),
            wanted_arguments: Vec::new(),
        };
        if is_tool {
            let guards = server.guards.iter().map(|guard| planner.add(guard, true));
            planner.guards = guards.collect::<Result<_, _>>()?;
        }
        planner.satisfy(needs)?;
        let Planner { plan, wanted_arguments, .. } = planner;
        let replaced = |resolver: &Resolver| provider(&server.replacements, &resolver.provides).is_some();
        // A stand-in may not need what the resolver that it replaces did.
        let any_replaced = plan.nodes.iter().any(|node| replaced(&node.resolver));
        if let Some(unused) =
            own.iter().find(|resolver| !any_replaced && plan.provider_of(resolver.provides.id).is_none())
        {
            return Err(format!(
                "nothing uses its resolver `{}`, so that would never run; add a parameter `_: Resolve<{}>`",
                unused.name, unused.provides.name
            ));
        }
        Ok((plan, wanted_arguments))
    }

    pub fn provider_of(&self, value: TypeId) -> Option<usize> {
        self.nodes.iter().position(|node| node.resolver.provides.id == value)
    }

    /// Whether a resolver's question has this name.
    pub fn asks_as(&self, name: &str) -> bool {
        self.nodes.iter().any(|node| node.resolver.asks.is_some() && node.resolver.name == name)
    }
}

impl Planner<'_> {
    /// Plans what a function needs, and returns the nodes that it waits for.
    fn satisfy(&mut self, needs: &[Need]) -> Result<Vec<usize>, String> {
        let user = self.path.last().map(|resolver| resolver.name.clone());
        let who = user.as_ref().map_or("it".into(), |name| format!("the resolver `{name}`"));
        let mut after = Vec::new();
        for need in needs {
            match need {
                Need::Resolved { value, required } => {
                    let found = [&self.server.replacements, self.own, &self.server.resolvers]
                        .into_iter()
                        .find_map(|all| provider(all, value));
                    let resolver = found.ok_or(format!(
                        "{who} needs `{}`, which no resolver provides; add one with `.resolver(name, function)`",
                        value.name
                    ))?;
                    after.push(self.add(&resolver.clone(), *required)?);
                }
                Need::State(value) if !self.server.states.iter().any(|state| state.id == value.id) => {
                    return Err(format!("{who} needs the state `{}`; add it with `.state(value)`", value.name));
                }
                Need::ToolCall if !self.is_tool => {
                    return Err(format!("{who} takes `ToolCall`, which only tools have"));
                }
                Need::Arguments(arguments) => {
                    self.wanted_arguments.extend(user.clone().map(|name| (name, arguments.clone())))
                }
                Need::Context => self.plan.sees_caller = true,
                Need::State(_) | Need::ToolCall => {}
            }
        }
        Ok(after)
    }

    fn add(&mut self, resolver: &Arc<Resolver>, required: bool) -> Result<usize, String> {
        if let Some(index) = self.plan.nodes.iter().position(|node| Arc::ptr_eq(&node.resolver, resolver)) {
            self.plan.nodes[index].required |= required;
            return Ok(index);
        }
        enter(&mut self.path, resolver)?;
        let mut after = self.satisfy(&resolver.function.needs)?;
        self.path.pop();
        if self.plan.nodes.iter().any(|node| node.resolver.name == resolver.name) {
            return Err(format!("two of its resolvers and guards are named `{}`", resolver.name));
        }
        after.extend(&self.guards);
        self.plan.sees_caller |= resolver.asks.is_some();
        self.plan.nodes.push(Node { resolver: resolver.clone(), after, required });
        Ok(self.plan.nodes.len() - 1)
    }
}
