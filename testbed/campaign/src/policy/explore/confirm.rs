//! Holding the leads of earlier rounds to fresh boots.

use probes::search::Tally;
use trial::{ErrorKind, Result};

use super::leads::{self, Lead, SERVERS_WAYS};
use super::round::Round;

/// A lead that could not be counted in this many boots is given up, and told of.
const MOST_MISHAPS: u32 = 2;

impl Round<'_> {
    pub(super) fn confirm_leads(&mut self) -> Result<()> {
        let (told, open): (Vec<_>, Vec<_>) =
            self.state.leads.iter().cloned().partition(Lead::is_confirmed);
        open.into_iter().try_for_each(|lead| self.confirm(lead))?;
        for group in leads::groups(&self.state.leads) {
            if !told.iter().any(|earlier| group[0].explains(earlier)) {
                self.expedition.note(format!("confirmed: {}", self.expedition.gist(group[0])));
            }
        }
        Ok(())
    }

    /// The state changes only at the end, so that an interruption leaves the lead as it was.
    fn confirm(&mut self, mut lead: Lead) -> Result<()> {
        let is_spare =
            |other: &Lead| other.is_confirmed() && other.explains(&lead) && !lead.outshines(other);
        let came_back = match self.state.leads.iter().any(is_spare) {
            true => None,
            false => Some(self.comes_back(&mut lead)),
        };
        let stays = match &came_back {
            None => false,
            Some(Err(error)) if error.kind() != ErrorKind::Subject => return Err(error.clone()),
            Some(Ok(Some(true))) => {
                lead.boots += 1;
                true
            }
            Some(Ok(Some(false))) => {
                // What it seemed to explain is worth another look.
                self.state.known.retain(|known| {
                    known.sign != lead.sign || !lead.traits.are_among(&known.traits)
                });
                false
            }
            Some(_) => {
                lead.mishaps += 1;
                if lead.mishaps == MOST_MISHAPS {
                    self.state.doubt(format!(
                        "This was seen, and could not be checked: {}",
                        self.expedition.gist(&lead)
                    ));
                }
                lead.mishaps < MOST_MISHAPS
            }
        };
        self.state.leads.retain(|other| (other.sign, &other.sketch) != (lead.sign, &lead.sketch));
        self.state.leads.extend(stays.then_some(lead));
        came_back.transpose().map(drop)
    }

    /// Whether every run of the worse side so far is far from every run of the better. `None` if
    /// the two could not be counted.
    fn comes_back(&mut self, lead: &mut Lead) -> Result<Option<bool>> {
        let (yardstick, sign) = (self.expedition.yardstick, lead.sign);
        lead.runs.resize(self.expedition.sides.all.len(), Vec::new());
        for run in 0..Lead::proof(lead.sketch.class()).1 {
            let Some(counted) = self.count_what_can_be(lead, run)? else { return Ok(None) };
            counted.into_iter().for_each(|(side, tally)| lead.runs[side].push(tally));
            let [worse, better] = sign.pair().map(|side| &lead.runs[side]);
            let mut pairs =
                worse.iter().flat_map(|&worse| better.iter().map(move |&better| [worse, better]));
            if !pairs.all(|pair| yardstick.ratio(sign.count, pair) >= Some(yardstick.large)) {
                return Ok(Some(false));
            }
        }
        let typical = lead.typical(sign.worse).zip(lead.typical(sign.better));
        lead.ratio =
            typical.and_then(|pair| yardstick.ratio(sign.count, pair.into())).unwrap_or(lead.ratio);
        if lead.boots_to_go() == 1 {
            lead.also_with = self.ways_that_show(lead)?;
        }
        Ok(Some(true))
    }

    /// There are none for a pattern that only writes, or where the sides are ways of reading already.
    fn ways_that_show(&mut self, lead: &Lead) -> Result<Vec<String>> {
        let [sent, mapped] = SERVERS_WAYS.map(|way| lead.sketch.by(way));
        let mut ways = Vec::new();
        if self.expedition.subjects.len() > 1 && sent != mapped {
            for (way, sketch) in SERVERS_WAYS.iter().zip([sent, mapped]) {
                let shown = self.shows(&sketch, lead.sign, self.expedition.yardstick.large, 1.0)?;
                ways.extend(shown.map(|_| way.to_string()));
            }
        }
        Ok(ways)
    }

    /// Other sides' counts are only for the reader, so a second try leaves them out. The sides take
    /// turns to go first, since a race with reads under way can hang on that.
    fn count_what_can_be(&mut self, lead: &Lead, run: u32) -> Result<Option<Vec<(usize, Tally)>>> {
        for mut sides in [(0..lead.runs.len()).collect(), lead.sign.pair().to_vec()] {
            if run % 2 == 1 {
                sides.reverse();
            }
            if let Some(tallies) = self.tally(&lead.sketch, &sides)? {
                return Ok(Some(sides.into_iter().zip(tallies).collect()));
            }
        }
        Ok(None)
    }
}
