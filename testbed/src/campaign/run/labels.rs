//! Names for the systems under test.

use analysis::{Label, RunId};
use trial::Result;

use crate::target::Identity;

/// A label that the user gave must be free or already name that system. A default one is the
/// kernel's release, with a number after it where that would clash. `own_runs` are this
/// experiment's earlier runs.
pub(super) fn choose(
    targets: &[&Identity],
    given: Option<&str>,
    stored: &[Label],
    own_runs: &[RunId],
) -> Result<Vec<Label>> {
    let prefixed = |name: &str| given.map_or(name.to_owned(), |prefix| format!("{prefix}/{name}"));
    let explicit: Vec<Option<String>> = match (targets, given) {
        ([_], Some(name)) => vec![Some(name.to_owned())],
        _ => targets.iter().map(|target| target.label.as_deref().map(prefixed)).collect(),
    };
    let mut chosen: Vec<Label> = Vec::new();
    for (target, name) in targets.iter().zip(&explicit) {
        let mut former_fingerprint = target.former_fingerprint.clone();
        former_fingerprint.iter_mut().for_each(trial::redact::facts);
        // A fingerprint of format 1 may have left a setting out. If this very experiment stored
        // it, that setting was the same.
        let is_formerly_ours = |old: &&Label| {
            Some(&old.fingerprint) == former_fingerprint.as_ref()
                && old.runs.iter().any(|run| own_runs.contains(run))
        };
        let label = |name: &str| {
            let former = stored.iter().filter(is_formerly_ours).find(|old| old.name == name);
            let fingerprint = former.map_or(&target.fingerprint, |old| &old.fingerprint);
            Label::new(name, fingerprint.clone(), Some(target.release.clone()))
        };
        let fits_store = |label: &Label| {
            stored
                .iter()
                .find(|old| old.name == label.name)
                .map_or(Ok(()), |old| old.require_same_system(label))
        };
        if let Some(name) = name {
            chosen.push(label(name).and_then(|label| fits_store(&label).map(|()| label))?);
            continue;
        }
        let family = target.family.as_ref().map_or(String::new(), |family| format!("{family}/"));
        let release = prefixed(&(family + &target.release));
        for name in std::iter::once(release.clone())
            .chain((2..).map(|number| format!("{release}~{number}")))
        {
            let taken = chosen
                .iter()
                .map(|label| &label.name)
                .chain(explicit.iter().flatten())
                .any(|other| *other == name);
            let candidate = label(&name)?;
            if !taken && fits_store(&candidate).is_ok() {
                chosen.push(candidate);
                break;
            }
        }
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(label: Option<&str>, memory: &str) -> Identity {
        let fingerprint = [("memory".into(), memory.into())].into();
        Identity {
            label: label.map(Into::into),
            release: "6.1".into(),
            fingerprint,
            ..Identity::default()
        }
    }

    fn names(targets: &[&Identity], given: Option<&str>, stored: &[Label]) -> Vec<String> {
        choose(targets, given, stored, &[]).unwrap().into_iter().map(|label| label.name).collect()
    }

    #[test]
    fn a_default_label_follows_its_system_from_run_to_run() {
        let (large, small) = (target(None, "2G"), target(None, "1G"));
        let stored = choose(&[&large, &small], None, &[], &[]).unwrap();
        assert_eq!(names(&[&small, &large, &large], None, &stored), ["6.1~2", "6.1", "6.1~3"]);
        assert!(choose(&[&small], Some("6.1"), &stored, &[]).is_err());
    }

    #[test]
    fn builds_of_one_release_are_numbered_within_their_family() {
        let [one, other] = ["1G", "2G"]
            .map(|memory| Identity { family: Some("patched".into()), ..target(None, memory) });
        assert_eq!(
            names(&[&other], None, &choose(&[&one], None, &[], &[]).unwrap()),
            ["patched/6.1~2"]
        );
    }

    #[test]
    fn a_former_fingerprint_holds_only_for_the_experiment_that_stored_it() {
        let mut stored = choose(&[&target(None, "1G")], None, &[], &[]).unwrap();
        stored[0].runs = vec![7];
        let mut now = target(None, "1G");
        now.former_fingerprint = Some(now.fingerprint.clone());
        now.fingerprint.insert("cpus".into(), "2".into());
        let name = |own_runs| choose(&[&now], None, &stored, own_runs).unwrap().remove(0).name;
        assert_eq!([name(&[7]), name(&[8])], ["6.1", "6.1~2"]);
    }

    #[test]
    fn a_given_label_names_one_target_or_prefixes_several() {
        let (named, unnamed) = (target(Some("a"), "1G"), target(None, "1G"));
        assert_eq!(names(&[&named], Some("x"), &[]), ["x"]);
        assert_eq!(names(&[&named, &unnamed], Some("x"), &[]), ["x/a", "x/6.1"]);
    }
}
