//! When each session starts. The server has no say in it.

use crate::script::{Script, Session};
use crate::{Arrivals, Load, Nanos, Steps};

/// One thread's share of the sessions, in the order in which they are due.
///
/// Every thread walks the whole schedule and keeps every n-th session, so a seed gives the same
/// requests at the same times on any number of threads.
pub(crate) struct Schedule<'a> {
    script: &'a Script,
    steps: Option<&'a Steps>,
    /// Zero in a closed loop, where a session is due as soon as a connection is free.
    mean_gap: f64,
    end: Nanos,
    share: Share,
    next_id: i64,
    /// The start of session `next_id`, in mean gaps.
    position: f64,
    /// The same as a time.
    horizon: Nanos,
    requests_left: u64,
    upcoming: Option<Session>,
    /// Sessions that began before the window opened, the earliest due last.
    under_way: Vec<Session>,
}

#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub(crate) index: usize,
    pub(crate) of: usize,
}

impl Share {
    pub(crate) const WHOLE: Self = Self { index: 0, of: 1 };

    fn holds(self, session: i64) -> bool {
        self.of == 1 || session.rem_euclid(self.of as i64) == self.index as i64
    }
}

impl<'a> Schedule<'a> {
    pub(crate) fn new(load: &'a Load, script: &'a Script, share: Share) -> Self {
        let mut schedule = Self {
            script,
            steps: load.steps.as_ref(),
            mean_gap: load.rate.map_or(0.0, |rate| 1e9 * script.mean_requests() / rate.0),
            end: load.end(),
            share,
            next_id: 0,
            position: 0.0,
            horizon: 0,
            requests_left: load.count.unwrap_or(u64::MAX),
            upcoming: None,
            under_way: Vec::new(),
        };
        if let (Some(rate), Some(duration), 2.., Arrivals::Constant) =
            (load.rate, load.duration, load.pipeline, load.arrivals)
        {
            // The last burst may not be full.
            let requests = (rate.0 * duration.0.as_secs_f64() * (1.0 - 1e-12)).ceil();
            schedule.requests_left = schedule.requests_left.min(requests as u64);
        }
        schedule.horizon = schedule.time_of_position();
        // A count asks for whole sessions; a duration asks for a steady rate.
        if !script.shares_connections() && load.rate.is_some() && load.count.is_none() {
            schedule.join_earlier_sessions(script.longest());
        }
        schedule.upcoming = schedule.arrive();
        schedule
    }

    /// Plays the schedule backwards from the opening of the window, and fast-forwards each session
    /// to its first burst inside it, so that the first second has the full rate.
    fn join_earlier_sessions(&mut self, longest: Nanos) {
        let (mut gaps_ago, mean_gap) =
            (0.0, self.mean_gap / self.steps.map_or(1.0, Steps::opening_share));
        for id in (i64::MIN..0).rev() {
            gaps_ago += self.script.gap(id);
            let age = (gaps_ago * mean_gap).round() as Nanos;
            if age > longest {
                break;
            }
            let bursts =
                self.share.holds(id).then(|| self.script.bursts(self.script.session(id, 0)));
            if let Some(mut session) = bursts.into_iter().flatten().find(|burst| burst.due >= age) {
                session.due -= age;
                self.under_way.extend((session.due < self.end).then_some(session));
            }
        }
        self.under_way.sort_by_key(|session| std::cmp::Reverse(session.due));
    }

    fn arrive(&mut self) -> Option<Session> {
        while self.requests_left > 0 && self.horizon < self.end {
            let mut session = self.script.session(self.next_id, self.horizon);
            session.length = u64::from(session.length).min(self.requests_left) as u32;
            session.burst_end = session.burst_end.min(session.length);
            self.requests_left -= u64::from(session.length);
            // A burst that was cut short takes its part of a gap.
            let is_cut = self.requests_left == 0 && self.script.shares_connections();
            let part =
                if is_cut { f64::from(session.length) / self.script.mean_requests() } else { 1.0 };
            self.position += part * self.script.gap(self.next_id);
            self.horizon = self.time_of_position();
            self.next_id += 1;
            if self.share.holds(session.id) {
                return Some(session);
            }
        }
        None
    }

    /// Scaling one position, rather than adding rounded gaps, keeps errors from adding up.
    #[inline]
    fn time_of_position(&self) -> Nanos {
        let steady = self.position * self.mean_gap;
        (self.steps.map_or(steady, |steps| steps.warp(steady)) + 0.5) as Nanos
    }

    /// The start of the first session not yet drawn.
    pub(crate) fn horizon(&self) -> Nanos {
        self.horizon
    }

    /// Whether the count, rather than the duration, ends this schedule.
    pub(crate) fn counted_out(&self) -> bool {
        self.requests_left == 0
    }

    #[inline]
    pub(crate) fn next_due(&self) -> Option<Nanos> {
        self.upcoming.iter().chain(self.under_way.last()).map(|session| session.due).min()
    }
}

impl Iterator for Schedule<'_> {
    type Item = Session;

    #[inline]
    fn next(&mut self) -> Option<Session> {
        let due = self.next_due()?;
        self.under_way.pop_if(|session| session.due == due).or_else(|| {
            let following = self.arrive();
            std::mem::replace(&mut self.upcoming, following)
        })
    }
}

#[cfg(test)]
mod tests {
    use trial::units::{Rate, Span};

    use super::*;
    use crate::{SECOND, Sessions};

    fn load(rate: f64, arrivals: Arrivals, sessions: Option<Sessions>) -> Load {
        Load { rate: Some(Rate(rate)), arrivals, sessions, ..Load::new("") }
    }

    fn sessions(load: &Load, threads: usize) -> Vec<Session> {
        let script = Script::new(load, None);
        let share = |index| Schedule::new(load, &script, Share { index, of: threads });
        let mut all: Vec<_> = (0..threads).flat_map(share).collect();
        all.sort_by_key(|session| session.id);
        all
    }

    #[test]
    fn the_count_is_exactly_rate_times_duration() {
        for (rate, expected) in [(0.1, 1), (0.5, 5), (1.0, 10), (3.0, 30), (33_333.3, 333_333)] {
            assert_eq!(sessions(&load(rate, Arrivals::Constant, None), 4).len(), expected);
        }
    }

    #[test]
    fn threads_share_one_schedule() {
        let load = load(500.0, Arrivals::Poisson, Some(Sessions::default()));
        assert_eq!(sessions(&load, 1), sessions(&load, 7));
        assert_ne!(sessions(&load, 1), sessions(&Load { seed: 2, ..load }, 1));
    }

    #[test]
    fn steps_and_ramps_have_exact_counts() {
        let mut load = load(1.0, Arrivals::Constant, None);
        load.follow("0:1s, 100:1s, 0..2k:2s, 0:1s, 300..0:1s".parse().unwrap());
        let mut each_second = [0; 6];
        sessions(&load, 3)
            .iter()
            .for_each(|session| each_second[(session.due / SECOND) as usize] += 1);
        assert_eq!(each_second, [0, 100, 500, 1500, 0, 150]);
    }

    #[test]
    fn poisson_gaps_are_exponential() {
        let all = sessions(&load(10_000.0, Arrivals::Poisson, None), 1);
        for mean_gaps in [0.1_f64, 1.0, 3.0] {
            let longer =
                all.windows(2).filter(|pair| (pair[1].due - pair[0].due) as f64 > mean_gaps * 1e5);
            let share = longer.count() as f64 / all.len() as f64;
            assert!((share - (-mean_gaps).exp()).abs() < 0.005, "{mean_gaps}: {share}");
        }
    }

    #[test]
    fn sessions_give_the_full_rate_from_the_first_second() {
        let load = load(20_000.0, Arrivals::Constant, Some(Sessions::default()));
        let script = Script::new(&load, None);
        let mut each_second = [0; 10];
        for burst in sessions(&load, 1).into_iter().flat_map(|session| script.bursts(session)) {
            if let Some(count) = each_second.get_mut((burst.due / SECOND) as usize) {
                *count += burst.burst_end - burst.next;
            }
        }
        assert!(
            each_second.iter().all(|count| (19_500..20_500).contains(count)),
            "{each_second:?}"
        );
    }

    #[test]
    fn a_count_cuts_the_last_session_short() {
        let load = load(100.0, Arrivals::Constant, Some(Sessions::default()));
        let load = Load { count: Some(100), duration: Some(Span::from_millis(60_000)), ..load };
        assert_eq!(sessions(&load, 3).iter().map(|session| session.length).sum::<u32>(), 100);
    }
}
