//! The review by the person at this machine.

use super::{
    sign_in::{browser, cookie_of, header},
    *,
};

struct Laptop {
    setup: Arc<Setup>,
    server: Scripted,
}

impl Laptop {
    async fn new(top: &str, rest: &str) -> Self {
        let server = shelf(LEGACY);
        let setup = Setup::new(format!("wait = '50ms'\n{top}\n{}{rest}", as_child(&server).await));
        setup.script("a browser", r#"echo "$1" >>"$(dirname "$0")/opened"; echo Opening; read -r swallowed; exit 0"#);
        Self { setup: setup.into(), server }
    }

    async fn host(&self, flags: &'static [&str], capabilities: &[Capability], browser: &str) -> (Client, Written) {
        let (setup, browser) = (self.setup.clone(), browser.replace("FOLDER", &self.setup.path("").to_string_lossy()));
        let (connector, written) = on_stdio(move || {
            let mut command = setup.command();
            command.args(flags).env("BROWSER", &browser);
            command
        });
        (connector.version(LEGACY).capabilities(capabilities.to_vec()).connect().await.unwrap(), written)
    }

    async fn opened(&self, nth: usize) -> String {
        until(async || self.setup.read("opened").matches('\n').count() > nth).await;
        self.setup.read("opened").lines().nth(nth).unwrap().into()
    }
}

/// Follows a link and posts to its review, and gives the status of that.
pub async fn vote(link: &str, verb: &str) -> u16 {
    let welcome = browser().get(link).send().await.unwrap();
    let page = welcome.url().join(header(&welcome, "location")).unwrap();
    let voting = browser().post(format!("{page}/{verb}")).header("cookie", cookie_of(&welcome));
    voting.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_host_that_cannot_ask_or_is_not_to_gets_a_link_that_signs_in_once_and_stays_out_of_its_sight() {
    for (flags, capabilities) in [(&[][..], &[][..]), (&["--in-browser"], &[Capability::Form])] {
        let laptop = Laptop::new("audit = 'audit'", "").await;
        let (client, written) = laptop.host(flags, capabilities, "no-such-browser:FOLDER/a browser").await;
        success(&call(&client, "read").await);
        let task = call(&client, "write").await;
        assert_has(task.status_message().unwrap(), &["browser on this machine"]);
        let link = laptop.opened(0).await;
        assert!(link.starts_with("http://127.0.0.1:"), "{link}");
        assert_eq!(vote(&link, "approve").await, 303);
        let again = browser().get(&link).send().await.unwrap();
        assert_eq!((again.status().as_u16(), header(&again, "set-cookie")), (401, ""));
        success(&finish(task).await);
        assert_has(laptop.setup.read("audit"), &[r#""user":"host""#, r#""by":["owner"]"#]);

        let task = client.call("write", json!({"n": 2})).await.unwrap();
        vote(&laptop.opened(1).await, "reject").await;
        assert_has(failure(&finish(task).await), &["rejected"]);
        assert_eq!(laptop.server.heard("tools/call").len(), 2);
        assert_lacks(written.output.lock(), &["code=", "127.0.0.1", "NOISE"]);
        assert_lacks(written.errors.lock(), &["code="]);
    }
}

#[tokio::test]
async fn a_page_that_was_closed_opens_again_for_a_repeat_and_after_a_restart() {
    let laptop = Laptop::new("store = 'sqlite://mrtr.db'", "").await;
    let (client, _) = laptop.host(&[], &[], "FOLDER/a browser").await;
    let task = call(&client, "write").await;
    laptop.opened(0).await;
    assert_eq!(call(&client, "write").await.task_id(), task.task_id());
    laptop.opened(1).await;
    client.close().await;
    let (client, _) = laptop.host(&[], &[], "FOLDER/a browser").await;
    assert_eq!(vote(&laptop.opened(2).await, "approve").await, 303);
    success(&finish(task.by(&client)).await);
}

#[tokio::test]
async fn with_no_browser_the_link_goes_to_standard_error() {
    let laptop = Laptop::new("", "").await;
    let (client, written) = laptop.host(&[], &[], "sh -c false %s").await;
    let task = call(&client, "write").await;
    until(async || written.errors.lock().contains("signs in once: ")).await;
    let link = written.errors.lock().split("signs in once: ").nth(1).unwrap().lines().next().unwrap().to_owned();
    vote(&link, "approve").await;
    success(&finish(task).await);
}

#[tokio::test]
async fn a_rules_review_is_this_persons_only_if_the_settings_name_nobody() {
    let rule = "[[rule]]\ntools = 'read'\naction = 'review'\nreviewers = 'dba'\n";
    let alone = Laptop::new("", rule).await;
    let task = call(&alone.host(&[], &[Capability::Form], "FOLDER/a browser").await.0, "read").await;
    vote(&alone.opened(0).await, "approve").await;
    success(&finish(task).await);

    let shared = Laptop::new("", &(rule.to_owned() + USERS)).await;
    let (client, written) = shared.host(&[], &[], "FOLDER/a browser").await;
    let task = call(&client, "read").await;
    until(async || written.errors.lock().contains("a review waits at ")).await;
    let page = written.errors.lock().split("a review waits at ").nth(1).unwrap().lines().next().unwrap().to_owned();
    call(&client, "write").await;
    let owner = cookie_of(&browser().get(shared.opened(0).await).send().await.unwrap());
    let approving = || browser().post(format!("{page}/approve"));
    assert_eq!(approving().header("cookie", owner).send().await.unwrap().status(), 403);
    assert_eq!(approving().bearer_auth("bea-web").send().await.unwrap().status(), 303);
    success(&finish(task).await);
}

#[tokio::test]
async fn a_review_by_several_groups_is_announced_once() {
    let rule = "[[rule]]\ntools = 'read'\naction = 'review'\nreviewers = ['dba', 'ops']\n";
    let laptop = Laptop::new("", &(rule.to_owned() + USERS)).await;
    let (client, written) = laptop.host(&[], &[], "FOLDER/a browser").await;
    call(&client, "read").await;
    // The desk takes notices in order, so once it has announced a later review it is done with the first.
    call(&client, "write").await;
    let welcome = browser().get(laptop.opened(0).await).send().await.unwrap();
    let later = header(&welcome, "location").rsplit('/').next().unwrap();
    until(async || written.errors.lock().contains(later)).await;
    assert_eq!(written.errors.lock().matches("a review waits at ").count(), 2, "{}", written.errors.lock());
}

#[tokio::test]
async fn the_browser_speaks_plainly_shows_each_argument_once_and_can_remember() {
    let laptop = Laptop::new("", "").await;
    let (client, _) = laptop.host(&[], &[], "FOLDER/a browser").await;
    let task = client.call("write", json!({"path": "notes.txt", "content": "one\nonly-once\n"})).await.unwrap();
    let welcome = browser().get(laptop.opened(0).await).send().await.unwrap();
    let (page, cookie) = (welcome.url().join(header(&welcome, "location")).unwrap(), cookie_of(&welcome));
    let read = async |path: &str| {
        let html = browser().get(page.join(path).unwrap()).header("cookie", &cookie).send().await.unwrap().text().await;
        let html = html.unwrap();
        assert_lacks(html.split_once("</style>").unwrap().1, &[">host<", ">owner<", "#34;owner", "on this machine"]);
        html
    };
    let html = read("").await;
    assert_has(&html, &["Your agent", "don't ask again", "for an hour", "<title>write notes.txt"]);
    assert_eq!(html.matches("only-once").count(), 1);
    browser().post(format!("{page}/approve")).header("cookie", &cookie).body("remember=true").send().await.unwrap();
    success(&finish(task).await);
    success(&call(&client, "write").await);
    let call = page.path().rsplit(['/', '-']).nth(1).unwrap();
    for path in ["", "../reviews?state=decided", "../calls", &format!("../calls/{call}"), "../grants"] {
        read(path).await;
    }
}
