//! The same engine under TLS and HTTP/2.

use super::*;
use crate::TlsVersion;
use crate::engine::simulation::ROUND_TRIP;
use crate::http2::frames::{self, *};
use crate::sys::hpack::Encoder;

fn secure(mut load: Load) -> Load {
    (load.url, load.tls.insecure) = ("https://server/".into(), true);
    load
}

fn http2(load: Load) -> Load {
    Load { http2: true, ..load }
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    frames::write(&mut frame, kind, flags, stream, payload);
    frame
}

fn block(fields: &[(&str, &str)]) -> Vec<u8> {
    let mut block = Vec::new();
    Encoder::new().encode(fields, &mut block);
    block
}

fn head(stream: u32, status: &str, length: usize) -> Vec<u8> {
    frame(
        HEADERS,
        END_HEADERS,
        stream,
        &block(&[(":status", status), ("content-length", &length.to_string())]),
    )
}

/// In the protocol of the request.
fn answer(seen: &Seen, body: &[u8]) -> Vec<u8> {
    if seen.stream == 0 {
        return reply(200, body);
    }
    let pieces = body.chunks(LONGEST_PAYLOAD).map(|piece| frame(DATA, 0, seen.stream, piece));
    let end = frame(DATA, END_STREAM, seen.stream, &[]);
    [head(seen.stream, "200", body.len())]
        .into_iter()
        .chain(pieces)
        .chain([end])
        .flatten()
        .collect()
}

fn after(delay: Nanos, seen: &Seen) -> Answer {
    vec![(delay, answer(seen, b"hello"))]
}

fn goaway(last: u32, code: u32) -> Vec<u8> {
    frame(GOAWAY, 0, 0, &[last.to_be_bytes(), code.to_be_bytes()].concat())
}

fn causes(report: &Report) -> String {
    report.failures.iter().map(|failure| format!("{} {}; ", failure.count, failure.cause)).collect()
}

#[test]
fn every_protocol_sends_the_same_requests_and_finds_the_one_wrong_byte() {
    let (plain, catalog) =
        with_files(Preset::Specweb99, 1, Load { verify: Verify(1.0), ..load(200.0, 1) });
    let paths = [plain.clone(), secure(plain.clone()), http2(plain.clone()), secure(http2(plain))]
        .map(|load| {
            let conditions = Conditions { send_limit: Some(50), ..Conditions::default() };
            let (report, seen) = simulate(&load, conditions, |seen| {
                let mut body = file_server(&catalog, seen);
                body[77] ^= u8::from(seen.number == 100);
                let bytes = answer(seen, &body);
                bytes.chunks(1009).map(|piece| (MILLISECOND, piece.into())).collect()
            });
            assert_eq!(
                outcomes(&report),
                [(Outcome::Ok, 199), (Outcome::Corrupt, 1)],
                "{}",
                causes(&report)
            );
            assert_eq!(report.bodies_verified, 199);
            Vec::from_iter(seen.into_iter().map(|seen| seen.path))
        });
    assert!(paths.iter().all(|some| *some == paths[0]));
}

#[test]
fn a_handshake_is_timed_apart_and_counts_in_latency() {
    for (version, resumes, trips) in
        [(TlsVersion::Tls13, true, 1), (TlsVersion::Tls12, true, 1), (TlsVersion::Tls12, false, 2)]
    {
        let mut load = secure(Load { requests_per_connection: Some(1), ..load(20.0, 1) });
        (load.tls.version, load.tls.no_resumption) = (Some(version), !resumes);
        let report = run(&load, |_| ok_after(MILLISECOND));
        assert_eq!(
            (report.handshakes, report.handshakes_resumed),
            (20, if resumes { 19 } else { 0 })
        );
        assert_near(report.handshake_us.p50, trips * ROUND_TRIP);
        let first_trips = if version == TlsVersion::Tls13 { 1 } else { 2 };
        assert_near(report.handshake_us.max, first_trips * ROUND_TRIP);
        assert_near(report.latency_us.p50, trips * ROUND_TRIP + MILLISECOND);
        assert!(report.tls.unwrap().starts_with(&format!("TLS {version}")));
    }
}

#[test]
fn handshakes_are_paced_unless_there_is_a_cap() {
    // Each request finds all connections busy, and fifty fall due during one handshake.
    let load = secure(Load { count: Some(100), ..load(250_000.0, 1) });
    let first_at_once = |load: &Load| {
        let (report, seen) = watch(load, |_| ok_after(SECOND));
        assert_eq!(outcomes(&report), [(Outcome::Ok, 100)]);
        let is_told = report.warnings.iter().any(|warning| warning.code == "held-for-handshakes");
        (seen.iter().filter(|seen| seen.at < 2 * ROUND_TRIP).count(), is_told)
    };
    assert_eq!(first_at_once(&load), (4, true));
    assert_eq!(first_at_once(&Load { connections: Some(100), ..load }), (50, false));
}

#[test]
fn a_strangers_certificate_fails_each_request_with_its_cause() {
    let mut load = secure(load(10.0, 1));
    let stranger = tls::Identity::make(&["server".into()]).unwrap();
    (load.tls.insecure, load.tls.cacert) = (false, Some(stranger.certificate));
    let (report, seen) = watch(&load, |_| ok_after(0));
    assert_eq!((outcomes(&report), seen.len()), (vec![(Outcome::Handshake, 10)], 0));
    assert!(
        causes(&report)
            .starts_with("10 failed the TLS handshake: the certificate is signed by no one")
    );
}

#[test]
fn the_first_byte_is_timed_from_when_the_request_was_due() {
    for load in [load(100.0, 1), http2(load(100.0, 1))] {
        let report = run(&load, |seen| {
            let mut first = answer(seen, b"hello");
            let rest = first.split_off(first.len() - 1);
            vec![(2 * MILLISECOND, first), (7 * MILLISECOND, rest)]
        });
        assert_near(report.first_byte_us.p50, 2 * MILLISECOND);
        assert_near(report.latency_us.mean, 7 * MILLISECOND);
    }
}

#[test]
fn a_slow_stream_holds_up_no_other_and_its_timeout_spares_the_connection() {
    let (report, seen) = watch(&http2(load(100.0, 5)), |seen| {
        after(if seen.number == 50 { 3 * SECOND } else { MILLISECOND }, seen)
    });
    assert_eq!(outcomes(&report), [(Outcome::Ok, 499), (Outcome::Timeout, 1)]);
    assert_near(report.latency_us.p99, MILLISECOND);
    assert_eq!((report.connections, seen[499].stream), (1, 999));
}

#[test]
fn the_lower_cap_on_streams_holds_and_waiting_counts_in_latency() {
    for (own, servers) in [(Some(5), None), (None, Some(5))] {
        let conditions = || Conditions { streams: servers, ..Conditions::default() };
        let open = Load { streams: own, ..http2(load(100.0, 1)) };
        let (report, _) = simulate(&open, conditions(), |seen| after(199 * MILLISECOND, seen));
        assert_eq!((report.connections, report.requests[Outcome::Ok]), (4, 100));

        let capped = Load { connections: Some(2), ..open };
        let (report, seen) = simulate(&capped, conditions(), |seen| after(199 * MILLISECOND, seen));
        assert!(seen.windows(11).all(|run| run[10].at - run[0].at >= 199 * MILLISECOND));
        assert_near(report.latency_us.max, 199 * MILLISECOND + 9 * 99 * MILLISECOND);
        assert!(report.valid && report.requests[Outcome::Ok] == 100);
    }
}

#[test]
fn requests_that_came_before_a_low_cap_was_known_do_not_queue_behind_it() {
    let load = Load { count: Some(50), ..http2(load(500_000.0, 1)) };
    let conditions = Conditions { streams: Some(1), ..Conditions::default() };
    let (report, _) = simulate(&load, conditions, |seen| after(200 * MILLISECOND, seen));
    assert_eq!(report.connections, 50);
    assert_near(report.latency_us.max, 200 * MILLISECOND);
}

#[test]
fn what_goaway_leaves_undone_is_sent_again_even_a_post() {
    let load = Load { body: Some(b"x".into()), ..http2(load(1000.0, 1)) };
    let mut served = 0;
    let report = run(&load, |seen| {
        served += u64::from(seen.stream <= 19);
        match seen.stream {
            ..19 => after(8 * MILLISECOND, seen),
            19 => vec![
                (5 * MILLISECOND, goaway(19, 0)),
                (8 * MILLISECOND, answer(seen, b"")),
                (9 * MILLISECOND, CLOSE),
            ],
            _ => Vec::new(),
        }
    });
    assert_eq!((outcomes(&report), served), (vec![(Outcome::Ok, 1000)], 1000));
    assert_eq!((report.connections, report.reconnects), (100, 99));
    assert!(report.retries > 300, "{}", report.retries);
}

#[test]
fn a_refused_stream_is_sent_again_but_not_for_ever() {
    let refusal =
        |seen: &Seen| vec![(MILLISECOND, frame(RST_STREAM, 0, seen.stream, &[0, 0, 0, 7]))];
    let load = http2(load(10.0, 1));
    let report =
        run(&load, |seen| if seen.number % 2 == 0 { refusal(seen) } else { after(0, seen) });
    assert_eq!((outcomes(&report), report.retries), (vec![(Outcome::Ok, 10)], 10));
    for server in [refusal, |_: &Seen| vec![(0, goaway(0, 0))]] {
        let (report, seen) = watch(&load, server);
        assert_eq!((outcomes(&report), seen.len()), (vec![(Outcome::Refused, 10)], 40));
    }
    assert!(causes(&run(&load, |_| vec![(0, goaway(0, 9))])).contains("with COMPRESSION_ERROR"));
}

#[test]
fn a_body_keeps_within_the_servers_windows() {
    let body = Vec::from_iter((0..300_000).map(|n| n as u8));
    let load = Load { body: Some(body.clone()), ..secure(http2(load(2.0, 1))) };
    let load = Load { headers: vec![format!("Long: {}", "~".repeat(20_000))], ..load };
    let conditions = Conditions { window: Some(3000), ..Conditions::default() };
    let (_, seen) = simulate(&load, conditions, |seen| after(0, seen));
    assert!(
        seen.len() == 2 && seen.iter().all(|seen| seen.body == body && seen.head.len() > 20_000)
    );
    // The second waits for it to open 99 times.
    assert_eq!((seen[1].at - SECOND / 2) / ROUND_TRIP, 99);
}

#[test]
fn what_breaks_http2_is_told_in_words() {
    let status = block(&[(":status", "200")]);
    for (bytes, outcome, words) in [
        (b"HTTP/1.1 400 Bad".to_vec(), Outcome::Malformed, "speaks HTTP/1"),
        (frame(DATA, 0, 1, &[0; 20_000]), Outcome::Malformed, "longer than 16 KiB"),
        (frame(DATA, END_STREAM, 1, b"x"), Outcome::Malformed, "before its head"),
        (frame(DATA, PADDED, 1, &[9, 0]), Outcome::Malformed, "padding"),
        (frame(DATA, 0, 3, b"x"), Outcome::Malformed, "never opened"),
        (frame(HEADERS, END_HEADERS, 1, &[0xff; 9]), Outcome::Malformed, "does not decode"),
        (frame(HEADERS, END_HEADERS, 1, &block(&[("a", "b")])), Outcome::Malformed, "no status"),
        (
            [frame(HEADERS, 0, 1, &status), frame(PING, 0, 0, &[0; 8])].concat(),
            Outcome::Malformed,
            "broken up",
        ),
        (
            [head(1, "200", 2), frame(DATA, END_STREAM, 1, b"x")].concat(),
            Outcome::Malformed,
            "not as long",
        ),
        (frame(PUSH_PROMISE, 0, 1, &[0; 4]), Outcome::Malformed, "pushed"),
        (frame(WINDOW_UPDATE, 0, 0, &[0x7f, 0xff, 0xff, 0xff]), Outcome::Malformed, "past 2 GiB"),
        (frame(PING, 0, 0, &[0; 8]).repeat(11_000), Outcome::Malformed, "flood"),
        (frame(RST_STREAM, 0, 1, &[0, 0, 0, 2]), Outcome::Reset, "reset with INTERNAL_ERROR"),
        (
            [head(1, "200", 2), goaway(1, 11)].concat(),
            Outcome::Truncated,
            "closed with ENHANCE_YOUR_CALM",
        ),
    ] {
        let report = run(&http2(load(1.0, 1)), |_| vec![(0, bytes.clone()), (MILLISECOND, CLOSE)]);
        assert_eq!(outcomes(&report), [(outcome, 1)], "{words}");
        assert!(causes(&report).contains(words), "{}", causes(&report));
    }
}

#[test]
fn padding_priority_interim_heads_trailers_and_extensions_are_all_in_order() {
    let fields = block(&[(":status", "200"), ("content-length", "2")]);
    let bytes = [
        frame(0xaa, 0xff, 0, b"?"),
        frame(HEADERS, END_HEADERS, 1, &block(&[(":status", "103")])),
        frame(HEADERS, PADDED | 0x20, 1, &[&[1, 0, 0, 0, 0, 9], &fields[..3], &[0]].concat()),
        frame(CONTINUATION, END_HEADERS, 1, &fields[3..]),
        frame(DATA, PADDED, 1, b"\x02hi\0\0"),
        frame(HEADERS, END_HEADERS | END_STREAM, 1, &block(&[("trailer", "1")])),
    ];
    for size in [1, 4, 1000] {
        let report = run(&http2(load(1.0, 1)), |_| {
            bytes
                .concat()
                .chunks(size)
                .zip(0..)
                .map(|(piece, n)| (MILLISECOND + n, piece.into()))
                .collect()
        });
        assert_eq!((outcomes(&report), report.body_bytes), (vec![(Outcome::Ok, 1)], 2));
    }
}

#[test]
fn drift_moves_the_hot_set_on_time_and_keeps_the_bytes() {
    let (load, catalog) = with_files(Preset::Specweb99, 200 << 20, load(1000.0, 10));
    let asked = |drift: Option<&str>| {
        planned_files(&Load { drift: drift.map(|text| text.parse().unwrap()), ..load.clone() })
    };
    let (steady, sudden, slow) = (asked(None), asked(Some("4s")), asked(Some("2s..8s")));
    let moved = |files: &[usize], second: usize| {
        (1000 * second..1000 * (second + 1)).filter(|&n| files[n] != steady[n]).count()
    };
    assert!(moved(&sudden, 3) == 0 && moved(&sudden, 4) > 950);
    assert!(moved(&slow, 1) == 0 && (300..700).contains(&moved(&slow, 5)) && moved(&slow, 8) > 950);
    let bytes =
        |files: &[usize]| files.iter().map(|&file| catalog.files()[file].size).sum::<u64>() as f64;
    assert!((0.97..1.03).contains(&(bytes(&sudden) / bytes(&steady))));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn whatever_an_http2_server_does_each_request_has_one_outcome(
        seed: u64,
        sessions: bool,
        is_closed_loop: bool,
        connections in proptest::option::of(1..4_usize),
        streams in proptest::option::of(0..4_u32),
        pipeline in 1..4_u32,
        interrupt_at in proptest::option::of(0..2 * SECOND),
    ) {
        let mut load = Load { seed, connections, count: Some(150), ..http2(load(100.0, 2)) };
        (load.sessions, load.pipeline) = if sessions { (Some(Sessions::default()), 1) } else { (None, pipeline) };
        load.rate = load.rate.filter(|_| !is_closed_loop);
        let mut whole = 0;
        let (report, _) = simulate(&load, Conditions { streams, interrupt_at, ..Conditions::default() }, |seen| {
            let draw = Random::new(seed).bits(seen.number as u64);
            let bytes = match draw % 16 {
                0 => return Vec::new(),
                1 => CLOSE,
                2 => goaway(seen.stream.saturating_sub(2), 0),
                3 => frame(RST_STREAM, 0, seen.stream, &[0, 0, 0, 7]),
                4 => frame(RST_STREAM, 0, seen.stream, &[0, 0, 0, 2]),
                5 => head(seen.stream, "200", 9),
                6 => draw.to_be_bytes().repeat(3),
                _ => {
                    whole += 1;
                    answer(seen, b"hello")
                }
            };
            vec![((draw >> 8) % (300 * MILLISECOND), bytes)]
        });
        prop_assert!(report.requests[Outcome::Ok] <= whole);
        let told: u64 = report.failures.iter().map(|failure| failure.count).sum();
        prop_assert_eq!(told, report.requests.failed());
    }
}
