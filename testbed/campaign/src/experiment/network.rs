//! What a `network` in `[load]` makes of an experiment's targets and its file set.

use fileset::{Contents, Design};
use machines::Clock;
use trial::units::Size;
use trial::{Error, Result};

use super::count::is_kernels_guest;
use super::settings::Settings;
use super::source::Source;

/// Linux sizes TCP's buffers by its memory. With this much, they no longer limit a trial's transfers.
const USUAL_MEMORY: Size = Size(1 << 30);
/// A trial asks for two files, and this much of specweb99 has all its sizes.
const USUAL_FILES: Size = Size(8 << 20);

impl Settings {
    /// Gives every guest a virtual clock, and refuses what cannot run by that.
    pub(super) fn settle_network(&mut self, source: &Source) -> Result<()> {
        let Some(network) = self.load.network else { return Ok(()) };
        let locate = |error| source.locate(&["load", "network"], &error);
        network.check().map_err(locate)?;
        self.load.check_for_count(false).map_err(locate)?;
        if !(self.probes.is_empty() && self.scenarios.is_empty() && self.commands.is_empty()) {
            return Err(locate(Error::input(
                "a guest in virtual time cannot run probes, scenarios or commands; give those a file of their own",
            )));
        }
        for (index, target) in self.targets.iter_mut().enumerate() {
            if !is_kernels_guest(target) || target.clock == Some(Clock::Time) {
                let rule = "a `network` runs in a Linux guest's virtual time; give a `kernel`, and no `clock`";
                return Err(source.locate(&["target", &index.to_string()], &Error::input(rule)));
            }
            target.clock = Some(Clock::Instructions);
            target.memory = target.memory.or(target.cache.is_none().then_some(USUAL_MEMORY));
        }
        if self.fileset == Design::default() {
            self.fileset.size = Some(USUAL_FILES);
        }
        self.fileset.contents.get_or_insert(Contents::None);
        Ok(())
    }
}
