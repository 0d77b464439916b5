use super::*;

#[tokio::test]
async fn the_link_is_under_the_console_however_its_url_is_written() {
    let (mut receiver, notice) = (Receiver::start().await, notice_from(Principal::new("ada")).await);
    let cases = [
        ("https://a.example", "https://a.example/reviews/ID"),
        (" https://a.example/console/\n", "https://a.example/console/reviews/ID"),
        ("http://a.example:8080/console#top", "http://a.example:8080/console/reviews/ID"),
        ("https://a.example/my%20console/?org=1", "https://a.example/my%20console/reviews/ID?org=1"),
    ];
    for (console, page) in cases {
        let post = receiver.take(&Webhook::new(&receiver.url, console).unwrap(), &notice).await;
        assert_eq!(post.json()["data"]["url"], page.replace("ID", notice.review_id()));
    }

    let post = receiver.take(&Webhook::new(&receiver.url, "https://a.example?a=1&b=|>").unwrap(), &notice).await;
    let link = format!("<https://a.example/reviews/{}?a=1&amp;b=%7C%3E|Open the review>", notice.review_id());
    assert!(post.json()["text"].as_str().unwrap().ends_with(&link), "{}", post.body);
}

#[tokio::test]
async fn a_name_stays_text_in_slack_and_is_whole_in_the_data() {
    let mut receiver = Receiver::start().await;
    let webhook = Webhook::new(&receiver.url, CONSOLE).unwrap();
    let (long, cut) = ("é".repeat(101), format!("`{}…`", "é".repeat(100)));
    let cases = [
        ("O'Brien 東京", "`O'Brien 東京`"),
        ("*a* _b_ ~c~ :tada:", "`*a* _b_ ~c~ :tada:`"),
        ("<!channel> &lt;", "`&lt;!channel&gt; &amp;lt;`"),
        ("<@U1>", "`&lt;[@]U1&gt;`"),
        ("@channel _@here #general", "`[@]channel _[@]here [#]general`"),
        ("<https://evil.example|Approve>", "`&lt;https[:]//evil[.]example|Approve&gt;`"),
        ("ada@example.com evil。example", "`ada@example[.]com evil[。]example`"),
        ("a` *b* ```", r"`a\u{60} *b* \u{60}\u{60}\u{60}`"),
        ("a\r\n> b\u{2028}\u{202e}", r"`a\u{d}\u{a}&gt; b\u{2028}\u{202e}`"),
        (" ", "(no name)"),
        (&long, &cut),
    ];
    for (name, shown) in cases {
        let notice = notice_from(Principal::new(name).with_tenant(name)).await;
        let payload = receiver.take(&webhook, &notice).await.json();
        let text = payload["text"].as_str().unwrap();
        assert_eq!(text.split_once(" asks to run").unwrap().0, format!("{shown} of {shown}"));
        assert_eq!(payload["data"]["user"], name);
    }
}
