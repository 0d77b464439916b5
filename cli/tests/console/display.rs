//! How a caller's text is shown.

use super::*;

#[tokio::test]
async fn a_callers_text_cannot_steer_the_terminal_or_forge_a_line() {
    let bank = Bank::new().await;
    let hostile = format!(
        "\u{1b}[2J\r\u{9b}\u{202e}\u{e0041}\u{2028}\nArguments:\nVotes: 2 of 2\t{}end{}tail",
        "\n".repeat(200),
        " ".repeat(500)
    );
    let arguments = json!({"to": hostile, &hostile: 1});
    bank.agent(&hostile).begin("pay", arguments.clone()).await;
    let (review, call) = (bank.open_reviews().await.remove(0), bank.only_call().await);
    let is_safe = |shown: &str| !shown.contains(mrtr::is_invisible) && !shown.contains('\t');

    let marks = ["<U+001B>[2J", "<U+E0041>", "<199 blank lines>", "end<500 spaces>tail", r"end\<500 spaces>tail"];
    let shown = bank.run("bea", &["reviews", &review]).await.has(0, marks).out;
    assert!(is_safe(&shown) && shown.lines().count() < 40, "{shown}");
    assert_eq!(headings(&shown), HEADINGS);
    for (user, list) in [("bea", "reviews"), ("ops", "calls")] {
        let table = bank.run(user, &[list]).await.has(0, []).out;
        assert!(is_safe(&table) && table.lines().count() == 2, "{table}");
    }
    let ran = bank.run("bea", &["reviews", &review, "--json"]).await;
    assert!(is_safe(&ran.out) && ran.json()["arguments"] == arguments, "{}", ran.out);

    assert!(is_safe(&bank.run("bea", &["reject", &review, "--reason", &hostile]).await.has(0, []).out));
    let shown = bank.run("ops", &["calls", &call]).await.has(0, ["rejected by bea"]).out;
    let expected =
        ["Call", "State", "Caller", "Server", "Tool", "Began", "Arguments", &format!("Review {review}"), "History"];
    assert!(is_safe(&shown), "{shown}");
    assert_eq!(headings(&shown), expected);
}

#[tokio::test]
async fn columns_are_aligned_by_display_width() {
    let bank = Bank::new().await;
    for name in ["ada", "山田太郎", "e\u{301}mile"] {
        bank.agent(name).begin("pay", json!({})).await;
    }
    let table = bank.run("bea", &["reviews"]).await.has(0, ["山田太郎"]).out;
    let starts: Vec<_> = table.lines().skip(1).map(|row| row.split("0/2").next().unwrap().width()).collect();
    assert_eq!(starts, [table.find("VOTES").unwrap(); 3]);
}

#[tokio::test]
async fn deep_and_long_arguments_are_shown_whole() {
    let bank = Bank::new().await;
    let long = format!("{}the-end", "word ".repeat(20_000));
    let (_, id) =
        bank.payment(json!({"long": long, "deep": (0..120).fold(json!("core"), |inner, _| json!([inner]))})).await;
    bank.run("bea", &["approve", &id, "--yes"]).await.has(0, [&long, r#""core""#]);

    let arguments = format!(r#"{{"z":1.10,"a":{}123456789012345678901234567890{}}}"#, "[".repeat(126), "]".repeat(126));
    let document = review_document("r", &arguments);
    let page = format!(r#"{{"reviews":[{document}],"next":null}}"#);
    let squeezed = |text: &str| text.replace([' ', '\n', '│'], "");
    let ran = Site::replying(page).await.run("bea", &["reviews", "--json"]).await.has(0, []);
    assert_eq!(squeezed(&ran.out), format!(r#"{{"reviews":[{}]}}"#, squeezed(&document)));
    let ran = Site::replying(document).await.run("bea", &["reviews", "r"]).await.has(0, []);
    assert!(squeezed(&ran.out).contains(&arguments), "{}", ran.out);
}
