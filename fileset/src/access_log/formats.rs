//! The formats that are known without being told, and the ways in which a user tells of another.

use trial::{Error, Result};

use super::columns::{Chosen, Role};
use super::notation;
use super::template::Template;

pub(super) const COMBINED: &str = "Common or Combined";
pub(super) const HAPROXY: &str = "HAProxy";
pub(super) const ORACLE_GENERAL: &str = "oracleGeneral";

/// The one format that sets of format 1 were read in, in Apache's notation.
pub(super) const OF_FORMAT_1: &str = r#"%u[%{%d/%b/%Y:%H:%M:%S %z}t] "%r" %s %b"#;

/// In nginx's notation, where `$_` is any text. A line has the first that fits it, so those that
/// Combined would misread come before it. Each ends at the last field that matters, since makers
/// add fields at the end.
const KNOWN: [(&str, &str); 11] = [
    ("Kubernetes' wrapper", "$time std$stream F $log"),
    (
        "Apache's vhost_combined",
        r#"$site $address $ident $remote_user [$time_local]$_"$request" $status $size"#,
    ),
    ("lighttpd", r#"$address $site $user [$time_local] "$request" $status $size"#),
    ("Squid", "$msec $elapsed $address $result/$status $bytes_sent $method $url"),
    (
        "AWS ELB",
        r#"$time $balancer $address $backend $wait $work $reply $status $backend_status $received $sent_bytes "$request""#,
    ),
    (
        "AWS ALB",
        r#"$type $time $balancer $address $backend $wait $work $reply $status $backend_status $received $bytes_sent "$request""#,
    ),
    (
        "AWS S3",
        r#"$owner $bucket [$time] $remote_ip $requester $id $api.$operation $key "$request" $status $error $size $object_size"#,
    ),
    (
        "Envoy",
        r#"[$time] "$request" $status $flags $received $size $duration $upstream_time "$forwarded" "$agent" "$id" "$authority""#,
    ),
    (
        "Istio",
        r#"[$time] "$request" $status $flags $details $termination "$failure" $received $size $duration $upstream_time "$forwarded" "$agent" "$id" "$authority""#,
    ),
    (COMBINED, r#"$_[$time_local]$_"$request" $status $size"#),
    (
        HAPROXY,
        r#"$_[$time] $frontend $backend $timers/$timers/$timers/$timers/$timers $status $bytes_sent $_ "$request""#,
    ),
];

/// What `--log-format` says.
pub(super) enum Format {
    /// Any known one, with these names for the fields of JSON and the columns of tables.
    Known(Chosen),
    Own(Template),
    OracleGeneral,
}

pub(super) fn known() -> impl Iterator<Item = Template> {
    KNOWN.iter().map(|(name, text)| Template::new(name, notation::of_nginx(text), true))
}

impl Format {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let refuse = |why: &str| Error::input(format!("the log format {text:.200?} {why}"));
        if text.trim().eq_ignore_ascii_case(ORACLE_GENERAL) {
            return Ok(Self::OracleGeneral);
        }
        if text.contains(['$', '%']) {
            let template = Template::new("your own", notation::parse(text).map_err(refuse)?, false);
            return match [Role::Request, Role::Path].iter().any(|&role| template.columns.has(role))
            {
                true => Ok(Self::Own(template)),
                false => Err(refuse("has no path; it needs $request, $request_uri, %r or %U")),
            };
        }
        let field = |pair: &str| {
            let (role, name) = pair.split_once('=')?;
            Some((role.trim().to_lowercase().parse().ok()?, name.trim().to_owned()))
        };
        let fields = text.split(',').map(field).collect::<Option<_>>();
        fields.map(|fields| Self::Known(Chosen(fields))).ok_or_else(|| {
            refuse(
                "is not one; give nginx's log_format, Apache's LogFormat, oracleGeneral, or fields like \
                 path=req.url,size=len (there are also time, date, request, method, host, query, status, \
                 length, total, range, start, end and line). The usual formats need no option",
            )
        })
    }
}
