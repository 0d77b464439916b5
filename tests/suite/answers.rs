//! Answers as people really give them, other input requests, and clients that cannot be asked.

use crate::{
    forms::{Profile, asking},
    support::*,
};

fn answer(changes: Value) -> Answer {
    let mut content = json!({"zip": "10115", "age": 30, "plan": "pro"});
    content.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    Answer::accept(content)
}

fn profile() -> Fleet<'static> {
    asking(|| Elicit::<Profile>::form("About you?"))
}

#[tokio::test]
async fn what_is_unambiguous_is_taken() {
    let fleet = profile();
    for (typed, read) in [
        (json!({"age": 30.0}), "age: 30,"),
        (json!({"age": " +30 "}), "age: 30,"),
        (json!({"age": "30.0"}), "age: 30,"),
        (json!({"ratio": "0.500"}), "ratio: Some(0.5)"),
        (json!({"newsletter": " TRUE"}), "newsletter: true"),
        (json!({"newsletter": "False"}), "newsletter: false"),
        (json!({"plan": "FREE "}), "plan: Free"),
        (json!({"plan": "free of charge"}), "plan: Free"),
        (json!({"email": "", "ratio": " ", "backup": null, "copies": ""}), "email: None, age: 30, ratio: None"),
        (json!({"copies": null}), "copies: 3"),
        (json!({"email": " ada@example.com "}), "Some(\"ada@example.com\")"),
        (json!({"born": "2024-02-29"}), "Some(\"2024-02-29\")"),
        (json!({"toppings": ["HAM", "ham", "egg"]}), "[Ham, Egg]"),
        (json!({"toppings": "egg, ham"}), "[Egg, Ham]"),
        (json!({"zip": 10115, "unknown": {}}), "zip: \"10115\""),
        (json!({"zip": "東京都港区"}), "東京都港区"),
    ] {
        assert_has(fleet.client(MODERN).call("t", none(), [answer(typed)]).await.text(), &[read]);
    }
}

#[tokio::test]
async fn an_invalid_answer_is_asked_again_with_the_field_the_reason_and_the_rest_kept() {
    let fleet = profile();
    for (field, typed, reason) in [
        ("age", json!(17), "at least 18"),
        ("age", json!(30.5), "whole number"),
        ("age", json!("1,000"), "whole number"),
        ("age", json!("1.000"), "whole number"),
        ("age", json!(null), "is required"),
        ("age", json!(5_000_000_000_u64), "u32"),
        ("ratio", json!("NaN"), "must be a number"),
        ("ratio", json!("0,5"), "must be a number"),
        ("zip", json!("1"), "at least 5 characters"),
        ("email", json!("nope"), "email address"),
        ("born", json!("03/04/2026"), "YYYY-MM-DD"),
        ("born", json!("2025-02-29"), "YYYY-MM-DD"),
        ("code", json!("abc"), "pattern"),
        ("backup", json!("gold"), "\"free\", \"pro\""),
        ("newsletter", json!("maybe"), "true or false"),
        ("toppings", json!(["ham", "jam"]), "one of"),
    ] {
        for version in BOTH_ERAS {
            let again = fleet.client(version).begin("t", none()).await.answer([answer(json!({field: typed}))]).await;
            assert!(again.question().message().starts_with("About you?\n\n"));
            assert_has(again.question().message(), &[&format!("`{field}`"), reason]);
            let fields = &again.question().schema().unwrap()["properties"];
            assert!(fields["plan"]["default"] == "pro" && (typed.is_null() || fields[field]["default"] != typed));
            assert!(again.answer([answer(none())]).await.is_success());
        }
    }
}

#[tokio::test]
async fn an_option_that_matches_twice_is_not_guessed() {
    let fleet = asking(|| Elicit::choice("?", ["Polish", "polish"]));
    let again = fleet.client(MODERN).begin("t", none()).await.answer([Answer::accept("POLISH")]).await;
    assert_has(again.question().message(), &["more than one"]);
    assert_eq!(again.answer([Answer::accept("polish")]).await.text(), "\"polish\"");
}

#[tokio::test]
async fn after_three_repeats_the_error_names_the_field() {
    let fleet = profile();
    for version in ASKABLE {
        let junk =
            [Answer::raw(json!({"action": "approve"})), Answer::raw(json!({"action": "accept", "content": [1]}))];
        let answers = junk.into_iter().chain([answer(json!({"age": 1})), answer(json!({"age": 2}))]);
        assert_has(fleet.client(version).call("t", none(), answers).await.failure(), &["`q`", "`age`"]);
    }
}

#[tokio::test]
async fn a_refusal_stands_whatever_its_content() {
    let fleet = profile();
    for (version, action) in [(MODERN, "decline"), (MODERN, "cancel"), (LEGACY, "decline")] {
        for content in [json!(null), json!("junk"), json!({"zip": "10115", "age": 30, "plan": "pro"})] {
            let refusal = Answer::raw(json!({"action": action, "content": content}));
            assert_has(fleet.client(version).call("t", none(), [refusal]).await.failure(), &["The client", action]);
        }
    }
}

#[tokio::test]
async fn a_fallback_is_for_clients_that_cannot_be_asked_and_for_no_others() {
    let fleet = asking(|| Elicit::text("Name?").fallback("stranger".into()));
    for &version in ProtocolVersion::ALL {
        assert_eq!(fleet.client(version).with_capabilities([]).call("t", none(), []).await.text(), "\"stranger\"");
    }
    for refusal in [Answer::decline(), Answer::fail("no UI"), Answer::silent()] {
        assert!(!fleet.client(LEGACY).call("t", none(), [refusal]).await.is_success());
    }
}

on_every_store!(
    async fn sampling_and_roots_share_a_round_with_a_question(backend: &Backend) {
        let handler = |ctx: Context| async move {
            let request = Sampling::new("Greet.", 20).system("Be brief.").temperature(0.5).model_hint("small");
            let (name, roots, greeting) = futures::try_join!(
                ctx.elicit::<String>("a", "Name?"),
                ctx.ask("b", Elicit::roots()),
                ctx.ask("c", Elicit::sample(request)),
            )?;
            Ok(format!("{} {name} in {}", greeting.text(), roots.as_slice()[0].uri()))
        };
        let fleet = backend.with_tool(move || Tool::new("t", handler));
        let answers = || [Answer::accept("Ada"), Answer::roots(["file:///src"]), Answer::sampled("Hello")];
        let asked = fleet.client(MODERN).begin("t", none()).await;
        assert_eq!(asked.questions()[2].params()["systemPrompt"], "Be brief.");
        let again = asked
            .answer([Answer::accept("Ada"), Answer::raw(none()), Answer::raw(json!({"model": "m", "content": 7}))])
            .await;
        assert_eq!(again.answer(answers().into_iter().skip(1)).await.text(), "Hello Ada in file:///src");
        for version in ASKABLE {
            assert_eq!(fleet.client(version).call("t", none(), answers()).await.text(), "Hello Ada in file:///src");
        }
        let refusal =
            fleet.client(MODERN).with_capabilities([Capability::Form, Capability::Roots]).begin("t", none()).await;
        assert_eq!(refusal.error().unwrap()["data"]["requiredCapabilities"], json!({"sampling": {}}));
    }

    async fn a_capability_can_be_ignored_by_the_clients_name_and_version(backend: &Backend) {
        let fleet = backend.fleet(|server| {
            server.ignore_capability(Capability::Form, |name, version| name == "host" && version.starts_with("1."))
        });
        for version in BOTH_ERAS {
            assert_has(
                fleet.client(version).with_name("host", "1.2").begin("delete", table()).await.failure(),
                &["elicitation"],
            );
            assert!(fleet.client(version).with_name("host", "2.0").begin("delete", table()).await.is_waiting());
        }
    }
);
