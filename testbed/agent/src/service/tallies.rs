//! Requests to count one pattern after another.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use probes::Stage;
use probes::search::{OtherFileSystem, System, Tally, parse_bare};
use trial::{Error, ErrorKind, Facts, Result};

use super::Service;
use super::probes::ConfinedAgent;
use super::scenarios::Folder;
use crate::protocol::Request;
use crate::protocol::requests::*;
use crate::spec::guest_layout::other_scenario_disk;
use crate::sys;

/// A pattern looks at the clock between calls. If it runs this much over its time, a call has hung.
const HANG: Duration = Duration::from_secs(15);

/// The agent that runs the patterns, and its folders, which must outlast it.
pub(super) struct Tallying {
    child: ConfinedAgent,
    folder: Folder,
    others: BTreeMap<OtherFileSystem, Folder>,
}

impl Service {
    pub(super) fn start_tallying(
        &mut self,
        request: StartTallying,
    ) -> Result<(System, Facts, Vec<OtherFileSystem>)> {
        let StartTallying { mut place, side } = request;
        self.tallying = None;
        let (folder, settings) = self.make_folder(&mut place, &format!(".patterns-{side}"))?;
        if sys::hides_its_cache(&folder.path) {
            return Err(Error::input(
                "ZFS's own cache cannot be emptied; explore another file system",
            ));
        }
        let mut others = BTreeMap::new();
        for kind in [OtherFileSystem::Xfs, OtherFileSystem::Btrfs] {
            let point = other_scenario_disk(kind);
            if self.guest.is_some() && Path::new(&point).exists() {
                others.insert(kind, Folder::create(Path::new(&point).join("patterns"))?);
            }
        }
        let kinds = others.keys().copied().collect();
        self.tallying = Some(Tallying { child: self.start_confined(&place)?, folder, others });
        Ok((System::THIS, settings, kinds))
    }

    pub(super) fn tally_pattern(
        &self,
        TallyPattern { text, file_system, seconds, counting }: TallyPattern,
    ) -> Result<Result<Tally, String>> {
        let Tallying { child, folder, others } =
            self.tallying.as_ref().ok_or_else(|| Error::environment("no tallying was started"))?;
        let Some(folder) = file_system.map_or(Some(folder), |kind| others.get(&kind)) else {
            return Ok(Err("the pattern's file system could not be mounted".into()));
        };
        child
            .agent
            .ask(&RunPattern { text, seconds, folder: folder.path.clone(), counting }.into())?;
        RunPattern::decode(child.agent.await_within(Duration::from_secs(seconds) + HANG, None)?)
    }

    pub(super) fn run_pattern(
        &mut self,
        RunPattern { text, seconds, folder, counting }: RunPattern,
    ) -> Result<Result<Tally, String>> {
        let (tallier, gauges) = self.tallier.get_or_insert_with(|| {
            sys::kill_first_for_memory(std::process::id());
            Default::default()
        });
        let gauges = gauges.entry(folder.clone()).or_insert_with(|| sys::Gauges::new(&folder));
        let scenario = parse_bare(&text)?;
        match tallier.tally(
            &scenario,
            Stage::new(&folder, gauges, self.stop).with_counting(counting),
            Duration::from_secs(seconds),
        ) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
            tally => Ok(tally.map_err(|reason| reason.to_string())),
        }
    }
}
