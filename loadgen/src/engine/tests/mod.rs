mod protocols;

use fileset::{Catalog, Preset, Random, Recipe, Visits};
use proptest::prelude::*;
use trial::units::{Rate, Size, Span};

use super::simulation::{Answer, Conditions, Seen, simulate};
use crate::playlist::List;
use crate::{
    Load, MILLISECOND, Nanos, Outcome, Playlist, Report, SECOND, Sessions, Verify, seeded,
};

const CLOSE: Vec<u8> = Vec::new();

fn load(rate: f64, seconds: u64) -> Load {
    Load {
        rate: Some(Rate(rate)),
        duration: Some(Span::from_millis(seconds * 1000)),
        timeout: Span::from_millis(2000),
        ..Load::new("http://server/")
    }
}

fn reply(status: u16, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body]
        .concat()
}

fn ok_after(delay: Nanos) -> Answer {
    vec![(delay, reply(200, b"hello"))]
}

/// The report, and the requests that the server saw.
fn watch(load: &Load, server: impl FnMut(&Seen) -> Answer) -> (Report, Vec<Seen>) {
    simulate(load, Conditions::default(), server)
}

fn run(load: &Load, server: impl FnMut(&Seen) -> Answer) -> Report {
    watch(load, server).0
}

fn with_files(preset: Preset, bytes: u64, load: Load) -> (Load, Catalog) {
    let recipe = Recipe::new(preset, Size(bytes), 1);
    (Load { fileset: Some(recipe.clone()), ..load }, Catalog::new(&recipe).unwrap())
}

fn outcomes(report: &Report) -> Vec<(Outcome, u64)> {
    report.requests.iter().filter(|&(_, count)| count > 0).collect()
}

fn warning(report: &Report, code: &str) -> String {
    report.warnings.iter().find(|warning| warning.code == code).expect(code).message.clone()
}

#[track_caller]
fn assert_near(microseconds: Option<f64>, expected: Nanos) {
    let ratio = microseconds.unwrap() * 1e3 / expected as f64;
    assert!((0.98..1.02).contains(&ratio), "{microseconds:?} µs is not near {expected} ns");
}

#[test]
fn a_stall_shows_in_the_latency_of_every_request_that_it_held_back() {
    let load = Load { connections: Some(1), ..load(1000.0, 10) };
    let (report, seen) =
        watch(&load, |seen| ok_after(if seen.number == 5000 { SECOND } else { 10_000 }));
    assert_eq!((seen.len(), outcomes(&report)), (10_000, vec![(Outcome::Ok, 10_000)]));
    assert_near(report.latency_us.p99, 900 * MILLISECOND);
    assert_near(report.service_us.p99, 10_000);
    assert!(report.valid, "waiting for a connection is not the generator's lag");
}

#[test]
fn slow_replies_are_timeouts_and_stay_in_the_percentiles() {
    let report = run(&load(100.0, 10), |seen| {
        ok_after(if seen.number % 10 == 0 { 3 * SECOND } else { 1000 })
    });
    assert_eq!(outcomes(&report), [(Outcome::Ok, 900), (Outcome::Timeout, 100)]);
    assert!(report.latency_us.p99 >= Some(2e6));
}

#[test]
fn starved_connections_show_as_timeouts() {
    let load = Load { rate: None, connections: Some(100), ..load(1.0, 1) };
    let report =
        run(&load, |seen| if seen.connection < 10 { ok_after(100 * MILLISECOND) } else { vec![] });
    assert_eq!(outcomes(&report), [(Outcome::Ok, 100), (Outcome::Timeout, 90)]);
}

#[test]
fn replies_after_the_window_have_an_outcome_but_are_not_goodput() {
    let report = run(&load(10.0, 3), |_| ok_after(2 * SECOND));
    assert_eq!(outcomes(&report), [(Outcome::Ok, 30)]);
    assert_eq!((report.duration_s, report.goodput_rps), (3.0, 10.0 / 3.0));
}

#[test]
fn a_count_fills_the_time_that_its_rate_implies() {
    let report = run(&Load { count: Some(10), duration: None, ..load(1.0, 0) }, |seen| {
        ok_after(if seen.number == 9 { 5 * SECOND } else { 1000 })
    });
    assert_eq!((report.duration_s, report.goodput_rps), (10.0, 0.9));
    assert!(warning(&report, "few-samples").contains("10 samples"));
}

#[test]
fn the_connection_cap_does_not_change_arrivals() {
    let times = |cap| {
        let load = Load { connections: Some(cap), ..load(1000.0, 1) };
        let (_, seen) = watch(&load, |_| ok_after(5 * MILLISECOND));
        seen.iter().map(|seen| seen.at).collect::<Vec<_>>()
    };
    assert_eq!(times(10), (0..1000).map(|n| n * MILLISECOND).collect::<Vec<_>>());
    assert_eq!(times(10), times(1000));
}

#[test]
fn a_stopped_generator_blames_itself_in_open_and_closed_loop() {
    for rate in [Some(Rate(1000.0)), None] {
        let frozen = Conditions { frozen: Some((SECOND, 2 * SECOND)), ..Conditions::default() };
        let (report, _) =
            simulate(&Load { rate, ..load(1.0, 3) }, frozen, |_| ok_after(10 * MILLISECOND));
        assert!(!report.valid);
        assert!(warning(&report, "generator-lag").contains("fell behind"));
    }
}

#[test]
fn a_generator_that_is_behind_catches_up_on_few_connections() {
    let frozen = Conditions { frozen: Some((SECOND / 10, SECOND / 2)), ..Conditions::default() };
    let (report, _) = simulate(&load(20_000.0, 1), frozen, |_| ok_after(1000));
    assert!(
        report.requests[Outcome::Ok] == 20_000 && report.connections < 200,
        "{}",
        report.connections
    );
}

#[test]
fn running_out_of_descriptors_or_ports_is_not_the_servers_fault() {
    for (errno, name) in [(libc::EMFILE, "RLIMIT_NOFILE"), (libc::EADDRNOTAVAIL, "local ports")] {
        let conditions = Conditions { connect_errno: Some(errno), ..Conditions::default() };
        let (report, _) = simulate(&load(100.0, 1), conditions, |_| unreachable!());
        assert_eq!(outcomes(&report), [(Outcome::ClientLimit, 100)]);
        assert_eq!((report.valid, report.latency_us.max), (false, None));
        assert!(warning(&report, "client-limit").contains(name));
    }
}

#[test]
fn fast_errors_do_not_look_like_speed() {
    let report = run(&load(100.0, 1), |_| vec![(1000, reply(403, b"no"))]);
    assert_eq!((outcomes(&report), report.connections), (vec![(Outcome::BadStatus, 100)], 1));
    assert!(report.latency_us.p50 >= Some(2e6));
    assert!(warning(&report, "no-goodput").contains("100 got status 403"));
}

#[test]
fn each_way_for_a_connection_to_end_has_its_outcome() {
    for (bytes, expected) in [
        ("HTTP/1.1 200 OK\r\n\r\nended by close", Outcome::Ok),
        ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort", Outcome::Truncated),
        ("HTTP/1.1 200", Outcome::Truncated),
        ("220 mail ready\r\n", Outcome::Malformed),
        ("", Outcome::Reset),
    ] {
        let report = run(&load(10.0, 1), |_| vec![(1000, bytes.into()), (1000, CLOSE)]);
        assert_eq!(outcomes(&report), [(expected, 10)], "{bytes}");
    }
}

#[test]
fn a_server_may_close_idle_connections() {
    // The second close crosses the next request on its way.
    for (idle, retries) in [(10 * MILLISECOND, 0), (100 * MILLISECOND + 1, 9)] {
        let report = run(&load(10.0, 1), |seen| {
            let idle = idle - seen.at % (100 * MILLISECOND);
            vec![(1000, reply(200, b"")), (idle, CLOSE)]
        });
        assert_eq!(outcomes(&report), [(Outcome::Ok, 10)]);
        assert_eq!((report.reconnects, report.retries), (9, retries));
    }
}

#[test]
fn an_interruption_leaves_a_valid_partial_result() {
    let conditions = Conditions { interrupt_at: Some(2 * SECOND), ..Conditions::default() };
    let (report, _) = simulate(&load(100.0, 60), conditions, |seen| match seen.number {
        199 => vec![],
        _ => ok_after(1000),
    });
    assert_eq!((report.valid, report.interrupted, report.duration_s), (true, true, 2.0));
    assert_eq!(outcomes(&report), [(Outcome::Ok, 199), (Outcome::Abandoned, 1)]);
}

fn one_session(requests: u32) -> Load {
    let sessions =
        Sessions { mean_requests: requests.into(), max_requests: requests, ..Sessions::default() };
    Load { sessions: Some(sessions), count: Some(requests.into()), ..load(1.0, 600) }
}

#[test]
fn a_burst_is_due_at_the_previous_reply_plus_the_pause() {
    let (report, seen) = watch(&one_session(15), |_| ok_after(SECOND));
    assert_eq!((outcomes(&report), report.connections), (vec![(Outcome::Ok, 15)], 1));
    let mut bursts: Vec<_> = seen.iter().map(|seen| seen.at / MILLISECOND).collect();
    bursts.dedup();
    assert_eq!(bursts[..4], [0, 1343, 5343, 6686]);
    assert!(bursts.len() < 15, "some requests go out together");
}

#[test]
fn the_rest_of_a_failed_session_is_abandoned() {
    let report =
        run(&one_session(10), |seen| if seen.number < 2 { ok_after(1000) } else { vec![] });
    assert_eq!(
        outcomes(&report),
        [(Outcome::Ok, 2), (Outcome::Timeout, 1), (Outcome::Abandoned, 7)]
    );
}

#[test]
fn every_length_is_checked_and_a_sample_of_bodies() {
    let (load, catalog) = with_files(Preset::Specweb99, 1, load(2000.0, 1));
    let with = |spoil: fn(&mut Vec<u8>)| {
        run(&load, |seen| {
            let mut body = file_server(&catalog, seen);
            spoil(&mut body);
            vec![(1000, reply(200, &body))]
        })
    };
    let sound = with(|_| {});
    assert_eq!(outcomes(&sound), [(Outcome::Ok, 2000)]);
    assert!((15..60).contains(&sound.bodies_verified), "{}", sound.bodies_verified);
    let percent: Vec<_> = sound.by_size.iter().map(|class| class.requests.scheduled / 20).collect();
    assert!(
        percent.iter().zip([35, 50, 14, 1]).all(|(&got, asked)| got.abs_diff(asked) <= 3),
        "{percent:?}"
    );

    assert_eq!(
        with(|body| *body.last_mut().unwrap() ^= 1).requests[Outcome::Corrupt],
        sound.bodies_verified
    );
    assert_eq!(with(|body| body.push(0)).requests[Outcome::Corrupt], 2000);
}

#[test]
fn a_last_burst_need_not_be_full_and_an_error_does_not_cut_one_short() {
    for (count, duration) in [(Some(10), None), (None, Some(Span::from_millis(1000)))] {
        let load = Load { pipeline: 4, count, duration, ..load(10.0, 0) };
        let (report, seen) =
            watch(&load, |seen| vec![(1000, reply(if seen.number == 1 { 404 } else { 200 }, b""))]);
        let times: Vec<_> = seen.iter().map(|seen| seen.at / MILLISECOND).collect();
        assert_eq!(times, [0, 0, 0, 0, 400, 400, 400, 400, 800, 800]);
        assert_eq!(outcomes(&report), [(Outcome::Ok, 9), (Outcome::BadStatus, 1)]);
        assert_eq!((report.duration_s, report.failures[0].cause.as_str()), (1.0, "got status 404"));
    }
}

#[test]
fn replies_without_a_body_keep_their_connection() {
    for (method, status) in [("HEAD", 200), ("GET", 204), ("GET", 304)] {
        let head = format!("HTTP/1.1 {status} X\r\nContent-Length: 99\r\n\r\n");
        let load = Load { method: Some(method.into()), pipeline: 2, ..load(10.0, 1) };
        let report = run(&load, |_| vec![(1000, head.clone().into())]);
        assert_eq!(
            (outcomes(&report), report.connections, report.body_bytes),
            (vec![(Outcome::Ok, 10)], 1, 0)
        );
    }
}

#[test]
fn an_early_hint_is_not_the_reply() {
    let report = run(&load(10.0, 1), |_| {
        vec![
            (1000, b"HTTP/1.1 103 Early Hints\r\n\r\n".into()),
            (50 * MILLISECOND, reply(200, b"")),
        ]
    });
    assert_eq!(outcomes(&report), [(Outcome::Ok, 10)]);
    assert_near(report.latency_us.p50, 50 * MILLISECOND);
}

#[test]
fn chunks_of_any_size_give_the_same_bytes() {
    for chunk in [1000, 32 << 10, 1 << 20] {
        let mut wire = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n".to_vec();
        for piece in vec![7; 4_000_000].chunks(chunk).chain([&[][..]]) {
            wire.extend([format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
        }
        assert_eq!(run(&load(2.0, 1), |_| vec![(1000, wire.clone())]).body_bytes, 8_000_000);
    }
}

#[test]
fn a_connection_ends_after_its_requests_and_outlasts_steps() {
    let report =
        run(&Load { requests_per_connection: Some(3), ..load(10.0, 1) }, |_| ok_after(1000));
    assert_eq!((report.connections, report.reconnects), (4, 0));

    let mut stepped = load(1.0, 1);
    stepped.follow("100:1s,100..300:1s".parse().unwrap());
    let report = run(&stepped, |seen| ok_after(if seen.at < SECOND { 1000 } else { MILLISECOND }));
    let counts: Vec<_> = report.by_step.iter().map(|step| step.requests.scheduled).collect();
    assert_eq!((counts, report.connections), (vec![100, 200], 1));
    assert_near(report.by_step[1].latency_us.p50, MILLISECOND);
}

#[test]
fn a_post_is_never_sent_twice() {
    let load = Load { method: Some("POST".into()), ..load(2.0, 1) };
    let (report, seen) = watch(&load, |seen| match seen.number {
        0 => ok_after(1000),
        _ => vec![(1000, CLOSE)],
    });
    assert_eq!((outcomes(&report), seen.len()), (vec![(Outcome::Ok, 1), (Outcome::Reset, 1)], 2));
}

/// The file, or the range of it, that was asked for.
fn file_server(catalog: &Catalog, seen: &Seen) -> Vec<u8> {
    let file = catalog.files().iter().position(|file| file.path == seen.path[1..]).unwrap();
    let range =
        seen.head.split_once("Range: bytes=").and_then(|(_, range)| range.trim().split_once('-'));
    let (first, last) = range.map_or((0, catalog.files()[file].size - 1), |(a, b)| {
        (a.parse().unwrap(), b.parse().unwrap())
    });
    let mut body = vec![0; (last + 1 - first) as usize];
    catalog.content(file).fill(first, &mut body);
    body
}

fn send_file(catalog: &Catalog, seen: &Seen) -> Answer {
    let status = if seen.head.contains("Range") { 206 } else { 200 };
    vec![(0, reply(status, &file_server(catalog, seen)))]
}

/// The files that the load asks for, if every reply is instant.
fn planned_files(load: &Load) -> Vec<usize> {
    let mut files = Vec::new();
    let note = |fetch: Option<fileset::Fetch>| {
        files.extend(fetch.map(|fetch| fetch.file as usize));
        true
    };
    crate::requested_files(load, note).unwrap();
    files
}

#[test]
fn viewers_fetch_three_ranges_at_once_and_then_one_every_ten_seconds() {
    let (steady, catalog) = with_files(Preset::Video, 200 << 20, load(1000.0, 100));
    let load = Load {
        fileset: steady.fileset.clone(),
        verify: Verify(1.0),
        count: Some(300),
        ..load(10.0, 6000)
    };
    let (report, seen) = watch(&load, |seen| send_file(&catalog, seen));
    assert_eq!((outcomes(&report), report.bodies_verified), (vec![(Outcome::Ok, 300)], 300));
    let of_viewer = |viewer| seen.iter().filter(move |seen| seen.connection == viewer);
    let keen: Vec<_> =
        (0..).map(of_viewer).find(|ranges| ranges.clone().count() >= 5).unwrap().take(5).collect();
    assert_eq!(
        keen.iter().map(|seen| (seen.at - keen[0].at) / SECOND).collect::<Vec<_>>(),
        [0, 0, 0, 10, 20]
    );
    assert!(
        keen[1].head.contains("Range: bytes=524288-1048575\r\n") && keen[4].path == keen[0].path
    );

    let requests = planned_files(&steady).len();
    assert!(requests.abs_diff(100_000) < 2000, "{requests}");
}

#[test]
fn viewers_seek_to_any_byte_and_a_count_sends_their_ranges_in_turn() {
    let (mut load, catalog) = with_files(Preset::Specweb99, 1, load(1.0, 5).flat_out(1));
    let (range, seek) = (trial::units::Size(1024), Some(trial::units::Share(0.25)));
    load.viewers = Some(crate::Viewers { range, seek, ..Default::default() });
    let fetches = crate::interleaved_requests(&load, 4, 20_000).unwrap();
    let turns = fetches.iter().zip(&fetches[4..]).filter(|(one, next)| one.file == next.file);
    let large =
        Vec::from_iter(turns.filter(|(one, _)| catalog.sizes()[one.file as usize] > 100_000));
    let seeks = large.iter().filter(|(one, next)| next.offset != one.offset + 1024).count();
    assert!(
        (0.2..0.32).contains(&(seeks as f64 / large.len() as f64)),
        "{seeks} of {}",
        large.len()
    );
    assert!(fetches.iter().any(|fetch| fetch.offset % 2 == 1));

    let playlist = Some(Playlist::of_fetches(fetches[..500].into()));
    let load = Load { playlist, count: Some(500), pipeline: 64, verify: Verify(1.0), ..load };
    let (report, seen) = watch(&load, |seen| send_file(&catalog, seen));
    assert_eq!((outcomes(&report), report.bodies_verified), (vec![(Outcome::Ok, 500)], 500));
    assert_eq!(report.body_bytes, fetches[..500].iter().map(|fetch| fetch.length).sum::<u64>());
    let paths =
        fetches[..500].iter().map(|fetch| format!("/{}", catalog.path(fetch.file as usize)));
    assert!(paths.eq(seen.iter().map(|seen| seen.path.clone())));
}

#[test]
fn a_replay_keeps_the_logs_order_and_timing_at_any_speed() {
    let (load, catalog) = with_files(Preset::Specweb99, 1, load(1.0, 5));
    let (files, partial, ticks) = (vec![3, 1, 2, 1], [(2, (0, 10))].into(), vec![(0, 0), (7, 2)]);
    let playlist = Playlist(List::Log(Visits { files, partial, ticks, is_fine: false }).into());
    let rate = playlist.own_rate().map(|rate| Rate(2.0 * rate.0));
    let load = Load { rate, playlist: Some(playlist), ..load };
    let (report, seen) = watch(&load, |seen| send_file(&catalog, seen));
    let asked: Vec<_> = seen.iter().map(|seen| (seen.at / MILLISECOND, &seen.path[17..])).collect();
    assert_eq!(asked, [(0, "3"), (250, "1"), (3500, "2"), (3750, "1"), (4000, "3"), (4250, "1")]);
    assert_eq!(report.body_bytes, 2 * 409 + 3 * 204 + 10);
}

#[test]
fn failures_that_fall_on_large_files_are_pointed_out() {
    let (load, catalog) = with_files(Preset::Specweb99, 1, load(3000.0, 1));
    let with = |starves: fn(&Seen) -> bool| {
        run(&load, |seen| if starves(seen) { vec![] } else { send_file(&catalog, seen) })
    };
    assert!(
        warning(&with(|seen| seen.path.contains("class3")), "size-bias")
            .contains("100% of files 100 kB to 1 MB")
    );
    assert_eq!(with(|seen| seen.number % 10 == 0).warnings, []);
}

proptest! {
    #![proptest_config(seeded(200))]

    /// `simulate` itself holds the outcomes to the schedule.
    #[test]
    fn outcomes_add_up_whatever_the_server_does(
        seed: u64,
        sessions: bool,
        open_loop: bool,
        connections in prop::option::of(1..20_usize),
        pipeline in 1..5_u32,
        send_limit in prop::option::of(1..60_usize),
        interrupt_at in prop::option::of(0..6 * SECOND),
    ) {
        let load = Load {
            seed,
            rate: open_loop.then_some(Rate(100.0)),
            count: Some(300),
            connections,
            pipeline: if sessions { 1 } else { pipeline },
            sessions: sessions.then(Sessions::default),
            ..load(1.0, 5)
        };
        let conditions = Conditions { send_limit, interrupt_at, ..Conditions::default() };
        let (report, _) = simulate(&load, conditions, |seen| {
            let random = Random::new(seed).branch(seen.number as u64);
            let delay = random.bits(0) % (100 * MILLISECOND);
            match random.bits(1) % 16 {
                0 => vec![(3 * SECOND, reply(200, b"late"))],
                1 => vec![(delay, CLOSE)],
                2 => vec![(delay, reply(500, b""))],
                3 => vec![(delay, b"junk\r\n".into())],
                4 => vec![(delay, reply(200, b"")), (2 * delay, CLOSE)],
                5 => vec![(delay, b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n".into())],
                6 => vec![(delay, [reply(200, b""), reply(200, b"unasked")].concat())],
                _ => ok_after(delay),
            }
        });
        if open_loop && !sessions && interrupt_at.is_none() {
            prop_assert_eq!(report.requests.scheduled, 300);
        }
    }
}
