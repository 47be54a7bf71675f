//! Rebooting a machine into a label's kernel.

use std::time::{Duration, Instant};

use agent::Stop;
use agent::wait::check_stop;
use trial::{Error, Result};

use super::link::{Link, quote};
use super::survey::Survey;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// What a script prints if the user's command fails by itself, rather than with the connection.
const FAILED: &str = "coldserve: the command failed";

/// Runs `script` on whichever system is up, `own` or one of `others`, and waits until `own` answers from another boot.
pub(crate) fn switch(
    script: &str,
    own: &Link,
    others: impl Iterator<Item = Link>,
    timeout: Duration,
    stop: Stop,
) -> Result<()> {
    let mut causes = Vec::new();
    let answers = |link: Link| {
        Survey::take(&link, stop)
            .map(|survey| (link, survey))
            .map_err(|cause| causes.push(cause.to_string()))
            .ok()
    };
    let up = [own.clone()].into_iter().chain(others).find_map(answers);
    check_stop(stop)?;
    let (link, before) = up.ok_or_else(|| {
        Error::environment(format!("cannot switch kernels: {}", causes.join("; ")))
    })?;
    // A shutdown ends it with a signal.
    let run = format!(
        "sh -c {} </dev/null 2>&1; s=$?; [ $s -eq 0 ] || [ $s -gt 128 ] || echo {FAILED} with status $s",
        quote(script)
    );
    if let Some(output) = link.run(&run, stop).ok().filter(|output| output.contains(FAILED)) {
        return Err(Error::environment(format!(
            "`switch` on {} said: {:.1000}",
            link.name,
            output.trim()
        )));
    }
    await_boot(own, before.get("boot_id"), timeout, || check_stop(stop), stop).map(drop)
}

/// `may_come` fails if there is no use in waiting longer.
pub(crate) fn await_boot(
    link: &Link,
    old_boot: &str,
    timeout: Duration,
    mut may_come: impl FnMut() -> Result<()>,
    stop: Stop,
) -> Result<Survey> {
    let start = Instant::now();
    loop {
        let cause = match Survey::take(link, stop) {
            Ok(survey) if survey.get("boot_id") != old_boot => return Ok(survey),
            Ok(_) => "it has not rebooted".into(),
            Err(cause) => cause.to_string(),
        };
        may_come()?;
        if start.elapsed() > timeout {
            return Err(Error::environment(format!(
                "{} did not come up in {} s: {cause}",
                link.name,
                timeout.as_secs()
            )));
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}
