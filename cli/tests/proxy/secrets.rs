//! Where the command's tokens go.

use super::*;

fn mrtr(words: &[&str]) -> Command {
    let mut command = Command::new(MRTR);
    command.args(words);
    command
}

fn behind(web_proxy: &str, mut command: Command) -> Command {
    for name in ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"] {
        command.env(name, web_proxy);
    }
    command.env_remove("NO_PROXY").env_remove("no_proxy");
    command
}

#[tokio::test]
async fn no_request_for_loopback_goes_to_a_web_proxy() {
    let office = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let web_proxy = format!("http://{}", office.local_addr().unwrap());
    let proxy = Proxy::start(&(at_url(&shelf(MODERN)).await + USERS)).await;
    for site in [proxy.site.clone(), proxy.site.replace("127.0.0.1", "LocalHost")] {
        let (mcp, console) = (format!("{site}/mcp"), format!("{site}/console"));
        for words in [
            &["list", "--timeout", "5", "--url", &mcp, "--header", "Authorization: Bearer ada"][..],
            &["proxy", "--explain", "--url", &mcp, "--header", "Authorization: Bearer ada"],
            &["reviews", "--timeout", "5", "--url", &console, "--header", "Authorization: Bearer bea"],
        ] {
            let (status, _, errors) = run(behind(&web_proxy, mrtr(words))).await;
            assert_eq!(status, 0, "{words:?}: {errors}");
        }
    }
    office.set_nonblocking(true).unwrap();
    assert_eq!(office.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[tokio::test]
async fn any_other_request_does_even_beside_a_replica_on_loopback() {
    // It stands for the web proxy, and answers by itself.
    let (office, local) = (shelf(MODERN), shelf(MODERN));
    let web_proxy = office.url().await.replace("/mcp", "");
    let words = ["list", "--url", &local.url().await, "--url", "http://shelf.invalid/mcp"];
    assert_has(run(behind(&web_proxy, mrtr(&words))).await.1, &["write"]);
    assert_eq!(office.heard("tools/list")[0].header("host"), Some("shelf.invalid"));
    assert_eq!((local.heard("server/discover").len(), office.heard("server/discover").len()), (1, 0));
}
