//! What a request asks for, read from its method and parameters.

use mrtr_engine::{
    __private::serving::{Hello, Method, Replica, Response, Resume, Target, count_values, lack_of_tasks},
    ItemKind, LogLevel, ProtocolVersion,
};
use rmcp::model::{CompleteRequestParams, ErrorCode, ErrorData};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};

use crate::{
    message::{INITIALIZE, Object, Params, Raw, Text, optional, over_limit, readable_object, required},
    rejection::{Rejection, Status, excerpt},
    subscriptions::{Wanted, check_uri},
    terms::Handshake,
};

pub const DISCOVER: &str = "server/discover";
pub const PING: &str = "ping";

const RESPONSES: &str = "params.inputResponses";

pub enum Operation {
    Call(Target, Option<Resume>),
    /// A request about a task, with the task's id as the client wrote it.
    Task(String, TaskVerb),
    List(ItemKind),
    Complete(Box<CompleteRequestParams>),
    Discover,
    Listen(Wanted),
    Initialize(Handshake),
    Ping,
    SetLogLevel(LogLevel),
    Subscribe {
        uri: String,
        subscribed: bool,
    },
    /// A method that only the upstream can have.
    Relay(String),
}

pub enum TaskVerb {
    Get,
    Update(Vec<(String, Response)>),
    Cancel,
}

impl Operation {
    pub fn read(
        method: &str,
        params: &Params<'_>,
        version: ProtocolVersion,
        takes_tasks: bool,
        replica: &Replica,
    ) -> Result<Self, Rejection> {
        let (name, uri) = (|| required(params.name, "params.name"), || required::<String>(params.uri, "params.uri"));
        let call = |method, name, arguments| Ok(Self::Call(Target { method, name, arguments }, resume(params)?));
        let list = |kind| match replica.has_upstream() {
            true => Ok(Self::List(kind)),
            false => refuse_cursor(params.cursor).map(|()| Self::List(kind)),
        };
        let task = |verb| Ok(Self::Task(required(params.task_id, "params.taskId")?, verb));
        let lack_of_tasks = |needs: &str| Err(ErrorData::from(lack_of_tasks(needs)).into());
        match (method, version.is_legacy()) {
            ("tools/call", _) => call(Method::CallTool, name()?, arguments(params.arguments, replica)?),
            ("prompts/get", _) => call(Method::GetPrompt, name()?, arguments(params.arguments, replica)?),
            ("resources/read", _) => call(Method::ReadResource, uri()?, Map::new()),
            ("tools/list", _) => list(ItemKind::Tool),
            ("prompts/list", _) => list(ItemKind::Prompt),
            ("resources/list", _) => list(ItemKind::Resource),
            ("resources/templates/list", _) => list(ItemKind::ResourceTemplate),
            ("completion/complete", _) => completion(params).map(Box::new).map(Self::Complete),
            (DISCOVER, _) => Ok(Self::Discover),
            ("subscriptions/listen", false) => match Wanted::read(params.notifications, replica)? {
                wanted if wanted.has_tasks() && !takes_tasks && replica.has_tasks() => {
                    lack_of_tasks("`params.notifications.taskIds`")
                }
                wanted => Ok(Self::Listen(wanted)),
            },
            ("tasks/get" | "tasks/update" | "tasks/cancel", false) if replica.has_tasks() => match method {
                _ if !takes_tasks => lack_of_tasks(&format!("`{method}`")),
                "tasks/get" => task(TaskVerb::Get),
                "tasks/update" => task(TaskVerb::Update(responses(required(params.input_responses, RESPONSES)?))),
                _ => task(TaskVerb::Cancel),
            },
            (INITIALIZE, true) => handshake(params, replica).map(Self::Initialize),
            (PING, true) => Ok(Self::Ping),
            ("logging/setLevel", true) => required(params.level, "params.level").map(Self::SetLogLevel),
            ("resources/subscribe", true) => {
                let uri = uri()?;
                check_uri(&uri).map(|()| Self::Subscribe { uri, subscribed: true })
            }
            ("resources/unsubscribe", true) => Ok(Self::Subscribe { uri: uri()?, subscribed: false }),
            _ if replica.has_upstream() && !is_reserved(method) => Ok(Self::Relay(method.into())),
            (_, is_legacy) => {
                // To a legacy client, 404 says that its session has ended.
                let status = if is_legacy { Status::Ok } else { Status::NotFound };
                let message = format!("Method not found: this server has no {:?} on {version}.", excerpt(method));
                Err(Rejection::new(status, ErrorCode::METHOD_NOT_FOUND, message))
            }
        }
    }
}

/// Whether a method is the protocol's own, or could pass for one. An upstream that ignores case, or has another era's
/// methods, would otherwise take a call that no guard has seen, or a change to a session that is not the client's.
fn is_reserved(method: &str) -> bool {
    const GROUPS: &[&str] = &[
        "completion",
        "elicitation",
        INITIALIZE,
        "logging",
        "notifications",
        PING,
        "roots",
        "sampling",
        "server",
        "subscriptions",
        "tasks",
        "tools",
    ];
    const METHODS: &[&str] = &["prompts/get", "resources/read", "resources/subscribe", "resources/unsubscribe"];
    let folded = method.to_lowercase();
    !method.bytes().all(|byte| byte.is_ascii_graphic())
        || METHODS.contains(&&*folded)
        || folded.split(['/', '.']).find(|part| !part.is_empty()).is_none_or(|group| GROUPS.contains(&group))
}

fn arguments(member: Raw<'_>, replica: &Replica) -> Result<Map<String, Value>, Rejection> {
    const PATH: &str = "params.arguments";
    // Models' APIs hand arguments over as text, and some hosts pass that on unparsed.
    if member.is_some_and(|member| member.get().starts_with('"')) && !replica.has_strict_arguments() {
        let Text(text) = required(member, PATH)?;
        if text.trim().is_empty() {
            return Ok(Map::new());
        }
        let most_values = replica.settings().request_values;
        count_values(text.as_bytes(), most_values).map_err(|excess| over_limit("`params.arguments`", excess))?;
        if let Ok(json) = serde_json::from_str::<Option<&RawValue>>(&text) {
            return object(json, PATH);
        }
    }
    object(member, PATH)
}

fn object(member: Raw<'_>, path: &str) -> Result<Map<String, Value>, Rejection> {
    Ok(optional(member, path)?.map(|Object(members)| members).unwrap_or_default())
}

fn responses(Object(mut results): Object<Map<String, Value>>) -> Vec<(String, Response)> {
    results.sort_keys();
    results.into_iter().map(|(name, result)| (name, Response::Result(result))).collect()
}

/// Responses that come with no handle answer no question that was asked, and are dropped here.
fn resume(params: &Params<'_>) -> Result<Option<Resume>, Rejection> {
    let responses = optional(params.input_responses, RESPONSES)?.map(responses).unwrap_or_default();
    Ok(optional(params.request_state, "params.requestState")?.map(|handle| Resume {
        handle,
        responses,
        times_out: false,
    }))
}

/// Some clients start with an empty cursor.
fn refuse_cursor(member: Raw<'_>) -> Result<(), Rejection> {
    match optional(member, "params.cursor")? {
        Some(Text(cursor)) if !cursor.is_empty() => Err(Rejection::invalid_params(
            "`params.cursor` is not from this server, whose lists come in one page. Ask again without it.",
        )),
        _ => Ok(()),
    }
}

fn completion(params: &Params<'_>) -> Result<CompleteRequestParams, Rejection> {
    let (Object(reference), Object(argument)) =
        (required(params.r#ref, "params.ref")?, required(params.argument, "params.argument")?);
    let mut completion = CompleteRequestParams::new(reference, argument);
    completion.context = optional(params.context, "params.context")?.map(|Object(context)| context);
    Ok(completion)
}

fn handshake(params: &Params<'_>, replica: &Replica) -> Result<Handshake, Rejection> {
    /// The part of `clientInfo` that a handler can read. The rest is not kept, since icons can be large.
    #[derive(Deserialize, Serialize)]
    struct Client {
        name: String,
        version: String,
    }

    let Text(wished) = required(params.protocol_version, "params.protocolVersion")?;
    let capabilities = readable_object(required(params.capabilities, "params.capabilities")?, "params.capabilities")?;
    let Object::<Client>(client) = required(params.client_info, "params.clientInfo")?;
    let limit = replica.settings().handshake_bytes;
    if client.name.len() + client.version.len() + capabilities.len() > limit {
        return Err(Rejection::invalid_params(format!(
            "`params.clientInfo` and `params.capabilities` are over the limit of {limit} bytes \
             (Limits::handshake_bytes)."
        )));
    }
    // A client that wishes for any other version is offered the latest that has a handshake.
    let version = wished.parse().ok().filter(|version: &ProtocolVersion| version.is_legacy());
    let hello = Hello::new(&serde_json::json!(client).to_string(), capabilities);
    Ok(Handshake { version: version.unwrap_or(ProtocolVersion::V2025_11_25), hello: hello.into() })
}
