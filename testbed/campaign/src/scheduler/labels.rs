//! Names for the systems under test.

use analysis::Label;
use machines::Identity;
use trial::Result;

/// A label that the user gave must be free or already name that system. A default one is the
/// kernel's release, with a number after it where that would clash. `claim` tells whether a name
/// that is not stored yet can be had, since another coldserve may be about to store it.
pub(super) fn choose(
    targets: &[&Identity],
    given: Option<&str>,
    stored: &[Label],
    mut claim: impl FnMut(&str) -> Result<bool>,
) -> Result<Vec<Label>> {
    let prefixed = |name: &str| given.map_or(name.to_owned(), |prefix| format!("{prefix}/{name}"));
    let explicit: Vec<Option<String>> = match (targets, given) {
        ([_], Some(name)) => vec![Some(name.to_owned())],
        _ => targets.iter().map(|target| target.label.as_deref().map(prefixed)).collect(),
    };
    let mut chosen: Vec<Label> = Vec::new();
    for (target, name) in targets.iter().zip(&explicit) {
        let label =
            |name: &str| Label::new(name, target.fingerprint.clone(), Some(target.release.clone()));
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
            let is_stored = stored.iter().any(|old| old.name == candidate.name);
            if !taken && fits_store(&candidate).is_ok() && (is_stored || claim(&candidate.name)?) {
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

    fn choose(targets: &[&Identity], given: Option<&str>, stored: &[Label]) -> Result<Vec<Label>> {
        super::choose(targets, given, stored, |_| Ok(true))
    }

    fn names(targets: &[&Identity], given: Option<&str>, stored: &[Label]) -> Vec<String> {
        choose(targets, given, stored).unwrap().into_iter().map(|label| label.name).collect()
    }

    #[test]
    fn a_default_label_follows_its_system_from_run_to_run() {
        let (large, small) = (target(None, "2G"), target(None, "1G"));
        let stored = choose(&[&large, &small], None, &[]).unwrap();
        assert_eq!(names(&[&small, &large, &large], None, &stored), ["6.1~2", "6.1", "6.1~3"]);
        assert!(choose(&[&small], Some("6.1"), &stored).is_err());
    }

    #[test]
    fn builds_of_one_release_are_numbered_within_their_family() {
        let [one, other] = ["1G", "2G"]
            .map(|memory| Identity { family: Some("patched".into()), ..target(None, memory) });
        assert_eq!(names(&[&other], None, &choose(&[&one], None, &[]).unwrap()), ["patched/6.1~2"]);
    }

    #[test]
    fn a_given_label_names_one_target_or_prefixes_several() {
        let (named, unnamed) = (target(Some("a"), "1G"), target(None, "1G"));
        assert_eq!(names(&[&named], Some("x"), &[]), ["x"]);
        assert_eq!(names(&[&named, &unnamed], Some("x"), &[]), ["x/a", "x/6.1"]);
    }
}
