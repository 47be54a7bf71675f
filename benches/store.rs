//! How long `compare` and `report` take on a store of 10,000 web trials.
//!
//! `cargo bench --bench store`. The stores and pages stay in `target/tmp`, to be looked at.

#[path = "../tests/cli/support/synthetic.rs"]
mod synthetic;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

const TRIALS: usize = 10_000;

fn main() -> std::io::Result<()> {
    for labels in [1, 2, 12, 400] {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{labels}-labels.db"));
        if !path.exists() {
            let names: Vec<_> =
                (0..labels).map(|number| format!("6.{number}.0-cloud-amd64")).collect();
            synthetic::store(&path.with_extension("draft"), &names, TRIALS.div_ceil(25 * labels));
            std::fs::rename(path.with_extension("draft"), &path)?;
        }
        let seconds = |arguments: &[&str]| {
            let (mut command, start) =
                (Command::new(env!("CARGO_BIN_EXE_coldserve")), Instant::now());
            let status =
                command.args(arguments).arg("--store").arg(&path).stdout(Stdio::null()).status()?;
            assert!(matches!(status.code(), Some(0 | 1)));
            Ok::<_, std::io::Error>(start.elapsed().as_secs_f64())
        };
        let page = path.with_extension("html");
        let compare =
            seconds(&["compare", "6.0.0-cloud-amd64", &format!("6.{}.0-cloud-amd64", labels - 1)])?;
        let report = seconds(&["report", "-o", &page.to_string_lossy()])?;
        println!(
            "{labels} labels: compare {compare:.2} s, report {report:.2} s, page {} kB",
            page.metadata()?.len() / 1000
        );
    }
    Ok(())
}
