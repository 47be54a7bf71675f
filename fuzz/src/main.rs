//! Feeds the parser that `$PARSER` names. An error is a fine answer; a panic or a hang is not.

#![no_main]

// These are private to their crates.
#[allow(dead_code)]
#[path = "../../testbed/machines/src/ssh/agentless/columns.rs"]
mod columns;
#[allow(dead_code)]
#[path = "../../loadgen/src/sys/hpack.rs"]
mod hpack;
#[allow(dead_code, unused_imports)]
#[path = "../../server-variants/src/http/mod.rs"]
mod http;
#[allow(dead_code)]
#[path = "../../loadgen/src/http2/mod.rs"]
mod http2;
#[allow(dead_code)]
#[path = "../../loadgen/src/reply/parser.rs"]
mod reply;

/// All that `http2` takes from its crate, besides `reply`.
mod sys {
    pub(crate) use crate::hpack;
}

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::LazyLock;

use fileset::{Catalog, Design, FileSet, Logs};
use loadgen::Playlist;
use trial::units::{Bandwidth, Rate, Share, Size, Span};

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("set PARSER"));
static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = || {
        let path = FOLDER.path().join(fileset::MANIFEST);
        std::fs::write(&path, bytes).map(|()| path).unwrap()
    };
    let text = String::from_utf8_lossy(bytes);
    match PARSER.as_str() {
        "request" => request(bytes),
        "reply" => assert_eq!(replies(bytes, usize::MAX), replies(bytes, 1 + bytes.len() % 7)),
        "frames" => assert_eq!(streams(bytes, usize::MAX), streams(bytes, 1 + bytes.len() % 7)),
        "records" => records(bytes),
        "columns" => drop((columns::vmstat(&text), columns::iostat(&text, None))),
        "notations" => notations(&text),
        "lists" => {
            let path = file();
            let think = Span::from_millis(5);
            let lists = [
                Playlist::read_urls(&path, None).map(|(list, _)| list),
                Playlist::of_wlog(&path),
                Playlist::of_wsesslog(&path, think),
            ];
            lists.iter().flatten().for_each(|list| _ = (list.requests(), list.variety()));
        }
        "log" | "log-format" => {
            let format = text.lines().next().filter(|_| *PARSER == "log-format").map(String::from);
            design(None, Some(file()), format.clone());
            drop(Playlist::read_logs(&Logs::new(vec![file()], format), None));
        }
        "trace" => design(None, Some(file()), Some("oracleGeneral".into())),
        "table" => design(Some(file()), None, None),
        "import" => drop(analysis::Import::read(&file(), &Default::default())),
        "manifest" => drop(FileSet::open(file().parent().unwrap())),
        "experiment" => drop(campaign::Experiment::read(&file())),
        "scenario" => drop(probes::Scenario::named(&file()).map(|one| one.check_limits(u64::MAX))),
        other => panic!("there is no parser {other}"),
    }
});

fn request(bytes: &[u8]) {
    if let Ok(Some((request, length))) = http::parse(bytes) {
        let leaves = request.path.starts_with(b"/")
            || request.path.split(|&byte| byte == b'/').any(|part| part == b"..");
        assert!(!leaves && length <= bytes.len());
    }
}

/// The whole replies, and whether the rest was well formed, when read in pieces of that size.
fn replies(bytes: &[u8], piece_bytes: usize) -> (Vec<reply::Reply>, bool) {
    let (mut parser, mut whole) = (reply::ReplyParser::default(), Vec::new());
    for mut piece in bytes.chunks(piece_bytes) {
        while !piece.is_empty() {
            if parser.feed(&mut piece, |_, _, _| {}).is_err() {
                return (whole, false);
            }
            whole.extend(parser.take());
        }
    }
    (whole, true)
}

/// What became of four streams, and whether the server kept to the protocol.
fn streams(bytes: &[u8], piece_bytes: usize) -> (Vec<(u8, bool)>, bool) {
    let (mut connection, mut ended) = (http2::Connection::new(), Vec::new());
    (0..4).for_each(|request| {
        connection.start(request, b"\x82", &[0; 3][request.into()..], request == 3)
    });
    let is_sound = bytes
        .chunks(piece_bytes)
        .all(|piece| connection.feed(piece, &mut ended, |_, _, _, _| {}).is_ok());
    while let sent @ 1.. = connection.output().len() {
        connection.note_sent(sent);
    }
    let fates =
        ended.into_iter().map(|(request, end)| (request, matches!(end, http2::End::Reply(_))));
    (fates.collect(), is_sound)
}

/// Both ends of a handshake, and then of an open channel, get the bytes from their peer.
fn records(bytes: &[u8]) {
    static ENDS: LazyLock<(tls::Connector, tls::Acceptor)> = LazyLock::new(|| {
        let identity = tls::Identity::make(&["a".into()]).unwrap();
        let (trust, protocol) = (tls::Trust::Anyone, "http/1.1");
        let offer = tls::Offer { name: "a", trust, version: None, protocol, resumes: false };
        (tls::Connector::new(offer).unwrap(), tls::Acceptor::new(&identity, false).unwrap())
    });
    let mut flight = Vec::new();
    let mut ends = [ENDS.1.accept().unwrap(), ENDS.0.connect(&mut flight).unwrap()];
    for turn in 0..bytes.len() % 5 {
        ends[turn % 2].open(&mut std::mem::take(&mut flight), &mut flight).unwrap();
    }
    for end in &mut ends {
        let mut held = Vec::new();
        for piece in bytes.chunks(1 + bytes.len() % 97) {
            held.extend(piece);
            let Ok(opened) = end.open(&mut held, &mut flight) else { break };
            assert_eq!(opened.plaintext, 0);
            held.drain(..opened.used);
        }
    }
}

fn notations(text: &str) {
    fn shows_what_it_can_read<T: FromStr + Display>(text: &str) {
        if let Ok(shown) = text.parse::<T>().map(|value| value.to_string()) {
            assert!(shown.parse::<T>().is_ok(), "{text:?} is shown as {shown:?}");
        }
    }
    shows_what_it_can_read::<Size>(text);
    shows_what_it_can_read::<Bandwidth>(text);
    shows_what_it_can_read::<Rate>(text);
    shows_what_it_can_read::<Share>(text);
    shows_what_it_can_read::<Span>(text);
    shows_what_it_can_read::<fileset::Sizes>(text);
    shows_what_it_can_read::<fileset::Popularity>(text);
    shows_what_it_can_read::<loadgen::Drift>(text);
    shows_what_it_can_read::<loadgen::Requirement>(text);
    shows_what_it_can_read::<loadgen::Steps>(text);
    shows_what_it_can_read::<loadgen::Verify>(text);
}

fn design(table: Option<PathBuf>, log: Option<PathBuf>, log_format: Option<String>) {
    let mut design = Design { table, log, log_format, ..Design::default() };
    for size in [None, Some(Size(100_000))] {
        design.size = size;
        if let Ok(catalog) = design.recipe(1).and_then(|recipe| Catalog::new(&recipe)) {
            assert!(catalog.mean_reply_bytes().is_finite());
        }
    }
}
