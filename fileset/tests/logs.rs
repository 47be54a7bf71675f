mod log_lines;

use std::io::Write;
use std::path::PathBuf;

use coldserve_fileset::{AccessLog, Catalog, Design, Logs, Recipe};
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
    fn replayed(&self) -> Vec<u32> {
        let stored = serde_json::from_str(&serde_json::to_string(&self.recipe).unwrap()).unwrap();
        AccessLog::replay(&self.logs, &stored).unwrap().0.files
    }
}

fn read_all(logs: &[(&str, &[u8])], choose: impl FnOnce(&mut Design)) -> Result<Read> {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<PathBuf> = logs.iter().map(|(name, _)| folder.path().join(name)).collect();
    paths.iter().zip(logs).for_each(|(path, (_, bytes))| std::fs::write(path, bytes).unwrap());
    let mut design = Design::default();
    design.logs = Some(paths.clone());
    choose(&mut design);
    let (recipe, understood) = design.read(1)?;
    Ok(Read { recipe, understood, logs: Logs::new(paths, None), _folder: folder })
}

fn read(text: &str, format: Option<&str>) -> Result<Read> {
    read_all(&[("log", text.as_bytes())], |design| design.log_format = format.map(Into::into))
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
    for format in &FORMATS {
        let read = read(&usual(format), None).expect(format.name);
        assert_eq!(read.files(), [(1000, 2.0), (5000, 1.0)], "{}", format.name);
        let layouts = &read.understood.formats;
        assert!(
            layouts.iter().any(|one| one.name == format.known_as),
            "{}: {layouts:?}",
            format.name
        );
        assert_eq!(read.recipe.lines().unwrap().read, 4, "{}", format.name);
        assert_eq!(read.replayed(), [0, 1, 0], "{}", format.name);

        let mut uris = Vec::new();
        let number = |_: &str, uri: &[u8]| {
            uris.push(String::from_utf8_lossy(uri).into_owned());
            Some(0)
        };
        let (visits, _) = AccessLog::requests(&read.logs, number).unwrap();
        assert_eq!(uris, ["/a", "/a", "/b", "/c"], "{}", format.name);
        assert_eq!(visits.ticks, [(0, 0), (1, 1), (2, 2), (8, 3)], "{}", format.name);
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
        assert_eq!(read.replayed(), [0, 1, 0], "{format}");
    }
    for (format, cause) in
        [("$status", "has no path"), ("%h %", "without its letter"), ("apache", "is not one")]
    {
        assert!(read("x", Some(format)).err().unwrap().to_string().contains(cause), "{format}");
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
        let error = read(log, None).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn rotated_logs_are_one_log_however_they_are_compressed_and_named() {
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(vec![], flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let (old, new) = (combined(1, "/a", 1), combined(2, "/b", 2).replace('\n', "\r").repeat(2));
    let old = gzip(old.as_bytes()).repeat(2);
    let logs = [("log.2", &old[..]), ("log", new.as_bytes()), ("log.1", b"")];
    let mut read = read_all(&logs, |_| {}).unwrap();
    assert_eq!(read.files(), [(2, 2.0), (1, 2.0)]);
    read.logs.paths.reverse();
    assert_eq!(read.replayed(), [1, 1, 0, 0]);
    let error = read_all(&[("cut.gz", &old[..old.len() - 9])], |_| {}).err().unwrap().to_string();
    assert!(error.contains("cut.gz: it is damaged or cut short"), "{error}");
}

#[test]
fn a_replay_takes_the_files_that_its_set_took() {
    let log = [combined(0, "/a?1", 10), combined(1, "/big", 999), combined(2, "/a?2", 20)].concat();
    let read = read_all(&[("log", log.as_bytes())], |design| {
        design.keep_query = Some(true);
        design.largest = Some(Size(100));
    });
    let read = read.unwrap();
    assert_eq!((read.files(), read.replayed()), (vec![(10, 1.0), (20, 1.0)], vec![0, 1]));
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
    let whole = read_all(&logs, |_| {}).unwrap();
    assert_eq!(whole.files(), Vec::from_iter((1..1000).map(|size| (size, 3.0))));
    assert_eq!(whole.recipe.lines().unwrap().skipped["cut short"], (1, 3001));

    let sample = read_all(&logs, |design| design.sample = Some(Share(0.1))).unwrap();
    let files = sample.files();
    assert!(files.iter().all(|&(_, weight)| weight == 3.0));
    // Sets that are stored depend on the hash's choice.
    assert_eq!((files.len(), files[0].0), (105, 9));
    assert_eq!(sample.replayed(), Vec::from_iter(0..files.len() as u32).repeat(3));

    let error = read(&combined(0, "/a", 1), Some("oracleGeneral")).err().unwrap().to_string();
    assert!(error.contains("record 1 is not one of oracleGeneral"), "{error}");
}
