//! The Tasks extension's methods, and what they demand of a request.

use super::*;

const LACKS_CAPABILITY: i64 = -32021;
const HEADER_MISMATCH: i64 = -32020;

fn with_tasks(backend: &Backend) -> HttpService {
    service(backend, |server| server.tool(Tool::new("t", || async { "done" }).task().scope("admin")))
}

fn admin(service: &HttpService) -> Caller {
    Caller::new(service, MODERN).with_principal(Principal::new("ada").with_scopes(["admin"]))
}

fn declaring(method: &str, params: Value) -> Value {
    let mut message = request(MODERN, method, params);
    let capabilities = &mut message["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"];
    capabilities["extensions"]["io.modelcontextprotocol/tasks"] = json!({});
    message
}

async fn new_task(caller: &Caller) -> Value {
    json!({"taskId": caller.post(&declaring("tools/call", tool("t", none()))).await.result()["taskId"], "inputResponses": {}})
}

const METHODS: [&str; 3] = ["tasks/get", "tasks/update", "tasks/cancel"];

#[tokio::test]
async fn each_request_must_declare_the_extension_as_an_object() {
    let backend = Backend::memory();
    let caller = admin(&with_tasks(&backend));
    let task = new_task(&caller).await;
    let listening = ("subscriptions/listen", json!({"notifications": {"taskIds": [task["taskId"]]}}));
    for (method, params) in METHODS.map(|method| (method, task.clone())).into_iter().chain([listening]) {
        let mut wrongly = declaring(method, params.clone());
        wrongly["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"]["extensions"] =
            json!({"io.modelcontextprotocol/tasks": true});
        for reply in [caller.request(method, params).await, caller.post(&wrongly).await] {
            reply.assert_refused(400, LACKS_CAPABILITY, &["Tasks extension"]);
            assert_eq!(
                reply.last()["error"]["data"]["requiredCapabilities"],
                json!({"extensions": {"io.modelcontextprotocol/tasks": {}}})
            );
        }
    }
}

#[tokio::test]
async fn no_notification_of_a_task_is_promised() {
    let backend = Backend::memory();
    let filter = json!({"notifications": {"taskIds": ["x"], "toolsListChanged": true}});
    let mut stream = admin(&with_tasks(&backend)).open(&declaring("subscriptions/listen", filter)).await;
    assert_eq!(stream.next().await["params"]["notifications"], json!({"toolsListChanged": true}));
}

#[tokio::test]
async fn the_name_header_mirrors_the_id() {
    let backend = Backend::memory();
    let caller = admin(&with_tasks(&backend));
    let task = new_task(&caller).await;
    for method in METHODS {
        let message = declaring(method, task.clone());
        for name in [None, Some("t")] {
            let reply = caller.with_header("mcp-name", name).post(&message).await;
            reply.assert_refused(400, HEADER_MISMATCH, &["Mcp-Name"]);
        }
        assert_eq!(caller.post(&message).await.result()["resultType"], "complete");
    }
}

#[tokio::test]
async fn parameters_that_make_no_sense_are_named() {
    let backend = Backend::memory();
    let caller = admin(&with_tasks(&backend));
    for (method, params, words) in [
        ("tasks/get", none(), "params.taskId"),
        ("tasks/cancel", json!({"taskId": 7}), "params.taskId"),
        ("tasks/update", json!({"taskId": "x"}), "params.inputResponses"),
        ("tasks/update", json!({"taskId": "x", "inputResponses": []}), "params.inputResponses"),
        ("tasks/get", json!({"taskId": "x"}), "unknown"),
    ] {
        caller.post(&declaring(method, params)).await.assert_refused(200, INVALID_PARAMS, &[words]);
    }
}

#[tokio::test]
async fn the_methods_of_earlier_drafts_and_versions_are_not_found() {
    let backend = Backend::memory();
    let service = with_tasks(&backend);
    for method in ["tasks/list", "tasks/result"] {
        admin(&service).post(&declaring(method, none())).await.assert_refused(404, METHOD_NOT_FOUND, &[method]);
    }
    let legacy = Caller::new(&service, LEGACY).connect().await;
    legacy.request("tasks/get", json!({"taskId": "x"})).await.assert_refused(200, METHOD_NOT_FOUND, &["2025-11-25"]);
}

#[tokio::test]
async fn a_poll_without_its_tools_scopes_is_challenged() {
    let backend = Backend::memory();
    let caller = admin(&with_tasks(&backend));
    let (task, demoted) = (new_task(&caller).await, caller.with_principal(Principal::new("ada")));
    let waiting = request(MODERN, "tools/call", tool("wait_for_task", json!({"task_id": task["taskId"]})));
    for message in [declaring("tasks/get", task), waiting] {
        let reply = demoted.post(&message).await;
        reply.assert_refused(403, INVALID_REQUEST, &["`t`", "`admin`"]);
        assert_eq!(reply.header("www-authenticate"), r#"Bearer error="insufficient_scope", scope="admin""#);
    }
}
