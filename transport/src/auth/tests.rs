use serde_json::{Value, json};

use super::{Authorization, SetupError, TokenError, insufficient_scope};

const ROOT: &str = "/.well-known/oauth-protected-resource";

fn protecting(url: &str) -> Result<Authorization, SetupError> {
    Authorization::new(url, |_: String| async { Err(TokenError::invalid("No")) })
}

fn metadata(authorization: &Authorization, path: &str) -> Option<Value> {
    authorization.metadata(path).map(|document| serde_json::from_slice(&document).unwrap())
}

#[test]
fn the_metadata_names_each_issuer_and_scope_once() {
    let authorization = protecting("https://mcp.example.com/mcp")
        .unwrap()
        .issuer("https://a.example.com/")
        .issuer("https://b.example.com")
        .issuer("https://a.example.com/")
        .scopes(["read write", "offline_access", "qu\"ote"])
        .scopes(["read"]);
    let expected = json!({
        "resource": "https://mcp.example.com/mcp",
        "authorization_servers": ["https://a.example.com/", "https://b.example.com"],
        "scopes_supported": ["read", "write"],
        "bearer_methods_supported": ["header"],
    });
    assert_eq!(metadata(&authorization, ROOT), Some(expected));
}

#[test]
fn the_metadata_leaves_out_empty_lists() {
    let expected = json!({"resource": "http://127.0.0.1:8000/mcp", "bearer_methods_supported": ["header"]});
    assert_eq!(metadata(&protecting("http://127.0.0.1:8000/mcp").unwrap(), ROOT), Some(expected));
}

#[test]
fn the_metadata_is_at_the_root_and_at_the_resources_own_path_only() {
    for url in ["https://example.com/public/mcp", "https://example.com/public/mcp/"] {
        let authorization = protecting(url).unwrap();
        for inserted in ["", "/", "/public/mcp", "/public/mcp/"] {
            assert_eq!(metadata(&authorization, &format!("{ROOT}{inserted}")).unwrap()["resource"], url);
        }
        for inserted in ["s", "/public", "/mcp", "/public/mcp/more", "public/mcp"] {
            assert_eq!(metadata(&authorization, &format!("{ROOT}{inserted}")), None, "{inserted}");
        }
        assert_eq!(metadata(&authorization, "/public/mcp"), None);
    }
}

#[test]
fn the_resource_and_its_host_are_canonical() {
    for (given, resource, host) in [
        ("HTTPS://MCP.Example.com/Mcp", "https://mcp.example.com/Mcp", "mcp.example.com"),
        ("https://mcp.example.com/", "https://mcp.example.com", "mcp.example.com"),
        ("https://mcp.example.com:443/mcp", "https://mcp.example.com/mcp", "mcp.example.com"),
        ("https://mcp.example.com:8443", "https://mcp.example.com:8443", "mcp.example.com:8443"),
        ("http://[::1]:8000/mcp", "http://[::1]:8000/mcp", "[::1]:8000"),
    ] {
        let authorization = protecting(given).unwrap();
        assert_eq!(metadata(&authorization, ROOT).unwrap()["resource"], resource);
        assert_eq!(authorization.host(), host);
    }
}

#[test]
fn a_url_that_cannot_name_a_resource_is_refused_with_the_reason() {
    for (url, reason) in [
        ("mcp.example.com", "must start with https://"),
        ("/mcp", "must start with https://"),
        ("ftp://mcp.example.com", "must start with https://"),
        ("https://mcp.example.com#top", "fragment"),
        ("https://mcp.example.com/mcp?a=b", "query"),
        ("https://ada:secret@mcp.example.com", "password"),
        ("https://mcp.example.com/\"mcp\"", "percent-encoded"),
        ("https://mcp.example.com:99999/mcp", "port"),
        ("https:///mcp", "host"),
        ("https://:80/mcp", "host"),
    ] {
        let error = protecting(url).unwrap_err().to_string();
        assert!(error.contains(reason) && !error.contains("secret"), "{url}: {error}");
    }
}

#[test]
fn a_scope_challenge_names_what_is_needed_and_any_metadata() {
    let authorization = protecting("https://example.com/mcp").unwrap().scopes(["read"]);
    let needed = ["admin".to_owned(), "files:write".to_owned()];
    let bare = r#"Bearer error="insufficient_scope", scope="admin files:write""#;
    assert_eq!(insufficient_scope(None, &needed), bare);
    assert_eq!(
        insufficient_scope(Some(&authorization), &needed),
        format!(r#"{bare}, resource_metadata="https://example.com{ROOT}/mcp""#)
    );
}

#[test]
fn an_odd_scope_cannot_break_its_challenge() {
    let header = insufficient_scope(None, &["a\"\\\né".to_owned()]);
    assert_eq!(header, r#"Bearer error="insufficient_scope", scope="a'? ?""#);
}
