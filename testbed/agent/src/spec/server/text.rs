//! The little that coldserve reads from a configuration's text. The server itself tells the rest.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

/// What comes before a directive.
pub const DIRECTIVE_START: &str = r"(?m)(?:^|[;{}])[ \t]*";
pub const HOSTS: &str = "/etc/hosts";
/// From a range that RFC 5737 keeps out of every real network. A sandbox has no route to it.
const UNREACHABLE: &str = "198.51.100.1";

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a test uses each pattern")
}

pub fn without_comments(text: &[u8]) -> String {
    static COMMENT_OR_QUOTE: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"(?m)("(?:[^"\\\n]|\\.)*"|'[^'\n]*')|(^|[ \t;{}])#.*"#));
    COMMENT_OR_QUOTE.replace_all(&String::from_utf8_lossy(text), "$1$2").into_owned()
}

fn first_groups(pattern: &str, code: &str) -> BTreeSet<String> {
    let groups = |found: regex_lite::Captures| Some(found.get(1)?.as_str().to_lowercase());
    regex(pattern).captures_iter(code).filter_map(groups).collect()
}

/// The first name of each site, in nginx's, Apache's or lighttpd's words. Patterns are left out.
pub fn site_names(code: &str) -> BTreeSet<String> {
    let directive = r#"(?:server_name\s|(?i:ServerName)\s|\$HTTP\["host"\]\s*==)"#;
    let name = r#"\s*"?(?:https?://|\.)?([A-Za-z0-9][\w.-]*)(?:[\s;":]|$)"#;
    first_groups(&[DIRECTIVE_START, r"(?:else\s+)?", directive, name].concat(), code)
}

/// An /etc/hosts for a server without a network, which would not start unless its upstreams' names resolved.
pub fn hosts_file(code: &str) -> String {
    let mut names =
        first_groups(r"(?:://|\bserver\s+|_pass\s+|server=|\bresolver\s+)([A-Za-z][\w.-]*)", code);
    names.extend(site_names(code));
    names.remove("localhost");
    let lines = names.iter().map(|name| format!("{UNREACHABLE} {name}\n"));
    format!("127.0.0.1 localhost\n::1 localhost\n{}", String::from_iter(lines))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sites_and_upstreams_are_found_in_each_servers_words() {
        let code = without_comments(
            br#"server { server_name _; } # server_name old.example;
            server { server_name A.example www.a.example; return 200 "a # b"; proxy_pass http://app:80; }
            server { server_name *.b.example; } upstream u { server db.internal:9000; }
              ServerName c.example:443
            $HTTP["host"] == "d.example" {"#,
        );
        assert!(code.contains("a # b"));
        assert_eq!(Vec::from_iter(site_names(&code)), ["a.example", "c.example", "d.example"]);
        let hosts = hosts_file(&code);
        assert!(hosts.contains(".1 app\n") && hosts.contains(".1 db.internal\n"), "{hosts}");
    }
}
