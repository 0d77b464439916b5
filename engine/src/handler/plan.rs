//! Which resolvers a handler needs and in what order, worked out and checked once.

use std::{any::TypeId, sync::Arc};

use super::{ArgumentsType, Need, Reading, Resolver, Type};

/// What a server offers to every handler.
#[derive(Default)]
pub struct Provisions {
    pub states: Vec<Type>,
    pub resolvers: Vec<Arc<Resolver>>,
    pub guards: Vec<Arc<Resolver>>,
    /// A test's stand-ins, which win over both the server's resolvers and a handler's own.
    pub replacements: Vec<Arc<Resolver>>,
    /// Whether a tool notices no repeats unless it says otherwise.
    pub ignores_repeats: bool,
    pub has_strict_arguments: bool,
    pub has_reviews: bool,
    /// The most JSON values that arguments may have once text in them is parsed.
    pub request_values: usize,
}

/// For each type that a function takes from a resolver, the node that provides it.
pub type Inputs = Vec<(TypeId, usize)>;

#[derive(Default)]
pub struct Plan {
    /// Each node comes after its inputs. Guards, and what they take, come first.
    pub nodes: Vec<Node>,
    /// How many of the first nodes are guards or their inputs. All of them settle before any other node starts.
    pub guard_nodes: usize,
    pub handler_inputs: Inputs,
    /// Whether the result can depend on who asks.
    pub sees_caller: bool,
}

/// A resolver with its inputs. One that a guard takes has a second node if the tool's own resolvers
/// give it other inputs.
pub struct Node {
    pub resolver: Arc<Resolver>,
    /// The name of its question.
    pub name: String,
    pub inputs: Inputs,
    /// Whether anything takes it as `Resolve<T>`, so that a refusal ends the call.
    pub required: bool,
}

struct Planner<'a> {
    server: &'a Provisions,
    own: &'a [Arc<Resolver>],
    is_tool: bool,
    is_planning_guards: bool,
    plan: Plan,
    path: Vec<Arc<Resolver>>,
    /// The tool's own resolvers for types that a guard took from the server instead, each with whether the guard
    /// required the value.
    passed_over: Vec<(Arc<Resolver>, bool)>,
    wanted_arguments: Vec<(String, ArgumentsType)>,
}

fn provider<'a>(resolvers: &'a [Arc<Resolver>], value: &Type) -> Option<&'a Arc<Resolver>> {
    resolvers.iter().find(|resolver| resolver.provides.id == value.id)
}

impl Provisions {
    /// How a tool's arguments may differ from its schema.
    pub fn tool_reading(&self) -> Reading {
        if self.has_strict_arguments { Reading::Strict } else { Reading::Lenient { most_values: self.request_values } }
    }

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
    /// Plans a handler's resolvers. Also returns the name and the `Args` of each resolver that takes arguments.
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
            is_planning_guards: true,
            plan: Self::default(),
            path: Vec::new(),
            passed_over: Vec::new(),
            wanted_arguments: Vec::new(),
        };
        for guard in server.guards.iter().filter(|_| is_tool) {
            planner.add(guard, true)?;
        }
        (planner.plan.guard_nodes, planner.is_planning_guards) = (planner.plan.nodes.len(), false);
        planner.plan.handler_inputs = planner.satisfy(needs)?;
        // A resolver that the guards passed over runs even if the handler does not take it, since it may be the tool's
        // confirmation.
        for (resolver, required) in std::mem::take(&mut planner.passed_over) {
            if !planner.plan.uses(&resolver) {
                planner.add(&resolver, required)?;
            }
        }
        let Planner { plan, wanted_arguments, .. } = planner;
        let replaced = |resolver: &Resolver| provider(&server.replacements, &resolver.provides).is_some();
        // A test's stand-in may take less than the resolver that it replaces, and so leave others unused.
        let any_replaced = plan.nodes.iter().any(|node| replaced(&node.resolver));
        if let Some(unused) = own.iter().find(|resolver| !any_replaced && !plan.uses(resolver)) {
            return Err(format!(
                "nothing uses its resolver `{}`, so that would never run; add a parameter `_: Resolve<{}>`",
                unused.name, unused.provides.name
            ));
        }
        Ok((plan, wanted_arguments))
    }

    fn uses(&self, resolver: &Arc<Resolver>) -> bool {
        self.nodes.iter().any(|node| Arc::ptr_eq(&node.resolver, resolver))
    }

    pub fn question_names(&self) -> Vec<String> {
        self.nodes.iter().filter(|node| node.resolver.asks.is_some()).map(|node| node.name.clone()).collect()
    }
}

impl Planner<'_> {
    /// Picks the resolver for a type. A guard gets the server's resolver in preference to the tool's, since a tool must
    /// not be able to choose what a guard sees.
    fn choose(&mut self, value: &Type, required: bool) -> Option<Arc<Resolver>> {
        let (own, servers) = (provider(self.own, value), provider(&self.server.resolvers, value));
        match (provider(&self.server.replacements, value), own, servers) {
            (None, Some(own), Some(servers)) if self.is_planning_guards => {
                self.passed_over.push((own.clone(), required));
                Some(servers.clone())
            }
            (replacement, ..) => replacement.or(own).or(servers).cloned(),
        }
    }

    /// Plans what a function needs.
    fn satisfy(&mut self, needs: &[Need]) -> Result<Inputs, String> {
        let user = self.path.last().map(|resolver| resolver.name.clone());
        let who = user.as_ref().map_or("it".into(), |name| format!("the resolver `{name}`"));
        let mut inputs = Vec::new();
        for need in needs {
            match need {
                Need::Resolved { value, required } => {
                    let resolver = self.choose(value, *required).ok_or(format!(
                        "{who} needs `{}`, which no resolver provides; add one with `.resolver(name, function)`",
                        value.name
                    ))?;
                    inputs.push((value.id, self.add(&resolver, *required)?));
                }
                Need::State(value) if !self.server.states.iter().any(|state| state.id == value.id) => {
                    return Err(format!("{who} needs the state `{}`; add it with `.state(value)`", value.name));
                }
                Need::ToolCall if !self.is_tool => {
                    return Err(format!("{who} takes `ToolCall`, which only tools have"));
                }
                Need::Undo => {
                    return Err(format!("{who} takes `Undo`, which only a function given to `Tool::undo` has"));
                }
                Need::Arguments(arguments) => {
                    self.wanted_arguments.extend(user.clone().map(|name| (name, arguments.clone())))
                }
                Need::Context => self.plan.sees_caller = true,
                Need::State(_) | Need::ToolCall => {}
            }
        }
        Ok(inputs)
    }

    fn add(&mut self, resolver: &Arc<Resolver>, required: bool) -> Result<usize, String> {
        // A node that was planned for the guards is not reused at once: the tool's own resolvers may give
        // it other inputs.
        let first_of_this_part = if self.is_planning_guards { 0 } else { self.plan.guard_nodes };
        let is_it = |node: &Node| Arc::ptr_eq(&node.resolver, resolver);
        let index = match self.plan.nodes[first_of_this_part..].iter().position(is_it) {
            Some(index) => first_of_this_part + index,
            None => {
                enter(&mut self.path, resolver)?;
                let inputs = self.satisfy(&resolver.function.needs)?;
                self.path.pop();
                match self.plan.nodes.iter().position(|node| is_it(node) && node.inputs == inputs) {
                    Some(index) => index,
                    None => self.push(resolver, inputs)?,
                }
            }
        };
        self.plan.nodes[index].required |= required;
        Ok(index)
    }

    fn push(&mut self, resolver: &Arc<Resolver>, inputs: Inputs) -> Result<usize, String> {
        let name = &resolver.name;
        if let Some(namesake) = self.plan.nodes.iter_mut().find(|node| node.name == *name) {
            if self.is_planning_guards || namesake.resolver.provides.id != resolver.provides.id {
                return Err(format!("two of its resolvers and guards are named `{name}`"));
            }
            // The guards and the tool each have a node with this name and type. If the tool's node can ask, it keeps
            // the name for its question, and the guards' node is renamed.
            if resolver.asks.is_some() {
                namesake.name = format!("guard:{name}");
            }
        }
        self.plan.sees_caller |= resolver.asks.is_some();
        self.plan.nodes.push(Node { resolver: resolver.clone(), name: name.clone(), inputs, required: false });
        Ok(self.plan.nodes.len() - 1)
    }
}
