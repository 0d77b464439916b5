use super::*;

/// Nothing is sent here.
const URL: &str = "https://hooks.example.com/hush-hush";

#[test]
fn a_bad_url_is_refused_without_being_quoted() {
    let cases = [
        ("", CONSOLE, "the webhook's URL must start with https:// or http://"),
        ("hooks.example.com/hush-hush", CONSOLE, "the webhook's URL must start with https:// or http://"),
        ("http://hooks.example.com/hush-hush", CONSOLE, "the webhook's URL must use https, unless it is on loopback"),
        ("ftp://localhost/hush-hush", CONSOLE, "the webhook's URL must start with https:// or http://"),
        (URL, "/console", "the console's URL must start with https:// or http://"),
        (URL, "localhost:8080", "the console's URL must start with https:// or http://"),
        (
            URL,
            "https://ada:hush@a.example",
            "the console's URL must not have a user name or password, since every notice shows it",
        ),
    ];
    for (url, console, message) in cases {
        assert_eq!(Webhook::new(url, console).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_bad_secret_is_refused_without_being_quoted() {
    let not_base64 = "must be base64, with or without `whsec_` before it";
    let cases = [
        ("", "is empty"),
        ("whsec_\n", "is empty"),
        ("hush-hush!", not_base64),
        (&secret().replace("whsec_", "whsk_"), not_base64),
        (&STANDARD.encode(&KEY[..23]), "must be the base64 of at least 24 bytes"),
    ];
    let webhook = Webhook::new(URL, CONSOLE).unwrap();
    for (secret, fault) in cases {
        let error = webhook.clone().signed_with(secret).unwrap_err();
        assert_eq!(error.to_string(), format!("the webhook's secret {fault}; `openssl rand -base64 32` makes one"));
    }
}

#[test]
fn debug_shows_neither_the_url_nor_the_secret() {
    let webhook = Webhook::new(URL, CONSOLE).unwrap().signed_with(secret()).unwrap();
    assert_eq!(format!("{webhook:?}"), "Webhook { is_signed: true, .. }");
}

#[tokio::test]
async fn a_secret_works_as_people_paste_it() {
    let (mut receiver, notice) = (Receiver::start().await, notice_from(Principal::new("ada")).await);
    let (webhook, bare) = (Webhook::new(format!(" {}\n", receiver.url), CONSOLE).unwrap(), STANDARD.encode(KEY));
    let wrapped = format!("{}\n{}\n", &bare[..20], &bare[20..]);
    for pasted in [&bare, bare.trim_end_matches('='), &wrapped, &format!("  whsec_{bare}\r\n")] {
        let post = receiver.take(&webhook.clone().signed_with(pasted).unwrap(), &notice).await;
        assert!(post.is_signed_with(KEY), "{pasted:?}");
    }
}

#[tokio::test]
async fn there_is_one_signature_for_each_secret() {
    let (mut receiver, notice) = (Receiver::start().await, notice_from(Principal::new("ada")).await);
    let unsigned = Webhook::new(&receiver.url, CONSOLE).unwrap();
    assert!(!receiver.take(&unsigned, &notice).await.headers.contains_key("webhook-signature"));

    let rotating = unsigned.signed_with(secret()).unwrap().signed_with(STANDARD.encode([7; 24])).unwrap();
    let post = receiver.take(&rotating, &notice).await;
    assert!(post.is_signed_with(KEY) && post.is_signed_with(&[7; 24]));
}
