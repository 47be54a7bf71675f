use std::path::Path;

use analysis::RunId;
use loadgen::Report;
use trial::{Result, Trial};

/// Moves a trial's interval log, which is for other tools, to a file of its own beside the store.
pub(super) fn set_aside(store: &Path, run: RunId, trial: &mut Trial) -> Result<()> {
    let Some(log) = trial.measurement.attachments.remove(Report::INTERVAL_LOG) else {
        return Ok(());
    };
    let plain = |text: &str| text.replace('%', "%25").replace('/', "%2F");
    let folder = store
        .with_extension("logs")
        .join(format!("run-{run}"))
        .join(format!("on-{}", plain(&trial.label)));
    fs_err::create_dir_all(&folder)?;
    let name = format!("{}-{}.hlog", plain(&trial.benchmark.name.replace('/', "-")), trial.repeat);
    Ok(fs_err::write(folder.join(name), log)?)
}
