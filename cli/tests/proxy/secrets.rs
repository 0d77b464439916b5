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
            &["reviews", "--timeout", "5", "--url", &console, "--header", "Authorization: Bearer bea-web"],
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

#[tokio::test]
async fn a_headers_variables_are_filled_in_by_every_command() {
    let proxy = Proxy::start(&(at_url(&shelf(MODERN)).await + USERS)).await;
    let try_with = async |words: &[&str], header: &str, token: &str| {
        let mut command = mrtr(words);
        command.args(["--header", header]).env("TOKEN", token).env("SITE", &proxy.site);
        let (status, _, errors) = run(command).await;
        (status, errors)
    };
    for (words, token) in [
        (&["list", "--url", "${SITE}/mcp"][..], "ada"),
        (&["proxy", "--explain", "--url", "${SITE}/mcp"], "ada"),
        (&["reviews", "--url", "${SITE}/console"], "bea-web"),
    ] {
        assert_eq!(try_with(words, "Authorization:${TOKEN}", &format!("Bearer {token}\r")).await.0, 0, "{words:?}");
        for (header, token, wanted) in [
            ("Authorization: Bearer ${ABSENT}", "", "no variable ABSENT"),
            ("Authorization: Bearer ${TOKEN}", "", "the variable is empty"),
            ("Authorization: Bearer $TOKEN", "", "write a variable as ${NAME}"),
            ("Authorization: Bearer ${TOKEN}", "SECRET\u{200b}", "U+200B (a zero-width space)"),
            ("Authorization: Bearer ${TOKEN}", "SECRET", "401"),
        ] {
            let (status, errors) = try_with(words, header, token).await;
            assert!(status != 0 && errors.contains(wanted) && !errors.contains("SECRET"), "{words:?}: {errors}");
        }
    }
}
