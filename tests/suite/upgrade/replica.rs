//! A testbed or a proxy as a process, and the ways to talk to it.

use std::{
    cell::RefCell,
    fs,
    process::{Child, Command},
};

use tempfile::NamedTempFile;

use super::*;

/// Makes a request that would never be answered fail its test.
const PATIENCE: Duration = Duration::from_secs(60);

/// Killed when this is dropped.
pub struct Replica {
    pub port: u16,
    process: RefCell<Child>,
    stderr: NamedTempFile,
    http: reqwest::Client,
}

impl Replica {
    pub fn spawn(command: &mut Command, port: u16) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        let process = command.stderr(stderr.reopen().unwrap()).spawn().unwrap().into();
        // Loading the system's certificates is slow, and nothing here has TLS.
        let http = reqwest::Client::builder().tls_certs_only([]).timeout(PATIENCE).build().unwrap();
        Self { port, process, stderr, http }
    }

    pub async fn serving(self) -> Self {
        self.serves().await;
        self
    }

    /// An open port is not enough, since a program can bind it before its server starts.
    pub async fn serves(&self) {
        until(async || {
            assert_eq!(self.process.borrow_mut().try_wait().unwrap(), None, "the replica has ended");
            self.http.get(self.url("ready")).send().await.is_ok()
        })
        .await;
    }

    pub fn kill(&self) {
        let mut process = self.process.borrow_mut();
        process.kill().unwrap();
        process.wait().unwrap();
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.port)
    }

    pub fn client_of(&self, user: &str, version: ProtocolVersion) -> Client {
        let token = format!("Bearer {user}").parse().unwrap();
        Client::http([self.url("mcp")], version).with_header(http::header::AUTHORIZATION, token).with_timeout(PATIENCE)
    }

    /// Ada's, with the Tasks extension.
    pub fn client(&self) -> Client {
        self.client_of("ada", MODERN).with_tasks()
    }

    /// Gives the status.
    pub async fn post(&self, user: &str, path: &str, body: impl ToString) -> u16 {
        let request = self.http.post(self.url(path)).bearer_auth(user).header("content-type", "application/json");
        request.body(body.to_string()).send().await.unwrap().status().as_u16()
    }

    /// Has a visitor act on a call, a grant or a review in the console's API, and gives the status.
    pub async fn act(&self, user: &str, list: &str, item: &Value, verb: &str, body: Value) -> u16 {
        self.post(user, &format!("console/api/{list}/{}/{verb}", item["id"].as_str().unwrap()), body).await
    }

    pub async fn get(&self, user: &str, path: &str, query: &[(&str, &str)]) -> Value {
        let mut url = reqwest::Url::parse(&self.url(&format!("console/api/{path}"))).unwrap();
        url.query_pairs_mut().extend_pairs(query);
        let response = self.http.get(url).bearer_auth(user).send().await.unwrap();
        let (status, body) = (response.status(), response.text().await.unwrap());
        assert_eq!(status, 200, "{path}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    /// Every page of one of the console's lists.
    pub async fn list(&self, user: &str, list: &str, filter: &[(&str, &str)]) -> Vec<Value> {
        let (mut items, mut page) = (Vec::new(), self.get(user, list, filter).await);
        loop {
            items.extend_from_slice(page[list].as_array().unwrap());
            let Some(cursor) = page["next"].as_str() else { return items };
            page = self.get(user, list, &[filter, &[("cursor", cursor)]].concat()).await;
        }
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.kill();
        // The test runner shows this only if the test fails.
        eprint!("{}", fs::read_to_string(&self.stderr).unwrap_or_default());
    }
}
