//! The generator against its peers and a bare loop, and the truth of its times.
//!
//! `cargo bench --bench peers [-- ROUNDS 1KiB 1MiB specweb99 tls http2 lag delay]`. Needs nginx, wrk, h2load,
//! httperf, oha, taskset and two idle CPUs.

mod bare;
mod bare_framed;
mod protocols;
#[path = "../support/mod.rs"]
mod support;
mod timing;

use std::io::Write;
use std::path::Path;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use support::nginx::Nginx;
use support::{Choice, SERVER_CPU, SINGLE_FILES, own_program, pinned, run};

/// Few enough that reading them costs a peer nothing to speak of.
const LISTED_REQUESTS: usize = 1000;
const WRK_SCRIPT: &str = "local all, turn = {}, 0
function init() for path in io.lines('paths') do all[#all + 1] = wrk.format(nil, path) end end
function request() turn = turn % #all + 1 return all[turn] end";

/// Each sends for one second, flat out, on one thread and 64 connections. Ours comes first.
const FOR_ONE_URL: [&str; 6] = [
    "coldserve load -d1s URL",
    "SELF --bare PORT",
    "wrk -d1s -t1 -c64 URL",
    "h2load --h1 -D1 -c64 URL",
    HTTPERF,
    "oha --no-tui -z1s -c64 URL",
];
const FOR_THE_LIST: [&str; 6] = [
    "coldserve load -d1s --wlog wlog --fileset files URL",
    "SELF --bare PORT",
    "wrk -d1s -t1 -c64 -s list.lua URL",
    "h2load --h1 -D1 -c64 -i urls",
    HTTPERF,
    "oha --no-tui -z1s -c64 --urls-from-file urls",
];
/// It has no duration of its own.
const HTTPERF: &str = "timeout -s INT 1 httperf --server 127.0.0.1 --port PORT --wlog y,wlog \
    --rate 10000 --num-conns 64 --num-calls 10000000";
const BARE_LOOP: &str = "bare loop";

/// The name of the tool that `line` runs. Its count of replies is the number after the words that
/// come with the name, or if they start with a space, before them.
fn tool(line: &str) -> (&str, &str) {
    match line.split(' ').next().unwrap_or_default() {
        "coldserve" => ("coldserve", " ok"),
        "SELF" => (BARE_LOOP, " replies"),
        "wrk" => ("wrk", " requests in"),
        "h2load" => ("h2load", " succeeded"),
        "timeout" => ("httperf", "2xx="),
        _ => ("oha", " responses"),
    }
}

fn replies(output: &str, words: &str) -> Option<f64> {
    let (before, after) = output.split_once(words)?;
    let number = if words.starts_with(' ') {
        before.split_whitespace().next_back()
    } else {
        after.split(' ').next()
    };
    number?.parse().ok().filter(|&count| count > 0.0)
}

/// Of the children that have ended, so not of nginx.
fn children_cpu_us() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("getrusage works");
    (usage.user_time() + usage.system_time()).num_microseconds() as f64
}

/// CPU µs per request. h2load sometimes misses its own deadline and never ends, so a run that
/// overstays is stopped and repeated.
fn cost_of(command: &str, words: &str, folder: &Path) -> f64 {
    let mut output = String::new();
    let cost = (0..3).find_map(|_| {
        let before = children_cpu_us();
        output = run(folder, &format!("timeout --foreground 10 {command}"));
        Some((children_cpu_us() - before) / replies(&output, words)?)
    });
    cost.expect(&output)
}

fn compare(
    choice: &Choice,
    name: &str,
    paths: &[&str],
    folder: &Path,
    nginx: &Nginx,
) -> std::io::Result<()> {
    let list = |before: &str, after: &str| {
        paths.iter().map(|path| [before, path, after].concat()).collect::<String>()
    };
    let server = nginx.url.trim_end_matches('/');
    for (file, text) in
        [("paths", list("", "\n")), ("wlog", list("", "\0")), ("urls", list(server, "\n"))]
    {
        std::fs::write(folder.join(file), text)?;
    }
    let (lines, path) = if let [path] = paths { (FOR_ONE_URL, *path) } else { (FOR_THE_LIST, "/") };
    print_costs(choice, name, &lines, folder, nginx, path);
    Ok(())
}

fn print_costs(
    choice: &Choice,
    title: &str,
    lines: &[&str],
    folder: &Path,
    nginx: &Nginx,
    path: &str,
) {
    let url = [nginx.url.trim_end_matches('/'), path].concat();
    let costs = choice.medians(lines, |line| {
        let command = line.replace("URL", &url).replace("PORT", &nginx.port.to_string());
        cost_of(&command.replace("SELF", &own_program()), tool(line).1, folder)
    });
    let named = || lines.iter().map(|line| tool(line).0).zip(&costs);
    let each = Vec::from_iter(named().map(|(name, cost)| format!("{name} {cost:.2}"))).join(", ");
    let (bare, peers): (Vec<_>, Vec<_>) = named().skip(1).partition(|&(name, _)| name == BARE_LOOP);
    let of_bare =
        bare.iter().map(|&(_, &cost)| format!("{:.2} of the bare loop, ", costs[0] / cost));
    let best = peers.iter().map(|&(_, &cost)| cost).fold(f64::INFINITY, f64::min);
    println!(
        "{title}: {each}; {}{:.2} of the best peer",
        String::from_iter(of_bare),
        costs[0] / best
    );
}

fn main() -> std::io::Result<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [part, port] if part == "--bare" => {
            let paths = std::fs::read_to_string("paths")?;
            let replies =
                bare::run(&format!("127.0.0.1:{port}"), &paths.lines().collect::<Vec<_>>())?;
            return writeln!(std::io::stdout(), "{replies} replies");
        }
        [part, url, connections, streams] if part == "--bare" => {
            let [connections, streams] =
                [connections, streams].map(|text| text.parse().expect("a count"));
            let replies = bare_framed::run(bare_framed::Plan { url, connections, streams })?;
            return writeln!(std::io::stdout(), "{replies} replies");
        }
        [part] if part == "--delay" => return timing::serve_with_delay(),
        _ => {}
    }
    let (choice, site) = (Choice::read(), support::site());
    let folder = site.path();
    let nginx = Nginx::start(pinned(SERVER_CPU, folder, "nginx"), folder, "off");
    std::fs::write(folder.join("list.lua"), WRK_SCRIPT)?;

    println!("CPU µs per request, medians of {} interleaved rounds", choice.rounds);
    for (name, _) in SINGLE_FILES.into_iter().filter(|(name, _)| choice.has(name)) {
        compare(&choice, name, &[&format!("/{name}")], folder, &nginx)?;
    }
    if choice.has("specweb99") {
        run(
            folder,
            &format!(
                "coldserve load {} --fileset files -n {LISTED_REQUESTS} --write-wsesslog mix",
                nginx.url
            ),
        );
        let mix = std::fs::read_to_string(folder.join("mix"))?;
        compare(&choice, "specweb99", &mix.split_whitespace().collect::<Vec<_>>(), folder, &nginx)?;
    }
    protocols::compare(&choice, folder);
    if choice.has("lag") {
        timing::send_lag(&choice, folder, &format!("{}1KiB", nginx.url));
    }
    if choice.has("delay") {
        timing::known_delay(&choice, folder, &own_program());
    }
    Ok(())
}
