//! Tells what a sketch does.

use trial::units::Size;

use super::sketch::*;
use crate::scenario::pattern::Advice;

impl Sketch {
    /// A phrase such as "in a file of 4MiB, 32 preads of 16KiB, one every 64KiB".
    pub fn words(&self) -> String {
        let phase = |phase: &Phase| {
            let steps: Vec<_> = phase.steps.iter().map(|step| self.step_in_words(step)).collect();
            match phase.rounds {
                rounds if phase.is_parallel => {
                    format!("in two threads, {rounds} rounds of {}", steps.join(" and of "))
                }
                1 => steps.join(", then "),
                rounds => format!("{rounds} rounds of {}", steps.join(" and ")),
            }
        };
        let phases = self.phases.iter().map(phase).collect::<Vec<_>>().join(", then ");
        let place = self.file_system.map_or(String::new(), |kind| format!("on {kind}, "));
        format!("{place}{}, {phases}", self.files_in_words())
    }

    fn files_in_words(&self) -> String {
        let Files { count, size, is_far, is_kept } = self.groups[0];
        let (size, far) = (Size(size), if is_far { " at an offset near 4GiB" } else { "" });
        let kept = if is_kept { " and stay open" } else { "" };
        match (self.class, count) {
            (Class::Eviction, _) => {
                format!("with hot files of {size} that fill {count}% of the cache{kept}")
            }
            (_, 1) => format!("in a file of {size}{far}"),
            _ => format!("in each of {count} files of {size}"),
        }
    }

    fn step_in_words(&self, step: &Step) -> String {
        let name = self.group_name(step.group);
        let words = match (step.deed, self.class) {
            (Deed::Calls(run), Class::EvictionFree) => run_in_words(run),
            (Deed::Calls(run), _) if step.group == 0 => {
                format!("{} of the hot files", run.call.in_words(2))
            }
            (Deed::Calls(run), _) => {
                let share = step.take.unwrap_or(self.groups[step.group].count);
                format!("{} of cold files that fill {share}% of the cache", run.call.in_words(2))
            }
            (Deed::Advise(Hint { is_mapped, advice, part }), class) => {
                let prefix = if is_mapped { "MADV" } else { "POSIX_FADV" };
                let on = match part {
                    Some((from, span)) => format!(" on {} from {}", Size(span), Size(from)),
                    None if class == Class::Eviction => format!(" on the {name} files"),
                    None => String::new(),
                };
                format!("{prefix}_{}{on}", advice.to_string().to_uppercase())
            }
            (Deed::Fsync, _) => "an fsync".into(),
            (Deed::Reopen, _) => "reopening".into(),
            (Deed::Allocate(share), _) => format!("anonymous memory of {share}% of the cache"),
        };
        let block = Size(step.run().map_or(0, |run| run.block));
        let follow_up = match step.follow_up {
            None => String::new(),
            Some(FollowUp::Fsync) => format!(" with an fsync after each {block}"),
            Some(FollowUp::Advise(advice)) => format!(
                " with POSIX_FADV_{} {} each {block}",
                advice.to_string().to_uppercase(),
                if advice == Advice::WillNeed { "ahead of" } else { "behind" }
            ),
        };
        words + &follow_up + if step.is_second { " through a second descriptor" } else { "" }
    }
}

fn run_in_words(Run { call, from, advance, block, stride, calls, order }: Run) -> String {
    let order = order.in_words();
    let size = |lead: &str, bytes: u64| {
        if bytes > 0 { format!(" {lead} {}", Size(bytes)) } else { String::new() }
    };
    let stride = if stride == block { 0 } else { stride };
    let (block, what) = (Size(block), call.in_words(calls));
    format!(
        "{calls} {what} of {block}{}{order}{}{}",
        size("every", stride),
        size("from", from),
        size("moving on by", advance)
    )
}
