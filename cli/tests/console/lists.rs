//! Lists of several pages.

use super::*;

/// A console whose every page but the first has the same review, and whose cursors are numbers.
async fn pages(next: fn(u32) -> Option<u32>) -> Site {
    let page = move |uri: Uri| async move {
        let at = uri.query().map_or(0, |query| query.strip_prefix("cursor=%26").unwrap().parse().unwrap());
        let items = if at == 0 { String::new() } else { review_document("the-id", "{}") };
        format!(r#"{{"reviews":[{items}],"next":{}}}"#, json!(next(at).map(|next| format!("&{next}"))))
    };
    Site::serve(Router::new().fallback(page)).await
}

#[tokio::test]
async fn an_empty_page_is_not_the_end_and_an_item_is_listed_once() {
    let site = pages(|at| (at < 3).then_some(at + 1)).await;
    assert_eq!(site.run("bea", &["reviews"]).await.has(0, ["the-id"]).out.lines().count(), 2);
    assert_eq!(site.requests().len(), 4);
}

#[tokio::test]
async fn a_list_that_never_ends_is_printed_as_far_as_it_got_and_fails() {
    let circle = pages(|at| Some(at % 2 + 1)).await;
    let document = circle.run("bea", &["reviews", "--json"]).await.has(1, ["same cursor twice"]).json();
    assert_eq!(document["reviews"][0]["id"], "the-id");
    assert!(document["error"]["message"].as_str().unwrap().contains("incomplete"));

    let endless = pages(|at| Some(at + 1)).await;
    assert!(endless.run("bea", &["reviews"]).await.has(1, ["10000 pages"]).out.contains("the-id"));
    assert_eq!(endless.requests().len(), 10_000);
}

#[tokio::test]
async fn a_list_that_lacks_a_shard_is_printed_and_fails() {
    let page = async || format!(r#"{{"reviews":[{}],"next":null,"partial":true}}"#, review_document("the-id", "{}"));
    let site = Site::serve(Router::new().fallback(page)).await;
    assert!(site.run("bea", &["reviews"]).await.has(1, ["part of the store did not answer"]).out.contains("the-id"));
}
