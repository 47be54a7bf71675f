//! The generator's CPU time per request against wrk's and h2load's, and its send lag.
//!
//! `cargo bench --bench peers [-- ROUNDS]`. Needs nginx, wrk, h2load, taskset and two idle CPUs.

#[path = "../tests/cli/support/nginx.rs"]
mod nginx;

use std::process::Command;

use nginx::Nginx;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde_json::Value;

const COLDSERVE: &str = env!("CARGO_BIN_EXE_coldserve");
const GENERATOR_CPU: &str = "0";
const SERVER_CPU: &str = "1";

struct Tool {
    /// For one second, flat out, on one thread and 64 connections.
    command: &'static [&'static str],
    requests: fn(&str) -> Option<f64>,
}

const TOOLS: [Tool; 3] = [
    Tool {
        command: &[COLDSERVE, "load", "-d1s", "--json"],
        requests: |output| serde_json::from_str::<Value>(output).ok()?["requests"]["ok"].as_f64(),
    },
    Tool {
        command: &["wrk", "-d1s", "-t1", "-c64"],
        requests: |output| number_before(output, " requests in"),
    },
    Tool {
        command: &["h2load", "--h1", "-D1", "-c64"],
        requests: |output| number_before(output, " succeeded"),
    },
];

fn number_before(output: &str, words: &str) -> Option<f64> {
    output.split_once(words)?.0.split_whitespace().next_back()?.parse().ok()
}

fn pinned(cpu: &str, command: &[&str]) -> Command {
    let mut pinned = Command::new("taskset");
    pinned.args(["-c", cpu]).args(command);
    pinned
}

fn generate(command: &[&str], url: &str) -> String {
    let output = pinned(GENERATOR_CPU, command).arg(url).output().expect("taskset is installed");
    assert!(!output.stdout.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Of the children that have ended, so not of nginx.
fn children_cpu_us() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("getrusage works");
    (usage.user_time() + usage.system_time()).num_microseconds() as f64
}

fn cpu_us_per_request(tool: &Tool, url: &str) -> f64 {
    let before = children_cpu_us();
    let output = generate(tool.command, url);
    (children_cpu_us() - before)
        / (tool.requests)(&output).filter(|&count| count > 0.0).expect(&output)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

fn main() -> std::io::Result<()> {
    let rounds =
        std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(30_usize).max(1);
    let folder = tempfile::tempdir()?;
    std::fs::create_dir(folder.path().join("files"))?;
    let nginx = Nginx::start(pinned(SERVER_CPU, &["nginx"]), folder.path(), "off");

    println!("CPU µs per request, medians of {rounds} interleaved rounds");
    for (name, size) in [("1KiB", 1 << 10), ("1MiB", 1 << 20)] {
        std::fs::write(folder.path().join("files").join(name), vec![b'x'; size])?;
        let mut costs: [Vec<f64>; TOOLS.len()] = Default::default();
        for round in 0..rounds {
            for tool in (0..TOOLS.len()).map(|turn| (round + turn) % TOOLS.len()) {
                costs[tool].push(cpu_us_per_request(&TOOLS[tool], &format!("{}{name}", nginx.url)));
            }
        }
        let [own, wrk, h2load] = costs.map(median);
        let ratio = own / wrk.min(h2load);
        println!(
            "{name}: coldserve {own:.2}, wrk {wrk:.2}, h2load {h2load:.2}; {ratio:.2} of the better peer"
        );
    }

    let lag = |_| {
        let output = generate(
            &[COLDSERVE, "load", "-R20k", "-d5s", "--json"],
            &format!("{}1KiB", nginx.url),
        );
        serde_json::from_str::<Value>(&output)
            .ok()
            .and_then(|report| report["send_lag_us"]["p99"].as_f64())
            .expect(&output)
    };
    let lags: Vec<f64> = (0..rounds.div_ceil(3)).map(lag).collect();
    let worst = lags.iter().copied().fold(0.0, f64::max);
    println!(
        "send lag at 20,000/s for 5 s, p99: median {:.0} µs, worst round {worst:.0} µs",
        median(lags)
    );
    Ok(())
}
