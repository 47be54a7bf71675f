//! What a made-up kernel counts for a generated pattern: the model's counts, but for its quirks.

use std::time::Duration;

use agent::requests::TallyPattern;
use fileset::Random;
use probes::search::{Tally, model_tally, parse_bare};
use serde::Deserialize;
use trial::{Error, Result};

use super::fake::Shared;

const CACHE: u64 = 8_192_000;

#[derive(Clone, Deserialize)]
pub(super) struct Quirk {
    /// It shows in a pattern whose text has all of these.
    on: Vec<String>,
    does: Effect,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Effect {
    ReadsThrice,
    /// At first is in the lab's first two boots, and at times is in one run of three.
    ReadsThriceAtFirst,
    ReadsThriceAtTimes,
    TakesThriceTheInstructions,
    Panics,
    CannotCount,
    CannotCountLater,
    IsInterruptedAtFirst,
}

pub(super) struct Counting {
    pub(super) quirks: Vec<Quirk>,
    pub(super) boot: u64,
}

impl Counting {
    pub(super) fn tally(
        &self,
        request: &TallyPattern,
        shared: &Shared,
    ) -> Result<Result<Tally, String>> {
        let text = &request.text;
        let (evicts, clock) = (text.contains("*cache"), &mut shared.state.lock().clock);
        *clock += Duration::from_millis(if evicts { 1000 } else { 50 });
        let mut tally = model_tally(&parse_bare(text)?, if evicts { CACHE } else { 0 })?;
        if request.counting != probes::Counting::Nothing {
            tally.instructions = 10_000 * tally.pages;
        }
        let (is_first, luck) = (self.boot < 2, Random::new(1).bits(clock.as_millis() as u64));
        for quirk in
            self.quirks.iter().filter(|quirk| quirk.on.iter().all(|word| text.contains(word)))
        {
            match quirk.does {
                Effect::Panics => return Err(Error::subject("Kernel panic - not syncing")),
                Effect::CannotCount => return Ok(Err("its disk is busy".into())),
                Effect::CannotCountLater if !is_first => return Ok(Err("its disk is busy".into())),
                Effect::IsInterruptedAtFirst if is_first => return Err(Error::interrupted()),
                Effect::TakesThriceTheInstructions => tally.instructions *= 3,
                Effect::ReadsThrice => tally.pages *= 3,
                Effect::ReadsThriceAtFirst if is_first => tally.pages *= 3,
                Effect::ReadsThriceAtTimes if luck.is_multiple_of(3) => tally.pages *= 3,
                _ => {}
            }
        }
        Ok(Ok(tally))
    }
}
