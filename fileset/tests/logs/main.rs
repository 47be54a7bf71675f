#[path = "../log_lines/mod.rs"]
mod log_lines;
mod misreadings;
mod models;

use std::io::Write;

use coldserve_fileset::{AccessLog, Catalog, Design, Logs, Recipe, Visits};
use log_lines::{FORMATS, Format};
use tempfile::TempDir;
use trial::units::{Share, Size};
use trial::{Result, Understood};

struct Read {
    recipe: Recipe,
    understood: Understood,
    logs: Logs,
    _folder: TempDir,
}

impl Read {
    fn files(&self) -> Vec<(u64, f64)> {
        let catalog = Catalog::new(&self.recipe).unwrap();
        catalog.files().iter().map(|file| (file.size, file.weight)).collect()
    }

    /// It goes through JSON, as a set's manifest does.
    fn replayed(&self) -> Visits {
        let stored = serde_json::from_str(&serde_json::to_string(&self.recipe).unwrap()).unwrap();
        assert_eq!(stored, self.recipe);
        AccessLog::replay(&self.logs, &stored).unwrap().0
    }
}

/// The logs last as long as the folder.
fn write(files: &[(&str, &[u8])]) -> (Logs, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let paths = Vec::from_iter(files.iter().map(|(name, _)| folder.path().join(name)));
    paths.iter().zip(files).for_each(|(path, (_, bytes))| std::fs::write(path, bytes).unwrap());
    (Logs::new(paths, None), folder)
}

fn read_all(files: &[(&str, &[u8])], design: Design) -> Result<Read> {
    let (logs, _folder) = write(files);
    let (recipe, understood) = Design { logs: Some(logs.paths.clone()), ..design }.read(1)?;
    Ok(Read { recipe, understood, logs, _folder })
}

fn read(text: &str, format: Option<&str>) -> Result<Read> {
    let design = Design { log_format: format.map(Into::into), ..Design::default() };
    read_all(&[("log", text.as_bytes())], design)
}

#[track_caller]
fn assert_refused(text: &str, format: Option<&str>, words: &str) {
    let error = read(text, format).err().unwrap().to_string();
    assert!(error.contains(words), "{error}");
}

/// The log's own requests, and their URIs in the order of its lines.
fn requests(text: &str) -> (Visits, Vec<String>) {
    let ((logs, _folder), mut uris) = (write(&[("log", text.as_bytes())]), Vec::new());
    let number = |_: &str, uri: &[u8]| {
        uris.push(String::from_utf8_lossy(uri).into_owned());
        Some(0)
    };
    (AccessLog::requests(&logs, number).unwrap().0, uris)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(vec![], flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn named(name: &str) -> &'static Format {
    FORMATS.iter().find(|format| format.name == name).unwrap()
}

fn combined(second: u64, path: &str, size: u64) -> String {
    named("combined").line(second, "", path, 200, size)
}

/// Two files, with the times out of order and an error among them.
fn usual(format: &Format) -> String {
    let requests =
        [(9, "/a", 200, 1000), (1, "/a", 200, 1000), (2, "/b", 200, 5000), (3, "/c", 404, 7)];
    let lines = requests
        .map(|(second, path, status, size)| format.line(second, "one.example", path, status, size));
    format.header.to_owned() + &lines.concat()
}

#[test]
fn each_known_format_gives_the_same_files_in_the_same_order() {
    for format @ Format { name, known_as, .. } in &FORMATS {
        let read = read(&usual(format), None).expect(name);
        assert_eq!(read.files(), [(1000, 2.0), (5000, 1.0)], "{name}");
        let layouts = &read.understood.formats;
        assert!(layouts.iter().any(|one| one.name == *known_as), "{name}: {layouts:?}");
        assert_eq!(read.recipe.lines().unwrap().read, 4, "{name}");
        assert_eq!(read.replayed().files, [0, 1, 0], "{name}");
        let (visits, uris) = requests(&usual(format));
        assert_eq!(uris, ["/a", "/a", "/b", "/c"], "{name}");
        assert_eq!(visits.ticks, [(0, 0), (1, 1), (2, 2), (8, 3)], "{name}");
    }
}

#[test]
fn a_path_on_two_hosts_is_two_files_and_on_one_host_is_one() {
    for format in FORMATS.iter().filter(|format| format.line.contains("HOST")) {
        let hosts = [("one.example", 1000), ("ONE.example", 1000), ("two.example", 9000)];
        let lines = hosts.map(|(host, size)| format.line(0, host, "/", 200, size));
        let read = read(&(format.header.to_owned() + &lines.concat()), None).unwrap();
        assert_eq!(read.files(), [(1000, 2.0), (9000, 1.0)], "{}", format.name);
    }
    let urls = ["/a", "https://one.example/a", "https://two.example/a"];
    let lines = urls.map(|url| named("HAProxy").line(0, "", url, 200, 5));
    assert_eq!(read(&lines.concat(), None).unwrap().files(), [(5, 2.0), (5, 1.0)]);
}

#[test]
fn a_users_own_format_is_read_as_their_configuration_has_it() {
    let line =
        "one.example|05/Mar/2024:10:00:SS +0000|0.1, 0.2|GET PATH?q STATUS  SIZE \"a \\\" b\"";
    let json =
        r#"{"when":"2024-03-05T10:00:SSZ","req":{"to":"PATH"},"size":1,"len":SIZE,"rc":STATUS}"#;
    for (format, header, line) in [
        (
            r#"$host|$time_local|$upstream_time|$request_method $uri$is_args$args $status $https ${body_bytes_sent} "$http_x""#,
            "",
            line,
        ),
        (
            "log_format main escape=json '$host|$time_local|$upstream_time|'\n '$request_method $request_uri $status  $bytes_sent';",
            "",
            line,
        ),
        (
            r#"LogFormat "%V|%{%d/%b/%Y:%H:%M:%S %z}t|%{x}e|%m %U%q %>s  %B \"%!200,304{Referer}i\"" mine"#,
            "",
            line,
        ),
        (
            r#"%h\t%t\t%b\t\"%r\"\t%s"#,
            "",
            "::1\t[05/Mar/2024:10:00:SS +0000]\tSIZE\t\"GET PATH HTTP/1.1\"\tSTATUS",
        ),
        (
            "$msec $host$request_uri $status $bytes_sent",
            "",
            "17096328SS.1 one.examplePATH STATUS SIZE",
        ),
        (
            r#"{"when":"$time_iso8601","req":{"to":"$uri"},"size":1,"len":$bytes_sent,"rc":$status}"#,
            "",
            json,
        ),
        ("time=when, path=req.to, size=len, status=rc", "", json),
        ("time=t,path=what,size=n,status=how", "t;what;n;how\n", "SS;PATH;SIZE;STATUS"),
    ] {
        let log = usual(&Format { name: "", known_as: "", header, line });
        let read = read(&log, Some(format)).expect(format);
        assert_eq!(read.files(), [(1000, 2.0), (5000, 1.0)], "{format}");
        assert_eq!(read.replayed().files, [0, 1, 0], "{format}");
    }
    for (format, cause) in
        [("$status", "has no path"), ("%h %", "without its letter"), ("apache", "is not one")]
    {
        assert_refused("x", Some(format), cause);
    }
}

#[test]
fn a_data_frames_whole_numbers_are_read_and_a_thousands_mark_is_not_guessed() {
    let log =
        read("url,status,bytes\n/v1.0,200.0,1000.0\n/v1,200,7\n/b,200,1.000\n", None).unwrap();
    assert_eq!(log.files(), [(1000, 1.0), (7, 1.0)]);
    assert!(log.understood.to_string().contains("line 4, column 8: expected the size"));
}

#[test]
fn what_was_understood_names_every_column_and_where_reading_stopped() {
    let log = combined(0, "/a", 5) + &combined(1, "/a", 5).replace(" 200 ", " OK ");
    let note = &read(&log, None).unwrap().understood.notes[0];
    let [place, line, caret] = note.lines().collect::<Vec<_>>()[..] else { panic!("{note}") };
    assert!(place.contains("line 2, column 62") && place.contains("expected the status"), "{note}");
    assert!(line[caret.len() - 1..].starts_with("xx 0 "), "{note}");

    let table = read("url,bytes,colour\n/a,5,red\n/b,big,red\n", None).unwrap().understood;
    assert_eq!(
        (&*table.formats[0].columns["size"], &*table.formats[0].ignored_columns[0]),
        ("bytes", "colour")
    );
    for words in ["counts as a GET", "counts as a 200", "line 3, column 4: expected the size"] {
        assert!(table.to_string().contains(words), "{table}");
    }
    for (log, cause) in [
        (
            "#Fields: date time cs-method cs-uri-stem sc-status\n2024-03-05 10:00:00 GET /a 200",
            "sc-bytes",
        ),
        (r#"{"uri":"/a","size":5,}"#, "line 1, column 22: in JSON, trailing comma"),
        (r#"{"uri":"/a","size":"big"}"#, "column 13: expected the size"),
        (r#"{"to":"/a","n":5}"#, "ignored: to, n"),
        ("\n", "it is empty"),
    ] {
        assert_refused(log, None, cause);
    }
}

#[test]
fn rotated_logs_are_one_log_however_they_are_compressed_and_named() {
    let (old, new) = (combined(1, "/a", 1), combined(2, "/b", 2).replace('\n', "\r").repeat(2));
    let old = gzip(old.as_bytes()).repeat(2);
    let logs = [("log.2", &old[..]), ("log", new.as_bytes()), ("log.1", b"")];
    let mut read = read_all(&logs, Design::default()).unwrap();
    assert_eq!(read.files(), [(2, 2.0), (1, 2.0)]);
    read.logs.paths.reverse();
    assert_eq!(read.replayed().files, [1, 1, 0, 0]);
    let error = read_all(&[("cut.gz", &old[..old.len() - 9])], Design::default())
        .err()
        .unwrap()
        .to_string();
    assert!(error.contains("cut.gz: it is damaged or cut short"), "{error}");
}

#[test]
fn a_replay_takes_the_files_that_its_set_took() {
    let log = [combined(0, "/a?1", 10), combined(1, "/big", 999), combined(2, "/a?2", 20)].concat();
    let design = Design { keep_query: Some(true), largest: Some(Size(100)), ..Design::default() };
    let read = read_all(&[("log", log.as_bytes())], design).unwrap();
    assert_eq!((read.files(), read.replayed().files), (vec![(10, 1.0), (20, 1.0)], vec![0, 1]));
    assert!(read.understood.notes[0].contains("left out: 1, with 33.3% of the requests"));
}

#[test]
fn a_sample_of_a_trace_keeps_some_files_with_all_their_requests() {
    let record = |number: u32| {
        let (id, size) = (u64::from(number % 1000), number % 1000);
        [&(number / 10).to_le_bytes()[..], &id.to_le_bytes(), &size.to_le_bytes(), &[0xff; 8]]
            .concat()
    };
    let trace: Vec<u8> = (0..3000).flat_map(record).chain([1, 2, 3]).collect();
    let logs = [("wiki.oracleGeneral.bin", &trace[..])];
    let whole = read_all(&logs, Design::default()).unwrap();
    assert_eq!(whole.files(), Vec::from_iter((1..1000).map(|size| (size, 3.0))));
    assert_eq!(whole.recipe.lines().unwrap().skipped["cut short"], (1, 3001));

    let sample = read_all(&logs, Design { sample: Some(Share(0.1)), ..Design::default() }).unwrap();
    let files = sample.files();
    assert!(files.iter().all(|&(_, weight)| weight == 3.0));
    // Sets that are stored depend on the hash's choice.
    assert_eq!((files.len(), files[0].0), (105, 9));
    assert_eq!(sample.replayed().files, Vec::from_iter(0..files.len() as u32).repeat(3));

    assert_refused(
        &combined(0, "/a", 1),
        Some("oracleGeneral"),
        "record 1 is not one of oracleGeneral",
    );
}

#[test]
fn a_log_gives_sizes_popularity_and_order_and_its_other_lines_are_counted() {
    let line = |second: u32, request: &str, reply: &str| {
        format!("::1 - [x] [17/May/2015:10:05:{second:02} +0200] \"{request}\" {reply}\r\n")
    };
    let mut log = [
        line(9, "GET /../../a?x=1 HTTP/1.1", "200 990 \"-\" \"agent\""),
        line(3, "GET /../../a HTTP/1.1", "200 1000"),
        line(3, "GET /b \\\" c HTTP/1.0", "200 -"),
        line(5, "GET /../../a HTTP/1.1", "206 250"),
        line(5, "GET /../../a HTTP/1.1", "304 -"),
        line(5, "POST /a HTTP/1.1", "200 5"),
        line(5, "GET /missing HTTP/1.1", "404 5"),
        line(5, "GET /a HTTP/1.1", "200 99999999999999999"),
        line(5, &"x".repeat(100_000), "414 0"),
        line(5, "POST /a HTTP/1.1", "200 5").repeat(90),
        "\n".into(),
    ]
    .concat()
    .into_bytes();
    log.extend(b"\xff\0 cut sh");
    for bytes in [gzip(&log), log] {
        let read = read_all(&[("log", &bytes)], Design::default()).unwrap();
        assert_eq!(read.files(), [(1000, 2.25), (0, 1.0)]);
        assert_eq!(Catalog::new(&read.recipe).unwrap().path(0), "dir00000/file000");
        let lines = read.recipe.lines().unwrap();
        assert_eq!(
            (lines.read, lines.skipped.len(), lines.skipped["not a log line"]),
            (100, 5, (2, 8))
        );
        let visits = read.replayed();
        assert_eq!((visits.files, visits.partial), (vec![0, 1, 0, 0], [(2, (0, 250))].into()));
        assert_eq!(visits.ticks, [(0, 0), (2, 2), (6, 3)]);
        let foreign = self::read("url,bytes\n/a,1000\n/b,0", None).unwrap().recipe;
        assert!(AccessLog::replay(&read.logs, &foreign).is_err());
    }
}
