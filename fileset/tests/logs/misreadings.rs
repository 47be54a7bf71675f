//! Logs that a reader could take for something else.

use super::*;

#[track_caller]
fn sizes(text: &str, format: Option<&str>) -> Vec<u64> {
    read(text, format).unwrap().files().into_iter().map(|(size, _)| size).collect()
}

/// `reply` is the status and what follows it.
fn line(client: u64, target: &str, reply: impl std::fmt::Display) -> String {
    format!("192.0.2.{client} - - [05/Mar/2024:10:00:00 +0000] \"GET {target} HTTP/1.1\" {reply}\n")
}

fn lines(count: u64, line: impl Fn(u64) -> String) -> String {
    (0..count).map(line).collect()
}

#[test]
fn a_file_in_ranges_has_its_real_size_and_keeps_its_ranges() {
    for (header, row) in [
        ("time,url,status,bytes,content_range\n", "1700000000,/f,206,100,bytes 400-499/900\n"),
        (
            "time,url,status,bytes,range_start,range_end\n",
            "1700000000,/f,206,100,400,499\n1700000000,/f,206,9,800,899\n",
        ),
        (
            "time,url,status,bytes,http_range\n",
            "1700000000,/f,206,100,bytes=400-499\n1700000000,/f,206,50,bytes=850-9999\n",
        ),
        (
            "",
            r#"{"ts":1700000000,"uri":"/f","status":206,"size":100,"resp_headers":{"Content-Range":["bytes 400-499/900"]}}"#,
        ),
    ] {
        let log = format!("{header}{row}");
        let read = read(&log, None).unwrap();
        assert_eq!(sizes(&log, None), [900], "{log}");
        assert_eq!(read.replayed().partial[&0], (400, 100), "{log}");
        assert!(!read.understood.to_string().contains("estimate"), "{log}");
    }
}

#[test]
fn ranges_that_the_log_does_not_place_give_a_stated_estimate() {
    let log = lines(12, |turn| line(turn % 3, "/f", "206 4096"))
        + &lines(5, |_| line(1, "/whole", "206 7777"));
    assert_eq!(sizes(&log, None), [4 * 4096, 7777]);
    assert!(
        read(&log, None).unwrap().understood.notes[0]
            .contains("the most bytes of it that one client got")
    );
    assert_eq!(sizes(&(log + &line(1, "/f", "200 5000")), None), [5000, 7777]);
}

#[test]
fn a_query_makes_another_file_only_where_the_size_shows_it() {
    let by_id =
        lines(3, |id| line(1, &format!("/get.php?id={id}"), format_args!("200 {}", 1000 << id)));
    assert_eq!(sizes(&by_id, None), [1000, 2000, 4000]);
    let scaled = lines(4, |turn| {
        line(1, &format!("/a.jpg?w={}", turn % 2), format_args!("200 {}", 1000 << (turn % 2)))
    });
    assert_eq!(sizes(&scaled, None), [1000, 2000]);
    // Signed downloads, of which some were given up, and headers that vary.
    let signed = lines(60, |turn| {
        let bytes = if turn % 2 == 0 { 90_000 + turn % 7 } else { 1000 * turn };
        line(1, &format!("/film?token={turn}"), format_args!("200 {bytes}"))
    });
    assert_eq!(sizes(&signed, None), [90_006]);
    assert_eq!(read(&by_id, None).unwrap().replayed().files, [0, 1, 2]);
}

#[test]
fn a_stored_set_that_took_the_lines_as_they_were_still_replays() {
    let log = [
        line(1, "/get?a", "200 1000"),
        line(1, "/get?b", "200 9000"),
        line(1, "/f", "206 4096").repeat(2),
    ]
    .concat();
    let stored = r#"{"seed":1,"lines":{"read":4,"skipped":{}},"scaled_to":null,
        "rows":[[9000,1,2.0],[4096,1,2.0]]}"#;
    let read = Read { recipe: serde_json::from_str(stored).unwrap(), ..read(&log, None).unwrap() };
    assert_eq!(read.replayed().files, [0, 0, 1, 1]);
}

#[test]
fn a_format_that_only_nearly_fits_is_read_rightly_or_asked_about() {
    let plain =
        |turn: u64| line(turn, &format!("/{}", turn % 2), format_args!("200 {}", 100 + turn % 2));
    for first in ["0a1b2c3d4e5f", "cache-", "123e4567-e89b-12d3-a456-"] {
        assert_eq!(
            sizes(&lines(6, |turn| format!("{first}{turn} {}", plain(turn))), None),
            [100, 101]
        );
    }
    assert_refused(
        &lines(30, |turn| format!("pc{turn}.isp.example {}", plain(turn))),
        None,
        "sites, or clients?",
    );
    let json =
        lines(6, |turn| format!("{{\"host\":\"10.0.0.{turn}\",\"path\":\"/a\",\"size\":5}}\n"));
    assert_refused(&json, None, "sites, or clients?");
    assert_eq!([Some("host="), Some("host=host")].map(|format| sizes(&json, format).len()), [1, 6]);

    let numbers = |order: fn(u64, u64) -> [u64; 2]| {
        lines(6, |turn| {
            let [first, second] = order(100 + turn % 2, 700 + turn);
            line(1, &format!("/{}", turn % 2), format_args!("200 {first} {second}"))
        })
    };
    assert_eq!(sizes(&numbers(|size, other| [size, other]), None), [100, 101]);
    assert_refused(&numbers(|size, other| [other, size]), None, "Which is the reply's size?");
    let early = "h[1]: 192.0.2.1:5 [05/Mar/2024:10:00:00.1] a b/c 0/0/0/1/+1 200 +180 - - ---- \"GET /a HTTP/1.1\"";
    assert_refused(early, None, "logasap");
}

#[test]
fn only_a_broken_field_that_is_needed_loses_its_line() {
    for broken in [
        r#""up":"#,
        r#""up":-"#,
        r#""up":0.1, 0.2"#,
        r#""agent":"a\x22b""#,
        r#""agent":"a "b", c""#,
        r#""a":,"b":"#,
    ] {
        for log in [
            format!(r#"{{{broken},"uri":"/a","size":5}}"#),
            format!(r#"{{"uri":"/a","size":5,{broken}}}"#),
        ] {
            assert_eq!(sizes(&log, None), [5], "{log}");
        }
    }
    assert_refused(r#"{"uri":"/a","size":,"up":1}"#, None, "in JSON");
    assert_eq!(
        sizes("url;bytes\n/a;1,234,567\n/b;12 345\n/c;1.234.567\n", None),
        [1_234_567, 12_345, 1_234_567]
    );
}

#[test]
fn a_log_that_loses_many_lines_is_refused() {
    let log = |good| lines(good, |_| line(1, "/a", "200 5")) + "what\nis this\n";
    assert_eq!(sizes(&log(98), None), [5]);
    assert_refused(&log(48), None, "2 of its 50 lines cannot be read");
    assert_refused("url,bytes\n/a,\n/b,\n", None, "every size is zero");
    assert_eq!(sizes("A title\nand another\nurl,bytes\n/a,5\n", None), [5]);
    let refused = line(1, "/a", "400 0").replace("GET /a HTTP/1.1", "-");
    assert_eq!(sizes(&(line(1, "/a", "200 5") + &refused.repeat(3)), None), [5]);
}

#[test]
fn a_replay_has_the_logs_own_times_and_escapes() {
    let rate = |text: &str| requests(text).0.rate().unwrap();
    assert_eq!(rate("timestamp (ms),url\n0,/a\n499,/a\n"), 4.0);
    assert_eq!(rate("timestamp_us,url\n7000,/a\n506000,/a\n"), 4.0);
    let console = |second| {
        format!("2024/03/05 10:00:0{second}.000\tINFO\t{{\"request\": {{\"uri\": \"/a\"}}}}\n")
    };
    assert_eq!(rate(&(console(1) + &console(4))), 0.5);
    let w3c = |column| {
        format!("#Fields: date time {column} cs-uri-stem\n2024-03-05 10:00:00 x /50%2525%2520off")
    };
    assert_eq!(requests(&w3c("x-edge-location")).1, ["/50%25%20off"]);
    assert_eq!(requests(&w3c("s-ip")).1, ["/50%2525%2520off"]);
}
