//! Pages of tools.

use super::*;

/// How many tools and pages were read, and whether that was all. `page` gives a page's one tool and its cursor.
async fn read(page: fn(usize) -> (usize, Value)) -> (usize, usize, bool) {
    let server = Scripted::modern().on("tools/list", move |heard| {
        let (tool, cursor) = page(heard.earlier);
        vec![heard.result(json!({"tools": [{"name": tool.to_string()}], "nextCursor": cursor}))]
    });
    let tools = in_process(&server).connect().await.unwrap().list_tools().await.unwrap();
    (tools.usable().len(), server.heard("tools/list").len(), tools.is_whole())
}

#[tokio::test]
async fn every_page_is_read_even_after_an_empty_cursor() {
    assert_eq!(read(|page| (page, [json!("a"), json!(""), Value::Null][page].clone())).await, (3, 3, true));
}

#[tokio::test]
async fn a_cursor_that_never_ends_is_survived() {
    assert_eq!(read(|_| (0, json!("same"))).await, (1, 2, true));
    assert_eq!(read(|page| (page % 3, json!((page % 3).to_string()))).await, (3, 4, true));
    assert_eq!(read(|page| (0, json!(page.to_string()))).await, (1, 21, false));
    assert_eq!(read(|page| (page, json!(page.to_string()))).await, (1000, 1000, false));
}

#[tokio::test]
async fn one_bad_entry_does_not_lose_the_others() {
    let server = Scripted::legacy().listing(json!([7, {"description": "No name"}, {"name": "t", "x-vendor": 1}]));
    let tools = in_process(&server).connect().await.unwrap().list_tools().await.unwrap();
    assert_eq!(tools.get("t").unwrap().definition().get("x-vendor").unwrap().text(), "1");
    assert_eq!(tools.rejected().collect::<Vec<_>>(), [("", "it has no name")]);
}

#[tokio::test]
async fn a_reply_that_is_no_list_is_an_error() {
    let list = async |server: Scripted| in_process(&server).connect().await.unwrap().list_tools().await;
    assert_unusable(list(Scripted::legacy().listing(json!({}))).await, "no list of tools");
    assert!(matches!(
        list(Scripted::legacy().on("tools/list", |heard| vec![heard.error(-32601, Value::Null)])).await,
        Err(Error::Refused(_))
    ));
}
