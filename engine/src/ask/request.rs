//! A question as it goes to a client: a JSON-RPC request without its id.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{json, value::RawValue};

use crate::{
    form::Form,
    json,
    protocol::{Capability, ProtocolVersion},
};

/// By the names of their questions.
pub type InputRequests = BTreeMap<String, InputRequest>;

#[derive(Clone, Debug)]
#[doc(hidden)]
pub enum InputRequest {
    /// The schema is shared with the `Form`, so it is serialised once however often the question is asked.
    Form {
        message: String,
        schema: Arc<RawValue>,
    },
    Url {
        message: String,
        url: Box<str>,
        id: Box<str>,
    },
    /// Any other request as JSON text. Every request that is read from a log has this form.
    Written(Box<RawValue>),
}

impl InputRequest {
    /// What a person is shown.
    pub(crate) fn message(&self) -> Option<&str> {
        match self {
            Self::Form { message, .. } | Self::Url { message, .. } => Some(message),
            Self::Written(_) => None,
        }
    }

    pub(crate) fn message_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Form { message, .. } | Self::Url { message, .. } => Some(message),
            Self::Written(_) => None,
        }
    }

    /// Adapts the question to another client than the one that it was made for. Returns `None` if that client cannot be
    /// asked it.
    pub(crate) fn for_client(self, version: ProtocolVersion, capabilities: &[Capability]) -> Option<Self> {
        let request = json!(self);
        let params = &request["params"];
        let capability = Capability::for_request(&request)?;
        if !capabilities.contains(&capability) {
            return None;
        }
        // 2026-07-28 has dropped the id, so another server's question may have none.
        if capability == Capability::Url && version.is_legacy() && params["elicitationId"].is_null() {
            let (mut request, id) = (request.clone(), uuid::Uuid::new_v4().to_string());
            request["params"]["elicitationId"] = id.into();
            return Some(Self::Written(json::raw(&request)));
        }
        if capability != Capability::Form || version >= ProtocolVersion::V2025_11_25 {
            return Some(self);
        }
        // The answer to another server's question goes back to it unchanged, and it would not know the checkboxes.
        let form = Form::from_schema(&params["requestedSchema"]).ok()?.without_multi_selects()?;
        let schema = form.schema(version).clone();
        Some(Self::Form { message: params["message"].as_str()?.into(), schema })
    }
}

impl Serialize for InputRequest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Elicitation<'a> {
            method: &'static str,
            params: Params<'a>,
        }

        #[derive(Serialize)]
        #[serde(tag = "mode", rename_all = "lowercase", rename_all_fields = "camelCase")]
        enum Params<'a> {
            Form { message: &'a str, requested_schema: &'a RawValue },
            Url { message: &'a str, url: &'a str, elicitation_id: &'a str },
        }

        let params = match self {
            Self::Form { message, schema } => Params::Form { message, requested_schema: schema },
            Self::Url { message, url, id } => Params::Url { message, url, elicitation_id: id },
            Self::Written(json) => return json.serialize(serializer),
        };
        Elicitation { method: "elicitation/create", params }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for InputRequest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::deserialize(deserializer).map(Self::Written)
    }
}
