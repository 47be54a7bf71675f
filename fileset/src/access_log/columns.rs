//! What a field's name means, in any format.

use strum::{Display, EnumCount, EnumString};
use trial::{Facts, Layout};

/// What a field tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumCount, EnumString)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Role {
    Date,
    Time,
    /// The request line, with its method and its path.
    Request,
    Method,
    Host,
    Path,
    Query,
    Status,
    /// The bytes that were sent.
    Size,
    /// The bytes that the reply declared, which neither its headers nor a cut transfer change.
    Length,
    /// The whole file's size, even where a range of it was sent.
    Total,
    /// The reply's `Content-Range`, or the request's `Range`.
    Range,
    /// The first and the last byte of a range.
    Start,
    End,
    /// Another log's line, as a container's runtime wraps it.
    Line,
}

/// Of two fields with one role, the lower rank counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Meaning {
    pub(super) role: Role,
    pub(super) rank: u8,
    pub(super) form: Form,
}

/// How a field is written, where its name or its neighbours' tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Form {
    #[default]
    Usual,
    /// A time that counts so many to the second.
    PerSecond(u32),
    /// CloudFront escapes the percent signs of a URI once more.
    EscapedTwice,
}

impl Form {
    fn of(name: &str) -> Self {
        let name = name.to_lowercase();
        let last = name.trim_end_matches([')', ']']).rsplit_once([' ', '_', '(', '[', '-']);
        match last.map(|(_, unit)| unit).or(name.strip_prefix("timestamp")).unwrap_or_default() {
            "ms" | "msec" | "millis" | "milliseconds" => Self::PerSecond(1000),
            "us" | "µs" | "usec" | "micros" | "microseconds" => Self::PerSecond(1_000_000),
            "ns" | "nsec" | "nanos" | "nanoseconds" => Self::PerSecond(1_000_000_000),
            _ => Self::Usual,
        }
    }
}

/// The rank of a field that the user named.
pub(super) const CHOSEN: u8 = 0;

/// The usual names, best first, in the form that [`plain`] gives. A dot steps into an object.
const NAMES: [(Role, &str); Role::COUNT] = [
    (Role::Date, "date"),
    (
        Role::Time,
        "startutc starttime edgestarttimestamp timeiso8601 timelocal msec @timestamp timestamp ts \
         datetime timestamp(s) timestamp(ms) timestamp(us) timestamp(ns) timestampms timestampus \
         timestampns time",
    ),
    (Role::Request, "request requestline"),
    (
        Role::Method,
        "requestmethod method httpmethod verb csmethod clientrequestmethod request.method \
         req.method http.request.method http.method httprequest.requestmethod",
    ),
    (
        Role::Host,
        "httphost xhostheader hostheader requesthost request.host clientrequesthost cshost cs(host) \
         url.domain authority vhost virtualhost host site bucket domainname servername ssitename",
    ),
    (
        Role::Path,
        "requesturi requesturl requestpath request.uri request.url request.path req.url \
         clientrequesturi clientrequestpath url.original url.full httprequest.requesturl http.url \
         csuri url uri csuristem uristem url.path documenturi path",
    ),
    (Role::Query, "csuriquery querystring url.query args query"),
    (
        Role::Status,
        "statuscode httpstatus responsecode responsestatus scstatus downstreamstatus \
         edgeresponsestatus elbstatuscode http.response.statuscode http.statuscode httprequest.status \
         response.status response.statuscode res.statuscode status response code",
    ),
    (
        Role::Size,
        "bodybytessent bodybytes responsebodysize downstreamcontentsize edgeresponsebodybytes \
         http.response.body.bytes bytessent sentbytes scbytes edgeresponsebytes http.response.bytes \
         httprequest.responsesize responsesize responsebytes responselength response.size \
         response.bytes bytesout size bytes length",
    ),
    (Role::Length, "sccontentlen senthttpcontentlength"),
    (Role::Total, "objectsize"),
    (
        Role::Range,
        "senthttpcontentrange contentrange respheaders.contentrange downstreamcontentrange \
         httprange request.headers.range requestrange range",
    ),
    (Role::Start, "scrangestart rangestart"),
    (Role::End, "scrangeend rangeend"),
    (Role::Line, "log message textpayload"),
];

/// Common Log Format calls the client `host`, and what is made from it does too. Beside one of
/// these, that name is the site's.
const CLIENTS: &str = "remoteaddr remoteaddress remoteip remotehost remote clientip clientaddr \
    clientaddress client cip ip sourceip";

/// In JSON, only these fields of Common Log Format show that `host` is the client.
const USERS: &str = "user ident useridentifier logname authuser";

/// By their makers' documentation, these count the reply's headers too.
const WITH_HEADERS: &str =
    "bytessent scbytes edgeresponsebytes http.response.bytes httprequest.responsesize";

fn plain(name: &str) -> String {
    name.to_lowercase().replace(['_', '-', ' '], "")
}

fn is_among(name: &str, names: &str) -> bool {
    let name = plain(name);
    names.split(' ').any(|known| known == name)
}

/// The fields that a user named, each with its role.
#[derive(Clone, Debug, Default)]
pub(super) struct Chosen(pub(super) Vec<(Role, String)>);

impl Chosen {
    pub(super) fn meaning(&self, name: &str) -> Option<Meaning> {
        let (form, name) = (Form::of(name), plain(name));
        if let Some(&(role, _)) = self.0.iter().find(|(_, chosen)| plain(chosen) == name) {
            return Some(Meaning { role, rank: CHOSEN, form });
        }
        let is_open = |role: Role| self.0.iter().all(|&(taken, _)| taken != role);
        NAMES.iter().filter(|(role, _)| is_open(*role)).find_map(|&(role, names)| {
            let place = names.split(' ').position(|known| known == name)?;
            Some(Meaning { role, rank: CHOSEN + 1 + place as u8, form })
        })
    }

    /// Whether an object of this name may hold a field with a meaning.
    pub(super) fn looks_into(&self, object: &str) -> bool {
        let start = plain(object) + ".";
        self.0.iter().any(|(_, name)| plain(name).starts_with(&start))
            || NAMES.iter().flat_map(|(_, names)| names.split(' ')).any(|n| n.starts_with(&start))
    }
}

/// A format's fields, and how many lines were read with them.
#[derive(Debug, Default)]
pub(super) struct Columns {
    pub(super) names: Vec<String>,
    pub(super) meanings: Vec<Option<Meaning>>,
    pub(super) lines: u64,
}

impl Columns {
    pub(super) fn of_table(names: Vec<String>, chosen: &Chosen) -> Self {
        Self::new(true, names, chosen)
    }

    pub(super) fn of_json(names: Vec<String>, chosen: &Chosen) -> Self {
        Self::new(names.iter().any(|name| is_among(name, USERS)), names, chosen)
    }

    fn new(may_be_common: bool, names: Vec<String>, chosen: &Chosen) -> Self {
        let host_is_client = may_be_common && !names.iter().any(|name| is_among(name, CLIENTS));
        let is_cloudfronts = names.iter().any(|name| name.starts_with("x-edge-"));
        let meaning = |name: &String| {
            let may_be_the_client = host_is_client && plain(name) == "host";
            let meaning = chosen
                .meaning(name)
                .filter(|meaning| meaning.rank == CHOSEN || !may_be_the_client)?;
            let is_escaped = is_cloudfronts && matches!(meaning.role, Role::Path | Role::Query);
            Some(if is_escaped { Meaning { form: Form::EscapedTwice, ..meaning } } else { meaning })
        };
        Self { meanings: names.iter().map(meaning).collect(), names, lines: 0 }
    }

    /// The name of the best field with this role.
    pub(super) fn name_of(&self, role: Role) -> Option<&String> {
        let fields = self.names.iter().zip(&self.meanings);
        let fields = fields.filter_map(|(name, meaning)| Some((name, (*meaning)?)));
        let best = fields.filter(|(_, one)| one.role == role).min_by_key(|(_, one)| one.rank);
        best.map(|(name, _)| name)
    }

    pub(super) fn has(&self, role: Role) -> bool {
        self.name_of(role).is_some()
    }

    pub(super) fn layout(&self, format: &str) -> Layout {
        let used = NAMES.map(|(role, _)| Some((role.to_string(), self.name_of(role)?.clone())));
        let mut used: Facts = used.into_iter().flatten().collect();
        let is_wrapper = !self.has(Role::Request) && !self.has(Role::Path) && self.has(Role::Line);
        if is_wrapper || self.has(Role::Size) {
            used.retain(|role, _| (*role == Role::Line.to_string()) == is_wrapper);
        }
        let mut ignored = Vec::<String>::new();
        for name in self.names.iter().filter(|name| *name != "_") {
            if !used.values().chain(&ignored).any(|other| other == name) {
                ignored.push(name.clone());
            }
        }
        Layout::new(format, self.lines, used, ignored)
    }

    /// What a reader must assume, or cannot know, with these fields.
    pub(super) fn caveats(&self) -> Vec<String> {
        if !self.has(Role::Request) && !self.has(Role::Path) {
            return Vec::new();
        }
        let counts_headers = self.name_of(Role::Size).is_some_and(|n| is_among(n, WITH_HEADERS));
        let has_bare_host = self.names.iter().any(|name| plain(name) == "host");
        let caveats = [
            (
                !self.has(Role::Request) && !self.has(Role::Method),
                "no field has the method, so each request counts as a GET",
            ),
            (!self.has(Role::Status), "no field has the status, so each reply counts as a 200"),
            (
                counts_headers && !self.has(Role::Length) && !self.has(Role::Total),
                "sizes in this format include the reply's headers, so files come out a few hundred bytes too large",
            ),
            (
                has_bare_host && !self.has(Role::Host),
                "`host` is taken for the client; if it is the site, give the log format `host=host`",
            ),
        ];
        caveats.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.into()).collect()
    }
}
